"""`run_suite`: plays the runs of a suite that a results directory does not hold yet."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from typing import Any

from mmab_env.agents.agent_spec import AgentSpecLike
from mmab_env.agents.population import Population
from mmab_env.bench.fingerprint import compute_fingerprint
from mmab_env.bench.manifest import Failure, Manifest
from mmab_env.bench.planning import Plan, PlannedAgent
from mmab_env.bench.replay import find_changed_agents
from mmab_env.bench.results import Results, build_results
from mmab_env.bench.resume import ManifestMerger
from mmab_env.bench.scheduler import Progress, RunQueue, Scheduler, find_missing_runs
from mmab_env.bench.shard import Shard
from mmab_env.bench.store import Store
from mmab_env.bench.suite import SuiteLike, load_suite
from mmab_env.support.progress import open_progress
from mmab_env.support.worker_processes import resolve_worker_count

AgentEntryLike = AgentSpecLike | Population | Sequence[AgentSpecLike | Population] | Mapping[str, Any]


class AgentsFailed(RuntimeError):
    """Raised by `run_suite` if an agent failed, after all other runs have been played and stored.

    Attributes:
        results: The content of the results directory. The `failure` of an entry has the traceback.
    """

    def __init__(self, message: str, results: Results) -> None:
        super().__init__(message)
        self.results = results


def run_suite(
    suite: SuiteLike,
    out: str | os.PathLike[str],
    *,
    agents: AgentEntryLike | Sequence[AgentEntryLike] = (),
    only: bool = False,
    runs: int | None = None,
    seed: int | None = None,
    cross_play: bool | list[str] | None = None,
    replace: bool = False,
    workers: int = 1,
    executor: Executor | None = None,
    progress: Callable[[Progress], Any] | bool | None = None,
) -> Results:
    """Play a suite and store every run. Runs that are already stored are verified and reused.

    Args:
        suite: The name of a built-in suite, the path of a TOML file, or the content of such a file as a dict.
        out: The results directory, which is created if necessary.
        agents: Additional agents, each a team as for `simulate` or a dict `{"agent": ..., "label": ...}`. A
            glob such as `"runs/*.zip"`, or a dict `{"training_seeds": [...], "label": ...}`, is one method.
        only: Whether to play only `agents`, and not the suite's own.
        runs: The number of runs for each agent and game. By default the suite's.
        seed: The seed that determines every game. By default the suite's.
        cross_play: Whether to pair all agents, or the labels to pair. By default the suite's.
        replace: Whether to recompute stored results that are incompatible, instead of raising `InputError`.
        workers: The number of processes, or -1 for one on each core. The results do not depend on it.
        executor: An executor to use instead of local processes. It is not shut down.
        progress: True for a progress bar, or a function that receives a `Progress` several times a second.

    Returns:
        All results that `out` holds afterwards.

    Raises:
        AgentsFailed: If an agent raised an exception or crashed its worker. The message has the seed and the run.
        InputError: If the suite is invalid, or `out` has incompatible or damaged files. No result is changed.

    Example:
        >>> import tempfile
        >>> from mmab_env.bench import run_suite
        >>> suite = {"means": [0.9, 0.5, 0.1], "n_players": 2, "horizon": 100, "games": {"name": "easy"}}
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     results = run_suite(suite, directory, agents=["oracle"], only=True, runs=3)
        ...     results["easy", "oracle"].final_regret.tolist()
        [0.0, 0.0, 0.0]
    """
    store, worker_count = Store(out), resolve_worker_count(workers)
    plan = Plan(load_suite(suite, agents, only, runs=runs, seed=seed, cross_play=cross_play), store.index_paths)
    with (
        _open_suite_progress(progress, plan.suite.name) as report_progress,
        store.lock(),
        closing(Scheduler(plan, executor, worker_count, report_progress)) as scheduler,
    ):
        stored = store.read_manifest_for_update()
        manifest = ManifestMerger(plan, store, scheduler, replace).merge(stored)
        if stored and stored.replaced != manifest.replaced:
            store.csv_path.unlink(missing_ok=True)  # it lists replaced runs, and this call may be interrupted
        store.write_manifest(manifest)
        store.delete_unfinished_shards()
        played_run_count = _play_missing_runs(plan, manifest, store, scheduler)
        if played_run_count:
            _replace_runs_of_modified_agents(plan, manifest, store, scheduler)
        plan.update_inputs()
        results = dataclasses.replace(build_results(store, manifest), played_run_count=played_run_count)
        store.replace_csv(manifest, results.to_csv)
    failed_ids = {job.record.id for job in plan.jobs if job.record.failure}
    if failed_ids:
        messages = [entry.failure_message for entry in results.entries if entry.id in failed_ids]
        raise AgentsFailed("\n".join(messages), results)
    return results


@contextmanager
def _open_suite_progress(
    progress: Callable[[Progress], Any] | bool | None, description: str
) -> Iterator[Callable[[Progress], Any] | None]:
    """Yield `progress`, or for True a function that shows the progress of the new runs as a bar."""
    if callable(progress) or progress is None:
        yield progress
        return
    with open_progress(progress, 1, description) as advance:
        shown_fraction = 0.0

        def update_bar(state: Progress) -> None:
            nonlocal shown_fraction
            if not state.is_replay:
                advance(state.fraction - shown_fraction)
                shown_fraction = state.fraction

        yield update_bar
        advance(1 - shown_fraction)


def _play_missing_runs(plan: Plan, manifest: Manifest, store: Store, scheduler: Scheduler) -> int:
    def store_shard(run_queue: RunQueue, runs: range, shard: Shard) -> None:
        record = run_queue.job.record
        if not run_queue.job.input_paths.issubset(record.inputs or ()):
            plan.update_inputs()
            store.write_manifest(manifest)  # first, so that no run is ever stored without its inputs
        store.write_shard(record.id, runs, shard)

    shards = store.list_shards()
    queues = [RunQueue(job, find_missing_runs(shards[job.record.id], plan.suite.runs)) for job in plan.jobs]
    played_run_count = scheduler.play_runs(queues, store_shard)
    for run_queue in queues:
        run_queue.job.record.failure = run_queue.failure
    return played_run_count


def _replace_runs_of_modified_agents(plan: Plan, manifest: Manifest, store: Store, scheduler: Scheduler) -> None:
    """Fail the agents whose behavior changed while they played, in a way that no task could observe."""

    def is_modified(agent: PlannedAgent) -> bool:
        is_file_changed = bool(unobserved_changes & agent.input_paths)
        return is_file_changed or compute_fingerprint(agent.entry.members).digest != agent.digest_before_play

    unobserved_changes = set(plan.files.find_changed_inputs()) - scheduler.opened_paths
    modified = set(filter(is_modified, plan.agents.values()))
    entry_ids = {job: job.record.id for job in plan.jobs if modified.intersection(job.agents)}
    if not entry_ids or not (changes := find_changed_agents(entry_ids, (), store, scheduler)):
        return
    shards, detached = store.list_shards(), {entry.id: entry for entry in manifest.detach_entries()}
    for job in plan.jobs:
        if reasons := [changes[label] for label in job.labels if label in changes]:
            # Without a fingerprint, these runs are never restored.
            manifest.replaced.append(detached[job.record.id].model_copy(update={"fingerprints": {}}))
            job.record.id = plan.make_record(job, shards).id
            error = f"its global variables, code or files changed during the benchmark, and {reasons[0]}"
            job.record.failure = Failure(seed=plan.suite.seed, run=0, error=error, traceback="")
