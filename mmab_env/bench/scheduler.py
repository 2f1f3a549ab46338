"""Splits runs into tasks of about a second, submits them, and attributes each failure to one run of one job."""

import logging
import math
import queue
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from mmab_env.bench.executors import InProcessExecutor, IsolatedProcessExecutor
from mmab_env.bench.manifest import Failure
from mmab_env.bench.planning import Job, Plan
from mmab_env.bench.shard import Shard
from mmab_env.bench.worker import Task, TaskError, TaskOutput, describe_installation, make_changed_input_error, run_task

TASK_SECONDS = 1.0
PROGRESS_INTERVAL_SECONDS = 0.25
MAX_TASK_RUNS = 4096
# A network's rounding depends on its batch, so its tasks are fixed blocks of runs, whatever the timing.
BATCH_POLICY_RUNS = 1024
# Agents that are called every round share the fixed cost of a round, which is small with this many players in a task.
MIN_LOCKSTEP_PLAYERS = 256
# The size of a caller's executor is unknown and may grow.
MAX_PENDING_TASKS = 1024


class Progress(NamedTuple):
    """The progress of one call to `run_suite`.

    Attributes:
        finished_run_count: The runs that are done.
        total_run_count: The runs to play, without those that were already stored.
        fraction: The estimated fraction of the computing time that has passed.
        is_replay: Whether the runs are stored ones, which are replayed for verification before new ones are played.
    """

    finished_run_count: int
    total_run_count: int
    fraction: float
    is_replay: bool


