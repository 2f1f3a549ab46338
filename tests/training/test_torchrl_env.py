import copy
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchrl.collectors import Collector
from torchrl.envs import RewardSum, SerialEnv, TransformedEnv, check_env_specs

from mmab_env import (
    InputError,
    PiecewiseMeans,
    PlayerMeans,
    PlayerSchedule,
    PoissonArrivals,
    UniformMeans,
    simulate,
    vector_env,
)
from mmab_env.training import TorchRLEnv

GAME = {"means": UniformMeans(4), "n_players": 3, "horizon": 6}
DRAWN_GAME = GAME | {"n_players": range(1, 4), "horizon": range(2, 9)}
CHANGING_MEANS = PiecewiseMeans([(0, UniformMeans(4)), (3, PlayerMeans(np.linspace(0, 1, 12).reshape(3, 4)))])
VARIANT_GAME = DRAWN_GAME | {"means": CHANGING_MEANS, "n_players": PoissonArrivals(0.5, 3, 3)}
ALL_ENTRIES = {"return_state": True, "regret_info": True}
ACTION, REWARD = ("agents", "action"), ("next", "agents", "reward")


def select_first_arms(tensordict):
    """Player j pulls arm j."""
    n_games, learner_count = tensordict["agents"].shape
    return tensordict.set(ACTION, torch.arange(learner_count).repeat(n_games, 1))


def collect_batch(env, round_count):
    frame_count = env.batch_size.numel() * round_count
    (batch,) = Collector(env, None, frames_per_batch=frame_count, total_frames=frame_count)
    return batch


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        GAME | {"device": "cpu", "observation": "last", "feedback": "full", "allow_idle": True} | ALL_ENTRIES,
        DRAWN_GAME | {"reveal_horizon": False, "team": ["learner", "selfish-ucb", "learner"]} | ALL_ENTRIES,
        GAME | {"n_players": PlayerSchedule([(0, 2), (1, None)])} | ALL_ENTRIES,
        VARIANT_GAME | ALL_ENTRIES,
        {"n_games": 1, "n_players": 1, "horizon": 1},
    ],
)
def test_specs_match_the_data(keywords):
    check_env_specs(TorchRLEnv(**{"n_games": 5} | keywords), break_when_any_done="both")


def test_default_entries_hold_no_privileged_values():
    assert set(TorchRLEnv(2).reset().keys(True, True)) == {
        ("agents", "observation"), ("agents", "mask"), "done", "terminated", "truncated",
    }  # fmt: skip


@pytest.mark.parametrize("game", [DRAWN_GAME, VARIANT_GAME], ids=["drawn", "variant"])
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**32),
    reward=st.sampled_from(["own", "team", "expected", "normalized"]),
    team=st.sampled_from(["learner", ["learner", "selfish-ucb", "learner"]]),
    reveal_horizon=st.booleans(),
)
def test_collector_with_partial_resets_equals_vector_env(game, seed, **keywords):
    torch.manual_seed(seed)
    keywords |= game | {"regret_info": True, "observation": "statistics", "shuffle_arms": True}
    env = TorchRLEnv(6, seed=seed, return_state=True, **keywords)
    batch = collect_batch(env, 20)
    assert (batch["next", "done"].any(0) & ~batch["next", "done"].all(0)).any()
    assert not batch["agents", "mask"].all()
    assert not batch["regret"].any()

    reference = vector_env(6, autoreset=True, **keywords)
    observations, _ = reference.reset(seed=seed)
    for step in batch.unbind(1):
        np.testing.assert_array_equal(step["agents", "observation"], observations)
        np.testing.assert_array_equal(step["agents", "mask"], reference.mask)
        np.testing.assert_array_equal(step["state"], reference.state())
        observations, rewards, terminated, truncated, info = reference.step(step[ACTION].numpy())
        np.testing.assert_array_equal(step[REWARD][..., 0], rewards)
        np.testing.assert_array_equal(step["next", "agents", "observation"], info.get("final_obs", observations))
        np.testing.assert_array_equal(step["next", "state"], info.get("final_state", reference.state()))
        np.testing.assert_array_equal(step["next", "regret"][:, 0], np.float32(info.get("regret", 0)))
        for name, expected in {
            "terminated": terminated,
            "truncated": truncated,
            "done": terminated | truncated,
        }.items():
            np.testing.assert_array_equal(step["next", name][:, 0], expected)
    assert env.pop_regret_totals() == reference.pop_regret_totals()


def test_rewards_and_regret_of_a_known_game():
    game = {"means": [1.0, 0.0, 1.0], "n_players": 2, "horizon": 4, "shuffle_arms": False}
    env = TransformedEnv(TorchRLEnv(2, reward="own", regret_info=True, **game), RewardSum())
    rollout = env.rollout(10, select_first_arms)
    assert rollout["next", "agents", "episode_reward"][:, -1, :, 0].tolist() == [[4, 0]] * 2
    assert rollout["next", "regret"][..., 0].tolist() == [[0, 0, 0, 4]] * 2


