"""Every environment plays the game variants as `simulate` does."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

import mmab_env
from mmab_env import PiecewiseMeans, PlayerSchedule, make_team, simulate, trace
from mmab_env.engine import Protocol, stay
from mmab_env.training import TrainingEnv
from tests.variants.games import HORIZON, SCHEDULE, TEAMS, VARIANTS, HoldPolicy, RecurrentPolicy, Wanderer, random_games

each_variant = pytest.mark.parametrize("game", VARIANTS.values(), ids=VARIANTS)
each_team = pytest.mark.parametrize("team", TEAMS.values(), ids=TEAMS)
RUN = {"seed": 3, "options": {"run": 1}}


class StayOnArmZero(Protocol):
    def play(self):
        yield stay(0)


def assert_parallel_env_replays_trace(team, game):
    expected, env = trace(team, seed=3, run=1, **game), mmab_env.parallel_env(**game)
    observations, _ = env.reset(**RUN)
    agents, step_count = make_team(team, env), 0
    while env.agents:
        round_index, present = env.round, expected.present[env.round]
        actions = {name: agents[name].act(observations[name]) for name in env.agents}
        observations, rewards, *_ = env.step(actions)
        assert list(actions.values()) == expected.arms[round_index, present].tolist()
        assert [rewards[name] for name in actions] == expected.rewards[round_index, present].tolist()
        step_count += 1
    assert step_count == expected.present.any(axis=1).sum()
    assert (env.round, env.regret) == (game["horizon"], pytest.approx(expected.regret[-1]))


@each_variant
@each_team
def test_parallel_env_replays_simulate(team, game):
    assert_parallel_env_replays_trace(team, game)


@settings(max_examples=25)
@given(random_games())
def test_parallel_env_replays_simulate_in_random_games(game):
    assert_parallel_env_replays_trace(TEAMS["population"], game)


@each_variant
@each_team
def test_vector_env_replays_simulate(team, game):
    envs = mmab_env.vector_env(4, **game)
    observations, _ = envs.reset(seed=3)
    agents = make_team(team, envs)
    for _ in range(HORIZON):
        was_present = envs.mask
        observations, rewards, terminated, *_ = envs.step(agents.act(observations))
        assert not rewards[~was_present].any()
    assert terminated.all()
    assert envs.regret == pytest.approx(simulate(team, runs=4, seed=3, **game).final_regret)


@each_variant
@pytest.mark.parametrize("partners", [[], [RecurrentPolicy], [Wanderer, HoldPolicy]])
@pytest.mark.parametrize(("action", "agent"), [("round", Wanderer), ("hold", HoldPolicy)])
def test_aec_env_replays_simulate(action, agent, partners, game):
    learner_count = 3 - len(partners)
    expected = trace([*partners, *[agent] * learner_count], seed=3, run=1, **game)
    env = mmab_env.env(team=[*partners, *["learner"] * learner_count], action=action, **game)
    env.reset(**RUN)
    agents, total_reward, finished_names = make_team(agent, env), 0, []
    for name in env.agent_iter():
        observation, reward, terminated, truncated, _ = env.last()
        assert name not in finished_names
        finished_names += [name] * (terminated or truncated)
        total_reward += reward
        env.step(None if terminated or truncated else agents[name].act(observation))
    assert total_reward == expected.rewards[:, len(partners) :].sum() > 0
    assert env.regret == pytest.approx(expected.regret[-1])


@pytest.mark.filterwarnings("error", "ignore:No agents present but not all possible_agents")
@each_variant
def test_library_checks_pass(game):
    game = game | {"horizon": 115}
    parallel_api_test(mmab_env.parallel_env(**game))
    parallel_seed_test(lambda: mmab_env.parallel_env(**game))
    api_test(parallel_to_aec(mmab_env.parallel_env(**game)))
    for action in "round", "hold":
        api_test(mmab_env.env(action=action, **game))
        check_env(gymnasium.make("mmab/MMAB-v0", action=action, render_mode="rgb_array", **game).unwrapped)


@each_variant
@pytest.mark.parametrize("action", ["round", "hold"])
def test_gymnasium_episode_is_the_stay_of_player_zero(action, game):
    traces = [trace([StayOnArmZero, Wanderer, RecurrentPolicy], seed=3, run=run, **game) for run in range(3)]
    envs = gymnasium.make_vec(
        "mmab/MMAB-v0", 3, partners=[Wanderer, RecurrentPolicy], action=action, split="evaluation", **game
    )
    envs.reset(seed=3)
    returns, endings = np.zeros(3), {}
    while len(endings) < 3:
        _, rewards, terminated, truncated, _ = envs.step(np.zeros(3, int))
        returns += rewards
        for index in np.flatnonzero(terminated | truncated):
            endings.setdefault(index, (returns[index], envs.final_regret[index], terminated[index]))
    for index, expected in enumerate(traces):
        present = np.append(expected.present[:, 0], False)
        stop_round = np.flatnonzero(present[:-1] & ~present[1:])[0] + 1
        reward, regret = expected.rewards[:stop_round, 0].sum(), expected.regret[stop_round - 1]
        assert endings[index] == (reward, pytest.approx(regret), stop_round == HORIZON)


@each_variant
@pytest.mark.parametrize("action", ["round", "hold"])
def test_training_env_replays_simulate(action, game):
    env = TrainingEnv(1, action=action, privileged=action == "hold", split="evaluation", **game)
    env.seed(3)
    env.reset()
    while not (totals := env.pop_regret_totals())[1]:
        observations, *_ = env.step(np.zeros(env.num_envs, int))
        assert all(observation in env.observation_space for observation in observations)
    assert totals[0] == pytest.approx(simulate(StayOnArmZero, seed=3, **game).final_regret[0])


def test_training_env_has_one_episode_for_each_player():
    env = TrainingEnv(1, reward="own", **VARIANTS["schedule"] | {"means": [1, 1, 1]})
    first_observation, episodes = None, []
    env.reset()
    for round_count in range(1, HORIZON):
        observations, _, dones, infos = env.step(np.arange(3))
        episodes += [(round_count, info["episode"], info["TimeLimit.truncated"]) for info in infos if "episode" in info]
        for player, (start_round, stop_round) in enumerate(SCHEDULE.intervals):
            assert dones[player] == (not start_round < round_count < stop_round)
            assert observations[player].any() == (start_round <= round_count < stop_round)
            if round_count == start_round:
                first_observation = observations[player] if first_observation is None else first_observation
                assert np.array_equal(observations[player], first_observation)
    stays = sorted((stop, stop - start) for start, stop in SCHEDULE.intervals)
    assert episodes == [(stop, {"r": length, "l": length}, True) for stop, length in stays]


@pytest.mark.parametrize("action", ["round", "hold"])
def test_observations_reveal_no_event_and_no_global_round(action):
    """Player 0 gets a reward in every round on arm 0, whatever happens on arm 1 and whenever it arrives."""

    def observe_first_turns(**game):
        team = ["learner", StayOnArmOne][: game["n_players"].max_players]
        env = mmab_env.env(team=team, action=action, horizon=500, observation="statistics", **game)
        env.reset(seed=0)
        turns = []
        for _ in env.agent_iter(20):
            observation, *rest = env.last()
            turns.append((observation.tolist(), rest))
            env.step(0)
        return turns

    class StayOnArmOne(Protocol):
        def play(self):
            yield stay(1)

    means = PiecewiseMeans([(0, [1, 0.2]), (105, [1, 0.9])])
    eventful = observe_first_turns(means=means, n_players=PlayerSchedule([(100, None), (103, 109)]))
    assert eventful == observe_first_turns(means=[1, 0.5], n_players=PlayerSchedule([(0, None)]))


def test_a_copy_in_the_middle_of_a_game_has_the_same_future():
    def play_to_end(env):
        names = []
        while env.agents:
            names.append(list(env.step({name: index for index, name in enumerate(env.agents)})[0]))
        return names, env.regret

    env = mmab_env.parallel_env(**VARIANTS["all with arrivals"])
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, 0))
    assert play_to_end(copy.deepcopy(env)) == play_to_end(env)


def test_occupancy_does_not_survive_a_reset_to_fewer_players():
    env = mmab_env.parallel_env(means=[1.0] * 4, n_players=range(1, 5), horizon=1)
    counts = []
    for run in range(12):
        env.reset(seed=2, options={"run": 0})
        counts.append(len(env.step(dict.fromkeys(env.agents, 0))[1]))
        env.reset(seed=2, options={"run": run})
        counts.append(env.n_players)
        assert all(env.step({name: arm for arm, name in enumerate(env.agents)})[1].values())
    assert min(counts) < counts[0] == 4
