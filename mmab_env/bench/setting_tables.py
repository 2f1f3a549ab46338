"""The values of `means` and `n_players` as suites and manifests write them. Each kind is a table with its own keys."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from mmab_env.bench.schema import Model, PositiveInteger, Probability
from mmab_env.game.means import PiecewiseMeans, PlayerMeans, UniformMeans
from mmab_env.game.means_csv import read_means_table
from mmab_env.game.schedules import PlayerSchedule, PoissonArrivals
from mmab_env.support.validation import InputError, make_argument_error, validate_integer


class SpacedMeans(Model):
    """Means that are evenly spaced from `first` to `last`."""

    first: Probability
    last: Probability

    def build_value(self, n_arms: int | None) -> Any:
        return np.linspace(self.first, self.last, _require_arm_count(n_arms, self))


class SampledMeans(Model):
    """Means that are drawn uniformly from `low` to `high` in each run."""

    low: Probability
    high: Probability

    def build_value(self, n_arms: int | None) -> Any:
        return UniformMeans(_require_arm_count(n_arms, self), self.low, self.high)


class MatrixMeans(Model):
    matrix: Any

    def build_value(self, n_arms: int | None) -> Any:
        is_path = isinstance(self.matrix, str | os.PathLike)
        return PlayerMeans(np.atleast_2d(read_means_table(self.matrix)) if is_path else self.matrix)


class SegmentedMeans(Model):
    segments: list[tuple[Any, Any]]

    def build_value(self, n_arms: int | None) -> Any:
        return PiecewiseMeans([(start_round, build_means(means, n_arms)) for start_round, means in self.segments])


class PlayerRange(Model):
    """A number of players that is drawn from `low` to `high`, inclusive, in each run."""

    low: PositiveInteger
    high: PositiveInteger

    def build_value(self) -> Any:
        return range(self.low, validate_integer("high in n_players", self.high, self.low) + 1)


class PlayerIntervals(Model):
    intervals: Any

    def build_value(self) -> Any:
        return PlayerSchedule(self.intervals)


class PlayerArrivals(Model):
    """JSON has no infinity, so a `mean_duration` of None stands for it."""

    rate: Any
    mean_duration: Any
    max_players: Any

    def build_value(self) -> Any:
        duration = math.inf if self.mean_duration is None else self.mean_duration
        return PoissonArrivals(self.rate, duration, self.max_players)


def build_means(means: Any, n_arms: int | None) -> Any:
    """Convert a table or the path of a CSV file to a value for `Settings`. Other values are returned as they are."""
    if isinstance(means, str | os.PathLike):
        table = read_means_table(means)
        return table if table.ndim == 1 else PlayerMeans(table)
    if isinstance(means, Mapping):
        return _parse_table("means", means, SpacedMeans, SampledMeans, MatrixMeans, SegmentedMeans).build_value(n_arms)
    return means


def build_n_players(n_players: Any) -> Any:
    if isinstance(n_players, Mapping):
        return _parse_table("n_players", n_players, PlayerRange, PlayerIntervals, PlayerArrivals).build_value()
    return n_players


def dump_means(means: Any) -> Any:
    """Convert `Settings.means` to JSON data that refers to no file."""
    match means:
        case tuple():
            return list(means)
        case UniformMeans():
            return {"low": float(means.low), "high": float(means.high)}
        case PlayerMeans(tuple() as matrix):
            return {"matrix": list(map(list, matrix))}
        case PiecewiseMeans(segments):
            return {"segments": [[start_round, dump_means(segment)] for start_round, segment in segments]}
    raise make_argument_error("means", "data that can be stored; the only such sampler is UniformMeans", means)


def dump_n_players(n_players: Any) -> Any:
    """Convert `Settings.n_players` to JSON data."""
    match n_players:
        case range() if n_players.step != 1:
            raise make_argument_error("n_players", "a range with step 1", n_players)
        case range():
            return {"low": n_players.start, "high": n_players.stop - 1}
        case PlayerSchedule(intervals):
            return {"intervals": list(map(list, intervals))}
        case PoissonArrivals():
            return {key: None if value == math.inf else value for key, value in asdict(n_players).items()}
    return n_players


def _parse_table(name: str, table: Mapping[str, Any], *models: type[Model]) -> Any:
    """Validate `table` as the first of `models` with which it shares a key."""
    for model in models:
        if table.keys() & model.model_fields.keys():
            try:
                return model.parse(table)
            except InputError as error:
                raise InputError(f"in {name}: {error}") from None
    allowed = " or ".join("{ " + ", ".join(model.model_fields) + " }" for model in models)
    raise make_argument_error(f"a table for {name}", f"one with the keys {allowed}", table)


def _require_arm_count(n_arms: int | None, means: Model) -> int:
    if n_arms is None:
        raise InputError(f"the key n_arms is required with means = {means.model_dump()}")
    return n_arms
