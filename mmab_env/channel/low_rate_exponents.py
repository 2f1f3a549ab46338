"""The sphere-packing and expurgated exponents of two players, which need Gallager's parameter rho above 1.

docs/theory/capacity.md says for which schemes each holds.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from mmab_env.channel.model import Channel
from mmab_env.channel.reliability import Exponent, random_coding_exponent
from mmab_env.channel.search import maximize_scalar
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import InputError, validate_boolean, validate_real, validate_size

# At this limit, truncation and rounding each change an exponent by about 1e-7 at most.
MAX_LOG_RHO = 20.0
RATE_MARGIN = 1e-9
# An objective that grows by more than this while rho doubles from its limit is unbounded.
UNBOUNDED_GROWTH = 1e-4
# The expurgated exponent sums over all pairs of arms in the input's support.
MAX_EXPURGATED_SUPPORT = 500


def sphere_packing_exponent(
    rate: float,
    means: ArrayLike,
    *,
    p: ArrayLike | None = None,
    receiver: ArrayLike | None = None,
    one_way: bool = False,
) -> Exponent:
    """Return `E_sp(R)`, the supremum of `E0 - rho * R` over rho >= 0, which is an upper bound on error exponents.

    It holds for every fixed-length scheme without feedback in which the two players' arms, averaged over messages and
    shared randomness, are independent and i.i.d. with distributions `p` and `receiver`. Above the critical rate it
    equals `random_coding_exponent`.

    Args:
        rate: R, in nats per round.
        means: The arms' means, with shape (K,).
        p: The sender's input distribution. By default that of `random_coding_exponent` at this rate.
        receiver: The receiver's input distribution. It requires `p`, which is its default.
        one_way: Whether to put the receiver on the best arm and maximize over `p`. The bound is then larger, and
            holds for every fixed-length code without feedback.

    Returns:
        The exponent, with its input and rho. It is infinite if a mean of 1 allows an error of 0 at this rate.

    Example:
        >>> round(sphere_packing_exponent(0.1, [0.9, 0.6, 0.3]).value, 4)
        0.2974
    """
    # The bound is the limit from lower rates, which differs at the one rate where the exponent becomes infinite.
    rate = validate_real("rate", rate, 0) * (1 - RATE_MARGIN)
    channel = Channel(means)
    if not validate_boolean("one_way", one_way):
        p, receiver = _select_inputs(rate, channel, p, receiver)
        return Exponent(
            p, *_find_supremum(lambda rho: _compute_e0(p, receiver, channel.means, rho), rate, -MAX_LOG_RHO)
        )
    if p is not None or receiver is not None:
        raise InputError(f"one_way=True selects both inputs, so omit p={p!r} and receiver={receiver!r}")
    best_arms = np.argsort(-channel.means, kind="stable")[:2]
    sender = np.zeros(len(channel.means))
    if len(best_arms) == 1:
        return Exponent(sender + 1, 0.0, 0.0)

    def optimize_input(rho: float) -> tuple[float, float]:
        def evaluate_e0(collision: float) -> float:
            return _compute_e0(np.array([collision]), np.ones(1), channel.means[best_arms[:1]], rho)

        collision = maximize_scalar(evaluate_e0, 0.0, 1.0)
        return collision, evaluate_e0(collision)

    value, rho = _find_supremum(lambda rho: optimize_input(rho)[1], rate, -MAX_LOG_RHO)
    collision = optimize_input(min(max(rho, math.exp(-MAX_LOG_RHO)), math.exp(MAX_LOG_RHO)))[0]
    sender[best_arms] = collision, 1 - collision
    return Exponent(sender, value, rho)


def expurgated_exponent(
    rate: float, means: ArrayLike, *, p: ArrayLike | None = None, receiver: ArrayLike | None = None
) -> Exponent:
    """Return `E_ex(R)`, the supremum of `E_x - rho * R` over rho >= 1, which is an achievable error exponent.

    Fixed-length codes from which the worst codewords are removed achieve it, in both directions at once. It exceeds
    `random_coding_exponent` at low rates only, and the larger of the two is achievable.

    Args:
        rate: R, in nats per round.
        means: The arms' means, with shape (K,).
        p: The sender's input distribution, on at most 500 arms. By default that of `random_coding_exponent`.
        receiver: The receiver's input distribution. It requires `p`, which is its default.

    Returns:
        The exponent, with its input and rho. It is infinite if a mean of 1 allows an error of 0 at this rate.

    Example:
        >>> round(expurgated_exponent(0, [0.9, 0.6, 0.3]).value, 4)
        0.3891
    """
    rate = validate_real("rate", rate, 0)
    channel = Channel(means)
    p, receiver = _select_inputs(rate, channel, p, receiver)
    support = np.flatnonzero(p)
    validate_size("the number of arms with p > 0", len(support), MAX_EXPURGATED_SUPPORT)
    # The Bhattacharyya coefficient of two different arms of the sender is 1 minus the sum of their separations.
    separations = (receiver * channel.means / (1 + np.sqrt(1 - channel.means)))[support]
    first, second = np.triu_indices(len(support), 1)
    pair_probabilities = 2 * p[support[first]] * p[support[second]]
    with np.errstate(divide="ignore"):
        log_coefficients = np.log1p(-np.minimum(separations[first] + separations[second], 1))

    def compute_ex(rho: float) -> float:
        return -rho * math.log1p(pair_probabilities @ np.expm1(log_coefficients / rho))

    return Exponent(p, *_find_supremum(compute_ex, rate, 0.0))


def _select_inputs(
    rate: float, channel: Channel, p: ArrayLike | None, receiver: ArrayLike | None
) -> tuple[FloatArray, FloatArray]:
    if p is None:
        p = random_coding_exponent(rate, channel.means, receiver=receiver).p
    return channel.validate_inputs(p, receiver)


def _find_supremum(function: Callable[[float], float], rate: float, min_log_rho: float) -> tuple[float, float]:
    """Return the supremum of `function(rho) - rho * rate`, or 0 if it is negative, and its rho."""

    def evaluate_objective(log_rho: float) -> float:
        return function(math.exp(log_rho)) - math.exp(log_rho) * rate

    if evaluate_objective(MAX_LOG_RHO + math.log(2)) - evaluate_objective(MAX_LOG_RHO) > UNBOUNDED_GROWTH:
        return math.inf, math.inf
    log_rho = maximize_scalar(evaluate_objective, min_log_rho, MAX_LOG_RHO)
    return max(0.0, evaluate_objective(log_rho)), math.exp(log_rho)


def _compute_e0(p: FloatArray, receiver: FloatArray, means: FloatArray, rho: float) -> float:
    """Return E0 for any rho. Unlike `Channel.compute_rate`, this stays accurate when `exp(-E0)` underflows."""
    with np.errstate(divide="ignore"):
        log_rewards = np.log(means) + (1 + rho) * np.log1p(-p)
        log_zeros = (1 + rho) * np.log1p((1 - p) * np.expm1(np.log1p(-means) / (1 + rho)))
    deficit = receiver @ (np.exp(log_rewards) + np.expm1(log_zeros))
    if deficit > -0.5:
        return -math.log1p(deficit)
    return -float(logsumexp(np.logaddexp(log_rewards, log_zeros), b=receiver))
