"""Agents and games for the benchmark tests."""

import os
import time
from pathlib import Path

import numpy as np

from mmab_env import simulate
from mmab_env.bench.shard import DICT_FIELDS, RUN_FIELDS, TEAM_FIELDS
from mmab_env.engine import BatchPolicy, Protocol, at_random, stay

GAME = {"means": [0.9, 0.5, 0.2], "n_players": 2, "horizon": 300}
MODULE = "tests.bench.agents"


def get_player_seed(run, seed=0):
    """Return the seed of player 0 in a run of `GAME`, by which an agent can recognize that run."""
    seeds = []

    class SeedRecorder(CommittingAgent):
        def play(self):
            seeds.append(self.seed)
            yield stay(0)

    simulate([SeedRecorder, "random"], runs=range(run, run + 1), seed=seed, **GAME)
    return int(seeds[-1])


def assert_results_equal(stored, expected):
    for name in ("runs", "checkpoints", *DICT_FIELDS, *TEAM_FIELDS, *RUN_FIELDS):
        np.testing.assert_equal(getattr(stored, name), getattr(expected, name), name)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.name != ".lock"}


class CommittingAgent(Protocol):
    def play(self):
        outcome = yield at_random(range(self.n_arms), self.seed % 50)
        yield stay(outcome.arm % self.n_arms)


class FailingAgent(CommittingAgent):
    """Raises or exits if its seed is `target_seed`."""

    target_seed: int
    mode: str = "raise"

    def play(self):
        if self.seed == self.target_seed:
            if self.mode == "crash":
                os._exit(3)
            raise ZeroDivisionError("no arm left")
        yield from super().play()


class BlockingAgent(CommittingAgent):
    """If `directory` exists and is empty, the process that reaches `target_seed` writes its id there and blocks."""

    target_seed: int
    directory: str

    def play(self):
        directory = Path(self.directory)
        if self.seed == self.target_seed and directory.is_dir() and not any(directory.iterdir()):
            (directory / str(os.getpid())).touch()
            time.sleep(600)
        yield from super().play()


class PlainAgent:
    def __init__(self, n_arms, rng):
        self.n_arms, self.rng = n_arms, rng

    def act(self, observation):
        return int(self.rng.integers(self.n_arms))


class SkewedPolicy(BatchPolicy):
    def probabilities(self, observations, first):
        return np.tile(np.arange(self.n_arms) + 0.1, (len(observations), 1))
