"""Codes for one symbol of a message. A codeword has a flag for each block, where True is a collision.

A block with a collision has no reward. Any other block has none with probability `crossover`, as in a Z-channel.
"""

from typing import Protocol

import numpy as np

from mmab_env.channel.codes.linear import LinearCode
from mmab_env.channel.codes.packed import decode_maximum_likelihood, pack_bits, unpack_bits
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray


class SymbolCode(Protocol):
    width: int  # bits in a symbol
    n_blocks: int

    def encode(self, symbols: IntArray) -> BoolArray:
        """Map symbols with shape (n,) to collision flags with shape (n, n_blocks)."""

    def decode(self, rewarded: BoolArray) -> IntArray:
        """Map reward flags with shape (n, n_blocks) to symbols with shape (n,)."""

    def bound_error(self, crossover: float) -> float:
        """Return an upper bound on the probability of a wrong symbol."""


class PulsePositionCode:
    """Symbol d collides in the d-th block only, and 0 in none. With one bit, this is the repetition code."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.n_blocks = (1 << width) - 1

    def encode(self, symbols: IntArray) -> BoolArray:
        return symbols[:, None] == np.arange(1, self.n_blocks + 1)

    def decode(self, rewarded: BoolArray) -> IntArray:
        return np.where(rewarded.all(axis=1), 0, rewarded.argmin(axis=1) + 1)

    def bound_error(self, crossover: float) -> float:
        return self.n_blocks * crossover


class FlipCode:
    """Repetition with a collision for 0. Its error is the average over both bits, as in EC-SIC."""

    width = 1
    n_blocks = 1

    def encode(self, symbols: IntArray) -> BoolArray:
        return symbols[:, None] == 0

    def decode(self, rewarded: BoolArray) -> IntArray:
        return rewarded[:, 0].astype(np.int64)

    def bound_error(self, crossover: float) -> float:
        return crossover / 2


class HammingCode:
    """The (7, 4) code, which corrects one crossover. The data lie in positions 3, 5, 6 and 7."""

    width = 4
    n_blocks = 7

    def __init__(self) -> None:
        a, b, c, d = (np.arange(16) >> np.arange(3, -1, -1)[:, None]) & 1 == 1
        self._codewords = np.stack([a ^ b ^ d, a ^ c ^ d, a, b ^ c ^ d, b, c, d], axis=1)
        # The code is perfect: each of the 128 patterns is within one flip of exactly one codeword.
        patterns = np.arange(128, dtype=np.uint64)
        self._nearest = np.bitwise_count(patterns[:, None] ^ pack_bits(self._codewords).T).argmin(axis=1)

    def encode(self, symbols: IntArray) -> BoolArray:
        return self._codewords[symbols]

    def decode(self, rewarded: BoolArray) -> IntArray:
        return self._nearest[pack_bits(~rewarded)[:, 0]]

    def bound_error(self, crossover: float) -> float:
        return 21 * crossover**2


class SearchedCode:
    """A linear code searched for the given `crossover` and `error`, with maximum-likelihood decoding."""

    def __init__(self, width: int, crossover: float, error: float) -> None:
        self._code = LinearCode(width)
        self._code.add_columns(crossover, lambda distances: self._bound_pairwise_error(distances, crossover), error)
        self._codebook = self._code.build_codebook()
        self.width = width
        self.n_blocks = len(self._code.columns)

    def encode(self, symbols: IntArray) -> BoolArray:
        return unpack_bits(self._codebook[symbols], self.n_blocks)

    def decode(self, rewarded: BoolArray) -> IntArray:
        all_blocks = np.ones_like(rewarded)
        return decode_maximum_likelihood(self._codebook, all_blocks, rewarded, ~all_blocks, np.ones(2))

    def bound_error(self, crossover: float) -> float:
        return self._code.compute_union_bound(lambda distances: self._bound_pairwise_error(distances, crossover))

    @staticmethod
    def _bound_pairwise_error(distances: IntArray, crossover: float) -> FloatArray:
        # A competing codeword wins only if it collides in at least half of the differing blocks and all cross over.
        return crossover ** np.ceil(distances / 2)
