"""A search for good binary linear codes, one column of the generator matrix at a time.

A column is an integer, and a message's symbol there is the parity of `message & column`. The union bound
on the error is a sum over the nonzero messages of a function of their weights. One Walsh-Hadamard transform
gives that sum for every possible next column, so each step takes the best of them all.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mmab_env.channel.codes.packed import PackedBits, pack_bits
from mmab_env.channel.gain import compute_surprisal
from mmab_env.jit import kernel
from mmab_env.support.array_types import FloatArray, IntArray

MAX_SEARCHED_BITS = 16

# The surprisal of one block. Longer blocks add rounds, about 3% at this value, and shorter ones slow the search.
BLOCK_SURPRISAL = 0.25
MAX_PASSES_WITHOUT_IMPROVEMENT = 2

# Maps Hamming distances to the probability that the decoder prefers a wrong codeword at that distance.
PairwiseError = Callable[[IntArray], FloatArray]


def choose_block_length(mean: float) -> int:
    """Return the rounds per block of a searched code on an arm of this mean."""
    return max(1, int(BLOCK_SURPRISAL / compute_surprisal(mean)))


class LinearCode:
    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.columns: list[int] = []
        self._messages = np.arange(1 << bits, dtype=np.uint32)
        self._weights = np.zeros(1 << bits, np.int64)

    def compute_union_bound(self, pairwise_error: PairwiseError) -> float:
        spectrum = np.bincount(self._weights[1:])
        distances = np.flatnonzero(spectrum)
        return float(spectrum[distances] @ pairwise_error(distances))

    def append_best_column(self, cost: FloatArray) -> None:
        """Add the column that minimizes the sum of `cost[weight]` over the nonzero messages."""
        gain = (cost[:-1] - cost[1:])[self._weights]
        gain[0] = 0.0
        _apply_walsh_hadamard(gain)
        self.columns.append(1 + int(np.argmin(gain[1:])))
        self._weights += self._compute_parities(self.columns[-1])

    def add_columns(self, crossover: float, pairwise_error: PairwiseError, error: float) -> None:
        """Add columns until the union bound meets `error`. `crossover` is that of the Z-channel."""
        while self.compute_union_bound(pairwise_error) > error:
            # The Bhattacharyya bound guides the search, as it has no plateau between odd and even distances.
            self.append_best_column(np.sqrt(crossover) ** np.arange(len(self.columns) + 2))

    def remove_columns(self, pairwise_error: PairwiseError, error: float) -> None:
        """Remove columns for as long as replacing the remaining ones restores a union bound of at most `error`."""
        cost = pairwise_error(np.arange(len(self.columns) + 2))
        last_feasible, failures = (self.columns.copy(), self._weights.copy()), 0
        while failures < MAX_PASSES_WITHOUT_IMPROVEMENT * len(self.columns):
            self._weights -= self._compute_parities(self.columns.pop(0))
            if failures:
                self.append_best_column(cost)
            failures += 1
            if self.compute_union_bound(pairwise_error) <= error:
                last_feasible, failures = (self.columns.copy(), self._weights.copy()), 0
        self.columns, self._weights = last_feasible

    def build_codebook(self) -> PackedBits:
        """Return all codewords, with shape (messages, words)."""
        rows = pack_bits((np.array(self.columns) >> np.arange(self.bits)[:, None]) & 1 == 1)
        codebook: PackedBits = np.zeros((1, rows.shape[1]), np.uint64)
        for row in rows:
            codebook = np.concatenate([codebook, codebook ^ row])
        return codebook

    def _compute_parities(self, column: int) -> NDArray[np.integer]:
        return np.bitwise_count(self._messages & column) & 1


@kernel
def _apply_walsh_hadamard(values: FloatArray) -> None:
    half = 1
    while half < len(values):
        for start in range(0, len(values), 2 * half):
            low, high = values[start : start + half], values[start + half : start + 2 * half]
            for i in range(half):
                low[i], high[i] = low[i] + high[i], low[i] - high[i]
        half *= 2
