"""Model selection by the regret that `simulate` measures."""

import math
import os
from pathlib import Path
from typing import Any, Unpack

from stable_baselines3.common.callbacks import BaseCallback

from mmab_env.agents.team_spec import TeamLike, expand_team
from mmab_env.envs.core import LEARNER
from mmab_env.game.settings import GameKeywords, Settings
from mmab_env.simulation.simulate import simulate
from mmab_env.support.atomic_write import open_atomically
from mmab_env.support.validation import InputError, make_argument_error, validate_integer

# An arbitrary seed that no user is likely to report results on.
VALIDATION_SEED = 7_340_981_265


class RegretEvalCallback(BaseCallback):
    """Evaluates the model with `simulate` during training, and saves the one with the lowest mean regret.

    SB3's `EvalCallback` plays deterministically by default, so copies of a policy collide and its ranking is wrong.
    Here each player samples from its own random stream. Every evaluation plays the same validation games, which
    neither training nor `simulate` with its default seed plays. The logger receives `eval/mean_regret`.

    Args:
        best_model_path: The .zip file for the best model, or None to save nothing. A `VecNormalize` is saved beside
            it, with the suffix .pkl.
        interval: The number of timesteps between evaluations, as counted by `learn`. The final model is evaluated too.
        runs: The number of validation games.
        seed: The seed of the validation games.
        team: "learner", or a list with "learner" or an agent for each player. By default, as in training.
        settings: The keywords of `Settings`. By default, those of the training environment when training first
            starts, with the largest T of a range.

    Attributes:
        curve: (timesteps so far, mean regret) for each evaluation.
        best_regret: The lowest mean regret so far. Selection biases it downward, so report a separate evaluation.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from mmab_env.training import ArmPolicy, TrainingEnv
        >>> callback = RegretEvalCallback(None, interval=64, runs=10)
        >>> model = PPO(ArmPolicy, TrainingEnv(4, action="hold"), n_steps=16).learn(128, callback)
        >>> [timesteps for timesteps, regret in callback.curve]
        [64, 128]
    """

    def __init__(
        self,
        best_model_path: str | os.PathLike[str] | None,
        *,
        interval: int = 1_000_000,
        runs: int = 500,
        seed: int = VALIDATION_SEED,
        team: TeamLike | None = None,
        **settings: Unpack[GameKeywords],
    ) -> None:
        super().__init__()
        self._path = path = None if best_model_path is None else Path(best_model_path).expanduser()
        if path is not None and (path.suffix != ".zip" or path.is_dir()):
            raise make_argument_error("best_model_path", "the path of a .zip file, or None", best_model_path)
        self._interval, self._runs = validate_integer("interval", interval, 1), validate_integer("runs", runs, 1)
        self._seed = validate_integer("seed", seed)
        self._team: Any = team
        self._keywords: dict[str, Any] = dict(settings)
        self.curve: list[tuple[int, float]] = []
        self.best_regret = math.inf

    def _on_training_start(self) -> None:
        env = self.training_env
        if env.has_attr("core"):
            core = env.get_attr("core", 0)[0]
            self._keywords = core.games.settings.keywords() | {"horizon": core.games.settings.horizon} | self._keywords
            if self._team is None:
                entries = [LEARNER if entry is None else entry for entry in core.team_spec.entries]
                self._team = LEARNER if len(core.learners) == len(entries) else entries
        elif self._team is None:
            raise InputError(f"{type(env).__name__} does not expose the game, so team and the settings are required")
        self._last_evaluation_step = self.num_timesteps
        # An invalid team, game or directory should fail before any training time is spent.
        self._measure_regret(runs=1)
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if self.num_timesteps - self._last_evaluation_step >= self._interval:
            self._evaluate_model()

    def _on_training_end(self) -> None:
        self._evaluate_model()
        self.logger.dump(self.num_timesteps)

    def _measure_regret(self, runs: int) -> float:
        entries = expand_team(self._team, Settings.from_keywords(self._keywords).max_players)
        team = [self.model if isinstance(entry, str) and entry == LEARNER else entry for entry in entries]
        if not any(entry is self.model for entry in team):
            raise make_argument_error("team", f"{LEARNER!r} or a list that contains it", self._team)
        return float(simulate(team, runs=runs, seed=self._seed, **self._keywords).final_regret.mean())

    def _evaluate_model(self) -> None:
        self._last_evaluation_step, regret = self.num_timesteps, self._measure_regret(self._runs)
        self.curve.append((self.num_timesteps, regret))
        self.logger.record("eval/mean_regret", regret)
        if regret < self.best_regret:
            self.best_regret = regret
            if self._path is not None:
                self._save_model(self._path)

    def _save_model(self, path: Path) -> None:
        with open_atomically(path, "wb") as file:
            self.model.save(file)  # type: ignore[arg-type]
        if (normalizer := self.model.get_vec_normalize_env()) is not None:
            normalizer.save(str(path.with_suffix(".pkl")))
