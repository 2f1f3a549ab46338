import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pettingzoo
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo.test import api_test, max_cycles_test, parallel_api_test, parallel_seed_test, render_test, seed_test
from pettingzoo.test.state_test import state_test
from scipy.stats import chisquare

from mmab_env import (
    CodeAgent,
    InputError,
    PiecewiseMeans,
    PlayerMeans,
    channel,
    communication_env,
    communication_vector_env,
    evaluate_code,
    vector_env,
)
from mmab_env.envs.communication_env import communication_aec_env

MEANS = [0.7, 0.5, 0.2]
PLAYERS = ["player_0", "player_1"]
# A normal variate exceeds this many standard errors with probability 6e-7.
MAX_DEVIATIONS = 5


def play_actions(envs, actions):
    """Return the observations and rewards of each step of `actions`, which is indexed by step, game and player."""
    return [np.array(column) for column in zip(*(envs.step(row)[:2] for row in actions), strict=True)]


def play_episode(env, actions):
    return [env.step(dict(zip(PLAYERS, row, strict=True))) for row in actions]


def draw_messages(envs, *arguments):
    envs.reset(*arguments)
    return envs.messages


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"two_way": False, "regret_price": 0.1, "bits": 1},
        {"means": PiecewiseMeans([(0, PlayerMeans([MEANS, MEANS[::-1]])), (5, MEANS)])},
    ],
)
def test_passes_pettingzoo_tests(keywords):
    parallel_api_test(communication_env(**keywords))
    api_test(communication_aec_env(**keywords))
    parallel_seed_test(lambda: communication_env(**keywords))
    seed_test(lambda: communication_aec_env(**keywords))
    state_test(communication_aec_env(**keywords), communication_env(**keywords))
    max_cycles_test(SimpleNamespace(env=communication_aec_env, parallel_env=communication_env))
    render_test(communication_aec_env)


@pytest.mark.parametrize("kind", ["parallel", "aec"])
def test_is_registered(kind):
    env = pettingzoo.make(kind, "mmab/Communication-v0", length=5)
    assert env.unwrapped.layout == communication_env(length=5).layout


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    means=st.lists(st.sampled_from([0.0, 0.3, 1.0]), min_size=1, max_size=5),
    bits=st.sampled_from([1, 2, 60]),
    length=st.integers(1, 6),
    two_way=st.booleans(),
    price=st.sampled_from([0.0, 0.25]),
    seed=st.integers(0, 1000),
)
def test_rounds_equal_the_bandit_game_and_guesses_are_scored(means, bits, length, two_way, price, seed):
    envs = communication_vector_env(8, means=means, bits=bits, length=length, two_way=two_way, regret_price=price)
    bandit = vector_env(8, means=means, n_players=2, horizon=length)
    layout, messages = envs.layout, draw_messages(envs, seed)
    bandit.reset(seed)
    rng = np.random.default_rng(seed)
    actions = rng.integers(layout.n_actions, size=(length + 1, 8, 2))
    is_wrong = rng.random((8, 2)) < 0.5
    actions[-1] = messages[:, ::-1] ^ is_wrong
    arms = actions[:-1] % len(means)

    observations, rewards = play_actions(envs, actions)

    last = observations[-1]
    np.testing.assert_array_equal(last[..., layout.rewards], play_actions(bandit, arms)[1].transpose(1, 2, 0))
    np.testing.assert_array_equal(last[..., layout.arms], np.eye(len(means))[arms.transpose(1, 2, 0)].reshape(8, 2, -1))
    np.testing.assert_array_equal(observations[:, 0, 0, layout.step], np.eye(length + 1, k=1))
    np.testing.assert_array_equal(layout.decode_messages(last), messages)
    expected_errors = is_wrong if two_way else is_wrong[:, 1:]
    np.testing.assert_array_equal(envs.errors, expected_errors)
    expected_rewards = 1 - expected_errors.mean(axis=1) - price * bandit.regret
    np.testing.assert_allclose(rewards[-1].T, [expected_rewards] * 2, atol=1e-6)
    assert not rewards[:-1].any()
    assert two_way or not messages[:, 1].any()


