"""coded-mmab recovers from wrong assignments and from decoding errors."""

from functools import cache

import numpy as np
import pytest

import mmab_env
from baselines.coded_mmab import CodedMMAB
from baselines.coded_mmab.schedule import LEASE_FACTOR, build_schedule
from mmab_env.engine import Protocol, hold, stay

GAME = {"means": np.linspace(0.9, 0.1, 9), "n_players": 4, "horizon": 1_000_000, "shuffle_arms": False}
FRAMES = build_schedule(9, GAME["horizon"])
BEFORE_LEASE, DURING_LEASE, AFTER_AUCTIONS = FRAMES[1].start, FRAMES[-2].start, FRAMES[-1].end
RUNS = 20


@cache
def measure_halves(agent, count=1, horizon=GAME["horizon"]):
    """Return each run's regret in the first half and its regret per round in the second, with `count` of `agent`."""
    team, half = [agent] * count + ["coded-mmab"] * (4 - count), horizon // 2
    curves = mmab_env.simulate(team, runs=RUNS, checkpoints=[half], **GAME | {"horizon": horizon}).curves
    return curves[:, 0], (curves[:, 1] - curves[:, 0]) / half


def has_recovered(late_rate):
    """A wrong arm costs at least 0.1 per round. If 2% of runs keep one, over 4 of 20 do with probability 4e-5."""
    return (late_rate >= 0.001).sum() <= 4


def make_faulty_agent(inject_fault, fault_round):
    class FaultyAgent(CodedMMAB):
        injected = False

        def run_policy_until(self, end_round):
            if fault_round <= end_round and not self.injected:
                yield from super().run_policy_until(fault_round)
                inject_fault(self)
                self.injected = True
            yield from super().run_policy_until(end_round)

    return FaultyAgent


def set_fields(record, **values):
    for name, value in values.items():
        record[name] = value


def assign_suboptimal_arm(agent):
    """Erase all statistics except an accurate estimate of the second-worst arm, and assign that arm."""
    agent.arm_state[:] = 0
    set_fields(agent.arm_state[7], rewards=20, pulls=100)
    set_fields(agent.state, assigned_arm=7, current_arm=7, mean=0.2, rewarded_since_switch=False)


def assign_occupied_arm(agent):
    set_fields(agent.arm_state[0], rewards=900, pulls=1000, zero_run=0)
    set_fields(agent.state, assigned_arm=0, mean=0.9, rewarded_since_switch=False)


def inject_false_termination(agent):
    """Make the agent an exploiter of a suboptimal arm, with a lease."""
    assign_suboptimal_arm(agent)
    set_fields(agent.state, is_explorer=False, price_floor=0.1)
    agent.lease_end = LEASE_FACTOR * FRAMES[0].start


@pytest.mark.parametrize("fault_round", [BEFORE_LEASE, DURING_LEASE, AFTER_AUCTIONS])
@pytest.mark.parametrize(
    ("inject_fault", "count"), [(assign_suboptimal_arm, 1), (assign_suboptimal_arm, 4), (assign_occupied_arm, 4)]
)
def test_recovers_from_wrong_assignment(inject_fault, count, fault_round):
    early, late = measure_halves(make_faulty_agent(inject_fault, fault_round), count)
    assert (early != measure_halves("coded-mmab")[0]).mean() > 0.5
    assert has_recovered(late)


def test_recovers_from_false_pulse_detections():
    faulty_frames = []

    class FalsePositiveReceiver(CodedMMAB):
        """In each of the first four frames, it gets a suboptimal arm and detects a pulse at the lowest price."""

        def detect_pulse(self, frame, cycles):
            cycle = yield from super().detect_pulse(frame, cycles)
            if frame.start >= FRAMES[4].start:
                return cycle
            assign_suboptimal_arm(self)
            faulty_frames.append(frame.start)
            return 0

    early, late = measure_halves(FalsePositiveReceiver)
    assert faulty_frames.count(FRAMES[3].start) >= RUNS // 2
    # For the rest of that frame, it exploits an arm whose mean is 0.4 too low.
    assert np.median(early) > 0.4 * FRAMES[3].start
    assert has_recovered(late)


def test_recovers_from_false_termination_when_lease_ends():
    early, late = measure_halves(make_faulty_agent(inject_false_termination, BEFORE_LEASE), horizon=10**7)
    assert np.median(early) > 0.4 * (LEASE_FACTOR * FRAMES[0].start - BEFORE_LEASE)
    assert has_recovered(late)


def test_recovers_from_missed_pulses():
    missed_cycles = []

    class FalseNegativeReceiver(CodedMMAB):
        def detect_pulse(self, frame, cycles):
            cycle = yield from super().detect_pulse(frame, cycles)
            if frame.start < FRAMES[3].start and cycle is not None:
                missed_cycles.append(cycle)
                return None
            return cycle

    late = measure_halves(FalseNegativeReceiver, 4)[1]
    assert len(missed_cycles) >= 3 * RUNS
    assert has_recovered(late)


def test_permanent_fault_causes_linear_regret():
    class PermanentlyFaultyAgent(CodedMMAB):
        def run_auction(self, frame):
            inject_false_termination(self)
            yield from ()

    assert np.median(measure_halves(PermanentlyFaultyAgent)[1]) > 0.1


def test_releases_arm_to_teammate_with_fixed_policy():
    class FixedArmAgent(Protocol):
        def play(self):
            yield hold(8, 500)
            yield stay(0)

    assert has_recovered(measure_halves(FixedArmAgent)[1])
