"""The protocol of Huang, Combes and Trinh, which needs no bound on the means."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from baselines.steps.counting import build_hopping_sequence, decode_count_and_rank
from baselines.steps.leader import Plan, eliminate
from baselines.steps.round_counts import ceil_rounds, require_horizon
from baselines.steps.seating import make_first_reward_stop
from baselines.steps.signalling import CodeName, make_fixed_block_code, make_shortest_code
from mmab_env.channel.codes.one_way import OneWayCode
from mmab_env.engine import (
    Bounds,
    MacroActions,
    Outcome,
    Phase,
    Positive,
    PositiveCount,
    Protocol,
    Risk,
    Stop,
    at_random,
    hold,
    hop,
    script,
    stay,
)
from mmab_env.support.array_types import IntArray

MAX_ATTEMPTS_PER_ACTION = 64


class Huang(Protocol):
    """Huang, Combes and Trinh, COLT 2022.

    "Towards Optimal Algorithms for Multi-Player Bandits without Collision Sensing Information". Knows K, and T unless
    `delta` is given. Players agree on one good arm as a channel, share it in time slots to count each other, and then
    report to a leader over it.

    Corrections to the printed pseudocode: slots count from 0; arms are explored and broadcast by their index among
    the undecided; only active ranks report; the leader's own samples count; an accepted channel arm does not lower
    the count of active players; the sender of a 1 pulls its own arm; a mean of 1 is sent as the top level.
    Beyond the paper: if K players are counted, each commits to the arm of its rank; a player that acquired no slot
    uses its last attempt; a player that a decoding error leaves with too few arms commits to an arm.

    Args:
        delta: The error probability. The default is Theorem 5's `1 / (T ln T)`.
        code: A one-way code, used at its shortest length with word error `delta`. The default is the paper's code,
            which collides for a 0 and takes `ln(1 / delta) / mu_g` rounds per bit.
        waiting: The arm that players pull outside their slot during initialization, which the paper leaves open:
            "apart" gives each slot its own arm, and "together" uses one arm for all.
        sampling: The factor of the sample size in the search for the channel.
        confidence: The radius after N pulls is `sqrt(confidence ln(1 / delta) / N)` plus the quantization error.
        extra_bits: A mean is sent in `ceil(p / 2 + extra_bits)` bits in phase p.
    """

    behavior_version = 1
    replaces: ClassVar = {"delta": ("horizon",)}

    horizon: PositiveCount | None = None
    delta: Risk | None = None
    code: CodeName | None = None
    waiting: Literal["apart", "together"] = "apart"
    sampling: Positive = 6.0
    confidence: Positive = 2.0
    extra_bits: Annotated[int, Bounds(1, 30)] = 3

    def __post_init__(self) -> None:
        if self.delta is None:
            horizon = require_horizon(self.horizon, "the parameter delta")
            self.delta = 1 / (horizon * math.log(horizon))
        self.log_inverse_delta = -math.log(self.delta)

    def play(self) -> MacroActions[None]:
        if self.n_arms == 1:
            yield stay(0)
        self.in_opening = True
        self.channel, self.channel_mean = yield from self.select_channel()
        self.bit_rounds = math.ceil(self.log_inverse_delta / self.channel_mean)
        slot = yield from self.acquire_slot()
        n_players, rank = yield from self.count_players(slot)
        self.in_opening = False
        yield from eliminate(self.n_arms, n_players, rank, self.plan_phase, channel=self.channel)

    def select_channel(self) -> MacroActions[tuple[int, float]]:
        """Return the first arm that no player jams, and a lower bound on its mean."""
        arms, bound = np.arange(self.n_arms), 1.0
        while True:
            bound /= 2
            rounds = self.n_arms * (math.log(2) + self.log_inverse_delta) / bound
            sample = yield at_random(arms, ceil_rounds(self.sampling * rounds), Phase.SYNCHRONISE)
            accepted = sample.rewards >= 2 * bound * np.maximum(sample.pulls, 1)
            for arm in range(self.n_arms):
                if not accepted[arm]:
                    yield hold(arm, ceil_rounds(rounds), Phase.SYNCHRONISE)
                elif (yield at_random(arms, ceil_rounds(rounds), Phase.SYNCHRONISE)).rewards[arm]:
                    return arm, bound

    def acquire_slot(self) -> MacroActions[int]:
        """Play musical chairs on the K time slots of a block, all on the channel arm."""
        n_slots = self.n_arms
        rounds_left = n_slots * math.ceil(n_slots * self.log_inverse_delta / self.channel_mean)
        first_reward = make_first_reward_stop(np.array([self.channel]))
        while True:
            attempts = self.rng.integers(n_slots, size=min(MAX_ATTEMPTS_PER_ACTION, rounds_left // n_slots))
            search = yield from self.pull_channel_in_slots(attempts, self.get_waiting_arm(attempts), 1, first_reward)
            slot, rounds_left = int(attempts[(search.rounds - 1) // n_slots]), rounds_left - search.rounds
            if search.stopped or not rounds_left:
                break
        block = np.full(n_slots, self.get_waiting_arm(slot))
        block[-1] = self.channel
        yield hop(block, rounds_left, Phase.SYNCHRONISE)
        return slot

    def count_players(self, slot: int) -> MacroActions[tuple[int, int]]:
        slots = build_hopping_sequence(self.n_arms, slot)
        outcome = yield from self.pull_channel_in_slots(slots, self.get_waiting_arm(slot), self.bit_rounds, Stop())
        return decode_count_and_rank(outcome.rewards[1::3] == 0, slot)

    def pull_channel_in_slots(
        self, slots: IntArray, waiting_arm: int | IntArray, slot_rounds: int, until: Stop
    ) -> MacroActions[Outcome]:
        """Play a block of K slots for each entry of `slots`: that slot on the channel, the others on `waiting_arm`."""
        arms, lengths = np.empty((2, len(slots), 3), np.int64)
        arms[:, 0], arms[:, 1], arms[:, 2] = waiting_arm, self.channel, waiting_arm
        lengths[:, 0], lengths[:, 1], lengths[:, 2] = slots, 1, self.n_arms - 1 - slots
        return (yield script(arms.ravel(), slot_rounds * lengths.ravel(), Phase.SYNCHRONISE, until))

    def get_waiting_arm(self, slot: int | IntArray) -> Any:
        position = slot % (self.n_arms - 1 if self.waiting == "apart" else 1)
        return position + (position >= self.channel)

    def plan_phase(self, phase: int, n_undecided: int) -> Plan:
        precision = phase / 2 + self.extra_bits
        return Plan(
            pulls=2**phase * math.ceil(self.log_inverse_delta),
            report_code=self.make_code(math.ceil(precision)),
            verdict_code=self.make_code(math.ceil(math.log2(n_undecided))),
            confidence=self.confidence * self.log_inverse_delta,
            allowance=2**-precision,
        )

    def make_code(self, bits: int) -> OneWayCode:
        if self.code is None:
            return make_fixed_block_code(bits, self.bit_rounds, "flip")
        return make_shortest_code(self.code, bits, self.channel_mean, math.exp(-self.log_inverse_delta))
