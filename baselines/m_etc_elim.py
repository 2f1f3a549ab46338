"""M-ETC-Elim: elimination of matchings, with collision sensing."""

import itertools
import math
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from baselines.steps.counting import sit_and_count
from baselines.steps.detection import Detector
from baselines.steps.leader import receive_means, send_means
from baselines.steps.matchings import (
    ArmSamples,
    build_cyclic_matchings,
    select_candidate_matchings,
    select_reported_arms,
    store_reports,
)
from baselines.steps.round_counts import require_horizon
from baselines.steps.signalling import Link, make_fixed_block_code
from mmab_env.engine import Bounds, MacroActions, PositiveCount, Protocol, stay

SENSING = Detector(sensing=True)
# The quantization error as a share of the confidence radius.
QUANTIZATION_SHARE = 0.1


class Epoch(NamedTuple):
    """The pulls of each listed matching, the confidence radius after them, and the bits of one estimate."""

    pulls: int
    radius: float
    report_bits: int


class METCElim(Protocol):
    """M-ETC-Elim: Boursier, Kaufmann, Mehrabian and Perchet, AISTATS 2020, with c = 1 as in their experiments.

    "A Practical Algorithm for Multiplayer Bandits when Arm Means Vary Among Players". Knows K and T, and senses
    collisions. In epoch p the players pull each matching of a list `2^p` times. The followers report their estimates,
    and the leader eliminates edges and sends a list that covers the others. A list of one is played to the end.

    Departures: counting takes 2K rounds instead of 2K - 2; matchings use only active edges; a follower sends at most K
    estimates, which are decoded to the middle of their interval; its arm for the next exchange is the first of its
    list, and is not sent twice; a player that acquired no arm uses its last one; counts and arms that other agents'
    collisions corrupted are clamped to their ranges.

    Args:
        first_epoch: The first value of p.
    """

    behavior_version = 1
    feedback = "collision"
    without_sensing = "coded-matching"

    horizon: PositiveCount
    first_epoch: Annotated[int, Bounds(0, 40)] = 1

    def play(self) -> MacroActions[None]:
        self.horizon = require_horizon(self.horizon)
        self.in_opening = True
        n_players, rank = yield from self.count_players()
        self.in_opening = False
        self.arm_bits, self.count_bits = (self.n_arms - 1).bit_length(), (n_players * self.n_arms - 1).bit_length()
        yield from self.run_follower(n_players, rank) if rank else self.run_leader(n_players)

    def count_players(self) -> MacroActions[tuple[int, int]]:
        """Return the number of players and this player's rank."""
        rounds = math.ceil(self.n_arms * math.log(self.n_arms**2 * self.horizon))
        _, n_players, rank = yield from sit_and_count(self.n_arms, SENSING, rounds)
        return n_players, rank

    def generate_epochs(self, n_players: int) -> Iterator[Epoch]:
        total_pulls = 0
        for epoch in itertools.count(self.first_epoch):
            total_pulls += 2**epoch
            radius = math.sqrt(math.log(n_players**2 * self.n_arms * self.horizon) / (2 * total_pulls))
            yield Epoch(2**epoch, radius, math.ceil(-math.log2(QUANTIZATION_SHARE * radius)))

    def run_leader(self, n_players: int) -> MacroActions[None]:
        samples, matchings = ArmSamples(self.n_arms), build_cyclic_matchings(self.n_arms, n_players)
        means, active = np.zeros((n_players, self.n_arms)), np.ones((n_players, self.n_arms), bool)
        for epoch in self.generate_epochs(n_players):
            yield from samples.explore(matchings[:, 0], epoch.pulls)
            own_arm, *follower_arms = matchings[0]
            link, report_count = make_sensing_link(epoch.report_bits, own_arm), min(len(matchings), self.n_arms)
            store_reports(means, matchings, (yield from receive_means(link, report_count, n_players - 1)))
            means[0] = samples.means

            max_gap = 2 * (1 + QUANTIZATION_SHARE) * n_players * epoch.radius
            matchings = select_candidate_matchings(means, active, lambda *_, max_gap=max_gap: max_gap)
            yield from make_sensing_link(self.count_bits, own_arm).send([len(matchings) - 1], follower_arms)
            link = make_sensing_link(self.arm_bits, own_arm)
            for rank, inbox in enumerate(follower_arms, 1):
                yield from link.send([matchings[0, 0], *matchings[:, rank]], [inbox])
            if len(matchings) == 1:
                yield stay(matchings[0, 0])

    def run_follower(self, n_players: int, rank: int) -> MacroActions[None]:
        samples, arms = ArmSamples(self.n_arms), build_cyclic_matchings(self.n_arms, n_players)[:, rank]
        leader_arm, turn = np.array([0]), (rank - 1, n_players - 1)
        for epoch in self.generate_epochs(n_players):
            yield from samples.explore(arms, epoch.pulls)
            report = samples.means[select_reported_arms(arms, self.n_arms)]
            yield from send_means(make_sensing_link(epoch.report_bits, arms[0]), report, leader_arm, *turn)

            (last_index,) = yield from make_sensing_link(self.count_bits, arms[0]).receive_in_turn(1, *turn)
            words = yield from make_sensing_link(self.arm_bits, arms[0]).receive_in_turn(last_index + 2, *turn)
            leader_arm, arms = np.split(np.minimum(words, self.n_arms - 1), [1])
            if len(arms) == 1:
                yield stay(arms[0])


def make_sensing_link(bits: int, arm: int) -> Link:
    """Return the endpoint of a player on `arm`, for words of at least one bit with one round for each."""
    return Link(make_fixed_block_code(max(bits, 1), 1), arm, arm, SENSING)
