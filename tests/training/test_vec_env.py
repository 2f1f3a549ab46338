import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor

import mmab_env
from mmab_env import InputError, UniformMeans
from mmab_env.training import ArmPolicy, RegretLogger, TrainingEnv

GAME = {"means": UniformMeans(4), "n_players": 3, "horizon": 12}


def start_env(seed=0, **keywords):
    env = TrainingEnv(**GAME | keywords)
    env.seed(seed)
    return env, env.reset()


@settings(max_examples=15)
@given(st.integers(0, 100), st.integers(1, 6), st.booleans())
def test_games_equal_vector_env_across_restarts(seed, horizon, reveal):
    game = GAME | {"horizon": horizon, "reveal_horizon": reveal}
    env, observations = start_env(seed, n_games=2, reward="own", regret_info=True, **game)
    reference = mmab_env.vector_env(2, split="training", shuffle_arms=True, observation="statistics", **game)
    rng = np.random.default_rng(seed)
    for episode in range(3):
        expected, _ = reference.reset(seed=None if episode else seed)
        for _ in range(horizon):
            np.testing.assert_array_equal(observations, expected.reshape(6, -1))
            actions = rng.integers(4, size=6)
            observations, rewards, dones, infos = env.step(actions)
            expected, expected_rewards, *_ = reference.step(actions.reshape(2, 3))
            np.testing.assert_array_equal(rewards, expected_rewards.ravel())
        assert dones.all()
        np.testing.assert_array_equal([info["terminal_observation"] for info in infos], expected.reshape(6, -1))
        assert {info["TimeLimit.truncated"] for info in infos} == {not reveal}
        assert [info["regret"] for info in infos] == np.repeat(reference.regret, 3).tolist()


def test_partners_act_as_in_simulate():
    team = ["rnd-selfish-klucb", "learner", "learned"]
    env, _ = start_env(n_games=2, team=team, horizon=50, split="evaluation", regret_info=True)
    regrets = [info["regret"] for _ in range(100) for info in env.step(np.array([1, 1]))[3] if info]

    class AlwaysArmOne:
        def act(self, observation):
            return 1

    result = mmab_env.simulate([team[0], AlwaysArmOne, team[2]], runs=4, seed=0, **GAME | {"horizon": 50})
    assert regrets == pytest.approx(result.final_regret)


def test_each_game_index_keeps_its_player_count_without_padding():
    env, _ = start_env(n_games=3, n_players=range(1, 4), team=["learner", "random", "learner"], horizon=2)
    assert env.game_indices.tolist() == [0, 1, 2, 2]
    for _ in range(3):
        observations, *_ = env.step(np.array([0, 1, 2, 3]))
    assert env.games.state["n_players"].tolist() == [1, 2, 3]
    assert observations[:, :4].argmax(1).tolist() == [0, 1, 2, 3]


def test_reward_type_changes_rewards_but_not_observations():
    game = {"n_games": 1, "means": [1, 1, 0.5, 0], "n_players": 6, "shuffle_arms": False}
    steps = {
        reward: start_env(reward=reward, **game)[0].step(np.array([0, 1, 1, 2, 2, 2]))
        for reward in ("own", "team", "expected")
    }
    assert steps["own"][1].tolist() == [1, 0, 0, 0, 0, 0]
    assert steps["team"][1] == pytest.approx([1 / 6] * 6)
    assert steps["expected"][1] == pytest.approx(np.array([1, -0.5, -0.5, 0, 0, 0]) - 2.5 / 6)
    for observations, _, _, infos in steps.values():
        np.testing.assert_array_equal(observations, steps["own"][0])
        assert not any(infos)


def test_staggered_first_games_are_truncated_and_not_counted():
    env, _ = start_env(n_games=3, n_players=1, stagger=True)
    endings = []
    for step in range(1, 17):
        _, _, dones, infos = env.step(np.zeros(3, int))
        endings += [(step, infos[row]["TimeLimit.truncated"], "episode" in infos[row]) for row in dones.nonzero()[0]]
    assert endings == [(4, True, False), (8, True, False), (12, False, True), (16, False, True)]
    assert env.pop_regret_totals()[1] == 2


def test_training_is_reproducible_and_logs_regret(tmp_path):
    def train_model(seed):
        env = VecMonitor(TrainingEnv(4, ["learner", "learner", "rnd-selfish-klucb"], **GAME))
        model, regret = PPO(ArmPolicy, env, n_steps=16, n_epochs=1, seed=seed), RegretLogger()
        model.set_logger(configure(str(tmp_path), ["csv"]))
        model.learn(256, callback=regret).logger.close()
        return torch.nn.utils.parameters_to_vector(model.policy.parameters()), regret.curve

    (first, _), (other, _), (again, curve) = train_model(0), train_model(1), train_model(0)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    logged = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)["rolloutep_regret_mean"]
    assert logged.tolist() == pytest.approx([mean for _, mean in curve])
    assert logged.min() > 0


