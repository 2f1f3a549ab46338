"""Collision detection, from the collision flag or from rewards alone."""

import math
from typing import NamedTuple, Self

from baselines.steps.round_counts import ceil_rounds, clamp_to_inverse_horizon
from mmab_env.engine import FIRST_CLEAR, FIRST_REWARD, Outcome, Stop
from mmab_env.support.array_types import BoolArray


class Detector(NamedTuple):
    """A collision test that takes one block of rounds.

    Args:
        sensing: Read the collision flag. If false, a block with no reward counts as a collision.
        block: The number of rounds in one test.

    Example:
        >>> Detector.from_rewards(horizon=10**6, mu_min=0.5)
        Detector(sensing=False, block=28)
    """

    sensing: bool
    block: int = 1

    @classmethod
    def from_rewards(cls, horizon: int, mu_min: float) -> Self:
        """Build a test whose false-positive probability is at most `1 / horizon` on means of at least `mu_min`."""
        return cls(False, ceil_rounds(math.log(horizon) / clamp_to_inverse_horizon(horizon, mu_min)))

    @property
    def until_alone(self) -> Stop:
        """The termination condition for the first round that shows the player to be alone on its arm."""
        return FIRST_CLEAR if self.sensing else FIRST_REWARD

    def collided(self, outcome: Outcome) -> BoolArray:
        """Return the test's result for each entry of a `script` of blocks, with shape `(n_entries,)`."""
        return outcome.collisions > 0 if self.sensing else outcome.rewards == 0
