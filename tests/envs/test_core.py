"""What all environments share: seeding, splits, shuffling, final infos and the handling of assignments."""

import copy
import multiprocessing
import pickle
from functools import partial

import gymnasium
import numpy as np
import pytest
import supersuit

import mmab_env
from mmab_env import ENV_ID, InputError, UniformMeans
from mmab_env.training import TrainingEnv

TRAINING_ENVS = {
    "gymnasium": lambda **game: gymnasium.make(ENV_ID, **game).unwrapped,
    "gymnasium hold": lambda **game: gymnasium.make(ENV_ID, action="hold", **game).unwrapped,
    "gymnasium vector": partial(gymnasium.make_vec, ENV_ID, 2),
    "autoreset vector": partial(mmab_env.vector_env, 2, autoreset=True),
    "sb3": partial(TrainingEnv, 2),
    "sb3 hold": partial(TrainingEnv, 2, action="hold"),
}
EVALUATION_ENVS = {
    "parallel": mmab_env.parallel_env,
    "aec": mmab_env.env,
    "aec hold": partial(mmab_env.env, action="hold"),
    "vector": partial(mmab_env.vector_env, 2),
}
ENVS = TRAINING_ENVS | EVALUATION_ENVS
GAME = {"means": UniformMeans(3), "n_players": 2, "horizon": 5}
parametrize_envs = pytest.mark.parametrize("make_env", ENVS.values(), ids=ENVS)


def reset_env(env, seed=None, options=None):
    """Reset any environment, and return the means of each of its games."""
    if isinstance(env, TrainingEnv):
        if seed is not None:
            env.seed(seed)
        env.set_options(options)
        env.reset()
    else:
        env.reset(seed=seed, options=options)
    return [tuple(means) for means in np.atleast_2d(env.means)]


def simulate_means(seed):
    return list(map(tuple, mmab_env.simulate("random", runs=50, seed=seed, shuffle_arms=False, **GAME).means))


@parametrize_envs
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["deepcopy", "pickle"]
)
def test_copies_share_games_only_if_seeded(make_env, clone):
    env = make_env(**GAME)
    for _ in "before the first reset", "after an unseeded reset":
        means = [row for each in [clone(env), clone(env), env] for row in reset_env(each)]
        assert len(set(means)) == len(means)
    reset_env(env, seed=0)
    assert reset_env(clone(env)) == reset_env(env)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("reset_first", [False, True])
def test_forked_copies_of_unseeded_env_play_different_games(reset_first):
    env, context = mmab_env.parallel_env(**GAME), multiprocessing.get_context("fork")
    if reset_first:
        env.reset()
    queue = context.SimpleQueue()
    for _ in range(2):
        process = context.Process(target=lambda: queue.put(reset_env(env)))
        process.start()
        process.join()
        assert process.exitcode == 0
    assert len({*queue.get(), *queue.get(), *reset_env(env)}) == 3


@pytest.mark.parametrize("reset_first", [False, True])
def test_supersuit_copies_of_unseeded_env_play_different_games(reset_first):
    env = mmab_env.parallel_env(means=[0.5, 0.5])
    if reset_first:
        env.reset()
    batch = supersuit.concat_vec_envs_v1(supersuit.pettingzoo_env_to_vec_env_v1(env), 4, base_class="gymnasium")
    batch.reset()
    rewards = np.array([batch.step(np.tile([0, 1], 4))[1] for _ in range(64)])
    assert len(np.unique(rewards.T, axis=0)) == 8


@pytest.mark.parametrize("make_env", TRAINING_ENVS.values(), ids=TRAINING_ENVS)
def test_training_shares_no_game_with_simulate(make_env):
    env = make_env(shuffle_arms=False, **GAME)
    means = [row for seed in (0, None, None, 1, None) for row in reset_env(env, seed)]
    assert len(set(means)) == len(means)
    assert set(means).isdisjoint(simulate_means(0) + simulate_means(1))
    assert reset_env(env, seed=0, options={"run": 3})[0] == simulate_means(0)[3]


@pytest.mark.parametrize("make_env", TRAINING_ENVS.values(), ids=TRAINING_ENVS)
def test_training_split_resumes_after_replay_of_evaluation_run(make_env):
    env = make_env(shuffle_arms=False, **GAME)
    reset_env(env, seed=0)
    reset_env(env, options={"run": 0})
    assert set(reset_env(env)).isdisjoint(simulate_means(0))


