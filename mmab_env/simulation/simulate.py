"""`simulate`: many runs of one team, on one core or several."""

import math
import pickle
import warnings
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from functools import cache
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmab_env.agents.team_spec import TeamLike, TeamSpec
from mmab_env.engine.player_state import Phase
from mmab_env.game.game_batch import count_game_cells
from mmab_env.game.settings import GameKeywords, Settings
from mmab_env.simulation.arguments import (
    SIMULATION_DEFAULTS,
    make_log_checkpoints,
    make_team_spec,
    validate_round_counts,
    validate_runs,
)
from mmab_env.simulation.batch import ProgressCallback, RunBatch
from mmab_env.simulation.result import Result
from mmab_env.support.array_types import IntArray
from mmab_env.support.progress import open_progress
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import validate_integer
from mmab_env.support.worker_processes import (
    make_picklable_error,
    resolve_worker_count,
    serialize_by_value,
    start_worker_pool,
)

MAX_BATCH_RUNS = 1024
# Bounds a process's memory; see `count_game_cells`.
MAX_CELLS_PER_PROCESS = 250_000
# Several batches for each worker balance the load. A team with a Python agent gains more from large batches.
COMPILED_BATCHES_PER_WORKER = 8
SCALARS_PER_RUN = 10

Columns = dict[str, NDArray[Any]]


@expand_keywords(SIMULATION_DEFAULTS)
def simulate(
    team: TeamLike,
    *,
    runs: int | range = 1,
    seed: int = 0,
    workers: int = 1,
    checkpoints: ArrayLike | None = None,
    progress: ProgressCallback | bool | None = None,
    **settings: Unpack[GameKeywords],
) -> Result:
    """Play independent games with a team, and return each run's regret.

    Args:
        team: One agent for all players, or a list with one for each. An agent is a name such as "huang" or
            "rnd-selfish-klucb:c=3", "module:attribute", a class, a factory, an SB3 model, its path or a `Population`.
        runs: The number of runs, or a range of run numbers. The seed and the run number determine a run.
        seed: Teams that are given the same seed play the same games.
        workers: The number of processes, or -1 for one on each core. The result does not depend on it.
        checkpoints: The round counts at which to record regret; 20 for each decade by default. T is always included.
        progress: True for a progress bar, or a function that receives the number of further runs that are complete.
        settings: The keywords of `Settings`. `means`, `n_players` and `horizon` are required.

    Returns:
        A `Result` with one row for each run.

    Raises:
        InputError: If an argument is invalid, or an agent does not support the game. An agent's own exception
            propagates, with a note that gives the run, round, player and source line.

    Example:
        >>> result = simulate("oracle", means=[0.9, 0.8, 0.5], n_players=2, horizon=1e9, runs=3)
        >>> result.final_regret
        array([0., 0., 0.])
    """
    team_spec = make_team_spec(team, settings)
    game, seed, workers = team_spec.settings, validate_integer("seed", seed), resolve_worker_count(workers)
    if checkpoints is None:
        round_counts = make_log_checkpoints(game.horizon)
    else:
        round_counts = np.union1d(validate_round_counts("checkpoints", checkpoints, game.horizon), game.horizon)
    run_numbers = validate_runs(
        runs, len(round_counts) + math.prod(game.table_shape) + game.max_players + SCALARS_PER_RUN
    )
    with open_progress(progress, len(run_numbers), team_spec.label) as report_progress:
        batches = list(_play_batches(team_spec, seed, run_numbers, round_counts, workers, report_progress))
    columns = {name: np.concatenate([batch.pop(name) for batch in batches]) for name in list(batches[0])}
    regret_by_phase, final_regret = columns.pop("regret_by_phase"), columns["curves"][:, -1]
    collision_regret = np.minimum(columns.pop("collision_regret"), final_regret)
    return Result(
        team=team_spec.label,
        knows=team_spec.knows,
        senses=team_spec.senses,
        role=team_spec.role,
        settings=game,
        seed=seed,
        checkpoints=round_counts,
        regret_by_phase={phase.name.lower(): regret_by_phase[:, phase] for phase in Phase},
        regret_by_cause={"collisions": collision_regret, "suboptimal_arms": final_regret - collision_regret},
        **columns,
    )


def compute_batch_size(settings: Settings) -> int:
    """Return the number of runs to play together."""
    return max(1, min(MAX_BATCH_RUNS, MAX_CELLS_PER_PROCESS // count_game_cells(settings)))


def _play_batches(
    team_spec: TeamSpec, seed: int, runs: IntArray, checkpoints: IntArray, workers: int, progress: ProgressCallback
) -> Iterator[Columns]:
    batch_count = workers * (COMPILED_BATCHES_PER_WORKER if workers > 1 and team_spec.is_compiled else 1)
    size = min(compute_batch_size(team_spec.settings), math.ceil(len(runs) / batch_count))
    batches = [runs[start : start + size] for start in range(0, len(runs), size)]
    serialized_team = _serialize_team(team_spec) if workers > 1 and len(batches) > 1 else None
    if serialized_team is None:
        yield from (_play_batch(team_spec, seed, batch, checkpoints, progress) for batch in batches)
        return
    pool: Any = start_worker_pool(min(workers, len(batches)))
    try:
        for future in [pool.submit(_play_in_worker, serialized_team, seed, batch, checkpoints) for batch in batches]:
            columns = future.result()
            progress(len(columns["runs"]))
            yield columns
    except BrokenExecutor as error:
        raise RuntimeError(f"a worker process crashed while it played {team_spec.label} with seed={seed}") from error
    finally:
        pool.shutdown(kill_workers=True)


def _serialize_team(team_spec: TeamSpec) -> bytes | None:
    try:
        return serialize_by_value(team_spec)
    except (TypeError, pickle.PicklingError) as error:
        warnings.warn(
            f"{team_spec.label} cannot be sent to workers ({error}), so it runs in this process", stacklevel=5
        )
        return None


_deserialize_team = cache(pickle.loads)


def _play_in_worker(serialized_team: bytes, seed: int, runs: IntArray, checkpoints: IntArray) -> Columns:
    try:
        return _play_batch(_deserialize_team(serialized_team), seed, runs, checkpoints, None)
    except Exception as error:
        raise make_picklable_error(error) from error.__cause__


def _play_batch(
    team_spec: TeamSpec, seed: int, runs: IntArray, checkpoints: IntArray, progress: ProgressCallback | None
) -> Columns:
    batch = RunBatch(team_spec, seed, runs, checkpoints)
    batch.play(progress)
    games, recorder = batch.games, batch.recorder
    return {
        "runs": runs,
        "curves": recorder.curves,
        "collision_curves": recorder.collision_curves,
        "regret_by_phase": recorder.regret_by_phase,
        "collision_regret": recorder.collision_regret,
        "collisions": games.state["collisions"].copy(),
        "ended_optimal": games.state["round_regret"] == 0,
        "in_opening": batch.in_opening,
        "seat_rewards": games.pulls["expected_reward"].copy(),
        "n_players": games.count_players(),
        "means": games.means,
    }
