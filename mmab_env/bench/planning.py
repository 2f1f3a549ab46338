"""Turns a suite into jobs: one for each team in each game that the team can play."""

import copy
import itertools
import logging
import os
import sys
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from mmab_env import simulation
from mmab_env.agents.agent_spec import AgentSpec
from mmab_env.agents.population import Population
from mmab_env.agents.team_spec import TeamSpec
from mmab_env.bench.agent_entries import AgentEntry, merge_duplicates
from mmab_env.bench.fingerprint import Fingerprint, compute_fingerprint, get_package
from mmab_env.bench.games import Game
from mmab_env.bench.input_files import FileLog, log_file_access
from mmab_env.bench.manifest import EntryKey, EntryRecord, SkipRecord
from mmab_env.bench.schema import compute_digest
from mmab_env.bench.suite import Suite
from mmab_env.bench.worker import OPTIONAL_LIBRARIES, list_versions
from mmab_env.support.validation import InputError, validate_size
from mmab_env.support.worker_processes import OWN_PACKAGES, is_user_module, serialize_by_value

MAX_ENTRY_COUNT = 100_000
CROSS_PLAY_ROLES = ("decentralised", "sensing")


@dataclass(eq=False)
class PlannedAgent:
    """An agent entry with its identity.

    Attributes:
        input_paths: The files that its self-play teams were seen to read so far.
        digest_before_play: The fingerprint after sample agents were built, which may have filled global caches.
    """

    entry: AgentEntry
    fingerprint: Fingerprint
    input_paths: set[str] = field(default_factory=set)
    digest_before_play: str = ""

    @cached_property
    def pickled_team(self) -> bytes | None:
        """The team and `fingerprint.modules`, with the user's code by value. None if they cannot be pickled."""
        members = self.entry.members
        # Equal members must stay one object, since a centralized agent is grouped by identity.
        factories = [_resolve_member(member) for member in members]
        team = [factories[members.index(member)] for member in members]
        try:
            return serialize_by_value(
                (team if isinstance(self.entry.team, list) else team[0], self.fingerprint.modules)
            )
        except Exception as error:  # `__reduce__` of a user's object can raise anything
            logging.getLogger(__name__).warning(
                "%s plays in the main process, because it cannot be pickled: %s", self.entry.label, error
            )
            return None


@dataclass(eq=False)
class Job:
    """One team in one game.

    Attributes:
        agents: The agent, followed in cross-play by its partner.
        team_specs: The validated self-play teams of `agents`. A team whose construction raised has none.
        input_paths: The files that this job's tasks were seen to read.
    """

    game: Game
    agents: list[PlannedAgent]
    team_specs: list[TeamSpec]
    input_paths: set[str]
    record: EntryRecord = field(init=False)

    @property
    def labels(self) -> list[str]:
        return [agent.entry.label for agent in self.agents]

    @property
    def key(self) -> EntryKey:
        agent, *partner = self.labels
        return self.game.name, agent, partner[0] if partner else None

    @property
    def is_built_in(self) -> bool:
        return all(agent.fingerprint.behavior_version for agent in self.agents)

    @property
    def is_compiled(self) -> bool:
        return all(team_spec.is_compiled for team_spec in self.team_specs)

    @property
    def has_batch_policy(self) -> bool:
        return any(team_spec.has_batch_policy for team_spec in self.team_specs)

    def list_input_paths(self) -> set[str]:
        return self.input_paths.union(*(agent.input_paths for agent in self.agents))


