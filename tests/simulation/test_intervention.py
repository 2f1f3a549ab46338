import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmab_env
from mmab_env import InputError, intervene, trace
from mmab_env.engine import BatchPolicy, Phase, Protocol, hold, stay
from mmab_env.reporting import compute_mean_interval
from mmab_env.simulation import intervention

GAME = {"means": [0.9, 0.7, 0.6, 0.4], "n_players": 3, "horizon": 60, "shuffle_arms": True}
BIT_GAME = {"means": [1.0, 1.0, 0.25], "n_players": 2, "horizon": 100, "shuffle_arms": False}


class OneBit(Protocol):
    """Player 0 collides with player 1 in round 1, which tells it to keep arm 1 instead of moving to arm 2."""

    seat: int

    def play(self):
        outcome = yield hold(1, 1, phase=Phase.COMMUNICATE)
        yield stay(0 if self.seat == 0 else 1 + outcome.reward)


class WinStay(BatchPolicy):
    def probabilities(self, observations, first):
        return 0.05 + observations[:, : self.n_arms] * observations[:, [self.n_arms + 1]]


class HoldWinStay(WinStay):
    action = "hold"


class ShiftOnCollision:
    feedback = "collision"

    def __init__(self, n_arms, seed):
        self.n_arms, self.rng, self.arm = n_arms, np.random.default_rng(seed), 0

    def act(self, observation):
        if observation[self.n_arms + 2]:
            self.arm = int(self.rng.integers(self.n_arms))
        return self.arm


def replay_in_environment(team, run, mode, pulls):
    """Return the actions and the regret of a run in which the observations after `pulls` are edited."""
    env = mmab_env.parallel_env(feedback="full", **GAME)
    observations, _ = env.reset(seed=0, options={"run": run})
    agents, layout, history = mmab_env.make_team(team, env), env.layout, []
    for round_number in range(1, GAME["horizon"] + 1):
        actions = {name: agent.act(observations[name]) for name, agent in agents.items()}
        history.append(list(actions.values()))
        observations = env.step(actions)[0]
        for player, observation in enumerate(observations.values()):
            if (round_number, player) in pulls:
                observation[layout.reward] = observation[layout.draw] * (mode == "hide")
                observation[layout.collided] = mode == "force"
    return np.array(history), env.regret


@pytest.mark.parametrize("team", ["rnd-selfish-klucb", "mctopm", "sic-mmab", WinStay, HoldWinStay, ShiftOnCollision])
@settings(max_examples=6)
@given(
    mode=st.sampled_from(["force", "hide"]),
    rounds=st.sets(st.integers(1, 25), min_size=3),
    players=st.sets(st.integers(0, 2), min_size=1),
)
def test_effects_equal_those_of_edited_observations(team, mode, rounds, players):
    result = intervene(team, collisions=mode, rounds=[*rounds], players=[*players], runs=2, feedback="full", **GAME)
    control_rounds = set()
    for round_number in sorted(rounds):
        control_rounds.add(min(set(range(round_number, 61)) - rounds - control_rounds))
    for run in range(2):
        reference_actions, reference_regret = replay_in_environment(team, run, mode, set())
        for effect, effect_rounds in ((result.treatment, rounds), (result.control, control_rounds)):
            actions, regret = replay_in_environment(team, run, mode, set(itertools.product(effect_rounds, players)))
            changed = actions != reference_actions
            np.testing.assert_array_equal(effect.changed_actions[run], changed.cumsum(axis=0)[result.checkpoints - 1])
            assert (effect.first_changed_round[run] == (changed.argmax(axis=0) + 1) * changed.any(axis=0)).all()
            assert effect.changed_final_arms[run] == (sorted(actions[-1]) != sorted(reference_actions[-1]))
            assert effect.regret_change[run] == pytest.approx(regret - reference_regret, abs=1e-9)


def test_hidden_bit_changes_only_the_receiver():
    result = intervene(OneBit, collisions="hide", phase=Phase.COMMUNICATE, **BIT_GAME)
    assert result.treatment.altered_pulls.tolist() == [[1, 1]]
    assert result.treatment.first_changed_round.tolist() == [[0, 2]]
    assert result.treatment.changed_actions[:, -1].tolist() == [[0, 99]]
    assert result.treatment.changed_final_arms.all()
    assert not result.control.changed_actions.any()
    assert result.excess_regret.tolist() == [99 * 0.75]


def test_altered_pulls_count_only_observable_differences():
    game = GAME | {"feedback": "collision"}
    unchanged = trace("random", **game)
    result = intervene("random", collisions="force", **game)
    np.testing.assert_array_equal(result.treatment.altered_pulls[0], unchanged.rewards.sum(axis=0))
    assert not result.treatment.regret_change_curves.any()


