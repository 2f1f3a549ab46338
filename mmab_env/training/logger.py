"""Sends the team's regret to Stable-Baselines3's logger."""

from stable_baselines3.common.callbacks import BaseCallback


class RegretLogger(BaseCallback):
    """Records `rollout/ep_regret_mean`: the mean regret of the games that finished since the previous rollout.

    It works with `TrainingEnv`, and with the Gymnasium environment alone or under `make_vec_env`.

    Attributes:
        curve: (timesteps so far, mean regret) for each rollout in which a game finished.
    """

    def __init__(self) -> None:
        super().__init__()
        self.curve: list[tuple[int, float]] = []

    def _on_training_start(self) -> None:
        self.training_env.env_method("pop_regret_totals")

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        # TrainingEnv repeats one pair for every index, which leaves the ratio unchanged.
        regret_sums, game_counts = zip(*self.training_env.env_method("pop_regret_totals"), strict=True)
        if any(game_counts):
            self.curve.append((self.num_timesteps, sum(regret_sums) / sum(game_counts)))
        if self.curve:
            self.logger.record("rollout/ep_regret_mean", self.curve[-1][1])
