"""The arm of largest noisy KL-UCB index, for counts that can be reset or reduced."""

import math

from baselines.steps.indices import budget_at, kl_ucb
from mmab_env.draws import NORMAL_BOUND, derive_key, normal
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record, RecordArray

# The arm's counts cover the rounds from `first_round` on. `bound` is at least its index before round `bound_expiry`.
COUNT_FIELDS = {"pulls": int, "rewards": int, "first_round": int, "bound": float, "bound_expiry": int}
# Above every KL-UCB index.
UNPULLED_INDEX = 2.0
# Affects speed only: a bound lasts until the arm's age has grown by one part in this many.
BOUND_LIFETIME_DIVISOR = 16


@inline
def add_samples(entry: Record, pulls: int, rewards: int) -> None:
    entry.pulls += pulls
    entry.rewards += rewards
    entry.bound_expiry = 0


@inline
def _compute_index(entry: Record, age: int, c: float) -> float:
    if not entry.pulls:
        return UNPULLED_INDEX
    return kl_ucb(entry.rewards / entry.pulls, budget_at(math.log(age), c) / entry.pulls)


@kernel
def find_best_arm(player: Record, arm_state: RecordArray, max_age: int, c: float) -> int:
    """Return the arm that maximises its index plus normal noise of deviation `1 / min(t, max_age)`.

    An arm's exploration budget is `ln x + c ln ln x`, where its age x is the number of rounds that its counts cover.
    """
    t = player.clock + 1
    key, noise_scale = derive_key(player.key, t), 1 / min(t, max_age)
    best_arm, best_value = player.arm, -math.inf
    # The last arm is evaluated first, since it usually wins and then most bounds exclude their arm.
    for offset in range(len(arm_state)):
        arm = player.arm + offset - len(arm_state) * (player.arm + offset >= len(arm_state))
        entry = arm_state[arm]
        age = t - entry.first_round
        if offset and t >= entry.bound_expiry:
            entry.bound_expiry = t + 1 + age // BOUND_LIFETIME_DIVISOR
            entry.bound = _compute_index(entry, min(entry.bound_expiry - entry.first_round, max_age), c)
        if not offset or entry.bound + NORMAL_BOUND * noise_scale > best_value:
            value = _compute_index(entry, min(age, max_age), c) + noise_scale * normal(key, arm)
            if value > best_value:
                best_arm, best_value = arm, value
    return best_arm
