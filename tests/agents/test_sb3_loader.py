import json
import random
import subprocess
import sys
import types
from pathlib import Path

import cloudpickle
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers
from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import VecEnvWrapper, VecFrameStack, VecNormalize
from supersuit import (
    agent_indicator_v0,
    concat_vec_envs_v1,
    flatten_v0,
    frame_stack_v1,
    frame_stack_v2,
    normalize_obs_v0,
    pettingzoo_env_to_vec_env_v1,
)

import mmab_env
from mmab_env import InputError, UniformMeans, simulate
from mmab_env.agents.sb3_loader import is_sb3_model, load_model
from mmab_env.game.observations import Layout
from mmab_env.training import ArmPolicy, TrainingEnv

FIXTURES = Path(__file__).parents[1] / "fixtures" / "sb3-0.1.0"
RELEASED = json.loads((FIXTURES / "expected.json").read_text())
GAME = {"means": UniformMeans(4), "n_players": 2, "horizon": 8}
LAYOUT = Layout(4)
ON_POLICY = {"n_steps": 8, "batch_size": 8, "seed": 0}
OFF_POLICY = {"buffer_size": 100, "learning_starts": 8, "exploration_final_eps": 0.3, "seed": 0}


class TemperedPolicy(ActorCriticPolicy):
    def _get_action_dist_from_latent(self, latent):
        return self.action_dist.proba_distribution(100 * self.action_net(latent))


class TaggedEnv(VecEnvWrapper):
    """Declares an action mode, and appends constant privileged entries."""

    def __init__(self, action, privileged_features=()):
        env = make_training_env()
        self.extra_size = 4 * len(privileged_features)
        space = spaces.Box(0, 1, (env.observation_space.shape[0] + self.extra_size,), np.float32)
        vars(space).update(layout=env.observation_space.layout, features=env.observation_space.features)
        vars(space).update(action=action, privileged_features=privileged_features)
        super().__init__(env, space)

    def append_entries(self, observations):
        return np.pad(observations, ((0, 0), (0, self.extra_size)), constant_values=0.3)

    def reset(self):
        return self.append_entries(self.venv.reset())

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return self.append_entries(observations), *rest


def make_training_env(**settings):
    return TrainingEnv(2, **GAME | settings)


def make_gymnasium_env(**settings):
    return gymnasium.make("mmab/MMAB-v0", **GAME | settings)


def make_supersuit_env(wrap):
    env = pettingzoo_env_to_vec_env_v1(wrap(mmab_env.parallel_env(**GAME)))
    env = concat_vec_envs_v1(env, 1, base_class="stable_baselines3")
    env.venv.reset(seed=0)
    env.seed = lambda seed: None  # SuperSuit's adapter does not implement it
    return env


def train_model(env, policy="MlpPolicy", step_count=11, **policy_kwargs):
    return A2C(policy, env, n_steps=step_count, seed=0, policy_kwargs=policy_kwargs).learn(1)


@pytest.fixture
def save_model(tmp_path):
    def save(model, resave=False):
        path = tmp_path / "model.zip"
        model.save(path)
        if resave:
            type(model).load(path, env=model.get_env()).save(path)
        if normalizer := model.get_vec_normalize_env():
            normalizer.save(tmp_path / "normalizer.pkl")
        return str(path)

    return save


def assert_agent_matches_model(agent, model, env, raw_env):
    """Compare the agent on `raw_env` with the model on `env`, its wrapped twin, across a reset."""
    for each in env, raw_env:
        each.seed(3)
    inputs, observations, state = env.reset(), raw_env.reset(), None
    first = np.ones(env.num_envs, bool)
    for _ in range(12):
        probabilities = agent.probabilities(observations, first)
        actions, next_state = model.predict(inputs, state, first, deterministic=True)
        assert probabilities.argmax(1).tolist() == actions.tolist()
        if hasattr(model.policy, "get_distribution"):
            with torch.no_grad():
                if isinstance(model, RecurrentPPO):
                    tensors = tuple(map(torch.tensor, state or np.zeros_like(next_state)))
                    starts = torch.tensor(first).float()
                    expected = model.policy.get_distribution(torch.tensor(inputs), tensors, starts)[0]
                else:
                    expected = model.policy.get_distribution(torch.tensor(inputs))
            np.testing.assert_allclose(probabilities, expected.distribution.probs, atol=1e-6)
        state, inputs = next_state, env.step(actions)[0]
        observations, _, first, _ = raw_env.step(actions)