@pytest.mark.parametrize("observer", [0, 1])
def test_only_collisions_reveal_the_other_player(observer):
    """The other player's message and its arms, and so the regret, differ between two copies of an exchange."""

    def record_outputs(other_message, other_arm):
        env = communication_env(means=[1.0, 0.5, 0.2], length=4, regret_price=1.0)
        start_runs = env.games.start_runs

        def start_with_message(*arguments):
            start_runs(*arguments)
            env.games.player_seeds[0, 1 - observer] = other_message << 59

        env.games.start_runs = start_with_message
        outputs = [env.reset(seed=3), *play_episode(env, [np.roll([0, other_arm], observer)] * 4)]
        assert env.messages[1 - observer] == other_message
        assert outputs[-1][0][PLAYERS[observer]].base is None
        return repr([[values[PLAYERS[observer]] for values in output] for output in outputs])

    assert record_outputs(5, 1) == record_outputs(10, 2)
    assert record_outputs(5, 1) != record_outputs(5, 0)


def test_messages_are_uniform_and_independent_of_each_other_and_of_the_draws():
    envs = communication_vector_env(20_000, means=[0.5, 0.5], bits=2, length=2)
    messages = draw_messages(envs, 0)
    observations, _ = play_actions(envs, np.broadcast_to([0, 1], (2, 20_000, 2)))
    draws = observations[-1][..., envs.layout.rewards].reshape(-1, 4).astype(int)
    cells = np.ravel_multi_index([*messages.T, *draws.T], (4, 4, 2, 2, 2, 2))
    assert chisquare(np.bincount(cells, minlength=256)).pvalue > 1e-6


def test_seeds_and_splits():
    def make_batch(**keywords):
        return communication_vector_env(4, bits=60, **keywords)

    envs = make_batch()
    first, second = draw_messages(envs, 0), draw_messages(envs)
    np.testing.assert_array_equal(draw_messages(envs, 0), first)
    np.testing.assert_array_equal(draw_messages(make_batch(autoreset=True), 0, {"run": 4}), second)
    single = communication_env(bits=60)
    np.testing.assert_array_equal([draw_messages(single, 0), draw_messages(single)], first[:2])
    training = draw_messages(make_batch(split="training"), 0)
    np.testing.assert_array_equal(draw_messages(make_batch(autoreset=True), 0), training)
    unseeded = make_batch()
    unseeded.reset()
    unseeded_copies = [draw_messages(copy.deepcopy(unseeded)) for _ in range(2)]
    distinct = np.array([first, second, training, draw_messages(envs, 1), *unseeded_copies])
    assert len(np.unique(distinct)) == distinct.size


def test_autoreset_starts_the_next_runs_in_the_step_of_the_guesses():
    envs = communication_vector_env(3, bits=60, length=1, autoreset=True)
    messages = draw_messages(envs, 0)
    assert not envs.step(np.zeros((3, 2), int))[2].any()
    observations, rewards, terminations, truncations, info = envs.step(messages[:, ::-1])
    assert (rewards.min(), terminations.all(), truncations.any(), envs.errors.any()) == (1, True, False, False)
    np.testing.assert_array_equal(envs.layout.decode_messages(info["final_obs"]), messages)
    expected = draw_messages(communication_vector_env(6, bits=60, split="training"), 0)[3:]
    np.testing.assert_array_equal(envs.layout.decode_messages(observations), expected)


def test_a_pickled_environment_continues_its_exchange():
    env = communication_env()
    env.reset(seed=1)
    play_episode(env, [[0, 1]] * 5)
    restored = pickle.loads(pickle.dumps(env))
    assert repr(play_episode(restored, [[1, 0]] * 8)) == repr(play_episode(env, [[1, 0]] * 8))
    assert restored.agents == []


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"bits": 0}, "bits must be an integer from 1 to 60, not 0"),
        ({"length": 10**9}, "length must be an integer from 1 to 10,000"),
        ({"two_way": "no"}, "two_way must be True or False"),
        ({"regret_price": -1}, "regret_price must be a finite number"),
        ({"means": [0.5, 2]}, r"means\[1\]"),
        ({"lenght": 3}, "did you mean 'length'"),
        ({"max_cycles": 0}, "max_cycles must be"),
    ],
)
def test_invalid_settings_raise(keywords, message):
    with pytest.raises(InputError, match=message):
        communication_env(**keywords)


