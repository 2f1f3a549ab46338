"""More than two players as a multiple-access channel: each player decodes the other J - 1 messages jointly.

Suppose that the receiver knows the codewords of all but s senders. If none of the known ones collides with it, the s
others act as one sender that pulls arm k with probability `1 - (1 - p_k)^s`. So the two-player formulas apply.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.channel.gain import MIN_RHO
from mmab_env.channel.model import Channel
from mmab_env.channel.reliability import MAX_LENGTH
from mmab_env.channel.search import Objective, find_best_inputs, maximize_scalar
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import validate_integer


class JointRate(NamedTuple):
    """The rates of joint decoding with a common input, in nats per round.

    Attributes:
        p: The input distribution, with shape (K,).
        value: The largest rate at which every player can send one message to all the others.
        sum_rates: Shape (J - 1,). Entry s - 1 is the limit on the total rate of any s senders at one receiver. These
            limits define the achievable region for unequal rates.
    """

    p: FloatArray
    value: float
    sum_rates: FloatArray


def joint_decoding_rate(
    means: ArrayLike, n_players: int, *, p: ArrayLike | None = None, assumed: ArrayLike | None = None
) -> JointRate:
    """Return the rate that random codes achieve when each player decodes all the other messages jointly.

    It is at least the rate of `capacity`, whose receiver decodes one sender and treats the others as noise, and for
    two players they are equal. Both are lower bounds on the capacity.

    Args:
        means: The arms' means, with shape (K,).
        n_players: J, from 2 to 128. It may exceed K.
        p: The input distribution of every player. By default the best, from a global search.
        assumed: Means, shared by all players, from which the input and the decoder are built. By default `means`.

    Returns:
        The input, the rate of each player, and the limits on sums of rates.

    Example:
        >>> round(joint_decoding_rate([0.9, 0.6, 0.3], n_players=3).value, 4)
        0.1766
    """
    channel = Channel(means, n_players, assumed)
    p = select_joint_input(channel, p)
    sum_rates = np.array([compute_rate(0.0) for compute_rate in _make_subset_rates(channel, p)])
    return JointRate(p, float((sum_rates / np.arange(1, channel.n_players)).min()), sum_rates)


def joint_decoding_bound(
    n_messages: int,
    length: int,
    means: ArrayLike,
    n_players: int,
    *,
    p: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
) -> float:
    """Return Gallager's upper bound on the probability that a player decodes any of its J - 1 messages wrongly.

    Args:
        n_messages: The number of codewords of each player, M.
        length: The number of rounds, n.
        means: The arms' means, with shape (K,).
        n_players: J, from 2 to 128. It may exceed K.
        p: The input distribution of every player. By default that of `joint_decoding_rate`.
        assumed: Means, shared by all players, from which the input and the decoder are built. By default `means`.

    Returns:
        The bound, averaged over independent random codebooks, with joint maximum-likelihood decoding.

    Example:
        >>> round(joint_decoding_bound(16, 40, [0.9, 0.6, 0.3], n_players=3), 4)
        0.1407
    """
    n_competitors = validate_integer("n_messages", n_messages, 1) - 1
    length = validate_integer("length", length, 1, MAX_LENGTH)
    channel = Channel(means, n_players, assumed)
    p = select_joint_input(channel, p)
    if not n_competitors:
        return 0.0

    def bound_subset_error(size: int, compute_rate: Callable[[float], float]) -> float:
        """Bound the probability that exactly the messages of a given set of `size` senders are wrong."""

        def compute_exponent(rho: float) -> float:
            return rho * (length * compute_rate(rho) - size * math.log(n_competitors))

        return math.exp(-compute_exponent(maximize_scalar(compute_exponent, 0.0, 1.0)))

    subsets = enumerate(_make_subset_rates(channel, p), 1)
    return min(1.0, sum(math.comb(channel.n_players - 1, s) * bound_subset_error(s, rate) for s, rate in subsets))


def select_joint_input(channel: Channel, p: ArrayLike | None) -> FloatArray:
    """Return the validated `p`, or by default the input that maximizes the joint-decoding rate."""
    if p is not None:
        return channel.validate_input("p", p)
    return find_best_inputs(channel.assumed, Objective(MIN_RHO, channel.n_players, joint=True))[1]


def _make_subset_rates(channel: Channel, p: FloatArray) -> list[Callable[[float], float]]:
    """For s from 1 to J - 1, return the function from rho to `E0 / rho` for the errors of s senders."""
    pair = Channel(channel.means, 2, None if channel.assumed is channel.means else channel.assumed)
    n_senders = channel.n_players - 1
    return [
        partial(pair.compute_rate, 1 - (1 - p) ** s, p * (1 - p) ** (n_senders - s)) for s in range(1, n_senders + 1)
    ]
