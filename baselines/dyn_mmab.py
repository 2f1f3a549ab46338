"""DYN-MMAB: uniform exploration until the best free arm is known, without sensing or a shared clock."""

import math

import numpy as np

from baselines.steps.round_counts import ceil_rounds
from baselines.steps.seating import make_first_reward_stop
from mmab_env.engine import MacroActions, Phase, PositiveCount, Protocol, at_random, stay
from mmab_env.support.array_types import BoolArray, FloatArray

# The estimates are examined whenever the player's clock has grown by this fraction.
CHECK_INTERVAL_FRACTION = 0.02


class DynMMAB(Protocol):
    """DYN-MMAB: Boursier and Perchet, "SIC-MMAB", NeurIPS 2019, for players who arrive at any time and stay.

    Knows K and T. It pulls uniformly random arms and ranks them by confidence intervals on their raw reward rates. A
    long run of zeros marks an arm as occupied. It commits at its first reward on the best ranked arm that is free.
    With ties among the best J + 1 arms it explores for ever.

    Departures: T bounds the player's own horizon. Estimates and zero runs are updated each time the player's clock has
    grown by 2%, not in every round. The steps follow Trinh and Combes's code.
    """

    behavior_version = 1

    horizon: PositiveCount

    def play(self) -> MacroActions[None]:
        self.in_opening = True
        arms, log_horizon = np.arange(self.n_arms), math.log(max(self.horizon, 2))
        pulls, rewards, zero_runs = np.zeros((3, self.n_arms))
        zero_run_timeouts, is_occupied = np.full(self.n_arms, np.inf), np.zeros(self.n_arms, bool)
        ranking: list[int] = []
        # Before this round the confidence radius exceeds 1, so no decision is possible.
        rounds = ceil_rounds(24 * self.n_arms * log_horizon)
        while True:
            target = np.array([arm for arm in ranking if not is_occupied[arm]][:1], np.int64)
            outcome = yield at_random(arms, rounds, Phase.EXPLORE, make_first_reward_stop(target))
            if outcome.stopped:
                break
            pulls, rewards = pulls + outcome.pulls, rewards + outcome.rewards
            zero_runs = np.where(outcome.rewards > 0, 0, zero_runs + outcome.pulls)
            rates, radius = rewards / np.maximum(pulls, 1), 2 * math.sqrt(6 * self.n_arms * log_horizon / self.round)
            is_positive = rates > radius
            timeouts = 2 * math.e * log_horizon / (rates[is_positive] - radius)
            zero_run_timeouts[is_positive] = np.minimum(zero_run_timeouts[is_positive], timeouts)
            is_occupied |= zero_runs >= zero_run_timeouts
            update_ranking(ranking, is_occupied, rates, radius)
            rounds = ceil_rounds(CHECK_INTERVAL_FRACTION * self.round)
        self.in_opening = False
        yield stay(outcome.arm)


def update_ranking(ranking: list[int], is_occupied: BoolArray, rates: FloatArray, radius: float) -> None:
    """Rank each free arm that is confidently the best unranked one. A ranked arm that falls behind is occupied."""
    is_candidate = ~is_occupied
    is_candidate[ranking] = False
    candidates = sorted(np.flatnonzero(is_candidate).tolist(), key=rates.__getitem__)
    if candidates:
        is_occupied[ranking] |= rates[ranking] + radius < rates[candidates[-1]] - radius
    while len(candidates) == 1 or (candidates and rates[candidates[-1]] - rates[candidates[-2]] >= 2 * radius):
        ranking.append(candidates.pop())
