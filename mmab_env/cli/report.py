"""`mmab report`."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mmab_env.cli import options
from mmab_env.cli.display import print_json, print_table, print_to_stderr, show_progress_bar

if TYPE_CHECKING:
    from mmab_env.bench.results import Results
    from mmab_env.reporting.ad_hoc import AdHocScores
    from mmab_env.reporting.markup import Table
    from mmab_env.reporting.rankings import GameSummary, Rankings

# With more games than this, a terminal shows no column for each game.
MAX_TERMINAL_GAMES = 3


def report(
    directory: Annotated[Path, Argument(help="A directory that `mmab bench` wrote.", show_default=False)],
    reference: Annotated[
        str | None, Option(help="The agent that ratios refer to.", show_default="the suite's, or the best")
    ] = None,
    out: Annotated[Path | None, Option(help="The output directory.", show_default="DIRECTORY/report")] = None,
    as_json: options.Json = False,
) -> None:
    """Make an HTML page, figures (PNG, PDF) and tables (Markdown, LaTeX) from stored results."""
    from mmab_env.bench.results import load_results

    results = load_results(directory)
    print_summary(results, reference, as_json)
    save_report(results, out, reference)


def save_report(results: Results, out: Path | None, reference: str | None) -> None:
    from mmab_env.bench.report import write_report

    with show_progress_bar(1) as advance:
        page = write_report(results, out, reference=reference, progress=lambda fraction: advance(fraction, "drawing"))
    print_to_stderr(f"Saved {page}")


def print_summary(results: Results, reference: str | None, as_json: bool) -> None:
    """Print the summary table, and then the notes on what it omits."""
    from mmab_env.reporting.ad_hoc import compute_ad_hoc_scores
    from mmab_env.reporting.rankings import Rankings
    from mmab_env.reporting.tables import list_notes, make_ad_hoc_table

    notes = list_notes(results)
    if any(entry.run_count and not entry.partner for entry in results.entries):
        rankings, scores = Rankings(results, reference), compute_ad_hoc_scores(results, results.games)
        if as_json:
            print_json(
                _dump_rankings(rankings) | ({"ad_hoc": _dump_scores(scores)} if scores else {}) | {"notes": notes}
            )
        else:
            _print_summary_table(rankings)
            if scores:
                table = make_ad_hoc_table(scores, "all games")
                _print_sections(f"\n{table.caption}", table, range(1, len(table.columns)))
    for note in notes:
        print_to_stderr(note)


def _print_summary_table(rankings: Rankings) -> None:
    from mmab_env.reporting.tables import make_summary_table

    table = make_summary_table(rankings)
    is_too_wide = len(rankings.by_game) > MAX_TERMINAL_GAMES and sys.stdout.isatty()
    indices = [1, -1] if is_too_wide else range(1, len(table.columns))
    title = f"{rankings.results.suite}: mean regret, and its ratio to {rankings.reference} (geometric mean, 95%)"
    _print_sections(title, table, indices)


def _print_sections(title: str, table: Table, indices: Sequence[int]) -> None:
    """Print the first column of `table` and those at `indices`."""
    rows = []
    for heading, section in table.sections.items():
        rows.append([f"{heading}:"])
        rows += [[f"  {row[0]}", *(row[index] for index in indices)] for row in section]
    numeric = [position for position, index in enumerate(indices, 1) if index in table.numeric_columns]
    print_table(title, [table.columns[index] for index in [0, *indices]], rows, numeric)


def _dump_numbers(**values: float) -> dict[str, float | None]:
    return {key: float(value) if math.isfinite(value) else None for key, value in values.items()}


def _dump_scores(scores: AdHocScores) -> dict[str, Any]:
    def dump_row(row: dict[str, Any]) -> dict[str, Any]:
        return {
            name: {key: _dump_numbers(mean=mean, margin_95=margin) for key, (mean, margin) in score._asdict().items()}
            for name, score in row.items()
        }

    return {
        agent: {"splits": dump_row(row), "partners": dump_row(scores.by_partner[agent])}
        for agent, row in scores.by_split.items()
    }


def _dump_rankings(rankings: Rankings) -> dict[str, Any]:
    def dump_game(cell: GameSummary) -> dict[str, Any]:
        return {
            "role": cell.result.role,
            "runs": cell.entry.run_count,
            "training_seeds": cell.entry.training_seed_count,
            "ratio": _dump_numbers(**cell.ratio._asdict()),
            **_dump_numbers(
                mean_regret=cell.mean,
                margin_95=cell.margin,
                reward_share=cell.result.reward_share.mean(),
                ended_optimal=cell.result.ended_optimal.mean(),
            ),
        }

    agents = [
        {
            "agent": row.agent,
            "ratio": _dump_numbers(**row.ratio._asdict()),
            "games": {game: dump_game(cell) for game, cell in row.by_game.items()},
        }
        for row in rankings.overall
    ]
    results = rankings.results
    return {"suite": results.suite, "seed": results.seed, "reference": rankings.reference, "agents": agents}
