import re
import runpy
import sys
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from mmab_env import bench
from mmab_env.cli.main import app

EXAMPLES = Path(__file__).parents[2] / "examples"
RUN_COUNT = 200
SUITE = """
means = { low = 0, high = 1 }
n_players = 3
horizon = 100
games = [{ name = "uniform", n_arms = 5 }, { name = "more-arms", n_arms = 8 }]
"""


def test_mappo_learns_and_enters_the_benchmark(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["mappo.py", "--batches", "14", "--runs", str(RUN_COUNT)])
    runpy.run_path(str(EXAMPLES / "mappo.py"), run_name="__main__")
    printed = dict(re.findall(r"^(\S+) +([\d.]+) ±", capsys.readouterr().out, re.MULTILINE))
    results = bench.load_results("out/mappo/results")
    regrets = results["uniform", "mappo"].final_regret
    assert printed["mappo"] == f"{regrets.mean():.1f}"
    # An untrained actor plays almost uniformly. That mean has a standard error of 2%, so this margin is 15 of them.
    assert regrets.mean() < 0.7 * results["uniform", "random"].final_regret.mean()

    monkeypatch.syspath_prepend(EXAMPLES)
    Path("suite.toml").write_text(SUITE)
    command = f"bench suite.toml --out cli --only -a mappo:MAPPOPolicy -a random --runs {RUN_COUNT} --workers 1"
    outcome = CliRunner().invoke(app, command)
    assert outcome.exit_code == 0, outcome.output
    results = bench.load_results("cli")
    np.testing.assert_allclose(results["uniform", "mappo:MAPPOPolicy"].final_regret, regrets)
    mappo, random = (results["more-arms", label].final_regret.mean() for label in ("mappo:MAPPOPolicy", "random"))
    assert mappo < 0.8 * random
