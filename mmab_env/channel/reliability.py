"""Error exponents, error bounds and code lengths, from Gallager's function at the best rho."""

import math
from collections.abc import Callable
from typing import NamedTuple

from numpy.typing import ArrayLike

from mmab_env.channel.model import Channel
from mmab_env.channel.search import maximize_scalar
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import InputError, validate_integer, validate_real

MAX_LENGTH = 10**18
# Keeps a rounding error from adding a round where the bound equals the target error.
LENGTH_TOLERANCE = 1e-14


class Exponent(NamedTuple):
    """An error exponent.

    Attributes:
        p: The sender's input distribution, with shape (K,).
        value: The exponent, in nats per round.
        rho: The parameter at which it is attained.
    """

    p: FloatArray
    value: float
    rho: float


def random_coding_exponent(
    rate: float,
    means: ArrayLike,
    *,
    p: ArrayLike | None = None,
    n_players: int = 2,
    receiver: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
) -> Exponent:
    """Return `E_r(R)`, the maximum of `E0 - rho * R` over rho from 0 to 1. It is 0 for rates from `capacity` up.

    Args:
        rate: R, in nats per round.
        means: The arms' means, with shape (K,).
        p: The sender's input distribution. By default the best common input for each rho.
        n_players: J. The other J - 2 players also use the sender's input, and are treated as noise.
        receiver: The receiver's input distribution. It requires `p`, which is its default.
        assumed: Means, shared by all players, from which the input and the decoder are built. By default `means`.

    Returns:
        The exponent, with its input and rho.

    Example:
        >>> round(random_coding_exponent(0.1, [0.9, 0.6, 0.3]).value, 6)
        0.212698
    """
    rate = validate_real("rate", rate, 0)
    return _maximize_over_rho(lambda rho, e0: e0 - rho * rate, Channel(means, n_players, assumed), p, receiver)


def gallager_bound(
    n_messages: int,
    length: int,
    means: ArrayLike,
    *,
    p: ArrayLike | None = None,
    n_players: int = 2,
    receiver: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
) -> float:
    """Return Gallager's upper bound on the error probability of a random code, in one direction.

    Args:
        n_messages: The number of codewords, M.
        length: The number of rounds, n.
        means: The arms' means, with shape (K,).
        p: As in `random_coding_exponent`.
        n_players: As in `random_coding_exponent`.
        receiver: As in `random_coding_exponent`.
        assumed: As in `random_coding_exponent`.

    Returns:
        The minimum of `(M - 1)^rho exp(-n E0)`, which bounds the error averaged over codebooks.

    Example:
        >>> round(gallager_bound(17, 10, [1, 1]), 6)
        0.015625
    """
    n_competitors = validate_integer("n_messages", n_messages, 1) - 1
    length = validate_integer("length", length, 1, MAX_LENGTH)
    rate = math.log(max(n_competitors, 1)) / length
    exponent = random_coding_exponent(rate, means, p=p, n_players=n_players, receiver=receiver, assumed=assumed)
    return math.exp(-length * exponent.value) if n_competitors else 0.0


def shortest_length(
    n_messages: int,
    error: float,
    means: ArrayLike,
    *,
    p: ArrayLike | None = None,
    n_players: int = 2,
    receiver: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
) -> int:
    """Return the least length at which `gallager_bound` is at most `error`.

    Args:
        n_messages: The number of codewords, M.
        error: The target error probability.
        means: The arms' means, with shape (K,).
        p: As in `random_coding_exponent`.
        n_players: As in `random_coding_exponent`.
        receiver: As in `random_coding_exponent`.
        assumed: As in `random_coding_exponent`.

    Returns:
        The number of rounds.

    Example:
        >>> shortest_length(2**16, 1e-6, [0.9, 0.6, 0.3])
        80
    """
    return plan_random_code(n_messages, error, Channel(means, n_players, assumed), p, receiver)[0]


def plan_random_code(
    n_messages: int, error: float, channel: Channel, p: ArrayLike | None, receiver: ArrayLike | None = None
) -> tuple[int, FloatArray]:
    """Return `shortest_length` and the input that attains it."""
    log_competitors = math.log(validate_integer("n_messages", n_messages, 2) - 1)
    log_error = math.log(validate_real("error", error, 1e-300, 0.999))
    best = _maximize_over_rho(lambda rho, e0: e0 / (rho * log_competitors - log_error), channel, p, receiver)
    if best.value * MAX_LENGTH < 1:
        raise InputError(f"error={error:g} requires a length above {MAX_LENGTH:.0e} for means={channel.means}")
    return math.ceil((1 - LENGTH_TOLERANCE) / best.value), best.p


def _maximize_over_rho(
    objective: Callable[[float, float], float], channel: Channel, p: ArrayLike | None, receiver: ArrayLike | None
) -> Exponent:
    """Maximize `objective(rho, E0)` over rho from 0 to 1, and over common inputs if `p` is None."""
    if p is None and receiver is not None:
        raise InputError("receiver requires p, the sender's input, but p is None; optimal_pair finds both inputs")
    fixed_inputs = None if p is None else channel.validate_inputs(p, receiver)

    def evaluate_objective(rho: float) -> Exponent:
        inputs = fixed_inputs or (channel.find_best_input(rho),) * 2
        return Exponent(inputs[0], float(objective(rho, rho * channel.compute_rate(*inputs, rho))), rho)

    return evaluate_objective(maximize_scalar(lambda rho: evaluate_objective(rho).value, 0.0, 1.0))
