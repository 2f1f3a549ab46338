"""Several training seeds of a method, and models that are not saved yet."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from mmab_env import InputError, simulate
from mmab_env.bench import run_suite
from mmab_env.bench.suite import load_suite
from mmab_env.reporting import charts, compute_mean_interval
from mmab_env.reporting.rankings import Rankings
from mmab_env.reporting.tables import make_leaderboard_table
from tests.bench.agents import assert_results_equal, read_files

MODELS = Path(__file__).parents[1] / "fixtures" / "sb3-0.1.0"
GAME = {"means": [0.9, 0.7, 0.4, 0.1], "n_players": 2, "horizon": 50}
SUITE = GAME | {"games": {"name": "g"}, "runs": 10, "agents": "random", "reference": "random"}
METHOD = {"agent": "runs/*.zip", "label": "ppo"}


@pytest.fixture(autouse=True)
def saved_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs").mkdir()
    shutil.copy(MODELS / "arm_policy.zip", "runs/1.zip")
    shutil.copy(MODELS / "mlp_policy.zip", "runs/2.zip")


def test_glob_is_one_row_whose_interval_covers_the_training_seeds():
    results = run_suite(SUITE, "out", agents=METHOD, cross_play=True)
    regrets = [simulate(f"runs/{seed}.zip", runs=10, **GAME).final_regret for seed in (1, 2)]
    assert results.agents == ["ppo", "random"]
    np.testing.assert_equal(results["g", "ppo"].final_regret, np.ravel(regrets))
    assert results.table()["training_seed"][:20].tolist() == ["runs/1.zip"] * 10 + ["runs/2.zip"] * 10

    rankings = Rankings(results)
    row, reference = rankings.by_game["g"]
    assert (row.mean, row.margin) == compute_mean_interval(np.ravel(regrets), training_seed_count=2)
    assert row.ratio.value == pytest.approx(np.mean(regrets) / reference.mean)
    assert row.ratio.low < min(map(np.mean, regrets)) / reference.mean
    table = make_leaderboard_table(rankings, "g")
    assert [row[6] for rows in table.sections.values() for row in rows] == ["2 x 10", "10"]
    assert "training seeds of ppo (2)" in table.caption
    band = charts.draw_curves([row], rankings.overall, "g", "curves").axes[0].collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 50, 1].max() == pytest.approx(row.mean + row.margin)

    among_models = [simulate(["random", f"runs/{seed}.zip"], runs=10, **GAME).final_regret for seed in (1, 2)]
    assert rankings.compute_cross_play("g").regret[1, 0] == pytest.approx(np.mean(among_models))


def test_added_training_seed_extends_the_row_and_a_removed_one_is_not_kept():
    run_suite(SUITE, "out", agents=METHOD)
    shutil.copy("runs/1.zip", "runs/3.zip")
    assert run_suite(SUITE, "out", agents=METHOD).played_run_count == 10
    Path("runs/2.zip").unlink()
    before = read_files(Path("out"))
    with pytest.raises(InputError, match=r"ppo had the training seed runs/2\.zip"):
        run_suite(SUITE, "out", agents=METHOD)
    with pytest.raises(InputError, match="ppo had the training seed"):
        run_suite(SUITE, "out", agents={"agent": "runs/1.zip", "label": "ppo"})
    assert read_files(Path("out")) == before
    results = run_suite(SUITE, "out", agents=METHOD, replace=True)
    assert (results.played_run_count, len(results["g", "ppo"].runs)) == (0, 20)


def test_row_of_unfinished_training_seeds_has_their_common_runs():
    results = run_suite(SUITE, "out", agents={"training_seeds": ["selfish-ucb", "huang"], "label": "mine"})
    for path in Path("out/runs").glob(f"{results.entries[0].id}.*"):
        if ".0-0." not in path.name:
            path.unlink()
    (row,) = (row for row in Rankings(run_suite(SUITE, "out")).by_game["g"] if row.agent == "mine")
    assert (row.result.runs.tolist(), row.entry.is_complete) == ([0, 0], False)


def test_globs_in_parameters_are_paired_by_their_wildcards():
    for name in "runs/10.zip", "runs/1_stats.pkl", "runs/2_stats.pkl":
        Path(name).touch()
    table = {"agent": "runs/*.zip", "normalize": "runs/*_stats.pkl"}
    with pytest.raises(InputError, match="only one has a file for '10'"):
        load_suite(SUITE, table)
    Path("runs/10_stats.pkl").touch()
    teams = [entry.team for entry in load_suite(SUITE, table, only=True).agents]
    assert teams == [f"runs/{seed}.zip:normalize=runs/{seed}_stats.pkl" for seed in (1, 10, 2)]


def test_existing_file_is_not_a_glob():
    shutil.copy("runs/1.zip", "runs/[1].zip")
    assert [entry.label for entry in load_suite(SUITE, "runs/[1].zip", only=True).agents] == ["runs/[1].zip"]


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        ("missing/*.zip", r"the glob 'missing/\*\.zip' matches no file"),
        ("learned:weights=runs/*.npz", r"the glob 'runs/\*\.npz' matches no file"),
        ({"training_seeds": [], "label": "ppo"}, "training_seeds must be a glob or a list of at least one"),
        ({"training_seeds": ["runs/1.zip", "runs/2.zip"]}, "needs the key label"),
        ({"training_seeds": ["runs/*.zip", "runs/2.zip"], "label": "ppo"}, r"list runs/2\.zip twice"),
        (METHOD | {"label": "random"}, "two different agents have the label 'random'"),
    ],
)
def test_invalid_method_raises_before_writing_output(agents, message):
    with pytest.raises(InputError, match=message):
        run_suite(SUITE, "out", agents=agents)
    assert not Path("out").exists()


@pytest.fixture(scope="module")
def hold_models():
    from stable_baselines3 import PPO

    from mmab_env.training import ArmPolicy, TrainingEnv

    return [
        PPO(ArmPolicy, TrainingEnv(n_games=4, action="hold", **GAME), n_steps=16, n_epochs=1, seed=seed).learn(64)
        for seed in range(2)
    ]


def test_saved_hold_policy_plays_all_runs_in_one_batch(hold_models):
    hold_models[0].save("hold.zip")
    results = run_suite(SUITE, "out", agents="hold.zip", only=True, runs=300)
    assert len(results.entries[0].provenance) == 1
    assert_results_equal(results["g", "hold.zip"], simulate("hold.zip", runs=300, **GAME))


def test_live_models_play_in_workers_and_are_rejected_after_more_training(hold_models, caplog):
    method = {"training_seeds": hold_models, "label": "ppo"}
    results = run_suite(SUITE, "out", agents=method, only=True, workers=2)
    assert "main process" not in caplog.text
    for entry, model in zip(results.entries, hold_models, strict=True):
        assert_results_equal(entry.result, simulate(model, runs=10, **GAME))
    assert run_suite(SUITE, "out", agents=method, only=True).played_run_count == 0
    hold_models[1].lr_schedule = lambda progress: 0.1
    hold_models[1].learn(256)
    with pytest.raises(InputError, match=r"ppo \[PPO 1\] does not reproduce"):
        run_suite(SUITE, "out", agents=method, only=True)
