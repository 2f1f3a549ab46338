"""BEACON: batched exploration of matchings by upper confidence bounds, with collision sensing."""

import math

import numpy as np

from baselines.m_etc_elim import SENSING, make_sensing_link
from baselines.steps.counting import build_hopping_sequence, decode_count_and_rank
from baselines.steps.elimination import explore
from mmab_env.engine import (
    FIRST_COLLISION,
    FOREVER,
    MacroActions,
    Phase,
    PositiveCount,
    Protocol,
    Stop,
    hold,
    script,
    stay,
)
from mmab_env.game.optimum import find_optimal_matching
from mmab_env.support.array_types import IntArray

# For J <= K, an attempt acquires an arm with probability at least 1 / eK, so all fail with at most exp(-30).
MAX_ATTEMPTS_PER_ARM = math.ceil(30 * math.e)


class Beacon(Protocol):
    """BEACON: Shi, Xiong, Shen and Yang, NeurIPS 2021, for the sum of rewards.

    "Heterogeneous Multi-player Multi-armed Bandits: Closing the Gap and Generalization". Knows K, and senses
    collisions. An edge with n pulls has the counter `p = floor(log2 n)`, and its estimate uses the first `2^p`. When a
    counter rises, the follower sends the change of its quantized estimate. The leader assigns the matching of largest
    upper confidence bounds, and ends the batch after `2^p` rounds, for the least p of the matching.

    Departures: orthogonalization is that of the authors' code, which allows J = K; a difference is sent in Elias's
    gamma code; a request for a report includes the leader's arm; a follower's pulls before its stop signal count as
    samples; a player commits to an arm if orthogonalization or the batches go on for longer than a team of J <= K
    `beacon` players allows; arms and estimates that other agents' collisions corrupted are clamped to their ranges.

    Args:
        initial_pulls: The pulls of each arm before the first batch, rounded down to a power of 2. The authors' code
            uses 300.
    """

    behavior_version = 1
    feedback = "collision"
    without_sensing = "coded-matching"

    initial_pulls: PositiveCount = 1

    def play(self) -> MacroActions[None]:
        self.in_opening = True
        arm = yield from self.acquire_arm()
        outcome = yield script(build_hopping_sequence(self.n_arms, arm), 1, Phase.SYNCHRONISE)
        n_players, rank = decode_count_and_rank(SENSING.collided(outcome), arm)
        self.in_opening = False

        self.arm_bits = max((self.n_arms - 1).bit_length(), 1)
        self.pulls = np.full(self.n_arms, 1 << compute_counter(self.initial_pulls))
        self.successes = yield from explore(np.arange(self.n_arms), rank, self.pulls.item(0))
        self.estimates = self.successes / self.pulls
        yield from self.run_follower(n_players, rank) if rank else self.run_leader(n_players)

    def acquire_arm(self) -> MacroActions[int]:
        """Alternate one round of musical chairs with K rounds in which a player with no arm pulls every arm."""
        arm, is_acquired = 0, False
        for _ in range(MAX_ATTEMPTS_PER_ARM * self.n_arms):
            arm = arm if is_acquired else int(self.rng.integers(self.n_arms))
            is_acquired |= not (yield hold(arm, 1, Phase.SYNCHRONISE)).collisions[0]
            if not is_acquired:
                yield script(range(self.n_arms), 1, Phase.SYNCHRONISE)
            elif not (yield hold(arm, self.n_arms, Phase.SYNCHRONISE)).collisions[0]:
                return arm
        yield stay(self.n_arms if self.allow_idle and not is_acquired else arm, Phase.SYNCHRONISE)
        return arm

    def run_leader(self, n_players: int) -> MacroActions[None]:
        ranks = matching = np.arange(n_players)
        pulls, means = np.tile(self.pulls, (n_players, 1)), np.zeros((n_players, self.n_arms))
        counters = np.full(pulls.shape, -1)
        while True:
            previous_counters, counters = counters, np.frexp(pulls)[1] - 1
            link = make_sensing_link(1 + self.arm_bits, matching[0])
            has_risen = counters > previous_counters
            for rank in has_risen[1:].any(axis=1).nonzero()[0] + 1:
                yield from link.send([1 << self.arm_bits | matching[0]], [matching[rank]])
                for arm in has_risen[rank].nonzero()[0]:
                    bits = count_estimate_bits(counters[rank, arm])
                    difference = yield from receive_difference(matching[0], bits)
                    means[rank, arm] = min(max(means[rank, arm] + difference / 2**bits, 0), 1)
            means[0] = self.estimates

            bounds = means + np.sqrt(3 * math.log(self.round) / 2.0 ** (counters + 1))
            inboxes, matching = matching, find_optimal_matching(bounds, allow_idle=False)
            # The leading 1 of each word is its start signal.
            collisions = link.code.encode(1 << self.arm_bits | matching[1:])
            yield script(np.where(collisions, inboxes[1:, None], inboxes[0]).ravel(), 1, Phase.COMMUNICATE)

            batch_rounds = 1 << int(counters[ranks, matching].min())
            yield from self.sample_arm(matching[0], batch_rounds, Stop())
            yield script(matching[1:], 1, Phase.COMMUNICATE)
            pulls[ranks, matching] += batch_rounds + np.maximum(ranks - 1, 0)

    def run_follower(self, n_players: int, rank: int) -> MacroActions[None]:
        arm, reported_means = rank, np.zeros(self.n_arms)
        due_arms, batch_count = list(range(self.n_arms)), 0
        # Each batch of a leader raises a counter, which bounds their number.
        while batch_count <= n_players * self.n_arms * self.round.bit_length():
            if due_arms:
                leader_arm = yield from self.receive_arm(arm, 0)
                for due_arm in due_arms:
                    n_levels = 1 << count_estimate_bits(compute_counter(self.pulls[due_arm]))
                    level = math.ceil(self.estimates[due_arm] * n_levels)
                    yield from send_difference(level - int(reported_means[due_arm] * n_levels), arm, leader_arm)
                    reported_means[due_arm] = level / n_levels
            arm = yield from self.receive_arm(arm, (n_players - 1 - rank) * (1 + self.arm_bits))
            counter = compute_counter(self.pulls[arm])
            yield from self.sample_arm(arm, FOREVER, FIRST_COLLISION)
            due_arms, batch_count = [arm] * (compute_counter(self.pulls[arm]) > counter), batch_count + 1
        yield stay(arm)

    def receive_arm(self, own_arm: int, trailing_rounds: int) -> MacroActions[int]:
        """Wait for the start signal, receive an arm, and wait `trailing_rounds` for the followers of higher rank."""
        yield hold(own_arm, FOREVER, Phase.COMMUNICATE, FIRST_COLLISION)
        outcome = yield script([own_arm] * (self.arm_bits + trailing_rounds), 1, Phase.COMMUNICATE)
        return min(decode_bits(outcome.collisions[: self.arm_bits]), self.n_arms - 1)

    def sample_arm(self, arm: int, rounds: int, until: Stop) -> MacroActions[None]:
        """Pull `arm`, and update its estimate whenever its pulls reach a power of 2. A final collision is no sample."""
        while rounds:
            next_power = 2 << compute_counter(self.pulls[arm])
            outcome = yield hold(arm, min(rounds, next_power - self.pulls[arm]), Phase.EXPLORE, until)
            self.successes[arm] += outcome.reward
            self.pulls[arm] += outcome.rounds - outcome.stopped
            if self.pulls[arm] == next_power:
                self.estimates[arm] = self.successes[arm] / next_power
            rounds = 0 if outcome.stopped else rounds - outcome.rounds


