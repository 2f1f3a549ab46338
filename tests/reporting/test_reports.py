import csv
import html
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mmab_env import InputError, channel, simulate
from mmab_env.bench import load_results, run_suite, write_report
from mmab_env.reporting import charts, report_writer
from mmab_env.reporting.lower_bounds import compute_lower_bound_slopes
from mmab_env.reporting.markup import Table, escape_latex, format_markdown_table
from mmab_env.reporting.rankings import Rankings
from mmab_env.reporting.report_directory import INDEX_NAME
from mmab_env.reporting.tables import make_cause_table, make_leaderboard_table, make_summary_table
from tests.bench.agents import GAME, read_files

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "results-format-1"
SPECIAL_LABEL = '=1+1 <b>&_$x^$ | 50% "q" \\'


def test_report_escapes_labels(tmp_path):
    directory = shutil.copytree(FORMAT_1, tmp_path / "copy")
    manifest = (directory / "bench.json").read_text(encoding="utf-8")
    (directory / "bench.json").write_text(manifest.replace('"random"', json.dumps(SPECIAL_LABEL)), encoding="utf-8")
    page = write_report(directory).read_text(encoding="utf-8")
    assert SPECIAL_LABEL in html.unescape(page)
    assert "<b>" not in page
    assert "Regret by cause is missing for" in page
    assert re.findall(r'src="(data:image/png|[^"]*)', page) == ["data:image/png"] * 5
    linked = {directory / "report" / name for name in re.findall(r'href="(\w+/[^"]*)', page)}
    assert linked == set((directory / "report").glob("*/*")) - {directory / "report" / "tables" / "all.md"}
    assert {path.read_bytes()[:4] for path in linked if path.parent.name == "figures"} == {b"%PDF", b"\x89PNG"}
    escaped = r"=1+1 \textless{}b\textgreater{}\&\_\$x\textasciicircum{}\$ \textbar{} 50\% "
    assert escaped in (directory / "report" / "tables" / "summary.tex").read_text(encoding="utf-8")
    load_results(directory).to_csv(tmp_path / "runs.csv")
    with (tmp_path / "runs.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["agent"] == "'" + SPECIAL_LABEL


@pytest.fixture
def skip_drawing(monkeypatch):
    monkeypatch.setattr(report_writer, "_render_chart", lambda chart: {"png": b"png", "pdf": b"pdf"})


@pytest.mark.usefixtures("skip_drawing")
@pytest.mark.parametrize("has_report", [False, True])
@pytest.mark.parametrize("name", ["index.html", "tables/summary.tex", "tables/all.md", "figures/summary.pdf"])
def test_file_of_the_user_is_not_overwritten(tmp_path, name, has_report):
    if has_report:
        write_report(FORMAT_1, tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=f"would overwrite .*{name}"):
        write_report(FORMAT_1, tmp_path)
    assert read_files(tmp_path) == before


@pytest.mark.usefixtures("skip_drawing")
@pytest.mark.parametrize("has_index", [True, False], ids=["current", "release 0.1.0"])
def test_new_report_deletes_only_the_files_of_the_old_one(tmp_path, results, has_index):
    write_report(FORMAT_1, tmp_path)
    (tmp_path / "tables" / "mine.tex").write_text("mine")
    if not has_index:
        (tmp_path / INDEX_NAME).unlink()
    assert list(tmp_path.rglob("*drawn*"))
    write_report(results, tmp_path)
    assert not list(tmp_path.rglob("*drawn*"))
    assert (tmp_path / "tables" / "mine.tex").read_text() == "mine"
    assert (tmp_path / "figures" / "sweep-1.png").exists()


@pytest.mark.usefixtures("skip_drawing")
def test_interrupted_report_can_be_repeated(tmp_path, monkeypatch):
    successful_writes = iter(range(3))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: next(successful_writes, None) is None and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            write_report(FORMAT_1, tmp_path)
    assert (tmp_path / "tables" / "summary.md").exists()
    assert write_report(FORMAT_1, tmp_path).exists()


@given(st.text("ab1 \\`*_[]()<>|&~$#!;{}%^", min_size=1).filter(lambda text: text == text.strip()))
def test_any_label_is_escaped(label):
    table = Table("", ["agent", "x"], {"": [[label, "1"]]}, range(1, 2))
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(format_markdown_table(table))
    assert f"<td>{html.escape(label)}</td>" in page
    assert not re.search(r"[\\$&#%_^~]", re.sub(r"\\[$&#%_{}]|\\text[a-z]+\{\}", "", escape_latex(label)))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    suite = GAME | {"horizon": [100, 200, 400], "runs": 30, "agents": ["random", "selfish-ucb", "sic-mmab", "oracle"]}
    return run_suite(suite, tmp_path_factory.mktemp("results"), cross_play=["random", "selfish-ucb"])


def test_tables_hold_the_statistics_of_the_runs(results):
    rankings, game = Rankings(results, "random"), list(results.games)[-1]
    result, reference_regret = results[game, "selfish-ucb"], results[game, "random"].final_regret
    table = make_leaderboard_table(rankings, game)
    assert [[row[0] for row in rows] for rows in table.sections.values()] == [
        ["selfish-ucb", "random"],
        ["sic-mmab"],
        ["oracle"],
    ]
    numbers = [float(text) for text in re.findall(r"[\d.]+", " ".join(next(iter(table.sections.values()))[0][1:]))]
    regret, t_quantile = result.final_regret, 2.045
    expected = [regret.mean(), t_quantile * regret.std(ddof=1) / 30**0.5, *np.percentile(regret, [50, 99])]
    assert numbers[:5] == pytest.approx([*expected, 100 * result.ended_optimal.mean()], abs=0.5)
    assert numbers[6] < regret.mean() / reference_regret.mean() < numbers[7]

    ratios = [
        results[g, "selfish-ucb"].final_regret.mean() / results[g, "random"].final_regret.mean() for g in results.games
    ]
    assert rankings.overall[0].ratio.value == pytest.approx(np.prod(ratios) ** (1 / 3))
    assert make_summary_table(rankings).bold_cells == {("selfish-ucb", column) for column in (2, 3, 4)}

    matrix = rankings.compute_cross_play(game)
    mixed = results[game, "selfish-ucb", "random"]
    assert matrix.regret[0].tolist() == [regret.mean(), mixed.final_regret.mean()]
    assert matrix.reward[0, 1] == pytest.approx(mixed.seat_rewards[:, 0].mean() / 400)


def test_default_reference_is_the_best_agent_without_sensing(results):
    assert Rankings(results).reference == "selfish-ucb"
    with pytest.raises(InputError, match="expected one of"):
        Rankings(results, "nobody")


@pytest.mark.usefixtures("skip_drawing")
def test_sweep_of_two_values_plots_each_mean_with_its_interval(tmp_path, capsys):
    results = run_suite(GAME | {"horizon": [100, 200], "runs": 5, "agents": "selfish-ucb"}, tmp_path)
    write_report(results, progress=True)
    assert "100%" in capsys.readouterr().err
    assert (tmp_path / "report" / "figures" / "sweep-1.png").exists()
    rankings = Rankings(results)
    axes = charts.draw_sweep(rankings, dict(zip(results.games, [100, 200], strict=True)), "T").axes[0]
    rows = [row for (row,) in rankings.by_game.values()]
    assert axes.lines[0].get_xydata().tolist() == [[100, rows[0].mean], [200, rows[1].mean]]
    bars = np.array(axes.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(bars, [[row.mean - row.margin, row.mean + row.margin] for row in rows])


def test_regret_by_cause_is_tabulated_and_plotted(results):
    game, rows = next(iter(Rankings(results).by_game.items()))
    causes = results[game, "selfish-ucb"].regret_by_cause
    cells = next(iter(make_cause_table(rows, game).sections.values()))[0]
    expected = [causes["collisions"].mean(), causes["suboptimal_arms"].mean(), rows[0].result.collisions.mean()]
    assert [float(cell.split()[0]) for cell in cells[1:]] == pytest.approx(expected, rel=0.01)
    bar = charts.draw_regret_parts(rows, game, "cause").axes[0].patches[0]
    assert bar.get_width() == pytest.approx(expected[0] / rows[0].mean)


def test_decentralized_bound_needs_an_agent_without_sensing_or_team_knowledge():
    def compute_slopes(*agents):
        return compute_lower_bound_slopes([simulate(agent, feedback="full", **GAME) for agent in agents])

    expected = {"centralized": pytest.approx(channel.centralized_regret_slope(GAME["means"], 2))}
    assert compute_slopes("sic-mmab", "lugosi-mehrabian-1", "lugosi-mehrabian-1:n_players=2", "oracle") == expected
    expected["decentralized"] = pytest.approx(channel.decentralized_regret_slope(GAME["means"], 2))
    assert compute_slopes("sic-mmab", "huang") == expected


@pytest.mark.parametrize(("means", "bound_count"), [([0.9, 0.5, 0.2], 2), ([0.9, 0.5, 0.499], 0)])
def test_lower_bounds_are_stated_but_never_drawn_above_all_curves(tmp_path, means, bound_count):
    rankings = Rankings(run_suite(GAME | {"means": means, "runs": 2, "agents": "random"}, tmp_path))
    ((game, rows),) = rankings.by_game.items()
    curve, *bounds = charts.draw_curves(rows, rankings.overall, game, "curves").axes[0].lines
    assert len(bounds) == bound_count
    for bound in bounds:
        assert (bound.get_ydata() <= curve.get_ydata()[-len(bound.get_ydata()) :]).all()
    assert make_leaderboard_table(rankings, game).caption.count(" ln T = ") == 2
