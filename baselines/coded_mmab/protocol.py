"""One player's protocol: an auction in each frame, and the policy `select_arm` between its time slots."""

import math

import numpy as np

from baselines.coded_mmab.arm_selection import select_arm
from baselines.coded_mmab.arm_statistics import (
    ARM_STATISTICS,
    NO_ASSIGNED_ARM,
    PROTOCOL_STATE,
    compute_evidence_below,
    update_arm_statistics,
)
from baselines.coded_mmab.exploration_index import is_role_valid
from baselines.coded_mmab.schedule import LEASE_FACTOR, Frame, build_schedule
from mmab_env.engine import (
    FIRST_REWARD,
    FOREVER,
    MacroActions,
    Outcome,
    Phase,
    PositiveCount,
    Protocol,
    follow,
    hold,
    script,
)

INITIAL_MEAN = 0.5
COUNT_DISCOUNT, ZERO_RUN_DISCOUNT = 0.9, 0.7
# The evidence, for each free arm, that its mean is below the price floor.
TERMINATION_EVIDENCE_NATS = 1.25
# Exploration stops a slot's length divided by this before the slot.
RETURN_MARGIN_DIVISOR = 8

# Maps each arm that gave no reward in a broadcast to the cycle of its pulse.
OccupiedArms = dict[int, int]


