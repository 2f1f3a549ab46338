"""The models of `bench.json`, which lists the contents of a results directory. See docs/reference/results-format.md."""

import json
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from mmab_env.bench.games import Game, GameSettings
from mmab_env.bench.schema import Model

FORMAT_VERSION = 2

# The game, the agent and the cross-play partner.
EntryKey = tuple[str, str, str | None]


class UnsupportedFormatError(Exception):
    """The manifest is of a later release."""


class Failure(Model):
    """The first run of an entry that failed."""

    seed: int
    run: int
    error: str
    traceback: str


class EntryRecord(Model):
    """One team in one game.

    Attributes:
        id: The prefix of its shard files.
        fingerprints, behavior_versions: By label. An agent that has no fingerprint has "".
        engine: `ENGINE_VERSION`.
        runs: The number of runs requested.
        methods: By label, the method of each agent that is a training seed.
        versions: Those of Python and the libraries with which its runs were last played or verified.
        inputs: The digest of each file that the team reads, or None if it writes the file too. Release 0.1.0 stored
            no inputs, and hashes of source code in `fingerprints` and `engine`.
    """

    id: Annotated[str, Field(pattern=r"^\w+$")]
    game: str
    agent: str
    partner: str | None
    fingerprints: dict[str, str]
    engine: str
    runs: int
    failure: Failure | None
    methods: dict[str, str]
    versions: dict[str, str]
    behavior_versions: dict[str, int] = Field(default_factory=dict)
    inputs: dict[str, str | None] | None = None

    @property
    def key(self) -> EntryKey:
        return self.game, self.agent, self.partner

    @property
    def labels(self) -> list[str]:
        return [self.agent] if self.partner is None else [self.agent, self.partner]

    def split_label(self, label: str) -> tuple[str, str | None]:
        """Return the method of `label`, and the name of its training seed or None."""
        method = self.methods.get(label, label)
        return method, label.removeprefix(f"{method} [").removesuffix("]") if label in self.methods else None


class StandaloneRecord(EntryRecord):
    """An entry with its own seed and settings, which stay valid after the manifest's have changed."""

    seed: int
    settings: GameSettings


class GameRecord(Model):
    name: str
    grid: int
    settings: GameSettings

    @classmethod
    def from_game(cls, game: Game) -> Self:
        return cls(name=game.name, grid=game.grid, settings=GameSettings.from_settings(game.settings))

    def build_game(self) -> Game:
        return Game(self.name, self.grid, self.settings.build_settings())


class SkipRecord(Model):
    """The reason why an agent cannot play a game."""

    game: str
    agent: str
    reason: str


class Manifest(Model):
    """The content of `bench.json`. `csv_digests` identifies the `results.csv` that may be overwritten."""

    format_version: int = FORMAT_VERSION
    suite: str
    seed: int
    reference: str | None
    partners: dict[str, list[str]]
    games: list[GameRecord]
    entries: list[EntryRecord]
    skipped: list[SkipRecord]
    replaced: list[StandaloneRecord]
    csv_digests: list[str] | None = None

    @model_validator(mode="after")
    def _validate_games(self) -> Self:
        names = {game.build_game().name for game in self.games}
        for entry in self.entries:
            if entry.game not in names:
                raise ValueError(f"the entry {entry.id} refers to the game {entry.game!r}, which is not in games")
        return self

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        """Parse a manifest of this format version or an earlier one. Invalid content raises `ValueError`."""
        table = json.loads(content)
        version = table.get("format_version") if isinstance(table, dict) else None
        if not isinstance(version, int):
            raise ValueError("it has no integer format_version")
        if version > FORMAT_VERSION:
            raise UnsupportedFormatError(f"format version {version}, but this mmab-env reads up to {FORMAT_VERSION}")
        return cls.parse(_migrate_from_version_1(table) if version == 1 else table)

    def to_json(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    def detach_entries(self) -> list[StandaloneRecord]:
        """Return a copy of each entry with its seed and settings."""
        settings = {game.name: game.settings for game in self.games}
        return [
            StandaloneRecord(**dict(entry), seed=self.seed, settings=settings[entry.game]) for entry in self.entries
        ]


def _migrate_from_version_1(table: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no partners, training seeds or verified versions. `merge_shards` reads its shards."""
    for key in "entries", "replaced":
        if isinstance(entries := table.get(key), list):
            table[key] = [
                {"methods": {}, "versions": {}} | entry if isinstance(entry, dict) else entry for entry in entries
            ]
    return table | {"format_version": 2, "partners": {}}