def test_mask_follows_arrivals_and_departures():
    env = TorchRLEnv(1, **GAME | {"n_players": PlayerSchedule([(0, 4), (2, None)])})
    assert env.rollout(10)["agents", "mask"][0].T.tolist() == [[1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1]]


def test_only_the_evaluation_split_plays_the_games_of_simulate():
    game = GAME | {"n_players": 1, "shuffle_arms": True}

    class FirstArm:
        def act(self, observation):
            return 0

    def play_games(**keywords):
        env = TorchRLEnv(8, seed=3, **game, **keywords)
        env.rollout(10, select_first_arms)
        return env.regret

    expected = simulate(FirstArm, runs=8, seed=3, **game).final_regret
    np.testing.assert_allclose(play_games(split="evaluation"), expected)
    assert not np.intersect1d(play_games().round(9), expected[expected > 0].round(9)).size


def test_seed_determines_the_games():
    def draw_means(env, **keywords):
        env.reset(**keywords)
        return env.means

    env = TorchRLEnv(4, seed=1, **GAME)
    first_means, second_means = draw_means(env), draw_means(env)
    env.set_seed(1)
    np.testing.assert_array_equal(draw_means(env), first_means)
    np.testing.assert_array_equal(draw_means(env, seed=1), first_means)
    np.testing.assert_array_equal(draw_means(env), second_means)
    unseeded = TorchRLEnv(4, **GAME)
    unseeded.reset()
    other_means = draw_means(env, seed=2), draw_means(copy.deepcopy(unseeded)), draw_means(unseeded)
    assert len(np.unique(np.sort(np.concatenate([first_means, second_means, *other_means])), axis=0)) == 20


def test_each_game_index_adopts_a_seed_at_its_next_reset():
    reference = TorchRLEnv(2, seed=5, **GAME)
    reference.reset()
    first_means = reference.means
    reference.reset()
    env = TorchRLEnv(2, **GAME)
    tensordict, unseeded_means = env.reset(), env.means
    env.set_seed(5)
    env.reset(tensordict.set("_reset", torch.tensor([[True], [False]])))
    np.testing.assert_array_equal(env.means, [first_means[0], unseeded_means[1]])
    env.reset()
    np.testing.assert_array_equal(env.means, [reference.means[0], first_means[1]])


def test_rollout_until_all_done_records_each_game_once():
    env = TorchRLEnv(16, seed=0, regret_info=True, **DRAWN_GAME)
    rollout = env.rollout(20, break_when_any_done=False, break_when_all_done=True)
    assert rollout["next", "done"][:, -1].all()
    assert rollout["next", "done"][:, -2].any()
    np.testing.assert_allclose(rollout["next", "regret"][:, -1, 0], env.regret, rtol=1e-6)
    assert env.pop_regret_totals() == (pytest.approx(env.regret.sum()), 16)


def test_serial_env_gives_each_copy_its_own_games():
    env = SerialEnv(2, partial(TorchRLEnv, 3, return_state=True, **DRAWN_GAME))
    env.set_seed(0)
    batch = collect_batch(env, 12)
    assert batch.shape == (2, 3, 12)
    game_count = 6 + batch["next", "done"][:, :, :-1].sum()
    assert len(batch["state"][..., :4].flatten(0, 2).unique(dim=0)) == game_count


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"action": "hold"}, "action='hold' is not available in TorchRLEnv.*use TrainingEnv"),
        ({"action": "step"}, "action"),
        ({"n_games": 0}, "n_games"),
        ({"seed": -1}, "seed"),
        ({"return_state": "no"}, "return_state"),
        ({"horizont": 5}, "unknown setting 'horizont'"),
    ],
)
def test_invalid_argument_raises(keywords, message):
    with pytest.raises(InputError, match=message):
        TorchRLEnv(**keywords)


def test_invalid_step_raises_and_changes_nothing():
    env = TorchRLEnv(2, **GAME | {"horizon": 1})
    with pytest.raises(InputError, match=r"call reset\(\) first"):
        env.step(env.full_action_spec.zero())
    tensordict = env.reset()
    with pytest.raises(InputError, match=r"actions\[0, 0\]"):
        env.step(tensordict.set(ACTION, torch.full((2, 3), 4)))
    with pytest.raises(InputError, match="must be integers"):
        env.step(tensordict.set(ACTION, torch.zeros(2, 3)))
    with pytest.raises(InputError, match="not for game 1"):
        env.step(select_first_arms(tensordict.clone()).set("_step", torch.tensor([True, False])))
    with pytest.raises(AttributeError, match="reward cannot be set"):
        env.reward = "own"
    assert env.step(select_first_arms(tensordict))["next", "done"].all()
    with pytest.raises(InputError, match="after the last round"):
        env.step(tensordict)


def test_stable_baselines3_is_not_required():
    program = (
        "import sys; sys.modules['stable_baselines3'] = None\n"
        "from mmab_env.training import TorchRLEnv\n"
        "print(TorchRLEnv(2).rollout(3).numel())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split()[-1] == "6"
