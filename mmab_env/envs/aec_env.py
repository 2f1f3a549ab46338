"""The PettingZoo AEC environments.

PettingZoo's converter from the parallel form is five times slower, and detects an invalid action too late.
"""

from typing import Any, Unpack

import numpy as np
from pettingzoo import AECEnv

from mmab_env.agents.team_spec import TeamLike
from mmab_env.engine.base_agents import ActionMode
from mmab_env.envs.base_env import make_core
from mmab_env.envs.core import LEARNER
from mmab_env.envs.hold_core import HoldCore
from mmab_env.envs.parallel_env import make_parallel_env
from mmab_env.envs.pettingzoo_base import PettingZooEnv, apply_max_cycles
from mmab_env.envs.rewards import OWN, RewardType
from mmab_env.envs.spaces import ENV_DEFAULTS, get_defaults, make_settings
from mmab_env.game.game_batch import Split
from mmab_env.game.settings import GameKeywords
from mmab_env.support.array_types import Observation
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import make_argument_error, validate_action


class MMABAECEnv(PettingZooEnv, AECEnv[str, Observation, int | None]):
    """The value of `env`. It has the attributes of the parallel environment."""

    _observations: dict[str, Observation]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start the next run, or run 0 of `seed`, or `options["run"]`."""
        self._reset_game(seed, options)
        self.agent_selection, self._skip_agent_selection = (self.agents or self.possible_agents)[0], None
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0.0), dict.fromkeys(self.agents, 0.0)
        self.infos: dict[str, dict[str, Any]] = {name: {} for name in self.agents}
        self._start_game()

    def observe(self, agent: str) -> Observation:
        """Return the observation of the agent's latest turn."""
        return self._observations[agent]

    def step(self, action: int | None) -> None:
        """Take the action of `agent_selection`, which must be None after its last round."""
        if not self.agents:
            self.core.require_running()
        name = self.agent_selection
        if not (self.terminations[name] or self.truncations[name]):
            arm = validate_action(f"the action of {name}", action, self.core.games.settings.n_actions)
            self._cumulative_rewards[name] = 0.0
            self._apply_action(name, arm)
        elif action is None:
            self._was_dead_step(None)
        else:
            raise make_argument_error(f"the action of {name}", "None after its last round", action)

    def _start_game(self) -> None:
        raise NotImplementedError

    def _apply_action(self, name: str, arm: int) -> None:
        raise NotImplementedError


class RoundAECEnv(MMABAECEnv):
    """Players select their arms in turn, and the parallel environment plays the round after the last."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._parallel_env = make_parallel_env(*arguments)
        self._timeline = self._parallel_env._timeline

    def _start_game(self) -> None:
        self._observations = self._parallel_env._start_episode(self.agents)
        self._actions: dict[str, int] = {}

    def _apply_action(self, name: str, arm: int) -> None:
        actions = self._actions
        actions[name] = arm
        if len(actions) < len(self.agents):
            if len(actions) == 1:
                self.rewards = dict.fromkeys(self.agents, 0.0)
            self.agent_selection = self._parallel_env.agents[len(actions)]
            return
        result = self._parallel_env.step(actions)
        self._observations, self.rewards, self.terminations, self.truncations, self.infos = result
        self._cumulative_rewards, self.agents = self.rewards.copy(), list(self.rewards)
        actions.clear()
        active_agents = self._parallel_env.agents
        self.agent_selection = (active_agents or self.agents)[0]
        if len(active_agents) < len(self.agents):
            self._deads_step_first()


class HoldAECEnv(MMABAECEnv):
    """A player has a turn when its hold has ended. `last()` gives its reward since its previous turn."""

    core: HoldCore
    metadata = PettingZooEnv.metadata | {"is_parallelizable": False}

    def _start_game(self) -> None:
        self._observations, self._players = {}, self.get_present_learners()
        for name in self._players:
            self._record_hold(name)

    def _apply_action(self, name: str, arm: int) -> None:
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._observations = {agent: self._observations[agent] for agent in self.agents}
        team_reward = self.core.step([[arm]], after_events=self._record_departures).item()
        if self._timeline:
            self._timeline.record(self.games)
        previous_players, info = self._players, dict[str, float]()
        if self.games.finished[0]:
            terminated, truncated, info = self._finish_game()
            for agent in previous_players:
                self._record_hold(agent)
                self.terminations[agent], self.truncations[agent] = terminated, truncated
        self._players = self.get_present_learners()
        if self.core.reward_type != OWN:
            self.rewards = dict.fromkeys(self.agents, team_reward)
        for agent, player in self._players.items():
            if agent not in previous_players:
                self.agents.append(agent)
                self.terminations[agent] = self.truncations[agent] = False
                self.rewards[agent] = self._cumulative_rewards[agent] = 0.0
            if player == self.core.deciding_players[0]:
                self.agent_selection = agent
            if player == self.core.deciding_players[0] or agent not in previous_players:
                self._record_hold(agent)
        self.infos = {agent: info.copy() for agent in self.agents}
        self._accumulate_rewards()
        self._deads_step_first()

    def _record_departures(self) -> None:
        for agent, player in list(self._players.items()):
            if not self.games.pulls["present"][0, player]:
                self._record_hold(agent)
                self.truncations[agent] = True
                del self._players[agent]

    def _record_hold(self, agent: str) -> None:
        """Update the observation and the reward of an agent whose hold has ended."""
        player = self._players[agent]
        self._observations[agent] = self.core.observe_players(np.array([player]))[0]
        if self.core.reward_type == OWN:
            self.rewards[agent] = float(self.core.team.players["rewards"][0, player])


@expand_keywords(ENV_DEFAULTS)
def env(
    *,
    team: TeamLike = LEARNER,
    action: ActionMode = "round",
    privileged: bool = False,
    reward: RewardType = "own",
    split: Split | None = None,
    regret_info: bool = False,
    render_mode: str | None = None,
    max_cycles: int | None = None,
    **settings: Unpack[GameKeywords],
) -> MMABAECEnv:
    """Return the game as a PettingZoo `AECEnv`. The other arguments are those of `parallel_env`.

    Args:
        action: With "round", every player has a turn in every round. With "hold", the selected arm is repeated for a
            number of rounds that grows with its count, and `observation` is "statistics" by default.
        privileged: With hold actions, append features of the true state to each observation, for a critic only.

    Example:
        >>> aec = env(means=[1.0], n_players=1, horizon=10**6, action="hold")
        >>> aec.reset(seed=0)
        >>> turns = 0
        >>> for agent in aec.agent_iter():
        ...     observation, reward, terminated, truncated, info = aec.last()
        ...     aec.step(None if terminated else 0)
        ...     turns += 1
        >>> turns < 100
        True
    """
    game = make_settings(apply_max_cycles(settings, max_cycles), get_defaults(split), action)
    core = make_core(
        game, 1, team, reward=reward, split=split, default_split="evaluation", action=action, privileged=privileged
    )
    return (HoldAECEnv if action == "hold" else RoundAECEnv)(core, render_mode, regret_info)
