"""The agents of a suite: labels, grids of parameters, populations, and the training seeds of a method."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from mmab_env.agents.agent_spec import AgentSpec
from mmab_env.agents.population import Population
from mmab_env.agents.registry import MODEL_FILE, agent_names
from mmab_env.bench.games import expand_grid
from mmab_env.bench.schema import Model, validate_text, wrap_in_list
from mmab_env.support.validation import InputError, make_argument_error, validate_size

INSTALLED_AGENTS = "installed"
MAX_TRAINING_SEEDS = 1000
# A parameter's value is a glob if it has a `*` and ends in a file suffix.
PARAMETER_GLOB = re.compile(r"(?<==)[^,'\"*]*\*[^,'\"]*\.[A-Za-z]\w*(?=\s*(?:,|$))")
WILDCARD_SPAN = re.compile(r"[*?\[](?:.*[*?\]])?")


class AgentEntry(NamedTuple):
    """What plays under one label.

    Attributes:
        label: Unique within a suite. That of a training seed is `method [name]`.
        team: One agent or population for all players, or a list with one for each player.
        method: The label of its row in reports, which the training seeds of a method share.
        is_required: Whether it was requested by name, so that it is an error if it can play no game.
    """

    label: str
    team: Any
    method: str
    is_required: bool = True

    @property
    def members(self) -> list[Any]:
        return wrap_in_list(self.team)


class PopulationTable(Model):
    population: Any
    weights: Any = None


def expand_agents(agents: Any) -> list[AgentEntry]:
    """Expand one item of a suite's `agents`, or a list of them."""
    entries: list[AgentEntry] = []
    for agent in wrap_in_list(agents):
        if isinstance(agent, Mapping):
            entries += _expand_agent_table(agent)
        elif agent == INSTALLED_AGENTS:
            entries += [AgentEntry(name, name, name, is_required=False) for name in agent_names()]
        else:
            entries += _make_entries([agent])
    return entries


def merge_duplicates(entries: Iterable[AgentEntry]) -> list[AgentEntry]:
    def describe_team(entry: AgentEntry) -> list[Any]:
        return [vars(member) if isinstance(member, Population) else member for member in entry.members]

    by_label: dict[str, AgentEntry] = {}
    is_single_by_method: dict[str, bool] = {}
    for entry in entries:
        first, is_single = by_label.setdefault(entry.label, entry), entry.label == entry.method
        if (
            describe_team(first) != describe_team(entry)
            or is_single_by_method.setdefault(entry.method, is_single) != is_single
        ):
            raise InputError(
                f"two different agents have the label {entry.method!r}; give one of them another label, "
                "or list them as the training_seeds of one method"
            )
        by_label[entry.label] = entry._replace(is_required=first.is_required or entry.is_required)
    return list(by_label.values())


def _expand_agent_table(table: Mapping[str, Any]) -> Iterator[AgentEntry]:
    """Expand a table with the agent, an optional `label`, and parameters, whose lists form a grid."""
    axes = dict(table)
    label = validate_text("label", axes.pop("label")) if "label" in axes else None
    is_method = "training_seeds" in axes and "agent" not in axes
    if is_method:
        teams = wrap_in_list(axes.pop("training_seeds"))
        if not teams:
            raise make_argument_error("training_seeds", "a glob or a list of at least one agent", teams)
        if label is None and len(teams) > 1:
            raise InputError("a table with a list of training_seeds needs the key label, which names the method")
    elif "agent" in axes:
        teams = [axes.pop("agent")]
    elif "population" in axes:
        teams, axes = [axes], {}
    else:
        raise InputError(
            f"an [[agents]] table needs the key agent, population or training_seeds, but has only {', '.join(table)}"
        )
    for point in expand_grid(axes):
        assignments = {key: f"{key}={_format_parameter(value)}" for key, value in point.items()}
        varied = [text for key, text in assignments.items() if len(wrap_in_list(axes[key])) > 1]
        configured_teams = [_append_parameters(team, ",".join(assignments.values())) for team in teams]
        yield from _make_entries(configured_teams, label and " ".join([label, *varied]), is_method)


