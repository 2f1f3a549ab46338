"""Merges a plan with the stored manifest: decides which stored entries are reused and which are incompatible."""

import reprlib
from collections.abc import Iterable

from mmab_env import simulation
from mmab_env.bench.games import GameSettings
from mmab_env.bench.input_files import MISSING, compute_file_digest
from mmab_env.bench.manifest import EntryKey, EntryRecord, GameRecord, Manifest, StandaloneRecord
from mmab_env.bench.planning import Job, Plan
from mmab_env.bench.replay import find_changed_agents
from mmab_env.bench.scheduler import Scheduler
from mmab_env.bench.store import Store
from mmab_env.support.validation import InputError

MAX_CONFLICTS_LISTED = 5
# Release 0.1.0 stored no versions. This is the version of its engine.
FIRST_VERSION = 1
REPLAY_HINT = (
    " A replay differs after a change to an agent's code, parameters, files or environment, and also if the agent "
    "draws random numbers from another source than its `rng` or `seed`."
)


class ManifestMerger:
    """Builds the manifest for a plan, and assigns each job its record. It writes nothing."""

    def __init__(self, plan: Plan, store: Store, scheduler: Scheduler, replace: bool) -> None:
        self._plan, self._store, self._scheduler, self._replace = plan, store, scheduler, replace
        self._jobs = {job.key: job for job in plan.jobs}
        self._games = {game.name: GameRecord.from_game(game) for game in plan.suite.games}
        self._skip_reasons = {(skip.game, skip.agent): skip.reason for skip in plan.skipped}
        self._methods = {agent.entry.method for agent in plan.agents.values()}
        self._shards = store.list_shards()

    def merge(self, stored: Manifest | None) -> Manifest:
        suite = self._plan.suite
        current, replaced = (stored.detach_entries(), stored.replaced) if stored else ([], [])
        for entry in current:  # raises if a file is damaged
            self._store.read_shards(entry.id, self._shards[entry.id])
        reused = self._verify_entries(current, may_discard=self._replace)
        # Results that an earlier call replaced are used again if the change was undone.
        candidates = {
            entry.key: entry
            for entry in replaced
            if entry.key in self._jobs and entry.key not in reused and self._shards[entry.id]
            if not self._find_conflict(entry) and (entry.inputs is None or not self._is_stale(entry))
        }
        reused |= self._verify_entries(list(candidates.values()), may_discard=True)

        entries = {entry.key: entry for entry in (stored.entries if stored else []) if entry.key in reused}
        used_ids = {entry_id for entry_id, ranges in self._shards.items() if ranges}
        for job in self._plan.jobs:
            entries[job.key] = job.record = self._plan.make_record(job, used_ids)
            if (stored_entry := reused.get(job.key)) and self._shards[stored_entry.id]:
                job.record.id, job.record.runs = stored_entry.id, max(suite.runs, stored_entry.runs)
        self._plan.update_inputs()
        entry_ids = {entry.id for entry in entries.values()}
        earlier_skips = [skip for skip in (stored.skipped if stored else []) if skip.agent not in self._plan.agents]
        partners = {
            name: list(dict.fromkeys(entry.method for entry in split)) for name, split in suite.partners.items()
        }
        return Manifest(
            suite=suite.name,
            seed=suite.seed,
            reference=suite.reference or (stored.reference if stored else None),
            partners=partners or (stored.partners if stored else {}),
            games=list(self._games.values()),
            entries=list(entries.values()),
            skipped=[skip for skip in earlier_skips if skip.game in self._games] + self._plan.skipped,
            replaced=[entry for entry in replaced + current if entry.id in used_ids and entry.id not in entry_ids],
            csv_digests=stored.csv_digests if stored else None,
        )

    def _verify_entries(self, entries: list[StandaloneRecord], may_discard: bool) -> dict[EntryKey, StandaloneRecord]:
        """Return the entries that the plan reproduces. Raise if another one has runs, unless `may_discard` is set."""
        conflicts = {entry.id: conflict for entry in entries if (conflict := self._find_conflict(entry))}
        if not may_discard:
            # The runs of an entry that failed in a game where the agent is now skipped were never a result.
            protected_ids = [entry.id for entry in entries if not (entry.failure and self._find_skip(entry))]
            self._reject({entry_id: conflicts[entry_id] for entry_id in protected_ids if entry_id in conflicts})
        entries = [entry for entry in entries if entry.id not in conflicts]
        planned = {self._jobs[entry.key]: entry for entry in entries if entry.key in self._jobs}
        stale_jobs = {job for job, entry in planned.items() if self._is_stale(entry)}
        upgraded_jobs = {job for job, entry in planned.items() if entry.versions != self._plan.versions}
        for job, entry in planned.items():
            self._adopt_inputs(job, entry, job in stale_jobs)
        entry_ids = {job: entry.id for job, entry in planned.items()}
        changes = find_changed_agents(entry_ids, stale_jobs | upgraded_jobs, self._store, self._scheduler)
        # A change may show in only some runs, so it invalidates all entries of that agent.
        conflicts = {entry.id: changes[label] for entry in entries for label in entry.labels if label in changes}
        if not may_discard:
            self._reject(conflicts, REPLAY_HINT)
        return {entry.key: entry for entry in entries if entry.id not in conflicts}

    def _reject(self, conflicts: dict[str, str], hint: str = "") -> None:
        reasons = list(dict.fromkeys(reason for entry_id, reason in conflicts.items() if self._shards[entry_id]))
        if reasons:
            listed = "; ".join(reasons[:MAX_CONFLICTS_LISTED]) + "; and more" * (len(reasons) > MAX_CONFLICTS_LISTED)
            raise InputError(
                f"the output directory {self._store.directory} has incompatible results: {listed}.{hint} Nothing was "
                "changed. Use another directory, or pass --replace (replace=True in Python) to recompute them"
            )

    def _find_conflict(self, entry: StandaloneRecord) -> str | None:
        """Return a reason not to reuse `entry` that is evident without a replay."""
        if entry.seed != self._plan.suite.seed:
            return f"they have seed {entry.seed}, not {self._plan.suite.seed}"
        if entry.game not in self._games:
            return f"the game {entry.game!r} is not in this suite"
        stored, planned = dict(entry.settings), dict(self._games[entry.game].settings)
        for key in GameSettings.model_fields:
            if stored[key] != planned[key]:
                return (
                    f"the game {entry.game!r} had {key}={reprlib.repr(stored[key])}, not {reprlib.repr(planned[key])}"
                )
        engine = str(FIRST_VERSION) if entry.inputs is None else entry.engine
        if engine != str(simulation.ENGINE_VERSION):
            return f"they have engine version {engine}, not {simulation.ENGINE_VERSION}"
        for label in entry.labels:
            method, training_seed = entry.split_label(label)
            if method in self._methods and label not in self._plan.agents:
                if training_seed is None:
                    return f"{method} was one agent, and now has training seeds"
                return f"{method} had the training seed {training_seed}, which is not in this suite"
        planned_labels = [label for label in entry.labels if label in self._plan.agents]
        for label in planned_labels:
            version = self._plan.agents[label].fingerprint.behavior_version
            if version and (stored_version := entry.behavior_versions.get(label, version)) != version:
                return f"they have behavior version {stored_version} of {label}, not {version}"
        if skip := self._find_skip(entry):
            return skip
        if entry.key not in self._jobs and planned_labels and entry.inputs is not None and self._is_stale(entry):
            return (
                f"{' or '.join(planned_labels)} has changed, and the cross-play of {' and '.join(entry.labels)} "
                "cannot be verified because it is not in this suite"
            )
        return None

    def _find_skip(self, entry: EntryRecord) -> str | None:
        for label in entry.labels:
            if reason := self._skip_reasons.get((entry.game, label)):
                return f"{label} can no longer play the game {entry.game!r}: {reason}"
        return None

    def _is_stale(self, entry: EntryRecord) -> bool:
        """Whether the code, parameters or inputs may differ from the stored ones, so that all runs must be replayed."""
        agents = [self._plan.agents[label] for label in entry.labels if label in self._plan.agents]
        input_paths = self._list_existing_inputs(path for agent in agents for path in agent.input_paths)
        if entry.inputs is None:
            return True
        digests = {agent.entry.label: agent.fingerprint.digest for agent in agents}
        return (
            any(not digest or digest != entry.fingerprints.get(label) for label, digest in digests.items())
            or any(digest not in (None, compute_file_digest(path)) for path, digest in entry.inputs.items())
            or not input_paths <= entry.inputs.keys()
        )

    def _list_existing_inputs(self, paths: Iterable[str]) -> set[str]:
        files = self._plan.files
        return {path for path in paths if path not in files.written and files.digests[path] != MISSING}

    def _adopt_inputs(self, job: Job, entry: EntryRecord, is_stale: bool) -> None:
        """Keep tracking the stored inputs, which an agent that caches their content does not open again."""
        for path, digest in (entry.inputs or {}).items():
            self._plan.files.digests.setdefault(path, compute_file_digest(path))
            job.input_paths.add(path)
            if digest is None and not is_stale:
                self._plan.files.written.add(path)
