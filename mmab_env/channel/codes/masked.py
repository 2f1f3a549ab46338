"""Linear codes that both players send at once on the two best arms.

Each codeword is added to a random mask that both sides know. Every block is then a collision with probability
1/2 for any messages, and the distances between codewords are unchanged.
"""

import math
from functools import lru_cache

import numpy as np

from mmab_env.channel.codes.exchange import Talk, Turn, TwoWayCode, find_two_best_arms
from mmab_env.channel.codes.linear import LinearCode, choose_block_length
from mmab_env.channel.codes.packed import decode_maximum_likelihood, unpack_bits
from mmab_env.channel.gain import compute_surprisal
from mmab_env.draws import derive_key
from mmab_env.jit import kernel
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray

# A guess has error 0.5 with no rounds, so a larger target would give an empty code.
MAX_ERROR = 0.49


def sample_shared_draws(keys: IntArray, stream: int, first: int, count: int, width: int) -> IntArray:
    """Return random integers of `width` bits that both sides know, with shape (n, count)."""
    draws = np.empty((len(keys), count), np.int64)
    _fill_draws(keys, stream, first, draws)
    return draws >> (63 - width)


def sample_mask(keys: IntArray, side: int, first: int, count: int) -> BoolArray:
    return sample_shared_draws(keys, side, first, count, 1) == 1


@kernel
def _fill_draws(keys: IntArray, stream: int, first: int, draws: IntArray) -> None:
    for row in range(len(keys)):
        key = derive_key(keys[row], stream)
        for column in range(draws.shape[1]):
            draws[row, column] = derive_key(key, first + column)


class MaskedLinearCode(TwoWayCode):
    """The shortest linear code that the search finds for `error`."""

    name = "searched-two-way"
    feedback = False
    fixed_length = True

    def __init__(self, bits: int, means: FloatArray, error: float) -> None:
        self._arms = find_two_best_arms(means)
        self.block = choose_block_length(means.max())
        self._surprisals = self.block * np.array([compute_surprisal(mean) for mean in means[self._arms]])
        self._crossovers = np.exp(-self._surprisals)
        # The Bhattacharyya coefficient of a block in which two codewords differ.
        self._bhattacharyya = float(np.sqrt(self._crossovers).mean())
        code = LinearCode(bits)
        error = min(error, MAX_ERROR)
        code.add_columns(self._bhattacharyya**2, self._bound_pairwise_error, error)
        code.remove_columns(self._bound_pairwise_error, error)
        self._codebook = code.build_codebook()
        self.bits, self.n_blocks, self.decoding_steps = bits, len(code.columns), 1 << bits
        self.length = self.n_blocks * self.block
        self.error = min(1.0, code.compute_union_bound(self._bound_pairwise_error))

    def talk(self, side: int, messages: IntArray, keys: IntArray) -> Talk:
        on_second = unpack_bits(self._codebook[messages], self.n_blocks) ^ sample_mask(keys, side, 0, self.n_blocks)
        rewards = yield Turn(self._arms[on_second.astype(np.intp)], self.block)
        colliding = on_second ^ sample_mask(keys, 1 - side, 0, self.n_blocks)
        return decode_maximum_likelihood(self._codebook, colliding, rewards > 0, on_second, self._surprisals)

    def _bound_pairwise_error(self, distances: IntArray) -> FloatArray:
        """Return the smaller of Bhattacharyya's bound and the exact error if both arms had the second mean."""
        on_second = [_compute_equal_arm_error(distance, self._crossovers[1]) for distance in distances.tolist()]
        return np.minimum(on_second, self._bhattacharyya**distances / 2)


@lru_cache(maxsize=10_000)
def _compute_equal_arm_error(distance: int, crossover: float) -> float:
    # The true codeword avoids a collision in a binomial number of the differing blocks. The decoder errs if those are
    # the majority and none has a reward, and in half of the ties.
    n_clear = np.arange((distance + 1) // 2, distance + 1)
    log_factorial = np.append(0, np.log(np.arange(1, distance + 1)).cumsum())
    log_binomial = log_factorial[-1] - log_factorial[n_clear] - log_factorial[distance - n_clear]
    probabilities = np.exp(log_binomial - distance * math.log(2))
    return float(probabilities @ (crossover**n_clear / np.where(2 * n_clear == distance, 2, 1)))
