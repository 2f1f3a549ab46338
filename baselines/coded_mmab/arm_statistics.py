"""A player's state and its per-arm statistics.

A reward proves that an arm was free. A run of zeros may mean that it is occupied, so the run is counted separately,
in `zero_run`, until the next reward.
"""

import math

from mmab_env.jit import inline, kernel, record
from mmab_env.support.array_types import Record

NO_ASSIGNED_ARM = -1
PRIOR_REWARDS, PRIOR_PULLS = 0.05, 0.15

ARM_STATISTICS = record(rewards=float, pulls=float, zero_run=float)

PROTOCOL_STATE = record(
    assigned_arm=int,
    mean=float,  # the estimate for the assigned arm
    current_arm=int,
    rewarded_since_switch=bool,  # on the current arm
    is_explorer=bool,  # in the last auction that gave it a role
    price_floor=float,  # the highest price with no bid in that auction
    horizon=int,
    end_round=int,  # of the running `select_arm` macro-action
    next_decision_round=int,  # no exploration is planned before it
    auctions_finished=bool,
    return_margin=int,  # exploration stops this many rounds before `end_round`
)


@inline
def zero_surprisal(mean: float) -> float:
    """Return -ln P(zero reward), in nats, for a free arm of this mean."""
    return -math.log1p(-mean)


@inline
def estimate_zero_surprisal(state: Record, stats: Record) -> float:
    """Return the surprisal of a zero on this arm. An arm with no reward yet gets the assigned arm's mean."""
    return zero_surprisal(stats.rewards / (stats.pulls + 1) if stats.rewards else state.mean)


@inline
def estimate_mean(stats: Record, z_score: float) -> float:
    """Return the arm's estimated mean plus `z_score` standard errors."""
    pulls = stats.pulls + stats.zero_run
    mean = (stats.rewards + PRIOR_REWARDS) / (pulls + PRIOR_PULLS)
    return float(mean + z_score * math.sqrt(mean * (1 - mean) / max(pulls, 1.0)))


@inline
def compute_evidence_below(stats: Record, mean: float) -> float:
    """Return the log-likelihood ratio that the arm's mean is below `mean`: pulls times the one-sided KL divergence."""
    pulls = stats.pulls + stats.zero_run
    if stats.rewards >= pulls * mean:
        return 0.0
    zeros = pulls - stats.rewards
    reward_term = stats.rewards * math.log(stats.rewards / (pulls * mean)) if stats.rewards else 0.0
    return float(reward_term + zeros * math.log(zeros / (pulls * (1 - mean))))


@kernel
def update_arm_statistics(state: Record, stats: Record, arm: int, pulls: int, rewards: int, zero_run: int) -> None:
    """Record a hold of `arm`. `zero_run` is the length of the run of zeros that terminated it, or 0."""
    state.rewarded_since_switch = rewards > 0 or (state.rewarded_since_switch and arm == state.current_arm)
    state.current_arm = arm
    if rewards:
        stats.pulls += stats.zero_run + pulls - zero_run
        stats.rewards += rewards
        stats.zero_run = zero_run
    else:
        stats.zero_run += pulls
    if arm == state.assigned_arm:
        state.mean = estimate_mean(stats, 0.0)
