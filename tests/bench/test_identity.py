"""Stored runs are reused if and only if the current agent reproduces them."""

import importlib
import json
import shutil
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import baselines
from mmab_env import InputError
from mmab_env.bench import AgentsFailed, load_results, run_suite
from mmab_env.bench.fingerprint import compute_fingerprint
from tests.bench.agents import GAME, CommittingAgent, get_player_seed, read_files

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUN_COUNT = 9
SUITE = GAME | {"horizon": 20, "runs": RUN_COUNT, "shuffle_arms": False, "agents": ["my_agent:Agent"]}
# Only run 4 evaluates the expression, and the smallest sample of 9 runs is 0, 1, 7 and 8.
AGENT_SOURCE = """
import os
from pathlib import Path
import numpy as np
from mmab_env.engine import Protocol, stay
import my_helper
from my_helper import IMPORTED_ARM

GLOBAL_ARM = 0

class Agent(Protocol):
    '''A docstring.'''
    name: str = "data"

    def play(self):
        yield stay(int({expression}) if self.seed == {seed} else 1)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("mmab_env.bench.replay.SAMPLE_SECONDS", 0)
    monkeypatch.delenv("MY_ARM", raising=False)
    Path("my_helper.py").write_text("ARM = IMPORTED_ARM = 0\n")
    Path("my_lazy.py").write_text("ARM = 0\n")
    Path("data").mkdir()
    Path("data/arm_3.txt").write_text("0")
    yield
    unload_modules()


def unload_modules():
    for name in "my_agent", "my_helper", "my_lazy":
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def write_agent(expression):
    Path("my_agent.py").write_text(AGENT_SOURCE.format(expression=expression, seed=get_player_seed(4)))
    importlib.invalidate_caches()


def edit_file(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))
    unload_modules()


def count_replayed_runs(suite, **options):
    reports = []
    run_suite(suite, "out", progress=reports.append, **options)
    return max((report.total_run_count for report in reports if report.is_replay), default=0)


DATA_EXPRESSION = "Path(self.name, f'arm_{self.n_arms}.txt').read_text()"
CHANGES = {
    "source": ("0 + 0", lambda _: edit_file("my_agent.py", "0 + 0", "0 + 2")),
    "data file": (DATA_EXPRESSION, lambda _: Path("data/arm_3.txt").write_text("2")),
    "global": ("GLOBAL_ARM", lambda patch: patch.setattr("my_agent.GLOBAL_ARM", 2)),
    "class attribute": ("getattr(self, 'arm', 0)", lambda _: setattr(sys.modules["my_agent"].Agent, "arm", 2)),
    "helper attribute": ("my_helper.ARM", lambda patch: patch.setattr("my_helper.ARM", 2)),
    "helper source": ("IMPORTED_ARM", lambda _: edit_file("my_helper.py", "0", "2")),
    "computed import": ("__import__('my_' + 'lazy').ARM", lambda _: edit_file("my_lazy.py", "0", "2")),
    "environment": ("os.environ.get('MY_ARM', 0)", lambda patch: patch.setenv("MY_ARM", "2")),
}


@pytest.mark.parametrize(("expression", "apply_change"), CHANGES.values(), ids=CHANGES)
def test_change_that_affects_one_run_is_rejected(expression, apply_change, monkeypatch):
    write_agent(expression)
    run_suite(SUITE, "out")
    before = read_files(Path("out"))
    apply_change(monkeypatch)
    with pytest.raises(InputError, match=r"my_agent:Agent does not reproduce .* run 4"):
        run_suite(SUITE, "out", runs=12)
    assert read_files(Path("out")) == before
    replaced = run_suite(SUITE, "out", replace=True)
    assert replaced.played_run_count == RUN_COUNT
    np.testing.assert_equal(replaced.table(), run_suite(SUITE, "fresh").table())


@pytest.mark.parametrize(
    ("old", "new", "expected_run_count"),
    [
        ("A docstring.", "Another docstring.", 4),
        ("import os", "import os  # comment\n", 4),
        ("else 1", "else 1 + GLOBAL_ARM", 9),
    ],
)
def test_edit_without_effect_keeps_results(old, new, expected_run_count):
    write_agent("0")
    run_suite(SUITE, "out")
    shards = read_files(Path("out/runs"))
    edit_file("my_agent.py", old, new)
    assert count_replayed_runs(SUITE) == expected_run_count
    assert count_replayed_runs(SUITE) == 4
    assert read_files(Path("out/runs")) == shards


def test_unobservable_change_in_one_game_replaces_all_games_of_that_agent_only(monkeypatch):
    Path("my_agent.py").write_text(
        "import os\nclass Agent:\n    def __init__(self, n_arms):\n"
        "        self.arm = int(os.environ.get(f'arm{n_arms}', 0))\n    def act(self, observation): return self.arm\n"
    )
    suite = SUITE | {"means": [[0.9, 0.1], [0.9, 0.5, 0.1]], "agents": ["random", "my_agent:Agent"], "cross_play": True}
    original = run_suite(suite, "out").table()
    monkeypatch.setenv("arm3", "2")
    with pytest.raises(InputError, match=r"results: my_agent:Agent does not reproduce [^;]*K=3[^;]*$"):
        run_suite(suite, "out")
    assert run_suite(suite, "out", replace=True).played_run_count == 2 * 3 * RUN_COUNT
    monkeypatch.delenv("arm3")
    restored = run_suite(suite, "out", replace=True)
    assert restored.played_run_count == 0
    np.testing.assert_equal(restored.table(), original)


def test_cross_play_that_cannot_be_replayed_is_not_kept_after_an_edit():
    write_agent("0")
    run_suite(SUITE, "out", agents="random", cross_play=True)
    assert len(run_suite(SUITE, "out").entries) == 4
    edit_file("my_agent.py", "else 1", "else 1 + GLOBAL_ARM")
    with pytest.raises(InputError, match="cannot be verified"):
        run_suite(SUITE, "out")


@pytest.mark.parametrize("workers", [1, 2])
def test_own_log_file_is_not_an_input(workers):
    write_agent("Path('log.json').write_text(Path('log.json').read_text() + 'x') and 0")
    Path("log.json").write_text("")
    run_suite(SUITE, "out", workers=workers)
    assert Path("log.json").read_text()
    assert count_replayed_runs(SUITE) == 4


def test_input_edited_during_the_run_fails_the_agent_and_mixes_nothing(monkeypatch):
    monkeypatch.setitem(SUITE, "n_players", 1)
    write_agent("0")
    edit_file("my_agent.py", "else 1", f"else int({DATA_EXPRESSION})")
    with pytest.raises(AgentsFailed, match=r"run 1: the agent's input data/arm_3\.txt changed during the benchmark"):
        run_suite(SUITE, "out", progress=lambda _: Path("data/arm_3.txt").write_text("2"))
    with pytest.raises(InputError, match="does not reproduce"):
        run_suite(SUITE, "out")
    Path("data/arm_3.txt").write_text("0")
    assert run_suite(SUITE, "out").played_run_count == RUN_COUNT - 1


def test_global_modified_during_the_run_fails_the_agent(monkeypatch):
    monkeypatch.setitem(SUITE, "n_players", 1)
    write_agent("0")
    edit_file("my_agent.py", "else 1", "else GLOBAL_ARM")
    with pytest.raises(AgentsFailed, match="changed during the benchmark") as raised:
        run_suite(SUITE, "out", progress=lambda _: monkeypatch.setattr("my_agent.GLOBAL_ARM", 2))
    assert raised.value.results.run_count == 0
    np.testing.assert_equal(run_suite(SUITE, "out").table(), run_suite(SUITE, "fresh").table())


def test_input_inside_the_results_directory_is_tracked():
    write_agent(DATA_EXPRESSION)
    run_suite(SUITE, "data")
    Path("data/arm_3.txt").write_text("2")
    with pytest.raises(InputError, match="does not reproduce"):
        run_suite(SUITE, "data")


def test_workers_play_the_code_in_memory_not_the_edited_file():
    write_agent("GLOBAL_ARM + my_lazy.ARM")
    edit_file("my_agent.py", "        yield", "        import my_lazy\n        yield")
    importlib.import_module("my_agent").GLOBAL_ARM = importlib.import_module("my_lazy").ARM = 1
    Path("my_agent.py").write_text("raise SystemExit")
    np.testing.assert_equal(run_suite(SUITE, "parallel", workers=2).table(), run_suite(SUITE, "serial").table())


def test_agent_that_cannot_be_pickled_plays_in_the_main_process():
    lock = threading.Lock()

    class LockingAgent(CommittingAgent):
        def play(self):
            assert not lock.locked()
            yield from super().play()

    assert run_suite(SUITE, "out", agents=LockingAgent, only=True, workers=2).run_count == RUN_COUNT


def test_fingerprint_is_equal_in_another_process():
    write_agent("len({'a', 'b', 'c'} | {my_helper.ARM}) + np.zeros(2)[0]")
    code = "from mmab_env.bench.fingerprint import *; print(compute_fingerprint(['my_agent:Agent']).digest)"
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {sys.path!r}; {code}"]
    assert subprocess.check_output(command, text=True).strip() == compute_fingerprint(["my_agent:Agent"]).digest != ""


def test_fingerprint_covers_closures_and_parameters():
    def make_factory(weights):
        return lambda n_arms: weights

    def get_digest(agent):
        return compute_fingerprint([agent]).digest

    zeros, ones = np.zeros(2000), np.eye(1, 2000, 1000)[0]
    assert get_digest(make_factory({"w": zeros})) == get_digest(make_factory({"w": zeros.copy()}))
    assert get_digest(make_factory({"w": zeros})) != get_digest(make_factory({"w": ones}))
    assert get_digest(partial(make_factory, weights=zeros)) != get_digest(partial(make_factory, weights=ones))


def test_behavior_version_is_trusted_only_for_built_in_classes():
    class Subclass(baselines.Huang):
        pass

    assert compute_fingerprint(["huang"]).behavior_version == baselines.Huang.behavior_version
    assert compute_fingerprint([Subclass]).behavior_version is None


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("mmab_env.simulation.ENGINE_VERSION", "engine version"),
        ("baselines.Huang.behavior_version", "behavior version"),
    ],
)
def test_new_version_is_rejected(target, message, monkeypatch):
    suite = SUITE | {"agents": "huang"}
    run_suite(suite, "out")
    assert count_replayed_runs(suite) == 1
    monkeypatch.setattr(target, 99)
    with pytest.raises(InputError, match=f"{message} .*not 99"):
        run_suite(suite, "out")


def test_library_upgrade_replays_all_runs_once(monkeypatch):
    suite = SUITE | {"agents": "huang"}
    run_suite(suite, "out")
    monkeypatch.setattr("platform.python_version", lambda: "99.0")
    assert [count_replayed_runs(suite) for _ in range(2)] == [RUN_COUNT, 1]


def test_directory_of_release_0_1_0_resumes():
    shutil.copytree(FIXTURES / "results-format-1", "out")
    (game,) = json.loads(Path("out/bench.json").read_text())["games"]
    suite = {"games": {"name": game["name"], **game["settings"]}, "agents": ["random", "sic-mmab", "oracle"]}
    suite |= {"cross_play": True, "runs": 5}
    with pytest.raises(InputError, match="random does not reproduce"):
        run_suite(suite, "out", agents={"agent": "selfish-ucb", "label": "random"}, only=True)
    assert run_suite(suite, "out", agents="random", only=True).played_run_count == 2
    assert run_suite(suite, "out").played_run_count == 8
    resumed, fresh = load_results("out").table(), run_suite(suite, "fresh").table()
    for name, column in fresh.items():
        expected = column * np.nan if name in ("regret_collisions", "regret_suboptimal_arms") else column
        assert resumed[name].tolist() == pytest.approx(expected.tolist(), nan_ok=True)
    assert json.loads(Path("out/bench.json").read_text())["format_version"] == 2
    for path in (FIXTURES / "results-format-1" / "runs").iterdir():
        assert Path("out/runs", path.name).read_bytes() == path.read_bytes()
    assert run_suite(suite, "out", agents="huang")["drawn", "huang"].regret_by_cause is not None


def test_model_and_normalizer_files_are_inputs():
    directory = shutil.copytree(FIXTURES / "sb3-0.1.0", Path("models"))
    game = json.loads((directory / "expected.json").read_text())["settings"]
    suite = game | {"means": [game["means"], [0.9, 0.1]], "runs": 3}
    suite["agents"] = ["models/normalized.zip:normalize=models/normalizer.pkl"]
    results = run_suite(suite, "out")
    assert (results.played_run_count, [skip["game"] for skip in results.skipped]) == (3, list(results.games)[1:])
    assert run_suite(suite, "out").played_run_count == 0
    (entry,) = json.loads(Path("out/bench.json").read_text())["entries"]
    assert {"models/normalized.zip", "models/normalizer.pkl"} <= entry["inputs"].keys()
    shutil.copy("models/mlp_policy.zip", "model.zip")
    run_suite(suite, "out", agents="model.zip", only=True)

    from stable_baselines3 import PPO

    model = PPO.load("model.zip", device="cpu")
    model.policy.action_net.bias.data[0] += 5
    model.save("model.zip")
    with pytest.raises(InputError, match=r"model\.zip does not reproduce"):
        run_suite(suite, "out", agents="model.zip", only=True)
