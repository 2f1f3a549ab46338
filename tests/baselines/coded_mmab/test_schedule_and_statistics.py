"""The schedule and the arm statistics of coded-mmab."""

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.special import rel_entr

from baselines.coded_mmab.arm_statistics import (
    ARM_STATISTICS,
    PROTOCOL_STATE,
    compute_evidence_below,
    update_arm_statistics,
)
from baselines.coded_mmab.schedule import LEASE_FACTOR, build_schedule


@st.composite
def sample_frame(draw):
    return draw(st.sampled_from(build_schedule(draw(st.integers(1, 64)), draw(st.integers(10**4, 10**8)))))


@given(n_arms=st.integers(1, 10_000), horizon=st.integers(1, 10**12))
def test_cycles_are_contiguous_and_within_their_frame(n_arms, horizon):
    schedule = build_schedule(n_arms, horizon)
    assert [frame.end for frame in schedule[:-1]] == [frame.start for frame in schedule[1:]]
    assert [frame.allows_termination for frame in schedule] == [
        index + 2 < len(schedule) for index in range(len(schedule))
    ]
    for frame in schedule:
        edges = [frame.start, *frame.get_slot_start(slice(None), n_arms)]
        assert edges[:-1] == frame.cycle_starts.tolist()
        assert edges[-1] <= frame.end < horizon


@given(frame=sample_frame(), data=st.data())
def test_next_cycle_is_first_whose_slot_has_not_started(frame, data):
    arm, now = data.draw(st.integers(0, frame.n_arms - 1)), data.draw(st.integers(frame.start, frame.end))
    assert frame.find_next_cycle(arm, now) == sum(
        frame.get_slot_start(cycle, arm) < now for cycle in range(len(frame.cycle_starts))
    )


@given(frame=sample_frame(), mean=st.floats(0, 1), data=st.data())
def test_bid_cycle_is_first_whose_price_reaches_the_mean(frame, mean, data):
    arm = data.draw(st.integers(0, frame.n_arms - 1))
    cycle = frame.find_bid_cycle(arm, mean)
    assume(0 < cycle < len(frame.cycle_starts) - 2)
    assert frame.get_price(cycle - 1, arm) - 1e-12 <= mean <= frame.get_price(cycle, arm) + 1e-12


@given(frame=sample_frame(), data=st.data())
def test_termination_slots_of_one_broadcast_never_overlap(frame, data):
    explorer_arm, cycle = (
        data.draw(st.integers(0, frame.n_arms - 1)),
        data.draw(st.integers(0, len(frame.cycle_starts) - 2)),
    )
    previous_end = frame.get_termination_start(cycle, frame.n_arms - 1)
    for arm in reversed(range(frame.n_arms)):
        pulse_cycle = cycle + (arm < explorer_arm)
        assert frame.get_termination_start(pulse_cycle, arm) >= previous_end
        previous_end = frame.get_termination_start(pulse_cycle, arm) + frame.termination_lengths[pulse_cycle]
    assert previous_end <= frame.end


@pytest.mark.parametrize("n_arms", [2, 10, 64])
def test_false_positive_probability_of_slots_is_bounded(n_arms):
    schedule = build_schedule(n_arms, 10**9)
    for frame in schedule:
        zero_probabilities = 1 - np.array(
            [frame.get_price(cycle, n_arms / 2) for cycle in range(len(frame.cycle_starts))]
        )
        assert (
            zero_probabilities**frame.slot_lengths <= math.exp(-3.1) * (schedule[0].start / frame.start) ** 0.35
        ).all()
        assert (zero_probabilities**frame.termination_lengths <= max(1 / LEASE_FACTOR, frame.start / 10**9)).all()
    assert schedule[-1].get_price(0, 0) < 1e-4


@given(pulls=st.integers(1, 10**6), reward_rate=st.floats(0, 1), mean=st.floats(0.001, 0.999))
def test_evidence_is_pulls_times_one_sided_kl(pulls, reward_rate, mean):
    stats = np.zeros(1, ARM_STATISTICS)[0]
    stats["rewards"], stats["pulls"], stats["zero_run"] = round(reward_rate * pulls), pulls, 3
    empirical_mean = stats["rewards"] / (pulls + 3)
    expected = (
        (pulls + 3)
        * (rel_entr(empirical_mean, mean) + rel_entr(1 - empirical_mean, 1 - mean))
        * (empirical_mean < mean)
    )
    # The rounding error is about 1e-16 for each pull.
    assert compute_evidence_below(stats, mean) == pytest.approx(expected, abs=1e-8)


def test_zero_run_is_counted_separately_until_next_reward():
    state, stats = np.zeros(1, PROTOCOL_STATE)[0], np.zeros(1, ARM_STATISTICS)[0]
    stats["rewards"], stats["pulls"] = 50, 99
    update_arm_statistics(state, stats, 1, 9, 0, 0)
    assert (stats["rewards"], stats["pulls"], stats["zero_run"], state["rewarded_since_switch"]) == (50, 99, 9, False)
    update_arm_statistics(state, stats, 1, 5, 1, 3)
    assert (stats["rewards"], stats["pulls"], stats["zero_run"], state["rewarded_since_switch"]) == (51, 110, 3, True)
