"""The games of a suite: the stored form of their settings, grids of settings, and generated names."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from mmab_env.bench.schema import (
    Boolean,
    Model,
    PositiveInteger,
    compute_digest,
    make_integer_validator,
    validate_text,
    wrap_in_list,
)
from mmab_env.bench.setting_tables import build_means, build_n_players, dump_means, dump_n_players
from mmab_env.game.means import PiecewiseMeans, PlayerMeans, UniformMeans
from mmab_env.game.schedules import PlayerSchedule, PoissonArrivals
from mmab_env.game.settings import Settings
from mmab_env.reporting.formatting import format_compact, format_count
from mmab_env.support.validation import MAX_ARMS, InputError, validate_size

MAX_GRID_SIZE = 10_000
MAX_MEANS_IN_NAME = 6
DIGEST_LENGTH_IN_NAME = 6


class GameSettings(Model):
    """The settings of one game, as suites and manifests write them."""

    means: Any
    n_players: Any = None
    horizon: PositiveInteger
    reveal_horizon: Boolean = True
    shuffle_arms: Boolean = True
    allow_idle: Boolean = False
    # An upper limit: an agent observes only what it declares, and reports list sensing agents separately.
    feedback: str = "full"
    observation: str = "last"
    n_arms: Annotated[int, make_integer_validator(1, MAX_ARMS)] | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        tables = {"means": dump_means(settings.means), "n_players": dump_n_players(settings.n_players)}
        return cls.parse(settings.keywords() | tables | {"n_arms": settings.n_arms})

    def build_settings(self) -> Settings:
        keywords = {key: value for key, value in self if key not in ("n_arms", "n_players")}
        keywords["means"] = build_means(self.means, self.n_arms)
        if self.n_players is not None:
            keywords["n_players"] = build_n_players(self.n_players)
        settings = Settings.from_keywords(keywords)
        if self.n_arms not in (None, settings.n_arms):
            raise InputError(f"n_arms is {self.n_arms}, but means has {settings.n_arms} arms")
        return settings


class Game(NamedTuple):
    """Named settings. `grid` is the number of the `[[games]]` table that defines the game."""

    name: str
    grid: int
    settings: Settings

    def dump_settings(self) -> dict[str, Any]:
        """Return the settings as a suite file writes them."""
        return GameSettings.from_settings(self.settings).model_dump()


def expand_grid(axes: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Return the Cartesian product of `axes`, in which a value that is not a list counts as a list of one."""
    lists = {key: wrap_in_list(value) for key, value in axes.items()}
    for key, values in lists.items():
        if not values:
            raise InputError(f"the list for {key} is empty")
    validate_size("the size of the grid", math.prod(map(len, lists.values())), MAX_GRID_SIZE)
    return (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))


def expand_games(table: Mapping[str, Any], grid: int) -> list[Game]:
    """Return the games of one `[[games]]` table."""
    axes = {key: value for key, value in table.items() if key != "name"}
    if isinstance(means := axes.get("means"), list | tuple) and not any(map(_is_means_value, means)):
        axes["means"] = [means]
    points = [GameSettings.parse(point).build_settings() for point in expand_grid(axes)]
    name_parts = [_list_name_parts(settings) for settings in points]
    if "name" in table:
        prefix, shared_parts = validate_text("name", table["name"]), set.intersection(*map(set, name_parts))
        name_parts = [[prefix, *(part for part in parts if part not in shared_parts)] for parts in name_parts]
    return [Game(" ".join(parts), grid, settings) for parts, settings in zip(name_parts, points, strict=True)]


def _is_means_value(item: Any) -> bool:
    """Whether an item of `means` describes all arms of a game, as opposed to one arm."""
    return isinstance(
        item, list | tuple | np.ndarray | Mapping | str | os.PathLike | PlayerMeans | PiecewiseMeans
    ) or callable(item)


def _list_name_parts(settings: Settings) -> list[str]:
    return [
        *_format_n_players(settings.n_players),
        f"K={settings.n_arms}",
        f"T={format_compact(settings.horizon)}",
        _format_means(settings.means),
        *(
            f"{key}={str(value).lower()}"
            for key, value in settings.keywords().items()
            if key not in ("means", "n_players", "horizon") and value != GameSettings.model_fields[key].default
        ),
    ]


def _format_n_players(n_players: Any) -> list[str]:
    match n_players:
        case range():
            return [f"J={n_players[0]}" + f"-{n_players[-1]}" * (len(n_players) > 1)]
        case PlayerSchedule():
            return [f"J<={n_players.max_players}", f"schedule {_format_digest(dump_n_players(n_players))}"]
        case PoissonArrivals(rate, mean_duration, max_players):
            return [f"J<={max_players}", f"rate={rate:g}", f"duration={mean_duration:g}"]
    return [f"J={n_players}"]


def _format_digest(data: Any) -> str:
    """Identify a value that is too long for a name."""
    return compute_digest(data)[:DIGEST_LENGTH_IN_NAME]


def _format_means(means: Any) -> str:
    data = dump_means(means)
    match means:
        case UniformMeans():
            return f"U({means.low:g},{means.high:g})"
        case PlayerMeans():
            return f"matrix {_format_digest(data)}"
        case PiecewiseMeans(segments):
            return f"{format_count(len(segments), 'segment')} {_format_digest(data)}"
    if len(means) > 2 and np.allclose(np.diff(means, 2), 0, rtol=0, atol=1e-12):
        return f"{means[0]:g}..{means[-1]:g}" if means[0] != means[-1] else f"all {means[0]:g}"
    return ",".join(f"{mean:g}" for mean in means[:MAX_MEANS_IN_NAME]) + ",..." * (len(means) > MAX_MEANS_IN_NAME)
