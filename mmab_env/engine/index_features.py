"""Features that compare each arm with the player's incumbent arm. They are functions of `FEATURES` alone.

The incumbent is the arm with the most rewards, discounted by the probability of its current zero run. An arm's
evidence is the log-likelihood ratio against its being unoccupied and as good as the incumbent. Its deficit is the
evidence that an index policy would require minus the evidence observed. The formulas are in
docs/reference/features.md.
"""

import math

import numpy as np

from mmab_env.features import FEATURES, N_FEATURES, squash_positive, squash_signed
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Float32Array

#: The names of the features that `append_index_features` adds, in order.
INDEX_FEATURES = (
    "deficit", "horizon_deficit", "robust_horizon_deficit", "standardized_gap", "gap", "zero_run_evidence",
    "zero_run_excess", "staleness", "incumbent", "incumbent_mean", "incumbent_pulls", "n_arms",
)  # fmt: skip
N_INDEX_FEATURES = len(INDEX_FEATURES)
DEFICIT_INDEX = N_FEATURES + INDEX_FEATURES.index("deficit")

# Log-likelihoods are squashed with this scale, in nats. The offset centers a deficit on its usual decision boundary.
NATS_SCALE, HORIZON_DEFICIT_OFFSET = 3.0, 5.0
# The `deficit` anticipates the incumbent's pulls raised to this power, since a late discovery is worth less.
LOOKAHEAD_EXPONENT = 1.15
# Early collisions are mistaken for zero draws, so some zeros are discarded for each unit of
# ln(incumbent's pulls). Only a zero run that ended in a reward can have been mistaken.
DISCARD_RATE, DISCARD_RATE_PER_REWARD = 0.4, 0.125
# A zero run usually means an occupant, whose reward each further pull would also destroy.
ZERO_RUN_WEIGHT = 1.5
# The logit added for each unit of the `deficit` feature above its limit, which outweighs a network's scores.
OVERDUE_SLOPE = 400.0

_MEAN, _CLEAN_MEAN, _PULLS, _ZEROS, _SURPRISE, _SINCE_PULL, _TIME_LEFT = map(
    FEATURES.index, ("mean", "clean_mean", "pulls", "zeros", "surprise", "since_pull", "time_left")
)
_UNCERTAINTY = FEATURES.index("uncertainty")
# A float32 feature can round to 1, whose inverse image is infinite.
_EPSILON = 1e-7


@kernel
def write_index_features(features: Float32Array, inputs: Float32Array) -> None:
    """Fill `inputs` (K, batch, N_FEATURES + N_INDEX_FEATURES) from `features` (batch, K * N_FEATURES)."""
    n_arms = len(inputs)
    for row in range(len(features)):
        incumbent, best_score = 0, -math.inf
        for arm in range(n_arms):
            for feature in range(N_FEATURES):
                inputs[arm, row, feature] = features[row, arm * N_FEATURES + feature]
            score = compute_incumbent_score(inputs[arm, row])
            if score > best_score:
                incumbent, best_score = arm, score
        reference = summarize_incumbent(inputs[incumbent, row])
        for arm in range(n_arms):
            write_arm_index_features(inputs[arm, row], reference, best_score, n_arms)


@inline
def compute_incumbent_score(features: Float32Array) -> float:
    """The incumbent has the highest score. For an arm with no reward it depends only on the zero run."""
    return math.log(_count_rewards(features) + 1) - _invert_squash(features[_SURPRISE], 5)


@inline
def summarize_incumbent(features: Float32Array) -> tuple[float, float, float, float]:
    """Return its mean m, ln(m), ln(1 - m) and ln(1 + pulls)."""
    rewards = _count_rewards(features)
    zero_run_length = _invert_squash(features[_ZEROS], 3)
    mean = _clip_mean((rewards + 1) / ((rewards + 1) / _clip_mean(features[_CLEAN_MEAN]) + zero_run_length))
    return mean, math.log(mean), math.log(1 - mean), _invert_squash(features[_PULLS], 5)


