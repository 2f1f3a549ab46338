"""Golden action traces: behaviour changes only together with a version number.

After an intended change, increment `behavior_version` of the agent (or `ENGINE_VERSION`), and then run this file as
a script. It records the traces of new versions, and never overwrites those of a recorded version.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from mmab_env import InputError, UniformMeans, agent_names, trace
from mmab_env.agents.agent_spec import AgentSpec
from mmab_env.simulation import ENGINE_VERSION

GOLDEN_PATH = Path(__file__).with_name("golden_traces.json")
GAMES = {
    "two players": {"means": [0.9, 0.8, 0.6, 0.5], "n_players": 2, "horizon": 200_000},
    "five players": {"means": np.linspace(0.95, 0.4, 8), "n_players": 5, "horizon": 300_000},
    "sampled game": {"means": UniformMeans(5, 0.2, 1.0), "n_players": range(2, 5), "horizon": 50_000},
    "idle action": {"means": [0.9, 0.7, 0.5], "n_players": 4, "horizon": 5000, "allow_idle": True},
    "hidden horizon": {"means": [0.8, 0.7, 0.2], "n_players": 2, "horizon": 20_000, "reveal_horizon": False},
}


def get_version(agent_name):
    return f"engine {ENGINE_VERSION}, agent {AgentSpec(agent_name).factory.behavior_version}"


def summarize_trace(agent_name, game):
    """A digest of every action and phase, beside values that show the size of a difference."""
    try:
        result = trace(agent_name, seed=11, run=3, feedback="full", **game)
    except InputError:
        return "unsupported"
    digest = hashlib.sha256(result.arms.astype("<i4").tobytes() + result.phases.astype("i1").tobytes())
    return f"regret {result.regret[-1]:.3f}, last arms {result.arms[-1].tolist()}, sha256 {digest.hexdigest()[:24]}"


def record_traces(agent_name):
    traces = {game_name: summarize_trace(agent_name, game) for game_name, game in GAMES.items()}
    return {"version": get_version(agent_name), "traces": traces}


@pytest.mark.parametrize("agent_name", agent_names())
def test_agent_reproduces_the_traces_of_its_version(agent_name):
    expected = json.loads(GOLDEN_PATH.read_text())[agent_name]
    assert set(expected["traces"].values()) != {"unsupported"}
    assert record_traces(agent_name) == expected


if __name__ == "__main__":
    golden = json.loads(GOLDEN_PATH.read_text()) if GOLDEN_PATH.exists() else {}
    for name in agent_names():
        if golden.get(name, {}).get("version") != get_version(name):
            golden[name] = record_traces(name)
    GOLDEN_PATH.write_text(json.dumps(dict(sorted(golden.items())), indent=2) + "\n")
