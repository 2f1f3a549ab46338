"""`make_team`: agents for a user's own loop over an environment."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from mmab_env.agents.agent_spec import AgentSpec, Interface
from mmab_env.agents.prior_knowledge import PlayerContext
from mmab_env.agents.team_spec import TeamLike, TeamSpec, expand_team
from mmab_env.engine.base_agents import BatchPolicy, sample_actions
from mmab_env.engine.player_state import EXTERNAL
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.observations import Layout
from mmab_env.simulation.observation_adapters import HoldAdapter, LayoutAdapter
from mmab_env.simulation.team import Team
from mmab_env.support.array_types import IntArray, Observation
from mmab_env.support.validation import InputError, make_argument_error

REUSE_MESSAGE = "this agent was built for an earlier game; call make_team again after each reset"


def make_team(team: TeamLike, env: Any) -> Any:
    """Build agents for the game that `env` has just been reset to. They play as they do in `simulate`.

    Args:
        team: One agent, or a list with one for each player that the caller of `env` controls. An entry of None
            leaves that player to you.
        env: The value of `parallel_env`, `env` or `vector_env`, with or without wrappers.

    Returns:
        For a PettingZoo environment, a dict with a new agent for each name in `env.agents`. Each has the method
        `act(observation)`, and plays only this game. The dict builds the agent of a player who arrives later
        when its name is looked up. For `vector_env`, one object whose `act(observations)` returns
        the actions of all games and players; call it before every step. It continues across resets.

    Example:
        >>> from mmab_env import parallel_env
        >>> env = parallel_env(means=[0.1, 0.9], n_players=1)
        >>> observations, infos = env.reset(seed=0)
        >>> make_team("oracle", env)["player_0"].act(observations["player_0"])
        1
    """
    env = getattr(env, "unwrapped", env)
    is_pettingzoo = hasattr(env, "possible_agents")
    if not isinstance(getattr(env, "games", None), GameBatch) or not (is_pettingzoo or hasattr(env, "n_games")):
        raise make_argument_error("env", "an environment from parallel_env, env or vector_env", env)
    games, learners = env.games, env.core.learners
    pulls = games.pulls[:, learners]
    if not games.start_count or (pulls["present"] & (pulls["start_round"] < games.state["round"][:, None])).any():
        raise InputError("call make_team right after env.reset(), since agents must play a game from its first round")
    entries = dict(zip(learners, expand_team(team, len(learners)), strict=True))
    team_spec = TeamSpec([entries.get(player) for player in range(games.settings.max_players)], games.settings)
    if not is_pettingzoo:
        return BatchedTeam(Team(team_spec, games), learners)
    return AgentDict(team_spec, env)


class AgentDict(dict[str, Any]):
    """The agent of each name. A player who arrives later gets a new one when its name is first looked up."""

    def __init__(self, team_spec: TeamSpec, env: Any) -> None:
        self._team_spec, self._env, self._start_count = team_spec, env, env.games.start_count
        centralized_specs = [spec for spec in team_spec.groups if spec.centralized]
        self._centralized_team = Team(team_spec, env.games, specs=centralized_specs)
        self._add_new_agents()

    def __missing__(self, name: str) -> Any:
        if self._start_count != self._env.games.start_count:
            raise InputError(REUSE_MESSAGE)
        self._add_new_agents()
        if name not in self:
            raise KeyError(name)
        return self[name]

    def _add_new_agents(self) -> None:
        games, players, specs = self._env.games, self._env.get_present_learners(), list(self._team_spec.groups)
        for name in self.keys() - players - set(self._env.agents):
            del self[name]
        assignment = self._team_spec.draw_assignment(games, 0)
        for name, player in players.items():
            if name not in self and assignment[player] != EXTERNAL:
                spec = specs[assignment[player]]
                context = PlayerContext(games, 0, player, spec.get_layout(games.settings))
                agent, act = _build_agent(spec, context, self._env.core.action, self._centralized_team)
                self[name] = agent if hasattr(agent, "__dict__") else SimpleNamespace()
                vars(self[name])["act"] = SingleGameGuard(act, games).act


def _build_agent(
    spec: AgentSpec, context: PlayerContext, action_mode: str, centralized_team: Team
) -> tuple[Any, Callable[[Observation], Any]]:
    """Return the agent, and the function that maps the environment's observations to its actions."""
    env_layout = Layout.from_settings(context.games.settings)
    has_env_layout, has_features = context.layout == env_layout, env_layout.observation == "statistics"
    is_hold_policy = spec.interface is Interface.HOLD_POLICY
    if action_mode == "hold" and not (is_hold_policy and (has_features or context.layout.observation == "last")):
        raise InputError(
            f"{spec.label} does not take hold actions from this environment's observations; "
            "list it in the environment's own argument team, which runs any agent"
        )
    if spec.centralized:
        # It reads the game itself, since each player needs the latest rewards of the others.
        return None, partial(_get_centralized_action, centralized_team, context.player)
    agent = spec.build(context)
    if action_mode == "hold":
        return agent, partial(_sample_hold_action, agent, context, _list_shared_entries(env_layout, context.layout))
    if is_hold_policy:
        return agent, HoldAdapter(agent, context).act
    return agent, agent.act if has_env_layout or spec.interface is Interface.PROTOCOL else LayoutAdapter(
        agent, context
    ).act


def _get_centralized_action(team: Team, player: int, observation: Observation) -> int:
    return int(team.select_actions().item(player))


def _list_shared_entries(env_layout: Layout, layout: Layout) -> IntArray:
    """Return the indices in the environment's observation of the entries of `layout`, which has no others."""
    feedback_entries = np.arange(layout.reward + layout.feedback_level + 1)
    first_later_entry = env_layout.reward + env_layout.feedback_level + 1
    return np.append(feedback_entries, first_later_entry + np.arange(layout.size - len(feedback_entries)))


def _sample_hold_action(
    policy: BatchPolicy, context: PlayerContext, entries: IntArray, observation: Observation
) -> int:
    observations, rounds = observation[None, entries], context.games.state["round"] - context.start_round
    return int(sample_actions(policy, observations, np.array([policy.key]), rounds)[0])


class SingleGameGuard:
    """Rejects a call after a reset, when the agent's state or prior knowledge would belong to another game."""

    def __init__(self, act: Callable[[Observation], Any], games: GameBatch) -> None:
        self._act, self._games, self._game_key = act, games, games.keys[0]
        self._start_count: int | None = None

    def act(self, observation: Observation) -> Any:
        if self._start_count != self._games.start_count:
            if self._start_count is not None or self._game_key != self._games.keys[0]:
                raise InputError(REUSE_MESSAGE)
            self._start_count = self._games.start_count
        return self._act(observation)


class BatchedTeam:
    """The agents of all games of a `vector_env`."""

    def __init__(self, team: Team, learners: list[int]) -> None:
        self._team, self._learners = team, learners

    def act(self, observations: Observation) -> IntArray:
        """Return the actions for `env.step`, with 0 for a player listed as None.

        Each agent receives its own feedback from the game, in the layout that it declares.
        """
        return self._team.select_actions()[:, self._learners]
