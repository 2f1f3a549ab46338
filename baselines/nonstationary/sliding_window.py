"""Selfish KL-UCB on a sliding window."""

import math
from typing import Annotated, ClassVar

import numpy as np

from baselines.nonstationary.index_selection import COUNT_FIELDS, add_samples, find_best_arm
from baselines.selfish import RndSelfishKLUCB
from baselines.steps.round_counts import ceil_rounds, require_horizon
from mmab_env.engine import Bounds, Count, MacroActions, PositiveCount, Protocol, follow, hold_arm, record, rule
from mmab_env.jit import array_at
from mmab_env.support.array_types import Record, RecordArray

MAX_WINDOW = 10**8
SAMPLE = record(arm=np.int16, reward=np.int16)


@rule(state=record(window=int, buffer_address=int, next_slot=int), notes=record(**COUNT_FIELDS))
def select_by_window(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    player = players[0]
    if player.played:
        sample = array_at(state.buffer_address, state.window, SAMPLE)[state.next_slot]
        if player.clock > state.window:
            add_samples(arm_state[sample.arm], -1, -sample.reward)
        sample.arm, sample.reward = player.arm, player.rewards
        add_samples(arm_state[player.arm], 1, player.rewards)
        state.next_slot = (state.next_slot + 1) * (state.next_slot + 1 < state.window)
    hold_arm(player, find_best_arm(player, arm_state, state.window, 0.0), 1)


class SelfishSlidingWindow(Protocol):
    """Selfish KL-UCB on the latest rounds only, after Garivier and Moulines's sliding-window UCB, ALT 2011.

    Knows K, T and the number U of change points. With t counted up to the window's length, the budget is `ln t`, and
    the indices get the noise of `rnd-selfish-klucb`. With U = 0 and no `window`, it is that agent.

    Args:
        window: The number of rounds that are kept. The default is `2 sqrt(T ln T / U)`, as in Besson's thesis.
    """

    behavior_version = 1
    replaces: ClassVar = {"window": ("horizon", "n_change_points")}

    horizon: PositiveCount | None = None
    n_change_points: Count = 0
    window: Annotated[int, Bounds(1, MAX_WINDOW)] | None = None

    def __post_init__(self) -> None:
        if self.window is None and self.n_change_points:
            horizon = require_horizon(self.horizon, "the parameter window")
            self.window = ceil_rounds(2 * math.sqrt(horizon * math.log(horizon + 1) / self.n_change_points))

    def play(self) -> MacroActions[None]:
        if self.window is None:
            yield from RndSelfishKLUCB(n_arms=self.n_arms).play()
        else:
            # This generator keeps the ring buffer alive for as long as the compiled policy runs.
            buffer = np.zeros(self.window, SAMPLE)
            yield follow(select_by_window, window=self.window, buffer_address=buffer.ctypes.data)
