"""The schedule that all players share: time slots that cycle through the arms, at a price that rises per slot."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mmab_env.support.array_types import IntArray

# A frame that starts at round t ends at FRAME_GROWTH * t, and exists only if MIN_HORIZON_RATIO * t < T.
FRAME_GROWTH, MIN_HORIZON_RATIO = 3, 7
# A termination signal in that frame is valid until round LEASE_FACTOR * t, which skips seven auctions.
LEASE_FACTOR = FRAME_GROWTH**8
FIRST_FRAME_START, REFERENCE_N_ARMS, FIRST_FRAME_EXPONENT = 200, 10, 0.9
# The angle rises by ANGLE_STEP per cycle in a frame that starts at REFERENCE_ROUNDS_PER_ARM * K.
ANGLE_STEP, REFERENCE_ROUNDS_PER_ARM, ANGLE_STEP_EXPONENT = 0.08, 100, 0.3
# The total surprisal of a slot with no reward, in the first frame and per unit of ln t after it.
SLOT_NATS, SLOT_NATS_GROWTH = 3.1, 0.35
MAX_AUCTION_FRACTION = 0.75
# Empty termination slots at the end of a frame, so that a receiver that decoded a wrong price listens at another time.
GUARD_SLOTS = 4


class Frame(NamedTuple):
    """The timing of one auction. It consists of cycles, and a cycle has one slot for each arm.

    Prices are evenly spaced in the angle `2 asin(sqrt(mean))`, the variance-stabilizing transform of a mean.

    Attributes:
        start: The first round.
        end: The first round of the next frame.
        allows_termination: Whether a termination signal, which costs about one auction, would skip at least two.
        min_angle: The angle of the first slot's price.
        angle_step: The increase of the angle per cycle.
        cycle_starts: The first round of each cycle.
        slot_lengths: The rounds per slot in each cycle.
        termination_lengths: The length of the termination pulse for an arm that was pulsed in each cycle.
    """

    n_arms: int
    start: int
    end: int
    allows_termination: bool
    min_angle: float
    angle_step: float
    cycle_starts: IntArray
    slot_lengths: IntArray
    termination_lengths: IntArray

    def get_slot_start(self, cycle: Any, arm: int) -> Any:
        """Return the first round of the arm's slot. `cycle` is an index or a slice."""
        return self.cycle_starts[cycle] + arm * self.slot_lengths[cycle]

    def get_termination_start(self, cycle: int, arm: int) -> int:
        """Count back from `end`, so that the slots for one broadcast never overlap although it spans two cycles."""
        return self.end - (arm + 1 + GUARD_SLOTS) * int(self.termination_lengths[cycle])

    def get_price(self, cycle: int, arm: int) -> float:
        return math.sin(max(self.min_angle + self.angle_step * (cycle + arm / self.n_arms), 0.0) / 2) ** 2

    def find_next_cycle(self, arm: int, now: int) -> int:
        """Return the first cycle in which the arm's slot starts at or after round `now`."""
        cycle = int(self.cycle_starts.searchsorted(now))
        return cycle - int(cycle > 0 and self.get_slot_start(cycle - 1, arm) >= now)

    def find_bid_cycle(self, arm: int, mean: float) -> int:
        """Return the first cycle in which the arm's price reaches `mean`, capped to leave time for a broadcast."""
        cycle = math.ceil((2 * math.asin(math.sqrt(mean)) - self.min_angle) / self.angle_step - arm / self.n_arms)
        return min(cycle, len(self.cycle_starts) - 2)


@lru_cache(maxsize=16)
def build_schedule(n_arms: int, horizon: int) -> tuple[Frame, ...]:
    """Return the frames of a game. Later frames are longer, with finer prices and longer slots."""
    frames = []
    start = first_start = round(FIRST_FRAME_START * (n_arms / REFERENCE_N_ARMS) ** FIRST_FRAME_EXPONENT)
    while MIN_HORIZON_RATIO * start < horizon:
        end = FRAME_GROWTH * start
        step = ANGLE_STEP * (REFERENCE_ROUNDS_PER_ARM * n_arms / start) ** ANGLE_STEP_EXPONENT
        nats = SLOT_NATS + SLOT_NATS_GROWTH * math.log(start / first_start)
        # The probability of a false termination signal is inversely proportional to the duration of its lease.
        termination_nats = max(nats, math.log(min(horizon / start, LEASE_FACTOR)))

        # Low prices need long slots, so add cycles from the highest price down while they fit.
        angles = math.pi - step * (np.arange(int(math.pi / step) - 1) + 0.5)
        rounds_per_nat = -0.5 / np.log(np.cos(angles / 2))
        fits = n_arms * np.ceil(nats * rounds_per_nat).cumsum() <= MAX_AUCTION_FRACTION * (end - start)
        lengths = np.ceil(np.outer([nats, termination_nats], rounds_per_nat[fits][::-1])).astype(np.int64)

        cycle_starts = start + n_arms * (lengths[0].cumsum() - lengths[0])
        min_angle = math.pi - step * len(cycle_starts)
        allows_termination = MIN_HORIZON_RATIO * FRAME_GROWTH * end < horizon
        frames.append(Frame(n_arms, start, end, allows_termination, min_angle, step, cycle_starts, *lengths))
        start = end
    return tuple(frames)
