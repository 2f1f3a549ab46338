"""A native Stable-Baselines3 `VecEnv` over a batch of games."""

import sys
import traceback
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecFrameStack
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from mmab_env.agents.team_spec import TeamLike
from mmab_env.engine.base_agents import ActionMode
from mmab_env.envs.base_env import BatchedEnv, make_core
from mmab_env.envs.core import LEARNER
from mmab_env.envs.hold_core import HoldCore
from mmab_env.envs.rewards import RewardType
from mmab_env.envs.spaces import TRAINING_DEFAULTS, make_settings
from mmab_env.game.game_batch import Split, convert_actions
from mmab_env.game.settings import GameKeywords
from mmab_env.support.array_types import BoolArray, IntArray, Observation
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import InputError, validate_boolean, validate_integer


class TrainingEnv(BatchedEnv, VecEnv):
    """A batch of games as an SB3 `VecEnv`, in which all learners share one network.

    With round actions, each learner of each game is one of SB3's environments. With hold actions each game is one,
    and its step is the decision of the next learner whose hold has ended.

    Args:
        n_games: The games in play at once. A finished game is replaced in the same step.
        team: "learner" for self-play, or a list with "learner" or an agent for each player.
        reward: "own", "team", "expected" or "normalized". By default "expected" with round actions and "normalized"
            with hold actions.
        stagger: Truncate the first game at each index at a different round, so that a rollout has all stages of a game.
        action: "round" or "hold".
        privileged: With hold actions, append features of the true state, which only `ArmPolicy`'s critic reads.
        split: "training" (the default) shares no game with `simulate`, whatever the seeds.
        regret_info: Whether the info of a game's last step has the team's "regret".
        settings: The keywords of `Settings`. The game indices take the values of a range of `n_players` in turn.

    Attributes:
        game_indices: (num_envs,) the game of each of SB3's environments.

    Example:
        >>> TrainingEnv(8, n_players=3).num_envs, TrainingEnv(8, n_players=3, action="hold").num_envs
        (24, 8)
    """

    render_mode = None

    @expand_keywords(TRAINING_DEFAULTS)
    def __init__(
        self,
        n_games: int = 256,
        team: TeamLike = LEARNER,
        reward: RewardType | None = None,
        stagger: bool = False,
        *,
        action: ActionMode = "round",
        privileged: bool = False,
        split: Split | None = None,
        regret_info: bool = False,
        **settings: Unpack[GameKeywords],
    ) -> None:
        game = make_settings(settings, TRAINING_DEFAULTS, action)
        n_games = validate_integer("n_games", n_games, len(game.player_counts))
        reward = ("normalized" if action == "hold" else "expected") if reward is None else reward
        self.core = core = make_core(
            game,
            n_games,
            team,
            reward=reward,
            split=split,
            default_split="training",
            action=action,
            privileged=privileged,
        )
        self._rows_mix_players = action == "hold" and len(core.learners) > 1
        if self._rows_mix_players and reward == "own":
            raise InputError(
                "with hold actions and several learners, reward must be 'normalized' or 'expected', not 'own'"
            )
        self._stagger, self._regret_info = (
            validate_boolean("stagger", stagger),
            validate_boolean("regret_info", regret_info),
        )
        # SB3 needs a constant number of environments, so each game index keeps its J.
        core.player_counts = np.resize(game.player_counts, n_games)
        is_present = np.array(core.learners[: core.column_count]) < core.player_counts[:, None]
        self.game_indices = is_present.nonzero()[0]
        self._rows = slice(None) if is_present.all() else np.flatnonzero(is_present)
        self._actions = np.zeros(is_present.shape, np.int64)
        self._end_rounds = np.zeros(n_games, np.int64)
        super().__init__(len(self.game_indices), core.make_observation_space(), core.make_action_space())

    @property
    def deciding_players(self) -> IntArray:
        """(num_envs,) the index of the player that each row of the latest observations belongs to."""
        if isinstance(self.core, HoldCore):
            return self.core.deciding_players.copy()
        return np.tile(self.core.learners, self.games.n_games)[self._rows]

    @property
    def horizons(self) -> IntArray:
        """(n_games,) T in each current game."""
        return self.games.state["horizon"].copy()

    def reset(self) -> Observation:
        """Start new games, from run 0 if `seed` has been called since the last reset."""
        if self._rows_mix_players:
            _reject_callers_with_memory()
        self.core.reset(self._seeds[0], self._options[0])
        self._reset_seeds()
        self._reset_options()
        n_games = self.games.n_games
        fractions = np.arange(1, n_games + 1) / n_games if self._stagger else 1
        self._end_rounds[:] = np.ceil(self.games.state["horizon"] * fractions)
        self._returns, self._start_steps, self._step_count = np.zeros(self.num_envs), np.zeros(self.num_envs, int), 0
        return self._observe()

    def step_async(self, actions: NDArray[Any]) -> None:
        """Store the (num_envs,) actions for `step_wait`."""
        self.core.require_started()
        self._actions.reshape(-1)[self._rows] = convert_actions(actions, [self.num_envs])

    def step_wait(self) -> VecEnvStepReturn:
        """Play the stored actions, and replace the games that finish."""
        # With a schedule and round actions, a row has one episode for each player, and an empty one in each gap.
        has_gaps = self.settings.schedule is not None and self.core.action == "round"
        was_present = self.core.mask.ravel() if has_gaps else True
        rewards = self.core.step(self._actions).reshape(-1)[self._rows]
        self._returns += rewards
        self._step_count += 1
        observations, ended = self._observe(), self.games.state["round"] >= self._end_rounds
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if not (has_gaps or np.count_nonzero(ended)):
            return observations, rewards, np.zeros(self.num_envs, bool), infos
        dones = ended[self.game_indices]
        is_complete = self.games.finished[self.game_indices]
        is_truncated = ~(is_complete & self.settings.reveal_horizon)
        if has_gaps:
            is_present = self.core.mask.ravel()
            dones |= ~(was_present & is_present)
            is_complete, is_truncated = (is_complete | ~is_present) & was_present, is_truncated & was_present
        self._write_final_infos(np.flatnonzero(dones), observations, is_complete, is_truncated, infos)
        self._restart_games(ended)
        observations = self._observe()
        return observations * self.core.mask.reshape(-1, 1) if has_gaps else observations, rewards, dones, infos

    def _observe(self) -> Observation:
        observations = self.core.observe()
        return observations.reshape(-1, observations.shape[2])[self._rows]

    def _write_final_infos(
        self,
        rows: IntArray,
        observations: Observation,
        is_complete: BoolArray,
        is_truncated: BoolArray,
        infos: list[dict[str, Any]],
    ) -> None:
        """A game that `stagger` cuts short is truncated and not complete, so it does not count as an episode."""
        lengths, regrets = self._step_count - self._start_steps[rows], self.regret[self.game_indices[rows]]
        columns = rows, is_complete[rows], is_truncated[rows], self._returns[rows], lengths, regrets
        for observation, row, complete, truncated, total, length, regret in zip(
            observations[rows], *(column.tolist() for column in columns), strict=True
        ):
            infos[row] |= {"terminal_observation": observation, "TimeLimit.truncated": truncated}
            if complete:
                infos[row]["episode"] = {"r": total, "l": length}
                if self._regret_info:
                    infos[row]["regret"] = regret
        self._returns[rows], self._start_steps[rows] = 0, self._step_count

    def _restart_games(self, ended: BoolArray) -> None:
        self.core.record_final_regret(self.games.finished)
        if ended.any():
            self.core.restart_games(np.flatnonzero(ended))
        self._end_rounds[ended] = self.games.state["horizon"][ended]

    def close(self) -> None:
        """Do nothing, since the environment holds no resources."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return the attribute once for each index, since all of SB3's environments are this one object."""
        return [getattr(self, attr_name)] * len(list(self._get_indices(indices)))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set an attribute of all environments. Of the constructor's arguments only `horizon` can change."""
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise InputError(f"{attr_name} is shared by all environments, so indices must be None, not {indices}")
        if attr_name in ("n_games", "num_envs", "render_mode", "n_arms"):
            raise AttributeError(f"{attr_name} cannot be set to {value!r} after construction; build a new environment")
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call the method once, and return its result once for each index."""
        return [getattr(self, method_name)(*args, **kwargs)] * len(list(self._get_indices(indices)))

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        """Return False for each index."""
        return [False for _ in self._get_indices(indices)]


def _reject_callers_with_memory() -> None:
    """SB3 tells an environment nothing about its wrappers or its algorithm, but all of them call `reset`."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        caller = frame.f_locals.get("self")
        policy = getattr(caller, "__dict__", {}).get("policy")
        if isinstance(caller, VecFrameStack) or hasattr(policy, "lstm_actor"):
            raise InputError(
                f"{type(caller).__name__} cannot be used with action='hold' and several learners: successive steps "
                "belong to different players, so its memory would pass one player's history to another. "
                "Use a policy without memory, or action='round'"
            )
