"""Renders a report: one self-contained page, and each of its tables and figures as a file for a paper."""

import base64
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from mmab_env.reporting import charts, tables
from mmab_env.reporting.ad_hoc import compute_ad_hoc_scores
from mmab_env.reporting.markup import Table, escape_markdown, format_latex_table, format_markdown_table
from mmab_env.reporting.rankings import Rankings
from mmab_env.reporting.report_directory import (
    COMBINED_TABLES_NAME,
    PAGE_NAME,
    replace_report_files,
    validate_overwrite,
)

DPI = 130
# Publishers reject Type 3 fonts, and a user's matplotlibrc must not send labels through TeX.
RC_PARAMS: Any = {"pdf.fonttype": 42, "text.usetex": False, "hatch.linewidth": 0.4}
FIGURE_OPTIONS: dict[str, dict[str, Any]] = {"pdf": {"metadata": {"CreationDate": None}}, "png": {"dpi": DPI}}
SWEEP_SYMBOLS = {"max_players": "J", "n_arms": "K", "horizon": "T"}
MAX_SLUG_LENGTH = 50


class Chart(NamedTuple):
    description: str
    draw: Callable[[], Figure]


class Section(NamedTuple):
    """A section of the page. `tables` and `figures` are keyed by the stem of their file names."""

    title: str
    tables: dict[str, Table]
    figures: dict[str, Chart]
    settings: dict[str, Any]


def write_report_files(rankings: Rankings, directory: Path, progress: Callable[[float], Any]) -> Path:
    """Write the report, and return the path of its page."""
    results, sections = rankings.results, list(_make_sections(rankings))
    notes = tables.list_notes(results)
    contents = {name: text.encode() for name, text in _render_tables(sections, notes)}
    figures = {stem: chart for section in sections for stem, chart in section.figures.items()}
    figure_names = [f"figures/{stem}.{suffix}" for stem in figures for suffix in FIGURE_OPTIONS]
    validate_overwrite(directory, [*contents, *figure_names, PAGE_NAME])  # before the slow part

    for stem, chart in figures.items():
        contents |= {f"figures/{stem}.{suffix}": content for suffix, content in _render_chart(chart).items()}
        progress(1 / len(figures))
    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    contents[PAGE_NAME] = template.render(
        suite=results.suite,
        sections=sections,
        images={stem: base64.b64encode(contents[f"figures/{stem}.png"]).decode() for stem in figures},
        notes=notes,
        provenance=tables.describe_provenance(results),
    ).encode()
    replace_report_files(directory, contents)
    return directory / PAGE_NAME


def _make_sections(rankings: Rankings) -> Iterator[Section]:
    results = rankings.results
    summary_tables: dict[str, Table] = {}
    figures: dict[str, Chart] = {}
    if scores := compute_ad_hoc_scores(results, results.games):
        summary_tables["ad-hoc"] = tables.make_ad_hoc_table(scores, "all games")
        figures["ad-hoc"] = Chart("Reward among partners", partial(charts.draw_ad_hoc_scores, scores, results.suite))
    summary_tables["summary"] = tables.make_summary_table(rankings)
    summary_tables["reward-share"] = tables.make_reward_share_table(rankings)
    figures["summary"] = Chart("Each agent's regret relative to the reference", partial(charts.draw_summary, rankings))
    for grid, symbol, values in _find_sweeps(rankings):
        draw = partial(charts.draw_sweep, rankings, values, symbol)
        figures[f"sweep-{grid}"] = Chart(f"Mean final regret against {symbol}", draw)
    yield Section("Summary", summary_tables, figures, {})

    for number, (game, rows) in enumerate(rankings.by_game.items(), 1):
        slug = re.sub(r"[^a-z0-9]+", "-", game.lower().replace("=", ""))[:MAX_SLUG_LENGTH]
        stem = f"{number:02}-{slug}".rstrip("-")
        game_tables = {f"{stem}-leaderboard": tables.make_leaderboard_table(rankings, game)}
        draw_curves = partial(charts.draw_curves, overall=rankings.overall, game=game)
        figures = {
            f"{stem}-curves": Chart("Mean regret over time", partial(draw_curves, rows, name="curves")),
            f"{stem}-phases": Chart("Regret by phase", partial(charts.draw_regret_parts, rows, game, "phase")),
            f"{stem}-spread": Chart("Spread of final regret", partial(charts.draw_spread, rows, game)),
        }
        if cause_rows := [row for row in rows if row.result.regret_by_cause]:
            game_tables[f"{stem}-causes"] = tables.make_cause_table(cause_rows, game)
            draw = partial(charts.draw_regret_parts, cause_rows, game, "cause")
            figures[f"{stem}-causes"] = Chart("Regret by cause", draw)
            draw = partial(draw_curves, cause_rows, name="collision_curves")
            figures[f"{stem}-collisions"] = Chart("Mean collisions over time", draw)
        if scores := compute_ad_hoc_scores(results, [game]):
            game_tables[f"{stem}-ad-hoc"] = tables.make_ad_hoc_table(scores, f"the game {game}")
        if matrix := rankings.compute_cross_play(game):
            game_tables[f"{stem}-cross-play"] = tables.make_cross_play_table(matrix, game)
            figures[f"{stem}-cross-play"] = Chart("Cross-play matrix", partial(charts.draw_cross_play, matrix, game))
        yield Section(game, game_tables, figures, results.games[game].dump_settings())


def _find_sweeps(rankings: Rankings) -> Iterator[tuple[int, str, dict[str, int]]]:
    """Yield the number, the symbol and the values by game of each grid that varies exactly one of J, K and T."""
    grids: dict[int, dict[str, Any]] = defaultdict(dict)
    for name in rankings.by_game:
        game = rankings.results.games[name]
        grids[game.grid][name] = game.settings
    for grid, games in grids.items():
        axes = {
            symbol: {name: getattr(settings, attribute) for name, settings in games.items()}
            for attribute, symbol in SWEEP_SYMBOLS.items()
        }
        varied = [symbol for symbol, values in axes.items() if len(set(values.values())) > 1]
        if len(varied) == 1 and len(set(axes[varied[0]].values())) == len(games):
            yield grid, varied[0], axes[varied[0]]


def _render_tables(sections: list[Section], notes: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each table file."""
    combined = []
    for section in sections:
        combined.append(f"## {escape_markdown(section.title)}\n")
        for stem, table in section.tables.items():
            combined.append(format_markdown_table(table))
            yield f"tables/{stem}.md", combined[-1]
            yield f"tables/{stem}.tex", format_latex_table(table)
    yield COMBINED_TABLES_NAME, "\n".join([*combined, *(f"- {escape_markdown(note)}" for note in notes)])


def _render_chart(chart: Chart) -> dict[str, bytes]:
    """Return the figure's file content by suffix."""
    contents = {}
    with matplotlib.rc_context(RC_PARAMS):
        figure = chart.draw()
        # One layout pass for both formats halves the time.
        figure.set_dpi(DPI)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        for suffix, options in FIGURE_OPTIONS.items():
            figure.savefig(buffer := io.BytesIO(), format=suffix, **options)
            contents[suffix] = buffer.getvalue()
    return contents
