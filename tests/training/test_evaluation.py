import csv

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from mmab_env import ENV_ID, InputError, UniformMeans, simulate
from mmab_env.training import ArmPolicy, RegretEvalCallback, Soap, TrainingEnv
from mmab_env.training.evaluation import VALIDATION_SEED

GAME = {"means": UniformMeans(4), "n_players": 2, "horizon": 100}


def make_model(env):
    keywords = {"n_steps": 32, "batch_size": 256, "n_epochs": 2, "learning_rate": 5e-3, "seed": 0}
    return PPO(ArmPolicy, env, policy_kwargs={"width": 16, "optimizer_class": Soap}, **keywords)


def measure_validation_regret(team, **settings):
    return simulate(team, runs=50, seed=VALIDATION_SEED, **GAME | settings).final_regret.mean()


class CorruptFinalModel(BaseCallback):
    def _on_step(self):
        return True

    def _on_training_end(self):
        torch.nn.init.zeros_(self.model.policy.mlp_extractor.arms.head.weight)


@pytest.mark.parametrize("action", ["round", "hold"])
def test_saves_the_best_model_and_not_the_last(action, tmp_path):
    path, model = tmp_path / "models" / "best.zip", make_model(TrainingEnv(16, action=action, **GAME))
    model.set_logger(configure(str(tmp_path), ["csv"]))
    callback = RegretEvalCallback(path, interval=2048, runs=50)
    model.learn(8192, [CorruptFinalModel(), callback])
    timesteps, regrets = zip(*callback.curve, strict=True)
    assert timesteps == (2048, 4096, 6144, 8192)
    assert measure_validation_regret(path) == callback.best_regret == min(regrets) < regrets[-1]
    assert measure_validation_regret(model) == regrets[-1]
    rows = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    assert [float(row["eval/mean_regret"]) for row in rows if row["eval/mean_regret"]] == pytest.approx(regrets)


def test_evaluation_does_not_change_training():
    def train(callback):
        return make_model(TrainingEnv(8, action="hold", **GAME)).learn(768, callback).policy.parameters_to_vector()

    np.testing.assert_array_equal(train(RegretEvalCallback(None, interval=1, runs=2)), train(None))


def test_validation_games_differ_from_training_and_default_games():
    env = TrainingEnv(50, **GAME)
    env.seed(VALIDATION_SEED)
    env.reset()
    validation, default = (
        simulate("oracle", runs=50, **seed, **GAME).means for seed in ({"seed": VALIDATION_SEED}, {})
    )
    assert not np.isin(validation, [env.means, default]).any()


def test_defaults_to_the_training_partners_and_the_largest_horizon():
    env = TrainingEnv(8, ["random", "learner"], action="hold", **GAME | {"horizon": range(10, 101)})
    callback = RegretEvalCallback(None, runs=50)
    model = make_model(env).learn(1, callback)
    assert callback.best_regret == measure_validation_regret(["random", model])


def test_keywords_replace_the_training_game():
    settings = {"means": UniformMeans(7), "n_players": 3}
    callback = RegretEvalCallback(None, runs=50, **settings)
    model = make_model(TrainingEnv(4, **GAME)).learn(1, callback)
    assert callback.best_regret == measure_validation_regret(model, **settings)


def test_saves_the_normalizer_beside_the_model(tmp_path):
    callback = RegretEvalCallback(tmp_path / "best.zip", interval=256, runs=50)
    make_model(VecNormalize(TrainingEnv(4, **GAME))).learn(768, callback)
    assert measure_validation_regret(f"{tmp_path}/best.zip:normalize={tmp_path}/best.pkl") == callback.best_regret


def test_evaluates_an_off_policy_model_on_the_gymnasium_environment():
    callback = RegretEvalCallback(None, runs=50)
    model = DQN("MlpPolicy", gymnasium.make(ENV_ID, partners="random", **GAME), buffer_size=200).learn(120, callback)
    assert callback.best_regret == measure_validation_regret([model, "random"])


@pytest.mark.parametrize(
    ("path", "keywords", "message"),
    [
        ("best", {}, "best_model_path"),
        (None, {"interval": 0}, "interval"),
        (None, {"team": "random"}, "team"),
        (None, {"horizn": 5}, "horizn"),
    ],
)
def test_invalid_argument_raises_before_training(path, keywords, message):
    model = make_model(TrainingEnv(4, **GAME))
    with pytest.raises(InputError, match=message):
        model.learn(256, RegretEvalCallback(path, **keywords))
    assert model.num_timesteps == 0
