"""`check_agent` and `check_game` detect each kind of contract violation."""

import itertools

import numpy as np
import pytest

from mmab_env import InputError
from mmab_env.engine import FOREVER, Protocol, at_random, hold, stay
from mmab_env.testing import REALISTIC_GAME, ContractError, check_agent, check_game
from tests.agents.sample_agents import PARTNERS, CommittedProtocol

GAME = {"means": [0.9, 0.6, 0.3], "n_players": 2, "horizon": 100}


@pytest.mark.parametrize("agent", PARTNERS.values(), ids=PARTNERS)
def test_check_game_accepts_each_interface(agent):
    assert check_game(agent, **GAME) is None


def test_check_agent_detects_failure_that_needs_large_game_and_other_agents():
    class FragileProtocol(Protocol):
        """Assumes that no other player enters its arm, which holds only in self-play."""

        feedback = "collision"
        seat: int
        n_players: int

        def play(self):
            outcome = yield hold(self.seat % self.n_arms, 200)
            if (self.n_arms, self.n_players) == (10, 5) and outcome.collisions[0]:
                raise IndexError("unexpected collision")
            yield stay(0)

    check_game(FragileProtocol, **REALISTIC_GAME)
    with pytest.raises(ContractError, match="unexpected collision") as raised:
        check_agent(FragileProtocol)
    assert "ten arms and four of random" in raised.value.__notes__[0]
    assert isinstance(raised.value.__cause__, IndexError)


def test_check_game_detects_unseeded_randomness():
    class UnseededProtocol(Protocol):
        def play(self):
            yield at_random(np.random.default_rng().integers(self.n_arms, size=100), FOREVER)

    with pytest.raises(ContractError, match=r"seed does not determine|different games"):
        check_game(UnseededProtocol, **GAME)


def test_check_game_detects_state_shared_between_players():
    class SharedCounterAgent:
        def __init__(self):
            type(self).counter = itertools.count()

        def act(self, observation):
            return next(self.counter) % 2

    with pytest.raises(ContractError, match="players share state"):
        check_game(SharedCounterAgent, **GAME)


def test_check_agent_raises_if_every_game_is_rejected():
    class RejectingProtocol(CommittedProtocol):
        def __post_init__(self):
            raise InputError("unsupported game")

    with pytest.raises(ContractError, match=r"every game was rejected.*unsupported game"):
        check_agent(RejectingProtocol)
