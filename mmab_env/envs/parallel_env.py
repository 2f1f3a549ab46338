"""The PettingZoo parallel environment."""

import bisect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NoReturn, Unpack

import numpy as np
from pettingzoo import ParallelEnv

from mmab_env.agents.team_spec import TeamLike
from mmab_env.envs.base_env import make_core
from mmab_env.envs.core import LEARNER, EnvCore
from mmab_env.envs.pettingzoo_base import PettingZooEnv, apply_max_cycles
from mmab_env.envs.rewards import OWN, RewardType
from mmab_env.envs.round_core import RoundCore
from mmab_env.envs.spaces import ENV_DEFAULTS, get_defaults, make_settings
from mmab_env.game.game_batch import Split, play_round
from mmab_env.game.observations import write_observations
from mmab_env.game.settings import GameKeywords
from mmab_env.jit import bind_arguments, kernel
from mmab_env.support.array_types import Observation
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import InputError, make_argument_error, validate_action

INTEGER_TYPES = {int, np.int64, np.int32}
INVALID_ACTION, RUNNING, FINISHED = range(3)


class MMABParallelEnv(PettingZooEnv, ParallelEnv[str, Observation, int]):
    """The value of `parallel_env`. An action is an arm, and an observation follows `layout`."""

    core: RoundCore

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._active_agents: tuple[str, ...] = ()
        self._observations = np.zeros(self.core.observer.shape, np.float32)
        self._actions = np.zeros(self._observations.shape[:2], np.int64)
        self._rewards = np.zeros(self._observations.shape[:2], np.float32)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_step_buffers"}

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        """Start the next run, or run 0 of `seed`, or `options["run"]`. Return the observations and infos."""
        self._reset_game(seed, options)
        return self._start_episode(self.agents), {name: {} for name in self.agents}

    def _start_episode(self, agents: list[str]) -> dict[str, Observation]:
        self.agents, self._active_agents = agents.copy(), tuple(agents)
        return {name: row.copy() for name, row in zip(agents, self.core.observe()[0], strict=False)}

    def step(self, actions: Mapping[str, int]) -> tuple[Any, Any, Any, Any, Any]:
        """Play one round. Return observations, rewards, terminations, truncations and infos, each keyed by agent."""
        names = self._active_agents
        play, action_buffer, reward_buffer, observation_rows = self._step_buffers
        try:
            for column, name in enumerate(names):
                action = actions[name]
                action_buffer[column] = action if type(action) in INTEGER_TYPES else self._validate_action(name, action)
        except KeyError, TypeError, IndexError, ValueError:
            self._raise_action_error(actions)
        status = play() if names and len(actions) == len(names) else INVALID_ACTION
        if status == INVALID_ACTION:
            self._raise_action_error(actions)
        if self._timeline:
            self._timeline.record(self.games)
        terminated = truncated = False
        if status == FINISHED:
            self.agents, self._active_agents = [], ()
            terminated, truncated, final_info = self._finish_game()
        observations, rewards, terminations, truncations = {}, {}, {}, {}
        infos: dict[str, Any] = {}
        for column, name in enumerate(names):
            # A view would give access to the other players' observations.
            observations[name] = observation_rows[column].copy()
            rewards[name] = reward_buffer[column]
            terminations[name] = terminated
            truncations[name] = truncated
            infos[name] = final_info.copy() if status == FINISHED else {}
        return observations, rewards, terminations, truncations, infos

    @cached_property
    def _step_buffers(self) -> tuple[Callable[[], int], Any, Any, list[Observation]]:
        """The function that plays a round, and views of its buffers that are fast to index."""
        core, games = self.core, self.games
        play: Callable[[], int] = self._step_core
        if core.partners is None and core.reward_type == OWN and games.settings.is_static:
            round_arguments = (
                games.state,
                games.arms,
                games.pulls,
                games.settings.n_actions,
                self._actions,
                self._rewards,
            )
            play = bind_arguments(
                _play_and_observe, round_arguments, (*core.observer.kernel_arguments, self._observations)
            )
        return play, self._actions[0].data, self._rewards[0].data, list(self._observations[0])

    def _step_core(self) -> int:
        if self._actions[0, : len(self._active_agents)].view(np.uint64).max() >= self.settings.n_actions:
            return INVALID_ACTION
        self._rewards[:] = self.core.step(self._actions)
        self._observations[:] = self.core.observe()
        return FINISHED if self.games.finished[0] else RUNNING

    def _validate_action(self, name: str, action: Any) -> int:
        return validate_action(f"the action of {name}", action, self.settings.n_actions)

    def _raise_action_error(self, actions: Any) -> NoReturn:
        self.core.require_running()
        if not isinstance(actions, Mapping):
            raise make_argument_error("actions", "a dict with an action for each name in env.agents", actions) from None
        for name in self._active_agents:
            if name not in actions:
                raise InputError(f"actions has no entry for {name}; each name in env.agents needs one") from None
            self._validate_action(name, actions[name])
        unknown_names = [name for name in actions if name not in self._active_agents]
        raise make_argument_error("the keys of actions", "the names in env.agents", unknown_names)


