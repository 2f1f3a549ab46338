"""The interface of the codes with which two players exchange messages, and time division of a one-way code."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mmab_env.channel.codes.one_way import OneWayCode
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray


class Turn(NamedTuple):
    """The arms that one side pulls before it next observes rewards, in each of n exchanges.

    All sides must yield the same shape of `arms` and the same `block`.

    Attributes:
        arms: Shape (n, blocks). Each arm is repeated for `block` rounds.
        block: The number of rounds in a block.
        busy: Shape (n,), or one value for all: whether this side is still active in the exchange. An exchange in
            which no side is active plays no rounds, and gets rewards of 0.
    """

    arms: IntArray
    block: int
    busy: BoolArray | bool = True


# Yields turns, receives the total reward of each block, and returns the decoded messages.
Talk = Generator[Turn, IntArray, IntArray]


class TwoWayCode(ABC):
    """A code with which two players, on sides 0 and 1, each send the other a message.

    A subclass sets `bits`, `length` and `error`, and implements `talk`. The other attributes have defaults.

    Attributes:
        name: The label in results.
        bits: The size of each message.
        length: The maximum number of rounds of an exchange.
        error: An upper bound on the error probability in either direction, for uniform messages and keys.
        n_players: The number of sides. If it is above 2, each side sends its one message to all the others, and
            `error` bounds the probability that a side decodes any message wrongly.
        decoding_steps: The maximum number of operations to decode one message, which limits an experiment's size.
        exchanges_per_key: The number of consecutive exchanges of an experiment that share a key.
        feedback: Whether a side's arms depend on its rewards.
        fixed_length: Whether every exchange lasts exactly `length` rounds.
        simultaneous: Whether both sides send at once, instead of in turns.
    """

    name = "custom"
    bits: int
    length: int
    error: float
    n_players = 2
    decoding_steps = 0
    exchanges_per_key = 1
    # These three select the class of `regret_lower_bound`. The defaults select the bound for all protocols.
    feedback = True
    fixed_length = False
    simultaneous = True

    @cached_property
    def n_blocks(self) -> int:
        """The maximum number of blocks in one turn, which sets the batch size. By default `length`."""
        return self.length

    @abstractmethod
    def talk(self, side: int, messages: IntArray, keys: IntArray) -> Talk:
        """Play one side of n exchanges at once, as a generator.

        Each `yield` of a `Turn` evaluates to this side's total reward in each block, with the shape of `Turn.arms`.
        A side that returns before the other stays on its last arm.

        Args:
            side: From 0 to `n_players - 1`.
            messages: This side's messages, integers below `2**bits`, with shape (n,).
            keys: Random integers that all sides share, with shape (n,). A key selects the exchange's codebook.

        Returns:
            A generator that returns the other side's decoded messages, with shape (n,). With more than two
            players the shape is (n_players - 1, n), in the order of the senders' sides.
        """


def find_two_best_arms(means: FloatArray) -> IntArray:
    return np.argsort(-means, kind="stable")[:2]


class TimeDivisionCode(TwoWayCode):
    """A one-way code, used once in each direction. The receiver has the best arm and the sender the second best."""

    feedback = False
    fixed_length = True
    simultaneous = False

    def __init__(self, name: str, code: OneWayCode, means: FloatArray) -> None:
        self.name, self._code, self.block = name, code, code.block
        self._receiver_arm, self._sender_arm = find_two_best_arms(means)
        self.bits, self.length, self.error = code.bits, 2 * code.length, code.error(means[self._receiver_arm])
        self.n_blocks = self.decoding_steps = code.n_blocks

    def talk(self, side: int, messages: IntArray, keys: IntArray) -> Talk:
        codewords = np.where(self._code.encode(messages), self._receiver_arm, self._sender_arm)
        arms = [codewords, np.full_like(codewords, self._receiver_arm)]
        first_rewards = yield Turn(arms[side], self.block)
        second_rewards = yield Turn(arms[1 - side], self.block)
        return self._code.decode(first_rewards if side else second_rewards)
