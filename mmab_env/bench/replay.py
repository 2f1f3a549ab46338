"""Verifies stored runs by playing them again and comparing the results."""

import bisect
from collections.abc import Container, Mapping
from functools import lru_cache

from mmab_env.bench.planning import Job
from mmab_env.bench.scheduler import RunQueue, Scheduler
from mmab_env.bench.shard import Shard
from mmab_env.bench.store import Store

# The sample of a user's agent takes about this long for each entry, and has at least this many runs.
SAMPLE_SECONDS = 1.0
MIN_SAMPLE_RUNS = 4


def find_changed_agents(
    entry_ids: Mapping[Job, str], full_replay_jobs: Container[Job], store: Store, scheduler: Scheduler
) -> dict[str, str]:
    """Replay stored runs, and return the labels whose behavior has changed, each with a description of the change.

    Args:
        entry_ids: For each job to verify, the id of its stored entry.
        full_replay_jobs: The jobs that replay all of their runs, as opposed to a sample.
    """
    stored_ranges = store.list_shards()
    queues = [
        RunQueue(job, ranges if job in full_replay_jobs else _select_sample(job, store.read_shards(entry_id, ranges)))
        for job, entry_id in entry_ids.items()
        if (ranges := stored_ranges[entry_id])
    ]
    changes: dict[str, str] = {}

    @lru_cache(maxsize=16)
    def read_shard(entry_id: str, runs: range) -> Shard:
        return store.read_shards(entry_id, [runs])[0]

    def record_change(job: Job, description: str) -> None:
        for label in _select_suspects(job):
            changes.setdefault(
                label, f"{label} does not reproduce its runs in the game {job.game.name!r}: {description}"
            )
        for run_queue in queues:
            if changes.keys() & run_queue.job.labels:
                run_queue.ranges.clear()

    def compare_shard(run_queue: RunQueue, runs: range, replayed: Shard) -> None:
        entry_id = entry_ids[run_queue.job]
        ranges = stored_ranges[entry_id]
        stored_runs = ranges[bisect.bisect_right(ranges, runs.start, key=lambda stored: stored.start) - 1]
        if description := read_shard(entry_id, stored_runs).describe_difference(replayed):
            record_change(run_queue.job, description)

    # Self-play comes first, so that a changed agent does not cast suspicion on its cross-play partners.
    for team_size in 1, 2:
        selected = [run_queue for run_queue in queues if len(run_queue.job.agents) == team_size and run_queue.ranges]
        scheduler.play_runs(selected, compare_shard, is_replay=True)
        for run_queue in selected:
            if failure := run_queue.failure:
                record_change(run_queue.job, f"run {failure.run} now fails with {failure.error}")
    return changes


def _select_suspects(job: Job) -> list[str]:
    """Return the labels of the user's agents in `job`, or all labels if every agent has a `behavior_version`."""
    return [agent.entry.label for agent in job.agents if not agent.fingerprint.behavior_version] or job.labels


def _select_sample(job: Job, shards: list[Shard]) -> list[range]:
    """Select runs from both ends of the stored ones. Each range lies within one shard."""
    ranges = [range(int(shard.records["run"][0]), int(shard.records["run"][-1]) + 1) for shard in shards]
    if job.has_batch_policy:  # its rounding is reproduced only in the same batch
        return ranges[:1] + ranges[1:][-1:]
    if job.is_built_in:
        return [ranges[-1][-1:]]
    seconds_per_run = min(shard.about["seconds"] / len(shard.records) for shard in shards)
    half_size = max(MIN_SAMPLE_RUNS, round(SAMPLE_SECONDS / seconds_per_run)) // 2
    head_stop = ranges[0].start + half_size
    tail_start = max(head_stop, ranges[-1].stop - half_size)
    head = [range(runs.start, min(runs.stop, head_stop)) for runs in ranges]
    tail = [range(max(runs.start, tail_start), runs.stop) for runs in ranges]
    return list(filter(None, head + tail))