class ScheduledParallelEnv(MMABParallelEnv):
    """Agents join and leave. Rounds in which no learner is present are played without a step."""

    def _start_episode(self, agents: list[str]) -> dict[str, Observation]:
        self._update_agents()
        return self._observe_agents()

    def _update_agents(self) -> None:
        learners = self.get_present_learners()
        self._columns = {name: bisect.bisect_left(self.core.learners, player) for name, player in learners.items()}
        self.agents, self._active_agents = list(learners), tuple(learners)

    def _observe_agents(self) -> dict[str, Observation]:
        observations = self.core.observe()[0]
        return {name: observations[column].copy() for name, column in self._columns.items()}

    def step(self, actions: Mapping[str, int]) -> tuple[Any, Any, Any, Any, Any]:
        """Play one round. The results also list the agents who act for the first time in the next step."""
        games = self.games
        if not (self.agents and isinstance(actions, Mapping) and actions.keys() == self._columns.keys()):
            self._raise_action_error(actions)
        for name, column in self._columns.items():
            self._actions[0, column] = self._validate_action(name, actions[name])
        reward_row = self.core.step(self._actions)[0]
        rewards = {name: reward_row.item(column) for name, column in self._columns.items()}
        observations, was_last_round = self._observe_agents(), bool(games.finished[0])
        if self._timeline:
            self._timeline.record(games)
        if games.state["last_event_round"][0] == self.round or was_last_round:
            self.core.skip_rounds_without_learners(np.arange(1))
            self._update_agents()
            observations |= self._observe_agents()
        terminated, _, info = self._finish_game() if games.finished[0] else (False, False, {})
        terminations = dict.fromkeys(observations, terminated and was_last_round)
        truncations = {name: not (name in self._columns or terminations[name]) for name in observations}
        rewards = dict.fromkeys(observations, 0.0) | rewards
        return observations, rewards, terminations, truncations, {name: info.copy() for name in observations}


def make_parallel_env(core: EnvCore, render_mode: str | None, regret_info: bool) -> MMABParallelEnv:
    return (ScheduledParallelEnv if core.games.settings.schedule else MMABParallelEnv)(core, render_mode, regret_info)


@kernel
def _play_and_observe(round_arguments: Any, observer_arguments: Any) -> int:
    if play_round(*round_arguments) >= 0:
        return INVALID_ACTION
    write_observations(*observer_arguments)
    game = round_arguments[0][0]
    return RUNNING if game.round < game.end_round else FINISHED


@expand_keywords(ENV_DEFAULTS)
def parallel_env(
    *,
    team: TeamLike = LEARNER,
    action: str = "round",
    reward: RewardType = "own",
    split: Split | None = None,
    regret_info: bool = False,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    **settings: Unpack[GameKeywords],
) -> MMABParallelEnv:
    """Return the game as a PettingZoo `ParallelEnv`, with agents named `player_0`, `player_1` and so on.

    Args:
        team: "learner" if you control all players, or a list with "learner" or an agent for each.
        action: Only "round". Hold actions need `env`, the AEC form.
        reward: "own" is the game's reward. "team", "expected" and "normalized" are for training.
        split: "evaluation" (the default) plays the games of `simulate`, and "training" a disjoint family.
        regret_info: Whether the last step's infos have the team's "regret". Otherwise infos are always empty.
        render_mode: "human", "ansi", "rgb_array" or None.
        max_cycles: PettingZoo's name for `horizon`.
        settings: The keywords of `Settings`. Without `means`, or in training, `shuffle_arms` defaults to True.

    Example:
        >>> env = parallel_env(means=[1.0, 1.0, 0.0], n_players=2, horizon=10)
        >>> observations, infos = env.reset(seed=0)
        >>> env.step({"player_0": 0, "player_1": 0})[1]
        {'player_0': 0.0, 'player_1': 0.0}
        >>> env.regret
        2.0
    """
    if action == "hold":
        raise InputError(
            "action='hold' is not available in parallel_env, whose joint steps would reveal when teammates decide; "
            "use mmab_env.env (AEC), TrainingEnv or gymnasium.make"
        )
    game = make_settings(apply_max_cycles(settings, max_cycles), get_defaults(split))
    core = make_core(game, 1, team, reward=reward, split=split, default_split="evaluation", action=action)
    return make_parallel_env(core, render_mode, regret_info)
