"""The agents for arrivals, departures and change points, against plain versions of their rules."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import rel_entr

from baselines.nonstationary.glr import TEST_INTERVAL
from baselines.nonstationary.glr_test import HULL_FIELDS, update_glr_statistic
from baselines.nonstationary.index_selection import COUNT_FIELDS
from baselines.steps.indices import kl_ucb
from mmab_env import PiecewiseMeans, PlayerSchedule, simulate, trace
from mmab_env.engine import Phase, record

SWAP = {"means": PiecewiseMeans([(0, [0.9, 0.7, 0.1]), (20_000, [0.1, 0.7, 0.9])]), "n_players": 2, "horizon": 40_000}


def compute_kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


@given(st.lists(st.integers(0, TEST_INTERVAL), min_size=2, max_size=60))
def test_glr_statistic_equals_the_maximum_over_all_splits(block_rewards):
    entry = np.zeros(1, record(**COUNT_FIELDS, **HULL_FIELDS))[0]
    totals = np.cumsum(block_rewards)
    for block, total in enumerate(totals):
        entry["pulls"], entry["rewards"] = samples, _ = TEST_INTERVAL * (block + 1), total
        splits, before, mean = TEST_INTERVAL * np.arange(1, block + 1), totals[:block], total / samples
        statistics = splits * compute_kl(before / splits, mean)
        statistics += (samples - splits) * compute_kl((total - before) / (samples - splits), mean)
        assert update_glr_statistic(entry) == pytest.approx(statistics.max(initial=0), abs=1e-9)


def test_sliding_window_pulls_a_largest_index_of_the_window():
    window = 300
    played = trace(f"selfish-sliding-window:window={window}", **SWAP | {"horizon": 3000})
    arms, rewards = played.arms[:, 0], played.rewards[:, 0]
    for t in range(1, 3001):
        recent = slice(max(t - 1 - window, 0), t - 1)
        pulls, successes = np.bincount(arms[recent], minlength=3), np.bincount(arms[recent], rewards[recent], 3)
        budget = math.log(min(t, window))
        indices = [kl_ucb(w / n, budget / n) if n else 2 for w, n in zip(successes, pulls, strict=True)]
        # The difference of two noise terms exceeds 5 of its deviations once in 3 million rounds.
        assert indices[arms[t - 1]] > max(indices) - 5 * math.sqrt(2) / min(t, window)
    assert len(set(arms[2000:])) == 3


@pytest.mark.parametrize(
    ("agent", "equivalent"),
    [
        ("selfish-sliding-window", "rnd-selfish-klucb"),
        ("selfish-glr", "rnd-selfish-klucb:c=3"),
        ("centralized-restart", "centralized-klucb"),
    ],
)
def test_without_change_points_the_agent_is_its_stationary_form(agent, equivalent):
    game = {"means": [0.9, 0.7, 0.1], "n_players": 2, "horizon": 5000}
    assert np.array_equal(trace(agent, **game).arms, trace(equivalent, **game).arms)


@pytest.mark.parametrize(
    "agent", ["selfish-sliding-window", "selfish-glr", "selfish-glr:restart=all", "centralized-restart"]
)
def test_agent_recovers_from_a_change(agent):
    """A team that keeps its arms loses 0.8 in each of the 20,000 rounds after the change."""
    assert simulate(agent, runs=10, **SWAP).final_regret.max() < 16_000 / 8


def test_centralized_restart_explores_again_exactly_at_the_change_point():
    means = PiecewiseMeans([(0, [1, 0, 0]), (5000, [1, 0, 0])])
    arms = trace("centralized-restart", means=means, n_players=1, horizon=6000, shuffle_arms=False).arms[:, 0]
    assert np.flatnonzero(arms[3:]).tolist() == (np.flatnonzero(arms[5000:5003]) + 4997).tolist()
    assert sorted(arms[5000:5003]) == [0, 1, 2]


def test_dynamic_musical_chairs_restarts_on_the_shared_clock():
    schedule = PlayerSchedule([(0, 25_000), (13_000, None)])
    game = {"means": [0.9, 0.6, 0.2], "n_players": schedule, "horizon": 40_000, "feedback": "collision"}
    played = trace("dynamic-musical-chairs:epoch_rounds=10000", **game)
    rounds = np.arange(40_000)
    for player, first_epoch in (0, 0), (1, 20_000):
        active = played.present[:, player] & (rounds >= first_epoch)
        assert np.array_equal(played.phases[active, player] == Phase.EXPLORE, rounds[active] % 10_000 < 3000)
    assert played.regret[24_999] == played.regret[23_500]
    assert played.regret[39_999] == played.regret[33_500]


def test_dyn_mmab_newcomers_commit_to_the_best_free_arm():
    schedule = PlayerSchedule([(0, None), (100_000, None), (500_000, None)])
    game = {"means": [0.95, 0.65, 0.35, 0.05], "n_players": schedule, "horizon": 2 * 10**6, "shuffle_arms": False}
    for run in range(3):
        played = trace("dyn-mmab", run=run, rounds=[2 * 10**6], **game)
        assert played.arms.tolist() == [[0, 1, 2]]
        assert (played.phases == Phase.EXPLOIT).all()
