import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mmab_env import InputError
from mmab_env.reporting.statistics import Ratio, compute_mean_interval, compute_paired_means, resample_training_seeds


def compute_ratios(reference, others):
    reference_means, other_means = compute_paired_means(reference, others)
    return [Ratio.from_resamples(column) for column in (other_means / reference_means).T]


@given(st.integers(2, 50))
def test_mean_interval_matches_the_scipy_t_test(run_count):
    curves = np.random.default_rng(run_count).gamma(2, size=(run_count, 3))
    mean, margin = compute_mean_interval(curves)
    np.testing.assert_allclose([mean - margin, mean + margin], stats.ttest_1samp(curves, 0).confidence_interval())


def test_mean_interval_needs_two_runs():
    assert compute_mean_interval([4]) == pytest.approx((4, math.nan), nan_ok=True)
    with pytest.raises(InputError, match="values"):
        compute_mean_interval([])


@given(st.lists(st.floats(1, 1e6), min_size=10, max_size=30), st.floats(0.1, 10))
def test_pairing_cancels_the_noise_that_runs_share(reference, factor):
    reference = np.array(reference)
    assert compute_ratios(reference, factor * reference[:, None])[0] == pytest.approx([factor] * 3)


def test_intervals_cover_the_true_ratio():
    # Of 600 intervals, 95% cover with a standard error of 0.9%. The bounds exclude both 90% and 99% intervals.
    rng = np.random.default_rng(0)
    intervals = [compute_ratios(rng.gamma(20, size=100), 2 * rng.gamma(20, size=(100, 1)))[0] for _ in range(600)]
    assert 0.91 < np.mean([interval.low < 2 < interval.high for interval in intervals]) < 0.985


def test_only_the_runs_that_both_have_are_compared():
    others = np.array([[2, 5], [4, np.nan], [np.nan, np.nan]])
    two_runs, one_run = compute_ratios(np.array([1.0, 2.0, 100.0]), others)
    assert (two_runs.value, one_run.value) == (2, 5)
    assert math.isnan(two_runs.low)


def sample_regrets(rng, shape, seed_deviation, run_deviation, residual_deviation):
    """Return (training seeds, runs, experiments) regrets with the mean 100."""
    seed_count, run_count, experiment_count = shape
    seed_effects = rng.normal(0, seed_deviation, (seed_count, 1, experiment_count))
    run_effects = rng.normal(0, run_deviation, (run_count, experiment_count))
    return 100 + seed_effects + run_effects + rng.normal(0, residual_deviation, shape)


@pytest.mark.parametrize("seed_count", [2, 3, 10])
@pytest.mark.parametrize("deviations", [(10, 1, 1), (0, 10, 1), (0, 0, 10), (3, 10, 10)])
def test_interval_covers_training_seeds_and_games(seed_count, deviations):
    # Of 4,000 intervals, 95% cover with a standard error of 0.35%. With few seeds the interval is conservative.
    regrets = sample_regrets(np.random.default_rng(0), (seed_count, 30, 4000), *deviations).reshape(-1, 4000)
    mean, margin = compute_mean_interval(regrets, training_seed_count=seed_count)
    assert 0.935 < np.mean(abs(mean - 100) < margin) <= (0.975 if seed_count == 10 else 1)
    if deviations != (0, 0, 10):
        assert np.mean(abs(mean - 100) < compute_mean_interval(regrets).margin) < 0.9


def test_interval_of_identical_training_seeds_is_that_of_one():
    values = [10, 12, 17, 16]
    assert compute_mean_interval(values * 3, training_seed_count=3) == pytest.approx(compute_mean_interval(values))
    with pytest.raises(InputError, match="training_seed_count must be a divisor of the 4 rows"):
        compute_mean_interval(values, training_seed_count=3)


@pytest.mark.parametrize("seed_count", [2, 5])
def test_ratio_interval_covers_training_seeds_and_games(seed_count):
    # Of 300 intervals, 95% cover with a standard error of 1.3%.
    rng, intervals = np.random.default_rng(0), []
    for index, regrets in enumerate(sample_regrets(rng, (seed_count, 20, 300), 10, 10, 10).transpose(2, 0, 1)):
        references, means = compute_paired_means(rng.normal(50, 5, 20), regrets.mean(axis=0)[:, None])
        factors = resample_training_seeds(regrets.mean(axis=1), f"method {index}")
        intervals.append(Ratio.from_resamples((means / references)[:, 0] * factors))
    assert np.mean([interval.low < 2 < interval.high for interval in intervals]) > 0.9