def test_invalid_calls_raise_and_change_nothing():
    env, envs = communication_env(length=1), communication_vector_env(2)
    with pytest.raises(InputError, match="call reset"):
        play_episode(env, [[0, 0]])
    with pytest.raises(InputError, match="cannot set bits"):
        env.reset(options={"bits": 2})
    env.reset(seed=0)
    envs.reset(seed=0)
    with pytest.raises(InputError, match="all exchanges start together"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    states = env.state(), envs.state()
    for action in (16, -1, 0.5):
        with pytest.raises(InputError, match="player_1 must be an integer from 0 to 15"):
            play_episode(env, [[0, action]])
        with pytest.raises(InputError, match="actions"):
            envs.step([[0, 0], [0, action]])
    with pytest.raises(InputError, match="keys player_0 and player_1"):
        env.step({"player_0": 0})
    with pytest.raises(InputError, match="finished exchange"):
        _ = env.errors
    for name in ("length", "horizon", "regret_price"):
        with pytest.raises(AttributeError, match="build a new environment"):
            setattr(env, name, 3)
    np.testing.assert_equal((env.state(), envs.state()), states)
    play_episode(env, [[0, 0]] * 2)
    with pytest.raises(InputError, match="after the guess"):
        play_episode(env, [[0, 0]])
    with pytest.raises(InputError, match="above the limit"):
        communication_vector_env(10**5, length=10**4)


@pytest.mark.parametrize("name", channel.TWO_WAY_CODES)
def test_two_way_codes_agree_with_link_experiment(name):
    code, exchanges = channel.two_way_code(name, 3, MEANS, error=0.3), 20_000
    result, link = (
        evaluate_code(code, MEANS, exchanges=exchanges),
        channel.link_experiment(code, MEANS, exchanges=exchanges),
    )
    # The mean of two indicators has at most the variance of one.
    standard_error = np.sqrt(2 * link.error_rate * (1 - link.error_rate) / exchanges)
    assert link.error_rate > MAX_DEVIATIONS * standard_error
    assert result.error_rate == pytest.approx(link.error_rate, abs=MAX_DEVIATIONS * standard_error)
    assert result.error_interval[0] < result.error_rate < result.error_interval[1]


@pytest.mark.parametrize("length", [8, 11])
def test_one_way_repetition_has_its_exact_error_and_regret(length):
    code, exchanges = channel.one_way_code("repetition", 4, 0.7, error=1, block=2), 30_000
    result = evaluate_code(code, MEANS, length=length, exchanges=exchanges)
    expected = 1 - (1 - 0.3**2 / 2) ** 4
    assert result.error_rate == pytest.approx(expected, abs=MAX_DEVIATIONS * np.sqrt(expected / exchanges))
    # Half of the rounds collide, at a regret of 1.2, so the standard deviation is at most 0.6 per round.
    assert result.regret == pytest.approx(0.6 * length, abs=MAX_DEVIATIONS * 0.6 * length / np.sqrt(exchanges))


def test_code_agent_rejects_misuse():
    envs = communication_vector_env(2, length=8)
    layout, observations = envs.layout, envs.reset(seed=0)[0]
    one_way, two_way = channel.one_way_code("repetition", 4, 1, 0.1), channel.two_way_code("repetition", 4, [1, 1])
    for arguments, message in [
        (("repetition", layout), "code must be a TwoWayCode"),
        ((one_way, layout, MEANS), "needs two_way=False"),
        ((one_way, communication_env(two_way=False).layout), "means must be"),
        ((two_way, communication_env(length=7).layout), "length of at most 7"),
        ((two_way, communication_env(bits=3).layout), "needs bits=3"),
    ]:
        with pytest.raises(InputError, match=message):
            CodeAgent(*arguments)
    agent = CodeAgent(two_way, layout)
    with pytest.raises(InputError, match="one player"):
        agent.act(observations)
    with pytest.raises(InputError, match="must have shape"):
        agent.act(observations[:, 0, 1:])
    observations = envs.step(np.stack([agent.act(observations[:, player]) for player in (0, 1)], axis=1))[0]
    agent.act(observations[:, 0])
    with pytest.raises(InputError, match="each player needs its own agent"):
        agent.act(observations[:, 1])