@pytest.mark.parametrize("make_env", EVALUATION_ENVS.values(), ids=EVALUATION_ENVS)
def test_evaluation_envs_play_runs_of_simulate_unless_split_is_training(make_env):
    env = make_env(**GAME)
    means = reset_env(env, seed=1) + reset_env(env)
    assert means == simulate_means(1)[: len(means)]
    assert set(reset_env(make_env(split="training", **GAME), seed=1)).isdisjoint(simulate_means(1))


@pytest.mark.parametrize("name", ENVS)
def test_default_shuffling(name):
    def count_orders(**game):
        env = ENVS[name](**game)
        return len({reset_env(env, seed)[0] for seed in range(8)})

    assert count_orders() > 1
    assert count_orders(shuffle_arms=False) == 1
    assert (count_orders(means=[0.1, 0.2, 0.3, 0.4]) > 1) == name.startswith(("gymnasium", "sb3", "autoreset"))


@parametrize_envs
def test_assignments_raise_except_for_horizon(make_env):
    env = make_env(**GAME)
    reset_env(env, seed=0)
    for name, value in {"means": [0.5] * 3, "n_players": 1, "feedback": "full", "team": "random", "regret": 0}.items():
        with pytest.raises(AttributeError, match=name):
            setattr(env, name, value)
    with pytest.raises(ValueError, match="read-only"):
        env.means[:] = 0
    with pytest.raises(InputError, match="horizon"):
        env.horizon = 0
    env.horizon = 9
    assert set(env.games.state["horizon"]) == {5}
    reset_env(env)
    assert set(env.games.state["horizon"]) == {9}


@pytest.mark.parametrize("name", ["parallel", "aec", "gymnasium"])
def test_render_mode_assignment_is_not_ignored(name):
    env = ENVS[name]()
    try:
        env.render_mode = "ansi"
    except AttributeError:
        assert env.render_mode is None
    else:
        env.reset()
        assert "mean" in env.render()


def test_reset_mask_of_vector_env_is_not_ignored():
    env = mmab_env.vector_env(2, **GAME)
    means = reset_env(env, seed=0)
    try:
        new_means = reset_env(env, options={"reset_mask": np.array([True, False])})
    except InputError:
        assert list(map(tuple, env.means)) == means
    else:
        assert [new == old for new, old in zip(new_means, means, strict=True)] == [False, True]


@parametrize_envs
def test_reset_options_reject_settings_and_accept_unknown_keys(make_env):
    env = make_env(**GAME)
    for name, value in {"n_players": 1, "means": [0.5] * 3, "horizon": 2, "seed": 1, "run": -1}.items():
        with pytest.raises(InputError, match=name):
            reset_env(env, options={name: value})
    assert reset_env(env, seed=0, options={"options": 1}) == reset_env(env, seed=0)


@pytest.mark.parametrize("make_env", [mmab_env.parallel_env, mmab_env.env])
@pytest.mark.parametrize("seed", [0, None])
def test_agents_from_make_team_raise_in_later_game(make_env, seed):
    env = make_env(**GAME)
    env.reset(seed=0)
    used, unused = mmab_env.make_team("oracle", env).values()
    observation = np.eye(env.layout.size, dtype=np.float32)[3]
    used.act(observation)
    env.reset(seed=seed)
    for agent in [used, unused] if seed is None else [used]:
        with pytest.raises(InputError, match="make_team again"):
            agent.act(observation)


def get_step_infos(name, env):
    """Play one round with every learner on arm 0, and return an info for each learner or game."""
    if name == "parallel":
        return list(env.step(dict.fromkeys(env.agents, 0))[4].values())
    if name.startswith("aec"):
        env.step(0)
        return list(env.infos.values())
    if name.startswith("sb3"):
        return env.step(np.zeros(2, int))[3]
    if name.endswith("vector"):
        info = env.step(np.zeros(2 if name == "gymnasium vector" else (2, 1), int))[4]
        return [{"regret": regret} for regret in info["regret"]] if "regret" in info else [{}, {}]
    return [env.step(0)[4]]


@pytest.mark.parametrize("name", ENVS)
@pytest.mark.parametrize("regret_info", [False, True])
def test_regret_info_is_optional_and_only_in_final_step(name, regret_info):
    env = ENVS[name](means=[0.25, 1.0], shuffle_arms=False, n_players=1, horizon=2, regret_info=regret_info)
    reset_env(env, seed=0)
    assert not any(get_step_infos(name, env))
    assert {info.get("regret") for info in get_step_infos(name, env)} == {1.5 if regret_info else None}
