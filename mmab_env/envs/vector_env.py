"""Many games stepped at once, as NumPy arrays."""

from typing import Any, Unpack

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mmab_env.agents.team_spec import TeamLike
from mmab_env.envs.base_env import BatchedEnv, make_core
from mmab_env.envs.core import LEARNER, EnvCore, Seeds
from mmab_env.envs.rewards import RewardType
from mmab_env.envs.spaces import ENV_DEFAULTS, get_defaults, make_settings
from mmab_env.game.game_batch import Split
from mmab_env.game.settings import GameKeywords
from mmab_env.support.array_types import BoolArray, Float32Array, Observation
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import InputError, validate_boolean


class MMABVectorEnv(BatchedEnv):
    """The value of `vector_env`. Arrays are indexed by game and then by learner, padded to the largest J.

    The action of an absent player is ignored, and its observation and reward are zero.
    """

    def __init__(self, core: EnvCore, autoreset: bool, regret_info: bool) -> None:
        self.core, self.n_games = core, core.games.n_games
        self.single_observation_space, self.single_action_space = (
            core.make_observation_space(),
            core.make_action_space(),
        )
        self.single_state_space = spaces.Box(0.0, 1.0, (core.state_size,), np.float32)
        self._autoreset, self._regret_info = autoreset, validate_boolean("regret_info", regret_info)
        # Without autoreset a game can stay finished, and must be reported only once.
        self._reported = np.ones(self.n_games, bool)
        self._is_running = False

    def reset(self, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Observation, dict[str, Any]]:
        """Start the next runs. After `reset(seed=s)`, game i is run i of that seed.

        Returns:
            Observations of shape (n_games, learners, layout.size), and an empty info.
        """
        self.core.reset(seed, options)
        self._reported = self.games.finished
        self._is_running = not self._reported.all()
        return self.core.observe(), {}

    def step(self, actions: ArrayLike) -> tuple[Observation, Float32Array, BoolArray, BoolArray, dict[str, Any]]:
        """Play one round of each unfinished game.

        Args:
            actions: (n_games, learners) integers.

        Returns:
            Observations, (n_games, learners) rewards, (n_games,) terminations and truncations, and an info dict.
            With `autoreset`, a finished game's observations are those of its successor. Its last ones are in
            `info["final_obs"]` and its last `state()` in `info["final_state"]`, both masked by `info["_final_obs"]`.
        """
        core = self.core
        if not self._is_running:
            core.require_running()
        rewards = core.step(actions)
        observations, finished, info = core.observe(), self.games.finished, {}
        if np.count_nonzero(finished):
            info = self._finish_games(finished & ~self._reported, self._regret_info)
            if self._autoreset:
                info |= {"final_obs": observations, "final_state": self.state(), "_final_obs": finished.copy()}
                core.restart_games(np.flatnonzero(finished))
                observations = core.observe()
            else:
                self._reported, self._is_running = finished.copy(), not finished.all()
        return observations, rewards, *core.get_end_flags(finished), info

    def state(self) -> Float32Array:
        """Return the `state()` of the parallel environment for each game, for a centralised critic."""
        return self.core.get_state()

    @property
    def mask(self) -> BoolArray:
        """(n_games, learners) which players are present."""
        return self.core.mask

    def close(self) -> None:
        """Do nothing, since the environment holds no resources."""


@expand_keywords(ENV_DEFAULTS)
def vector_env(
    n_games: int,
    *,
    team: TeamLike = LEARNER,
    action: str = "round",
    reward: RewardType = "own",
    autoreset: bool = False,
    split: Split | None = None,
    regret_info: bool = False,
    **settings: Unpack[GameKeywords],
) -> MMABVectorEnv:
    """Return `n_games` games that are stepped together. The other arguments are those of `parallel_env`.

    Args:
        n_games: The batch size.
        autoreset: Replace a finished game in the same step. This is for training, so `split` then defaults to
            "training". Otherwise the games need `reset()` once all have finished.

    Example:
        >>> envs = vector_env(64, means=[0.9, 0.5, 0.1], n_players=3, team=["learner", "learner", "random"])
        >>> observations, info = envs.reset(seed=0)
        >>> observations.shape
        (64, 2, 6)
    """
    if action == "hold":
        raise InputError(
            "action='hold' is not available in vector_env, whose joint steps would reveal when teammates decide; "
            "use TrainingEnv, gymnasium.make_vec or mmab_env.env (AEC)"
        )
    autoreset = validate_boolean("autoreset", autoreset)
    default_split: Split = "training" if autoreset else "evaluation"
    game = make_settings(settings, get_defaults(split or default_split))
    core = make_core(game, n_games, team, reward=reward, split=split, default_split=default_split, action=action)
    return MMABVectorEnv(core, autoreset, regret_info)
