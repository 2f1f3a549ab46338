"""A suite lists which agents play which games. It is read from TOML and validated before anything runs."""

import os
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainValidator

from mmab_env.bench.agent_entries import INSTALLED_AGENTS, AgentEntry, expand_agents, merge_duplicates
from mmab_env.bench.games import MAX_GRID_SIZE, Game, GameSettings, expand_games
from mmab_env.bench.schema import Model, Text, make_integer_validator, wrap_in_list
from mmab_env.support.validation import InputError, make_argument_error, validate_size

SuiteLike = str | os.PathLike[str] | Mapping[str, Any]

SUITES_DIRECTORY = Path(__file__).with_name("suites")
MAX_RUN_COUNT = 10**7


def _validate_cross_play(value: Any) -> Any:
    if not isinstance(value, bool | list | tuple):
        raise make_argument_error("cross_play", "true, false or a list of labels", value)
    return value


class SuiteFile(Model):
    """The top level of a suite file, apart from the keys of `GameSettings`, which are defaults for all games."""

    name: Text
    runs: Annotated[int, make_integer_validator(1, MAX_RUN_COUNT)] = 50
    seed: Annotated[int, make_integer_validator()] = 0
    reference: Text | None = None
    agents: Any = INSTALLED_AGENTS
    cross_play: Annotated[bool | list[str], PlainValidator(_validate_cross_play)] = False
    partners: dict[Text, Any] = {}  # noqa: RUF012
    games: Annotated[list[dict[str, Any]], BeforeValidator(wrap_in_list)] = []  # noqa: RUF012

    @classmethod
    def list_keys(cls) -> list[str]:
        return [*cls.model_fields, *GameSettings.model_fields]


@dataclass(frozen=True)
class Suite:
    """A suite with its grids expanded.

    Attributes:
        cross_play: The methods to pair.
        partners: By the name of the split, the agents among which each of `agents` also plays.
    """

    name: str
    games: list[Game]
    agents: list[AgentEntry]
    runs: int
    seed: int
    reference: str | None
    cross_play: list[str]
    partners: dict[str, list[AgentEntry]]


def list_suite_names() -> list[str]:
    return sorted(path.stem for path in SUITES_DIRECTORY.glob("*.toml"))


def load_suite(source: SuiteLike, agents: Any = (), only: bool = False, **overrides: Any) -> Suite:
    """Load a built-in suite by name, a TOML file, or the content of such a file.

    `agents` are added to the suite's agents, or replace them if `only` is set. `overrides` that are not None replace
    keys of `SuiteFile`.
    """
    table = {"name": "custom", **source} if isinstance(source, Mapping) else _read_suite_file(os.fspath(source))
    table |= {key: value for key, value in overrides.items() if value is not None}
    file = SuiteFile.parse(table)
    added = expand_agents(agents)
    entries = merge_duplicates([*([] if only else expand_agents(file.agents)), *added])
    if not entries:
        raise InputError("agents is empty; expected at least one agent")
    labels = list(dict.fromkeys(entry.method for entry in entries))

    paired_labels = [] if isinstance(file.cross_play, bool) else list(file.cross_play)
    for key, named_labels in ("cross_play", paired_labels), ("reference", [file.reference]):
        for label in named_labels:
            if label not in [*labels, None] and not only:
                raise InputError(f"{key} names {label!r}, which is not among the agents: {', '.join(labels)}")
    if file.cross_play is not False:
        paired_labels += labels if file.cross_play is True else [entry.method for entry in added]
    games = _expand_game_tables(file.games, {key: table[key] for key in table if key in GameSettings.model_fields})
    paired_labels = [label for label in labels if label in paired_labels]
    return Suite(file.name, games, entries, file.runs, file.seed, file.reference, paired_labels, _expand_partners(file))


def _expand_partners(file: SuiteFile) -> dict[str, list[AgentEntry]]:
    splits = {split: merge_duplicates(expand_agents(agents)) for split, agents in file.partners.items()}
    split_by_method: dict[str, str] = {}
    for split, entries in splits.items():
        if not entries:
            raise InputError(f"partners.{split} is empty; expected at least one agent")
        for entry in entries:
            if isinstance(entry.team, list):
                raise make_argument_error(f"each of partners.{split}", "one agent or a population", entry.team)
            if (first_split := split_by_method.setdefault(entry.method, split)) != split:
                raise InputError(f"the partner {entry.method} is in both {first_split} and {split}; expected one split")
    return splits


def _read_suite_file(source: str) -> dict[str, Any]:
    names = list_suite_names()
    path = SUITES_DIRECTORY / f"{source}.toml" if source in names else Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"suite={source!r} is neither a file nor one of {', '.join(names)}")
    try:
        return {"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, which TOML requires; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _expand_game_tables(tables: list[dict[str, Any]], defaults: dict[str, Any]) -> list[Game]:
    games: list[Game] = []
    for grid, table in enumerate(tables or [{}], 1):
        location = f"[[games]] number {grid}" if tables else "the suite"
        for key in table.keys() & SuiteFile.model_fields.keys() - {"name"}:
            raise InputError(f"the key {key!r} is inside {location}; move it to the top, above the first table")
        try:
            games += expand_games(defaults | table, grid)
        except InputError as error:
            raise InputError(f"in {location}: {error}") from None
        validate_size("the number of games", len(games), MAX_GRID_SIZE)
    for name, game_count in Counter(game.name for game in games).items():
        if game_count > 1:
            raise InputError(f"{game_count} games are named {name!r}; give each its own [[games]] table and name")
    return games
