"""`collect_rollouts` and `iterate_rollouts`: every round of the runs of `simulate`, as a dataset."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from mmab_env.agents.team_spec import TeamLike, TeamSpec
from mmab_env.game.game_batch import MAX_BATCH_CELLS, count_game_cells
from mmab_env.game.observations import Layout, Observer, write_observations
from mmab_env.game.reward_kernel import pull_arms
from mmab_env.game.settings import GameKeywords, Settings
from mmab_env.jit import kernel
from mmab_env.simulation.arguments import SIMULATION_DEFAULTS, make_team_spec, validate_run_range
from mmab_env.simulation.batch import ProgressCallback
from mmab_env.simulation.simulate import compute_batch_size
from mmab_env.simulation.stepped_batch import SteppedBatch, select_team_actions
from mmab_env.support.array_types import BoolArray, Float32Array, FloatArray, IntArray, Observation, RecordArray
from mmab_env.support.progress import open_progress
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import validate_integer, validate_size

MAX_DATASET_BYTES = 2 * 10**9
# The allocator reuses blocks of this size. It maps larger ones anew, and their page faults can cost more than the game.
DEFAULT_CHUNK_BYTES = 16 * 10**6
ABSENT_ACTION = -1


@dataclass(frozen=True, eq=False, repr=False)
class Rollouts:
    """Consecutive rounds of some runs. `actions[r, t, p]` follows `observations[r, t, p]` and earns `rewards[r, t, p]`.

    The player axis has the largest possible J. An absent player has the action -1, and otherwise zeros, except that a
    departing player's final observation follows its last round, unless a new player takes that index at once.

    Attributes:
        team: The team's label.
        settings: The settings of the games.
        seed: The seed of the games.
        runs: (runs,) the run numbers.
        rounds: (rounds,) the round numbers, which count from 1.
        observations: (runs, rounds, players, layout.size) float32, as an environment with `settings` returns them.
        actions: (runs, rounds, players) int64. K is the idle action.
        rewards: (runs, rounds, players) float32.
        final_observations: (runs, players, layout.size) the observations after the last of `rounds`.
        mask: (runs, rounds, players) whether the player is present.
        first: (runs, rounds, players) whether this is a player's first round, which starts a trajectory.
        means: As in `Result`. No player observes them.
        regret: (runs,) the team's total pseudo-regret after the last of `rounds`.
    """

    team: str
    settings: Settings
    seed: int
    runs: IntArray
    rounds: IntArray
    observations: Observation
    actions: IntArray
    rewards: Float32Array
    final_observations: Observation
    mask: BoolArray
    first: BoolArray
    means: FloatArray
    regret: FloatArray

    @property
    def layout(self) -> Layout:
        """The indices in an observation."""
        return Layout.from_settings(self.settings)

    def __repr__(self) -> str:
        return f"<Rollouts of {self.team}: rounds {self.rounds[0]:,} to {self.rounds[-1]:,} of {len(self.runs):,} runs>"


@expand_keywords(SIMULATION_DEFAULTS)
def collect_rollouts(
    team: TeamLike,
    *,
    runs: int | range = 1,
    seed: int = 0,
    progress: ProgressCallback | bool | None = None,
    **settings: Unpack[GameKeywords],
) -> Rollouts:
    """Play the runs that `simulate` plays, and return every observation, action and reward.

    Args:
        team: As in `simulate`.
        runs: As in `simulate`.
        seed: As in `simulate`.
        progress: As in `simulate`.
        settings: As in `simulate`. They determine the recorded observations, whichever the agents declare.

    Returns:
        `Rollouts` with all rounds of all runs.

    Raises:
        InputError: Before any run is played, if the arrays would exceed 2 GB. `iterate_rollouts` has no such limit.

    Example:
        >>> rollouts = collect_rollouts("random", means=[0.9, 0.8, 0.5], n_players=2, horizon=100, runs=4)
        >>> rollouts.observations.shape, rollouts.actions.shape
        ((4, 100, 2, 6), (4, 100, 2))
    """
    team_spec, run_numbers = make_team_spec(team, settings), validate_run_range(runs)
    seed, game, run_count = validate_integer("seed", seed), team_spec.settings, len(run_numbers)
    description = f"the size in bytes for runs={run_count} and horizon={game.horizon} (iterate_rollouts yields chunks)"
    validate_size(description, _count_bytes(game, run_count, game.horizon), MAX_DATASET_BYTES)
    with open_progress(progress, run_count, team_spec.label) as report_progress:
        [rollouts] = _generate_chunks(team_spec, seed, run_numbers, run_count, game.horizon, report_progress)
    return rollouts


@expand_keywords(SIMULATION_DEFAULTS)
def iterate_rollouts(
    team: TeamLike,
    *,
    runs: int | range = 1,
    seed: int = 0,
    chunk_runs: int | None = None,
    chunk_rounds: int | None = None,
    **settings: Unpack[GameKeywords],
) -> Iterator[Rollouts]:
    """Yield the data of `collect_rollouts` in chunks, so that memory depends on neither `runs` nor the horizon.

    A size that is not given is chosen for chunks of about 16 MB, which hold complete runs where possible.

    Args:
        team: As in `simulate`.
        runs: As in `simulate`.
        seed: As in `simulate`.
        chunk_runs: The number of runs in a chunk.
        chunk_rounds: The number of rounds in a chunk.
        settings: As in `collect_rollouts`.

    Returns:
        An iterator that plays each chunk on demand: all rounds of the first runs in order, then those of the next.

    Raises:
        InputError: If one chunk would exceed 2 GB.

    Example:
        >>> chunks = iterate_rollouts("random", means=[0.9, 0.5], n_players=2, horizon=1e12, chunk_rounds=1000)
        >>> next(chunks), next(chunks).rounds[0].item()
        (<Rollouts of random: rounds 1 to 1,000 of 1 runs>, 1001)
    """
    team_spec, run_numbers = make_team_spec(team, settings), validate_run_range(runs)
    seed, game = validate_integer("seed", seed), team_spec.settings
    if chunk_runs is not None:
        chunk_runs = min(validate_integer("chunk_runs", chunk_runs, 1), len(run_numbers))
    if chunk_rounds is None:
        bytes_per_round = _count_bytes(game, chunk_runs or 1, 1) - _count_bytes(game, chunk_runs or 1, 0)
        chunk_rounds = max(DEFAULT_CHUNK_BYTES // bytes_per_round, 1)
    chunk_rounds = min(validate_integer("chunk_rounds", chunk_rounds, 1), game.horizon)
    if chunk_runs is None:
        fitting_runs = DEFAULT_CHUNK_BYTES // _count_bytes(game, 1, chunk_rounds)
        chunk_runs = max(min(fitting_runs, compute_batch_size(game), len(run_numbers)), 1)
    description = f"the size in bytes for chunk_runs={chunk_runs} and chunk_rounds={chunk_rounds}"
    validate_size(description, _count_bytes(game, chunk_runs, chunk_rounds), MAX_DATASET_BYTES)
    if chunk_rounds < game.horizon:
        # The agents of all these runs stay in memory between chunks.
        validate_size("chunk_runs times (K + 4) times J", chunk_runs * count_game_cells(game), MAX_BATCH_CELLS)
    return _generate_chunks(team_spec, seed, run_numbers, chunk_runs, chunk_rounds, lambda run_count: None)


def _count_bytes(settings: Settings, run_count: int, round_count: int) -> int:
    """Return the size of the arrays of a `Rollouts`."""
    observation_bytes = 4 * Layout.from_settings(settings).size
    # A pull also has an action, a reward and two flags. A run also has its number and its regret.
    player_bytes = round_count * (observation_bytes + 8 + 4 + 2) + observation_bytes
    run_bytes = settings.max_players * player_bytes + 8 * (math.prod(settings.means_shape) + 2)
    return run_count * run_bytes + 8 * round_count


def _generate_chunks(
    team_spec: TeamSpec, seed: int, runs: range, chunk_runs: int, chunk_rounds: int, progress: ProgressCallback
) -> Iterator[Rollouts]:
    horizon, batch_size = team_spec.settings.horizon, compute_batch_size(team_spec.settings)
    for run_index in range(0, len(runs), chunk_runs):
        run_numbers = runs[run_index : run_index + chunk_runs]
        unfinished_batches: dict[int, RolloutBatch] = {}
        for start in range(0, horizon, chunk_rounds):
            stop = min(start + chunk_rounds, horizon)
            chunk = _allocate_rollouts(team_spec, seed, np.array(run_numbers), np.arange(start + 1, stop + 1))
            for row in range(0, len(run_numbers), batch_size):
                rows = slice(row, row + batch_size)
                batch = unfinished_batches.pop(row) if start else RolloutBatch(team_spec, seed, chunk.runs[rows])
                batch.fill_rows(chunk, rows, progress)
                if stop < horizon:
                    unfinished_batches[row] = batch
            yield chunk


def _allocate_rollouts(team_spec: TeamSpec, seed: int, runs: IntArray, rounds: IntArray) -> Rollouts:
    game = team_spec.settings
    shape, size = (len(runs), len(rounds), game.max_players), Layout.from_settings(game).size
    return Rollouts(
        team=team_spec.label,
        settings=game,
        seed=seed,
        runs=runs,
        rounds=rounds,
        observations=np.empty((*shape, size), np.float32),
        actions=np.empty(shape, np.int64),
        rewards=np.zeros(shape, np.float32),
        final_observations=np.empty((len(runs), game.max_players, size), np.float32),
        mask=np.empty(shape, bool),
        first=np.empty(shape, bool),
        means=np.empty((len(runs), *game.means_shape)),
        regret=np.empty(len(runs)),
    )


class RolloutBatch(SteppedBatch):
    def __init__(self, team_spec: TeamSpec, seed: int, runs: IntArray) -> None:
        super().__init__(team_spec, seed, runs)
        settings = team_spec.settings
        self._observer = Observer(Layout.from_settings(settings), self.games, range(settings.max_players))

    def fill_rows(self, chunk: Rollouts, rows: slice, progress: ProgressCallback) -> None:
        """Play the rounds of `chunk`, and write them to its `rows`."""
        outputs = (
            chunk.observations[rows],
            chunk.actions[rows],
            chunk.rewards[rows],
            chunk.mask[rows],
            chunk.first[rows],
        )
        self.play_rounds(len(chunk.rounds), _record_rounds, (self._observer.kernel_arguments[2:], *outputs), progress)
        chunk.final_observations[rows] = self._observer.observe()
        chunk.means[rows], chunk.regret[rows] = self.games.means, self.games.state["regret"]


@kernel
def _record_rounds(
    state: RecordArray,
    arms: RecordArray,
    pulls: RecordArray,
    players: RecordArray,
    observer_arguments: tuple[Any, ...],
    observations: Observation,
    actions: IntArray,
    rewards: Float32Array,
    mask: BoolArray,
    first: BoolArray,
    start: int,
    stop: int,
) -> bool:
    """The loop of `play_rounds` that fills the arrays of a `Rollouts`, whose first round follows round `start`."""
    columns, enabled, observed_rounds, statistics, layout = observer_arguments
    is_waiting = False
    for row in range(len(state)):
        game, rows = state[row], slice(row, row + 1)
        view = state[rows], pulls[rows], columns, enabled[rows], observed_rounds[rows], statistics[rows], layout
        for step in range(game.round - start, stop - start):
            if not select_team_actions(game, pulls[row], players[row], actions[row, step]):
                is_waiting = True
                break
            write_observations(*view, observations[row, step : step + 1])
            for index in range(pulls.shape[1]):
                pull = pulls[row, index]
                mask[row, step, index] = pull.present
                first[row, step, index] = pull.present and pull.start_round == game.round
                if not pull.present:
                    actions[row, step, index] = ABSENT_ACTION
            pull_arms(game, arms[row], pulls[row], actions[row, step], 1, rewards[row, step])
    return is_waiting
