"""The values of the setting `n_players` with which players arrive and depart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mmab_env.support.validation import (
    MAX_HORIZON,
    MAX_PLAYERS,
    make_argument_error,
    validate_integer,
    validate_real,
)

MAX_EXPECTED_ARRIVALS = 10**6
#: A number of rounds that outlasts every game.
FOREVER = 1 << 62


@dataclass(frozen=True)
class PlayerSchedule:
    """A value for `n_players` with which each player is present for one interval of rounds.

    Regret is measured against the best assignment of the players who are present.

    Args:
        intervals: For each player, `(start_round, stop_round)`. Rounds count from 0, and the player is present from
            `start_round` up to, not including, `stop_round`. With a `stop_round` of None it stays to the end.

    Example:
        >>> from mmab_env import trace
        >>> schedule = PlayerSchedule([(0, 2), (1, None)])
        >>> trace("random", means=[0.9, 0.5], n_players=schedule, horizon=3).present.tolist()
        [[True, False], [True, True], [False, True]]
    """

    intervals: Sequence[tuple[int, int | None]]

    def __post_init__(self) -> None:
        if not hasattr(self.intervals, "__len__") or not 1 <= len(self.intervals) <= MAX_PLAYERS:
            allowed = f"a list of 1 to {MAX_PLAYERS:,} pairs (start_round, stop_round)"
            raise make_argument_error("intervals", allowed, self.intervals)
        intervals = []
        for player, interval in enumerate(self.intervals):
            if not hasattr(interval, "__len__") or len(interval) != 2:
                raise make_argument_error(f"intervals[{player}]", "a pair (start_round, stop_round)", interval)
            start_round, stop_round = interval
            start_round = validate_integer(f"the start round of intervals[{player}]", start_round, 0, MAX_HORIZON)
            stop_round = None if stop_round == math.inf else stop_round
            if stop_round is not None:
                name = f"the stop round of intervals[{player}], which starts at {start_round},"
                stop_round = validate_integer(name, stop_round, start_round + 1, MAX_HORIZON + 1)
            intervals.append((start_round, stop_round))
        object.__setattr__(self, "intervals", tuple(intervals))

    @property
    def max_players(self) -> int:
        """The number of player indices, which is the number of intervals."""
        return len(self.intervals)

    @cached_property
    def _arrival_order(self) -> list[int]:
        return sorted(range(len(self.intervals)), key=lambda player: self.intervals[player][0])


@dataclass(frozen=True)
class PoissonArrivals:
    """A value for `n_players` with which each game draws a schedule of arrivals and departures.

    The first player arrives in round 0. A new player takes the lowest player index that was free in the previous
    round too, and is turned away if there is none.

    Args:
        rate: The expected number of arrivals in a round.
        mean_duration: The mean of the geometric number of rounds that a player stays, or `math.inf`.
        max_players: The number of player indices, and so the most players that are present at once.

    Example:
        >>> from mmab_env import simulate
        >>> arrivals = PoissonArrivals(rate=1e-3, mean_duration=1000, max_players=3)
        >>> result = simulate("rnd-selfish-klucb", means=[0.9, 0.5, 0.1], n_players=arrivals, horizon=1e5)
        >>> bool(result.reward_share[0] > 0.8)
        True
    """

    rate: float
    mean_duration: float
    max_players: int

    def __post_init__(self) -> None:
        duration = self.mean_duration
        vars(self).update(
            rate=validate_real("rate", self.rate, 0),
            mean_duration=math.inf if duration == math.inf else validate_real("mean_duration", duration, 1),
            max_players=validate_integer("max_players", self.max_players, 1, MAX_PLAYERS),
        )


def compute_max_arrivals(schedule: PlayerSchedule | PoissonArrivals, horizon: int) -> int:
    """Bound the players of one game. By Bernstein's inequality, a draw exceeds it less than once in 1e14."""
    if isinstance(schedule, PlayerSchedule):
        return schedule.max_players
    expected_count = schedule.rate * horizon
    return math.ceil(expected_count + 9 * math.sqrt(expected_count) + 25)
