"""Gallager's function, mutual information, and the inputs that maximize them. All values are in nats."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.channel.gain import MIN_RHO, compute_surprisal
from mmab_env.channel.model import Channel
from mmab_env.channel.search import Objective, find_best_inputs
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import validate_boolean, validate_real


class Optimum(NamedTuple):
    """An optimal input.

    Attributes:
        p: The input distribution, with shape (K,).
        value: The objective at `p`, in nats.
    """

    p: FloatArray
    value: float


class InputPair(NamedTuple):
    """The inputs of two players.

    Attributes:
        p: Shape (2, K). Row i is the input of player i.
        values: Entry i is the exponent or rate, in nats, of the message that player i receives.
    """

    p: FloatArray
    values: tuple[float, float]


def e0(
    p: ArrayLike,
    rho: float,
    means: ArrayLike,
    *,
    n_players: int = 2,
    receiver: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
) -> float:
    """Return Gallager's function: a random code of M words and length n has error at most `(M-1)^rho exp(-n E0)`.

    Args:
        p: The sender's input distribution, with shape (K,).
        rho: Gallager's parameter, from 0 to 1.
        means: The arms' means, with shape (K,).
        n_players: J. The other J - 2 players also draw from `p`, and are treated as noise.
        receiver: The receiver's input distribution. By default `p`.
        assumed: The means from which the decoder is built. By default `means`.

    Returns:
        E0, in nats per round.

    Example:
        >>> round(e0([0.5, 0.3, 0.2], 0.7, [0.9, 0.6, 0.3]), 6)
        0.194423
    """
    channel = Channel(means, n_players, assumed)
    rho = validate_real("rho", rho, 0, 1)
    return rho * channel.compute_rate(*channel.validate_inputs(p, receiver), rho)


def mutual_information(
    p: ArrayLike,
    means: ArrayLike,
    *,
    n_players: int = 2,
    receiver: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
) -> float:
    """Return `I(X2; Y1 | X1)`, the slope of `e0` at rho = 0.

    Args:
        p: The sender's input distribution, with shape (K,).
        means: The arms' means, with shape (K,).
        n_players: J. The other J - 2 players also draw from `p`, and are treated as noise.
        receiver: The receiver's input distribution. By default `p`.
        assumed: The means from which the decoder is built. The result is then the generalized mutual information.

    Returns:
        The rate, in nats per round.

    Example:
        >>> round(mutual_information([0.5, 0.5], [1, 1]), 6)
        0.693147
    """
    channel = Channel(means, n_players, assumed)
    return channel.compute_rate(*channel.validate_inputs(p, receiver), 0.0)


def optimal_input(means: ArrayLike, rho: float, *, n_players: int = 2, assumed: ArrayLike | None = None) -> Optimum:
    """Return the common input that maximizes `e0`, by a global search over all arms.

    Args:
        means: The arms' means, with shape (K,).
        rho: Gallager's parameter, from 0 to 1. At 0 the input is the limit, which is that of `capacity`.
        n_players: J. The other J - 2 players also use the input, and are treated as noise.
        assumed: Means, shared by all players, from which the input and the decoder are built. By default `means`.

    Returns:
        The input and its E0 under `means`.

    Example:
        >>> optimal_input([0.9, 0.6, 0.3], rho=1).p.round(4).tolist()
        [0.5707, 0.4293, 0.0]
    """
    channel = Channel(means, n_players, assumed)
    rho = validate_real("rho", rho, 0, 1)
    p = channel.find_best_input(rho)
    return Optimum(p, rho * channel.compute_rate(p, p, rho))


def capacity(
    means: ArrayLike, *, n_players: int = 2, one_way: bool = False, assumed: ArrayLike | None = None
) -> Optimum:
    """Return the largest rate that random codes with a common input achieve in each direction.

    This is a lower bound on the two-way capacity: for two players, Shannon's inner bound at a common input. Codes
    that adapt to their rewards can exceed it, and so can joint decoding among more than two players: see
    `capacity_bounds` and `joint_decoding_rate`.

    Args:
        means: The arms' means, with shape (K,).
        n_players: J. The other J - 2 players also use the input, and are treated as noise.
        one_way: Whether only one player sends. The receiver then stays on the best arm and other players avoid it.
            This is a Z-channel, and without `assumed` the result is its exact capacity.
        assumed: Means, shared by all players, from which the input and the decoder are built. By default `means`.

    Returns:
        The sender's input and the rate under `means`, in nats per round.

    Example:
        >>> round(capacity([0.9, 0.6, 0.3]).value, 6)
        0.414022
    """
    channel = Channel(means, n_players, assumed)
    if not validate_boolean("one_way", one_way):
        p = channel.find_best_input(0.0)
        return Optimum(p, channel.compute_rate(p, p, 0.0))
    receiver, p = np.zeros((2, len(channel.means)))
    best_arm, *other_arms = np.argsort(-channel.assumed, kind="stable")
    receiver[best_arm] = p[best_arm] = 1.0
    if other_arms:
        p[other_arms[0]] = _compute_z_channel_input(channel.assumed[best_arm])
        p[best_arm] -= p[other_arms[0]]
    return Optimum(p, Channel(means, assumed=assumed).compute_rate(p, receiver, 0.0))


def optimal_pair(means: ArrayLike, rho: float, *, weight: float = 0.5) -> InputPair:
    """Return the inputs of two players that minimize `weight * exp(-E0[0]) + (1 - weight) * exp(-E0[1])`.

    Args:
        means: The arms' means, with shape (K,).
        rho: Gallager's parameter, from 0 to 1.
        weight: The weight of the message that player 0 receives, from 0 to 1.

    Returns:
        The two inputs, and E0 at each player.

    Example:
        >>> [round(value, 3) for value in optimal_pair([0.9, 0.6], rho=1).values]
        [0.313, 0.313]
    """
    rho = validate_real("rho", rho, 0, 1)
    p, rates = _find_best_pair(means, rho, weight)
    return InputPair(p, (rho * rates[0], rho * rates[1]))


def capacity_pair(means: ArrayLike, *, weight: float = 0.5) -> InputPair:
    """Return the independent inputs of two players that maximize a weighted sum of their rates.

    The weights from 0 to 1 trace the boundary of Shannon's inner bound on the capacity region.

    Args:
        means: The arms' means, with shape (K,).
        weight: The weight of the rate that player 0 receives, from 0 to 1.

    Returns:
        The two inputs, and the rate that each player receives.

    Example:
        >>> [round(rate, 3) for rate in capacity_pair([0.9, 0.6], weight=1).values]
        [0.529, 0.0]
    """
    return _find_best_pair(means, 0.0, weight)


def _find_best_pair(means: ArrayLike, rho: float, weight: float) -> InputPair:
    channel = Channel(means)
    weight = validate_real("weight", weight, 0, 1)
    p = find_best_inputs(channel.means, Objective(max(rho, MIN_RHO), n_players=2, paired=True, weight=weight))
    return InputPair(p, (channel.compute_rate(p[1], p[0], rho), channel.compute_rate(p[0], p[1], rho)))


def _compute_z_channel_input(mean: float) -> float:
    """Return the probability of not colliding that achieves the capacity of the Z-channel on an arm of this mean."""
    odds = math.exp(-compute_surprisal(mean) / mean * (1 - mean)) if mean > 0 else 1 / math.e
    return odds / (1 + mean * odds)
