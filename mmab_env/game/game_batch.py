"""A batch of games, each determined by a seed and a run number. Every environment and the simulator use it."""

import bisect
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.draws import derive_key
from mmab_env.game import game_setup
from mmab_env.game.game_setup import MEANS_STREAM, SCHEDULE_STREAM
from mmab_env.game.means import is_sampled, sample_means_table
from mmab_env.game.optimum import set_matching_optimum
from mmab_env.game.presence import PresenceProcess
from mmab_env.game.reward_kernel import ARM, GAME, PULL, pull_arms
from mmab_env.game.schedules import FOREVER
from mmab_env.game.settings import Settings
from mmab_env.jit import BoundKernel, bind_arguments, kernel
from mmab_env.support.array_types import BoolArray, Float32Array, FloatArray, IntArray, RecordArray
from mmab_env.support.validation import (
    InputError,
    make_argument_error,
    validate_action,
    validate_integer,
    validate_size,
)

Split = Literal["evaluation", "training"]
SPLITS: tuple[Split, ...] = get_args(Split)

# The memory of a batch's observations and agents is proportional to n_games times `count_game_cells`.
MAX_BATCH_CELLS = 2 * 10**7


def count_game_cells(settings: Settings) -> int:
    return (settings.n_arms + 4) * settings.max_players + math.prod(settings.table_shape) - settings.n_arms