class Plan:
    """The jobs of a suite.

    Attributes:
        agents: By label, with the partners.
        versions: Those of Python and the installed libraries.
        skipped: Each agent and game that have no job, with the reason.
        files: The content of the inputs that all runs of this plan must see.
    """

    def __init__(self, suite: Suite, ignored_paths: Iterable[Path] = ()) -> None:
        partners = [entry for split in suite.partners.values() for entry in split]
        entries = merge_duplicates([*suite.agents, *partners])
        paired = [entry for entry in suite.agents if entry.method in suite.cross_play]
        team_count = len(suite.agents) * (1 + len(partners)) + len(paired) ** 2
        validate_size("the number of games times the number of teams", len(suite.games) * team_count, MAX_ENTRY_COUNT)
        self.suite = suite
        self.versions = list_versions(filter(find_spec, OPTIONAL_LIBRARIES))
        self.jobs: list[Job] = []
        self.skipped: list[SkipRecord] = []
        # Code that is already loaded is fingerprinted in memory, so an edit to its file has no effect.
        self.files = FileLog((*map(str, ignored_paths), *_list_loaded_source_files()))
        self.agents = {entry.label: PlannedAgent(entry, compute_fingerprint(entry.members)) for entry in entries}
        pairs = [pair for pair in itertools.permutations(paired, 2) if pair[0].method != pair[1].method]
        pairs += itertools.product(suite.agents, partners)
        label_pairs = dict.fromkeys((focal.label, partner.label) for focal, partner in pairs)
        playing_labels: set[str] = set()
        for game in suite.games:
            jobs = {label: job for label, agent in self.agents.items() if (job := self._plan_self_play(game, agent))}
            playing_labels.update(jobs)
            self.jobs += [jobs[entry.label] for entry in suite.agents if entry.label in jobs]
            for labels in label_pairs:
                if all(label in jobs and _supports_cross_play(jobs[label]) for label in labels):
                    focal, partner = (jobs[label] for label in labels)
                    team_specs = focal.team_specs + partner.team_specs
                    self.jobs.append(Job(game, focal.agents + partner.agents, team_specs, set()))
        for agent in self.agents.values():
            agent.digest_before_play = compute_fingerprint(agent.entry.members).digest
        for entry in entries:
            if entry.label not in playing_labels and (entry.is_required or not self.jobs):
                reason = next(skip.reason for skip in self.skipped if skip.agent == entry.label)
                raise InputError(f"{entry.label} can play no game of this suite: {reason}")
        paired_labels = {job.key[2] for job in self.jobs}
        for entry in partners:
            if entry.is_required and entry.label not in paired_labels:
                raise InputError(
                    f"no agent can play among the partner {entry.label}: that needs n_players of at least 2, and an "
                    "agent and a partner that are neither centralized, an oracle nor a mixed team"
                )

    def _plan_self_play(self, game: Game, agent: PlannedAgent) -> Job | None:
        team_specs = []
        with log_file_access(self.files.ignored_prefixes) as files:
            try:
                team_specs.append(TeamSpec(agent.entry.team, game.settings))
                team_specs[0].build_sample_agents()
            except InputError as error:
                self.skipped.append(SkipRecord(game=game.name, agent=agent.entry.label, reason=str(error)))
                return None
            except Exception:
                pass  # the first task raises it again, and reports it with the seed and run
        for path in agent.fingerprint.named_files:
            files.add_file(path)
        self.files.merge(files)
        agent.input_paths.update(files.digests)
        return Job(game, [agent], team_specs, agent.input_paths)

    def make_record(self, job: Job, used_ids: Container[str]) -> EntryRecord:
        """Return a record of `job` whose id is not among `used_ids`."""
        game, agent, partner = job.key
        entries = [agent.entry for agent in job.agents]
        fingerprints = {agent.entry.label: agent.fingerprint for agent in job.agents}
        digests = {label: fingerprint.digest for label, fingerprint in fingerprints.items()}
        identity = [job.key, job.game.dump_settings(), self.suite.seed, digests]
        ids = (compute_digest([identity, attempt]) for attempt in itertools.count())
        return EntryRecord(
            id=next(entry_id for entry_id in ids if entry_id not in used_ids),
            game=game,
            agent=agent,
            partner=partner,
            fingerprints=digests,
            engine=str(simulation.ENGINE_VERSION),
            runs=self.suite.runs,
            failure=None,
            versions=self.versions,
            methods={entry.label: entry.method for entry in entries if entry.label != entry.method},
            behavior_versions={
                label: version for label in fingerprints if (version := fingerprints[label].behavior_version)
            },
        )

    def update_inputs(self) -> None:
        """Copy the digests of the files seen so far to the jobs' records."""
        for job in self.jobs:
            job.record.inputs = self.files.get_inputs(job.list_input_paths())


def _supports_cross_play(job: Job) -> bool:
    if isinstance(job.agents[0].entry.team, list) or not job.team_specs:
        return False
    return job.game.settings.max_players > 1 and job.team_specs[0].role in CROSS_PLAY_ROLES


def _resolve_member(member: Any) -> Any:
    """Replace the name of a user's factory, which a worker would import from disk, by the factory itself."""
    if isinstance(member, Population):
        population = copy.copy(member)
        population.agents = tuple(map(_resolve_member, member.agents))
        return population
    spec = AgentSpec(member)
    return member if get_package(spec.factory) in OWN_PACKAGES else partial(spec.factory, **spec.parameters)


def _list_loaded_source_files() -> list[str]:
    modules = [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]
    return [os.path.abspath(str(module.__file__)) for module in modules if is_user_module(module)]
