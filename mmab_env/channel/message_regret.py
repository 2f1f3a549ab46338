"""Lower bounds on the regret of delivering a message. The proofs are in docs/theory/message-regret.md."""

import math

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.support.validation import InputError, validate_boolean, validate_integer, validate_means, validate_real


def least_regret_per_bit(means: ArrayLike, *, n_players: int = 2, two_way: bool = False) -> float:
    """Return a lower bound on the team's regret for each bit that a player receives.

    The bound is `(mu_(1) + mu_(J)) ln 2 / -ln(1 - mu_(1))`, which long pulse-position codes approach. It is 0 for
    J > K, where an optimal assignment can have collisions, and for a mean of 1, where one collision can carry any
    message. With `two_way=True` it is lower, by half for two players, and is not known to be attained.

    Args:
        means: The arms' means, with shape (K,). At least one is positive.
        n_players: The size of the team, J.
        two_way: Whether all players in a collision may be receivers, which then share its regret.

    Returns:
        Regret per received bit.

    Example:
        >>> round(least_regret_per_bit([0.9, 0.6, 0.3]), 4)
        0.4515
    """
    sorted_means = np.sort(validate_means(means))[::-1]
    n_players = validate_integer("n_players", n_players, 2)
    two_way = validate_boolean("two_way", two_way)
    best_mean = sorted_means[0]
    if best_mean == 0:
        raise InputError("means must include a positive mean to deliver a bit, but all are 0")
    if n_players > len(sorted_means) or best_mean == 1:
        return 0.0
    # When n players collide on the best arm, the team loses it and at least the n - 1 worst of its other arms.
    regrets = best_mean + np.cumsum(sorted_means[n_players - 1 : 0 : -1])
    regret = (regrets / np.arange(2, n_players + 1)).min() if two_way else regrets[0]
    return float(regret / -math.log1p(-best_mean) * math.log(2))


def regret_lower_bound(
    bits: float,
    error: float,
    means: ArrayLike,
    *,
    n_players: int = 2,
    two_way: bool = False,
    feedback: bool = True,
    fixed_length: bool = False,
) -> float:
    """Return a lower bound on the expected regret of delivering one uniform message.

    By default the bound holds for every protocol without collision sensing. With `feedback=False` and
    `fixed_length=True` together it grows like `ln(1 / error)`. Either restriction alone leaves it unchanged, since
    a protocol that has only one of them can reach any error with bounded regret.

    Args:
        bits: The size of the message.
        error: The probability that the receiver decodes it wrongly.
        means: The arms' means, with shape (K,).
        n_players: The size of the team, J.
        two_way: Whether all players in a collision may be receivers, which then share its regret.
        feedback: Whether a player's arms may depend on the rewards that it observes during the message.
        fixed_length: Whether the round in which the receiver decodes is fixed before the message starts.

    Returns:
        Team regret from the start of the message until the receiver decodes. With `two_way=True`, one receiver's
        share: the sum over the receivers bounds the team's regret until the last one decodes.

    Example:
        >>> round(regret_lower_bound(1, 1e-12, [0.5, 0.5]), 2)
        1.0
        >>> round(regret_lower_bound(1, 1e-12, [0.5, 0.5], feedback=False, fixed_length=True), 2)
        18.93
    """
    regret_per_nat = least_regret_per_bit(means, n_players=n_players, two_way=two_way) / math.log(2)
    bits = validate_real("bits", bits, 1)
    error = validate_real("error", error, 0, 1)
    feedback = validate_boolean("feedback", feedback)
    fixed_length = validate_boolean("fixed_length", fixed_length)
    guess_error = 1 - 2.0**-bits
    if error >= guess_error or regret_per_nat == 0:
        return 0.0
    # Fano's inequality, as the divergence between the success probabilities of the decoder and of a uniform guess.
    nats = (1 - error) * (math.log1p(-error) + bits * math.log(2))
    if error > 0:
        nats += error * math.log(error / guess_error)
    if fixed_length and not feedback:
        nats = max(nats, guess_error * math.log(guess_error / (2 * error)) if error > 0 else math.inf)
    return regret_per_nat * max(nats, 0.0)
