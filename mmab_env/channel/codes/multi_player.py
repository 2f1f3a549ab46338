"""Codes with which each of J > 2 players sends one message to all the others."""

import math
from bisect import bisect_left
from functools import cached_property
from itertools import combinations

import numpy as np

from mmab_env.channel.codes.exchange import Talk, TimeDivisionCode, Turn, TwoWayCode
from mmab_env.channel.codes.masked import MaskedLinearCode
from mmab_env.channel.codes.packed import PackedBits, count_ones, pack_bits
from mmab_env.channel.codes.random_code import RandomCode, sample_codeword
from mmab_env.channel.model import Channel
from mmab_env.channel.multiple_access import joint_decoding_bound
from mmab_env.draws import derive_key
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import FloatArray, IntArray
from mmab_env.support.validation import InputError

MAX_CODE_PLAYERS = 16
MAX_JOINT_LENGTH = 2**24
# The most combinations of codewords that the decoder compares for one received word.
MAX_COMBINATIONS = 2**30


class PairwiseCode(TwoWayCode):
    """A fixed-length code for two players, used by each pair in turn while the others wait on other arms."""

    feedback = False
    fixed_length = True

    def __init__(self, code: TimeDivisionCode | MaskedLinearCode, n_players: int, means: FloatArray) -> None:
        if code.simultaneous and len(means) < 3:
            raise InputError(f"code={code.name!r} with n_players={n_players} needs at least 3 arms, not {len(means)}")
        self._code, self.n_players = code, n_players
        self.name, self.bits, self.n_blocks, self.simultaneous = code.name, code.bits, code.n_blocks, code.simultaneous
        self.length = math.comb(n_players, 2) * code.length
        self.error = min(1.0, (n_players - 1) * code.error)
        self.decoding_steps = (n_players - 1) * code.decoding_steps
        # The waiting players take the next best arms, and share the worst one if J > K.
        self._waiting_arms = np.argsort(-means, kind="stable").take(range(2, n_players), mode="clip")

    def talk(self, side: int, messages: IntArray, keys: IntArray) -> Talk:
        code, decoded = self._code, []
        for pair in combinations(range(self.n_players), 2):
            if side in pair:
                decoded.append((yield from code.talk(pair.index(side), messages, keys)))
                continue
            arm = self._waiting_arms[side - bisect_left(pair, side)]
            for _ in range(code.length // (code.n_blocks * code.block)):
                yield Turn(np.full((len(messages), code.n_blocks), arm), code.block)
        return np.stack(decoded)


def find_joint_length(bits: int, error: float, channel: Channel, p: FloatArray, assumed: FloatArray | None) -> int:
    """Return the least length at which `joint_decoding_bound` is at most `error`."""

    def meets_error(length: int) -> bool:
        return joint_decoding_bound(1 << bits, length, channel.means, channel.n_players, p=p, assumed=assumed) <= error

    if not meets_error(MAX_JOINT_LENGTH):
        raise InputError(f"error={error:g} requires a length above {MAX_JOINT_LENGTH:,} for means={channel.means}")
    return bisect_left(range(MAX_JOINT_LENGTH), True, lo=1, key=meets_error)


class JointRandomCode(RandomCode):
    """All players send at once from independent random codebooks, and each decodes the others' messages jointly."""

    def __init__(
        self, bits: int, length: int, p: FloatArray, means: FloatArray, assumed: FloatArray | None, n_players: int
    ) -> None:
        self.n_players = n_players
        super().__init__(bits, length, p, means, assumed)
        # The expected number of combinations that no reward excludes, by the number s of wrong codewords in them.
        n_senders, n_combinations = n_players - 1, 0.0
        for s in range(n_players):
            exclusion = float(np.sum(p * (1 - p) ** n_senders * (1 - (1 - p) ** s) * means))
            n_combinations += math.comb(n_senders, s) * (2.0**bits - 1) ** s * (1 - exclusion) ** length
        self.decoding_steps += math.ceil(n_combinations) * n_senders * math.prod(self._codeword_shape)

    @cached_property
    def error(self) -> float:  # type: ignore[override]
        return joint_decoding_bound(
            1 << self.bits, self.length, self._means, self.n_players, p=self.p, assumed=self._assumed
        )

    def decode_jointly(self, side: int, arms: IntArray, rewards: IntArray, keys: IntArray) -> IntArray:
        """Return the most likely messages of the other sides, with shape (J - 1, n)."""
        senders = np.delete(np.arange(self.n_players), side)
        shape = len(senders), 1 << self.bits
        codebooks = np.empty((*shape, *self._codeword_shape), np.uint64)
        counts, indices = np.empty((2, len(senders)), np.int64)
        scratch = np.empty(codebooks.shape[:3], np.uint64), np.empty(shape, np.int64), counts, indices
        own_arms, rewarded = pack_bits(arms[:, None] == self._support[:, None]), pack_bits(rewards > 0)
        decoded = np.zeros((len(senders), len(keys)), np.int64)
        if not _decode_words(
            senders, keys, own_arms, rewarded, self._thresholds, self._surprisals, codebooks, *scratch, decoded
        ):
            raise InputError(
                f"the rewards leave more than {MAX_COMBINATIONS:,} combinations of messages to compare, at "
                f"bits={self.bits}, length={self.length} and n_players={self.n_players}; reduce bits or increase length"
            )
        return decoded

    def talk(self, side: int, messages: IntArray, keys: IntArray) -> Talk:
        arms = self.encode(side, messages, keys)
        rewards = yield Turn(arms, 1)
        return self.decode_jointly(side, arms, rewards, keys)


@kernel
def _decode_words(
    senders: IntArray,
    keys: IntArray,
    own_arms: PackedBits,
    rewarded: PackedBits,
    thresholds: IntArray,
    surprisals: FloatArray,
    codebooks: PackedBits,
    collisions: PackedBits,
    candidates: IntArray,
    counts: IntArray,
    indices: IntArray,
    decoded: IntArray,
) -> bool:
    """Fill `decoded`, or return False if a word has too many combinations of candidates.

    The arguments from `codebooks` to `indices` are scratch space, with a first axis over the senders.
    """
    for row in range(len(keys)):
        n_combinations = 1.0
        for i in range(len(senders)):
            if row == 0 or keys[row] != keys[row - 1]:
                for message in range(codebooks.shape[1]):
                    sample_codeword(derive_key(keys[row], senders[i]), message, thresholds, codebooks[i, message])
            counts[i] = _find_candidates(codebooks[i], own_arms[row], rewarded[row], collisions[i], candidates[i])
            n_combinations *= counts[i]
            indices[i] = 0
        if n_combinations > MAX_COMBINATIONS:
            return False
        best_score = -1.0
        for _ in range(int(n_combinations)):
            score = _score_combination(collisions, indices, own_arms[row], surprisals)
            if score > best_score:
                best_score = score
                for i in range(len(senders)):
                    decoded[i, row] = candidates[i, indices[i]]
            # Increment `indices` as a mixed-radix counter.
            for i in range(len(senders)):
                indices[i] += 1
                if indices[i] < counts[i]:
                    break
                indices[i] = 0
    return True


@inline
def _find_candidates(
    codebook: PackedBits, own_arms: PackedBits, rewarded: PackedBits, collisions: PackedBits, candidates: IntArray
) -> int:
    """Store the messages that no reward excludes and the rounds in which each collides, and return their count."""
    count = 0
    for message in range(len(codebook)):
        for word in range(len(rewarded)):
            rounds = np.uint64(0)
            for arm in range(len(own_arms)):
                rounds |= codebook[message, word, arm] & own_arms[arm, word]
            if rounds & rewarded[word]:
                break
            collisions[count, word] = rounds
        else:
            candidates[count] = message
            count += 1
    return count


@inline
def _score_combination(
    collisions: PackedBits, indices: IntArray, own_arms: PackedBits, surprisals: FloatArray
) -> float:
    """Return the log-likelihood up to a constant: the total surprisal of the rounds in which any candidate collides."""
    score = 0.0
    for word in range(collisions.shape[2]):
        rounds = np.uint64(0)
        for i in range(len(indices)):
            rounds |= collisions[i, indices[i], word]
        for arm in range(len(own_arms)):
            score += surprisals[arm] * count_ones(rounds & own_arms[arm, word])
    return score
