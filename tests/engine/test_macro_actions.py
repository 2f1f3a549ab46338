"""Random protocols, played by the engine and by a plain interpreter of the macro-actions, one round at a time."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmab_env
from mmab_env import InputError, draws
from mmab_env.engine import (
    FIRST_CLEAR,
    FIRST_COLLISION,
    FIRST_REWARD,
    Phase,
    Protocol,
    Stop,
    at_random,
    follow,
    hand_back,
    hold,
    hold_arm,
    hop,
    hop_arms,
    record,
    rule,
    script,
    stay,
    stop_on_silence,
)

MEANS, HORIZON = [0.9, 0.5, 0.15], 400
GAME = {"means": MEANS, "horizon": HORIZON, "feedback": "full", "allow_idle": True, "shuffle_arms": False}

arm_lists = st.lists(st.integers(0, 3), min_size=1, max_size=4)
steps = st.sampled_from([0.0, 0.3, 1.0, -0.5])
stops = st.one_of(
    st.sampled_from([Stop(), Stop(), FIRST_REWARD, FIRST_CLEAR, FIRST_COLLISION]),
    st.builds(
        Stop,
        gain=steps,
        loss=steps,
        low=st.sampled_from([-math.inf, -1.0, -7.5]),
        high=st.sampled_from([math.inf, 3.0, 12.0]),
        silence=st.integers(0, 12),
        flag=st.sampled_from([-1, -1, 0, 1]),
        on_draws=st.booleans(),
        arms=st.none() | arm_lists,
    ),
)
plans = st.lists(
    st.tuples(
        st.sampled_from(["hold", "hop", "random", "script"]),
        arm_lists,
        st.integers(0, 150),
        st.sampled_from(Phase),
        stops,
    ),
    max_size=8,
)


def compute_lengths(arms, rounds):
    return [rounds * (index + 1) % 23 for index in range(len(arms))]


def make_protocol(plan, log):
    class Planned(Protocol):
        feedback = "full"

        def play(self):
            for kind, arms, rounds, phase, until in plan:
                make = {"hold": hold, "hop": hop, "random": at_random, "script": script}[kind]
                length = compute_lengths(arms, rounds) if kind == "script" else rounds
                outcome = yield make(arms[0] if kind == "hold" else arms, length, phase, until)
                table = np.array([outcome.pulls, outcome.rewards, outcome.collisions, outcome.draws]).T.tolist()
                log.append((self.round, outcome.rounds, outcome.stopped, outcome.reward, table))
            yield stay(0)

    return Planned


def interpret_plan(plan, key, log):
    """Yields (arm, phase) and is sent (reward, collided, draw)."""
    clock = 0
    for kind, arms, rounds, phase, until in plan:
        entries = {
            "hold": [0] * rounds,
            "hop": [step % len(arms) for step in range(rounds)],
            "random": [draws.below(key, clock + step, len(arms)) for step in range(rounds)],
            "script": np.repeat(range(len(arms)), compute_lengths(arms, rounds)),
        }[kind]
        table = np.zeros((1 if kind == "hold" else len(arms), 4), int)
        successes = failures = zero_run_length = 0
        stopped = False
        for entry in entries:
            reward, collided, draw = yield arms[entry], phase
            clock += 1
            table[entry] += 1, reward, collided, draw
            zero_run_length = 0 if reward else zero_run_length + 1
            if until.arms is None or arms[entry] in until.arms:
                success = draw if until.on_draws else reward
                successes, failures = successes + success, failures + 1 - success
            inside = until.low < until.gain * successes - until.loss * failures < until.high
            if stopped := not inside or collided == until.flag or 0 < until.silence <= zero_run_length:
                break
        log.append((clock, table[:, 0].sum(), stopped, table[:, 1].sum(), table.tolist()))
    while True:
        yield 0, Phase.EXPLOIT


def assert_engine_matches_interpreter(team, seed, **changes):
    game = GAME | {"n_players": len(team)} | changes
    expected, simulated, acted = ([[] for _ in team] for _ in range(3))
    env = mmab_env.parallel_env(**game)
    observations, _ = env.reset(seed=seed)
    agents = mmab_env.make_team(list(map(make_protocol, team, acted, strict=False)), env)
    keys = [draws.derive_key(agent.seed, 0) for agent in agents.values()]
    players = list(map(interpret_plan, team, keys, expected, strict=False))
    feedback, by_phase, curve = [None] * len(team), np.zeros(len(Phase)), []
    while env.agents:
        arms, phases = zip(*(player.send(last) for player, last in zip(players, feedback, strict=True)), strict=True)
        actions = {name: agent.act(observations[name]) for name, agent in agents.items()}
        assert tuple(actions.values()) == arms
        observations = env.step(actions)[0]
        feedback = [
            [int(x) for x in observation[env.layout.reward : env.layout.draw + 1]]
            for observation in observations.values()
        ]
        by_phase[min(phases)] += env.regret - (curve[-1] if curve else 0)
        curve.append(env.regret)

    result = mmab_env.simulate(
        list(map(make_protocol, team, simulated, strict=False)), seed=seed, checkpoints=[77], **game
    )
    assert simulated == expected == acted
    assert result.curves[0] == pytest.approx([curve[76], curve[-1]])
    assert np.ravel(list(result.regret_by_phase.values())) == pytest.approx(by_phase)
    assert result.collisions[0] == env.collisions
    assert result.seat_rewards[0] == pytest.approx(env.games.pulls["expected_reward"][0])


@settings(max_examples=120)
@given(st.lists(plans, min_size=1, max_size=4), st.integers(0, 99))
def test_engine_matches_plain_interpreter(team, seed):
    assert_engine_matches_interpreter(team, seed)


# Holds outlast MIN_LOOKAHEAD_ROUNDS, and the timeouts range from immediate to reachable only by a collision.
timeouts = st.builds(
    lambda silence, gain: Stop(silence=silence, gain=gain, high=200.0),
    st.sampled_from([1, 3, 5, 8, 12, 40, 300]),
    steps,
)
long_holds = st.tuples(st.just("hold"), arm_lists, st.integers(200, 1500), st.sampled_from(Phase), timeouts)
interruptions = st.tuples(
    st.sampled_from(["hold", "hold", "hold", "hop", "random", "script"]),
    arm_lists,
    st.sampled_from([1, 2, 7, 39, 100, 299, 400]),
    st.sampled_from(Phase),
    st.just(Stop()),
)


@settings(max_examples=60)
@given(
    st.lists(long_holds, min_size=6, max_size=12),
    st.lists(st.lists(interruptions | long_holds, min_size=5, max_size=15), min_size=1, max_size=2),
    st.integers(0, 99),
)
def test_timeout_lookahead_matches_plain_interpreter_while_collisions_change(plan, other_plans, seed):
    assert_engine_matches_interpreter([plan, *other_plans], seed, horizon=2000)


def wrap_generator(generate_actions):
    class WrappedProtocol(Protocol):
        def play(self):
            yield from generate_actions()

    return WrappedProtocol


def read_collisions():
    yield stay((yield hold(0, 1)).collisions[0])


@rule()
def hold_invalid_arm(players, counts, state, arm_state):
    hold_arm(players[0], len(arm_state) + 5, 1)


@rule()
def hop_invalid_arm(players, counts, state, arm_state):
    counts[0].arm, counts[1].arm = 0, -1
    hop_arms(players[0], 2, 5)


@pytest.mark.parametrize(
    ("generate_actions", "message"),
    [
        (lambda: (action for action in [stay(3)]), "from 0 to 2, not 3"),
        (lambda: (action for action in [stay(-1)]), "from 0 to 2, not -1"),
        (lambda: (action for action in [stay(0.5)]), "arm must be an integer of at least 0, not 0.5"),
        (lambda: (action for action in [hop([0, 9], 5)]), "from 0 to 2, not 9"),
        (lambda: (action for action in [hop([], 5)]), "empty list"),
        (lambda: (action for action in [at_random([0.5], 5)]), "integers"),
        (lambda: (action for action in [hold(0, -1)]), "rounds must be an integer of at least 0, not -1"),
        (lambda: (action for action in [script([0, 1], [1])]), "lengths must be 2 integers"),
        (lambda: (action for action in [hold(0, 1, "explore")]), "a Phase"),
        (lambda: (action for action in [hold(0, 5, until=Stop(gain=1, high=0))]), "low < 0 < high"),
        (lambda: (action for action in [hold(0, 5, until=FIRST_CLEAR)]), "must declare feedback = 'collision'"),
        (lambda: (action for action in [hold(0, 5)]), "ended before the game did"),
        (lambda: (action for action in [2]), "a macro-action such as hold"),
        (lambda: (action for action in [follow(hold_invalid_arm)]), "selected arm=8, rounds=1"),
        (lambda: (action for action in [follow(hop_invalid_arm)]), r"selected arm=\[0, -1\], rounds=5"),
        (lambda: (hold(0, 0) for _ in itertools.count()), "consecutive macro-actions of 0 rounds"),
        (read_collisions, "must declare feedback = 'collision'"),
    ],
)
def test_invalid_macro_action_raises_with_cause(generate_actions, message):
    with pytest.raises(InputError, match=message):
        mmab_env.simulate(wrap_generator(generate_actions), means=MEANS, n_players=2, horizon=10, feedback="full")


@rule(state=record(timeout=int, leaks=int), notes=record(visits=int))
def advance_on_timeout(players, counts, state, arm_state):
    player = players[0]
    state.leaks += (
        player.collisions + player.draws + player.collided + counts[player.arm].collisions + counts[player.arm].draws
    )
    arm = player.arm + 1 if player.played else 0
    if arm == len(arm_state):
        hand_back(player)
    else:
        arm_state[arm].visits += 1
        hold_arm(player, arm, 50)
        stop_on_silence(player, state.timeout)


def test_compiled_policy_returns_its_state_and_observes_only_rewards():
    outcomes = []

    def generate_actions():
        outcomes.append((yield follow(advance_on_timeout, timeout=4)))
        outcomes.append((yield follow(advance_on_timeout, 6, notes=outcomes[0].notes, timeout=4)))
        yield stay(0)

    def occupy_last_arm():
        yield stay(2)

    team = [wrap_generator(generate_actions), wrap_generator(occupy_last_arm)]
    played = mmab_env.trace(team, **GAME | {"means": [0.0, 1.0, 1.0], "n_players": 2})
    runs = [(arm, len(list(group))) for arm, group in itertools.groupby(played.arms[:64, 0])]
    assert runs == [(0, 4), (1, 50), (2, 4), (0, 4), (1, 2)]
    assert (outcomes[0].rewards.tolist(), outcomes[0].stopped, outcomes[0].state["leaks"]) == ([0, 50, 0], True, 0)
    assert (outcomes[1].notes["visits"].tolist(), outcomes[1].stopped) == ([2, 2, 1], False)


def test_assignment_to_round_does_not_change_outcomes():
    lengths = []

    class RoundWriter(Protocol):
        def play(self):
            self.round += 1
            lengths.append((yield hold(0, 10)).rounds)
            yield stay(0)

    mmab_env.simulate(RoundWriter, means=[0.5], n_players=1, horizon=50)
    assert lengths == [10]