class CodedMMAB(Protocol):
    """Only the player with the worst assigned arm explores, and it signals that by the timing of its collisions.

    Knows K and T. The protocol is original to this package, and docs/reference/coded-mmab.md specifies it. Its
    constants were tuned on random games, and their last adjustments followed runs of the benchmark suites.

    Example:
        >>> import mmab_env
        >>> result = mmab_env.simulate("coded-mmab", means=[0.9, 0.6, 0.3], n_players=2, horizon=10**5)
        >>> bool(result.ended_optimal.all())
        True
    """

    behavior_version = 1

    horizon: PositiveCount

    def play(self) -> MacroActions[None]:
        self.initialize_state()
        for frame in build_schedule(self.n_arms, self.horizon):
            yield from self.run_policy_until_slot(frame.start, frame.slot_lengths[0])
            if not is_role_valid(self.state, self.arm_state):
                self.lease_end = 0
            if frame.start >= self.lease_end:
                yield from self.run_auction(frame)
        self.state["auctions_finished"] = True
        yield from self.run_policy_until(FOREVER)

    def initialize_state(self) -> None:
        self.state, self.arm_state = np.zeros(1, PROTOCOL_STATE)[0], np.zeros(self.n_arms, ARM_STATISTICS)
        self.state["assigned_arm"], self.state["mean"] = NO_ASSIGNED_ARM, INITIAL_MEAN
        self.state["price_floor"], self.state["horizon"] = math.inf, self.horizon
        self.lease_end = 0

    def run_auction(self, frame: Frame) -> MacroActions[None]:
        """Listen in the assigned arm's slots. Bid when the price reaches its mean, unless a pulse arrives first."""
        while (arm := self.assigned_arm) != NO_ASSIGNED_ARM:
            cycle = frame.find_next_cycle(arm, self.round)
            if cycle >= len(frame.cycle_starts) - 1:
                break
            yield from self.run_policy_until_slot(frame.get_slot_start(cycle, arm), frame.slot_lengths[cycle])
            if self.assigned_arm != arm:
                continue
            bid_cycle = max(cycle, frame.find_bid_cycle(arm, self.mean))
            last_cycle = cycle
            if self.state["rewarded_since_switch"]:
                # One macro-action covers all cycles before the next planned exploration.
                decision_cycle = frame.find_next_cycle(arm, self.state["next_decision_round"])
                last_cycle = min(bid_cycle, max(cycle, decision_cycle - 1))
            pulse_cycle = yield from self.detect_pulse(frame, range(cycle, last_cycle + 1))
            if pulse_cycle is not None:
                return (yield from self.run_exploiter_role(frame, pulse_cycle))
            if last_cycle == bid_cycle:
                return (yield from self.run_explorer_role(frame, bid_cycle))
        return None

    def detect_pulse(self, frame: Frame, cycles: range) -> MacroActions[int | None]:
        """Hold the assigned arm through its slots in `cycles`. Return the first cycle whose slot had no reward."""
        arm, span = self.assigned_arm, slice(cycles.start, cycles.stop)
        edges = frame.get_slot_start(span, arm).repeat(2)
        edges[1::2] += frame.slot_lengths[span]
        outcome = yield script(np.full(len(edges) - 1, arm), edges[1:] - edges[:-1], Phase.EXPLOIT)
        self.record_outcome(outcome)
        slot_rewards = outcome.rewards[::2]
        return None if slot_rewards.all() else cycles[slot_rewards.argmin()]

    def run_exploiter_role(self, frame: Frame, cycle: int) -> MacroActions[None]:
        """Stop exploring, since another player has a worse arm, and listen for its termination signal."""
        arm = self.assigned_arm
        self.set_role(frame, cycle, is_explorer=False)
        termination_start = frame.get_termination_start(cycle, arm)
        if not frame.allows_termination or termination_start < self.round:
            return
        yield from self.run_policy_until(termination_start)
        if self.assigned_arm == arm:
            rewarded = yield from self.hold_assigned_arm(frame.termination_lengths[cycle])
            if not rewarded and self.is_above_floor():
                self.lease_end = LEASE_FACTOR * frame.start

    def run_explorer_role(self, frame: Frame, cycle: int) -> MacroActions[None]:
        """Broadcast the bid, explore for the team, and terminate the auctions if no free arm is likely to be better."""
        self.set_role(frame, cycle, is_explorer=True)
        occupied = yield from self.broadcast_bid(frame, cycle)
        termination_start = frame.get_termination_start(cycle, self.n_arms - 1)
        if not frame.allows_termination or termination_start < self.round:
            return
        yield from self.run_policy_until(termination_start)
        zero_runs = self.arm_state["zero_run"]
        occupied = {arm: occupied[arm] for arm in occupied if zero_runs[arm] and arm != self.assigned_arm}
        if self.should_terminate(occupied):
            yield from self.send_termination(frame, occupied)

    def broadcast_bid(self, frame: Frame, bid_cycle: int) -> MacroActions[OccupiedArms]:
        """Pulse each other arm in its next slot, which precedes the next bid that its occupant could make."""
        occupied = {}
        for slot in range(self.assigned_arm + 1, self.assigned_arm + self.n_arms):
            cycle, arm = divmod(bid_cycle * self.n_arms + slot, self.n_arms)
            self.discount_statistics(arm)
            if not (yield from self.send_pulse(arm, frame.get_slot_start(cycle, arm), frame.slot_lengths[cycle])):
                occupied[arm] = cycle
        return occupied

    def discount_statistics(self, arm: int) -> None:
        """Discount old counts: the occupant may have left, and collisions may have biased the estimate downward."""
        rewards, pulls, zero_run = self.arm_state[arm].item()
        self.arm_state[arm] = COUNT_DISCOUNT * rewards, COUNT_DISCOUNT * pulls, ZERO_RUN_DISCOUNT * zero_run

    def should_terminate(self, occupied: OccupiedArms) -> bool:
        """Return whether every free arm is likely to be below the price floor, and so worse than all assigned arms."""
        return self.is_above_floor() and all(
            compute_evidence_below(stats, self.state["price_floor"]) >= TERMINATION_EVIDENCE_NATS
            for arm, stats in enumerate(self.arm_state)
            if arm != self.assigned_arm and arm not in occupied
        )

    def send_termination(self, frame: Frame, occupied: OccupiedArms) -> MacroActions[None]:
        """Send each occupant a longer pulse, which tells it to skip the auctions until the lease ends."""
        for arm, cycle in sorted(occupied.items(), reverse=True):
            yield from self.send_pulse(arm, frame.get_termination_start(cycle, arm), frame.termination_lengths[cycle])
        self.lease_end = LEASE_FACTOR * frame.start

    def set_role(self, frame: Frame, cycle: int, is_explorer: bool) -> None:
        """Set the price floor to the price of the arm's previous slot, in which no player bid."""
        self.state["is_explorer"] = is_explorer
        self.state["price_floor"] = frame.get_price(cycle - 1, self.assigned_arm)

    def is_above_floor(self) -> bool:
        return self.assigned_arm != NO_ASSIGNED_ARM and self.mean > self.state["price_floor"]

    def send_pulse(self, arm: int, start: int, rounds: int) -> MacroActions[bool]:
        """Collide with the occupant of `arm`. Return whether a reward showed the arm to be free instead."""
        if start > self.round:
            yield from self.hold_assigned_arm(start - self.round)
        return self.record_outcome((yield hold(arm, rounds, Phase.COMMUNICATE, FIRST_REWARD)))

    def hold_assigned_arm(self, rounds: int) -> MacroActions[bool]:
        return self.record_outcome((yield hold(self.assigned_arm, rounds, Phase.EXPLOIT)))

    def run_policy_until_slot(self, start: int, slot_length: int) -> MacroActions[None]:
        """Return to the assigned arm early: if another player has acquired it, both would collide for a whole slot."""
        self.state["return_margin"] = slot_length // RETURN_MARGIN_DIVISOR
        yield from self.run_policy_until(start)
        self.state["return_margin"] = 0

    def run_policy_until(self, end_round: int) -> MacroActions[None]:
        if end_round > self.round:
            self.state["end_round"] = end_round
            fields = dict(zip(PROTOCOL_STATE.names or (), self.state.item(), strict=True))
            outcome = yield follow(select_arm, notes=self.arm_state, **fields)
            self.state, self.arm_state = outcome.state, outcome.notes

    def record_outcome(self, outcome: Outcome) -> bool:
        """Record a hold of one arm, and return whether it had a reward."""
        update_arm_statistics(self.state, self.arm_state[outcome.arm], outcome.arm, outcome.rounds, outcome.reward, 0)
        return outcome.reward > 0

    @property
    def assigned_arm(self) -> int:
        return int(self.state["assigned_arm"])

    @property
    def mean(self) -> float:
        return float(self.state["mean"])
