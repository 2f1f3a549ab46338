"""SIC-MMAB, with and without collision sensing."""

import math
from typing import Annotated

import numpy as np

from baselines.steps.counting import sit_and_count
from baselines.steps.detection import Detector
from baselines.steps.elimination import explore, judge
from baselines.steps.signalling import Link, make_fixed_block_code
from mmab_env.engine import Bounds, MacroActions, Mean, Positive, PositiveCount, Protocol, stay
from mmab_env.support.array_types import IntArray


class SicMMAB(Protocol):
    """SIC-MMAB: Boursier and Perchet, "Synchronisation Involves Communication", NeurIPS 2019.

    Knows K and T, and senses collisions. Players orthogonalize, count each other, and then alternate between
    exploring and sending every count to every other player, with one collision for each 1 bit.

    The defaults follow the authors' code, in which the lowest ranks commit first. Departures: the last active player
    spends no round on an empty exchange; a player that acquired no arm uses its last one; a count of players above K
    is capped at K.

    Args:
        seating_rounds: The length of musical chairs. The default is `ceil(e K ln T) + 1`.
        first_phase: The first value of p. Phase p has `2^p` pulls per arm and player. The default is
            `ceil(log2 J) + 1`.
        confidence: The radius after N pulls is `sqrt(confidence ln T / N)`.
    """

    behavior_version = 1
    feedback = "collision"
    without_sensing = "sic-mmab-adapted"

    horizon: PositiveCount
    seating_rounds: PositiveCount | None = None
    first_phase: Annotated[int, Bounds(0, 40)] | None = None
    confidence: Positive = 2.0

    def make_detector(self) -> Detector:
        return Detector(sensing=True)

    def compute_orthogonalization_rounds(self) -> int:
        return math.ceil(math.e * self.n_arms * math.log(self.horizon)) + 1

    def play(self) -> MacroActions[None]:
        detector, arms = self.make_detector(), np.arange(self.n_arms)
        self.in_opening = True
        rounds = self.seating_rounds or self.compute_orthogonalization_rounds()
        _, n_active, rank = yield from sit_and_count(self.n_arms, detector, rounds)
        self.in_opening = False

        phase = math.ceil(math.log2(n_active)) + 1 if self.first_phase is None else self.first_phase
        successes, pulls = np.zeros(self.n_arms, np.int64), 0
        while True:
            counts = yield from explore(arms, rank, 2**phase)
            successes += yield from exchange_counts(counts, phase + 1, arms[:n_active], rank, detector)
            pulls += n_active * 2**phase
            radius = math.sqrt(self.confidence * math.log(self.horizon) / pulls)
            accepted, rejected = judge(successes / pulls, radius, n_active)
            queue = arms[accepted]
            if rank < len(queue):
                yield stay(queue[rank])
            undecided = ~(accepted | rejected)
            arms, successes = arms[undecided], successes[undecided]
            n_active, rank, phase = n_active - len(queue), rank - len(queue), phase + 1


class SicMMABAdapted(SicMMAB):
    """Adapted SIC-MMAB: the same protocol without collision sensing, from the same paper.

    Knows K, T and `mu_min`. Each collision test becomes a block of `ceil(ln T / mu_min)` rounds, read as a collision
    if it has no reward, and musical chairs lasts K blocks. The other parameters and the departures are those of
    `sic-mmab`.

    Args:
        mu_min: A lower bound on every mean. A value below 1 / T is raised to 1 / T.
    """

    behavior_version = 1
    feedback = "reward"

    mu_min: Mean

    def make_detector(self) -> Detector:
        return Detector.from_rewards(self.horizon, self.mu_min)

    def compute_orthogonalization_rounds(self) -> int:
        return self.n_arms * self.make_detector().block


def exchange_counts(
    counts: IntArray, bits: int, player_arms: IntArray, rank: int, detector: Detector
) -> MacroActions[IntArray]:
    """Let each player in turn send its counts to every other player. Return the sum over all players."""
    own_arm = player_arms[rank]
    link = Link(make_fixed_block_code(bits, detector.block), own_arm, own_arm, detector)
    n_others, reports = len(player_arms) - 1, [counts]
    if rank > 0:
        reports.append((yield from link.receive_in_turn(len(counts), rank - 1, n_others, n_senders=rank)))
    yield from link.send(counts, player_arms[player_arms != own_arm])
    if rank < n_others:
        reports.append((yield from link.receive_in_turn(len(counts), rank, n_others, n_senders=n_others - rank)))
    return np.concatenate(reports).reshape(-1, len(counts)).sum(axis=0)
