"""The package under different process configurations, each in a subprocess."""

import json

from tests.support.subprocesses import run_program


def test_process_pools_work_after_simulate_and_no_thread_is_started(tmp_path):
    code = """
import multiprocessing, threading
import mmab_env

def compute_regret(seed):
    game = {"means": [0.9, 0.5, 0.1], "n_players": 2, "horizon": 500}
    return mmab_env.simulate("rnd-selfish-klucb", seed=seed, **game).curves.sum()

if __name__ == "__main__":
    expected = compute_regret(1)
    print(threading.active_count(), end=" ")
    for method in "fork", "spawn":
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.apply(compute_regret, [1]) == expected, end=" ")
"""
    assert run_program(code, tmp_path) == "1 True True"


def test_error_names_user_package_that_shadows_baselines(tmp_path):
    (tmp_path / "baselines").mkdir()
    (tmp_path / "baselines" / "__init__.py").write_text("")
    code = """
import sys
import mmab_env
# An editable install finds our modules even under the other package, which an ordinary one cannot.
sys.meta_path[:] = [finder for finder in sys.meta_path if "Editable" not in repr(finder)]
env = mmab_env.parallel_env(means=[1.0], n_players=1)
env.reset()
print(env.step({"player_0": 0})[1])
try:
    mmab_env.make_team("oracle", (env.reset(), env)[1])
except mmab_env.InputError as error:
    print(error)
"""
    rewards, message = run_program(code, tmp_path).splitlines()
    assert rewards == "{'player_0': 1.0}"
    assert str(tmp_path / "baselines") in message
    assert "shadows" in message


def test_oversized_input_is_rejected_within_small_memory_limit(tmp_path):
    code = """
import resource
import gymnasium, mmab_env
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
game = {"means": [0.5] * 100, "n_players": 50, "horizon": 10**9}
for attempt in [
    lambda: mmab_env.parallel_env(means=range(10**12)),
    lambda: mmab_env.parallel_env(means=mmab_env.UniformMeans(10**12)),
    lambda: mmab_env.parallel_env(n_players=10**9),
    lambda: mmab_env.vector_env(10**8, **game),
    lambda: mmab_env.vector_env(10**5, observation="statistics", **game),
    lambda: mmab_env.vector_env(285_714, means=[0.5] * 10, n_players=5, observation="statistics"),
    lambda: gymnasium.make_vec("mmab/MMAB-v0", num_envs=3000, action="hold", **game),
    lambda: mmab_env.parallel_env(means=[0.5] * 3000, n_players=3000, observation="statistics"),
    lambda: gymnasium.make_vec("mmab/MMAB-v0", num_envs=10**5, **game),
    lambda: mmab_env.simulate("random", runs=10**12, **game),
    lambda: mmab_env.simulate("random", checkpoints=range(1, 10**9), **game),
    lambda: mmab_env.simulate("random", workers=10**6, **game),
    lambda: mmab_env.trace("random", **game),
]:
    try:
        attempt()
    except mmab_env.InputError:
        print("rejected")
"""
    assert run_program(code, tmp_path).split() == ["rejected"] * 13


def test_disabled_jit_gives_same_actions_as_compiled_code(tmp_path):
    code = """
import json
import gymnasium, numpy as np
import mmab_env
from tests.agents.sample_agents import HoldPolicy, StatisticsPolicy, play_act_loop

game = {"means": mmab_env.UniformMeans(4, 0.3, 1), "n_players": 3, "horizon": 120}
outputs = {}
for team in "random", "sic-mmab-adapted", "rnd-selfish-klucb", "centralized-klucb", HoldPolicy, StatisticsPolicy:
    outputs[f"trace {team}"] = mmab_env.trace(team, seed=1, **game).arms.tolist()
    outputs[f"simulate {team}"] = mmab_env.simulate(team, runs=2, **game).collisions.tolist()
    outputs[f"act {team}"] = play_act_loop(team, 1, 0, **game)[0]
for action in "round", "hold":
    env = gymnasium.make(mmab_env.ENV_ID, action=action, privileged=action == "hold", **game)
    env.reset(seed=0)
    outputs[f"gymnasium {action}"] = [env.step(step % 2)[1] for step in range(20)]
    env = mmab_env.env(action=action, **game)
    env.reset(seed=0)
    outputs[f"aec {action}"] = [(env.step(step % 4), env.agent_selection, env.last()[1]) for step in range(20)]
env = mmab_env.vector_env(2, reward="team", **game)
env.reset(seed=0)
outputs["vector"] = [env.step([[0, 1, 2]] * 2)[1].tolist() for _ in range(20)]
print(json.dumps(outputs))
"""
    compiled, interpreted = (json.loads(run_program(code, tmp_path, NUMBA_DISABLE_JIT=flag)) for flag in "01")
    assert interpreted == compiled
    assert len(compiled) == 23
