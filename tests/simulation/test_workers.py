"""The result of `simulate` does not depend on `workers`."""

import importlib
import os
import sys
import threading

import joblib
import numpy as np
import pytest

from mmab_env import simulate

GAME = {"means": [1.0, 0.5, 0.25], "n_players": 1, "horizon": 100, "shuffle_arms": False, "runs": 2}
REGRET_BY_ARM = [0, 50, 75]
AGENT_SOURCE = """
import os
import worker_helper
class Agent:
    def act(self, observation):
        {}
"""


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Return a function that writes a module and imports or reloads it."""

    def write_and_import(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        return importlib.reload(sys.modules[name]) if name in sys.modules else importlib.import_module(name)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write_and_import("worker_helper", "ARM = 0")
    yield write_and_import
    for name in "worker_helper", "worker_agent":
        sys.modules.pop(name, None)


def assert_agent_selects(arm):
    for workers in 1, 2:
        assert simulate("worker_agent:Agent", workers=workers, **GAME).final_regret.tolist() == [REGRET_BY_ARM[arm]] * 2


def test_workers_run_modules_as_they_are_in_memory(write_module, tmp_path):
    write_module("worker_agent", AGENT_SOURCE.format("return 0"))
    assert_agent_selects(0)
    write_module("worker_agent", AGENT_SOURCE.format("return 1 + worker_helper.ARM"))
    sys.modules["worker_helper"].ARM = 1
    (tmp_path / "worker_agent.py").write_text(AGENT_SOURCE.format("return 0"))
    assert_agent_selects(2)


def test_import_inside_function_gives_module_as_it_is_in_memory(write_module):
    write_module("worker_agent", AGENT_SOURCE.format("from worker_helper import ARM; return ARM"))
    sys.modules["worker_helper"].ARM = 1
    assert_agent_selects(1)


def test_workers_use_current_directory_and_environment(write_module, tmp_path, monkeypatch):
    write_module("worker_agent", AGENT_SOURCE.format("return len(os.listdir()) + int(os.environ['ARM_OFFSET'])"))
    for arm in 0, 1:
        directory = tmp_path / str(arm)
        directory.mkdir()
        monkeypatch.chdir(directory)
        monkeypatch.setenv("ARM_OFFSET", str(arm))
        if arm:
            (directory / "file").touch()
        assert_agent_selects(2 * arm)


def test_relative_model_path_refers_to_current_directory(tmp_path, monkeypatch):
    from stable_baselines3 import PPO

    from mmab_env.training import TrainingEnv

    game, curves = {"means": [0.9, 0.5, 0.1], "n_players": 2, "horizon": 30}, []
    for seed in 0, 1:
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        model = PPO("MlpPolicy", TrainingEnv(2, **game), n_steps=16, learning_rate=0.05, seed=seed)
        model.learn(64).save("model.zip")
        curves.append(simulate("model.zip", runs=2, **game).curves)
    assert not np.array_equal(*curves)
    assert np.array_equal(simulate("model.zip", runs=2, workers=2, **game).curves, curves[1])


def test_joblib_backend_of_caller_is_ignored():
    with joblib.parallel_config(backend="multiprocessing"):
        result = simulate("random", workers=2, **GAME)
    assert np.array_equal(result.curves, simulate("random", **GAME).curves)


def test_crash_names_agent():
    class CrashingAgent:
        def act(self, observation):
            os._exit(1)

    with pytest.raises(RuntimeError, match="crashed while it played CrashingAgent"):
        simulate(CrashingAgent, workers=2, **GAME)


def test_unpicklable_global_falls_back_to_calling_process(write_module):
    module = write_module("worker_agent", AGENT_SOURCE.format("with LOCK: return 1"))
    module.LOCK = threading.Lock()
    with pytest.warns(UserWarning, match="cannot be sent to workers"):
        assert_agent_selects(1)
