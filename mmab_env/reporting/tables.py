"""The tables and notes of a report, as plain text."""

import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.game.means import is_sampled
from mmab_env.reporting.ad_hoc import AdHocScore, AdHocScores
from mmab_env.reporting.formatting import format_count, format_number, format_ratio
from mmab_env.reporting.lower_bounds import compute_lower_bound_slopes
from mmab_env.reporting.markup import Table
from mmab_env.reporting.rankings import MAIN_GROUP, REGRET_FLOOR, CrossPlayMatrix, GameSummary, Rankings
from mmab_env.reporting.result_types import ResultsView
from mmab_env.reporting.statistics import Interval, Ratio, compute_mean_interval

INCOMPLETE_MARK = "†"
HEADER_WIDTH = 10


def make_summary_table(rankings: Rankings) -> Table:
    """Make the table of agents by games."""
    games = list(rankings.by_game)
    sections = defaultdict(list)
    for row in rankings.overall:
        means = [_format_mean(row.by_game[game]) if game in row.by_game else "-" for game in games]
        knowledge = _format_prior_knowledge(row.by_game.values())
        sections[row.group].append([row.agent, _format_ratio_interval(row.ratio), *means, knowledge])
    bold_cells = frozenset(
        (row.agent, column)
        for column, rows in enumerate(rankings.by_game.values(), 2)
        for row in rows
        if row.group == MAIN_GROUP and row.entry.is_complete and row.mean == rows[0].mean
    )
    cells = [row for rows in rankings.by_game.values() for row in rows]
    run_counts = sorted({cell.entry.run_count for cell in cells})
    runs = f"{run_counts[0]:,} to " * (len(run_counts) > 1) + format_count(run_counts[-1], "run")
    caption = (
        f"Mean final regret over {runs}, seed {rankings.results.seed}; bold is the lowest without sensing. The ratio "
        f"is to {rankings.reference}: a geometric mean over the games, with its 95% paired bootstrap interval."
    )
    if any(0 < cell.mean < REGRET_FLOOR or (not cell.mean and cell.result.role != "oracle") for cell in cells):
        caption += f" In it, a mean regret below {REGRET_FLOOR:g} counts as {REGRET_FLOOR:g}."
    columns = ["agent", "ratio", *map(_wrap_game_name, games), "knew"]
    return Table(caption + _format_footnote(cells), columns, dict(sections), range(1, len(games) + 2), bold_cells)


def make_reward_share_table(rankings: Rankings) -> Table:
    games, sections = list(rankings.by_game), defaultdict(list)
    for row in rankings.overall:
        shares = {
            game: _format_share(_compute_interval(cell, cell.result.reward_share)) + _format_mark(cell)
            for game, cell in row.by_game.items()
        }
        sections[row.group].append([row.agent, *(shares.get(game, "-") for game in games)])
    caption = (
        "The team's expected reward as a percentage of the optimum: the mean over the runs, with its 95% interval."
    )
    caption += _format_footnote([row for rows in rankings.by_game.values() for row in rows])
    return Table(caption, ["agent", *map(_wrap_game_name, games)], dict(sections), range(1, len(games) + 1))


def make_leaderboard_table(rankings: Rankings, game: str) -> Table:
    rows, sections = rankings.by_game[game], defaultdict(list)
    for row in rows:
        regret = row.result.final_regret
        sections[row.group].append(
            [
                row.agent,
                _format_mean(row) + _format_margin(row.mean, row.margin),
                *map(format_number, np.quantile(regret, [0.5, 0.99])),
                _format_percentage(row.result.ended_optimal.mean()),
                _format_ratio_interval(row.ratio),
                f"{row.entry.training_seed_count} x " * (row.entry.training_seed_count > 1)
                + f"{row.entry.run_count:,}",
                _format_prior_knowledge([row]),
                ", ".join(["rewards", *row.result.senses]),
            ]
        )
    caption = (
        f"Final regret in the game {game}. The mean has Student's 95% interval, and its ratio to that of "
        f"{rankings.reference} a 95% paired bootstrap interval.{_format_footnote(rows)}"
    )
    if fractions := {row.agent: row.result.in_opening.mean() for row in rows if row.result.in_opening.any()}:
        listed = ", ".join(f"{agent} {_format_percentage(fraction)}" for agent, fraction in fractions.items())
        caption += f" Runs that ended in the protocol's initialization phase: {listed}."
    caption += _describe_lower_bounds(rows)
    columns = ["agent", "mean", "median", "99th\npercentile", "ended\noptimal", "ratio", "runs", "knew", "sensed"]
    return Table(caption, columns, dict(sections), range(1, 7))


