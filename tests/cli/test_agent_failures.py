import json
import re
import sys

import pytest

GAME = "--means 0.9,0.8,0.5 --players 2 --horizon 1e4"
SOURCE = """
import pickle

from mmab_env.engine import Protocol, hold


class Scripted:
    def __init__(self, last_round=500):
        self.remaining_rounds = last_round

    def act(self, observation):
        self.remaining_rounds -= 1
        return 0 if self.remaining_rounds >= 0 else pickle.loads(b"")


class Holding(Protocol):
    def play(self):
        yield hold(1, 500)
        open("missing.txt")


class Seeded(Protocol):
    def play(self):
        yield hold(0, int(self.rng.integers(1, 9000)))
        assert self.rng.random() < 0.8
        yield hold(0, 10_000)
"""


@pytest.fixture(autouse=True)
def failing_agents(tmp_path):
    (tmp_path / "failing.py").write_text(SOURCE)
    yield
    sys.modules.pop("failing", None)


@pytest.mark.parametrize(
    ("agent", "cause", "line_number"), [("Scripted", "Ran out of input", 13), ("Holding", "missing.txt", 19)]
)
def test_trace_draws_the_rounds_before_a_failure(run_mmab, tmp_path, agent, cause, line_number):
    status, _, stderr = run_mmab(f"trace -a failing:{agent} {GAME} --rounds 50 --figure game.svg")
    assert status == 1
    assert cause in stderr
    assert f'failing.py", line {line_number}' in stderr
    assert "Rounds 451 to 500" in (tmp_path / "game.svg").read_text()


@pytest.mark.parametrize(("start", "title"), [(100, "100 to 149"), (490, "490 to 500"), (9000, "451 to 500")])
def test_close_up_ends_at_the_failure(run_mmab, tmp_path, start, title):
    assert run_mmab(f"trace -a failing:Scripted {GAME} --start {start} --rounds 50 --figure game.svg")[0] == 1
    assert f"Rounds {title}" in (tmp_path / "game.svg").read_text()


@pytest.mark.parametrize("last_round", [0, 1])
def test_trace_needs_one_completed_round(run_mmab, tmp_path, last_round):
    status, _, stderr = run_mmab(f"trace -a failing:Scripted:last_round={last_round} {GAME}")
    assert status == 1
    assert "Ran out of input" in stderr
    assert (tmp_path / "trace.png").exists() == bool(last_round)


def test_unsupported_game_is_invalid_input_not_a_failure(run_mmab):
    status, _, stderr = run_mmab("trace -a random-coding --means 0.9:0.1:5 --players 3 --horizon 100")
    assert (status, len(stderr.splitlines())) == (2, 1)


def test_run_keeps_other_results_and_prints_a_command_that_replays_the_failure(run_mmab):
    flags = "--hide-horizon --no-shuffle-arms --allow-idle --feedback collision"
    status, stdout, stderr = run_mmab(f"run -a 'random + failing:Seeded' -a oracle {GAME} {flags} --seed 7 --json")
    assert status == 1
    assert [result["agent"] for result in json.loads(stdout)["results"]] == ["oracle"]
    command = stderr.splitlines()[-1].removeprefix("mmab ")
    assert set(flags.split()) < set(command.split())
    replay_status, _, replay_stderr = run_mmab(command)
    assert replay_status == 1
    failure = re.compile(r"^AssertionError\n.*round.*", re.MULTILINE)
    assert failure.search(replay_stderr)[0] == failure.search(stderr)[0]
