"""Each bound is 5 standard errors unless it says otherwise, so a correct hash fails one in about a million."""

import numba
import numpy as np
import pytest
from scipy import stats

import mmab_env
from mmab_env import draws


@pytest.fixture(scope="module")
def fair_signs():
    """Signs of fair draws, by round, game and arm: 1.6 million in all."""
    env = mmab_env.vector_env(400, means=[0.5] * 4, n_players=4, horizon=1000)
    env.reset(seed=0)
    actions = np.tile(np.arange(4), (400, 1))
    return 2.0 * np.array([env.step(actions)[1] for _ in range(1000)]) - 1


def compute_z_score(signs):
    return abs(signs.sum()) / np.sqrt(signs.size)


@pytest.mark.parametrize("axis", [0, 1, 2], ids=["rounds", "games", "arms"])
@pytest.mark.parametrize("lag", [1, 2, 3])
def test_draws_are_uncorrelated(fair_signs, axis, lag):
    along = np.moveaxis(fair_signs, axis, 0)
    assert compute_z_score(along[lag:] * along[:-lag]) < 5


def test_no_stream_is_shifted_copy_of_adjacent_stream(fair_signs):
    assert compute_z_score(fair_signs[1:, :, :-1] * fair_signs[:-1, :, 1:]) < 5
    assert compute_z_score(fair_signs[1:, :-1] * fair_signs[:-1, 1:]) < 5
    assert compute_z_score(fair_signs[:, 1:, :-1] * fair_signs[:, :-1, 1:]) < 5


def test_patterns_of_eight_draws_are_equally_likely(fair_signs):
    patterns = np.packbits(fair_signs > 0, axis=0).ravel()
    assert stats.chisquare(np.bincount(patterns, minlength=256)).pvalue > 1e-6


@pytest.mark.parametrize("mean", [0.0, 1e-6, 0.01, 0.5, 0.93, 1.0])
def test_reward_frequency_equals_mean(mean):
    """With 3e7 draws this exposes a bias of 0.0005 at a mean of 0.5."""
    rounds, totals = 30_000_000, []

    class Counter(mmab_env.engine.Protocol):
        def play(self):
            totals.append((yield mmab_env.engine.hold(0, rounds)).reward)
            yield mmab_env.engine.stay(0)

    mmab_env.simulate(Counter, means=[mean], n_players=1, horizon=rounds + 1)
    low, high = stats.binom.interval(1 - 1e-6, rounds, mean)
    assert low <= totals[0] <= high


@numba.njit
def draw_samples(function, count):
    return np.array([function(12345, counter) for counter in range(count)])


def test_normal_draws_match_density_including_tails():
    edges = np.array([-np.inf, *np.linspace(-4.2, 4.2, 85), np.inf])
    observed = np.histogram(draw_samples(draws.normal, 4_000_000), edges)[0]
    assert stats.chisquare(observed, np.diff(stats.norm.cdf(edges)) * observed.sum()).pvalue > 1e-6


def test_uniform_draws_are_uniform():
    assert stats.kstest(draw_samples(draws.uniform, 200_000), "uniform").pvalue > 1e-6
