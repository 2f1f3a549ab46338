"""Every registered agent satisfies the agent contract, and the checks detect agents that do not."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmab_env
from mmab_env.agents.agent_spec import AgentSpec
from mmab_env.engine import Protocol, hold, stay
from mmab_env.testing import ContractError, check_agent, check_game

NAMES = mmab_env.agent_names()
MEANS = st.lists(st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1), min_size=1, max_size=6)


@pytest.mark.parametrize("name", NAMES)
def test_only_documented_edge_cases_are_unsupported(name):
    unsupported = check_agent(name)
    if "horizon" in AgentSpec(name).tunable:
        unsupported.pop("a hidden horizon", None)
    if name == "random-coding":
        unsupported = {case: error for case, error in unsupported.items() if "n_players must be 2" not in error}
    assert unsupported == {}


@pytest.mark.parametrize("name", NAMES)
def test_a_variant_is_unsupported_only_if_declared_knowledge_is_undefined(name):
    unsupported = check_agent(name, variants=True)
    assert all("is not defined when" in reason for reason in unsupported.values())
    if set(AgentSpec(name).knows) <= {"T", "mu_min", "U", "start_round"} and AgentSpec(name).role != "centralised":
        assert unsupported == {}


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=12)
@given(
    means=MEANS,
    count=st.integers(1, 6),
    teammates=st.lists(st.sampled_from(["random", "huang", "sic-mmab", "mctopm"]), max_size=1),
    horizon=st.integers(1, 300) | st.integers(1, 50_000),
    bound=st.none() | st.floats(0, 1),
    seed=st.integers(0, 2**32),
)
def test_contract_holds_in_random_games(name, means, count, teammates, horizon, bound, seed):
    if name == "random-coding":
        count = 2 - len(teammates)
    priors = [f"{prior}={bound}" for prior in ("mu_min", "mu_j", "gap") if prior in AgentSpec(name).tunable]
    team = [f"{name}:{','.join(priors if bound is not None else [])}"] * count + teammates
    check_game(team, means=means, n_players=len(team), horizon=horizon, seed=seed, stepped_rounds=150)


class SharedCounterAgent:
    shared = np.zeros(1, int)

    def __init__(self, n_arms):
        self.n_arms = n_arms
        self.shared[0] = 0

    def act(self, observation):
        self.shared[0] += 1
        return int(self.shared[0] % self.n_arms)


class InstanceCountingAgent(Protocol):
    instance_counter = itertools.count()

    def play(self):
        yield stay(next(self.instance_counter) % 3 % self.n_arms)


class ZeroGapDivisionAgent(Protocol):
    gap: float

    def play(self):
        yield hold(0, int(1 / self.gap))
        yield stay(0)


class InvalidArmAgent(Protocol):
    n_players: int

    def play(self):
        yield stay(self.n_players - 1)


class InconsistentActAgent(Protocol):
    def play(self):
        yield stay(0)

    def act(self, observation):
        return self.n_arms - 1


class AlwaysRaisingAgent(Protocol):
    def __post_init__(self):
        raise mmab_env.InputError("unsupported game")

    def play(self):
        yield stay(0)


@pytest.mark.parametrize(
    ("agent", "expected_message"),
    [
        (SharedCounterAgent, "does not determine a run|share state"),
        (InstanceCountingAgent, "does not determine a run"),
        (ZeroGapDivisionAgent, "(?s)ZeroDivisionError.*tied means"),
        (InvalidArmAgent, "(?s)the arm that InvalidArmAgent pulls.*one arm"),
        (InconsistentActAgent, "play different games"),
        (AlwaysRaisingAgent, "every game was rejected.*unsupported game"),
    ],
)
def test_contract_violation_raises(agent, expected_message):
    with pytest.raises(ContractError, match=expected_message):
        check_agent(agent)


def test_state_shared_within_a_game_raises():
    class SideChannelAgent(Protocol):
        """Deterministic in every engine, but player 1 reads the action of player 0 from a class attribute."""

        seat: int
        shared = {}  # noqa: RUF012

        def play(self):
            if self.seat == 0:
                self.shared["arm"] = 2
            yield stay(self.shared.pop("arm", 0) if self.seat else 1)

    with pytest.raises(ContractError, match="share state"):
        check_game(SideChannelAgent, means=[0.9, 0.5, 0.1], n_players=2, horizon=10)


def test_example_protocol_runs_as_script_and_by_import_path():
    def run_python(*arguments):
        root = Path(__file__).parents[2]
        return subprocess.run([sys.executable, *arguments], cwd=root, capture_output=True, text=True, check=True).stdout

    assert "100% of runs ended on the best arms" in run_python("examples/own_protocol.py")
    game = "--means", "0.9,0.7,0.4,0.2", "--players", "2", "--horizon", "1e5"
    assert "100%" in run_python("-m", "mmab_env", "run", "-a", "examples.own_protocol:SitThenSample:samples=300", *game)