def test_idle_and_absent_players_are_not_altered():
    game = {"means": [1.0], "n_players": range(1, 4), "horizon": 10, "allow_idle": True}
    result = intervene("oracle", collisions="force", rounds=[1, 2], runs=10, **game)
    assert result.treatment.altered_pulls.tolist() == [[2, 0, 0]] * 10
    assert result.matched.all()


@pytest.mark.parametrize("team", ["rnd-selfish-klucb", WinStay])
@pytest.mark.parametrize(
    "variant",
    [
        {"means": mmab_env.PlayerMeans([[0.9, 0.2, 0.5], [0.8, 0.7, 0.1]]), "n_players": 2},
        {"means": mmab_env.PiecewiseMeans([(0, [0.9, 0.2, 0.5]), (14, [0.1, 0.7, 0.8])])},
        {"n_players": mmab_env.PlayerSchedule([(3, 50), (25, 60)])},
        {"n_players": mmab_env.PoissonArrivals(0.3, 15, 3)},
    ],
)
def test_variants_replay_the_runs_of_trace(team, variant):
    game = GAME | variant
    result = intervene(team, collisions="force", rounds=[30], runs=8, **game)
    expected = [trace(team, run=run, **game).rewards[29] for run in range(8)]
    assert np.any(expected)
    np.testing.assert_array_equal(result.treatment.altered_pulls, expected)
    assert not result.treatment.changed_actions[:, result.checkpoints <= 30].any()


def test_centralized_agent_receives_the_altered_feedback():
    result = intervene("centralized-klucb", collisions="force", rounds=range(1, 20), players=[1], runs=3, **GAME)
    assert result.treatment.changed_actions[:, -1].any(axis=1).all()


@pytest.mark.parametrize(("first_round", "matched"), [(97, True), (98, False)])
def test_excess_regret_is_nan_without_rounds_for_the_control(first_round, matched):
    result = intervene(OneBit, collisions="force", rounds=[first_round, first_round + 1], **BIT_GAME)
    assert result.matched.tolist() == np.isfinite(result.excess_regret).tolist() == [matched]


def test_chunk_and_batch_sizes_change_nothing(monkeypatch):
    amounts, keywords = [], GAME | {"collisions": "force", "rounds": range(30, 45), "runs": 5}
    expected = intervene(WinStay, **keywords)
    monkeypatch.setattr(intervention, "MAX_CHUNK_PULLS", 12)
    monkeypatch.setattr(intervention, "compute_batch_size", lambda settings: 2)
    result = intervene(WinStay, progress=amounts.append, **keywords)
    assert expected.control.changed_actions.any()
    np.testing.assert_equal(vars(result.treatment), vars(expected.treatment))
    np.testing.assert_equal(vars(result.control), vars(expected.control))
    assert sum(amounts) == pytest.approx(5)


@pytest.mark.parametrize("agent", ["ec-sic", "huang"])
def test_hiding_labeled_messages_has_excess_regret(agent):
    game = {"means": [0.9, 0.8, 0.6, 0.5, 0.4], "n_players": 2, "horizon": 10**5}
    result = intervene(agent, collisions="hide", phase=Phase.COMMUNICATE, runs=20, **game)
    mean, margin = compute_mean_interval(result.excess_regret)
    # Three margins are about six standard errors.
    assert mean > 3 * margin > 0


def test_agent_that_ignores_its_seed_raises():
    call_numbers = itertools.count()

    class SharedCounter:
        def act(self, observation):
            return next(call_numbers) % 4

    with pytest.raises(InputError, match="differ in round 1, before any feedback was altered"):
        intervene(SharedCounter, collisions="force", rounds=[10], **GAME)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"collisions": "add"}, "collisions must be one of 'force', 'hide'"),
        ({"rounds": [0]}, "rounds must be"),
        ({"rounds": [61]}, "rounds must be"),
        ({"rounds": []}, "rounds must be"),
        ({"players": [3]}, "players must be"),
        ({"players": [-1]}, "players must be"),
        ({"players": []}, "players must be"),
        ({"players": [True, False, True]}, "players must be"),
        ({"phase": "communicate"}, "phase must be"),
        ({"phase": Phase.COMMUNICATE}, "selects no pull of random"),
        ({"runs": 10**9}, "above the limit"),
    ],
)
def test_invalid_argument_raises(keywords, message):
    with pytest.raises(InputError, match=message):
        intervene("random", **GAME | {"collisions": "force"} | keywords)
