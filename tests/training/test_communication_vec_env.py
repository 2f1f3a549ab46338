import numpy as np
import pytest
from stable_baselines3 import DQN, PPO

from mmab_env import InputError
from mmab_env.envs.communication_env import communication_vector_env
from mmab_env.training import CommunicationTrainingEnv


def test_steps_equal_those_of_the_vector_environment():
    settings = {"length": 3, "bits": 2, "regret_price": 0.1}
    env, reference = CommunicationTrainingEnv(4, **settings), communication_vector_env(4, autoreset=True, **settings)
    env.seed(5)
    np.testing.assert_array_equal(env.reset(), reference.reset(5)[0].reshape(8, -1))
    for step, actions in enumerate(np.random.default_rng(0).integers(4, size=(8, 4, 2))):
        observations, rewards, dones, infos = env.step(actions.ravel())
        expected_observations, expected_rewards, _, _, expected_info = reference.step(actions)
        np.testing.assert_array_equal(observations, expected_observations.reshape(8, -1))
        np.testing.assert_array_equal(rewards, expected_rewards.ravel())
        assert dones.tolist() == [step % 4 == 3] * 8
        if dones[0]:
            final = [info.pop("terminal_observation") for info in infos]
            np.testing.assert_array_equal(final, expected_info["final_obs"].reshape(8, -1))
            assert infos == [{"TimeLimit.truncated": False, "episode": {"r": reward, "l": 4}} for reward in rewards]
        else:
            assert infos == [{}] * 8


@pytest.mark.parametrize("two_way", [False, True])
def test_ppo_learns_to_send_a_bit(two_way, tmp_path):
    settings = {"means": [0.9, 0.9], "bits": 1, "length": 2, "two_way": two_way}
    env = CommunicationTrainingEnv(128, **settings)
    PPO("MlpPolicy", env, n_steps=6, batch_size=512, n_epochs=4, learning_rate=3e-3, seed=0).learn(60_000).save(
        tmp_path / "ppo.zip"
    )
    model, envs = PPO.load(tmp_path / "ppo.zip"), communication_vector_env(2000, **settings)
    observations, _ = envs.reset(seed=0)
    for _ in range(3):
        observations, *_ = envs.step(model.predict(observations.reshape(4000, -1))[0].reshape(2000, 2))
    # Without communication the error is 0.5, with a standard error of 0.011.
    assert envs.errors.mean() < 0.25


def test_a_seed_determines_training_with_the_defaults():
    def train_weights(seed):
        model = DQN("MlpPolicy", CommunicationTrainingEnv(2), buffer_size=1000, seed=seed).learn(200)
        return model.policy.parameters_to_vector()

    np.testing.assert_array_equal(train_weights(0), train_weights(0))
    assert (train_weights(0) != train_weights(1)).any()


def test_invalid_input_raises():
    with pytest.raises(InputError, match="bits must be an integer from 1 to 16, not 17"):
        CommunicationTrainingEnv(bits=17)
    with pytest.raises(AttributeError, match="length cannot be set"):
        CommunicationTrainingEnv(2).set_attr("length", 3)