@pytest.mark.parametrize("agent", RELEASED["arms_by_player"])
def test_released_model_plays_recorded_arms(agent, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    arms = mmab_env.trace(agent, seed=RELEASED["seed"], **RELEASED["settings"]).arms
    assert ["".join(map(str, column)) for column in arms.T] == RELEASED["arms_by_player"][agent]


def test_released_arm_policy_plays_other_game_sizes():
    game = {"means": UniformMeans(10), "n_players": 5, "horizon": 30}
    agent = load_model(FIXTURES / "arm_policy.zip", Layout(10), False)
    assert agent.probabilities(TrainingEnv(1, **game).reset(), np.ones(5, bool)) == pytest.approx(0.1)
    assert mmab_env.trace(FIXTURES / "arm_policy.zip", seed=0, **game).arms.max() >= 4


ALGORITHMS = {
    "ppo": lambda env: PPO(ArmPolicy, env, **ON_POLICY),
    "a2c": lambda env: A2C("MlpPolicy", env, seed=0),
    "subclass": lambda env: A2C(TemperedPolicy, env, seed=0),
    "dqn": lambda env: DQN("MlpPolicy", env, **OFF_POLICY),
    "qrdqn": lambda env: QRDQN("MlpPolicy", env, policy_kwargs={"n_quantiles": 5}, **OFF_POLICY),
    "trpo": lambda env: TRPO("MlpPolicy", env, **ON_POLICY),
    "lstm": lambda env: RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 8}, **ON_POLICY),
    "maskable": lambda env: MaskablePPO("MlpPolicy", ActionMasker(env, lambda env: np.ones(4, bool)), **ON_POLICY),
    "ars": lambda env: ARS("LinearPolicy", env, n_delta=2, seed=0),
}


@pytest.mark.parametrize("name", ALGORITHMS)
def test_trained_algorithm_matches_its_agent(name, save_model):
    model = ALGORITHMS[name](make_gymnasium_env(observation="statistics")).learn(20)
    for source in save_model(model), model:
        agent = cloudpickle.loads(cloudpickle.dumps(load_model(source, LAYOUT, False)))
        assert_agent_matches_model(agent, model, make_training_env(), make_training_env())
    assert is_sb3_model(model)
    assert not is_sb3_model(type(model))


@pytest.mark.parametrize("name", ["ppo", "dqn", "lstm"])
def test_parallel_env_and_simulate_play_identical_games(name, save_model):
    path = save_model(ALGORITHMS[name](make_training_env()).learn(32))
    env = mmab_env.parallel_env(shuffle_arms=True, **GAME)
    for run, expected_regret in enumerate(simulate(path, runs=3, seed=5, **GAME).final_regret):
        observations, _ = env.reset(seed=5, options={"run": run})
        team = mmab_env.make_team(path, env)
        while env.agents:
            observations, *_ = env.step({player: team[player].act(observations[player]) for player in env.agents})
        assert env.regret == pytest.approx(expected_regret)


@pytest.mark.parametrize(("name", "epsilon", "expected"), [("dqn", None, 0.3), ("dqn", 0.5, 0.5), ("ars", None, 0.01)])
def test_deterministic_policy_is_epsilon_greedy(name, epsilon, expected, save_model):
    path = save_model(ALGORITHMS[name](make_gymnasium_env()).learn(20))
    agent = load_model(path, LAYOUT, False, epsilon=epsilon)
    assert agent.probabilities(np.zeros((1, 7), np.float32), np.ones(1, bool)).min() == pytest.approx(expected / 4)


