"""Adapters that derive an agent's input from nothing but the observations of its own player."""

from typing import Any

import numpy as np

from mmab_env.agents.prior_knowledge import PlayerContext
from mmab_env.engine.base_agents import BatchPolicy, sample_actions
from mmab_env.engine.hold_rule import start_hold, write_hold_observation
from mmab_env.engine.player_state import PLAYER_STATE, record_round, reset_player
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.observations import Layout, Observer, allocate_arm_statistics, pack_layout
from mmab_env.game.settings import Settings
from mmab_env.support.array_types import Observation


def _read_feedback(observation: Observation, layout: Layout) -> tuple[int, bool, int]:
    """Return the reward, the collision flag and the draw. Those that `layout` lacks are zero."""
    reward, collided, draw = (
        index is not None and observation.item(index) > 0 for index in (layout.reward, layout.collided, layout.draw)
    )
    return int(reward), collided, int(draw)


class LayoutAdapter:
    """Converts an environment's observations to the layout that the agent declares."""

    def __init__(self, agent: Any, context: PlayerContext) -> None:
        self._act, self._env_layout = agent.act, Layout.from_settings(context.games.settings)
        self._game = GameBatch(Settings(means=(0.0,), n_players=1, horizon=1), 1)
        self._game.start_runs(0)
        self._game.state["horizon"] = context.games.state["horizon"][0]
        self._observer = Observer(context.layout, self._game, [0])

    def act(self, observation: Observation) -> Any:
        pull = self._game.pulls[0, 0]
        pull["arm"] = observation[: self._env_layout.reward].argmax()
        pull["reward"], pull["collided"], pull["draw"] = _read_feedback(observation, self._env_layout)
        converted = self._observer.observe()[0, 0]
        self._game.state[0]["round"] += 1
        return self._act(converted)


class HoldAdapter:
    """Plays a hold policy in an environment that asks for an action in every round."""

    def __init__(self, policy: BatchPolicy, context: PlayerContext) -> None:
        self._policy, self._layout = policy, context.layout
        self._env_layout = Layout.from_settings(context.games.settings)
        self._horizon = context.games.state["horizon"].item(0)
        self._player = np.zeros(1, PLAYER_STATE)[0]
        self._statistics = allocate_arm_statistics(1, 1, policy.n_arms)[0, 0]
        reset_player(self._player, self._layout.feedback_level, policy.n_arms, context.games.settings.n_actions)

    def act(self, observation: Observation) -> int:
        player, (reward, collided, draw) = self._player, _read_feedback(observation, self._env_layout)
        if player["rounds_left"]:
            record_round(player, reward, collided, draw)
        if not player["rounds_left"]:
            converted = np.zeros((1, self._layout.size), np.float32)
            write_hold_observation(
                converted[0], pack_layout(self._layout), player, self._statistics, draw, self._horizon
            )
            actions = sample_actions(self._policy, converted, np.array([self._policy.key]), np.array([player["clock"]]))
            start_hold(player, self._statistics, actions[0])
        return int(player["arm"])
