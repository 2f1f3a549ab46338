import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from baselines.learned import load_weights, save_weights
from mmab_env import UniformMeans, simulate
from mmab_env.engine import Phase

EXAMPLES = Path(__file__).parents[2] / "examples"
VERSION_1_WEIGHTS = Path(__file__).parents[1] / "fixtures" / "learned-0.1.0" / "weights.npz"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Run an example in this process, to import torch only once, and return its variables and its output."""
    monkeypatch.chdir(tmp_path)

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__"), capsys.readouterr().out

    yield run_script
    torch.set_flush_denormal(False)


def test_self_play_learns_and_transfers_to_more_arms(run_example):
    variables, output = run_example("self_play.py", "--frames", "1.5e5", "--runs", "40", "--horizon", "1000")
    regrets = [float(mean) for mean in re.findall(r"self_play.zip +([\d.]+) ±", output)]
    for regret, (n_arms, n_players) in zip(regrets, [(5, 3), (10, 5)], strict=True):
        game = {"means": UniformMeans(n_arms), "n_players": n_players, "horizon": 1000, "runs": 40}
        assert regret == pytest.approx(simulate("self_play.zip", **game).final_regret.mean(), abs=0.06)
        assert regret < 0.75 * simulate("random", **game).final_regret.mean()
    assert len(variables["validation"].curve) >= 3


def test_among_baselines_reports_regret_and_interference(run_example):
    variables, output = run_example("among_baselines.py", "--frames", "1", "--runs", "4", "--horizon", "3000")
    rows = {tuple(cells[:2]): cells[2:] for cells in (line[2:-2].split(" | ") for line in output.splitlines()[2:])}
    assert len(rows) == 12
    regret = simulate(["beside-ec-sic.zip", "ec-sic", "ec-sic"], runs=4, **variables["GAME"]).final_regret.mean()
    assert rows["ec-sic", "PPO"][0].startswith(f"{regret:,.1f} ±")
    assert Path("among_baselines.png").read_bytes().startswith(b"\x89PNG")

    # Player 1 transmits in rounds 1 to 4 and shares the learner's arm in round 1. Player 2 shares it in rounds 2 to 4.
    phases = np.tile([Phase.UNLABELLED, Phase.COMMUNICATE, Phase.EXPLOIT], (2, 1))
    scripted_trace = SimpleNamespace(rounds=np.array([1, 4]), arms=np.array([[0, 0, 1], [0, 1, 0]]), phases=phases)
    assert variables["measure_interference"](scripted_trace) == [0.25, 0.75]


def test_policy_for_arrivals_learns(run_example):
    variables, output = run_example("train_with_arrivals.py", "--steps", "1e5", "--runs", "10", "--horizon", "3000")
    game = variables["game"] | {"means": np.linspace(0.9, 0.1, 10), "horizon": 3000, "runs": 10}
    regret = simulate("arrivals.zip", **game).final_regret.mean()
    assert f"{regret:,.0f} ±" in output
    assert regret < 0.75 * simulate("random", **game).final_regret.mean()


def test_train_learned_starts_from_initial_weights_and_resumes(run_example):
    run_example("train_learned.py", "--updates", "1", "--games", "2", "--initial-weights", str(VERSION_1_WEIGHTS))
    _, output = run_example("train_learned.py", "--updates", "2", "--games", "2")
    assert "after 1 updates" in output
    # Only the critic learns in the first updates.
    np.testing.assert_array_equal(load_weights("weights.npz")["mix"], load_weights(VERSION_1_WEIGHTS)["mix"])


def test_train_learned_reduces_regret(run_example):
    script, _ = run_example("train_learned.py", "--updates", "0", "--games", "2")
    # One small task makes progress visible within seconds.
    script["args"].updates, script["args"].games = 10**6, 32
    game = {"means": UniformMeans(3), "n_players": range(2, 3), "horizon": 50}
    script["collectors"][:] = [script["Collector"](*game.values(), 1, False)]
    for start in range(0, 320, 8):
        script["train_on_rollout"](range(start, start + 8))
    save_weights("weights.npz", script["actor"].export_weights())
    trained, random = (simulate(team, runs=200, **game) for team in ("learned:weights=weights.npz", "random"))
    # The ratio has a standard error near 0.02, and untrained weights give about 1.
    assert trained.final_regret.mean() < 0.7 * random.final_regret.mean()