def _append_parameters(agent: Any, assignments: str) -> Any:
    if not assignments:
        return agent
    if not isinstance(agent, str | os.PathLike):
        raise make_argument_error("an agent with a grid of parameters", "a name, module:attribute or path", agent)
    return f"{agent}{',' if re.search(r':\s*\w+\s*=', str(agent)) else ':'}{assignments}"


def _format_parameter(value: Any) -> str:
    """Format `value` so that `name:key=value` parses it back."""
    is_word = isinstance(value, str) and value.replace("-", "_").isidentifier()
    is_glob = isinstance(value, str) and PARAMETER_GLOB.fullmatch(f"={value}", 1)
    return value if is_glob or (is_word and value.lower() not in ("true", "false", "none")) else repr(value)


def _make_entries(teams: list[Any], label: str | None = None, is_method: bool = False) -> list[AgentEntry]:
    """Return one entry, or one for each training seed if `is_method` is set or a team is a glob."""
    teams = [_build_team(team) for team in teams]
    expanded = [match for team in teams for match in _expand_globs(team)]
    validate_size("the number of training seeds", len(expanded), MAX_TRAINING_SEEDS)
    names = [_format_team(team) for team in expanded]
    is_glob = expanded != teams
    method = validate_text("label", label or (os.fspath(teams[0]) if is_glob else names[0]))
    if not (is_method or is_glob):
        return [AgentEntry(method, teams[0], method)]
    if len(set(names)) < len(names):  # such as live models, which are named by their class
        for index, team in enumerate(expanded):
            if team in expanded[:index]:
                raise InputError(f"the training seeds of {method} list {names[index]} twice")
        names = [f"{name} {index}" for index, name in enumerate(names)]
    return [
        AgentEntry(validate_text("label", f"{method} [{name}]"), team, method)
        for name, team in zip(names, expanded, strict=True)
    ]


def _build_team(team: Any) -> Any:
    """Replace each table with the key `population` by a `Population`."""
    if isinstance(team, list | tuple):
        return [_build_team(member) for member in team]
    if isinstance(team, Mapping):
        table = PopulationTable.parse(team)
        members = _expand_globs(table.population) if isinstance(table.population, str) else table.population
        return Population(_build_team(members), table.weights)
    return team


def _format_team(team: Any) -> str:
    """Return the default label, in the syntax of `--agent`."""
    if isinstance(team, list):
        return " + ".join(map(_format_team, team))
    if not isinstance(team, Population):
        return AgentSpec(team).label
    is_weighted = len(set(team.probabilities)) > 1
    return " | ".join(
        f"{probability:.3g} " * is_weighted + AgentSpec(agent).label
        for agent, probability in zip(team.agents, team.probabilities, strict=True)
    )


def _expand_globs(agent: Any) -> list[Any]:
    """Return an agent for each match of the globs in a model's path and in parameters, or `[agent]` without any."""
    if not isinstance(agent, str | os.PathLike):
        return [agent]
    text = os.fspath(agent).strip()
    model = MODEL_FILE.fullmatch(text)
    spans = [match.span() for match in PARAMETER_GLOB.finditer(text, model.end("path") if model else 0)]
    if model and WILDCARD_SPAN.search(model["path"]) and not os.path.exists(os.path.expanduser(model["path"])):
        spans.insert(0, model.span("path"))
    if not spans:
        return [agent]
    matches = [_match_glob(text[start:stop]) for start, stop in spans]
    agents = dict.fromkeys(matches[0], text)
    for (start, stop), paths in reversed(list(zip(spans, matches, strict=True))):
        if unpaired := paths.keys() ^ agents.keys():
            raise InputError(
                f"the globs in {text!r} must match in pairs, but only one has a file for {min(unpaired)!r}"
            )
        agents = {key: each[:start] + paths[key] + each[stop:] for key, each in agents.items()}
    return list(agents.values())


def _match_glob(pattern: str) -> dict[str, str]:
    """Return the matching files, by the part of the path that the wildcards span."""
    pattern = os.path.expanduser(pattern.strip())
    paths = sorted(filter(os.path.isfile, glob.iglob(pattern, recursive=True)))
    if not paths:
        raise InputError(f"the glob {pattern!r} matches no file; the working directory is {os.getcwd()}")
    prefix, suffix = WILDCARD_SPAN.split(pattern, maxsplit=1)
    return {path.removeprefix(prefix).removesuffix(suffix): path for path in paths}
