"""Upper confidence indices, and bounds that let a compiled policy repeat an arm without recomputing every index.

An arm with n samples of mean m has the KL-UCB index `max {q : n kl(m, q) <= f}`, or the UCB index
`m + sqrt(f / 2n)`. The exploration budget f grows with the round t. While an arm is not pulled its index is concave
in f, so a tangent bounds it from above. While it is pulled, its index stays above a floor as long as its mean stays
above a threshold, which is a termination condition that the engine can evaluate.

In these kernels, `player` is one record of a compiled policy's first argument, `state` is an `INDEX_STATE` record,
`arm_state` is an `INDEX_NOTES` array of shape `(K,)`, and `entry` is one record of that array.
"""

import math

from mmab_env.engine import hold_arm, record, stop_on_score
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record, RecordArray

# All index policies share these two types, so that the kernels below are compiled once.
# The budget is `scale (ln t + c ln ln t)`, minus `ln n` if `plus`. If `time_in_pulls`, t counts all players' pulls.
INDEX_STATE = record(
    c=float, scale=float, plus=bool, hoeffding=bool, time_in_pulls=bool, noise=float,
    rounds=int, budget=float, growth=float, refresh_budget=float,
    # For the policies built on `ranking`.
    n_players=int, rank=int, musical_chairs=bool, acquired=bool, initial_sweep=bool, collision_first=bool,
)  # fmt: skip
# An arm's index, the budget at which it was computed, and its slope in the budget. `rival` marks a challenger of the
# held arm. The modules `centralized` and `ranking` describe the other fields.
INDEX_NOTES = record(index=float, budget=float, slope=float, rival=bool, score=float, shared_pulls=int, ranked=int)

# The standard deviation of the tie-breaking noise: far above rounding error, and far below any real difference.
TIE_BREAK = 1e-11
# A finite substitute for the infinite slope of an index at a budget of 0.
STEEP = 1e100

# These affect speed only. A tangent is renewed once the budget has grown by the sum of the first two.
_TANGENT_BUDGET_RANGE = 0.05
_TANGENT_ROUNDS = 100
_LEAD_SAFETY_FACTOR = 3
_MAX_HOLD_PER_ELAPSED_ROUND = 4.0
_HOLD_SHRINK_FACTOR = 4


@inline
def kl_ucb(mean: float, level: float) -> float:
    """Return the largest q with `kl(mean, q) <= level`, to about 1e-12.

    Args:
        mean: The empirical mean, from 0 to 1.
        level: The exploration budget divided by the number of samples.

    Example:
        >>> round(kl_ucb(0.5, 0.1), 4)
        0.7129
    """
    if mean >= 1 or level <= 0:
        return mean
    if mean <= 0:
        return -math.expm1(-level)
    # Start from above: kl(m, m + x) >= x^2 / 2V(m + 2x/3), with V(m) = m (1 - m), by Jensen's inequality.
    variance = mean * (1 - mean)
    a, b = 1 + 8 / 9 * level, 2 / 3 * level * (1 - 2 * mean)
    q = mean + (b + math.sqrt(b * b + 2 * a * level * variance)) / a
    if q - mean < 1e-4 * variance:
        return q
    if q - mean > 0.7 * (1 - mean):
        q = min(q, 1 - (1 - mean) * math.exp((mean * math.log(mean) - level) / (1 - mean)))
    while q < 1 - 1e-13:
        # Halley's method, which triples the number of correct digits in each step.
        success_ratio, failure_ratio = mean / q, (1 - mean) / (1 - q)
        residual = mean * math.log(success_ratio) + (1 - mean) * math.log(failure_ratio) - level
        slope, curvature = failure_ratio - success_ratio, success_ratio / q + failure_ratio / (1 - q)
        step = residual * slope / (slope * slope - 0.5 * residual * curvature)
        q -= step
        if not abs(step) > max(2e-4 * min(q - mean, 1 - q), 1e-14):
            break
    return q


@inline
def budget_at(log_time: float, c: float) -> float:
    """Return `ln t + c ln ln t` for `log_time = ln t`, with the second term clamped at 0."""
    return log_time + (c * math.log(log_time) if c and log_time > 1 else 0.0)


@inline
def index_at(mean: float, level: float, hoeffding: bool) -> float:
    """Return the UCB index if `hoeffding`, and otherwise `kl_ucb(mean, level)`."""
    return mean + math.sqrt(level / 2) if hoeffding else kl_ucb(mean, level)


@inline
def set_clock(state: Record, player: Record) -> None:
    """Add the player's last hold to `state.rounds`, and set `state.budget` for the next round."""
    state.rounds += player.played
    t = state.rounds + 1
    log_time = math.log(t * player.group_size if state.time_in_pulls else t)
    state.budget = state.scale * budget_at(log_time, state.c)
    # An upper bound on the budget's increase in any later round.
    state.growth = state.scale * (1 + state.c / max(log_time, 1.0)) / t
    state.refresh_budget = state.budget - _TANGENT_BUDGET_RANGE - _TANGENT_ROUNDS / t


