"""Musical Chairs: explore at random, estimate the number of players, and commit to a free arm."""

import math
from typing import ClassVar

import numpy as np

from baselines.steps.round_counts import ceil_rounds, require_horizon
from baselines.steps.seating import settle
from mmab_env.engine import FIRST_CLEAR, MacroActions, Mean, Phase, PositiveCount, Protocol, Risk, at_random

# Avoids a division by zero. It gives more rounds than any game has.
MIN_SQUARED_GAP = 1e-30


class MusicalChairs(Protocol):
    """Musical Chairs: Rosenski, Shamir and Szlak, "Multi-Player Bandits - a Musical Chairs Approach", ICML 2016.

    Knows K and senses collisions. It pulls random arms, estimates J from its collision rate, and commits to the first
    of its J best arms that it finds free.

    Departure: an arm with no collision-free sample gets a mean of 0.

    Args:
        gap: A lower bound on the difference between the J-th largest mean and the next. With 0, exploration never ends.
        delta: The error probability. The default is 1 / T.
        exploration_rounds: The length of random exploration; the paper's experiments use 3,000. The default is that
            of its theorem, `max(16 K ln(4 K^2 / delta) / gap^2, 50 K^2 ln(4 / delta))`, for which the agent must
            know `gap`, and T unless `delta` is given.
    """

    behavior_version = 1
    feedback = "collision"
    without_sensing = "lugosi-mehrabian-1"
    replaces: ClassVar = {"exploration_rounds": ("horizon", "gap"), "delta": ("horizon",)}

    horizon: PositiveCount | None = None
    gap: Mean = 0.0
    delta: Risk | None = None
    exploration_rounds: PositiveCount | None = None

    def __post_init__(self) -> None:
        self.rounds = self.exploration_rounds or self.compute_default_rounds()

    def compute_default_rounds(self) -> int:
        delta = self.delta or 1 / require_horizon(self.horizon, "the parameter exploration_rounds or delta")
        ranking_rounds = 16 * self.n_arms * math.log(4 * self.n_arms**2 / delta) / max(self.gap**2, MIN_SQUARED_GAP)
        return ceil_rounds(max(ranking_rounds, 50 * self.n_arms**2 * math.log(4 / delta)))

    def play(self) -> MacroActions[None]:
        self.in_opening = True
        sample = yield at_random(range(self.n_arms), self.rounds, Phase.EXPLORE)
        means = sample.rewards / np.maximum(sample.pulls - sample.collisions, 1)
        n_players = estimate_player_count(self.n_arms, 1 - sample.collisions.sum() / sample.rounds)
        yield from settle(self, np.argsort(-means, kind="stable")[:n_players], FIRST_CLEAR)


def estimate_player_count(n_arms: int, collision_free_rate: float) -> int:
    """Solve `collision_free_rate = (1 - 1/K)^(J - 1)` for J, capped at K."""
    if n_arms == 1 or collision_free_rate == 0:
        return n_arms
    return min(n_arms, round(math.log(collision_free_rate) / math.log(1 - 1 / n_arms)) + 1)
