"""Validation of the arguments that `simulate` and `trace` share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.agents.team_spec import TeamLike, TeamSpec
from mmab_env.game.settings import DEFAULT_SETTINGS, Settings
from mmab_env.support.array_types import IntArray
from mmab_env.support.validation import MAX_RUN, make_argument_error, validate_integer, validate_size

SIMULATION_DEFAULTS = DEFAULT_SETTINGS | {"shuffle_arms": True}
CHECKPOINTS_PER_DECADE = 20
MAX_CHECKPOINTS = 10**7


def make_team_spec(team: TeamLike, keywords: Mapping[str, Any]) -> TeamSpec:
    """Validate a complete team and its game. A `TeamSpec` brings its own settings if `keywords` is empty."""
    if keywords or not isinstance(team, TeamSpec):
        settings = Settings.from_keywords(keywords, **SIMULATION_DEFAULTS)
        if len(settings.horizons) > 1:
            raise make_argument_error("horizon", "one integer outside the environments", settings.horizons)
        team = TeamSpec(team, settings)
    team.require_complete()
    return team


def make_log_checkpoints(horizon: int, per_decade: int = CHECKPOINTS_PER_DECADE) -> IntArray:
    """Return log-spaced round counts from 1 to `horizon` that include every power of ten."""
    exponents = np.arange(math.ceil(per_decade * math.log10(horizon))) / per_decade
    return np.unique(np.append(np.rint(10**exponents).astype(np.int64), horizon))


def validate_round_counts(name: str, round_counts: ArrayLike, horizon: int) -> IntArray:
    """Return the distinct values in ascending order."""
    validate_size(f"the length of {name}", len(round_counts) if isinstance(round_counts, range) else 0, MAX_CHECKPOINTS)

    values = np.asarray(round_counts)
    is_numeric = values.ndim == 1 and values.dtype.kind in "iuf"
    if not (is_numeric and ((values >= 1) & (values <= horizon) & (values == np.rint(values))).all()):
        raise make_argument_error(name, f"a list of integers from 1 to the horizon, {horizon:,}", round_counts)
    values = values.astype(np.int64)
    return values if (np.diff(values) > 0).all() else np.unique(values)


def validate_run_range(runs: int | range) -> range:
    if not isinstance(runs, range):
        runs = range(validate_integer("runs", runs, 1, MAX_RUN))
    if not runs or min(runs[0], runs[-1]) < 0 or max(runs[0], runs[-1]) > MAX_RUN:
        raise make_argument_error("runs", f"a range that is not empty and lies within 0 to {MAX_RUN:,}", runs)
    return runs


def validate_runs(runs: int | range, values_per_run: int) -> IntArray:
    runs = validate_run_range(runs)
    validate_size(f"runs times the {values_per_run:,} values kept for each", len(runs) * values_per_run)
    return np.arange(runs.start, runs.stop, runs.step, dtype=np.int64)