VECTOR_WRAPPERS = {
    "none": (lambda env: env, {}),
    "rewards": (lambda env: VecNormalize(env, norm_obs=False), {}),
    "stack": (lambda env: VecFrameStack(env, 3), {"frames": 3}),
    "normalize": (lambda env: VecNormalize(env, clip_obs=0.5, epsilon=0.1), {"normalize": "normalizer.pkl"}),
    "normalize-stack": (lambda env: VecFrameStack(VecNormalize(env), 2), {"frames": 2, "normalize": "normalizer.pkl"}),
    "stack-normalize": (lambda env: VecNormalize(VecFrameStack(env, 2)), {"frames": 2, "normalize": "normalizer.pkl"}),
}


@pytest.mark.parametrize("settings", [{}, {"observation": "last", "feedback": "collision"}])
@pytest.mark.parametrize("resave", [False, True])
@pytest.mark.parametrize("name", VECTOR_WRAPPERS)
def test_agent_reproduces_vector_wrappers(name, resave, settings, save_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrap, statements = VECTOR_WRAPPERS[name]
    if name == "rewards" and resave:
        statements = {"normalize": False}
    env = wrap(make_training_env(**settings))
    model = train_model(env)
    path = save_model(model, resave)
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    for agent in load_model(path, LAYOUT, False, **statements), load_model(model, LAYOUT, False):
        assert agent.feedback == settings.get("feedback", "reward")
        assert_agent_matches_model(agent, model, env, make_training_env(**settings))
    for omitted in statements:
        with pytest.raises(InputError, match=f"pass {omitted}="):
            load_model(path, LAYOUT, False, **statements | {omitted: None})


@pytest.mark.parametrize("name", ["dqn", "ars"])
def test_normalization_is_detected_for_other_algorithms(name, save_model):
    path = save_model(ALGORITHMS[name](VecNormalize(TrainingEnv(1, **GAME | {"n_players": 1}))).learn(20))
    for statement in None, False:
        with pytest.raises(InputError, match="was trained on normalized observations"):
            load_model(path, LAYOUT, False, normalize=statement)


@pytest.mark.parametrize("stagger", [False, True])
@pytest.mark.parametrize("name", ["a2c", "dqn"])
def test_checkpoints_and_resumed_models_need_no_statement(name, stagger, save_model, tmp_path):
    model = ALGORITHMS[name](make_training_env(stagger=stagger))
    model.learn(80, CheckpointCallback(10, tmp_path)).save(tmp_path / "finished.zip")
    resumed = type(model).load(tmp_path / "finished.zip", env=make_training_env())
    save_model(resumed.learn(40, reset_num_timesteps=False))
    assert [load_model(path, LAYOUT, False).action for path in tmp_path.glob("*.zip")] == ["round"] * 4


def test_resaved_off_policy_model_requires_statement(save_model):
    path = save_model(ALGORITHMS["dqn"](make_training_env()).learn(40), resave=True)
    with pytest.raises(InputError, match="normalize=false"):
        simulate(path, **GAME)
    assert len(simulate(f"{path}:normalize=false", runs=2, **GAME).runs) == 2


def test_normalizer_for_unnormalized_model_raises():
    with pytest.raises(InputError, match="was trained on unnormalized observations"):
        load_model(FIXTURES / "mlp_policy.zip", LAYOUT, False, normalize=FIXTURES / "normalizer.pkl")


TRANSFORMED_ENVS = {
    "normalize": lambda: wrappers.NormalizeObservation(make_gymnasium_env()),
    "rescale": lambda: wrappers.RescaleObservation(make_gymnasium_env(), np.float32(-1), np.float32(1)),
    "time": lambda: wrappers.TimeAwareObservation(wrappers.TimeLimit(make_gymnasium_env(), 8)),
    "delay": lambda: wrappers.DelayObservation(make_gymnasium_env(), 4),
    "short-delay": lambda: wrappers.DelayObservation(make_gymnasium_env(), 1),
    "square": lambda: wrappers.TransformObservation(make_gymnasium_env(), np.square, None),
    "halve": lambda: wrappers.TransformObservation(make_gymnasium_env(), lambda values: values / 2, None),
    "invert": lambda: wrappers.TransformObservation(make_gymnasium_env(), lambda values: 1 - values, None),
    "root": lambda: wrappers.TransformObservation(make_gymnasium_env(observation="statistics"), np.sqrt, None),
    "indicator": lambda: make_supersuit_env(agent_indicator_v0),
    "supersuit-rescale": lambda: make_supersuit_env(lambda env: normalize_obs_v0(env, -1, 1)),
}


@pytest.mark.parametrize("name", TRANSFORMED_ENVS)
def test_transformed_observations_raise(name, save_model):
    model = train_model(TRANSFORMED_ENVS[name](), step_count=19)
    for source in save_model(model), model:
        with pytest.raises(InputError, match="only VecNormalize and frame stacking can be reproduced"):
            load_model(source, LAYOUT, False)


@pytest.mark.parametrize(
    ("make_env", "padding"),
    [
        (lambda: wrappers.FrameStackObservation(make_gymnasium_env(), 3), "reset"),
        (lambda: wrappers.FlattenObservation(wrappers.FrameStackObservation(make_gymnasium_env(), 3)), "reset"),
        (lambda: make_supersuit_env(lambda env: frame_stack_v1(env, 3)), "zero"),
        (lambda: make_supersuit_env(lambda env: frame_stack_v2(env, 3)), "reset"),
    ],
)
def test_agent_reproduces_stack_padding(make_env, padding, save_model):
    model = train_model(make_env(), step_count=9)
    path = save_model(model)
    inputs = model.get_env().reset()
    agent = load_model(path, LAYOUT, False, frames=3, padding=padding)
    probabilities = agent.probabilities(inputs.reshape(len(inputs), 3, -1)[:, -1], np.ones(len(inputs), bool))
    expected = model.policy.get_distribution(torch.tensor(inputs)).distribution.probs.detach()
    np.testing.assert_allclose(probabilities, expected, atol=1e-6)
    with pytest.raises(InputError, match=f"padding={padding}"):
        load_model(path, LAYOUT, False, frames=3, padding="zero" if padding == "reset" else "reset")


def test_replaced_space_requires_action_unless_episodes_have_fixed_length(save_model):
    model = train_model(flatten_v0(make_gymnasium_env()))
    with pytest.raises(InputError, match="pass action=round"):
        load_model(save_model(model), LAYOUT, False)
    assert load_model(save_model(model), LAYOUT, False, action="hold").action == "hold"
    assert load_model(save_model(model.learn(22)), LAYOUT, False).action == "round"


@pytest.mark.parametrize("normalized", [False, True])
def test_privileged_hold_model_plays_without_privileged_entries(normalized, save_model, tmp_path):
    env = TaggedEnv("hold", ("mean", "occupied"))
    env = VecNormalize(env) if normalized else env
    model = train_model(env, ArmPolicy, step_count=5, index_features=not normalized)
    env.training = False
    agent = load_model(save_model(model), LAYOUT, False, normalize=tmp_path / "normalizer.pkl" if normalized else None)
    assert agent.action == "hold"
    raw_env = make_training_env()
    for each in env, raw_env:
        each.seed(3)
    expected = model.policy.get_distribution(torch.tensor(env.reset())).distribution.probs.detach()
    np.testing.assert_allclose(agent.probabilities(raw_env.reset(), np.ones(4, bool)), expected, atol=1e-6)


def test_unplayable_privileged_and_hold_models_raise(save_model):
    with pytest.raises(InputError, match="privileged features, which the actor of ActorCriticPolicy reads"):
        load_model(save_model(train_model(TaggedEnv("round", ("mean",)), step_count=5)), LAYOUT, False)
    with pytest.raises(InputError, match="action=hold and is recurrent or frame-stacked"):
        load_model(save_model(ALGORITHMS["lstm"](TaggedEnv("hold"))), LAYOUT, False)
    with pytest.raises(InputError, match="action=hold and is recurrent or frame-stacked"):
        load_model(train_model(VecFrameStack(TaggedEnv("hold"), 2)), LAYOUT, False)


def test_stack_of_repeated_actions_raises(save_model):
    class RepeatAction(gymnasium.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    env = wrappers.FrameStackObservation(RepeatAction(make_gymnasium_env(observation="statistics")), 2)
    with pytest.raises(InputError, match="not consecutive rounds"):
        load_model(save_model(train_model(env)), LAYOUT, False, padding="reset")


@pytest.mark.parametrize("activation_is_missing", [False, True])
def test_only_inference_dependencies_must_be_importable(activation_is_missing, save_model, monkeypatch):
    script = types.ModuleType("training_script")
    source = "import torch\nclass Optimizer(torch.optim.SGD): ...\nclass Activation(torch.nn.ReLU): ...\n"
    exec(source + "def decay_rate(progress): return progress / 100", vars(script))
    keywords = {"optimizer_class": script.Optimizer}
    if activation_is_missing:
        keywords["activation_fn"] = script.Activation
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "training_script", script)
        model = PPO("MlpPolicy", make_training_env(), script.decay_rate, policy_kwargs=keywords, **ON_POLICY)
        path = save_model(model.learn(1))
    if activation_is_missing:
        with pytest.raises(InputError, match=r"requires training_script\.Activation"):
            load_model(path, LAYOUT, False)
    else:
        assert_agent_matches_model(load_model(path, LAYOUT, False), model, make_training_env(), make_training_env())


def test_loading_and_inference_preserve_global_generators(save_model):
    def get_states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    model = train_model(make_training_env(), ArmPolicy)
    path, expected = save_model(model), get_states()
    simulate(path, runs=2, seed=0, **GAME)
    load_model(model, LAYOUT, False)
    assert get_states() == expected


@pytest.mark.parametrize(
    ("trained", "played", "message"),
    [
        ({}, {"means": UniformMeans(5)}, "n_arms=4, but this game has n_arms=5"),
        ({}, {"reveal_horizon": False}, "reveal_horizon=True"),
        ({"allow_idle": True}, {}, "needs allow_idle=True"),
        ({"feedback": "collision"}, {}, "feedback='collision'"),
    ],
)
def test_incompatible_game_raises(trained, played, message, save_model):
    path = save_model(train_model(make_training_env(**trained)))
    assert simulate(path, runs=2, **GAME | trained).role == ("sensing" if "feedback" in trained else "decentralised")
    with pytest.raises(InputError, match=message):
        simulate(path, **GAME | played)


def test_missing_or_corrupt_file_raises(tmp_path):
    (tmp_path / "corrupt.zip").write_text("not a model")
    for name in "missing.zip", "corrupt.zip":
        with pytest.raises(InputError, match=f"cannot load .*{name}"):
            load_model(tmp_path / name, LAYOUT, False)


def test_paths_expand_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", str(FIXTURES))
    agent = load_model("~/normalized.zip", LAYOUT, False, normalize="~/normalizer.pkl")
    assert agent.input_format.normalizer.clip == 10


def test_missing_extra_error_has_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(InputError, match=r"mmab-env\[train\]"):
        load_model(FIXTURES / "arm_policy.zip", LAYOUT, False)


def test_command_line_plays_model_without_warnings():
    path = str(FIXTURES / "arm_policy.zip")
    options = ["--agent", path, "--means", "0.9,0.6,0.3,0.1", "--players", "2", "--horizon", "8", "--runs", "2"]
    command = [sys.executable, "-m", "mmab_env", "run", *options, "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert path in process.stdout
    assert process.stderr == ""
