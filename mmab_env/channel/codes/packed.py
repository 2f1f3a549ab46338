"""Codebooks stored with one bit per block, and their maximum-likelihood decoder."""

import numpy as np
from numpy.typing import NDArray

from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray

PackedBits = NDArray[np.uint64]


def pack_bits(flags: BoolArray) -> PackedBits:
    """Pack the last axis into 64-bit words, padded with zeros."""
    length = flags.shape[-1]
    octets = np.zeros((*flags.shape[:-1], 8 * -(-length // 64)), np.uint8)
    octets[..., : -(-length // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return octets.view(np.uint64)


def unpack_bits(words: PackedBits, length: int) -> BoolArray:
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=length, bitorder="little").view(np.bool_)


def decode_maximum_likelihood(
    codebook: PackedBits, colliding: BoolArray, rewarded: BoolArray, on_second: BoolArray, surprisals: FloatArray
) -> IntArray:
    """Return the most likely message for each received word. Ties go to the lowest message.

    The flags have shape (words, blocks): the symbol with which the sender would have collided, whether the block had
    a reward, and whether the receiver was on the second of its two arms. A reward excludes every codeword that would
    have collided. For the others, each collision adds that arm's entry of `surprisals` to the log-likelihood.
    """
    messages = np.zeros(len(rewarded), np.int64)
    _decode_words(
        codebook,
        pack_bits(~colliding),
        pack_bits(rewarded),
        pack_bits(~on_second),
        pack_bits(on_second),
        surprisals,
        messages,
    )
    return messages


@kernel
def _decode_words(
    codebook: PackedBits,
    not_colliding: PackedBits,
    rewarded: PackedBits,
    on_first: PackedBits,
    on_second: PackedBits,
    surprisals: FloatArray,
    messages: IntArray,
) -> None:
    for row in range(len(messages)):
        best_score = -1.0
        for message in range(len(codebook)):
            n_first = n_second = 0
            for word in range(codebook.shape[1]):
                collisions = codebook[message, word] ^ not_colliding[row, word]
                if collisions & rewarded[row, word]:
                    break
                n_first += count_ones(collisions & on_first[row, word])
                n_second += count_ones(collisions & on_second[row, word])
            else:
                score = n_first * surprisals[0] + n_second * surprisals[1]
                if score > best_score:
                    best_score, messages[row] = score, message


@inline
def count_ones(word: np.uint64) -> int:
    count = 0
    while word:  # LLVM turns this loop into one instruction
        word &= word - np.uint64(1)
        count += 1
    return count
