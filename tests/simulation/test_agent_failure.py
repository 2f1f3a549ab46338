"""An agent's exception gets the run, round, player and source line."""

import numpy as np
import pytest

from mmab_env import InputError, simulate, trace
from mmab_env.engine import BatchPolicy, Protocol, follow, hold, hold_arm, rule

# With means of 0, a hold policy's first six holds last one round each.
GAME = {"means": [0.0, 0.0, 0.0], "n_players": 2, "horizon": 20}


class FailingProtocol(Protocol):
    def play(self):
        yield hold(1, 4)
        raise KeyError("failing line")


class InvalidArmProtocol(Protocol):
    def play(self):
        yield hold(1, 4)
        yield hold(9, 1)  # failing line


@rule()
def hold_invalid_arm_later(players, counts, state, arm_state):
    hold_arm(players[0], 9 if players[0].clock else 1, 4)


class InvalidCompiledPolicy(Protocol):
    def play(self):
        yield follow(hold_invalid_arm_later)  # failing line


class FailingAgent:
    round = 0

    def act(self, observation):
        self.round += 1
        return 1 if self.round < 5 else {}["failing line"]


class FailingRoundPolicy(BatchPolicy):
    def probabilities(self, observations, first):
        if (observations[:, self.n_arms + 2] == np.float32(4 / 20)).any():
            raise KeyError("failing line")
        return np.tile([0.0, 1.0, 0.0], (len(observations), 1))


class FailingHoldPolicy(FailingRoundPolicy):
    action = "hold"


FAILURES = [
    (FailingProtocol, KeyError),
    (InvalidArmProtocol, InputError),
    (InvalidCompiledPolicy, InputError),
    (FailingAgent, KeyError),
    (FailingRoundPolicy, KeyError),
    (FailingHoldPolicy, KeyError),
]


def assert_failure_is_located(error, agent, run):
    failure = error.agent_failure
    assert failure[:4] == (agent.__name__, run, 5, 1)
    assert failure.location.startswith(__file__)
    assert "failing line" in failure.location
    assert str(failure) in error.__notes__


@pytest.mark.parametrize(("agent", "error_type"), FAILURES)
def test_trace_attaches_failure_and_partial_trace(agent, error_type):
    with pytest.raises(error_type) as raised:
        trace(["random", agent], run=7, **GAME)
    assert_failure_is_located(raised.value, agent, run=7)
    partial_trace = raised.value.partial_trace
    assert partial_trace.rounds.tolist() == [1, 2, 3, 4]
    assert partial_trace.arms[:, 1].tolist() == [1] * 4
    assert np.array_equal(partial_trace.arms[:, 0], trace("random", run=7, **GAME).arms[:4, 0])


@pytest.mark.parametrize(
    ("agent", "error_type", "workers"), [*((*case, 1) for case in FAILURES), (*FAILURES[0], 2), (*FAILURES[-1], 2)]
)
def test_simulate_attaches_failure(agent, error_type, workers):
    with pytest.raises(error_type) as raised:
        simulate(["random", agent], runs=range(3, 5), workers=workers, **GAME)
    assert_failure_is_located(raised.value, agent, run=3)


def test_exception_with_required_arguments_keeps_failure_in_worker():
    class TwoArgumentError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    class RaisingProtocol(Protocol):
        def play(self):
            yield hold(1, 4)
            raise TwoArgumentError("failing line", 2)

    with pytest.raises(Exception, match="failing line and 2") as raised:
        simulate(["random", RaisingProtocol], runs=2, workers=2, **GAME)
    assert_failure_is_located(raised.value, RaisingProtocol, run=0)


def test_invalid_probabilities_identify_run_and_player_of_row():
    class InvalidAfterReward(BatchPolicy):
        def probabilities(self, observations, first):
            return np.where(observations[:, [self.n_arms + 1]], np.nan, [1.0, 0.0])

    game = {"means": [0.0, 1.0], "n_players": 1, "horizon": 5}
    first_run = simulate("random", runs=20, seed=1, **game).means[:, 0].tolist().index(0.0)
    runs = range(first_run, 20)
    failing_run = runs[simulate("random", runs=runs, seed=1, **game).means[:, 0].argmax()]
    with pytest.raises(InputError, match="nan") as raised:
        simulate(InvalidAfterReward, runs=runs, seed=1, **game)
    assert failing_run > first_run
    assert raised.value.agent_failure[1:4] == (failing_run, 2, 0)


def test_failure_in_constructor_gives_empty_partial_trace():
    class BrokenConstructor(FailingAgent):
        def __init__(self):
            raise KeyError("failing line")

    with pytest.raises(KeyError) as raised:
        trace(["random", BrokenConstructor], **GAME)
    assert raised.value.agent_failure[1:4] == (0, 1, 1)
    assert raised.value.partial_trace.arms.shape == (0, 2)
