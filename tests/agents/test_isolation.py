"""Players share no parameter and no row of a batch."""

from collections import deque
from functools import partial

import numpy as np
import pytest

import mmab_env
from mmab_env import InputError, simulate
from mmab_env.engine import BatchPolicy
from tests.agents.sample_agents import play_act_loop

GAME = {"means": [0.9, 0.8], "n_players": 2, "horizon": 50}


class CountingAgent:
    """Identical instances collide in every round, unless they share `counts`."""

    def __init__(self, counts=[0, 0]):  # noqa: B006
        self.counts = counts

    def act(self, observation):
        arm = int(self.counts[1] < self.counts[0])
        self.counts[arm] += 1
        return arm


DEFAULT_COUNTS = deque([0, 0])


@pytest.mark.parametrize(
    "agent",
    [
        CountingAgent,
        "tests.agents.test_isolation:CountingAgent:counts=[0,0]",
        partial(CountingAgent, counts={0: 0, 1: 0}),
        partial(CountingAgent, np.zeros(2)),
        partial(lambda nested: CountingAgent(nested["counts"][0]), nested={"counts": ([0, 0],)}),
        lambda counts=DEFAULT_COUNTS: CountingAgent(counts),
    ],
    ids=["list default", "text", "keyword", "positional", "nested", "deque default"],
)
def test_mutable_parameters_are_copied_for_each_player(agent):
    assert simulate(agent, runs=2, **GAME).collisions.tolist() == [100, 100]
    assert play_act_loop(agent, 0, 0, **GAME)[0] == [[0, 0], [1, 1]] * 25


MIXING_FUNCTIONS = {
    "row index": lambda values: np.eye(2)[np.arange(len(values)) % 2],
    "batch size": lambda values: values + np.array([len(values), 1]),
    "batch statistics": lambda values: np.exp(values - values.mean(axis=0)),
    "softmax over rows": lambda values: np.exp(values) / np.exp(values).sum(axis=0),
    "adjacent row": lambda values: 1 + np.roll(values, 1, axis=0),
}


@pytest.mark.parametrize("action_mode", ["round", "hold"])
@pytest.mark.parametrize("compute_weights", MIXING_FUNCTIONS.values(), ids=MIXING_FUNCTIONS)
def test_policy_that_mixes_rows_is_rejected(compute_weights, action_mode):
    class MixingPolicy(BatchPolicy):
        action = action_mode

        def probabilities(self, observations, first):
            return compute_weights(observations[:, :2])

    with pytest.raises(InputError, match="other rows"):
        simulate(MixingPolicy, **GAME)
    with pytest.raises(InputError, match="other rows"):
        mmab_env.vector_env(2, team=["learner", MixingPolicy], **GAME)


def test_stateful_hold_policy_is_rejected():
    class StatefulHoldPolicy(BatchPolicy):
        action = "hold"
        call_count = 0

        def probabilities(self, observations, first):
            self.call_count += 1
            return np.tile([1.0, self.call_count], (len(observations), 1))

    with pytest.raises(InputError, match="StatefulHoldPolicy"):
        simulate(StatefulHoldPolicy, **GAME)


def test_batch_policy_cannot_receive_per_game_knowledge():
    class InformedPolicy(BatchPolicy):
        n_players: int

        def probabilities(self, observations, first):
            return np.ones((len(observations), self.n_arms))

    with pytest.raises(InputError, match="cannot be given n_players"):
        simulate(InformedPolicy, **GAME)
