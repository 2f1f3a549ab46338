"""Kernels that draw a game from its key, and apply its change points, arrivals and departures."""

import math
from typing import NamedTuple

from mmab_env.draws import below, derive_key, uniform
from mmab_env.game.optimum import compute_threshold, set_shared_optimum
from mmab_env.game.schedules import FOREVER
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import FloatArray, IntArray, RecordArray

# A game's key yields an independent key for each of these streams.
DRAW_STREAM, MEANS_STREAM, PERMUTATION_STREAM, PLAYER_COUNT_STREAM = range(4)
HORIZON_STREAM, POPULATION_STREAM, SCHEDULE_STREAM = range(4, 7)
# The ID at a player index that has no player.
ABSENT = -1

# A range as (start, step, length).
KernelRange = tuple[int, int, int]


class SetupArrays(NamedTuple):
    """The arrays of a `GameBatch`, each indexed by game."""

    state: RecordArray
    arms: RecordArray
    pulls: RecordArray
    means_tables: FloatArray
    ascending_means: FloatArray
    keys: IntArray
    runs: IntArray
    root_keys: IntArray
    player_ids: IntArray
    player_seeds: IntArray


@kernel
def derive_game_keys(root_keys: IntArray, indices: IntArray, runs: IntArray, keys: IntArray) -> None:
    for row in range(len(indices)):
        keys[row] = derive_key(root_keys[indices[row], 0], runs[row])


@kernel
def initialize_games(
    arrays: SetupArrays,
    indices: IntArray,
    tables: FloatArray,
    fixed_counts: IntArray,
    player_counts: KernelRange,
    horizons: KernelRange,
    shuffle: bool,
    allow_idle: bool,
    has_schedule: bool,
) -> None:
    """Start the games at `indices` with the unshuffled means `tables`. With a schedule, nobody is present yet."""
    _, _, row_count, n_arms = tables.shape
    for row in range(len(indices)):
        game_index = indices[row]
        game, key = arrays.state[game_index], arrays.keys[game_index]
        game.round = game.round_regret = game.colliding_players = game.collisions = game.regret = game.n_present = 0
        game.horizon = game.end_round = _draw_horizon(key, horizons)
        game.n_arms, game.n_players = n_arms, fixed_counts[row]
        if not game.n_players:
            game.n_players = player_counts[0] + player_counts[1] * below(key, PLAYER_COUNT_STREAM, player_counts[2])
        _permute_arms(tables[row], arrays.means_tables[game_index], derive_key(key, PERMUTATION_STREAM), shuffle)
        for index in range(arrays.arms.shape[1]):
            arm, arm_record = index % (n_arms + 1), arrays.arms[game_index, index]
            arm_record.occupancy = game.occupancy_offset = 0
            arm_record.weight, arm_record.key = arm < n_arms, derive_key(derive_key(key, DRAW_STREAM), arm)
        for player in range(arrays.pulls.shape[1]):
            pull = arrays.pulls[game_index, player]
            pull.expected_reward, pull.present = 0, False
            pull.means_offset = player * (n_arms + 1) if row_count > 1 else 0
            # This also clears the record and sets the seed of a player index that is not in use.
            set_presence(arrays, game_index, player, player, FOREVER)
            if has_schedule or player >= game.n_players:
                set_presence(arrays, game_index, player, ABSENT, -1)
        start_interval(arrays, game_index, 0, FOREVER, allow_idle)


@inline
def _draw_horizon(key: int, horizons: KernelRange) -> int:
    """Draw log-uniformly."""
    start, step, length = horizons
    value = start * math.exp(uniform(key, HORIZON_STREAM) * math.log1p(step * length / start))
    return start + step * min(int((value - start) / step), length - 1)


@inline
def _permute_arms(source: FloatArray, target: FloatArray, key: int, shuffle: bool) -> None:
    """Apply one Fisher-Yates shuffle to the last axis of every segment and row."""
    for arm in range(source.shape[2]):
        other_arm = below(key, arm, arm + 1) if shuffle else arm
        for segment in range(source.shape[0]):
            for row in range(source.shape[1]):
                target[segment, row, arm] = target[segment, row, other_arm]
                target[segment, row, other_arm] = source[segment, row, arm]


@kernel
def set_presence(arrays: SetupArrays, game_index: int, player: int, player_id: int, stop_round: int) -> None:
    """Let a player arrive in the current round, or depart if `player_id` is ABSENT."""
    game, pull = arrays.state[game_index], arrays.pulls[game_index, player]
    game.n_present += int(player_id != ABSENT) - int(pull.present)
    pull.present, pull.stop_round, arrays.player_ids[game_index, player] = player_id != ABSENT, stop_round, player_id
    if pull.present:
        run_key = derive_key(arrays.root_keys[game_index, 1], arrays.runs[game_index])
        arrays.player_seeds[game_index, player] = derive_key(run_key, player_id)
        pull.start_round, pull.arm = game.round, game.n_arms
        pull.reward = pull.draw = pull.threshold = 0
        pull.collided = pull.skip_sampling = False


@kernel
def start_interval(arrays: SetupArrays, game_index: int, segment: int, next_event_round: int, allow_idle: bool) -> None:
    """Set the thresholds, and the optimum for shared means, that hold from now until `next_event_round`."""
    game, means = arrays.state[game_index], arrays.means_tables[game_index, segment]
    game.last_event_round, game.next_event_round = game.round, next_event_round
    for row in range(means.shape[0]):
        for arm in range(game.n_arms):
            arrays.arms[game_index, row * (game.n_arms + 1) + arm].threshold = compute_threshold(means[row, arm])
    set_shared_optimum(game, arrays.ascending_means[game_index, segment], allow_idle)
