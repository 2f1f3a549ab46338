"""Per-arm features of a player's own history, for `observation="statistics"`. All lie in [0, 1].

A long run of zeros on a good arm is more probably a collision than a series of zero draws. The `clean` counts
therefore omit the current run, and keep of each earlier run only the length that the arm's mean makes plausible.
"""

import math

import numpy as np

from mmab_env.jit import inline, record
from mmab_env.support.array_types import Record, RecordArray

__all__ = ["FEATURES"]

#: The names of an arm's features, in order. Trained policies depend on them, so a new meaning needs a new name.
FEATURES = (
    "mean", "clean_mean", "uncertainty", "pulls", "rewards", "share",
    "zeros", "surprise", "current", "since_pull", "since_reward", "visit_mean", "visit_pulls", "visits",
    "leader", "lead", "clean_lead", "prospect", "time", "time_left",
)  # fmt: skip
N_FEATURES = len(FEATURES)

# A hidden horizon counts as this many rounds left: a multiple of the rounds played, plus a constant.
HIDDEN_HORIZON_FACTOR, HIDDEN_HORIZON_OFFSET = 3, 1000

# A visit is a sequence of consecutive pulls of one arm.
ARM_STATISTICS = record(
    features=(np.float32, (N_FEATURES,)),
    pulls=int, rewards=int, zero_run_length=int, clean_zeros=float, last_pull_round=int, last_reward_round=int,
    visits=int, visit_pulls=int, visit_rewards=int,
    nats_per_zero=float, log_pulls=float, clean_mean=float, pessimistic_mean=float,
)  # fmt: skip


@inline
def reset_arm_statistics(statistics: RecordArray) -> None:
    for index in range(len(statistics)):
        arm = statistics[index]
        arm.pulls = arm.rewards = arm.zero_run_length = arm.clean_zeros = arm.last_pull_round = 0
        arm.last_reward_round = arm.visits = arm.visit_pulls = arm.visit_rewards = arm.log_pulls = 0
        arm.nats_per_zero = math.log(2)
        _compute_count_features(arm)


@inline
def update_arm_statistics(arm: Record, pulls: int, rewards: int, trailing_zeros: int, rounds_played: int) -> None:
    """Add the latest `pulls` rounds, which were all on `arm` and ended with `trailing_zeros` zero rewards."""
    if not arm.pulls or arm.last_pull_round != rounds_played - pulls:
        arm.visits += 1
        arm.visit_pulls = arm.visit_rewards = 0
    if rewards:
        if arm.zero_run_length:
            arm.clean_zeros += min(arm.zero_run_length, (1 + math.log(2 + arm.rewards)) / arm.nats_per_zero)
        arm.clean_zeros += pulls - rewards - trailing_zeros
        arm.rewards += rewards
        arm.nats_per_zero = math.log((arm.rewards + arm.clean_zeros + 2) / (arm.clean_zeros + 1))
        arm.zero_run_length, arm.last_reward_round = 0, rounds_played - trailing_zeros
    arm.zero_run_length += trailing_zeros
    arm.pulls += pulls
    arm.visit_pulls += pulls
    arm.visit_rewards += rewards
    arm.last_pull_round, arm.log_pulls = rounds_played, math.log(1 + arm.pulls)
    _compute_count_features(arm)


@inline
def _compute_count_features(arm: Record) -> None:
    """Compute the features that change only when `arm` is pulled."""
    clean_pulls, features = arm.rewards + arm.clean_zeros, arm.features
    arm.clean_mean = (arm.rewards + 1) / (clean_pulls + 2)
    arm.pessimistic_mean = (arm.rewards + 1) / (clean_pulls + arm.zero_run_length + 2)
    features[0] = (arm.rewards + 1) / (arm.pulls + 2)
    features[1] = arm.clean_mean
    features[2] = 1 / math.sqrt(arm.pulls + 1)
    features[3] = squash_positive(arm.log_pulls, 5)
    features[4] = squash_positive(arm.rewards, 2)
    features[6] = squash_positive(arm.zero_run_length, 3)
    features[7] = squash_positive(arm.zero_run_length * arm.nats_per_zero, 5)
    features[11] = (arm.visit_rewards + 0.5) / (arm.visit_pulls + 1)
    features[12] = squash_positive(arm.visit_pulls, 8)
    features[13] = squash_positive(arm.visits, 4)


@inline
def compute_features(statistics: RecordArray, rounds_played: int, horizon: int) -> None:
    """Update the `features` that depend on time or on other arms. `horizon` is 0 if it is hidden."""
    leader, leader_mean, leader_score = -1, 0.5, 0.0
    for index in range(len(statistics)):
        arm = statistics[index]
        score = arm.rewards / (arm.rewards + arm.clean_zeros + arm.zero_run_length + 2)
        if score > leader_score:
            leader, leader_mean, leader_score = index, arm.pessimistic_mean, score
    assumed_rounds_left = HIDDEN_HORIZON_FACTOR * rounds_played + HIDDEN_HORIZON_OFFSET
    log_rounds_left = math.log(1 + (max(horizon - rounds_played, 0) if horizon else assumed_rounds_left))
    time, time_left = squash_positive(math.log(1 + rounds_played), 6), squash_positive(log_rounds_left, 6)
    inverse_rounds = 1 / (rounds_played + 1)
    for index in range(len(statistics)):
        arm = statistics[index]
        clean_pulls, features = arm.rewards + arm.clean_zeros, arm.features
        pooled_mean = (arm.pessimistic_mean + leader_mean) / 2
        precision = 1 / (pooled_mean * (1 - pooled_mean))
        lead = (arm.pessimistic_mean - leader_mean) * math.sqrt((clean_pulls + arm.zero_run_length + 1) * precision)
        features[5] = arm.pulls * inverse_rounds
        features[8] = (arm.pulls > 0) & (arm.last_pull_round == rounds_played)
        features[9] = (rounds_played - arm.last_pull_round) * inverse_rounds
        features[10] = (rounds_played - arm.last_reward_round) * inverse_rounds
        features[14] = index == leader
        features[15] = squash_signed(lead, 3)
        features[16] = squash_signed((arm.clean_mean - leader_mean) * math.sqrt((clean_pulls + 1) * precision), 3)
        features[17] = squash_signed(log_rounds_left - arm.log_pulls + lead * abs(lead) / 2 - 2, 3)
        features[18], features[19] = time, time_left


@inline
def squash_positive(value: float, midpoint: float) -> float:
    """Map [0, inf) to [0, 1), with `midpoint` mapped to 0.5."""
    return value / (value + midpoint)


@inline
def squash_signed(value: float, scale: float) -> float:
    """Map the real line to (0, 1), with 0 mapped to 0.5 and `scale` to 0.75."""
    return 0.5 + 0.5 * value / (abs(value) + scale)
