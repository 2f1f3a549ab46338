"""Measures the overhead of `mmab bench` over `simulate`, its speedup with two workers, and its peak memory.

The exit status is 1 if one of them exceeds its limit. The first two are wall-clock times, since disk and scheduling
count, so they need an otherwise idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from timing import print_table

import mmab_env
from mmab_env.bench import run_suite
from mmab_env.bench.suite import load_suite

# An index policy, a communicating protocol and a centralized reference, whose costs per run differ widely.
AGENTS = ["rnd-selfish-klucb", "huang", "centralized-klucb"]
MAX_OVERHEAD, MIN_SPEEDUP, MAX_MEGABYTES, MAX_MEMORY_GROWTH = 0.05, 1.8, 500, 1.05


def measure_seconds(workload: Callable[[], Any]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    workload()
    return time.perf_counter() - wall, time.process_time() - cpu


def simulate_games(suite: str, runs: int) -> None:
    for game in load_suite(suite).games:
        for agent in AGENTS:
            mmab_env.simulate(agent, runs=runs, **game.settings.keywords())


def benchmark_games(suite: str, runs: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        run_suite(suite, directory, agents=AGENTS, only=True, runs=runs)


def measure_command(*arguments: Any) -> tuple[float, float]:
    """Return the seconds and peak megabytes of `mmab bench` in a new process and an empty directory."""
    with tempfile.TemporaryDirectory() as directory:
        command_line = [sys.executable, "-m", "mmab_env", "bench", "--out", directory, *map(str, arguments)]
        start = time.perf_counter()
        with subprocess.Popen(command_line, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command_line)
        return time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def check_overhead(scale: float) -> bool:
    rows, passed = [], True
    for suite, runs in ("standard", round(10 * scale)), ("short", round(300 * scale)):
        workloads = partial(simulate_games, suite, runs), partial(benchmark_games, suite, runs)
        # In the order ABBA, which cancels a steady drift in the machine's speed.
        first, second, third, fourth = map(measure_seconds, (*workloads, *workloads[::-1]))
        simulate_times, bench_times = map(min, first, fourth, strict=False), map(min, second, third, strict=False)
        (wall, bench_wall), (cpu, bench_cpu) = zip(simulate_times, bench_times, strict=True)
        rows.append([suite, runs, wall, bench_wall, f"{bench_wall / wall - 1:.1%}", f"{bench_cpu / cpu - 1:.1%}"])
        passed &= bench_wall / wall - 1 < MAX_OVERHEAD
    print_table("Overhead", ["suite", "runs", "simulate, s", "run_suite, s", "added time", "added CPU time"], rows)
    return passed


def check_speedup(scale: float) -> bool:
    runs = round(60 * scale)
    arguments = "standard", "--only", *(f"--agent={agent}" for agent in AGENTS), "--runs", runs, "--workers"
    serial, parallel = (measure_command(*arguments, worker_count)[0] for worker_count in (1, 2))
    print_table(
        "Two workers",
        ["runs", "one worker, s", "two workers, s", "speedup"],
        [[runs, serial, parallel, serial / parallel]],
    )
    return serial / parallel >= MIN_SPEEDUP


def check_memory(scale: float) -> bool:
    """With one worker the main process plays, so its memory is an upper bound for a worker's."""
    peaks = {}
    with tempfile.TemporaryDirectory() as directory:
        suite = Path(directory) / "suite.toml"
        for horizon in "1e6", "1e7":
            game = f"means = {{ first = 0.9, last = 0.1 }}\nn_arms = 10\nn_players = 5\nhorizon = {horizon}\n"
            suite.write_text(game + f"runs = {max(1, round(2 * scale))}")
            if not peaks:
                measure_command(suite, "--workers", 1)  # compiles, which takes memory of its own
            peaks[horizon] = measure_command(suite, "--workers", 1)[1]
    print_table("Peak memory with every agent, K=10, J=5", ["T", "MB"], peaks.items())
    return max(peaks.values()) < MAX_MEGABYTES and peaks["1e7"] < MAX_MEMORY_GROWTH * peaks["1e6"]


if __name__ == "__main__":
    parts = {"overhead": check_overhead, "workers": check_speedup, "memory": check_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="run only these")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    options = parser.parse_args()
    benchmark_games("quick", 1)  # compiles
    outcomes = [parts[name](options.scale) for name in options.part or parts]
    sys.exit(not all(outcomes))
