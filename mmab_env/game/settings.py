"""The settings of a game, which are the same keywords in every environment and in `simulate`."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, Self, TypedDict, get_args

from numpy.typing import ArrayLike

from mmab_env.game.means import (
    Means,
    PiecewiseMeans,
    PlayerMeans,
    Sampler,
    get_table_shape,
    list_segments,
    normalize_means,
)
from mmab_env.game.schedules import MAX_EXPECTED_ARRIVALS, PlayerSchedule, PoissonArrivals
from mmab_env.support.validation import (
    MAX_HORIZON,
    MAX_PLAYERS,
    InputError,
    format_suggestion,
    make_argument_error,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_size,
)

Feedback = Literal["reward", "collision", "full"]
ObservationType = Literal["last", "statistics"]

FEEDBACK: tuple[str, ...] = get_args(Feedback)
OBSERVATIONS: tuple[str, ...] = get_args(ObservationType)
MAX_ARMS_TIMES_PLAYERS = 10**7


class GameKeywords(TypedDict, total=False):
    """The keywords of `Settings`, for `**settings: Unpack[GameKeywords]`."""

    means: ArrayLike | Sampler | PlayerMeans | PiecewiseMeans
    n_players: int | range | PlayerSchedule | PoissonArrivals
    horizon: float | range
    reveal_horizon: bool
    shuffle_arms: bool
    allow_idle: bool
    feedback: Feedback
    observation: ObservationType


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The validated settings of a game.

    Args:
        means: The mean of each arm, a sampler `f(rng)` that returns them for each game, `PlayerMeans` or
            `PiecewiseMeans`.
        n_players: J, a range from which each game draws J uniformly, `PlayerSchedule` or `PoissonArrivals`.
        horizon: T. Environments also accept a range, from which each game draws T log-uniformly.
        reveal_horizon: Whether players may know T.
        shuffle_arms: Whether each game permutes the arms.
        allow_idle: Whether action K, which pulls no arm, exists.
        feedback: `"reward"`, `"collision"` (adds the collision flag) or `"full"` (also adds the arm's draw).
        observation: `"last"`, or `"statistics"`, which appends features of each arm.

    Attributes:
        n_arms: K.
        horizons: The possible values of T. After validation, `horizon` is the largest of them.
        table_shape: (segments, rows, K) of a game's means.

    Example:
        >>> Settings(means=[0.9, 0.5, 0.1], n_players=2, horizon=1e6).n_arms
        3
    """

    means: Means
    n_players: int | range | PlayerSchedule | PoissonArrivals
    horizon: int
    reveal_horizon: bool = True
    shuffle_arms: bool = False
    allow_idle: bool = False
    feedback: str = "reward"
    observation: str = "last"
    n_arms: int = field(init=False)
    horizons: range = field(init=False, repr=False)
    table_shape: tuple[int, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        means, n_players = normalize_means(self.means), self.n_players
        horizons = _make_range(_validate_count("horizon", self.horizon, MAX_HORIZON))
        table_shape = get_table_shape(means)
        vars(self).update(
            means=means,
            table_shape=table_shape,
            n_arms=table_shape[2],
            n_players=n_players if self.schedule else _validate_count("n_players", n_players, MAX_PLAYERS),
            horizon=horizons[-1],
            horizons=horizons,
            feedback=validate_choice("feedback", self.feedback, FEEDBACK),
            observation=validate_choice("observation", self.observation, OBSERVATIONS),
        )
        if self.has_player_means and table_shape[1] != self.max_players:
            raise InputError(
                f"PlayerMeans has {table_shape[1]} rows, but n_players={n_players} needs {self.max_players}, "
                "one for each player index"
            )
        if isinstance(n_players, PoissonArrivals):
            validate_size("rate times horizon", math.ceil(n_players.rate * self.horizon), MAX_EXPECTED_ARRIVALS)
        for name in ("reveal_horizon", "shuffle_arms", "allow_idle"):
            vars(self)[name] = validate_boolean(name, getattr(self, name))
        validate_size("the number of arms times n_players", self.n_arms * self.max_players, MAX_ARMS_TIMES_PLAYERS)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], **defaults: Any) -> Self:
        """Build settings from a user's `keywords` and the `defaults` of an entry point."""
        values = {**DEFAULT_SETTINGS, **defaults, **keywords}
        if "n_players" not in keywords and _has_player_means(values.get("means")):
            values["n_players"] = get_table_shape(values["means"])[1]
        for name in values.keys() - SETTING_NAMES:
            suggestion = format_suggestion(name, SETTING_NAMES)
            raise InputError(f"unknown setting {name!r}{suggestion}; the settings are {', '.join(SETTING_NAMES)}")
        for name in SETTING_NAMES:
            if name not in values:
                raise InputError(f"the setting {name} is required")
        return cls(**values)

    def keywords(self) -> dict[str, Any]:
        """Return the keywords that build equal settings."""
        values = {name: getattr(self, name) for name in SETTING_NAMES}
        return values | {"horizon": self.horizons} if len(self.horizons) > 1 else values

    @property
    def player_counts(self) -> range:
        """The possible values of J. With a schedule, that is the number of player indices."""
        n_players = self.n_players
        return _make_range(n_players if isinstance(n_players, int | range) else n_players.max_players)

    @property
    def schedule(self) -> PlayerSchedule | PoissonArrivals | None:
        """`n_players` if players arrive and depart, and otherwise None."""
        return self.n_players if isinstance(self.n_players, PlayerSchedule | PoissonArrivals) else None

    @cached_property
    def has_player_means(self) -> bool:
        """Whether the means depend on the player."""
        return _has_player_means(self.means)

    @cached_property
    def change_points(self) -> tuple[int, ...]:
        """The rounds, counted from 0, in which new means start."""
        return self.means.change_points if isinstance(self.means, PiecewiseMeans) else ()

    @property
    def means_shape(self) -> tuple[int, ...]:
        """(K,), preceded by J with `PlayerMeans`, and then by the number of segments with `PiecewiseMeans`."""
        has_axis = isinstance(self.means, PiecewiseMeans), self.has_player_means, True
        return tuple(itertools.compress(self.table_shape, has_axis))

    @property
    def is_static(self) -> bool:
        """Whether the players and the means stay the same throughout a game."""
        return not (self.schedule or self.change_points)

    @property
    def max_players(self) -> int:
        """The largest possible J."""
        return self.player_counts[-1]

    @property
    def n_actions(self) -> int:
        """K, plus one for the idle action if it exists."""
        return self.n_arms + self.allow_idle


SETTING_NAMES = tuple(setting.name for setting in fields(Settings) if setting.init)
DEFAULT_SETTINGS = {setting.name: setting.default for setting in fields(Settings) if setting.default is not MISSING}


def _has_player_means(means: Any) -> bool:
    return any(isinstance(segment, PlayerMeans) for segment in list_segments(means))


def _validate_count(name: str, count: Any, limit: int) -> int | range:
    if not isinstance(count, range):
        return validate_integer(name, count, 1, limit)
    ascending = count if count.step > 0 else count[::-1]
    if not ascending or ascending[0] < 1 or ascending[-1] > limit:
        raise make_argument_error(name, f"a range that is not empty and lies within 1 to {limit:,}", count)
    return ascending


def _make_range(count: int | range) -> range:
    return count if isinstance(count, range) else range(count, count + 1)
