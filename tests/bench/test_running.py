import csv
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmab_env import InputError, agent_names, simulate
from mmab_env.bench import AgentsFailed, load_results, run_suite
from mmab_env.bench.planning import Plan
from mmab_env.bench.scheduler import BATCH_POLICY_RUNS, RunQueue, find_missing_runs
from mmab_env.bench.shard import DICT_FIELDS, RUN_FIELDS, TEAM_FIELDS
from mmab_env.bench.suite import load_suite
from mmab_env.bench.worker import Task, _override_items, run_task
from tests.bench.agents import (
    GAME,
    MODULE,
    CommittingAgent,
    PlainAgent,
    SkewedPolicy,
    assert_results_equal,
    get_player_seed,
    read_files,
)

SUITE = GAME | {"runs": 9, "agents": ["random", "selfish-ucb"]}


def test_every_attribute_of_a_result_is_stored():
    stored = {"team", "settings", "seed", "checkpoints", "runs", *DICT_FIELDS, *TEAM_FIELDS, *RUN_FIELDS}
    assert vars(simulate("random", **GAME)).keys() == stored


def test_table_with_curves_has_a_row_for_each_checkpoint(tmp_path):
    results = run_suite(SUITE, tmp_path, runs=2)
    table, result = results.table(curves=True), results.entries[1].result
    rows = table["agent"] == "selfish-ucb"
    np.testing.assert_equal(table["cumulative_regret"][rows], result.curves.ravel())
    np.testing.assert_equal(table["cumulative_collisions"][rows], result.collision_curves.ravel())
    np.testing.assert_allclose(table["regret_collisions"] + table["regret_suboptimal_arms"], table["final_regret"])
    results.to_csv(tmp_path / "curves.csv", curves=True)
    with (tmp_path / "curves.csv").open(encoding="utf-8") as file:
        assert [int(row["round"]) for row in csv.DictReader(file)] == table["round"].tolist()


def test_progress_bar_completes_also_if_no_run_is_missing(tmp_path, capsys):
    for _ in range(2):
        run_suite(SUITE, tmp_path, progress=True)
        assert "100%" in capsys.readouterr().err
    with pytest.raises(InputError, match="progress must be"):
        run_suite(SUITE, tmp_path, progress="yes")


def test_stored_runs_equal_those_of_simulate(tmp_path):
    suite = {"means": {"low": 0, "high": 1}, "n_arms": 4, "n_players": range(1, 4), "horizon": 200}
    teams = {"sic-mmab": "sic-mmab", "oracle": "oracle", "PlainAgent": PlainAgent, "SkewedPolicy": SkewedPolicy}
    reports = []
    run_suite(suite, tmp_path, agents=list(teams.values()), only=True, runs=12, seed=5, progress=reports.append)
    results = load_results(tmp_path)
    ((name, game),) = results.games.items()
    for label, team in teams.items():
        assert_results_equal(results[name, label], simulate(team, runs=12, seed=5, **game.settings.keywords()))
    assert reports[-1] == (48, 48, 1, False)

    table = results.table()
    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["final_regret"]) for row in rows] == table["final_regret"].tolist()
    assert list(rows[0]) == list(table)
    np.testing.assert_equal(table["final_regret"][table["agent"] == "sic-mmab"], results[name, "sic-mmab"].final_regret)


def test_cross_play_has_one_focal_player_among_partners(tmp_path):
    game = GAME | {"n_players": 3}
    results = run_suite(SUITE | game, tmp_path, agents=["oracle", "centralized-klucb"], cross_play=True)
    (name,) = results.games
    pairs = [("random", "selfish-ucb"), ("selfish-ucb", "random")]
    assert sorted((entry.agent, entry.partner) for entry in results.entries if entry.partner) == pairs
    for focal, partner in pairs:
        expected = simulate([focal, partner, partner], runs=9, shuffle_arms=True, **game)
        assert_results_equal(results[name, focal, partner], expected)


