"""Plays a protocol one round at a time from observations, which is what `Protocol.act` does."""

from typing import Any

import numpy as np

from mmab_env.engine.player_state import PLAYER_STATE, ensure_macro_action, record_round, select_arm
from mmab_env.engine.protocol_driver import ProtocolDriver
from mmab_env.game.observations import Layout
from mmab_env.jit import kernel
from mmab_env.support.array_types import Observation, RecordArray
from mmab_env.support.validation import MAX_ARMS, InputError, validate_integer

NEEDS_MACRO_ACTION = -1


class ProtocolStepper:
    def __init__(self, agent: Any) -> None:
        if agent.centralized:
            raise InputError(f"{type(agent).__name__} is centralised, so it must be built by make_team")
        agent.n_arms = validate_integer("n_arms", agent.n_arms, 1, MAX_ARMS)
        layout = Layout(agent.n_arms, agent.feedback)
        self._agent = agent
        self._no_arm_index = self._last_arm = agent.n_arms
        self._reward_index, self._collided_index, self._draw_index = layout.reward, layout.collided, layout.draw
        self._players = np.zeros(1, PLAYER_STATE)
        self._driver = ProtocolDriver(agent, self._players, 0)

    def act(self, observation: Observation) -> int:
        read = observation.item
        if read(self._no_arm_index) != (self._last_arm == self._no_arm_index) and not self._agent.allow_idle:
            raise InputError(
                f"this agent plays one game of {self._agent.n_arms} arms from its first round; "
                "call make_team again after a reset"
            )
        collided = read(self._collided_index) if self._collided_index else 0
        draw = read(self._draw_index) if self._draw_index else 0
        # With less feedback, these indices hold the elapsed fraction.
        if 0 < collided < 1 or 0 < draw < 1:
            raise InputError(f"this agent needs an environment with feedback={self._agent.feedback!r}")
        arm = _select_next_arm(self._players, True, read(self._reward_index) > 0, collided > 0, draw > 0)
        while arm == NEEDS_MACRO_ACTION:
            self._driver.resume()
            arm = _select_next_arm(self._players, False, False, False, False)
        self._last_arm = arm
        return int(arm)


@kernel
def _select_next_arm(players: RecordArray, has_feedback: bool, reward: bool, collided: bool, draw: bool) -> int:
    player = players[0]
    if has_feedback and player.rounds_left:
        record_round(player, int(reward), collided, int(draw))
    if not ensure_macro_action(players, 0):
        return NEEDS_MACRO_ACTION
    select_arm(player, 0)
    return player.arm