def _describe_lower_bounds(rows: Sequence[GameSummary]) -> str:
    settings = rows[0].result.settings
    scopes = {"centralized": "any team", "decentralized": "agents without sensing that are told neither J nor a rank"}
    bounds = [
        f"{format_number(slope)} ln T = {format_number(slope * math.log(settings.horizon))} for {scopes[name]}"
        for name, slope in compute_lower_bound_slopes([row.result for row in rows]).items()
    ]
    is_drawn = is_sampled(settings.means) or len(settings.player_counts) > 1
    heading = "Asymptotic lower bounds" + " of the median game" * is_drawn
    return f" {heading}, which a finite game can fall below: {'; '.join(bounds)}." if bounds else ""


def make_cause_table(rows: Sequence[GameSummary], game: str) -> Table:
    """Make the table of regret by cause. All `rows` must have it."""
    sections = defaultdict(list)
    for row in rows:
        columns = *(row.result.regret_by_cause or {}).values(), row.result.collisions
        intervals = [_compute_interval(row, values) for values in columns]
        cells = [format_number(mean) + _format_mark(row) + _format_margin(mean, margin) for mean, margin in intervals]
        sections[row.group].append([row.agent, *cells])
    caption = (
        f"Mean final regret by cause in the game {game}, with 95% intervals. The two causes sum to the regret."
        + _format_footnote(rows)
    )
    headers = ["agent", "regret from\ncollisions", "regret from\nsuboptimal arms", "pulls that\ncollided"]
    return Table(caption, headers, dict(sections), range(1, 4))


def make_ad_hoc_table(scores: AdHocScores, scope: str) -> Table:
    """Make the table of partners by agents, with a section for each split."""

    def format_score(score: AdHocScore | None) -> str:
        return f"{_format_share(score.reward_share)} ({format_number(score.regret.mean)})" if score else "-"

    agents, sections = list(scores.by_split), {}
    for split, partners in scores.splits.items():
        sections[f"{split} partners"] = [
            [f"all {split}", *(format_score(scores.by_split[agent].get(split)) for agent in agents)],
            *([name, *(format_score(scores.by_partner[agent].get(name)) for agent in agents)] for name in partners),
        ]
    caption = (
        f"One player of the column's agent among copies of the row's partner, in {scope}. Each cell has the team's "
        "reward as a percentage of the optimum with its 95% interval, and in parentheses its mean regret."
    )
    return Table(caption, ["partner", *agents], sections, range(1, len(agents) + 1))


def make_cross_play_table(matrix: CrossPlayMatrix, game: str) -> Table:
    def format_cell(regret: float, reward: float) -> str:
        return f"{format_number(regret)} ({reward:.3f})" if math.isfinite(regret) else "-"

    rows = [
        [agent, *map(format_cell, regrets, rewards, strict=True)]
        for agent, regrets, rewards in zip(matrix.agents, matrix.regret, matrix.reward, strict=True)
    ]
    caption = (
        f"Cross-play in the game {game}: one player of the row's agent among copies of the column's. "
        "Each cell has the team's mean regret, and in parentheses that player's mean reward per round."
    )
    return Table(caption, ["agent", *matrix.agents], {"": rows}, range(1, len(rows) + 1))


