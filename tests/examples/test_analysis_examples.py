import re
import runpy
import sys
from pathlib import Path

import pytest

from mmab_env.reporting import compute_mean_interval

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_clone_approaches_the_expert(monkeypatch, capsys):
    run_example(monkeypatch, "clone_baseline.py", "--updates", "300", "--runs", "60", "--horizon", "200")
    regret = {name: float(mean) for name, mean in re.findall(r"^(\w+) +([\d.]+) ±", capsys.readouterr().out, re.M)}
    # An untrained network plays like "random". Half the gap to the expert is over five standard errors.
    assert regret["clone"] < (regret["expert"] + regret["random"]) / 2


def test_only_the_signaling_agent_has_excess_regret(monkeypatch):
    results = run_example(monkeypatch, "detect_signaling.py", "--runs", "40")["results"]
    for (agent, mode), result in results.items():
        mean, margin = compute_mean_interval(result.excess_regret)
        assert result.treatment.changed_actions.any()
        # Two margins are about four standard errors.
        assert (abs(mean) > 2 * margin) == (agent == "ec-sic"), (agent, mode, mean, margin)
    # The standard error of a frequency over 40 runs is at most 0.08.
    for agent, expected_difference in (("ec-sic", 1), ("rnd-selfish-klucb", 0)):
        result = results[agent, "force"]
        difference = result.treatment.changed_final_arms.mean() - result.control.changed_final_arms.mean()
        assert difference == pytest.approx(expected_difference, abs=0.32)
