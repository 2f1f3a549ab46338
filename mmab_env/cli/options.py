"""Options that several commands share, and their parsers."""

import itertools
import math
import os
import re
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from mmab_env.support.validation import MAX_ARMS, InputError, make_argument_error

MEANS_FORMS = "a list such as 0.9,0.8,0.5, evenly spaced as FIRST:LAST:K, or drawn per game as uniform:K"
MEANS_HELP = (
    f"The arms' means: {MEANS_FORMS}; a row per player as 0.9,0.2/0.8,0.7; or a CSV file. "
    "'0.9,0.5 @1000 0.1,0.5' changes them after 1000 rounds."
)
PLAYERS_FORMS = (
    "J; a range such as 2-5 to draw it per game; START:STOP for each player, as in 0:1000,500:; "
    "or poisson:RATE:MEAN_DURATION:MAX_PLAYERS"
)
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
FIGURE_SUFFIXES = (".png", ".pdf", ".svg")

NUMBER = re.compile(r"[+-]?\d+(_\d+)*(\.\d*)?(e[+-]?\d{1,2})?", re.IGNORECASE)
# 100.000 is 100 or 100000, and 1,5 is 1.5 or a pair, depending on the user's locale.
AMBIGUOUS_INTEGER = re.compile(r"[+-]?\d+(\.\d{3}|([.,' \xa0\u202f]\d+){2,}|[,' \xa0\u202f]\d+)")
# A parameter can be a float, so of the values with one point only those that would pass as integers match.
AMBIGUOUS_PARAMETER = re.compile(r"(\w+)\s*=\s*([+-]?(?:[1-9]\d*\.000|\d+(?:\.\d{3}){2,}|\d+(?:,\d+)+))\s*(?:,\D|,?$)")