def compute_counter(pulls: int) -> int:
    return int(pulls).bit_length() - 1


def count_estimate_bits(counter: int) -> int:
    return math.ceil(1 + counter / 2)


def decode_bits(bits: IntArray) -> int:
    """Return the integer with these binary digits, most significant first."""
    return sum(bit << position for position, bit in enumerate(reversed(bits.tolist())))


def send_difference(difference: int, own_arm: int, leader_arm: int) -> MacroActions[None]:
    """Map 0, 1, -1, 2, ... to 1, 2, 3, 4, ..., and send that integer after a 0 for each digit beyond its first."""
    digits = f"{2 * abs(difference) + (difference <= 0):b}"
    codeword = digits.zfill(2 * len(digits) - 1)
    yield script([leader_arm if digit == "1" else own_arm for digit in codeword], 1, Phase.COMMUNICATE)


def receive_difference(own_arm: int, bits: int) -> MacroActions[int]:
    """Receive a difference of `send_difference` whose magnitude is at most `2^bits`."""
    digit_count = (yield hold(own_arm, bits + 2, Phase.COMMUNICATE, FIRST_COLLISION)).rounds - 1
    outcome = yield script([own_arm] * digit_count, 1, Phase.COMMUNICATE)
    magnitude, is_negative = divmod(1 << digit_count | decode_bits(outcome.collisions), 2)
    return -magnitude if is_negative else magnitude
