"""The arrivals and departures of one game, generated in order, so that memory follows the players present."""

import heapq
import math
from typing import NamedTuple

from mmab_env.draws import uniform
from mmab_env.game.schedules import FOREVER, PlayerSchedule, PoissonArrivals


class Arrival(NamedTuple):
    player: int
    # Unique within the game. Under a PlayerSchedule it equals `player`.
    player_id: int
    stop_round: int


class PresenceProcess:
    """`arrival_count` is the number of players who have arrived so far."""

    def __init__(self, schedule: PlayerSchedule | PoissonArrivals, key: int) -> None:
        self._schedule, self._key = schedule, key
        self.arrival_count = self._draw_count = 0
        # A heap of (stop_round, player).
        self._departures: list[tuple[int, int]] = []
        self._next_arrival_time = 0.0
        self._free_players: list[int] = []
        if isinstance(schedule, PlayerSchedule):
            self._next_arrival_time = schedule.intervals[schedule._arrival_order[0]][0]
        else:
            self._free_players = list(range(schedule.max_players))

    @property
    def next_event_round(self) -> int:
        return min(int(self._next_arrival_time), self._departures[0][0] if self._departures else FOREVER)

    def pop_events(self, now: int) -> tuple[list[int], list[Arrival]]:
        """Return the players who depart before round `now`, and those who arrive in it."""
        schedule, arrivals, departures = self._schedule, [], []
        while self._next_arrival_time < now + 1:
            if isinstance(schedule, PoissonArrivals):
                arrival = self._draw_arrival(schedule, now)
            else:
                arrival = self._pop_listed_arrival(schedule)
            if arrival is not None:
                arrivals.append(arrival)
                self.arrival_count += 1
                heapq.heappush(self._departures, (arrival.stop_round, arrival.player))
        # After the arrivals, so that the last observation of a player is not overwritten by its successor's first.
        while self._departures and self._departures[0][0] <= now:
            departures.append(heapq.heappop(self._departures)[1])
            heapq.heappush(self._free_players, departures[-1])
        return departures, arrivals

    def _pop_listed_arrival(self, schedule: PlayerSchedule) -> Arrival:
        player, *following = schedule._arrival_order[self.arrival_count : self.arrival_count + 2]
        self._next_arrival_time = schedule.intervals[following[0]][0] if following else FOREVER
        return Arrival(player, player, schedule.intervals[player][1] or FOREVER)

    def _draw_arrival(self, schedule: PoissonArrivals, now: int) -> Arrival | None:
        gap, stay = (-math.log(uniform(self._key, self._draw_count + offset)) for offset in range(2))
        self._draw_count += 2
        self._next_arrival_time = (
            min(self._next_arrival_time + gap / schedule.rate, FOREVER) if schedule.rate else FOREVER
        )
        if not self._free_players:
            return None
        # The floor of an exponential variate with this rate is geometric.
        departure_rate = -math.log1p(-1 / schedule.mean_duration) if schedule.mean_duration > 1 else math.inf
        stop_round = min(now + 1 + int(stay / departure_rate), FOREVER) if departure_rate else FOREVER
        return Arrival(heapq.heappop(self._free_players), self.arrival_count, stop_round)