class RunQueue:
    """The runs that one job has yet to play."""

    def __init__(self, job: Job, ranges: Iterable[range]) -> None:
        self.job, self.team = job, job.key[1:]
        self.game_size = job.game.settings.horizon * job.game.settings.n_arms
        self.ranges = deque(ranges)
        self.remaining_run_count = sum(map(len, self.ranges))
        self.pending_task_count = self.finished_task_count = 0
        self.seconds_per_run: float | None = None
        self.failure: Failure | None = None

    def pop_task_runs(self, seconds_per_run: float | None, worker_count: int) -> range:
        runs = self.ranges.popleft()
        if self.job.has_batch_policy:
            size = BATCH_POLICY_RUNS - runs.start % BATCH_POLICY_RUNS
        else:
            size = round(TASK_SECONDS / seconds_per_run) if seconds_per_run else 1
            if not self.job.is_compiled:
                lockstep_size = MIN_LOCKSTEP_PLAYERS // self.job.game.settings.max_players
                size = max(size, min(lockstep_size, math.ceil(self.remaining_run_count / worker_count)))
        size = max(1, min(size, MAX_TASK_RUNS))
        if len(runs) > size:
            self.ranges.appendleft(runs[size:])
        return runs[:size]

    def bisect_failure(self, runs: range, error: TaskError, seed: int) -> None:
        """Halve failing `runs` down to the first that fails. The runs before that one are still played."""
        if len(runs) > 1:
            self.ranges += runs[: len(runs) // 2], runs[len(runs) // 2 :]
        elif self.failure is None or runs.start < self.failure.run:
            self.failure = Failure(seed=seed, run=runs.start, **error._asdict())
        if self.failure:
            self.ranges = deque(range(runs.start, min(runs.stop, self.failure.run)) for runs in self.ranges)
        self.ranges = deque(sorted(filter(None, self.ranges), key=lambda runs: runs.start))


def find_missing_runs(stored_ranges: Iterable[range], run_count: int) -> list[range]:
    """Return the parts of `range(run_count)` that the ascending `stored_ranges` do not cover."""
    gaps, start = [], 0
    for runs in [*stored_ranges, range(run_count, run_count)]:
        gaps.append(range(start, min(runs.start, run_count)))
        start = max(start, runs.stop)
    return list(filter(None, gaps))


class Scheduler:
    """Plays run queues on an executor, in round-robin order so that every team is timed early.

    A task whose worker dies may be the victim of another task. It is repeated while no other task is pending, and
    counts as a failure of its job only if it is lost again.
    """

    def __init__(
        self, plan: Plan, executor: Executor | None, worker_count: int, progress: Callable[[Progress], Any] | None
    ) -> None:
        self._plan, self._worker_count, self._progress = plan, worker_count, progress
        self._local_executor = IsolatedProcessExecutor(worker_count)
        self._executor = executor or (InProcessExecutor() if worker_count == 1 else self._local_executor)
        self._capacity = max(worker_count, MAX_PENDING_TASKS) if executor else worker_count
        self._pending: dict[Future[Any], tuple[RunQueue, range, bool]] = {}
        self._completed: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._lost_tasks: deque[tuple[RunQueue, range]] = deque()
        self._ready_queues: OrderedDict[RunQueue, None] = OrderedDict()
        self._last_timed_queues: dict[Any, RunQueue] = {}
        self.opened_paths: set[str] = set()

    def close(self) -> None:
        for future in self._pending:
            future.cancel()
        self._local_executor.shutdown()

    def play_runs(
        self, queues: list[RunQueue], handle_shard: Callable[[RunQueue, range, Shard], None], is_replay: bool = False
    ) -> int:
        """Play `queues` until they are empty, pass each shard to `handle_shard`, and return the number of runs."""
        self._ready_queues = OrderedDict.fromkeys(queues)
        progress = Progress(0, sum(run_queue.remaining_run_count for run_queue in queues), 0.0, is_replay)
        run_count, total_seconds, reported_seconds = 0, 0.0, 0.0
        self._submit_tasks()
        while self._pending:
            run_queue, runs, shard = self._wait_for_task()
            if self._capacity > 1:
                self._submit_tasks()  # so that no worker waits for the disk
            if shard:
                handle_shard(run_queue, runs, shard)
                run_count += len(runs)
                total_seconds += shard.about["seconds"]
                new_seconds = total_seconds - reported_seconds
                is_due = new_seconds > PROGRESS_INTERVAL_SECONDS or run_count in (len(runs), progress.total_run_count)
                if self._progress and is_due:
                    remaining_seconds = self._estimate_remaining_seconds(queues, total_seconds / run_count)
                    # Scaling the remaining fraction keeps it monotonic when the estimate grows.
                    fraction = 1 - (1 - progress.fraction) * remaining_seconds / (new_seconds + remaining_seconds)
                    progress = progress._replace(finished_run_count=run_count, fraction=fraction)
                    reported_seconds = total_seconds
                    self._progress(progress)
            self._submit_tasks()
        return run_count

    def _submit_tasks(self) -> None:
        if self._lost_tasks:
            if not self._pending:
                self._submit_task(*self._lost_tasks.popleft(), is_retry=True)
            return
        if any(is_retry for _, _, is_retry in self._pending.values()):
            return
        while self._ready_queues and len(self._pending) < self._capacity:
            run_queue, _ = self._ready_queues.popitem(last=False)
            if run_queue.ranges:
                seconds_per_run = self._estimate_seconds_per_run(run_queue)
                self._submit_task(run_queue, run_queue.pop_task_runs(seconds_per_run, self._worker_count))
                # The first timing includes loading code, so a job gets more concurrent tasks as it finishes some.
                if run_queue.pending_task_count < max(self._worker_count, run_queue.finished_task_count):
                    self._ready_queues[run_queue] = None

    def _submit_task(self, run_queue: RunQueue, runs: range, is_retry: bool = False) -> None:
        try:
            future = self._submit_to_executor(run_queue.job, runs)
        except BrokenExecutor as error:
            logging.getLogger(__name__).warning("continuing on local processes, as the executor is broken: %s", error)
            self._executor, self._capacity = self._local_executor, self._worker_count
            future = self._submit_to_executor(run_queue.job, runs)
        self._pending[future] = run_queue, runs, is_retry
        run_queue.pending_task_count += 1
        future.add_done_callback(self._completed.put)

    def _submit_to_executor(self, job: Job, runs: range) -> Future[Any]:
        executor, teams = self._executor, [agent.entry.team for agent in job.agents]
        if not isinstance(executor, InProcessExecutor | ThreadPoolExecutor):
            if all(agent.pickled_team for agent in job.agents):
                teams = [agent.pickled_team for agent in job.agents]
            else:
                executor = InProcessExecutor()
        environment = {name: value for agent in job.agents for name, value in agent.fingerprint.environment.items()}
        seed, ignored_prefixes = self._plan.suite.seed, self._plan.files.ignored_prefixes
        task = Task(teams, job.game.settings, seed, runs, describe_installation(), environment, ignored_prefixes)
        return executor.submit(run_task, task)

    def _wait_for_task(self) -> tuple[RunQueue, range, Shard | None]:
        future = self._completed.get()
        run_queue, runs, is_retry = self._pending.pop(future)
        run_queue.pending_task_count -= 1
        self._ready_queues[run_queue] = None
        try:
            output: TaskOutput | TaskError = future.result()
        except CancelledError:
            raise OSError("the executor cancelled a task and may have shut down; run again to resume") from None
        except Exception as error:
            if not is_retry:
                self._lost_tasks.append((run_queue, runs))
                return run_queue, runs, None
            first_line = str(error).partition("\n")[0]
            output = TaskError(f"the task or its worker was lost: {type(error).__name__}: {first_line}", str(error))
        if isinstance(output, TaskOutput) and (changed_paths := self._plan.files.merge(output.files)):
            output = make_changed_input_error(changed_paths)
        if isinstance(output, TaskError):
            run_queue.bisect_failure(runs, output, self._plan.suite.seed)
            return run_queue, runs, None
        run_queue.job.input_paths.update(output.files.digests)
        self.opened_paths.update(output.files.digests)
        run_queue.remaining_run_count -= len(runs)
        run_queue.finished_task_count += 1
        run_queue.seconds_per_run = output.shard.about["seconds"] / len(runs)
        self._last_timed_queues[run_queue.team] = run_queue
        return run_queue, runs, output.shard

    def _estimate_seconds_per_run(self, run_queue: RunQueue) -> float | None:
        """Return the measured time, or an upper estimate from the same team in another game."""
        timed = run_queue if run_queue.seconds_per_run else self._last_timed_queues.get(run_queue.team)
        if timed is None or timed.seconds_per_run is None:
            return None
        return timed.seconds_per_run * max(1, run_queue.game_size / timed.game_size)

    def _estimate_remaining_seconds(self, queues: list[RunQueue], default_seconds_per_run: float) -> float:
        return sum(
            run_queue.remaining_run_count * (self._estimate_seconds_per_run(run_queue) or default_seconds_per_run)
            for run_queue in queues
            if run_queue.ranges or run_queue.pending_task_count
        )
