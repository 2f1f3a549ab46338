"""The Gymnasium environments, in which the caller is player 0 and `partners` are the others."""

from collections.abc import Mapping
from typing import Any, Unpack

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from mmab_env.agents.team_spec import TeamLike, expand_team
from mmab_env.engine.base_agents import ActionMode
from mmab_env.envs.base_env import BatchedEnv, SingleGameEnv, make_core
from mmab_env.envs.core import LEARNER, EnvCore, Seeds
from mmab_env.envs.rendering import RENDER_MODES
from mmab_env.envs.rewards import RewardType
from mmab_env.envs.spaces import SHUFFLED_DEFAULTS, make_settings
from mmab_env.game.game_batch import Split, convert_actions
from mmab_env.game.schedules import PlayerSchedule
from mmab_env.game.settings import GameKeywords
from mmab_env.support.array_types import Observation
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import (
    InputError,
    make_argument_error,
    validate_action,
    validate_boolean,
    validate_integer,
)

DEFAULT_PARTNERS = "rnd-selfish-klucb"


def _make_single_agent_core(n_games: int, partners: TeamLike, keywords: Mapping[str, Any], **options: Any) -> EnvCore:
    settings = make_settings(keywords, SHUFFLED_DEFAULTS, options["action"])
    team = [LEARNER, *expand_team(partners, settings.max_players - 1, "partners")]
    core = make_core(settings, n_games, team, default_split="training", **options)
    if len(core.learners) > 1:
        raise make_argument_error("partners", "an agent for every other player", partners)
    if isinstance(settings.schedule, PlayerSchedule) and settings.schedule.intervals[0][0] >= settings.horizons[0]:
        allowed = f"below the horizon, {settings.horizons[0]}"
        raise make_argument_error("the start round of player 0", allowed, settings.schedule.intervals[0][0])
    core.follows_one_player = True
    return core


class SingleAgentEnv(SingleGameEnv, gymnasium.Env[Observation, Any]):
    """The value of `gymnasium.make("mmab/MMAB-v0")`. The other arguments are those of `mmab_env.env`.

    Args:
        partners: One agent for all other players, or a list with one for each.
        split: "training" by default, or "evaluation" after `reset(options={"run": n})`.
        settings: The keywords of `Settings`. `shuffle_arms` is True by default.

    Example:
        >>> env = gymnasium.make("mmab/MMAB-v0", partners="ec-sic", n_players=3, horizon=10**5, action="hold")
        >>> observation, info = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, info = env.step(0)
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 10}  # noqa: RUF012

    @expand_keywords(SHUFFLED_DEFAULTS)
    def __init__(
        self,
        partners: TeamLike = DEFAULT_PARTNERS,
        render_mode: str | None = None,
        *,
        action: ActionMode = "round",
        privileged: bool = False,
        reward: RewardType = "own",
        split: Split | None = None,
        regret_info: bool = False,
        **settings: Unpack[GameKeywords],
    ) -> None:
        options = {"action": action, "privileged": privileged, "reward": reward, "split": split}
        self._initialize(_make_single_agent_core(1, partners, settings, **options), render_mode, regret_info)
        self.observation_space, self.action_space = self.core.make_observation_space(), self.core.make_action_space()
        self._actions, self._is_running = np.zeros((1, 1), np.int64), False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observation, Any]:
        """Start the next run, or run 0 of `seed`, or `options["run"]`."""
        self.core.reset(seed, options)
        super().reset(seed=None if seed is None else int(seed))
        self._is_running = True
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Any]:
        """Play one round or one hold."""
        core, state = self.core, self.core.games.state
        if not self._is_running:
            core.require_running()
        self._actions[0, 0] = validate_action("the action", action, core.games.settings.n_actions)
        reward = core.step(self._actions).item()
        self._is_running = state["round"].item(0) < state["end_round"].item(0)
        return self._observe(), reward, *((False, False, {}) if self._is_running else self._finish_game())

    def _observe(self) -> Observation:
        if self._timeline:
            self._timeline.record(self.games)
        return self.core.observe()[0, 0]


class SingleAgentVectorEnv(BatchedEnv, gymnasium.vector.VectorEnv[Any, Any, Any]):
    """The value of `gymnasium.make_vec("mmab/MMAB-v0")`. The other arguments are those of `SingleAgentEnv`.

    Args:
        num_envs: The number of games.
        autoreset_mode: Any of Gymnasium's three modes.

    Attributes:
        final_regret: (num_envs,) the regret of the game that finished last at each index, or NaN.
    """

    @expand_keywords(SHUFFLED_DEFAULTS)
    def __init__(
        self,
        num_envs: int = 1,
        partners: TeamLike = DEFAULT_PARTNERS,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: None = None,
        *,
        action: ActionMode = "round",
        privileged: bool = False,
        reward: RewardType = "own",
        split: Split | None = None,
        regret_info: bool = False,
        **settings: Unpack[GameKeywords],
    ) -> None:
        if autoreset_mode not in AutoresetMode:
            raise make_argument_error("autoreset_mode", "a gymnasium.vector.AutoresetMode", autoreset_mode)
        if render_mode is not None:
            raise make_argument_error("render_mode", "None for a batch (gymnasium.make can render)", render_mode)
        self.metadata = {"autoreset_mode": AutoresetMode(autoreset_mode), "render_modes": []}
        self.num_envs = validate_integer("num_envs", num_envs, 1)
        options = {"action": action, "privileged": privileged, "reward": reward, "split": split}
        self.core = _make_single_agent_core(self.num_envs, partners, settings, **options)
        self.single_observation_space = self.core.make_observation_space()
        self.single_action_space = self.core.make_action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.final_regret = np.full(self.num_envs, np.nan)
        self._regret_info = validate_boolean("regret_info", regret_info)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """The mode given to the constructor."""
        return self.metadata["autoreset_mode"]

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Observation, Any]:
        """Start the next runs, of all games or of `options["reset_mask"]`. `seed` may list a seed for each game."""
        self.core.reset(seed, options)
        super().reset(seed=int(seed) if np.isscalar(seed) else None)
        return self.core.observe()[:, 0], {}

    def step(self, actions: ArrayLike) -> tuple[Observation, Any, Any, Any, Any]:
        """Play one round or one hold of each game."""
        core, mode, was_finished = self.core, self.autoreset_mode, self.games.finished
        core.require_started()
        needs_restart = np.count_nonzero(was_finished)
        if needs_restart and mode is not AutoresetMode.NEXT_STEP:
            game_indices = np.flatnonzero(was_finished).tolist()
            raise InputError(f"step() after the last round of games {game_indices}; call reset() first")
        rewards = core.step(convert_actions(actions, [self.num_envs])[:, None])[:, 0]
        finished, info = self.games.finished & ~was_finished, {}
        end_flags = core.get_end_flags(finished)
        if needs_restart:
            core.restart_games(np.flatnonzero(was_finished))
        observations = core.observe()[:, 0]
        if np.count_nonzero(finished):
            self.final_regret = np.where(finished, self.regret, self.final_regret)
            info = self._finish_games(finished, self._regret_info)
            if mode is AutoresetMode.SAME_STEP:
                final_observations = np.fromiter(observations, object, self.num_envs)
                final_observations[~finished] = None
                info = {"final_obs": final_observations, "final_info": info}
                info |= {"_final_obs": finished.copy(), "_final_info": finished.copy()}
                core.restart_games(np.flatnonzero(finished))
                observations = core.observe()[:, 0]
        return observations, rewards, *end_flags, info