def list_notes(results: ResultsView) -> list[str]:
    """List the failures, missing runs and skipped games that the tables omit."""
    notes = [entry.failure_message for entry in results.entries if entry.failure_message]
    if incomplete_count := sum(not entry.is_complete and not entry.failure_message for entry in results.entries):
        total = len(results.entries)
        notes.append(f"Runs are missing in {incomplete_count:,} of {total:,} entries; `mmab bench` adds them.")
    entries = [entry for entry in results.entries if entry.run_count and not entry.partner]
    if old_agents := dict.fromkeys(entry.agent for entry in entries if entry.result.regret_by_cause is None):
        notes.append(f"Regret by cause is missing for {', '.join(old_agents)}: format version 1 did not store it.")
    skips_by_agent = defaultdict(list)
    for skip in results.skipped:
        skips_by_agent[skip["agent"]].append(skip)
    for agent, skips in skips_by_agent.items():
        games = f"the game {skips[0]['game']!r}" if len(skips) == 1 else f"{len(skips)} games"
        notes.append(f"{agent} could not play {games}: {skips[0]['reason']}")
    return notes


def describe_provenance(results: ResultsView) -> str:
    shards = [about for entry in results.entries for about in entry.provenance]
    versions = defaultdict(set)
    for about in shards:
        for library, version in about["versions"].items():
            versions[library].add(version)
    cpu_seconds = format_number(sum(about["cpu_seconds"] for about in shards))
    libraries = ", ".join(f"{library} {' and '.join(sorted(used))}" for library, used in versions.items())
    return (
        f"{format_count(results.run_count, 'run')} in {format_count(len(results.games), 'game')}, "
        f"seed {results.seed}, {cpu_seconds} CPU seconds. Made with {libraries}."
    )


def _compute_interval(row: GameSummary, values: ArrayLike) -> Interval:
    return compute_mean_interval(values, training_seed_count=row.entry.training_seed_count)


def _format_mean(row: GameSummary) -> str:
    return format_number(row.mean) + _format_mark(row)


def _format_mark(row: GameSummary) -> str:
    return INCOMPLETE_MARK * (not row.entry.is_complete)


def _format_margin(mean: float, margin: float) -> str:
    """Format the margin with as many decimals as the mean."""
    decimals = len(format_number(mean).partition(".")[2]) if mean >= 0.001 else 0
    return f" ± {margin:,.{decimals}f}" if math.isfinite(margin) else ""


def _format_share(share: Interval) -> str:
    return f"{100 * share.mean:.2f}" + f" ± {100 * share.margin:.2f}" * math.isfinite(share.margin)


def _format_footnote(rows: Sequence[GameSummary]) -> str:
    footnote = f" {INCOMPLETE_MARK} marks a mean that lacks some runs." * any(not row.entry.is_complete for row in rows)
    if seed_counts := {row.agent: count for row in rows if (count := row.entry.training_seed_count) > 1}:
        listed = ", ".join(f"{agent} ({count})" for agent, count in seed_counts.items())
        footnote += f" Intervals also cover the variation between the training seeds of {listed}."
    return footnote


def _format_percentage(fraction: float) -> str:
    """Round to 0% or 100% only if that is exact."""
    return ">99%" if 0.99 < fraction < 1 else "<1%" if 0 < fraction < 0.01 else f"{fraction:.0%}"


def _format_ratio_interval(ratio: Ratio) -> str:
    value, low, high = map(format_ratio, ratio)
    return f"{value} [{low}, {high}]" if ratio.low < ratio.high else value


def _format_prior_knowledge(rows: Iterable[GameSummary]) -> str:
    return ", ".join(dict.fromkeys(["K", *(name for row in rows for name in row.result.knows)]))


def _wrap_game_name(game: str) -> str:
    """Wrap a name for a narrow column header, with a line break after the horizon."""
    padded = re.sub(r"(T=\S+) ", r"\1" + " " * HEADER_WIDTH, game)
    return "\n".join(textwrap.wrap(padded, HEADER_WIDTH, break_long_words=False))
