"""Communication by collisions: in each block, the sender pulls either the receiver's arm or its own."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from baselines.steps.detection import Detector
from mmab_env.channel.codes.one_way import MAX_BLOCK, MIN_ERROR, MIN_MEAN, ONE_WAY_CODES, OneWayCode, one_way_code
from mmab_env.engine import FOREVER, MacroActions, Phase, hold, script
from mmab_env.support.array_types import IntArray

type CodeName = Literal[ONE_WAY_CODES]  # type: ignore[valid-type]

# Bounds the memory of a macro-action, as one word of a pulse code can have 65,535 blocks.
MAX_BLOCKS_PER_ACTION = 1 << 14


def make_fixed_block_code(bits: int, block: int, name: str = "repetition") -> OneWayCode:
    """Build a code with the block length that a paper prescribes."""
    return one_way_code(name, bits, 1.0, 1.0, min(block, MAX_BLOCK))


def make_shortest_code(name: str, bits: int, mean: float, error: float) -> OneWayCode:
    """Build the shortest code with word error `error`. `mean` and `error` are clamped to the supported minima."""
    return one_way_code(name, bits, max(mean, MIN_MEAN), max(error, MIN_ERROR))


class Link(NamedTuple):
    """One player's endpoint for sending and receiving integers; see docs/how-to/send-a-message.md.

    Each method is a generator, to be run with `yield from`. A word takes `code.length` rounds, and the sender and
    the receiver must start it in the same round.

    Args:
        code: A code from `mmab_env.channel.one_way_code`, the same for all players.
        home: The arm that this player pulls when it neither collides nor receives.
        inbox: The arm on which this player receives.
        detector: The collision test. By default a block with no reward counts as a collision.
    """

    code: OneWayCode
    home: int
    inbox: int
    detector: Detector = Detector(sensing=False)

    def send(self, words: ArrayLike, inboxes: ArrayLike) -> MacroActions[None]:
        """Send all `words` to each receiver in turn.

        Args:
            words: Integers from 0 to `2**code.bits - 1`, shape `(n_words,)`.
            inboxes: The arm of each receiver, shape `(n_receivers,)`.
        """
        words, inboxes = np.asarray(words), np.asarray(inboxes)
        for chunk in self._split_into_chunks(len(words) * len(inboxes)):
            receiver, word = np.divmod(chunk, len(words))
            arms = np.where(self.code.encode(words[word]), inboxes[receiver, None], self.home)
            yield script(arms.ravel(), self.code.block, Phase.COMMUNICATE)

    def receive(self, n_words: int, n_senders: int = 1, pause: int = 0) -> MacroActions[IntArray]:
        """Receive words on `inbox`.

        Args:
            n_words: The number of words from each sender.
            n_senders: The number of senders, who transmit one after another.
            pause: The time on `home` between two senders, in words.

        Returns:
            The decoded words in order of arrival, shape `(n_senders * n_words,)`.
        """
        code, words = self.code, np.zeros(n_senders * n_words, np.int64)
        for chunk in self._split_into_chunks(len(words)):
            # A row has a pause, usually of 0 rounds, and then the blocks of one word.
            arms, lengths = np.empty((2, len(chunk), 1 + code.n_blocks), np.int64)
            arms[:, 0], arms[:, 1:], lengths[:, 1:] = self.home, self.inbox, code.block
            lengths[:, 0] = ((chunk % n_words == 0) & (chunk > 0)) * min(pause * code.length, FOREVER)
            outcome = yield script(arms.ravel(), lengths.ravel(), Phase.COMMUNICATE)
            words[chunk] = code.decode(~self.detector.collided(outcome).reshape(arms.shape)[:, 1:])
        return words

    def wait(self, n_words: int) -> MacroActions[None]:
        """Pull `home` while other players transmit `n_words` words."""
        if n_words:
            yield hold(self.home, n_words * self.code.length, Phase.COMMUNICATE)

    def receive_in_turn(self, n_words: int, turn: int, n_turns: int, n_senders: int = 1) -> MacroActions[IntArray]:
        """Receive as one of several receivers of `send`, and wait while the others receive.

        Args:
            n_words: The number of words from each sender.
            turn: This player's index in the sender's `inboxes`.
            n_turns: The length of the sender's `inboxes`.
            n_senders: The number of senders, who transmit one after another.

        Returns:
            The decoded words in order of arrival, shape `(n_senders * n_words,)`.
        """
        yield from self.wait(turn * n_words)
        words = yield from self.receive(n_words, n_senders, (n_turns - 1) * n_words)
        yield from self.wait((n_turns - 1 - turn) * n_words)
        return words

    def _split_into_chunks(self, n_words: int) -> Iterator[IntArray]:
        size = max(1, MAX_BLOCKS_PER_ACTION // self.code.n_blocks)
        return (np.arange(start, min(start + size, n_words)) for start in range(0, n_words, size))