def test_adding_runs_agents_and_games_reuses_stored_runs(tmp_path):
    extended = SUITE | {"games": [GAME, GAME | {"horizon": 50}]}
    assert run_suite(SUITE, tmp_path / "a", runs=4).played_run_count == 8
    before = read_files(tmp_path / "a" / "runs")
    assert run_suite(SUITE, tmp_path / "a").played_run_count == 10
    assert run_suite(SUITE, tmp_path / "a", agents=[CommittingAgent], only=True).played_run_count == 9
    assert run_suite(SUITE, tmp_path / "a", runs=2).played_run_count == 0
    assert run_suite(extended, tmp_path / "a", agents=CommittingAgent).played_run_count == 27
    assert before.items() < read_files(tmp_path / "a" / "runs").items()
    with ThreadPoolExecutor(3) as executor:
        run_suite(extended, tmp_path / "b", agents=CommittingAgent, executor=executor)
    assert (tmp_path / "a" / "results.csv").read_bytes() == (tmp_path / "b" / "results.csv").read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed 0, not 1"),
        ({"games": {"name": "g", "horizon": 301}}, "'g' had horizon=300, not 301"),
        ({"games": {"name": "other"}}, "'g' is not in this suite"),
        ({"agents": {"agent": "selfish-ucb", "label": "random"}}, "random does not reproduce"),
    ],
)
def test_incompatible_results_are_neither_mixed_nor_lost(tmp_path, change, message):
    suite = SUITE | {"games": {"name": "g"}, "agents": "random"}
    original = run_suite(suite, tmp_path).table()
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=message):
        run_suite(suite | change, tmp_path)
    assert read_files(tmp_path) == before
    replaced = run_suite(suite | change, tmp_path, replace=True)
    assert (replaced.played_run_count, replaced.run_count) == (9, 9)
    restored = run_suite(suite, tmp_path, replace=True)
    assert restored.played_run_count == 0
    np.testing.assert_equal(restored.table(), original)


def test_worker_rejects_a_task_of_another_installation():
    task = Task(["random"], load_suite(SUITE).games[0].settings, 0, range(1), "mmab-env 99", {}, ())
    assert run_task(task).error.endswith("expected mmab-env 99")


def test_worker_applies_the_environment_only_during_the_task(monkeypatch):
    monkeypatch.setenv("MY_OLD", "1")
    with _override_items(os.environ, {"MY_OLD": None, "MY_NEW": "2"}):
        assert (os.getenv("MY_OLD"), os.getenv("MY_NEW")) == (None, "2")
    assert (os.getenv("MY_OLD"), os.getenv("MY_NEW")) == ("1", None)


def test_failure_names_its_run_and_keeps_all_other_runs(tmp_path):
    failing = {"agent": f"{MODULE}:FailingAgent", "target_seed": get_player_seed(6, seed=3), "label": "mine"}
    for _ in range(2):
        with pytest.raises(AgentsFailed, match=r"mine failed .* seed 3, run 6: ZeroDivisionError: no arm left"):
            run_suite(SUITE, tmp_path, agents=[failing], seed=3)
    entries = load_results(tmp_path).entries
    assert {entry.agent: entry.run_count for entry in entries} == {"mine": 6, "random": 9, "selfish-ucb": 9}
    assert "agents.py" in entries[0].failure["traceback"]


def test_factory_that_raises_is_a_failure_and_can_be_fixed(tmp_path):
    with pytest.raises(AgentsFailed, match="run 0: ZeroDivisionError"):
        run_suite(SUITE, tmp_path, agents={"agent": lambda n_arms: 1 / 0, "label": "mine"})
    assert run_suite(SUITE, tmp_path, agents={"agent": CommittingAgent, "label": "mine"}).played_run_count == 9


@pytest.mark.parametrize(
    ("settings", "agent"), [({"feedback": "reward"}, "sic-mmab"), ({"n_players": range(2, 4)}, "random-coding")]
)
def test_agent_is_skipped_in_a_game_that_it_cannot_play(settings, agent):
    game = GAME | {"means": [0.9, 0.5, 0.1, 0.2]} | settings
    plan = Plan(load_suite(game))
    skipped = [skip.agent for skip in plan.skipped]
    assert agent in skipped
    assert "random" not in skipped
    assert sorted([*skipped, *(job.labels[0] for job in plan.jobs)]) == agent_names()
    with pytest.raises(InputError, match=f"{agent} can play no game"):
        Plan(load_suite(game, agent, only=True))


@pytest.fixture(scope="module")
def jobs():
    return Plan(load_suite(GAME | {"agents": ["random", PlainAgent, SkewedPolicy]})).jobs


def pop_all_tasks(run_queue, seconds_per_run):
    return [run_queue.pop_task_runs(seconds_per_run, 2) for _ in iter(lambda: len(run_queue.ranges), 0)]


@given(st.sets(st.integers(0, 60)), st.integers(1, 50), st.floats(0.01, 3))
def test_tasks_cover_exactly_the_missing_runs(jobs, stored_runs, run_count, seconds_per_run):
    missing = find_missing_runs([range(run, run + 1) for run in sorted(stored_runs)], run_count)
    for job in jobs:
        tasks = pop_all_tasks(RunQueue(job, missing), seconds_per_run)
        assert [run for runs in tasks for run in runs] == [run for run in range(run_count) if run not in stored_runs]


@given(st.floats(0.001, 3))
def test_tasks_of_a_batch_policy_do_not_depend_on_timing(jobs, seconds_per_run):
    tasks = pop_all_tasks(RunQueue(jobs[-1], [range(5, 1500)]), seconds_per_run)
    assert tasks == [range(5, BATCH_POLICY_RUNS), range(BATCH_POLICY_RUNS, 1500)]
