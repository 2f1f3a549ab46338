import json
import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from mmab_env.bench import load_results, run_suite
from mmab_env.cli.main import app
from tests.bench.agents import MODULE, get_player_seed

ARGUMENTS = ["bench", "~/suite.toml", "--out=~/out", "--workers", "1", "--runs", "8"]


@pytest.fixture(autouse=True)
def home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suite.toml").write_text('means = [0.9, 0.5, 0.2]\nn_players = 2\nhorizon = 3e2\nagents = ["random"]')


def test_failure_sets_the_exit_status_and_marks_the_mean():
    passed = CliRunner().invoke(app, [*ARGUMENTS, "--json"])
    assert passed.exit_code == 0
    (game,) = json.loads(passed.stdout)["agents"][0]["games"].values()
    assert game["mean_regret"] == pytest.approx(load_results("out").table()["final_regret"].mean())
    failed = CliRunner().invoke(app, [*ARGUMENTS, "--agent", f"{MODULE}:FailingAgent:target_seed={get_player_seed(5)}"])
    assert failed.exit_code == 1
    assert "seed 0, run 5: ZeroDivisionError" in failed.stderr
    assert re.search(r"FailingAgent\S+ +- +[\d.]+†", failed.stdout)


def test_labels_are_printed_under_an_ascii_locale(tmp_path):
    with (tmp_path / "suite.toml").open("a", encoding="utf-8") as file:
        file.write('\nname = "Müller"\n[partners]\n"训练" = "random"')
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    stdout = subprocess.check_output([sys.executable, "-m", "mmab_env", *ARGUMENTS], env=environment, text=True)
    assert r"M\xfcller: mean regret" in stdout
    assert r"all \u8bad\u7ec3" in stdout


def test_json_has_the_scores_of_a_population_among_partners(tmp_path):
    with (tmp_path / "suite.toml").open("a") as file:
        file.write('\n[partners]\nheld-out = "huang"')
    output = CliRunner().invoke(app, [*ARGUMENTS, "--json", "-a", "3 random | 1 selfish-ucb as mix"]).stdout
    results = load_results("out")
    expected = results[next(iter(results.games)), "mix", "huang"].reward_share.mean()
    assert json.loads(output)["ad_hoc"]["mix"]["splits"]["held-out"]["reward_share"]["mean"] == pytest.approx(expected)


def test_tilde_is_the_home_directory_in_commands_and_functions(tmp_path):
    run_suite("~/suite.toml", "~/out", runs=2)
    load_results("~/out").to_csv("~/table.csv")
    assert CliRunner().invoke(app, ["report", "~/out", "--out=~/paper"]).exit_code == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "paper", "suite.toml", "table.csv"]
