"""Fixed-length codes for a receiver that stays on one arm, with which the sender collides or not in each block."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.channel.codes.linear import MAX_SEARCHED_BITS, choose_block_length
from mmab_env.channel.codes.symbol_codes import FlipCode, HammingCode, PulsePositionCode, SearchedCode, SymbolCode
from mmab_env.support.array_types import BoolArray, IntArray
from mmab_env.support.validation import (
    InputError,
    make_argument_error,
    validate_choice,
    validate_integer,
    validate_real,
)

MAX_BITS = 60
MIN_MEAN = 1e-12
MIN_ERROR = 1e-30
MAX_BLOCK = 2**53


@dataclass(frozen=True)
class OneWayCode:
    """A code that sends an integer in `n_blocks` blocks, most significant symbol first. `one_way_code` builds it.

    Attributes:
        bits: The size of a message.
        block: The number of rounds in a block.
        symbol_code: The code of each symbol.
    """

    bits: int
    block: int
    symbol_code: SymbolCode

    @property
    def n_symbols(self) -> int:
        """The number of symbols in a message."""
        return -(-self.bits // self.symbol_code.width)

    @property
    def n_blocks(self) -> int:
        """The number of blocks in a message."""
        return self.n_symbols * self.symbol_code.n_blocks

    @property
    def length(self) -> int:
        """The number of rounds in a message."""
        return self.n_blocks * self.block

    def error(self, mean: float) -> float:
        """Return an upper bound on the error probability, if the receiver's arm has a mean of at least `mean`."""
        return min(1.0, self.n_symbols * self.symbol_code.bound_error(_compute_crossover(mean, self.block)))

    def encode(self, messages: ArrayLike) -> BoolArray:
        """Map messages with shape (...) to flags with shape (..., n_blocks), True where the sender collides."""
        values = _validate_messages(messages, self.bits)
        symbols = (values[..., None] >> self._compute_shifts()) & ((1 << self.symbol_code.width) - 1)
        return self.symbol_code.encode(symbols.ravel()).reshape(*values.shape, self.n_blocks)

    def decode(self, rewards: ArrayLike) -> IntArray:
        """Map each block's reward, a sum or a flag with shape (..., n_blocks), to messages with shape (...)."""
        rewarded = np.asarray(rewards) > 0
        if rewarded.shape[-1:] != (self.n_blocks,):
            raise InputError(f"rewards must have shape (..., {self.n_blocks}), not {rewarded.shape}")
        symbols = self.symbol_code.decode(rewarded.reshape(-1, self.symbol_code.n_blocks))
        values = (symbols.reshape(*rewarded.shape[:-1], self.n_symbols) << self._compute_shifts()).sum(axis=-1)
        return values & ((1 << self.bits) - 1)

    def _compute_shifts(self) -> IntArray:
        return self.symbol_code.width * np.arange(self.n_symbols - 1, -1, -1)


def _validate_messages(messages: ArrayLike, bits: int) -> IntArray:
    values = np.asarray(messages)
    if values.size and (values.dtype.kind not in "iu" or (values >> bits).any()):
        raise make_argument_error("messages", f"integers from 0 to {(1 << bits) - 1:,}", messages)
    return values.astype(np.int64)


def _choose_symbol_width(bits: int, max_width: int) -> int:
    """Return the least symbol width that needs no more symbols than `max_width` does."""
    return math.ceil(bits / math.ceil(bits / max_width)) if bits else 1


SYMBOL_CODES: dict[str, Callable[[int], SymbolCode]] = {
    "repetition": lambda bits: PulsePositionCode(1),
    "flip": lambda bits: FlipCode(),
    "hamming": lambda bits: HammingCode(),
    "pulse-4": lambda bits: PulsePositionCode(_choose_symbol_width(bits, 2)),
    "pulse-16": lambda bits: PulsePositionCode(_choose_symbol_width(bits, 4)),
    "pulse": lambda bits: PulsePositionCode(_choose_symbol_width(bits, 16)),
}
ONE_WAY_CODES = (*SYMBOL_CODES, "searched")


def one_way_code(name: str, bits: int, mean: float, error: float, block: int | None = None) -> OneWayCode:
    """Return the shortest code of a family whose error bound is at most `error`.

    Equal arguments give the same code, so all players agree on it.

    Args:
        name: One of `ONE_WAY_CODES`.
        bits: The size of a message, at most 60.
        mean: A lower bound on the mean of the receiver's arm.
        error: The target error probability: of every message, or for `flip` of a uniform message.
        block: The rounds per block, to follow a paper's formula. By default the fewest that meet `error`.

    Returns:
        The code.

    Example:
        >>> code = one_way_code("repetition", bits=3, mean=0.5, error=0.01)
        >>> code.encode(0b110).tolist(), code.block
        ([True, True, False], 9)
    """
    return _build_code(
        validate_choice("code", name, ONE_WAY_CODES),
        validate_integer("bits", bits, 0, MAX_BITS),
        validate_real("mean", mean, MIN_MEAN, 1),
        validate_real("error", error, MIN_ERROR, 1),
        None if block is None else validate_integer("block", block, 1, MAX_BLOCK),
    )


@lru_cache(maxsize=256)
def _build_code(name: str, bits: int, mean: float, error: float, block: int | None) -> OneWayCode:
    if name == "searched":
        return _search_code(bits, mean, error, block)
    symbol_code = SYMBOL_CODES[name](bits)
    if block is None:
        block = bisect_left(
            range(MAX_BLOCK),
            True,
            lo=1,
            key=lambda size: OneWayCode(bits, size, symbol_code).error(mean) <= error,
        )
    return OneWayCode(bits, block, symbol_code)


def _search_code(bits: int, mean: float, error: float, block: int | None) -> OneWayCode:
    # A Z-channel favors repetition for messages of a few bits.
    repetition = _build_code("repetition", bits, mean, error, None)
    if bits == 0 or mean == 1:
        return repetition
    min_block = choose_block_length(mean)
    block = min_block if block is None else validate_integer("block", block, min_block)
    width = _choose_symbol_width(bits, MAX_SEARCHED_BITS)
    symbol_code = SearchedCode(width, _compute_crossover(mean, block), min(0.5, error / math.ceil(bits / width)))
    return min(repetition, OneWayCode(bits, block, symbol_code), key=lambda code: code.length)


def _compute_crossover(mean: float, block: int) -> float:
    return math.exp(block * math.log1p(-mean)) if mean < 1 else 0.0
