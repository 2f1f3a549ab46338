import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import mmab_env
from mmab_env import InputError
from tests.agents.sample_agents import PARTNERS, CommittedProtocol, StickyAgent

ENV_ID = "mmab/MMAB-v0"
RANDOM_GAME = {"means": mmab_env.UniformMeans(4), "n_players": range(1, 5), "horizon": 25, "shuffle_arms": True}


def test_batch_game_equals_single_game_with_same_run_number():
    game = RANDOM_GAME | {"observation": "statistics", "feedback": "full"}
    actions = np.random.default_rng(0).integers(4, size=(25, 6, 4))
    batch = mmab_env.vector_env(6, **game)
    batch.reset(seed=5)
    steps = [batch.step(np.where(batch.mask, joint, -99)) for joint in actions]
    assert not batch.mask.all()
    for run, count in enumerate(batch.n_players):
        env = mmab_env.parallel_env(**game)
        env.reset(seed=5, options={"run": run})
        for joint, (observations, rewards, terminated, truncated, _) in zip(actions[:, run], steps, strict=True):
            single_observations, single_rewards, *_ = env.step(dict(zip(env.agents, joint, strict=False)))
            assert np.array_equal(observations[run, :count], list(single_observations.values()))
            assert rewards[run].tolist() == [*single_rewards.values(), *[0] * (4 - count)]
            assert not observations[run, count:].any()
            assert (terminated[run], truncated[run]) == (not env.agents, False)
        assert batch.regret[run] == env.regret


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([[0, 1], [2, 5]], r"actions\[1, 1\] must be .* from 0 to 4, not 5"),
        ([[0, 1], [-1, 0]], r"actions\[1, 0\]"),
        (np.full((2, 2), 2**63, np.uint64), r"actions\[0, 0\]"),
        ([[0, 1], [0.5, 0]], "actions must be integers"),
        ([0, 1], r"shape \(2, 2\)"),
        ([[0, 1], [0]], r"shape \(2, 2\)"),
    ],
)
def test_invalid_action_batch_changes_no_game(actions, message):
    env = mmab_env.vector_env(2, horizon=1, shuffle_arms=False)
    env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(actions)
    assert env.step(np.array([[0, 1], [1, 0]], np.int8).T)[2].all()
    assert not env.regret.any()
    with pytest.raises(InputError, match="after the last round"):
        env.step([[0, 1], [1, 0]])


