"""Tests with real processes, real kills, and a Dask cluster on the loopback interface."""

import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

from mmab_env import InputError
from mmab_env.bench import AgentsFailed, load_results, run_suite
from mmab_env.cli.bench import bench
from tests.bench.agents import MODULE, CommittingAgent, get_player_seed

ROOT = Path(__file__).parents[2]
# The first two writes are the manifest and its backup.
KILL_IN_SECOND_SHARD = """
import itertools, os, signal
from mmab_env.cli.main import main
writes = itertools.count(1)
os.fsync = lambda file: next(writes) == 4 and (os.ftruncate(file, 99), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


@pytest.fixture
def suite(tmp_path):
    blocking = f"{MODULE}:BlockingAgent:target_seed={get_player_seed(25)},directory={tmp_path / 'blocked'}"
    agents = ["random", f"{MODULE}:PlainAgent", f"{MODULE}:SkewedPolicy", blocking]
    path = tmp_path / "suite.toml"
    path.write_text(f"means = [0.9, 0.5, 0.2]\nn_players = 2\nhorizon = 300\nruns = 30\nagents = {json.dumps(agents)}")
    return path


@pytest.fixture
def expected_csv(suite, tmp_path):
    run_suite(suite, tmp_path / "serial")
    return (tmp_path / "serial" / "results.csv").read_bytes()


@pytest.fixture
def get_blocked_worker(tmp_path, expected_csv, wait_until):
    (tmp_path / "blocked").mkdir()
    return lambda: psutil.Process(int(wait_until(lambda: os.listdir(tmp_path / "blocked"))[0]))


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killed_command_resumes_to_the_same_result(suite, tmp_path, expected_csv, get_blocked_worker, wait_until):
    out = tmp_path / "out"
    arguments = ["bench", suite, "--out", out, "--workers"]
    killed = subprocess.run([sys.executable, "-c", KILL_IN_SECOND_SHARD, *arguments, "1"], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    assert len(list(out.rglob("*.unfinished"))) == 1
    first_run_count = load_results(out).run_count

    with subprocess.Popen([sys.executable, "-m", "mmab_env", *arguments, "2"], cwd=ROOT) as process:
        try:
            worker = get_blocked_worker()
            wait_until(lambda: load_results(out).run_count > first_run_count)
            with pytest.raises(InputError, match="another process is writing"):
                run_suite(suite, out)
        finally:
            process.kill()
    wait_until(lambda: has_exited(worker))

    second_run_count = load_results(out).run_count
    assert 0 < first_run_count < second_run_count < 120
    assert run_suite(suite, out).played_run_count == 120 - second_run_count
    assert (out / "results.csv").read_bytes() == expected_csv
    assert not list(out.rglob("*.unfinished"))


@pytest.mark.parametrize("has_executor", [False, True])
def test_crash_fails_only_the_crashing_agent(suite, tmp_path, expected_csv, has_executor):
    class Local(CommittingAgent):
        pass

    crashing = {"agent": f"{MODULE}:FailingAgent", "target_seed": get_player_seed(0), "mode": "crash", "label": "crash"}
    with (
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) if has_executor else nullcontext() as executor,
        pytest.raises(
            AgentsFailed, match=r"^crash failed .* seed 0, run 0: the task or its worker was lost.*$"
        ) as raised,
    ):
        run_suite(suite, tmp_path / "out", agents=[crashing, Local], workers=2 - has_executor, executor=executor)
    assert [entry.run_count for entry in raised.value.results.entries if entry.agent == "Local"] == [30]
    lines = (tmp_path / "out" / "results.csv").read_bytes().splitlines(keepends=True)
    assert b"".join(line for line in lines if not re.search(b'"(Local|crash)"', line)) == expected_csv


def test_dask_gives_the_same_result_when_a_worker_is_killed(suite, tmp_path, expected_csv, get_blocked_worker):
    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", protocol="tcp",
        scheduler_kwargs=loopback, local_directory=tmp_path,
    )  # fmt: skip
    with cluster, ThreadPoolExecutor(1) as thread:
        kill_future = thread.submit(lambda: get_blocked_worker().kill())
        bench(str(suite), tmp_path / "out", scheduler=cluster.scheduler_address)
        kill_future.result()
    assert (tmp_path / "out" / "results.csv").read_bytes() == expected_csv
