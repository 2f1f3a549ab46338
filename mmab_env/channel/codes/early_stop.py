"""A variable-length code: both players send parities of their messages until both can decode.

A reward proves that the other player was on the other arm, and so gives one linear equation in its message.
Once the equations have full rank the message is certain. Errors happen only at the deadline.

Data segments alternate with acknowledgements, in which a player that has decoded pulls its own arm and one that has
not pulls the other's. A reward after decoding thus proves that both have decoded, and the player stops on its own arm.
The other may get no reward and stop at a later acknowledgement. The exchange lasts until both have stopped.
"""

import math

import numpy as np

from mmab_env.channel.codes.exchange import Talk, Turn, TwoWayCode, find_two_best_arms
from mmab_env.channel.codes.masked import sample_mask, sample_shared_draws
from mmab_env.jit import kernel
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray

PARITY_STREAM = 2

# Random equations reach full rank after this many more than there are unknowns, on average.
MEAN_EXTRA_EQUATIONS = 1.61
# Scales the length of the data segments after the first. Tuned by simulation.
SEGMENT_SCALE = 0.6


class EarlyStopCode(TwoWayCode):
    name = "early-stop"

    def __init__(self, bits: int, means: FloatArray, error: float) -> None:
        self._arms = find_two_best_arms(means)
        mean = float(means[self._arms].mean())
        # A round excludes a competing message if its parity differs, there is no collision, and the arm draws 1.
        log_survival = math.log1p(-mean / 4)
        self._data_rounds = max(1, math.ceil(math.log(error / (2**bits - 1)) / log_survival))
        # The first acknowledgement follows the expected number of rounds to full rank.
        self._first_segment_rounds = min(self._data_rounds, round((bits + MEAN_EXTRA_EQUATIONS) * 2 / mean))
        self._segment_rounds = math.ceil(math.sqrt(bits + MEAN_EXTRA_EQUATIONS) * SEGMENT_SCALE / mean)
        self._ack_rounds = max(1, round(1 / mean))
        n_acks = math.ceil((self._data_rounds - self._first_segment_rounds) / self._segment_rounds)
        self.bits, self.length = bits, self._data_rounds + n_acks * self._ack_rounds
        self.error = (2**bits - 1) * math.exp(self._data_rounds * log_survival)
        self.n_blocks = max(self._first_segment_rounds, self._segment_rounds, self._ack_rounds)
        self.decoding_steps = self._data_rounds + bits * bits

    def talk(self, side: int, messages: IntArray, keys: IntArray) -> Talk:
        own_arm, other_arm = self._arms[side], self._arms[1 - side]
        equations = np.zeros((len(messages), self.bits), np.int64)
        active = np.ones(len(messages), np.bool_)
        sent_rounds = 0
        while True:
            count = min(
                self._segment_rounds if sent_rounds else self._first_segment_rounds, self._data_rounds - sent_rounds
            )
            columns = sample_shared_draws(keys, PARITY_STREAM, sent_rounds, count, self.bits)
            on_second = (np.bitwise_count(columns & messages[:, None]) & 1) ^ sample_mask(
                keys, side, sent_rounds, count
            )
            rewards = yield Turn(np.where(active[:, None], self._arms[on_second], own_arm), 1, active)
            parities = 1 ^ on_second ^ sample_mask(keys, 1 - side, sent_rounds, count)
            _add_equations(equations, columns << 1 | parities, (rewards > 0) & active[:, None])
            sent_rounds += count
            if sent_rounds == self._data_rounds:
                break
            decoded = equations.all(axis=1)
            rewards = yield Turn(np.where(decoded, own_arm, other_arm)[:, None], self._ack_rounds, active)
            active = active & ~(decoded & (rewards[:, 0] > 0))
            if not active.any():
                break
        return _solve_equations(equations)


@kernel
def _add_equations(equations: IntArray, new_equations: IntArray, valid: BoolArray) -> None:
    """Add equations to each row's triangular system. Bit 0 is the parity, and entry b leads with bit b + 1."""
    for row in range(len(equations)):
        for column in range(new_equations.shape[1]):
            equation = new_equations[row, column] * valid[row, column]
            bit = equations.shape[1]
            while equation > 1:
                if equation >> bit:
                    if not equations[row, bit - 1]:
                        equations[row, bit - 1] = equation
                    equation ^= equations[row, bit - 1]
                bit -= 1


def _solve_equations(equations: IntArray) -> IntArray:
    messages = np.zeros(len(equations), np.int64)
    for bit, equation in enumerate(equations.T):
        messages |= ((np.bitwise_count(equation >> 1 & messages) ^ equation) & 1) << bit
    return messages