@inline
def write_arm_index_features(
    inputs: Float32Array, incumbent: tuple[float, float, float, float], incumbent_score: float, n_arms: int
) -> None:
    """Write one arm's index features after its N_FEATURES features."""
    incumbent_mean, _, log_complement, incumbent_log_pulls = incumbent
    mean, rewards, score = _clip_mean(inputs[_CLEAN_MEAN]), _count_rewards(inputs), compute_incumbent_score(inputs)
    zeros = max((rewards + 1) / mean - 2 - rewards, 0.0)
    evidence = _compute_signed_evidence(rewards, zeros, incumbent)
    discard_rate = min(DISCARD_RATE / math.sqrt(-log_complement), DISCARD_RATE_PER_REWARD * rewards)
    trusted_zeros = max(zeros - discard_rate * incumbent_log_pulls, 0.0)
    robust_evidence = max(_compute_signed_evidence(rewards, trusted_zeros, incumbent), 0.0)
    # A hold usually ends on a zero run of about ln(rewards) nats that has no cause but chance.
    zero_run_evidence = max(-_invert_squash(inputs[_ZEROS], 3) * log_complement - math.log(rewards + 1), 0.0)
    # A zero run shows that the arm was occupied then, and says less as it ages.
    staleness = -math.log(max(1 - inputs[_SINCE_PULL], _EPSILON))
    occupancy_evidence = max(ZERO_RUN_WEIGHT * zero_run_evidence - staleness, 0.0)
    log_pulls, log_rounds_left = _invert_squash(inputs[_PULLS], 5), _invert_squash(inputs[_TIME_LEFT], 6)
    required = min(LOOKAHEAD_EXPONENT * incumbent_log_pulls, log_rounds_left) - log_pulls
    required_by_horizon = log_rounds_left - log_pulls - HORIZON_DEFICIT_OFFSET
    values = (
        squash_signed(required - robust_evidence - occupancy_evidence, NATS_SCALE),
        squash_signed(required_by_horizon - max(evidence, 0.0) - zero_run_evidence, NATS_SCALE),
        squash_signed(required_by_horizon - robust_evidence, NATS_SCALE),
        squash_signed(-math.copysign(math.sqrt(2 * abs(evidence)), evidence), 2),
        squash_signed(mean - incumbent_mean, 0.05),
        squash_positive(zero_run_evidence, NATS_SCALE),
        squash_signed(-score, NATS_SCALE),
        squash_positive(staleness, 2),
        1.0 * (score >= incumbent_score),
        incumbent_mean,
        squash_positive(incumbent_log_pulls, 5),
        squash_positive(n_arms, 8),
    )
    for feature in range(N_INDEX_FEATURES):
        inputs[N_FEATURES + feature] = values[feature]


@inline
def _compute_signed_evidence(rewards: float, zeros: float, incumbent: tuple[float, float, float, float]) -> float:
    """Return the pulls times the KL divergence from the incumbent's mean, negated if the arm's mean is higher."""
    incumbent_mean, log_mean, log_complement, _ = incumbent
    mean = (rewards + 1) / (rewards + zeros + 2)
    divergence = mean * (math.log(mean) - log_mean) + (1 - mean) * (math.log(1 - mean) - log_complement)
    return math.copysign((rewards + zeros) * divergence, incumbent_mean - mean)


@inline
def _clip_mean(mean: float) -> float:
    return min(max(np.float64(mean), _EPSILON), 1 - _EPSILON)


@inline
def _count_rewards(features: Float32Array) -> float:
    pulls = 1 / max(np.float64(features[_UNCERTAINTY]), _EPSILON) ** 2 - 1
    return max(features[_MEAN] * (pulls + 2) - 1, 0.0)


@inline
def _invert_squash(feature: float, midpoint: float) -> float:
    """The inverse of `squash_positive`."""
    return midpoint * feature / max(1.0 - feature, _EPSILON)