GAME_PANEL = "Game settings"
Means = Annotated[str, Option(help=MEANS_HELP, rich_help_panel=GAME_PANEL)]
Players = Annotated[
    str | None, Option(help=f"{PLAYERS_FORMS}.", show_default="one per row of --means", rich_help_panel=GAME_PANEL)
]
Horizon = Annotated[str, Option(help="T, such as 1e6.", rich_help_panel=GAME_PANEL)]
Feedback = Annotated[
    str, Option(help="What agents may observe: reward, collision or full.", rich_help_panel=GAME_PANEL)
]
Observation = Annotated[
    str, Option(help="The observation of act() agents: last or statistics.", rich_help_panel=GAME_PANEL)
]
RevealHorizon = Annotated[
    bool, Option("--reveal-horizon/--hide-horizon", help="Give T to agents.", rich_help_panel=GAME_PANEL)
]
ShuffleArms = Annotated[bool, Option(help="Permute the arms at random in each game.", rich_help_panel=GAME_PANEL)]
AllowIdle = Annotated[
    bool, Option("--allow-idle", help="Add an idle action, which pulls no arm.", rich_help_panel=GAME_PANEL)
]
Seed = Annotated[int, Option(help="Determines the games and the agents' random choices.")]
Workers = Annotated[int, Option(help="Number of processes, or -1 for one per core.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


def parse_integer(name: str, text: str, low: float = 1) -> int:
    """Parse an integer of at least `low`, written as 1000000, 1_000_000 or 1e6."""
    text = text.strip()
    if AMBIGUOUS_INTEGER.fullmatch(text):
        raise InputError(
            f"{name} {text} is ambiguous: the separator may group thousands or start a fraction. "
            "Write an integer such as 100000, 100_000 or 1e5"
        )
    if NUMBER.fullmatch(text) and (value := Decimal(text)) == int(value) >= low:
        return int(value)
    limit = "" if low == -math.inf else f" of at least {low}"
    raise make_argument_error(name, f"an integer{limit}, such as 1000 or 1e6", text)


def parse_real(name: str, text: str) -> float:
    """Parse a number with a decimal point. 1.000 is rejected, since it may be a thousand."""
    if not re.fullmatch(r"\s*[1-9]\d{0,2}\.000\s*", text):
        with suppress(ValueError):
            return float(text)
    raise make_argument_error(name, "a number without thousands separators, such as 0.5, 1000 or 1e-3", text)


def parse_means(text: str) -> Any:
    """Parse `--means` into a list of means or a sampler."""
    match text.strip().strip("[]").split(":"):
        case ["uniform", count]:
            from mmab_env.game.means import UniformMeans

            return UniformMeans(_parse_arm_count(count))
        case [first, last, count]:
            return np.linspace(_parse_mean(first, text), _parse_mean(last, text), _parse_arm_count(count)).tolist()
        case [items]:
            # Without any decimal point, 0,1 is either two arms or one tenth.
            if "." not in items and re.search(r"\b0,0*[1-9]", items):
                raise InputError(
                    f"--means {text} is ambiguous: a comma may separate arms or start a fraction. "
                    "Write decimal points, as in 0.9,0.5 or 0.0,1.0"
                )
            return [_parse_mean(item, text) for item in items.strip().rstrip(",").split(",")]
    raise make_argument_error("--means", MEANS_FORMS, text)


def _parse_arm_count(text: str) -> int:
    if (count := parse_integer("K in --means", text)) > MAX_ARMS:
        raise make_argument_error("K in --means", f"at most {MAX_ARMS:,}", count)
    return count


def _parse_mean(item: str, text: str) -> float:
    # float() would read 0_1, and the 01 of 0,01, as 1.
    if not re.search(r"_|^\s*0\d", item):
        with suppress(ValueError):
            return float(item)
    raise make_argument_error("--means", MEANS_FORMS, text)


def parse_game(means: str, players: str | None, horizon: str, **other_settings: Any) -> dict[str, Any]:
    """Parse the game options into keywords for `Settings`."""
    from mmab_env.game.means import PiecewiseMeans, PlayerMeans, list_segments
    from mmab_env.game.settings import Settings

    first, *changes = re.split(r"\s+@([+-]?[\d.,_e+]+)\s+", means)
    game = {"means": _parse_segment(first), "horizon": parse_integer("--horizon", horizon), **other_settings}
    if changes:
        segments = [
            (parse_integer("a round after @ in --means", start_round), _parse_segment(text))
            for start_round, text in itertools.batched(changes, 2, strict=True)
        ]
        game["means"] = PiecewiseMeans([(0, game["means"]), *segments])
    if players is not None:
        game["n_players"] = _parse_players(players)
    elif not any(isinstance(segment, PlayerMeans) for segment in list_segments(game["means"])):
        raise InputError("--players is required, unless --means has a row for each player")
    return Settings.from_keywords(game).keywords()


def _parse_segment(text: str) -> Any:
    """Parse the means between two change points."""
    from mmab_env.game.means import PlayerMeans
    from mmab_env.game.means_csv import read_means_table

    if text.strip().lower().endswith(CSV_SUFFIXES) or (re.search("[a-z]{2}", text) and os.path.isfile(text)):
        table = read_means_table(text.strip())
        return table.tolist() if table.ndim == 1 else PlayerMeans(table)
    return PlayerMeans([parse_means(row) for row in text.split("/")]) if "/" in text else parse_means(text)


def _parse_players(text: str) -> Any:
    from mmab_env.game.schedules import PlayerSchedule, PoissonArrivals

    parse_count = partial(parse_integer, "--players")
    match text.strip().split(":"):
        case [count]:
            minimum, dash, maximum = count.partition("-")
            return range(parse_count(minimum), parse_count(maximum) + 1) if minimum and dash else parse_count(count)
        case ["poisson", rate, duration, count]:
            parse_number = partial(parse_real, "a number in --players")
            return PoissonArrivals(parse_number(rate), parse_number(duration), parse_count(count))
    intervals = [item.split(":") for item in text.split(",")]
    if any(len(interval) != 2 for interval in intervals):
        raise make_argument_error("--players", PLAYERS_FORMS, text)
    return PlayerSchedule(
        [(parse_count(start, 0), parse_count(stop) if stop.strip() else None) for start, stop in intervals]
    )


def parse_team(text: str) -> Any:
    """Parse one agent or population for all players, or one per player with ` + ` between them."""
    members = [_parse_population(member) if " | " in member else parse_agent(member) for member in text.split(" + ")]
    return members if len(members) > 1 else members[0]


def _parse_population(text: str) -> Any:
    """Parse `a | b`, or with weights `3 a | 1 b`."""
    from mmab_env.agents.population import Population

    agents, weights = [], []
    for member in text.split(" | "):
        first_word, _, rest = member.strip().partition(" ")
        has_weight = bool(rest and re.fullmatch(r"[+-]?[\d.,]+(e[+-]?\d+)?", first_word))
        weights += [parse_real("a weight in --agent", first_word)] if has_weight else []
        agents.append(parse_agent((rest if has_weight else member).strip()))
    if 0 < len(weights) < len(agents):
        raise make_argument_error("--agent", "a population with a weight before every agent or before none", text)
    return Population(agents, weights or None)


def parse_agent_entry(text: str) -> dict[str, Any]:
    """Parse `TEAM`, or training seeds `TEAM; TEAM`, and an optional ` as LABEL`, into a suite's agent table."""
    teams_text, *label = re.split(r" as (?!.*(?: as |\.zip\b))", text)
    teams = [parse_team(team.strip()) for team in teams_text.split("; ")]
    if len(teams) > 1:
        return {"training_seeds": teams, "label": label[0].strip() if label else text}
    return {"agent": teams[0]} | ({"label": label[0].strip()} if label else {})


def parse_agent(text: str) -> str:
    """Reject ambiguous numbers among an agent's parameters, and expand `~` in its paths."""
    if match := AMBIGUOUS_PARAMETER.search(text):
        raise InputError(
            f"{match[1]}={match[2]} in the agent {text!r} is ambiguous. "
            "Write an integer as 100000, a fraction as 0.5 and a list as [0,5]"
        )
    return re.sub(r"(?:^|(?<==))~[\w.-]*/", lambda home: os.path.expanduser(home[0]), text)


def validate_figure_path(option: str, path: Path) -> Path:
    """Return `path` with `~` expanded, and create its directory. Call this before the work, which a typo would lose."""
    path = Path(os.path.expanduser(path))
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise make_argument_error(option, f"a file name that ends in {', '.join(FIGURE_SUFFIXES)}", str(path))
    if path.is_dir():
        raise InputError(f"{option} must be a file, but {path} is a directory")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
