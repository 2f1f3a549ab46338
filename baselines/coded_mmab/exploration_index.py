"""The exploration index: an arm's evidence deficit, the required minus the observed log-likelihood ratio.

An arm needs no exploration once it is shown to be worse than the assigned arm, or occupied. Like the index of the
bandit algorithm IMED, the deficit compares `pulls * kl + ln(pulls)` with `ln t`.
"""

import math
from typing import NamedTuple

from baselines.coded_mmab.arm_statistics import (
    compute_evidence_below,
    estimate_mean,
    estimate_zero_surprisal,
    zero_surprisal,
)
from mmab_env.draws import uniform
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record, RecordArray

# An exploiter keeps its role until its mean is this many standard errors below the price floor.
ROLE_Z_SCORE = 5.0
# Added to a positive deficit: noise breaks the symmetry between players, and a bonus extends a rewarded probe.
INDEX_NOISE, CONTINUATION_BONUS = 0.75, 0.65

# The test that an arm is worse. It is skipped if the arm's mean is above the assigned arm's at this z-score.
LOG_PULLS_WEIGHT, LOG_PULLS_OFFSET = 0.85, 0.8
BETTER_ARM_Z_SCORE = -0.8
# The test that an arm is occupied.
OCCUPIED_LOG_TIME_WEIGHT, OCCUPIED_LOG_REWARDS_WEIGHT = 0.25, 1.15

EXPLORER_TIME_SCALE, EXPLORER_HORIZON_SCALE = 10, 80
EXPLORER_OCCUPIED_NATS = 2.6

UNASSIGNED_BASE_NATS, UNASSIGNED_OCCUPIED_NATS, UNASSIGNED_WEIGHT = 0.3, 1.7, 0.23
UNASSIGNED_LOG_TIME_WEIGHT, UNASSIGNED_SURPRISAL_WEIGHT = 0.85, 2
LOG_ARMS_WEIGHT, REFERENCE_N_ARMS = 1.6, 10
LOG_REWARDED_ARMS_WEIGHT = 0.9
# An arm with no reward is suspected to be occupied once its zeros have this total surprisal.
SUSPECT_NATS = 0.5
LOG_SUSPECTS_WEIGHT, LOG_SUSPECTS_SURPRISAL_WEIGHT = 0.5, 0.2


class Thresholds(NamedTuple):
    """The evidence that a role requires, in nats.

    That an arm is worse: `weight` times the difference of `budget` and a term in ln(pulls).
    That it is occupied: `occupied`, plus a term in ln(rewards).
    """

    budget: float
    weight: float
    occupied: float


@kernel
def is_role_valid(state: Record, arm_state: RecordArray) -> bool:
    """Return whether the last auction still applies: the assigned arm is not significantly below the price floor."""
    arm = state.assigned_arm
    return bool(arm >= 0 and estimate_mean(arm_state[arm], ROLE_Z_SCORE) > state.price_floor)


@kernel
def select_exploration_arm(state: Record, arm_state: RecordArray, now: int, key: int) -> tuple[int, float]:
    """Return the arm of largest evidence deficit and that deficit, or the assigned arm and -inf for an exploiter."""
    best_arm, max_deficit = state.assigned_arm, -math.inf
    if not state.is_explorer and is_role_valid(state, arm_state):
        return best_arm, max_deficit
    if state.is_explorer or state.auctions_finished:
        thresholds = compute_explorer_thresholds(state, now)
    else:
        thresholds = compute_unassigned_thresholds(state, arm_state, now)
    for arm in range(len(arm_state)):
        if arm == state.assigned_arm:
            continue
        deficit = compute_evidence_deficit(state, arm_state[arm], thresholds)
        if deficit > 0:
            continues_probe = arm == state.current_arm and not arm_state[arm].zero_run
            deficit += INDEX_NOISE * uniform(key, arm + 1) + CONTINUATION_BONUS * continues_probe
        if deficit > max_deficit:
            best_arm, max_deficit = arm, deficit
    return best_arm, max_deficit


@inline
def compute_explorer_thresholds(state: Record, now: int) -> Thresholds:
    # The horizon caps the budget, because late exploration costs more than it can gain.
    cap = math.sqrt(state.mean) * state.horizon / EXPLORER_HORIZON_SCALE
    budget = math.log(min(state.mean * now / EXPLORER_TIME_SCALE, cap))
    return Thresholds(budget, 1.0, EXPLORER_OCCUPIED_NATS + OCCUPIED_LOG_TIME_WEIGHT * math.log(state.mean * now))


@inline
def compute_unassigned_thresholds(state: Record, arm_state: RecordArray, now: int) -> Thresholds:
    """Require less if the player is unlikely to have the team's worst arm: its mean is high, or arms seem occupied."""
    surprisal, n_rewarded, n_suspects = zero_surprisal(state.mean), 0, 0
    for stats in arm_state:
        n_rewarded += stats.rewards > 0
        n_suspects += not stats.rewards and stats.zero_run * surprisal > SUSPECT_NATS
    budget = UNASSIGNED_BASE_NATS + UNASSIGNED_LOG_TIME_WEIGHT * math.log(now) + math.log(state.mean)
    budget -= UNASSIGNED_SURPRISAL_WEIGHT * surprisal
    budget -= LOG_ARMS_WEIGHT * math.log(len(arm_state) / REFERENCE_N_ARMS)
    suspects_weight = LOG_SUSPECTS_WEIGHT + LOG_SUSPECTS_SURPRISAL_WEIGHT * surprisal
    budget += LOG_REWARDED_ARMS_WEIGHT * math.log(n_rewarded) - suspects_weight * math.log1p(n_suspects)
    occupied = UNASSIGNED_OCCUPIED_NATS + OCCUPIED_LOG_TIME_WEIGHT * math.log(state.mean * now)
    return Thresholds(budget, UNASSIGNED_WEIGHT, occupied)


@inline
def compute_evidence_deficit(state: Record, stats: Record, thresholds: Thresholds) -> float:
    log_pulls = math.log((stats.pulls + stats.zero_run) * state.mean + LOG_PULLS_OFFSET)
    required = thresholds.weight * (thresholds.budget - LOG_PULLS_WEIGHT * log_pulls)
    worse_deficit = required - compute_evidence_below(stats, state.mean)
    if not (stats.rewards and stats.zero_run):
        return worse_deficit
    # Each reward starts a new run of zeros, so the threshold includes a multiple-testing term.
    occupied_deficit = thresholds.occupied + OCCUPIED_LOG_REWARDS_WEIGHT * math.log1p(stats.rewards)
    occupied_deficit -= stats.zero_run * max(zero_surprisal(state.mean), estimate_zero_surprisal(state, stats))
    if estimate_mean(stats, BETTER_ARM_Z_SCORE) > state.mean:
        return occupied_deficit
    return min(worse_deficit, occupied_deficit)