def test_adjacent_seeds_share_no_game():
    means = np.concatenate([start_env(seed, n_games=8)[0].games.means for seed in (0, 1)])
    assert len(np.unique(means, axis=0)) == 16


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"reward": "mine"}, "reward must be one of"),
        ({"team": "random"}, "a list with a 'learner'"),
        ({"team": ["random", "random", "learner"], "n_players": range(2, 4)}, "among its first 2"),
        ({"team": ["learner"]}, "list of 3"),
        ({"n_games": 1, "n_players": range(1, 4)}, "n_games"),
        ({"n_player": 2}, "unknown setting"),
        ({"action": "skip"}, "action must be one of"),
        ({"privileged": True}, "needs action='hold'"),
        ({"action": "hold", "reward": "own"}, "several learners"),
        ({"action": "hold", "reward": "team"}, "needs action='round'"),
    ],
)
def test_invalid_arguments_raise(keywords, message):
    with pytest.raises(InputError, match=message):
        TrainingEnv(**GAME | keywords)


@pytest.mark.parametrize("actions", [[0, 1, 4], [0, -1, 2], [0, 1], [0.5, 1, 2]])
@pytest.mark.parametrize("partners", [0, 1])
def test_invalid_actions_change_no_game(actions, partners):
    env, _ = start_env(n_games=1, n_players=3 + partners, team=["learner"] * 3 + ["random"] * partners)
    with pytest.raises(InputError, match="actions"):
        env.step(np.array(actions))
    assert env.games.state["round"][0] == 0


def test_arm_policy_requires_statistics():
    with pytest.raises(InputError, match="statistics"):
        PPO(ArmPolicy, TrainingEnv(2, observation="last"))


def test_infos_are_distinct_across_rows_and_steps():
    env, _ = start_env(n_games=1)
    infos = [info for _ in range(13) for info in env.step(np.zeros(3, int))[3]]
    assert len({id(info) for info in infos}) == 39


def test_set_attr_changes_horizon_and_rejects_other_settings():
    env, _ = start_env(n_games=2)
    env.set_attr("horizon", 20)
    env.reset()
    assert [env.step(np.zeros(6, int))[2].all() for _ in range(20)] == [False] * 19 + [True]
    assert env.get_attr("horizon") == [20] * 6
    for name, value in {"means": [0.5] * 4, "n_players": 2, "reward": "own", "n_games": 3, "feedback": "full"}.items():
        with pytest.raises(AttributeError, match=name):
            env.set_attr(name, value)
    with pytest.raises(InputError, match="indices"):
        env.set_attr("horizon", 5, indices=[0])


@pytest.mark.parametrize("env_count", [0, 2], ids=["single", "make_vec_env"])
def test_regret_logger_supports_gymnasium_env(env_count):
    def make_env():
        return gymnasium.make(mmab_env.ENV_ID, means=[1.0, 1.0], horizon=4, partners="random", regret_info=True)

    regrets, logger = [], RegretLogger()

    def collect_regret(local_variables, global_variables):
        regrets.extend(info["regret"] for info in local_variables["infos"] if "regret" in info)
        return True

    model = PPO(
        "MlpPolicy", make_vec_env(make_env, env_count) if env_count else make_env(), n_steps=64, n_epochs=1, seed=0
    )
    model.learn(64, callback=[logger, ConvertCallback(collect_regret)])
    assert logger.curve == [(model.num_timesteps, pytest.approx(np.mean(regrets)))]
    assert np.mean(regrets) > 0


@pytest.mark.parametrize(
    "start_training",
    [
        lambda env: VecMonitor(VecFrameStack(env, 2)).reset(),
        lambda env: RecurrentPPO("MlpLstmPolicy", VecMonitor(env), n_steps=4, batch_size=8, n_epochs=1).learn(1),
    ],
    ids=["frame stack", "recurrent policy"],
)
def test_memory_across_steps_is_rejected_only_if_rows_mix_players(start_training):
    with pytest.raises(InputError, match="one player's history to another"):
        start_training(TrainingEnv(2, action="hold", **GAME))
    start_training(TrainingEnv(2, ["learner", "random", "random"], action="hold", **GAME))
    start_training(TrainingEnv(2, **GAME))
