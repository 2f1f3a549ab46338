"""SIC-MMAB2: players signal decisions, not statistics, by lowering an arm's reward rate."""

import math

import numpy as np

from baselines.steps.counting import sit_and_count
from baselines.steps.detection import Detector
from baselines.steps.elimination import explore, judge
from baselines.steps.round_counts import ceil_rounds, clamp_to_inverse_horizon, require_horizon
from baselines.steps.seating import make_first_reward_stop, take_seat
from mmab_env.engine import MacroActions, Mean, Phase, Positive, PositiveCount, Protocol, Risk, hop, script, stay
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray

ROUNDS_PER_ACTION = 1 << 13


class SicMMAB2(Protocol):
    """SIC-MMAB2: Boursier and Perchet, "Synchronisation Involves Communication", NeurIPS 2019, appendix.

    Knows K, T and `mu_min`. Each player accepts and rejects arms on its own samples. It declares a rejected arm by
    pulling it in half of the rounds, and an accepted arm by committing to it. The others detect the changed rate.

    Reconstructed from Trinh and Combes's code, without the paper's appendix. Unlike in that code, a signaling block
    has T0 samples of each undecided arm, occupants are counted once, and players share no variables. A player that
    false signals leave with no undecided arm, or with a count of active players below 1, commits to an arm.

    Args:
        mu_min: A lower bound on every mean. A value below 1 / T is raised to 1 / T.
        sampling: Phase p has `2^p T0` samples per arm, with `T0 = ceil(sampling ln T / mu_min)`. With the paper's
            2400, the first phase often exceeds the horizon.
        confidence: The radius after n samples is `sqrt(confidence ln T / n)`.
        threshold: The relative change of an arm's reward rate that counts as a signal.
        block_rounds: A fixed length for a signaling block, rounded up to a multiple of the number of undecided arms.
    """

    behavior_version = 1

    horizon: PositiveCount
    mu_min: Mean
    sampling: Positive = 2400.0
    confidence: Positive = 4.5
    threshold: Risk = 0.25
    block_rounds: PositiveCount | None = None

    def play(self) -> MacroActions[None]:
        horizon = require_horizon(self.horizon)
        detector = Detector.from_rewards(horizon, self.mu_min)
        self.in_opening = True
        offset, n_active, _ = yield from sit_and_count(self.n_arms, detector)
        self.in_opening = False

        base_pulls = ceil_rounds(self.sampling * math.log(horizon) / clamp_to_inverse_horizon(horizon, self.mu_min))
        arms, successes = np.arange(self.n_arms), np.zeros(self.n_arms)
        pulls, reused_pulls, phase = 0, 0, 1
        while True:
            new_pulls = max(0, 2**phase * base_pulls - reused_pulls)
            successes += yield from explore(arms, offset, new_pulls)
            pulls += new_pulls
            means = successes / pulls
            accepted, rejected = judge(means, math.sqrt(self.confidence * math.log(horizon) / pulls), n_active)

            sweeps = ceil_rounds(self.block_rounds / len(arms)) if self.block_rounds else base_pulls
            declared, last_rewards = yield from self.exchange_decisions(arms, offset, sweeps, means, accepted, rejected)
            n_active, phase = n_active - int((declared & (last_rewards == 0)).sum()), phase + 1
            if n_active < 1 or declared.all():
                yield stay(arms[offset])
            if declared.any():
                arms, successes, reused_pulls = arms[~declared], successes[~declared], 0
                own_arm, _ = yield from take_seat(arms, len(arms) * detector.block, detector.until_alone)
                offset = int(arms.searchsorted(own_arm))
            else:
                successes, pulls, reused_pulls = successes + last_rewards, pulls + sweeps, sweeps

    def exchange_decisions(
        self, arms: IntArray, offset: int, sweeps: int, means: FloatArray, accepted: BoolArray, rejected: BoolArray
    ) -> MacroActions[tuple[BoolArray, IntArray]]:
        """Play blocks until one has no new signal. Return the mask of all declared arms, and that block's rewards."""
        declared = np.zeros(len(arms), bool)
        while True:
            to_reject, to_occupy = np.flatnonzero(rejected & ~declared), arms[accepted & ~declared]
            if len(to_reject):
                rewards, pulls = yield from self.declare_rejection(arms, offset, sweeps, to_reject[0])
            else:
                rewards = yield from occupy_or_listen(arms, offset, sweeps, to_occupy)
                pulls = np.full(len(arms), sweeps)
            detected = (pulls > 0) & (abs(rewards - means * pulls) >= self.threshold * means * pulls)
            if not len(to_reject) and not len(to_occupy) and not (detected & ~declared).any():
                return declared, rewards
            declared |= detected
            declared[to_reject[:1]] = True

    def declare_rejection(self, arms: IntArray, offset: int, sweeps: int, index: int) -> MacroActions[IntArray]:
        """Hop, but pull `arms[index]` instead with probability 1/2. Return each arm's rewards and pulls."""
        totals, sweeps_per_action = np.zeros((2, len(arms)), np.int64), ceil_rounds(ROUNDS_PER_ACTION / len(arms))
        hopping = np.tile(np.roll(np.arange(len(arms)), -offset), sweeps_per_action)
        for first_sweep in range(0, sweeps, sweeps_per_action):
            rounds = min(sweeps_per_action, sweeps - first_sweep) * len(arms)
            positions = hopping[:rounds] + (index - hopping[:rounds]) * self.rng.integers(2, size=rounds, dtype=bool)
            outcome = yield script(arms[positions], 1, Phase.COMMUNICATE)
            totals[0] += np.bincount(positions, outcome.rewards, len(arms)).astype(np.int64)
            totals[1] += np.bincount(positions, minlength=len(arms))
        return totals


def occupy_or_listen(arms: IntArray, offset: int, sweeps: int, targets: IntArray) -> MacroActions[IntArray]:
    """Hop, and commit to the first of `targets` that gives a reward. If none does, return each arm's rewards."""
    outcome = yield hop(np.roll(arms, -offset), sweeps * len(arms), Phase.COMMUNICATE, make_first_reward_stop(targets))
    if outcome.stopped:
        yield stay(outcome.arm)
    return np.roll(outcome.rewards, offset)