@kernel
def refresh(state: Record, entry: Record, successes: int, pulls: int) -> None:
    """Store an arm's exact index and its tangent in `entry`. `pulls` must be positive."""
    mean = successes / pulls
    level = (state.budget - math.log(pulls) if state.plus else state.budget) / pulls
    index = index_at(mean, level, state.hoeffding)
    variance = 0.25 if state.hoeffding else index * (1 - index)
    entry.index, entry.budget = index, state.budget
    entry.slope = variance / (pulls * (index - mean)) if index > mean else STEEP * (level <= 0)


@inline
def ceiling(entry: Record, budget: float) -> float:
    """Return an upper bound on the index at `budget` of an arm that has not been pulled since its `refresh`."""
    return entry.index + entry.slope * (budget - entry.budget)


@inline
def is_loose(state: Record, entry: Record) -> bool:
    """Return whether the tangent, though still a bound, is too far above the index to allow long holds."""
    return entry.budget < state.refresh_budget


@inline
def highest_rival(arm_state: RecordArray, budget: float) -> tuple[float, float]:
    """Return the largest `ceiling` among the arms marked `rival`, and that arm's slope."""
    max_bound, slope = -math.inf, 0.0
    for arm in range(len(arm_state)):
        bound = ceiling(arm_state[arm], budget) if arm_state[arm].rival else -math.inf
        slope = arm_state[arm].slope if bound > max_bound else slope
        max_bound = max(max_bound, bound)
    return max_bound, slope


@kernel
def hold_while_ahead(
    player: Record, state: Record, arm_state: RecordArray,
    arm: int, successes: int, pulls: int, margin: float, on_draws: bool,
) -> None:  # fmt: skip
    """Hold `arm` for this round, and then while its index provably exceeds that of each `rival` by `margin`.

    The index of `arm` must be current, and the challengers' tangents valid. `successes` and `pulls` are the counts of
    `arm`, and `on_draws` says that successes are draws instead of rewards.
    """
    max_bound, slope = highest_rival(arm_state, state.budget)
    rounds = window(state, arm_state[arm].index, successes, pulls, max_bound + margin, slope)
    while rounds > 1:
        floor = highest_rival(arm_state, state.budget + rounds * state.growth)[0] + margin
        if hold_above(player, state, arm, successes, pulls, floor, rounds, on_draws):
            return
        rounds //= _HOLD_SHRINK_FACTOR
    hold_arm(player, arm, 1)


@inline
def window(state: Record, index: float, successes: int, pulls: int, floor: float, slope: float) -> int:
    """Return a length for a hold above `floor`, which rises with `slope`. It affects speed, never the actions."""
    mean, lead = successes / pulls, (index - floor) * pulls
    # The lead decays even at a constant mean, as the challengers' indices grow and this arm's bonus shrinks.
    decay = slope * state.growth * pulls + (index - mean) / 2 + 1e-9
    return int(min(lead / (_LEAD_SAFETY_FACTOR * decay), _MAX_HOLD_PER_ELAPSED_ROUND * state.rounds)) if lead > 0 else 1


@kernel
def hold_above(
    player: Record, state: Record, arm: int, successes: int, pulls: int, floor: float, rounds: int, on_draws: bool
) -> bool:
    """Hold `arm` for up to `rounds` while its index is provably above `floor`. Return whether a hold was started."""
    budget = math.log((state.rounds + 1 + rounds) / (pulls + rounds)) if state.plus else state.budget
    min_mean = _compute_sufficient_mean(floor, budget / (pulls + rounds), state.hoeffding)
    slack = successes - min_mean * pulls
    if slack > 0:
        hold_arm(player, arm, rounds)
        if min_mean > 0:
            stop_on_score(player, 1 - min_mean, min_mean, -slack, math.inf, on_draws)
    return slack > 0


@inline
def _compute_sufficient_mean(floor: float, level: float, hoeffding: bool) -> float:
    """Return a mean at and above which the index is at least `floor`."""
    if hoeffding:
        return floor - math.sqrt(level / 2)
    if not 0 < floor < 1:
        return floor
    # As 1/V is convex, kl(q - x, q) <= x^2 (1 / 6v + 1 / 3V(q)) for any v up to V(q - x). Estimate v, then check it.
    variance = floor * (1 - floor)
    estimate = floor - math.sqrt(2 * level * variance)
    v = estimate * (1 - estimate)
    if v <= 0:
        return floor
    mean = floor - math.sqrt(6 * level * v * variance / (variance + 2 * v))
    return mean if mean * (1 - mean) >= v else max(mean, estimate)
