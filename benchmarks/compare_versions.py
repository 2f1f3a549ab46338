"""Time this checkout against another one, to find regressions.

    git worktree add ../previous <commit>
    python benchmarks/compare_versions.py ../previous

Each version runs in its own process, and they take turns, so that the machine's load affects both equally.
"""

import argparse
import os
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

import gymnasium
import numpy as np
from timing import make_game_settings, print_table

import mmab_env
from mmab_env.engine import BatchPolicy

STEP_COUNT = 2000


class ActMethodAgent:
    def __init__(self, n_arms, seed):
        self.arm = seed % n_arms

    def act(self, observation):
        return self.arm


class UniformPolicy(BatchPolicy):
    def probabilities(self, observations, first):
        return np.ones((len(observations), self.n_arms))


def make_simulation(team, runs, **changes):
    return partial(mmab_env.simulate, team, runs=runs, feedback="collision", **make_game_settings() | changes)


def make_step_loop(make_env, make_actions, step_count=STEP_COUNT, **changes):
    env = make_env(**make_game_settings(horizon=step_count) | changes)
    actions = [make_actions(np.random.default_rng(seed)) for seed in range(step_count)]

    def step_to_end():
        env.reset()
        for action in actions:
            env.step(action)

    return step_to_end


def make_act_loop():
    env = mmab_env.parallel_env(**make_game_settings(horizon=STEP_COUNT))

    def act_to_end():
        observations, _ = env.reset(seed=0)
        agents = mmab_env.make_team("rnd-selfish-klucb", env)
        while env.agents:
            observations = env.step({name: agents[name].act(observations[name]) for name in env.agents})[0]

    return act_to_end


def make_training_env(**settings):
    from mmab_env.training import TrainingEnv

    return TrainingEnv(256, **settings)


def draw_array(*shape):
    return lambda rng: rng.integers(10, size=shape)


WORKLOADS = {
    "rnd-selfish-klucb": partial(make_simulation, "rnd-selfish-klucb", 4),
    "rnd-selfish-klucb, means below 1e-3": partial(
        make_simulation, "rnd-selfish-klucb", 1, means=np.linspace(9e-4, 1e-4, 10), horizon=30_000
    ),
    "rnd-selfish-klucb, J > K": partial(make_simulation, "rnd-selfish-klucb", 1, n_players=12, horizon=30_000),
    "rnd-selfish-klucb, T=200": partial(make_simulation, "rnd-selfish-klucb", 200, horizon=200),
    "sic-mmab, T=200": partial(make_simulation, "sic-mmab", 200, horizon=200),
    "coded-mmab": partial(make_simulation, "coded-mmab", 6),
    "huang": partial(make_simulation, "huang", 6),
    "random": partial(make_simulation, "random", 2),
    "dpe1 with one random teammate": partial(make_simulation, ["dpe1"] * 4 + ["random"], 1, horizon=20_000),
    "centralized-ts": partial(make_simulation, "centralized-ts", 4),
    "act method, one run": partial(make_simulation, ActMethodAgent, 1, horizon=5000),
    "BatchPolicy, 200 runs": partial(make_simulation, UniformPolicy, 200, horizon=500),
    "parallel_env": partial(
        make_step_loop,
        mmab_env.parallel_env,
        lambda rng: {f"player_{player}": int(rng.integers(10)) for player in range(5)},
        10_000,
    ),
    "parallel_env with act()": make_act_loop,
    "gymnasium.make": partial(make_step_loop, partial(gymnasium.make, "mmab/MMAB-v0"), lambda rng: rng.integers(10)),
    "gymnasium.make_vec": partial(make_step_loop, partial(gymnasium.make_vec, "mmab/MMAB-v0", 64), draw_array(64), 500),
    "vector_env": partial(make_step_loop, partial(mmab_env.vector_env, 1024), draw_array(1024, 5), 500),
    "vector_env, statistics": partial(
        make_step_loop, partial(mmab_env.vector_env, 256), draw_array(256, 5), 100, observation="statistics"
    ),
    "TrainingEnv, last": partial(make_step_loop, make_training_env, draw_array(1280), 500, observation="last"),
}


@cache
def prepare_workload(name):
    workload = WORKLOADS[name]()
    workload()  # compiles
    return workload


def serve_timings():
    """Print the CPU seconds of each workload that standard input names."""
    for line in sys.stdin:
        workload = prepare_workload(line.strip())
        start = time.process_time()
        workload()
        print(time.process_time() - start, flush=True)


def start_server(checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "OMP_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, __file__, "--serve"], env=environment, **pipes)


def measure_seconds(server, name):
    print(name, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def generate_rows(servers, names, repeats):
    for name in names:
        other, own = np.min([[measure_seconds(server, name) for server in servers] for _ in range(repeats)], axis=0)
        yield name, 1000 * other, 1000 * own, other / own


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, nargs="?", default=Path(), help="the other version")
    parser.add_argument("--only", default="", help="time the workloads whose name contains this")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve_timings()
    else:
        with start_server(args.checkout) as other_server, start_server(Path(__file__).parents[1]) as own_server:
            rows = generate_rows(
                [other_server, own_server], [name for name in WORKLOADS if args.only in name], args.repeats
            )
            print_table("CPU milliseconds", ["Workload", "Other", "This", "Speedup"], rows)