class GameBatch:
    """`n_games` games, each with its own clock. None of this is visible to a player.

    Attributes:
        state: (n_games,) GAME records.
        arms: (n_games, rows * (n_arms + 1)) ARM records.
        pulls: (n_games, max_players) PULL records of the latest round.
        means_tables: (n_games, segments, rows, n_arms), with the arms in the order that the players see.
        runs: (n_games,) run numbers.
        keys: (n_games,) the key from which each game is drawn.
        player_ids: (n_games, max_players) a number that is unique to each player of a game, or ABSENT.
        player_seeds: (n_games, max_players) seeds for the agents.
        start_count: The number of calls of `start_runs` so far.
        start_ids: (n_games,) the value of `start_count` after each game's start.
        change_count: Incremented whenever some game starts, or its players change.
        change_ids: (n_games,) the value of `change_count` after each game's latest change.
    """

    def __init__(self, settings: Settings, n_games: int) -> None:
        self.settings = settings
        self.n_games = validate_integer("n_games", n_games, 1)
        description = "n_games times the size of a game, (K + 4) J plus any further means,"
        validate_size(description, self.n_games * count_game_cells(settings), MAX_BATCH_CELLS)
        segment_count, row_count, n_arms = settings.table_shape
        self.state = np.zeros(self.n_games, GAME)
        self.arms = np.zeros((self.n_games, row_count * (n_arms + 1)), ARM)
        self.pulls = np.zeros((self.n_games, settings.max_players), PULL)
        self.means_tables = np.zeros((self.n_games, *settings.table_shape))
        self.runs, self.keys, self.start_ids, self.change_ids = (np.zeros(self.n_games, np.int64) for _ in range(4))
        self.player_ids, self.player_seeds = (np.zeros(self.pulls.shape, np.int64) for _ in range(2))
        self.start_count = self.change_count = 0
        self._root_keys = np.zeros((self.n_games, 2), np.int64)
        self._ascending_means = np.zeros((self.n_games, segment_count, n_arms))
        self._presence: dict[int, PresenceProcess] = {}
        self._has_events = not settings.is_static

    def set_seed(
        self, seed: int | None, split: Split = "evaluation", game_indices: ArrayLike | slice = slice(None)
    ) -> None:
        """Select the family of games that run numbers refer to. A `seed` of None draws entropy."""
        entropy = None if seed is None else validate_integer("seed", seed)
        sequence = np.random.SeedSequence(entropy, spawn_key=(1,) if split == "training" else ())
        # The game and the agents have unrelated root keys, so that an agent cannot derive the game from its seed.
        self._root_keys[game_indices] = sequence.generate_state(2, np.uint64) >> np.uint64(1)  # type: ignore[index]

    def start_runs(
        self, runs: ArrayLike, game_indices: ArrayLike | None = None, n_players: ArrayLike | None = None
    ) -> None:
        """Start the runs numbered `runs` at `game_indices` (all by default). `n_players` replaces the drawn J."""
        settings = self.settings
        indices = np.arange(self.n_games)[slice(None) if game_indices is None else np.asarray(game_indices)]
        run_numbers, fixed_counts, keys = np.zeros((3, len(indices)), np.int64)
        run_numbers[:] = runs
        if n_players is not None:
            fixed_counts[:] = n_players
            if fixed_counts.size and not 1 <= fixed_counts.min() <= fixed_counts.max() <= settings.max_players:
                raise make_argument_error("n_players", f"from 1 to {settings.max_players}", n_players)
        game_setup.derive_game_keys(self._root_keys, indices, run_numbers, keys)
        tables = self._sample_means(keys)
        self.start_count += 1
        self.change_count += 1
        self.runs[indices], self.keys[indices] = run_numbers, keys
        self.start_ids[indices], self.change_ids[indices] = self.start_count, self.change_count
        self._ascending_means[indices] = np.sort(tables[:, :, 0])
        counts, horizons = ((each.start, each.step, len(each)) for each in (settings.player_counts, settings.horizons))
        game_setup.initialize_games(
            self._setup_arrays, indices, tables, fixed_counts, counts, horizons,
            settings.shuffle_arms, settings.allow_idle, settings.schedule is not None,
        )  # fmt: skip
        for game_index in indices.tolist() if self._has_events or settings.has_player_means else ():
            if settings.schedule:
                key = derive_key(self.keys[game_index], SCHEDULE_STREAM)
                self._presence[game_index] = PresenceProcess(settings.schedule, key)
            self.apply_game_events(game_index)

    @property
    def _setup_arrays(self) -> game_setup.SetupArrays:
        return game_setup.SetupArrays(
            self.state, self.arms, self.pulls, self.means_tables, self._ascending_means,
            self.keys, self.runs, self._root_keys, self.player_ids, self.player_seeds,
        )  # fmt: skip

    @cached_property
    def _sampler_rng(self) -> np.random.Generator:
        return np.random.default_rng(0)

    @cached_property
    def _fixed_table(self) -> FloatArray | None:
        means = self.settings.means
        return None if is_sampled(means) else sample_means_table(means, self._sampler_rng)

    def _sample_means(self, keys: IntArray) -> FloatArray:
        tables = np.empty((len(keys), *self.settings.table_shape))
        if self._fixed_table is not None:
            tables[:] = self._fixed_table
            return tables
        state = dict(self._sampler_rng.bit_generator.state, has_uint32=0)
        for row, game_key in enumerate(keys.tolist()):
            # Setting the state of one generator is ten times faster than creating a new one.
            key = int(derive_key(game_key, MEANS_STREAM))
            state["state"] = {"state": key << 64 | int(derive_key(key, 0)), "inc": int(derive_key(key, 1)) | 1}
            self._sampler_rng.bit_generator.state = state
            table = sample_means_table(self.settings.means, self._sampler_rng)
            for axis, name in (2, "arms"), (1, "rows"):
                if table.shape[axis] != (expected := tables.shape[axis + 1]):
                    raise InputError(f"the means sampler must always return {expected} {name}, not {table.shape[axis]}")
            tables[row] = table
        return tables

    def apply_events(self) -> None:
        """Apply the events of every unfinished game that has reached one."""
        if self._has_events:
            is_due = (self.state["round"] == self.state["next_event_round"]) & ~self.finished
            for game_index in np.flatnonzero(is_due).tolist():
                self.apply_game_events(game_index)

    def apply_game_events(self, game_index: int) -> None:
        """Apply the change point, departures and arrivals of a game's current round, and update its optimum."""
        settings, now, next_event_round = self.settings, self.state["round"].item(game_index), FOREVER
        if presence := self._presence.get(game_index):
            departures, arrivals = presence.pop_events(now)
            for player in departures:
                self._set_presence(game_index, player, game_setup.ABSENT, now)
            for arrival in arrivals:
                self._set_presence(game_index, *arrival)
            next_event_round = presence.next_event_round
            self.change_count += 1
            self.change_ids[game_index] = self.change_count
        segment = bisect.bisect(settings.change_points, now)
        next_event_round = min([next_event_round, *settings.change_points[segment : segment + 1]])
        self._start_interval(game_index, segment, next_event_round, settings.allow_idle)
        if settings.has_player_means:
            thresholds = self.arms[game_index]["threshold"].reshape(settings.max_players, -1)
            present_thresholds = thresholds[self.pulls[game_index]["present"]]
            set_matching_optimum(self.state[game_index], present_thresholds, settings.allow_idle)

    @cached_property
    def _set_presence(self) -> BoundKernel:
        return bind_arguments(game_setup.set_presence, self._setup_arrays, examples=(0, 0, 0, 0))

    @cached_property
    def _start_interval(self) -> BoundKernel:
        return bind_arguments(game_setup.start_interval, self._setup_arrays, examples=(0, 0, 0, False))

    def step(self, actions: ArrayLike) -> Float32Array:
        """Play one round of each unfinished game, and apply the events that follow it."""
        rewards = self.play_round(actions)
        self.apply_events()
        return rewards

    def play_round(self, actions: ArrayLike) -> Float32Array:
        """Play one round of each unfinished game. `actions` and the returned rewards are (n_games, max_players)."""
        actions, rewards = convert_actions(actions, self.pulls.shape), np.zeros(self.pulls.shape, np.float32)
        invalid_index = self._play_round(actions, rewards)
        if invalid_index >= 0:
            game_index, player = divmod(invalid_index, actions.shape[1])
            validate_action(f"actions[{game_index}, {player}]", actions[game_index, player], self.settings.n_actions)
        return rewards

    @cached_property
    def _play_round(self) -> BoundKernel:
        examples = np.zeros((1, 1), np.int64), np.zeros((1, 1), np.float32)
        return bind_arguments(play_round, self.state, self.arms, self.pulls, self.settings.n_actions, examples=examples)

    @property
    def finished(self) -> BoolArray:
        """(n_games,) whether each game has ended."""
        return self.state["round"] >= self.state["end_round"]

    @property
    def present(self) -> BoolArray:
        """(n_games, max_players) whether each player index has a player in the next round."""
        return self.pulls["present"].copy()

    @property
    def means(self) -> FloatArray:
        """(n_games, *settings.means_shape) the means of whole games."""
        return self.means_tables.reshape(self.n_games, *self.settings.means_shape)

    @property
    def current_means(self) -> FloatArray:
        """(n_games, K), or (n_games, J, K) with means for each player, in the current segment."""
        segments = np.searchsorted(self.settings.change_points, self.state["last_event_round"], side="right")
        means = self.means_tables[np.arange(self.n_games), segments]
        return means if self.settings.has_player_means else means[:, 0]

    def count_players(self) -> IntArray:
        """Return (n_games,) the number of players who have taken part so far."""
        if self.settings.schedule:
            return np.array([self._presence[game_index].arrival_count for game_index in range(self.n_games)])
        return self.state["n_players"].copy()


