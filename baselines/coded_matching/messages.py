"""Messages between the leader and its followers: lists of digits, in searched codes on virtual arms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from baselines.steps.signalling import Link, make_shortest_code
from mmab_env.engine import MacroActions
from mmab_env.support.array_types import IntArray

# Longer words have a better rate, but the time to search and decode a code doubles with each bit.
MAX_WORD_BITS = 12


class Endpoint(NamedTuple):
    """One player's end of the channel. A player's virtual arm is its rank, and the leader has rank 0.

    A message has one digit for each entry of `radices`. The generators must be run by `run_on_virtual_arms`.
    """

    n_players: int
    rank: int
    mean_bound: float
    error: float

    def make_link(self, radices: Sequence[int]) -> tuple[Link, int]:
        """Return the link for such a message, and the message's number of words."""
        bits = (math.prod(radices) - 1).bit_length()
        word_count = math.ceil(bits / MAX_WORD_BITS)
        code = make_shortest_code("searched", math.ceil(bits / word_count) if bits else 1, self.mean_bound, self.error)
        return Link(code, self.rank, self.rank), word_count

    def count_rounds(self, radices: Sequence[int]) -> int:
        """Return the rounds in which one such message passes between the leader and each follower."""
        link, word_count = self.make_link(radices)
        return (self.n_players - 1) * word_count * link.code.length

    def send_to_followers(self, messages: IntArray, radices: Sequence[int]) -> MacroActions[None]:
        """Send each follower its row of `messages`."""
        link, word_count = self.make_link(radices)
        for rank, digits in enumerate(messages, 1):
            yield from link.send(convert_digits(digits, radices, [1 << link.code.bits] * word_count), [rank])

    def receive_from_leader(self, radices: Sequence[int]) -> MacroActions[IntArray]:
        link, word_count = self.make_link(radices)
        words = yield from link.receive_in_turn(word_count, self.rank - 1, self.n_players - 1)
        return convert_digits(words, [1 << link.code.bits] * word_count, radices)

    def send_to_leader(self, digits: IntArray, radices: Sequence[int]) -> MacroActions[None]:
        link, word_count = self.make_link(radices)
        yield from link.wait((self.rank - 1) * word_count)
        yield from link.send(convert_digits(digits, radices, [1 << link.code.bits] * word_count), [0])
        yield from link.wait((self.n_players - 1 - self.rank) * word_count)

    def receive_from_followers(self, radices: Sequence[int]) -> MacroActions[IntArray]:
        """Return one row of digits for each follower."""
        link, word_count = self.make_link(radices)
        words = yield from link.receive(word_count, self.n_players - 1)
        messages = np.zeros((self.n_players - 1, len(radices)), np.int64)
        for turn, row in enumerate(words.reshape(len(messages), word_count)):
            messages[turn] = convert_digits(row, [1 << link.code.bits] * word_count, radices)
        return messages


def convert_digits(digits: IntArray, radices: Sequence[int], new_radices: Sequence[int]) -> IntArray:
    """Rewrite a mixed-radix number, most significant digit first, modulo the product of `new_radices`.

    Example:
        >>> convert_digits(np.array([2, 1]), [3, 5], [2, 2, 4]).tolist()
        [1, 0, 3]
    """
    value, new_digits = 0, np.zeros(len(new_radices), np.int64)
    for digit, radix in zip(digits.tolist(), radices, strict=True):
        value = value * radix + digit
    for index in reversed(range(len(new_radices))):
        value, new_digits[index] = divmod(value, new_radices[index])
    return new_digits
