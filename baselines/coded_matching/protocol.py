"""One player's protocol: initialization, and then epochs of exploration, reports and assignments."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from baselines.coded_matching.initialization import initialize_team
from baselines.coded_matching.messages import Endpoint
from baselines.steps.matchings import (
    ArmSamples,
    build_cyclic_matchings,
    select_candidate_matchings,
    select_reported_arms,
    store_reports,
)
from baselines.steps.virtual_arms import run_on_virtual_arms
from mmab_env.engine import MacroActions, PositiveCount, Protocol, stay
from mmab_env.support.array_types import FloatArray, IntArray

# The error probability of a word or a collision test is min(ERROR_SCALE / T, MAX_ERROR).
ERROR_SCALE, MAX_ERROR = 30.0, 1e-3
# The first epoch's length, as a multiple of the rounds of its reports, and its least pulls of each arm.
FIRST_EPOCH_FACTOR, MIN_FIRST_PULLS = 0.6, 32
# The factor by which an epoch multiplies the pulls of an active edge.
EPOCH_GROWTH = 6
# The quantization step, in standard errors.
QUANTIZATION_STEP = 1.5
# An edge is eliminated at a gap of sqrt(CONFIDENCE ln(T / t)) standard errors.
CONFIDENCE = 1.5
# The leader commits if the next epoch would end after this share of the horizon.
COMMIT_SHARE = 0.5


class Epoch(NamedTuple):
    """The pulls of each listed matching, and the number of quantization levels of an estimate after them."""

    pulls: int
    total_pulls: int
    n_levels: int


class CodedMatching(Protocol):
    """A leader eliminates matchings from estimates that the followers send in collision codes, without sensing.

    Knows K and T, and needs neither J nor a bound on the means. The protocol is original to this package, and
    docs/reference/matching-agents.md specifies it. Its constants were tuned on random matrices.

    Example:
        >>> import mmab_env
        >>> means = mmab_env.PlayerMeans([[0.9, 0.8, 0.0], [0.9, 0.0, 0.3]])
        >>> bool(mmab_env.simulate(CodedMatching, means=means, horizon=10**5).ended_optimal.all())
        True
    """

    behavior_version = 1

    horizon: PositiveCount

    def play(self) -> MacroActions[None]:
        error = min(ERROR_SCALE / self.horizon, MAX_ERROR)
        self.in_opening = True
        endpoint = Endpoint(*(yield from initialize_team(self, self.horizon, error)), error)
        self.in_opening = False
        # An assignment starts with the list's last index and the follower's arm in the best matching.
        self.header_radices = [endpoint.n_players * self.n_arms, self.n_arms]
        yield from self.run_follower(endpoint) if endpoint.rank else self.run_leader(endpoint)

    def generate_epochs(self, endpoint: Endpoint) -> Iterator[Epoch]:
        report_rounds = endpoint.count_rounds([count_levels(MIN_FIRST_PULLS)] * self.n_arms)
        pulls = total_pulls = max(math.ceil(FIRST_EPOCH_FACTOR * report_rounds / self.n_arms), MIN_FIRST_PULLS)
        while True:
            yield Epoch(pulls, total_pulls, count_levels(total_pulls))
            pulls = (EPOCH_GROWTH - 1) * total_pulls
            total_pulls += pulls

    def run_leader(self, endpoint: Endpoint) -> MacroActions[None]:
        shape, ranks = (endpoint.n_players, self.n_arms), np.arange(endpoint.n_players)
        samples, matchings = ArmSamples(self.n_arms), build_cyclic_matchings(self.n_arms, endpoint.n_players)
        means, pulls, active = np.zeros(shape), np.zeros(shape), np.ones(shape, bool)
        for epoch in self.generate_epochs(endpoint):
            yield from samples.explore(matchings[:, 0], epoch.pulls)
            np.add.at(pulls, (ranks, matchings), epoch.pulls)
            radices = [epoch.n_levels] * min(len(matchings), self.n_arms)
            levels = yield from run_on_virtual_arms(self, endpoint.receive_from_followers(radices))
            store_reports(means, matchings, dequantize_means(levels, epoch.n_levels))
            means[0] = samples.means

            variances = estimate_variances(means, pulls, epoch.n_levels)
            z_score = math.sqrt(CONFIDENCE * math.log(max(self.horizon / self.round, 1)))
            matchings = select_candidate_matchings(means, active, partial(compute_tolerance, variances, z_score))
            if self.round + len(matchings) * (EPOCH_GROWTH - 1) * epoch.total_pulls > COMMIT_SHARE * self.horizon:
                matchings = matchings[:1]
            yield from run_on_virtual_arms(self, self.send_matchings(endpoint, matchings))
            if len(matchings) == 1:
                yield stay(matchings[0, 0])

    def run_follower(self, endpoint: Endpoint) -> MacroActions[None]:
        samples = ArmSamples(self.n_arms)
        arms = build_cyclic_matchings(self.n_arms, endpoint.n_players)[:, endpoint.rank]
        for epoch in self.generate_epochs(endpoint):
            yield from samples.explore(arms, epoch.pulls)
            levels = quantize_means(samples.means[select_reported_arms(arms, self.n_arms)], epoch.n_levels)
            yield from run_on_virtual_arms(self, endpoint.send_to_leader(levels, [epoch.n_levels] * len(levels)))
            arms = yield from run_on_virtual_arms(self, self.receive_arms(endpoint))
            if len(arms) == 1:
                yield stay(arms[0])

    def send_matchings(self, endpoint: Endpoint, matchings: IntArray) -> MacroActions[None]:
        """Send all headers first, since the list's length determines each follower's turn for the rest."""
        last_index, follower_arms = len(matchings) - 1, matchings.T[1:]
        yield from endpoint.send_to_followers(np.insert(follower_arms[:, :1], 0, last_index, 1), self.header_radices)
        yield from endpoint.send_to_followers(follower_arms[:, 1:], [self.n_arms] * last_index)

    def receive_arms(self, endpoint: Endpoint) -> MacroActions[IntArray]:
        last_index, best_arm = yield from endpoint.receive_from_leader(self.header_radices)
        other_arms = yield from endpoint.receive_from_leader([self.n_arms] * last_index)
        return np.insert(other_arms, 0, best_arm)


def count_levels(pulls: int) -> int:
    """The angle of `mean = sin(angle / 2)^2` lies from 0 to pi, and has standard error `1 / sqrt(pulls)`."""
    return math.ceil(math.pi * math.sqrt(pulls) / QUANTIZATION_STEP)


def quantize_means(means: FloatArray, n_levels: int) -> IntArray:
    return np.minimum(np.arccos(1 - 2 * means) / math.pi * n_levels, n_levels - 1).astype(np.int64)


def dequantize_means(levels: IntArray, n_levels: int) -> FloatArray:
    return (1 - np.cos((levels + 0.5) * math.pi / n_levels)) / 2


def estimate_variances(means: FloatArray, pulls: FloatArray, n_levels: int) -> FloatArray:
    """Return the variance of each estimate, from sampling and quantization. It is positive at a mean of 0 or 1."""
    return (means * (1 - means) + 1 / pulls) * (1 / pulls + (math.pi / n_levels) ** 2 / 12)


def compute_tolerance(variances: FloatArray, z_score: float, best: IntArray, candidate: IntArray) -> float:
    """Return `z_score` standard errors of the gap between two matchings, to which common edges add nothing."""
    ranks = (best != candidate).nonzero()[0]
    return z_score * math.sqrt(variances[ranks, best[ranks]].sum() + variances[ranks, candidate[ranks]].sum())
