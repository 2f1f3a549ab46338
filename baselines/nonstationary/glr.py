"""Selfish KL-UCB that restarts when a GLR test detects a change."""

import math
from typing import Literal

from baselines.nonstationary.glr_test import HULL_FIELDS, update_glr_statistic
from baselines.nonstationary.index_selection import COUNT_FIELDS, add_samples, find_best_arm
from baselines.selfish import RndSelfishKLUCB
from mmab_env.engine import FOREVER, Count, MacroActions, PositiveCount, Protocol, follow, hold_arm, record, rule
from mmab_env.support.array_types import Record, RecordArray

# The paper tests every tenth sample count, at every tenth split.
TEST_INTERVAL = 10
LOG_LOG_WEIGHT = 3.0
FORCED_EXPLORATION_FACTOR = 0.05


@rule(
    state=record(log_inverse_delta=float, restarts_all=bool, forced_period=int, forced_offset=int),
    # With COUNT_FIELDS first, numba would treat this as a subtype of the sliding window's record, and warn.
    notes=record(**HULL_FIELDS, **COUNT_FIELDS),
)
def select_with_restarts(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    player = players[0]
    if player.played:
        entry = arm_state[player.arm]
        add_samples(entry, 1, player.rewards)
        if entry.pulls % TEST_INTERVAL == 0:
            threshold = math.log(3.0) + 1.5 * math.log(entry.pulls) + state.log_inverse_delta
            has_changed = update_glr_statistic(entry) >= threshold
            for arm in range(len(arm_state) if has_changed else 0):
                if state.restarts_all or arm == player.arm:
                    entry = arm_state[arm]
                    add_samples(entry, -entry.pulls, -entry.rewards)
                    entry.first_round, entry.hull_sizes[0], entry.hull_sizes[1] = player.clock, 0, 0
    arm = (player.clock + state.forced_offset) % state.forced_period
    hold_arm(player, arm if arm < len(arm_state) else find_best_arm(player, arm_state, FOREVER, LOG_LOG_WEIGHT), 1)


class SelfishGLR(Protocol):
    """Selfish GLR-KL-UCB: each player runs the algorithm of Besson and Kaufmann, arXiv:1902.01575.

    Knows K, T and the number U of change points. It restarts when some split of an arm's n samples has a log-likelihood
    ratio of at least `ln(3 n^1.5 / delta)`, with `delta = 1 / sqrt(K U T)`. It spends the fraction
    `0.05 sqrt(K U ln T / T)` of its rounds on forced exploration. A teammate's move also looks like a change.

    Departures: each player shifts its forced exploration by a random offset, since equal schedules always collide. The
    indices get the noise of `rnd-selfish-klucb`, and with U = 0 it is that agent with `c=3`.

    Args:
        restart: Whether a detection restarts that "arm" or "all" arms. With "all", both formulas omit K.
    """

    behavior_version = 1

    horizon: PositiveCount
    n_change_points: Count = 0
    restart: Literal["arm", "all"] = "arm"

    def play(self) -> MacroActions[None]:
        if not self.n_change_points:
            yield from RndSelfishKLUCB(n_arms=self.n_arms, c=LOG_LOG_WEIGHT).play()
        test_count = self.n_change_points * (self.n_arms if self.restart == "arm" else 1)
        forced_fraction = FORCED_EXPLORATION_FACTOR * math.sqrt(test_count * math.log(self.horizon + 1) / self.horizon)
        period = max(int(self.n_arms / forced_fraction), self.n_arms)
        yield follow(
            select_with_restarts,
            log_inverse_delta=math.log(test_count * self.horizon) / 2,
            restarts_all=self.restart == "all",
            forced_period=period,
            forced_offset=self.rng.integers(period),
        )