def convert_actions(actions: ArrayLike, shape: Sequence[int]) -> IntArray:
    """Return a user's actions as a contiguous int64 array of `shape`. The range of the values is not checked."""
    try:
        array = np.asarray(actions)
    except ValueError:
        raise InputError(f"actions must be an array of shape {tuple(shape)}, not a ragged list") from None
    if array.shape != tuple(shape):
        raise InputError(f"actions must have shape {tuple(shape)}, not {array.shape}")
    if array.dtype.kind not in "iu":
        raise InputError(f"actions must be integers, not {array.dtype}")
    return np.ascontiguousarray(array, np.int64)


@kernel
def play_round(
    state: RecordArray, arms: RecordArray, pulls: RecordArray, n_actions: int, actions: IntArray, rewards: Float32Array
) -> int:
    """Fill `rewards` and return -1, or change nothing and return the flat index of an invalid action."""
    # One vectorised pass handles the usual case. The action of an absent player may have any value.
    flat_actions, largest_action = actions.reshape(-1), np.uint64(0)
    for index in range(len(flat_actions)):
        largest_action = max(largest_action, np.uint64(flat_actions[index]))
    for game_index in range(len(state) if largest_action >= np.uint64(n_actions) else 0):
        game = state[game_index]
        for player in range(game.n_players if game.round < game.end_round else 0):
            if pulls[game_index, player].present and not 0 <= actions[game_index, player] < n_actions:
                return game_index * actions.shape[1] + player
    for game_index in range(len(state)):
        game = state[game_index]
        if game.round < game.end_round:
            pull_arms(game, arms[game_index], pulls[game_index], actions[game_index], 1, rewards[game_index])
    return -1
