"""Stored results, as arrays and as a tidy table. Loading them runs no agent and needs none installed."""

import csv
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmab_env.bench.games import Game
from mmab_env.bench.manifest import EntryRecord, Manifest
from mmab_env.bench.shard import Shard, merge_shards
from mmab_env.bench.store import Store
from mmab_env.game.settings import Settings
from mmab_env.reporting.training_seeds import pool_results
from mmab_env.simulation.arguments import make_log_checkpoints
from mmab_env.simulation.result import MAX_TABLE_ROWS_WITH_CURVES, Result
from mmab_env.support.atomic_write import open_atomically
from mmab_env.support.validation import InputError, validate_size

# A spreadsheet evaluates a cell that starts with one of these as a formula.
FORMULA_PREFIXES = ("=", "+", "-", "@")
LABELS = ("game", "agent", "partner", "training_seed", "partner_training_seed")


@dataclass(frozen=True, eq=False)
class Entry:
    """The stored runs of one team in one game.

    Attributes:
        id: The prefix of its files in `runs/`.
        game: The name of the game.
        agent: The label of the agent, which the training seeds of a method share.
        partner: In cross-play, the label of the agent of all players but player 0. Otherwise None.
        training_seed, partner_training_seed: Which training seed of the method played, such as its path, or None.
        requested_run_count: The number of runs requested.
        run_count: The number of runs stored.
        failure: The `seed`, `run`, `error` and `traceback` of the first run that failed, or None.
    """

    id: str
    game: str
    agent: str
    partner: str | None
    training_seed: str | None
    partner_training_seed: str | None
    requested_run_count: int
    run_count: int
    failure: dict[str, Any] | None
    _labels: list[str]
    _settings: Settings
    _seed: int
    _read_shards: Callable[[], list[Shard]]

    def __repr__(self) -> str:
        return f"<Entry of {self.team} in {self.game}: {self.run_count:,} of {self.requested_run_count:,} runs>"

    @property
    def team(self) -> str:
        """The label of the team."""
        return " among ".join(self._labels)

    @property
    def is_complete(self) -> bool:
        """Whether all requested runs are stored and none failed."""
        return self.run_count >= self.requested_run_count and not self.failure

    @property
    def failure_message(self) -> str:
        """A description of `failure`, or an empty string."""
        template = "{} failed in the game {!r} with seed {seed}, run {run}: {error}"
        return template.format(self.team, self.game, **self.failure) if self.failure else ""

    @cached_property
    def result(self) -> Result:
        """The stored runs, as `simulate` returns them."""
        return self.read_result()

    @cached_property
    def provenance(self) -> list[dict[str, Any]]:
        """For each stored file, the `seconds` and `cpu_seconds` that it took and the library `versions`."""
        return [shard.about for shard in self._read_shards()]

    def read_result(self) -> Result:
        """Return `result` without caching it."""
        if not self.run_count:
            raise InputError(f"no run of {self.team} in {self.game!r} is stored. {self.failure_message}".strip())
        team = " among ".join(filter(None, [self.agent, self.partner]))
        return merge_shards(self._read_shards(), team, self._settings, self._seed)


