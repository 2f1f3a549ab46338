"""The values that an agent can receive. It gets one only if its constructor has a parameter of that name."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mmab_env.game.game_batch import GameBatch
from mmab_env.game.observations import Layout
from mmab_env.game.settings import Settings
from mmab_env.support.array_types import FloatArray


class PlayerContext(NamedTuple):
    """One player of one game."""

    games: GameBatch
    game_index: int
    player: int
    layout: Layout

    @property
    def seed(self) -> int:
        return int(self.games.player_seeds.item(self.game_index, self.player))

    @property
    def n_players(self) -> int:
        return int(self.games.state["n_players"].item(self.game_index))

    @property
    def start_round(self) -> int:
        """The global round in which the player's own clock started."""
        return int(self.games.pulls["start_round"].item(self.game_index, self.player))

    @property
    def change_points(self) -> tuple[int, ...]:
        """The later change points, on the player's own clock."""
        start_round = self.start_round
        return tuple(point - start_round for point in self.games.settings.change_points if point > start_round)

    @property
    def initial_means(self) -> FloatArray:
        """(K,), or (J, K) if each player has its own means."""
        table = self.games.means_tables[self.game_index, 0]
        return np.array(table[: self.n_players] if self.games.settings.has_player_means else table[0])

    def get_ranked_mean(self, rank: int) -> float:
        """Return the `rank`-th largest mean, or the smallest if `rank` exceeds K."""
        means = self.games.means_tables[self.game_index, 0, 0]
        return float(np.sort(means)[-min(rank, len(means))])

    @property
    def gap(self) -> float:
        """1 if J >= K, since there is then no suboptimal arm to identify."""
        rank = self.n_players
        return self.get_ranked_mean(rank) - self.get_ranked_mean(rank + 1) if rank < self.layout.n_arms else 1.0


class KnowledgeItem(NamedTuple):
    symbol: str
    get_value: Callable[[PlayerContext], Any]
    # The game variants in which the value is not defined.
    undefined_in: tuple[str, ...] = ()


SCHEDULE, PLAYER_MEANS, PIECEWISE_MEANS = (
    "players arrive and depart",
    "each player has its own means",
    "the means change",
)
ALL_VARIANTS = SCHEDULE, PLAYER_MEANS, PIECEWISE_MEANS


def list_variants(settings: Settings) -> list[str]:
    flags = settings.schedule, settings.has_player_means, settings.change_points
    return list(itertools.compress(ALL_VARIANTS, flags))


# Every player may have these.
BASIC_INPUTS: dict[str, Callable[[PlayerContext], Any]] = {
    "n_arms": lambda context: context.layout.n_arms,
    "allow_idle": lambda context: context.games.settings.allow_idle,
    "has_player_means": lambda context: context.games.settings.has_player_means,
    "layout": lambda context: context.layout,
    "seed": lambda context: context.seed,
    "rng": lambda context: np.random.default_rng(context.seed),
}

# These are an advantage, so every table lists them.
PRIOR_KNOWLEDGE = {
    "horizon": KnowledgeItem("T", lambda context: context.games.state["horizon"].item(context.game_index)),
    "n_players": KnowledgeItem("J", lambda context: context.n_players, (SCHEDULE,)),
    "mu_min": KnowledgeItem("mu_min", lambda context: float(context.games.means_tables[context.game_index].min())),
    "mu_j": KnowledgeItem("mu_J", lambda context: context.get_ranked_mean(context.n_players), ALL_VARIANTS),
    "gap": KnowledgeItem("gap", lambda context: context.gap, ALL_VARIANTS),
    "means": KnowledgeItem("means", lambda context: context.initial_means, (PIECEWISE_MEANS,)),
    "seat": KnowledgeItem("seat", lambda context: context.player, (SCHEDULE,)),
    "start_round": KnowledgeItem("start_round", lambda context: context.start_round),
    "change_points": KnowledgeItem("change_points", lambda context: context.change_points),
    "n_change_points": KnowledgeItem("U", lambda context: len(context.games.settings.change_points)),
}
