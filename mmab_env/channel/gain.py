"""One arm's term of Gallager's sum, in a form that keeps its relative accuracy.

With the receiver's input r and the sender's input p, `exp(-E0) = 1 - rho * sum_k r_k * gain_k`. The division by rho
makes the gain tend to the arm's mutual information as rho tends to 0, so one formula gives both.
"""

import math

from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import FloatArray

# Replaces rho = 0. The gain has no cancellation in rho, so its relative distance from the limit is of this order.
MIN_RHO = 1e-30

# Replaces the infinite surprisal of a zero reward on an arm of mean 1. Its exponential is a finite float.
MAX_SURPRISAL = 700.0

# The first scan of a mismatched decoder's log power covers -40 to 40.
LOG_POWER_STEP = 2.5
LOG_POWER_RADIUS = 16
MIN_LOG_POWER_STEP = 1e-8


@inline
def compute_surprisal(mean: float) -> float:
    """Return `-ln(1 - mean)`, the log-likelihood ratio of a collision to no collision after a zero reward."""
    return -math.log1p(-mean) if mean < 1 else MAX_SURPRISAL


@inline
def compute_gain(p: float, mean: float, assumed: float, power: float, rho: float, n_players: int) -> float:
    """Return the gain of an arm that the sender pulls with probability `p`.

    The decoder's metric is the likelihood under the mean `assumed`, raised to `power`. Gallager's bound for the true
    mean has `power = 1 / (1 + rho)`. The other `n_players - 2` players also draw from `p`, and are treated as noise.
    """
    if p <= 0 or p >= 1:
        return 0.0
    q = 1 - p
    no_interference = q ** (n_players - 2)
    mean *= no_interference
    log_metric = min(power * compute_surprisal(assumed * no_interference), MAX_SURPRISAL)
    # The log ratio of a competing symbol's expected metric to the true symbol's, for each of the three outcomes.
    on_reward = math.log1p(-p)
    deficit = q * math.expm1(-log_metric)
    on_collision = math.log1p(deficit) if deficit > -0.5 else math.log(p + q * math.exp(-log_metric))
    on_zero_draw = math.log1p(p * math.expm1(log_metric))
    without_collision = mean * math.expm1(rho * on_reward) + (1 - mean) * math.expm1(rho * on_zero_draw)
    return -(q * without_collision + p * math.expm1(rho * on_collision)) / rho


@kernel
def compute_total_gain(
    receiver: FloatArray,
    p: FloatArray,
    means: FloatArray,
    assumed: FloatArray,
    power: float,
    rho: float,
    n_players: int,
) -> float:
    """Return the mean of `compute_gain` over the receiver's input. All arrays have shape (K,)."""
    total = 0.0
    for arm in range(len(means)):
        total += receiver[arm] * compute_gain(p[arm], means[arm], assumed[arm], power, rho, n_players)
    return total


@kernel
def maximize_total_gain(
    receiver: FloatArray, p: FloatArray, means: FloatArray, assumed: FloatArray, rho: float, n_players: int
) -> float:
    """Return the maximum of `compute_total_gain` over `power`, by a scan of its logarithm and then ever finer scans."""
    best_gain, best_log_power = -math.inf, 0.0
    step, radius = LOG_POWER_STEP, LOG_POWER_RADIUS
    while step > MIN_LOG_POWER_STEP:
        center = best_log_power
        for offset in range(-radius, radius + 1):
            gain = compute_total_gain(receiver, p, means, assumed, math.exp(center + offset * step), rho, n_players)
            if gain > best_gain:
                best_gain, best_log_power = gain, center + offset * step
        step, radius = step / 2, 1
    # No metric beats maximum likelihood. This keeps rounding errors from giving a useless channel a positive rate.
    return min(best_gain, compute_total_gain(receiver, p, means, means, 1 / (1 + rho), rho, n_players))