@dataclass(frozen=True, repr=False)
class Results:
    """The content of a results directory.

    `results[game, agent]`, or `results[game, agent, partner]` for cross-play, is the `Result` of one entry. For a
    method with several training seeds, it has the runs that all of them have played, one training seed after another.

    Attributes:
        directory: The results directory.
        suite: The name of the suite.
        seed: The seed of all runs.
        reference: The label that the suite gives ratios to, or None.
        partners: The labels of the suite's partners, by the name of the split.
        games: By name. Each has its `settings`.
        entries: One for each team in each game.
        skipped: The `game`, `agent` and `reason` for each game that an agent cannot play.
        played_run_count: The number of runs that the call to `run_suite` added.
    """

    directory: Path
    suite: str
    seed: int
    reference: str | None
    partners: dict[str, list[str]]
    games: dict[str, Game]
    entries: list[Entry]
    skipped: list[dict[str, str]]
    played_run_count: int = 0

    def __repr__(self) -> str:
        return f"<Results of {self.suite} in {self.directory}: {self.run_count:,} runs>"

    @property
    def agents(self) -> list[str]:
        """The labels of the agents."""
        return list(dict.fromkeys(entry.agent for entry in self.entries))

    @property
    def run_count(self) -> int:
        """The number of runs stored."""
        return sum(entry.run_count for entry in self.entries)

    def __getitem__(self, key: tuple[str, ...]) -> Result:
        entries = [entry for entry in self.entries if (entry.game, entry.agent, *filter(None, [entry.partner])) == key]
        if not entries:
            raise KeyError(f"no entry {key!r}; the games are {list(self.games)} and the agents {self.agents}")
        return pool_results([entry.result for entry in entries])

    def table(self, *, curves: bool = False) -> dict[str, NDArray[Any]]:
        """Return the columns of `results.csv`, with one row for each run. `pandas.DataFrame` accepts the dict.

        Args:
            curves: Whether to return one row for each run and checkpoint instead, as `Result.table` does.
        """
        if curves:
            row_count = sum(
                entry.run_count * len(make_log_checkpoints(self.games[entry.game].settings.horizon))
                for entry in self.entries
            )
            validate_size("with curves=True, runs times checkpoints", row_count, MAX_TABLE_ROWS_WITH_CURVES)
        parts = list(self._read_tables(curves))
        return {name: np.concatenate([part[name] for part in parts]) for name in (parts[0] if parts else ())}

    def to_csv(self, path: str | os.PathLike[str], *, curves: bool = False) -> None:
        """Write `table()` as CSV. A label that a spreadsheet would evaluate gets a leading apostrophe.

        Args:
            path: The file to create or replace.
            curves: As for `table`.
        """
        with open_atomically(Path(path).expanduser()) as file:
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
            for index, table in enumerate(self._read_tables(curves)):
                if index == 0:
                    writer.writerow(table)
                writer.writerows(zip(*map(_format_csv_column, table.values()), strict=True))

    def _read_tables(self, curves: bool) -> Iterator[dict[str, NDArray[Any]]]:
        """Yield the table of each entry that has runs."""
        for entry in self.entries:
            if entry.run_count:
                table = entry.read_result().table(curves=curves)
                labels = {name: np.broadcast_to(getattr(entry, name) or "", table["run"].shape) for name in LABELS}
                # The columns of format version 1 keep their positions.
                yield {name: labels[name] for name in LABELS[:3]} | table | labels


def _format_csv_column(column: NDArray[Any]) -> list[Any]:
    if column.dtype.kind == "U":  # text is constant within an entry
        return [_escape_formula(str(column[0]))] * len(column)
    return (column.astype(int) if column.dtype == bool else column).tolist()


def _escape_formula(label: str) -> str:
    return "'" + label if label.lstrip().startswith(FORMULA_PREFIXES) else label


def load_results(folder: str | os.PathLike[str]) -> Results:
    """Open a results directory, even one that is still being written. Arrays are read on first use.

    Args:
        folder: A directory that `run_suite` or `mmab bench` wrote.

    Returns:
        The entries that the directory holds now.

    Raises:
        InputError: If the directory has no results or is damaged. The message gives the recovery step.

    Example:
        >>> import tempfile
        >>> from mmab_env.bench import load_results, run_suite
        >>> suite = {"means": [0.9, 0.5, 0.1], "n_players": 2, "horizon": 100, "agents": ["random"], "runs": 3}
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     _ = run_suite(suite, directory)
        ...     load_results(directory).table()["run"].tolist()
        [0, 1, 2]
    """
    store = Store(folder)
    return build_results(store, store.read_manifest())


def build_results(store: Store, manifest: Manifest) -> Results:
    shards = store.list_shards()
    games = {game.name: game.build_game() for game in manifest.games}

    def build_entry(record: EntryRecord) -> Entry:
        agent, training_seed = record.split_label(record.agent)
        partner, partner_training_seed = record.split_label(record.partner) if record.partner else (None, None)
        return Entry(
            **record.model_dump(include={"id", "game", "failure"}),
            agent=agent,
            partner=partner,
            training_seed=training_seed,
            partner_training_seed=partner_training_seed,
            requested_run_count=record.runs,
            run_count=sum(map(len, shards[record.id])),
            _labels=record.labels,
            _settings=games[record.game].settings,
            _seed=manifest.seed,
            _read_shards=partial(store.read_shards, record.id, shards[record.id]),
        )

    entries = list(map(build_entry, manifest.entries))
    # The order does not depend on the order in which the entries were added.
    game_indices = {name: index for index, name in enumerate(games)}
    entries.sort(key=lambda entry: (game_indices[entry.game], entry.partner or "", entry.agent, entry.team))
    skipped = [skip.model_dump() for skip in manifest.skipped]
    return Results(
        store.directory, manifest.suite, manifest.seed, manifest.reference, manifest.partners, games, entries, skipped
    )
