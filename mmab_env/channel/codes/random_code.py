"""Random coding: both players send at once, from independent codebooks with i.i.d. symbols."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmab_env.channel.codes.exchange import Talk, Turn, TwoWayCode
from mmab_env.channel.codes.packed import PackedBits, count_ones, pack_bits, unpack_bits
from mmab_env.channel.gain import compute_surprisal
from mmab_env.channel.reliability import gallager_bound
from mmab_env.draws import PRECISION_BITS, PROBABILITY_SCALE, derive_key, hash_counter
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import FloatArray, IntArray
from mmab_env.support.validation import InputError

MAX_CODEBOOK_BYTES = 2**29
MAX_EXCHANGES_PER_CODEBOOK = 32
# Binary digits between two tests for undecided rounds. Twelve nearly always decide all 64.
DIGITS_PER_PASS = 12
ALL_ROUNDS = np.uint64(2**64 - 1)


class Decoded(NamedTuple):
    """The most likely messages, and the number of messages consistent with the rewards. If that is 1, it is certain."""

    messages: IntArray
    n_possible: IntArray


class RandomCode(TwoWayCode):
    """Codebooks drawn from `p`, with a decoder that is maximum-likelihood if `assumed` are the true `means`.

    The key and the side fix a codebook, which is drawn when it is needed.
    """

    name = "random"
    feedback = False
    fixed_length = True

    def __init__(
        self, bits: int, length: int, p: FloatArray, means: FloatArray, assumed: FloatArray | None = None
    ) -> None:
        self._support = np.flatnonzero(p)
        self._codeword_shape = -(-length // 64), len(self._support)
        codebook_words = (self.n_players - 1) * math.prod(self._codeword_shape) << bits
        if 8 * codebook_words > MAX_CODEBOOK_BYTES:
            raise InputError(
                f"a codebook for bits={bits} and length={length:,} needs {codebook_words / 2**27:.3g} GiB of memory, "
                f"above the limit of {MAX_CODEBOOK_BYTES / 2**30:g}; reduce bits, or use code='early-stop'"
            )
        self.bits, self.length, self.p = bits, length, p
        self.n_blocks = length
        self.decoding_steps = length + 2 * codebook_words
        # Gallager's bound is an average over codebooks, so they are redrawn as often as is cheap.
        self.exchanges_per_key = min(MAX_EXCHANGES_PER_CODEBOOK, max(1, 2**bits // 8))
        self._means, self._assumed = means, assumed
        # The probability of each arm, given that none of the arms before it is drawn.
        conditionals = p[self._support] / np.cumsum(p[self._support][::-1])[::-1]
        self._thresholds = np.round(conditionals * PROBABILITY_SCALE).astype(np.int64)
        decoder_means = means if assumed is None else assumed
        self._surprisals = np.array([compute_surprisal(mean) for mean in decoder_means[self._support]])

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        return gallager_bound(1 << self.bits, self.length, self._means, p=self.p, assumed=self._assumed)

    def encode(self, side: int, messages: IntArray, keys: IntArray) -> IntArray:
        """Return the arms to pull, with shape (n, length)."""
        codewords = np.empty((len(messages), *self._codeword_shape), np.uint64)
        _fill_codewords(side, messages, keys, self._thresholds, codewords)
        return np.einsum("a,ant->nt", self._support, unpack_bits(codewords.transpose(2, 0, 1), self.length))

    def decode(self, side: int, arms: IntArray, rewards: IntArray, keys: IntArray) -> Decoded:
        """Decode the other side's messages from this side's own arms and rewards."""
        decoded = Decoded(*np.zeros((2, len(keys)), np.int64))
        own_arms, rewarded = pack_bits(arms[:, None] == self._support[:, None]), pack_bits(rewards > 0)
        codebook = np.empty((1 << self.bits, *self._codeword_shape), np.uint64)
        _decode_words(1 - side, keys, own_arms, rewarded, self._thresholds, self._surprisals, codebook, decoded)
        return decoded

    def talk(self, side: int, messages: IntArray, keys: IntArray) -> Talk:
        arms = self.encode(side, messages, keys)
        rewards = yield Turn(arms, 1)
        return self.decode(side, arms, rewards, keys).messages


@inline
def _sample_rounds(key: int, index: int, threshold: int, rounds: np.uint64) -> np.uint64:
    """Keep each set bit of `rounds` with probability `threshold / PROBABILITY_SCALE`.

    Each round has a uniform number, whose binary digits are drawn until its comparison with the threshold is
    decided. One hash gives a digit to all 64 rounds.
    """
    if threshold >= PROBABILITY_SCALE:
        return rounds
    chosen = np.uint64(0)
    for first in range(0, PRECISION_BITS, DIGITS_PER_PASS):
        for offset in range(DIGITS_PER_PASS):
            ones = np.uint64(-((threshold >> (PRECISION_BITS - 1 - first - offset)) & 1))
            differs = rounds & (hash_counter(key, index * PRECISION_BITS + first + offset) ^ ones)
            chosen |= differs & ones
            rounds ^= differs
        if not rounds:
            break
    return chosen


@inline
def sample_codeword(codebook_key: int, message: int, thresholds: IntArray, codeword: PackedBits) -> None:
    """`codeword[word, arm]` marks the rounds in which it is on that arm of the support."""
    n_words, n_arms = codeword.shape
    for word in range(n_words):
        unassigned = ALL_ROUNDS
        for arm in range(n_arms):
            codeword[word, arm] = _sample_rounds(
                codebook_key, (message * n_words + word) * n_arms + arm, thresholds[arm], unassigned
            )
            unassigned ^= codeword[word, arm]


@kernel
def _fill_codewords(side: int, messages: IntArray, keys: IntArray, thresholds: IntArray, codewords: PackedBits) -> None:
    for row in range(len(messages)):
        sample_codeword(derive_key(keys[row], side), messages[row], thresholds, codewords[row])


@kernel
def _decode_words(
    sender: int,
    keys: IntArray,
    own_arms: PackedBits,
    rewarded: PackedBits,
    thresholds: IntArray,
    surprisals: FloatArray,
    codebook: PackedBits,
    decoded: Decoded,
) -> None:
    """`own_arms` has shape (n, arms, words) and `rewarded` (n, words). `codebook` is scratch space."""
    n_messages, n_words, n_arms = codebook.shape
    for row in range(len(keys)):
        if row == 0 or keys[row] != keys[row - 1]:
            for message in range(n_messages):
                sample_codeword(derive_key(keys[row], sender), message, thresholds, codebook[message])
        best_score = -1.0
        for message in range(n_messages):
            score = 0.0
            for word in range(n_words):
                contradictions = np.uint64(0)
                for arm in range(n_arms):
                    collisions = codebook[message, word, arm] & own_arms[row, arm, word]
                    contradictions |= collisions & rewarded[row, word]
                    score += surprisals[arm] * count_ones(collisions)
                # A reward excludes every codeword that would have collided.
                if contradictions:
                    break
            else:
                decoded.n_possible[row] += 1
                if score > best_score:
                    best_score, decoded.messages[row] = score, message
