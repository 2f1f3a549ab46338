"""Time every agent and feature through each interface, in CPU time on one core. Prints Markdown.

python benchmarks/speed.py [SECTION ...]
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import workloads
from reference_envs import EmptyEnv, NumpyEnv
from timing import make_game_settings, measure_cpu_seconds, print_table

import mmab_env

BENCHMARK_DIRECTORY = Path(__file__).parent
SELFISH = "rnd-selfish-klucb"
# Rounds per CPU second of the fastest public implementation. See docs/measurements/speed.md for the method.
PEER_RATES = {
    "centralized-klucb": 10_100,
    "centralized-ts": 13_900,
    "ec-sic": 20_600,
    "lugosi-mehrabian-1": 8_100,
    "lugosi-mehrabian-2": 12_300,
    "mctopm": 8_290,
    "musical-chairs": 32_200,
    "randtopm": 8_290,
    "rhorand": 8_290,
    "rnd-selfish-klucb": 6_480,
    "selfish-klucb": 6_480,
    "selfish-ucb": 5_900,
    "sic-mmab": 31_700,
    "sic-mmab2": 15_700,
}
TARGET_SECONDS = 0.3
Rows = Iterator[tuple[Any, ...]]


def measure_rate(team: Any, **settings: Any) -> float:
    """Return the rounds per second of `simulate`, over enough runs to take about TARGET_SECONDS."""
    (single_run_seconds,) = measure_cpu_seconds(workloads.make_simulate_workload(team, 1, **settings), repeats=1)
    runs = int(np.clip(TARGET_SECONDS / single_run_seconds, 5, 2000))
    return runs * settings["horizon"] / measure_cpu_seconds(workloads.make_simulate_workload(team, runs, **settings))[0]


def benchmark_agents() -> None:
    def measure_rows() -> Rows:
        for name in mmab_env.agent_names():
            n_players = 2 if name == "random-coding" else 5
            long_game, short_game = (
                make_game_settings(10, n_players, horizon, feedback="full") for horizon in (1e6, 2000)
            )
            self_play_rate = measure_rate(name, **long_game)
            mixed = measure_rate([SELFISH, *[name] * (n_players - 1)], **long_game | {"horizon": 1e5})
            env_seconds, act_seconds, single_agent_seconds = measure_cpu_seconds(
                workloads.make_parallel_workload(**short_game),
                workloads.make_act_workload(name, **short_game),
                workloads.make_single_agent_workload(name, **short_game),
            )
            (batch_seconds,) = measure_cpu_seconds(
                workloads.make_single_agent_vector_workload(name, 64, **short_game), repeats=1
            )
            ratio = self_play_rate / PEER_RATES[name] if name in PEER_RATES else None
            short_game_rate = measure_rate(name, **long_game | {"horizon": 200})
            yield (
                name,
                self_play_rate,
                ratio,
                short_game_rate,
                mixed,
                env_seconds / act_seconds,
                2000 / single_agent_seconds,
                64 * 2000 / batch_seconds,
            )

    columns = "agent", "`simulate`", "times its peer", "T=200", "mixed team", "`act()` loop", "single agent", "64 games"
    print_table("Agents, in rounds per second", columns, measure_rows())


def benchmark_environments() -> None:
    def measure_rows() -> Rows:
        long_game, short_game = make_game_settings(horizon=20_000), make_game_settings(horizon=200)
        empty = workloads.make_step_workload(EmptyEnv(5, 13), workloads.sample_action_dicts(**long_game))
        reference_seconds, parallel_seconds, aec_seconds = measure_cpu_seconds(
            empty, workloads.make_parallel_workload(**long_game), workloads.make_aec_workload(**long_game), repeats=5
        )
        yield (
            "`ParallelEnv.step`",
            20_000 / parallel_seconds,
            f"{reference_seconds / parallel_seconds:.2f} of an env that only builds the dicts",
        )
        yield "AEC, with `last()` at each turn", 20_000 / aec_seconds, None
        numpy = workloads.make_step_workload(
            NumpyEnv(1024, **short_game), list(workloads.sample_actions((1024, 5), **short_game))
        )
        reference_seconds, batch_seconds = measure_cpu_seconds(
            numpy, workloads.make_vector_workload(1024, **short_game), repeats=15
        )
        yield (
            "`vector_env.step`, 1,024 games",
            1024 * 200 / batch_seconds,
            f"{reference_seconds / batch_seconds:.2f} times a NumPy env",
        )
        (statistics_seconds,) = measure_cpu_seconds(
            workloads.make_vector_workload(1024, observation="statistics", **short_game)
        )
        yield 'the same with `observation="statistics"`', 1024 * 200 / statistics_seconds, None

        class ConstantAgent:
            def act(self, observation: Any) -> int:
                return 0

        for runs in (1, 100):
            (elapsed,) = measure_cpu_seconds(
                workloads.make_simulate_workload(ConstantAgent, runs, **make_game_settings(horizon=1000))
            )
            yield f"`simulate`, a Python `act` class, {runs} at once", runs * 1000 / elapsed, None
        for horizon in (1e4, 1e6):
            selfish_rate = measure_rate(SELFISH, **make_game_settings(horizon=horizon))
            yield (
                f"`simulate`, `{SELFISH}`, T={horizon:,.0f}",
                selfish_rate,
                f"{selfish_rate / PEER_RATES[SELFISH]:,.0f} times its peer",
            )

    print_table("Interfaces", ("interface", "rounds per second", "compared"), measure_rows())


def benchmark_scaling() -> None:
    """Scale K, J, T and the run count by factors of ten, then use close and small means."""
    small_game = {"n_arms": 5, "n_players": 3, "horizon": 200}
    cases: list[tuple[str, int, dict[str, Any]]] = [
        *((f"K={k:,}, J=2, T=1e5", 3, make_game_settings(k, 2, 1e5)) for k in (2, 10, 100, 1000)),
        *((f"K=200, J={j}, T=1e4", 1, make_game_settings(200, j, 1e4)) for j in (1, 2, 20, 200)),
        *((f"K=10, J=5, T=1e{power}", 1, make_game_settings(horizon=10**power)) for power in (1, 3, 5, 6, 7, 9)),
        *(
            (f"K=5, J=3, T=200, {runs:,} runs", runs, make_game_settings(**small_game))
            for runs in (1000, 10_000, 100_000)
        ),
        ("K=10, J=5, T=1e6, means 0.9 to 0.899", 1, make_game_settings(means=np.linspace(0.9, 0.899, 10))),
        ("K=10, J=5, T=1e6, means 1e-3 to 1e-4", 1, make_game_settings(means=np.linspace(1e-3, 1e-4, 10))),
    ]

    def measure_milliseconds(name: str, runs: int, settings: dict[str, Any]) -> float:
        return (
            1000
            * measure_cpu_seconds(
                workloads.make_simulate_workload(name, runs, feedback="collision", **settings), repeats=1
            )[0]
            / runs
        )

    def measure_rows() -> Rows:
        for label, runs, settings in cases:
            sic_mmab_time = measure_milliseconds("sic-mmab", max(runs, 10), settings) if runs <= 10_000 else None
            yield (
                label,
                measure_milliseconds(SELFISH, runs, settings),
                sic_mmab_time,
                _measure_peak_megabytes(runs, settings),
            )

    print_table("Sizes, in milliseconds per run", ("game", f"`{SELFISH}`", "`sic-mmab`", "peak MB"), measure_rows())


def _measure_peak_megabytes(runs: int, settings: dict[str, Any]) -> float | None:
    if runs > 10_000 or settings["horizon"] > 1e7:
        return None
    tracemalloc.start()
    mmab_env.simulate(SELFISH, runs=runs, **settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def benchmark_commands() -> None:
    """Time whole processes, starting from an empty compile cache."""
    game_options = "--means 0.9:0.1:10 --players 5 --horizon 1e6"
    lines = {
        "first `mmab run`": f"run --agent {SELFISH} --runs 1 {game_options}",
        "the same again": f"run --agent {SELFISH} --runs 1 {game_options}",
        "first use of another compiled policy": f"run --agent centralized-klucb --runs 1 {game_options}",
        "`mmab --help`": "--help",
        "`mmab trace`, T=1e6": f"trace --agent {SELFISH} {game_options}",
        "`mmab bench quick`, with compiling": "bench quick --out results",
        "`mmab report` of it": "report results",
    }

    def measure_rows(directory: str) -> Rows:
        environment = os.environ | {"NUMBA_CACHE_DIR": directory}
        for label, line in lines.items():
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            command = [sys.executable, "-m", "mmab_env", *line.split()]
            subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            yield label, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    with tempfile.TemporaryDirectory() as directory:
        print_table("Commands", ("command", "seconds"), measure_rows(directory))


def run_script(name: str) -> None:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, BENCHMARK_DIRECTORY / name], check=True)


SECTIONS = {
    "environments": benchmark_environments,
    "agents": benchmark_agents,
    "scaling": benchmark_scaling,
    "commands": benchmark_commands,
    "channel": lambda: run_script("channel_speed.py"),
    "training": lambda: run_script("training_speed.py"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default="all", choices=[*SECTIONS, "all"])
    selected = parser.parse_args().sections
    for section in SECTIONS if "all" in selected else selected:
        SECTIONS[section]()