def test_vector_env_can_be_pickled_during_game():
    env, actions = mmab_env.vector_env(3, **RANDOM_GAME, observation="statistics"), np.tile(np.arange(4), (3, 1))
    env.reset(seed=0)
    env.step(actions)
    assert np.array_equal(pickle.loads(pickle.dumps(env)).step(actions)[0], env.step(actions)[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("game", [{}, RANDOM_GAME | {"partners": "sic-mmab-adapted", "observation": "statistics"}])
def test_gymnasium_checker_passes(game):
    check_env(gymnasium.make(ENV_ID, render_mode="rgb_array", **game).unwrapped)


@pytest.mark.parametrize("partner", ["rnd-selfish-klucb", "sic-mmab-adapted", "centralized-ts"])
def test_partners_act_as_in_simulate(partner):
    game = RANDOM_GAME | {"horizon": 300}
    expected = mmab_env.simulate([CommittedProtocol, *[partner] * 3], runs=6, seed=2, **game).final_regret
    single = gymnasium.make(ENV_ID, partners=partner, **game)
    batch = gymnasium.make_vec(ENV_ID, num_envs=3, partners=partner, split="evaluation", **game)
    single.reset(seed=2, options={"run": 1})
    batch.reset(seed=2)
    for _ in range(300):
        single_step, batch_step = single.step(0), batch.step(np.zeros(3, int))
        assert np.array_equal(single_step[0], batch_step[0][1])
        assert single_step[1:4] == tuple(part[1] for part in batch_step[1:4])
    assert single.unwrapped.regret == pytest.approx(expected[1])
    assert batch.final_regret == pytest.approx(expected[:3])
    for _ in range(301):
        batch.step(np.zeros(3, int))
    assert batch.final_regret == pytest.approx(expected[3:])


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_autoreset_modes(mode):
    env = gymnasium.make_vec(ENV_ID, num_envs=2, autoreset_mode=mode, means=[1.0], n_players=1, horizon=2)
    first, _ = env.reset(seed=0)
    assert first in env.observation_space
    env.step([0, 0])
    observations, rewards, terminated, _, infos = env.step([0, 0])
    assert (rewards.tolist(), terminated.tolist()) == ([1, 1], [True, True])
    assert np.array_equal(observations, first) == (mode is AutoresetMode.SAME_STEP)
    if mode is AutoresetMode.SAME_STEP:
        assert infos["final_obs"][1][env.layout.elapsed] == 1
    elif mode is AutoresetMode.NEXT_STEP:
        observations, rewards, terminated, _, _ = env.step([0, 0])
        assert np.array_equal(observations, first)
        assert not rewards.any()
        assert not terminated.any()
    else:
        with pytest.raises(InputError, match="after the last round"):
            env.step([0, 0])


def test_invalid_action_does_not_advance_partners():
    def measure_regret(make_env, valid_action, invalid_action):
        env = make_env()
        env.reset(seed=0)
        for _ in range(30):
            if invalid_action is not None:
                with pytest.raises(InputError, match="action"):
                    env.step(invalid_action)
            env.step(valid_action)
        return np.sum(env.unwrapped.regret)

    for make_env, valid_action, invalid_action in [
        (lambda: gymnasium.make(ENV_ID, disable_env_checker=True), 1, 5),
        (lambda: gymnasium.make_vec(ENV_ID, num_envs=2), [1, 1], [1, -1]),
    ]:
        assert measure_regret(make_env, valid_action, invalid_action) == measure_regret(make_env, valid_action, None)


def test_env_with_protocol_can_be_copied_only_before_first_round():
    env = gymnasium.make(ENV_ID, partners="sic-mmab-adapted").unwrapped
    env.reset(seed=0)
    duplicate = pickle.loads(pickle.dumps(env))
    assert [duplicate.step(0)[1] for _ in range(200)] == [env.step(0)[1] for _ in range(200)]
    with pytest.raises(TypeError, match="in the middle of a game"):
        copy.deepcopy(env)


def test_async_vector_env_steps():
    env = gymnasium.make_vec(ENV_ID, num_envs=2, vectorization_mode="async", means=[1.0], n_players=1)
    env.reset(seed=0)
    assert env.step([0, 0])[1].tolist() == [1, 1]
    env.close()


@pytest.mark.filterwarnings("ignore")
def test_torchrl_gym_wrapper_counts_episodes():
    from torchrl.envs import GymWrapper

    env = gymnasium.make_vec(ENV_ID, 3, autoreset_mode=AutoresetMode.SAME_STEP, horizon=7)
    rollout = GymWrapper(env, categorical_action_encoding=True).rollout(17, break_when_any_done=False)
    assert rollout["next", "done"].sum() == 3 * (17 // 7)


def test_seed_list_gives_each_index_the_games_of_its_seed():
    batch, single = gymnasium.make_vec(ENV_ID, 2, **RANDOM_GAME), gymnasium.make(ENV_ID, **RANDOM_GAME).unwrapped
    for seeds, seed in ([7, 3], 3), (None, None):
        batch.reset(seed=seeds)
        single.reset(seed=seed)
        assert np.array_equal(batch.means[1], single.means)
    with pytest.raises(InputError, match="a list of 2"):
        batch.reset(seed=[1, 2, 3])


def test_reset_mask_restarts_only_selected_games():
    env = gymnasium.make_vec(ENV_ID, 2, **RANDOM_GAME)
    env.reset(seed=0)
    env.step([0, 0])
    observations, _ = env.reset(options={"reset_mask": np.array([True, False])})
    assert observations[:, env.layout.elapsed] == pytest.approx([0, 1 / 25])


@pytest.mark.parametrize("partner", PARTNERS.values(), ids=PARTNERS)
def test_vector_env_with_partners_and_make_team_matches_simulate_across_autoresets(partner):
    game, team = RANDOM_GAME | {"n_players": range(2, 5)}, ["rnd-selfish-klucb", partner, partner, StickyAgent]
    expected = mmab_env.simulate(team, runs=9, seed=4, **game).final_regret
    options = {"autoreset": True, "split": "evaluation", "regret_info": True}
    env = mmab_env.vector_env(3, team=["learner", partner, partner, "learner"], **options, **game)
    observations, _ = env.reset(seed=4)
    learners, regrets = mmab_env.make_team([team[0], team[3]], env), []
    for _ in range(3 * 25):
        observations, *_, info = env.step(learners.act(observations))
        regrets += list(info.get("regret", []))
    assert regrets == pytest.approx(expected)


def test_autoreset_reports_final_observation_and_state():
    game = RANDOM_GAME | {"horizon": 2, "split": "training"}
    automatic, manual = mmab_env.vector_env(3, autoreset=True, **game), mmab_env.vector_env(3, **game)
    automatic.reset(seed=0), manual.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(2, 3, 4)):
        observations, _, terminated, _, info = automatic.step(actions)
        final_observations = manual.step(actions)[0]
    assert terminated.all()
    assert info["_final_obs"].all()
    assert np.array_equal(info["final_obs"], final_observations)
    assert np.array_equal(info["final_state"], manual.state())
    assert np.array_equal(observations, manual.reset()[0])


def test_state_equals_state_of_parallel_env():
    game = {"n_players": 3, "team": ["learner", "random", "learner"]}
    batch, single = mmab_env.vector_env(2, **game), mmab_env.parallel_env(**game)
    batch.reset(seed=0), single.reset(seed=0, options={"run": 1})
    batch.step([[0, 1], [2, 2]]), single.step({"player_0": 2, "player_2": 2})
    assert np.array_equal(batch.state()[1], single.state())
    assert batch.state()[1] in batch.single_state_space


def test_games_with_drawn_horizons_end_separately_and_are_reported_once():
    env = mmab_env.vector_env(20, means=[1.0, 0.5], n_players=1, horizon=range(1, 6), regret_info=True)
    env.reset(seed=0)
    horizons = env.games.state["horizon"].copy()
    steps = [env.step(np.ones((20, 1), int)) for _ in range(horizons.max())]
    assert len(set(horizons)) > 2
    assert np.array_equal(np.argmax([step[2] for step in steps], axis=0) + 1, horizons)
    assert np.array_equal(sum(step[4].get("regret", 0) for step in steps), 0.5 * horizons)


def test_training_rewards_match_their_definitions():
    game = {"means": [1, 1, 0.5, 0], "n_players": 6, "horizon": 40}
    totals = {}
    for reward in "own", "team", "expected", "normalized":
        env = mmab_env.vector_env(1, reward=reward, **game)
        env.reset(seed=0)
        totals[reward] = sum(env.step([[0, 1, 1, 2, 2, 2]])[1][0].astype(float) for _ in range(40))
    scale = 0.08 * 6**1.1 * 4**0.7 * np.log(41) ** 2
    assert totals["own"].tolist() == [40, 0, 0, 0, 0, 0]
    assert totals["team"] == pytest.approx([40 / 6] * 6)
    assert totals["expected"] == pytest.approx(40 * (np.array([1, -0.5, -0.5, 0, 0, 0]) - 2.5 / 6))
    assert totals["normalized"] == pytest.approx([-10 * np.log1p(60 / (10 * scale))] * 6)
