"""The game variants in suite files, stored results and reports."""

import math
import tomllib
from pathlib import Path

import pytest

from mmab_env import InputError, PiecewiseMeans, PlayerMeans, PlayerSchedule, PoissonArrivals, UniformMeans, simulate
from mmab_env.bench import load_results, run_suite
from mmab_env.bench.suite import load_suite
from mmab_env.reporting import charts
from mmab_env.reporting.rankings import Rankings
from mmab_env.reporting.tables import list_notes, make_leaderboard_table, make_reward_share_table
from tests.bench.agents import assert_results_equal

MATRIX = PlayerMeans([[0.9, 0.5, 0.1], [0.8, 0.2, 0.6]])
# The keys of a suite file, and the same settings in Python.
VARIANTS = {
    "matrix": ("means.matrix = [[0.9, 0.5, 0.1], [0.8, 0.2, 0.6]]", {"means": MATRIX}),
    "segments": (
        "means.segments = [[0, [0.9, 0.5, 0.1]], [1e2, { low = 0, high = 1 }]]\nn_arms = 3\nn_players = 2",
        {"means": PiecewiseMeans([(0, [0.9, 0.5, 0.1]), (100, UniformMeans(3))]), "n_players": 2},
    ),
    "intervals": (
        "means = [0.9, 0.5, 0.1]\nn_players.intervals = [[10, 150], [100, inf]]",
        {"means": [0.9, 0.5, 0.1], "n_players": PlayerSchedule([(10, 150), (100, None)])},
    ),
    "arrivals only": (
        "means = [0.9, 0.5, 0.1]\nn_players = { rate = 0.01, mean_duration = inf, max_players = 3 }",
        {"means": [0.9, 0.5, 0.1], "n_players": PoissonArrivals(0.01, math.inf, 3)},
    ),
    "combined": (
        'means.segments = [[0, "means.csv"], [100, [0.1, 0.2, 0.3]]]\n'
        "n_players = { rate = 0.05, mean_duration = 40, max_players = 2 }",
        {"means": PiecewiseMeans([(0, MATRIX), (100, [0.1, 0.2, 0.3])]), "n_players": PoissonArrivals(0.05, 40, 2)},
    ),
}
SUITE = {"horizon": 200, "runs": 4, "agents": ["selfish-ucb", "random"], "cross_play": True}


@pytest.fixture(autouse=True)
def means_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("means.csv").write_text("player;a;b;c\nAda;0,9;0,5;10%\nBo;0,8;0,2;0,6\n")


@pytest.mark.parametrize(("text", "settings"), VARIANTS.values(), ids=VARIANTS)
def test_variant_is_stored_resumed_and_reported(text, settings):
    run_suite(SUITE | tomllib.loads(text), "out", runs=2)
    Path("means.csv").unlink()
    assert run_suite(SUITE | settings, "out").played_run_count == 4 * 2
    results = load_results("out")
    (game,) = results.games
    expected = simulate("selfish-ucb", runs=4, horizon=200, feedback="full", **settings)
    assert_results_equal(results[game, "selfish-ucb"], expected)
    assert results[game, "selfish-ucb"].settings == expected.settings

    rankings = Rankings(results)
    (rows,) = make_reward_share_table(rankings).sections.values()
    assert dict(rows)["selfish-ucb"].startswith(f"{100 * expected.reward_share.mean():.2f} ± ")
    assert "lower bound" not in make_leaderboard_table(rankings, game).caption
    assert len(charts.draw_curves(rankings.by_game[game], rankings.overall, game, "curves").axes[0].lines) == 2


def test_edited_means_file_is_not_mixed_with_stored_runs():
    suite = SUITE | {"means": "means.csv", "games": {"name": "g"}}
    run_suite(suite, "out")
    Path("means.csv").write_text("0.9,0.5,0.1\n0.8,0.2,0.7")
    with pytest.raises(InputError, match="the game 'g' had means="):
        run_suite(suite, "out")
    assert load_results("out").games["g"].settings.means == MATRIX


def test_agent_that_cannot_play_a_variant_is_skipped_with_the_reason():
    games = [{"name": name, **VARIANTS[name][1]} for name in ("matrix", "intervals")]
    results = run_suite(SUITE | {"games": games}, "out", agents="mctopm", only=True)
    assert [entry.game for entry in results.entries] == ["matrix"]
    (note,) = list_notes(results)
    assert "mctopm could not play the game 'intervals'" in note
    assert "not defined when players arrive and depart" in note


def test_grid_of_variants_has_distinct_names():
    schedules = [PlayerSchedule([(0, 5), (start_round, None)]) for start_round in (1, 2)]
    suite = load_suite(SUITE | {"means": ["means.csv", PlayerMeans([[1, 0, 0], [0, 1, 0]])], "n_players": schedules})
    assert len({game.name for game in suite.games}) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("means.matrix = [[0.9, 0.5], [0.1]]", r"matrix\[1\] has 1 arms"),
        ("means.matrix = [[0.9, 0.5]]\nn_players = 2", "PlayerMeans has 1 rows"),
        ("means = 'missing.csv'", "missing.csv: No such file"),
        ("means = [0.5]", "n_players is required"),
        ("means.segments = [[0, [0.5]], [9, [0.1]], [5, [0.2]]]\nn_players = 1", "above the previous one"),
        ("means.segments = [[0.5, 0.1, 0.2]]\nn_players = 1", "segments.0 is"),
        ("means = [0.5]\nn_players.intervals = [[5, 5]]", "stop round of intervals"),
        ("means = [0.5]\nn_players = { rate = 0.1, max_players = 2 }", "mean_duration is required"),
        ("means = [0.5]\nn_players = { rate = 1e9, mean_duration = 1, max_players = 2 }", "above the limit"),
    ],
)
def test_invalid_variant_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        load_suite(SUITE | tomllib.loads(text))


def test_sampler_that_cannot_be_stored_is_rejected():
    with pytest.raises(InputError, match="data that can be stored"):
        load_suite(SUITE | {"means": PlayerMeans(lambda rng: rng.random((2, 3)))})


def test_built_in_matrices_have_the_published_optima():
    for game, optimum in zip(load_suite("heterogeneous").games[::2], [1.55, 2.49], strict=True):
        result = simulate("random", **game.settings.keywords() | {"horizon": 1})
        assert result.seat_rewards.sum() + result.final_regret[0] == pytest.approx(optimum)
