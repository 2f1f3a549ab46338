"""Plays some runs of one entry. A worker writes no files, so a cluster needs no shared disk."""

import os
import pickle
import platform
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from types import ModuleType
from typing import Any, NamedTuple

from mmab_env import simulation
from mmab_env.bench.input_files import FileLog, log_file_access
from mmab_env.bench.shard import Shard
from mmab_env.game.settings import Settings
from mmab_env.simulation.simulate import simulate

REQUIRED_LIBRARIES = ("mmab-env", "numpy", "numba")
OPTIONAL_LIBRARIES = ("scipy", "torch", "stable_baselines3")

get_library_version = cache(version)


class Task(NamedTuple):
    """Consecutive runs of one entry.

    Attributes:
        teams: The team, or the focal agent and its partner. Each may be a `PlannedAgent.pickled_team`.
        installation: What `describe_installation` returns in the calling process.
        environment: The caller's values of the environment variables that the agents read.
        ignored_prefixes: The paths that are no inputs of the agents.
    """

    teams: list[Any]
    settings: Settings
    seed: int
    runs: range
    installation: str
    environment: dict[str, str | None]
    ignored_prefixes: tuple[str, ...]


class TaskOutput(NamedTuple):
    shard: Shard
    files: FileLog


class TaskError(NamedTuple):
    """An exception as text, since not every exception can be pickled."""

    error: str
    traceback: str = ""


def describe_installation() -> str:
    return f"mmab-env {get_library_version('mmab-env')} with engine version {simulation.ENGINE_VERSION}"


def list_versions(optional_libraries: Iterable[str]) -> dict[str, str]:
    """Return the versions of Python, the required libraries and `optional_libraries`."""
    libraries = [*REQUIRED_LIBRARIES, *optional_libraries]
    return {"python": platform.python_version()} | {name: get_library_version(name) for name in libraries}


def run_task(task: Task) -> TaskOutput | TaskError:
    if (installation := describe_installation()) != task.installation:
        return TaskError(f"the worker has {installation}; expected {task.installation}")
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    try:
        with _override_items(os.environ, task.environment), log_file_access(task.ignored_prefixes) as files:
            team, modules = _load_team(task)
            with _override_items(sys.modules, modules):
                result = simulate(team, runs=task.runs, seed=task.seed, **task.settings.keywords())
    except (Exception, SystemExit) as error:
        return TaskError(f"{type(error).__name__}: {error}", traceback.format_exc())
    timing = {"seconds": time.perf_counter() - start_time, "cpu_seconds": time.process_time() - start_cpu_time}
    if changed_paths := files.find_changed_inputs():
        return make_changed_input_error(changed_paths)
    versions = list_versions(filter(sys.modules.get, OPTIONAL_LIBRARIES))
    return TaskOutput(Shard.from_result(result, timing | {"versions": versions}), files)


def make_changed_input_error(paths: list[str]) -> TaskError:
    return TaskError(
        f"the agent's input {', '.join(paths)} changed during the benchmark, or differs between workers; "
        "benchmark a copy that does not change"
    )


def _load_team(task: Task) -> tuple[Any, dict[str, ModuleType]]:
    """Return the team for `simulate`, and the caller's versions of the modules that it imports."""
    loaded: list[Any] = [pickle.loads(team) if isinstance(team, bytes) else (team, {}) for team in task.teams]
    team, *partner = (team for team, _ in loaded)
    modules = {name: module for _, team_modules in loaded for name, module in team_modules.items()}
    return [team, *partner * (task.settings.max_players - 1)] if partner else team, modules


@contextmanager
def _override_items(mapping: MutableMapping[str, Any], items: Mapping[str, Any]) -> Iterator[None]:
    """Set `items` inside the block. The value None stands for an absent key."""

    def set_items(values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            if value is None:
                mapping.pop(key, None)
            else:
                mapping[key] = value

    previous = {key: mapping.get(key) for key, value in items.items() if mapping.get(key) != value}
    set_items({key: items[key] for key in previous})
    try:
        yield
    finally:
        set_items(previous)
