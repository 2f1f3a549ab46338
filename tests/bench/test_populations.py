"""Populations, the partners of a suite, and the report's scores among them."""

import numpy as np
import pytest

from mmab_env import InputError, Population, simulate
from mmab_env.bench import run_suite
from mmab_env.bench.suite import load_suite
from mmab_env.reporting import charts, compute_mean_interval
from mmab_env.reporting.ad_hoc import compute_ad_hoc_scores
from mmab_env.reporting.rankings import Rankings
from mmab_env.reporting.tables import make_ad_hoc_table
from tests.bench.agents import GAME, CommittingAgent, assert_results_equal

SUITE = GAME | {"games": {"name": "g"}, "runs": 12, "agents": []}
PARTNERS = {"training": ["random", "selfish-ucb"], "held-out": {"population": ["huang", "rhorand"], "label": "mix"}}


@pytest.mark.parametrize("workers", [1, 2])
def test_population_plays_as_in_simulate_and_resumes(tmp_path, workers):
    population = Population(["random", CommittingAgent], [3, 1])
    agents = [population, ["selfish-ucb", population]]
    run_suite(SUITE, tmp_path, agents=agents, runs=5)
    results = run_suite(SUITE, tmp_path, agents=agents, workers=workers)
    assert results.played_run_count == 14
    label = "0.75 random | 0.25 CommittingAgent"
    for label_prefix, team in zip(["", "selfish-ucb + "], agents, strict=True):
        assert_results_equal(results["g", label_prefix + label], simulate(team, runs=12, **GAME))


def test_other_weights_under_one_label_are_rejected_even_if_few_runs_differ(tmp_path):
    def make_table(weight):
        return {"population": ["random", "selfish-ucb"], "weights": [weight, 1], "label": "mix"}

    stored = run_suite(SUITE, tmp_path, agents=make_table(1))["g", "mix"].final_regret
    changed = simulate(Population(["random", "selfish-ucb"], [1.5, 1]), runs=12, **GAME).final_regret
    is_equal = stored == changed
    assert is_equal[-1], "the sample of an unchanged agent, which is the last run, must not show the change"
    assert not is_equal.all()
    with pytest.raises(InputError, match="mix does not reproduce"):
        run_suite(SUITE, tmp_path, agents=make_table(1.5))


def test_population_in_a_suite_file(tmp_path):
    (tmp_path / "suite.toml").write_text(
        "means = [0.9, 0.5]\nn_players = 2\nhorizon = 10\n"
        'agents = [{ agent = ["huang", { population = ["random", "huang"] }] }, { population = ["random", "huang"] }]'
    )
    mixed, drawn = load_suite(tmp_path / "suite.toml", Population(["random", "huang"])).agents
    assert (mixed.label, drawn.label) == ("huang + random | huang", "random | huang")
    assert drawn.team.probabilities == mixed.team[1].probabilities == (0.5, 0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"agents": {"population": []}}, "at least one agent"),
        ({"agents": {"population": ["random"], "weights": [1, 2]}}, "weights must be a list of 1"),
        ({"agents": {"population": ["random"], "weight": [1]}}, "did you mean 'weights'"),
        ({"agents": {"population": ["random", "centralized-ts"]}}, "centralized-ts is centrali.ed"),
        ({"partners": {"training": []}}, "partners.training is empty"),
        ({"partners": {"a": "huang", "b": ["huang"]}}, "huang is in both a and b"),
        ({"partners": {"a": "oracle"}}, "no agent can play among the partner oracle"),
    ],
)
def test_invalid_population_or_partners_raise_before_writing_output(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_suite(SUITE | {"agents": "random"} | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_scores_average_the_partners_of_each_split(tmp_path):
    game = GAME | {"n_players": 3}
    method = {"training_seeds": ["selfish-ucb:scale=1", "selfish-ucb:scale=4"], "label": "mine"}
    results = run_suite(SUITE | game | {"partners": PARTNERS}, tmp_path, agents=[method, "random", "oracle"])
    assert [entry.agent for entry in results.entries if not entry.partner] == ["mine", "mine", "oracle", "random"]
    assert Rankings(results).compute_cross_play("g") is None

    scores = compute_ad_hoc_scores(results, ["g"])
    assert list(scores.by_split) == ["mine", "random"]
    shares = [
        [simulate([agent, partner, partner], runs=12, **game).reward_share for partner in PARTNERS["training"]]
        for agent in method["training_seeds"]
    ]
    expected = compute_mean_interval(np.mean(shares, axis=1).ravel(), training_seed_count=2)
    assert scores.by_split["mine"]["training"].reward_share == pytest.approx(expected)
    mix = Population(["huang", "rhorand"])
    held_out = simulate(["random", mix, mix], runs=12, feedback="full", **game)
    assert scores.by_split["random"]["held-out"].regret.mean == pytest.approx(held_out.final_regret.mean())

    sections = make_ad_hoc_table(scores, "g").sections
    assert [row[0] for rows in sections.values() for row in rows] == [
        *["all training", "random", "selfish-ucb"],
        *["all held-out", "mix"],
    ]
    assert sections["training partners"][0][1].startswith(f"{100 * expected.mean:.2f} ± {100 * expected.margin:.2f} (")
    assert charts.draw_ad_hoc_scores(scores, "g").axes[0].lines[0].get_xdata()[0] == pytest.approx(expected.mean)


def test_built_in_suite_keeps_its_partners_for_another_agent():
    suite = load_suite("ad-hoc", "random", only=True)
    assert list(suite.partners) == ["training", "held-out"]
    assert [entry.label for entry in load_suite("ad-hoc").agents] == ["learned", "coded-mmab", "rnd-selfish-klucb"]
