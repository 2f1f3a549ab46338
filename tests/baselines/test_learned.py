import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from baselines.learned import load_weights, save_weights
from baselines.learned.network import ARM_STATE, N_INPUTS, SCRATCH_FIELDS, WIDTH, compute_probabilities
from baselines.learned.weights_file import SHIPPED_WEIGHTS_PATH, load_weights_record
from mmab_env import InputError, UniformMeans, simulate
from mmab_env.engine.index_features import DEFICIT_INDEX
from mmab_env.features import N_FEATURES
from mmab_env.training import ArmNetwork, TrainingEnv, append_index_features

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "learned-0.1.0"


@pytest.mark.parametrize(
    ("n_arms", "n_players", "horizon"), [(5, 3, 200), (10, 5, 1000), (15, 8, 1000), (10, 5, 100_000)]
)
def test_shipped_weights_beat_selfish(n_arms, n_players, horizon):
    """The ratios are at most 0.45, with a standard error near 0.04 over 60 games. Untrained weights give over 2."""
    game = {"means": UniformMeans(n_arms), "n_players": n_players, "horizon": horizon, "runs": 60, "seed": 7}
    regret, reference = (simulate(agent, **game).final_regret.mean() for agent in ("learned", "rnd-selfish-klucb"))
    assert regret < 0.65 * reference


def test_agent_runs_without_torch():
    code = (
        "import sys, mmab_env; mmab_env.simulate('learned', means=[1, 0], n_players=1, horizon=9); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "baselines.learned" in modules
    assert "torch" not in modules


@pytest.mark.parametrize("reveal_horizon", [True, False])
def test_actions_depend_on_the_horizon_only_if_it_is_revealed(reveal_horizon):
    game = {"means": UniformMeans(5), "n_players": 2, "runs": 20, "checkpoints": [100]}
    short, long = (simulate("learned", horizon=each, reveal_horizon=reveal_horizon, **game) for each in (100, 10_000))
    assert short.knows == ("T",) * reveal_horizon
    assert np.allclose(short.curves[:, 0], long.curves[:, 0]) != reveal_horizon


@pytest.mark.parametrize(("n_arms", "n_players"), [(1, 1), (3, 4), (9, 4)])
def test_compiled_network_equals_the_torch_network_on_hold_observations(n_arms, n_players, tmp_path):
    torch.manual_seed(0)
    network = ArmNetwork(N_INPUTS, WIDTH, max_deficit=1.0)
    save_weights(tmp_path / "random.npz", network.export_weights())
    compiled_weights = load_weights_record(tmp_path / "random.npz")[0]
    inputs = collect_hold_inputs(n_arms, n_players)
    assert n_arms == 1 or (inputs[..., DEFICIT_INDEX] > network.deficit_limit).any()
    arm_state, scratch = np.zeros(n_arms, ARM_STATE), np.zeros(1, SCRATCH_FIELDS)[0]
    for row, expected in zip(inputs.unbind(1), network(inputs).softmax(0).T.tolist(), strict=True):
        arm_state["features"] = row[:, :N_FEATURES]
        compute_probabilities(compiled_weights, arm_state, scratch)
        assert arm_state["probability"] == pytest.approx(expected, abs=1e-4)


def collect_hold_inputs(n_arms, n_players):
    """Each game mostly repeats arms of its own, so that other arms accumulate a deficit."""
    env = TrainingEnv(16, action="hold", means=UniformMeans(n_arms), n_players=n_players, horizon=10_000)
    env.seed(0)
    observations, rng = [env.reset()], np.random.default_rng(0)
    for _ in range(100):
        actions = np.where(rng.random(16) < 0.2, rng.integers(n_arms, size=16), env.deciding_players % n_arms)
        observations.append(env.step(actions)[0])
    return append_index_features(np.concatenate(observations[::10])[:, env.layout.statistics])


def test_version_1_weights_reproduce_their_golden_traces():
    golden_traces = runpy.run_path(str(Path(__file__).with_name("test_golden_traces.py")))
    agent = f"learned:weights={VERSION_1_DIRECTORY / 'weights.npz'}"
    traces = {name: golden_traces["summarize_trace"](agent, game) for name, game in golden_traces["GAMES"].items()}
    assert traces == json.loads((VERSION_1_DIRECTORY / "golden_traces.json").read_text())


@pytest.mark.parametrize("source", [SHIPPED_WEIGHTS_PATH, VERSION_1_DIRECTORY / "weights.npz"])
def test_saved_weights_play_by_path(source, tmp_path):
    weights, path = load_weights(source), tmp_path / "own.npz"
    game = {"means": UniformMeans(5), "n_players": 3, "horizon": 200, "runs": 10}
    expected = simulate(f"learned:weights={source}", **game).final_regret
    save_weights(path, weights)
    np.testing.assert_array_equal(simulate(f"learned:weights={path}", **game).final_regret, expected)
    save_weights(path, weights | {"head": np.zeros(WIDTH)})
    assert simulate(f"learned:weights={path}", **game).final_regret.mean() > 2 * expected.mean()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 3}, "format_version=3"),
        ({"format_version": None}, "no array 'format_version'"),
        ({"features": ["mean"]}, r"features=\('mean',\)"),
        ({"mix": None}, "'mix' is missing"),
        ({"mix": np.zeros((2, 2))}, r"shape \(2, 2\)"),
        ({"head": np.full(WIDTH, np.nan)}, "48 values that are not finite"),
        ({"head": np.array([{}])}, "allow_pickle"),
    ],
)
def test_invalid_weights_raise(tmp_path, change, message):
    with np.load(SHIPPED_WEIGHTS_PATH) as file:
        arrays = {name: array for name, array in (dict(file) | change).items() if array is not None}
    np.savez(tmp_path / "invalid.npz", **arrays)
    with pytest.raises(InputError, match=f"invalid.npz.*{message}"):
        simulate(f"learned:weights={tmp_path}/invalid.npz", means=[0.5], n_players=1, horizon=5)


def test_truncated_file_raises(tmp_path):
    (tmp_path / "truncated.npz").write_bytes(SHIPPED_WEIGHTS_PATH.read_bytes()[:1000])
    with pytest.raises(InputError, match="not a valid weights file"):
        load_weights(tmp_path / "truncated.npz")
