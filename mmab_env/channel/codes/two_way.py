"""The built-in codes for an exchange of messages, by name."""

import math

from numpy.typing import ArrayLike

from mmab_env.channel.codes.early_stop import EarlyStopCode
from mmab_env.channel.codes.exchange import TimeDivisionCode, TwoWayCode
from mmab_env.channel.codes.linear import MAX_SEARCHED_BITS
from mmab_env.channel.codes.masked import MaskedLinearCode
from mmab_env.channel.codes.multi_player import MAX_CODE_PLAYERS, JointRandomCode, PairwiseCode, find_joint_length
from mmab_env.channel.codes.one_way import MAX_BITS, MIN_ERROR, MIN_MEAN, ONE_WAY_CODES, one_way_code
from mmab_env.channel.codes.random_code import RandomCode
from mmab_env.channel.model import Channel
from mmab_env.channel.multiple_access import select_joint_input
from mmab_env.channel.reliability import MAX_LENGTH, plan_random_code, random_coding_exponent
from mmab_env.support.validation import (
    InputError,
    make_argument_error,
    validate_choice,
    validate_integer,
    validate_real,
)

TWO_WAY_CODES = (*ONE_WAY_CODES, "random", "searched-two-way", "early-stop")
DEFAULT_ERROR = 1e-3


def two_way_code(
    name: str,
    bits: int,
    means: ArrayLike,
    error: float | None = None,
    *,
    length: int | None = None,
    p: ArrayLike | None = None,
    assumed: ArrayLike | None = None,
    n_players: int = 2,
) -> TwoWayCode:
    """Return the shortest code of a family whose error bound is at most `error`.

    Args:
        name: One of `TWO_WAY_CODES`. A one-way code is used once in each direction.
        bits: The size of each message: at most 60, or 16 for `searched-two-way`.
        means: The means of at least two arms, with shape (K,).
        error: The target error probability of each receiver, at most 0.5. By default 1e-3.
        length: For `random` only: the number of rounds, instead of `error`.
        p: For `random` only: the input distribution. By default the best.
        assumed: For `random` only: the means from which the input and the decoder are built. The length is still
            computed from `means`.
        n_players: J, at most 16. Each player sends its message to all the others. With `random` they all send at once
            and decode jointly. The other codes, except `early-stop`, are used by each pair of players in turn.

    Returns:
        The code, which `link_experiment` accepts.

    Example:
        >>> two_way_code("random", 16, [0.9, 0.6, 0.3], error=1e-6).length
        80
    """
    name = validate_choice("code", name, TWO_WAY_CODES)
    bits = validate_integer("bits", bits, 1, MAX_SEARCHED_BITS if name == "searched-two-way" else MAX_BITS)
    n_players = validate_integer("n_players", n_players, 2, MAX_CODE_PLAYERS)
    channel = Channel(means, n_players, assumed)
    means = channel.means
    if len(means) < 2 or means.max() < MIN_MEAN:
        raise make_argument_error(
            "means", f"at least two arms, one with a mean of {MIN_MEAN:g} or more", means.tolist()
        )
    if name != "random" and not (length is None and p is None and assumed is None):
        raise InputError(f"length, p and assumed apply only to code='random', not to code={name!r}")
    if length is not None and error is not None:
        raise InputError(f"pass error or length, not both: received error={error}, length={length}")
    if name == "early-stop" and n_players > 2:
        raise InputError(f"code='early-stop' has no fixed length, so it requires n_players=2, not {n_players}")
    error = validate_real("error", DEFAULT_ERROR if error is None else error, MIN_ERROR * (n_players - 1), 0.5)

    if name == "early-stop":
        return EarlyStopCode(bits, means, error)
    if name == "random":
        length = None if length is None else validate_integer("length", length, 1, MAX_LENGTH)
        return _build_random_code(bits, error, length, p, channel)
    pair_error = error / (n_players - 1)
    code = (
        MaskedLinearCode(bits, means, pair_error)
        if name == "searched-two-way"
        else TimeDivisionCode(name, one_way_code(name, bits, means.max(), pair_error), means)
    )
    return code if n_players == 2 else PairwiseCode(code, n_players, means)


def _build_random_code(
    bits: int, error: float, length: int | None, p: ArrayLike | None, channel: Channel
) -> RandomCode:
    means, assumed = channel.means, None if channel.assumed is channel.means else channel.assumed
    if channel.n_players > 2:
        p = select_joint_input(channel, p)
        length = length or find_joint_length(bits, error, channel, p, assumed)
        return JointRandomCode(bits, length, p, means, assumed, channel.n_players)
    if length is None:
        length, p = plan_random_code(1 << bits, error, channel, p)
    else:
        p = random_coding_exponent(math.log(2**bits - 1) / length, means, p=p, assumed=assumed).p
    return RandomCode(bits, length, p, means, assumed)
