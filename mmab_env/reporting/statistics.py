"""Confidence intervals over runs and training seeds."""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import make_argument_error, validate_integer

# The upper quantile of a two-sided 95% interval.
UPPER_QUANTILE = 0.975
RESAMPLE_COUNT = 2000
MAX_CHUNK_SIZE = 10**6
# With fewer runs a bootstrap interval is far too narrow, so none is given.
MIN_BOOTSTRAP_RUNS = 10
# With two training seeds the log of a resampled factor has Cauchy tails, which would overflow.
MAX_LOG_FACTOR = 100


class Interval(NamedTuple):
    """A mean and the half-width of its 95% confidence interval, which is NaN for a single run."""

    mean: Any
    margin: Any


def compute_mean_interval(values: ArrayLike, *, training_seed_count: int = 1) -> Interval:
    """Compute the mean over independent runs, with Student's 95% confidence interval.

    Args:
        values: Shape (runs,), such as `result.final_regret`, or (runs, ...), such as `result.curves`.
        training_seed_count: The number of independently trained policies whose rows `values` has, one policy after
            another and each for the same runs. The interval then covers the variation of both training and games.

    Returns:
        A named tuple `(mean, margin)`, each with the shape of one run's values. The interval is
        `mean ± margin`. The margin is NaN for a single run.

    Example:
        >>> mean, margin = compute_mean_interval([10, 12, 14, 16])
        >>> print(f"{mean:.1f} ± {margin:.1f}")
        13.0 ± 4.1
    """
    samples = np.asarray(values, float)
    if samples.ndim == 0 or len(samples) == 0:
        raise make_argument_error("values", "an array with one row per run and at least one run", values)
    seed_count = validate_integer("training_seed_count", training_seed_count, 1)
    if len(samples) % seed_count:
        raise make_argument_error("training_seed_count", f"a divisor of the {len(samples):,} rows", seed_count)
    table = samples.reshape(seed_count, -1, *samples.shape[1:])
    run_count, mean = table.shape[1], samples.mean(axis=0)
    if run_count < 2:
        return Interval(mean, mean * np.nan)
    run_means, seed_means = table.mean(axis=0), table.mean(axis=1)
    run_variance, seed_term = run_means.var(axis=0, ddof=1), 0
    # stdtrit is the quantile function behind scipy.stats.t, which is much slower to import.
    if seed_count > 1:
        # A two-way random-effects model. Both sets of means contain the residual variance, which must count once.
        residuals = table - run_means - seed_means[:, None] + mean
        residual_variance = (residuals**2).sum(axis=(0, 1)) / ((seed_count - 1) * (run_count - 1))
        run_variance = np.maximum(run_variance - residual_variance / seed_count, 0)
        seed_term = stdtrit(seed_count - 1, UPPER_QUANTILE) ** 2 * seed_means.var(axis=0, ddof=1) / seed_count
    return Interval(mean, np.sqrt(seed_term + stdtrit(run_count - 1, UPPER_QUANTILE) ** 2 * run_variance / run_count))


class Ratio(NamedTuple):
    """An estimate and the bounds of its 95% bootstrap interval, which are NaN if it is undefined."""

    value: float
    low: float
    high: float

    @classmethod
    def from_resamples(cls, values: FloatArray) -> Ratio:
        """Build the percentile interval from the estimate `values[0]` and its resamples `values[1:]`."""
        finite = values[1:][np.isfinite(values[1:])]
        if len(finite) < UPPER_QUANTILE * RESAMPLE_COUNT:
            return cls(float(values[0]), np.nan, np.nan)
        return cls(float(values[0]), *np.quantile(finite, [1 - UPPER_QUANTILE, UPPER_QUANTILE]).tolist())


def compute_paired_means(reference: FloatArray, others: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the means of `reference` and of each column of `others` over their common runs. NaN marks a missing run.

    Row 0 is the sample, and each further row a resample of whole runs, which keeps the pairs together. The
    resamples depend only on the number of runs, so games that share their seeds are resampled together too.
    """
    present = ~np.isnan(others)
    columns = np.hstack([np.where(present, reference[:, None], 0), np.where(present, others, 0), present])
    sums = np.vstack([weights @ columns for weights in _generate_resample_weights(len(reference))])
    reference_sums, other_sums, counts = np.hsplit(sums, 3)
    counts[counts == 0] = np.nan
    counts[1:, present.sum(axis=0) < MIN_BOOTSTRAP_RUNS] = np.nan
    return reference_sums / counts, other_sums / counts


def _generate_resample_weights(n_runs: int) -> Iterator[FloatArray]:
    """Yield each run's multiplicity in the sample, then in the resamples, in chunks that bound memory."""
    yield np.ones((1, n_runs))
    rng, chunk_rows = np.random.default_rng(0), max(1, MAX_CHUNK_SIZE // n_runs)
    for start in range(0, RESAMPLE_COUNT, chunk_rows):
        rows = min(chunk_rows, RESAMPLE_COUNT - start)
        indices = rng.integers(n_runs, size=(rows, n_runs)) + n_runs * np.arange(rows)[:, None]
        yield np.bincount(indices.ravel(), minlength=indices.size).reshape(rows, n_runs).astype(float)


def resample_training_seeds(seed_means: FloatArray, method: str) -> FloatArray:
    """Return the factor by which other training seeds would scale a mean: 1 for the sample, then each resample's.

    A bootstrap of a few seeds is far too narrow, so the log of the factor follows Student's distribution instead. The
    weights depend only on `method` and the number of seeds, which preserves a seed's correlation between games.
    """
    seed_count, mean = len(seed_means), seed_means.mean()
    if seed_count < 2 or not mean:
        return np.ones(1 + RESAMPLE_COUNT)
    rng = np.random.default_rng(zlib.crc32(method.encode()))
    weights = rng.standard_normal((RESAMPLE_COUNT, seed_count))
    log_factors = weights @ (seed_means / mean - 1) / np.sqrt(seed_count * rng.chisquare(seed_count - 1, len(weights)))
    return np.exp(np.append(0, log_factors.clip(-MAX_LOG_FACTOR, MAX_LOG_FACTOR)))
