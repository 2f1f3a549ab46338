import copy
import pickle
import warnings

import numpy as np
import pettingzoo
import pytest
from pettingzoo import test as api_tests
from pettingzoo.test.state_test import state_test
from pettingzoo.utils import parallel_to_aec

import mmab_env
from mmab_env import InputError

GAMES = {
    "default": {},
    "all options": {
        "means": mmab_env.UniformMeans(4),
        "shuffle_arms": True,
        "allow_idle": True,
        "feedback": "full",
        "observation": "statistics",
    },
    "hidden horizon": {"reveal_horizon": False, "feedback": "collision"},
    "one arm": {"means": [1.0], "n_players": 1},
    "more players than arms": {"means": [0.5, 0.5], "n_players": 5},
    "partners": {"n_players": 3, "team": ["learner", "random", "learner"], "reward": "team", "regret_info": True},
}


def play_rounds(env, actions):
    """Return everything that the players receive."""
    steps = [env.step(dict(zip(env.agents, joint, strict=False))) for joint in actions]
    return [[{name: np.asarray(value).tolist() for name, value in part.items()} for part in step] for step in steps]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_pettingzoo_api_tests_pass(game):
    def make_env(api, **options):
        return pettingzoo.make(api, "mmab/MMAB-v0", horizon=30, **game, **options)

    api_tests.parallel_api_test(make_env("parallel"), num_cycles=50)
    api_tests.api_test(make_env("aec"), num_cycles=50)
    api_tests.parallel_seed_test(lambda: make_env("parallel"), num_cycles=20)
    api_tests.seed_test(lambda: make_env("aec"), num_cycles=20)
    api_tests.render_test(lambda render_mode: make_env("aec", render_mode=render_mode))
    state_test(make_env("aec"), make_env("parallel"))


def test_pettingzoo_api_tests_pass_with_max_cycles_and_drawn_player_count():
    api_tests.max_cycles_test(mmab_env)
    with warnings.catch_warnings():
        # It expects every possible agent to appear.
        warnings.filterwarnings("ignore", "No agents present but not all possible_agents")
        api_tests.parallel_api_test(mmab_env.parallel_env(n_players=range(1, 6), horizon=5))


@pytest.mark.filterwarnings("ignore")
def test_torchrl_wrapper_collects_rollout():
    from torchrl.envs import PettingZooWrapper, check_env_specs

    env = PettingZooWrapper(mmab_env.parallel_env(n_players=3, horizon=12), return_state=True, seed=0)
    check_env_specs(env)
    rollout = env.rollout(50)
    assert rollout["next", "player", "reward"].shape == (12, 3, 1)
    assert rollout["next", "terminated"][-1]


@pytest.mark.parametrize("reveal", [True, False])
@pytest.mark.parametrize("horizon", [1, 3])
def test_known_horizon_terminates_and_hidden_horizon_truncates(reveal, horizon):
    env = mmab_env.parallel_env(n_players=1, horizon=horizon, reveal_horizon=reveal)
    env.reset(seed=0)
    ends = [(step[2]["player_0"], step[3]["player_0"]) for step in play_rounds(env, [[0]] * horizon)]
    assert ends == [(False, False)] * (horizon - 1) + [(reveal, not reveal)]
    assert env.agents == []
    with pytest.raises(InputError, match="after the last round"):
        env.step({})


@pytest.mark.parametrize("observation", ["last", "statistics"])
def test_collisions_are_indistinguishable_from_zero_means(observation):
    """Collisions of 4 players on arms of mean 1 must look like a single player's pulls of arms of mean 0."""
    histories = []
    for means, n_players in ([1.0, 1.0, 1.0], 4), ([0.0, 0.0, 0.0], 1):
        env = mmab_env.parallel_env(means=means, n_players=n_players, horizon=9, observation=observation)
        observations, infos = env.reset(seed=n_players)
        assert observations["player_0"].base is None
        steps = play_rounds(env, [[t % 3] * 4 for t in range(9)])
        own = [[part["player_0"] for part in step] for step in steps]
        spaces = env.observation_space("player_0"), env.action_space("player_0")
        histories.append((observations["player_0"].tolist(), infos["player_0"], own, spaces))
    assert histories[0] == histories[1]


def test_hidden_horizon_does_not_affect_observations():
    histories = []
    for horizon in (10, 1000):
        env = mmab_env.parallel_env(horizon=horizon, reveal_horizon=False, observation="statistics")
        env.reset(seed=0)
        histories.append(play_rounds(env, [[0, 1]] * 9))
    assert histories[0] == histories[1]


def test_observations_own_their_memory():
    env = mmab_env.parallel_env()
    env.reset(seed=0)
    first = env.step({"player_0": 0, "player_1": 1})[0]["player_0"]
    expected = first.copy()
    env.step({"player_0": 2, "player_1": 1})
    assert first.base is None
    assert (first == expected).all()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copy_during_game_continues_independently(clone):
    actions = np.random.default_rng(0).integers(5, size=(40, 2))
    env = mmab_env.parallel_env(**GAMES["all options"], horizon=40, render_mode="ansi")
    env.reset(seed=1)
    play_rounds(env, actions[:15])
    duplicate = clone(env)
    assert play_rounds(duplicate, actions[15:]) == play_rounds(env, actions[15:])
    assert (duplicate.regret, duplicate.render()) == (env.regret, env.render())
    duplicate.reset(), env.reset()
    assert (duplicate.means == env.means).all()


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        *(
            ({"player_0": 0, "player_1": invalid}, "the action of player_1 must be an integer from 0 to 4")
            for invalid in (-1, 5, 1.5, float("nan"), None, "1", True, 2**70, np.int64(-3), np.array([1, 2]))
        ),
        ({"player_0": 0}, "no entry for player_1"),
        ({"player_0": 0, "player_1": 1, "player_9": 1}, "player_9"),
        ([0, 1], "actions must be a dict"),
    ],
)
def test_invalid_action_changes_nothing(actions, message):
    env, reference = mmab_env.parallel_env(), mmab_env.parallel_env()
    env.reset(seed=0), reference.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(actions)
    assert play_rounds(env, [[0, 1]] * 20) == play_rounds(reference, [[np.uint8(0), np.array(1)]] * 20)
    assert env.regret == reference.regret


def test_step_before_reset_raises():
    with pytest.raises(InputError, match="reset"):
        mmab_env.parallel_env().step({})


def test_aec_round_continues_after_invalid_action():
    env = mmab_env.env(means=[1.0, 1.0])
    env.reset(seed=0)
    with pytest.raises(InputError, match="player_0"):
        env.step(7)
    env.step(0)
    env.step(1)
    assert env.rewards == {"player_0": 1.0, "player_1": 1.0}


def test_state_contains_means_and_collisions():
    env = mmab_env.parallel_env(means=[0.25, 0.75], n_players=3)
    env.reset(seed=0)
    observations = env.step({"player_0": 1, "player_1": 0, "player_2": 1})[0]
    player_blocks = env.state()[2:].reshape(3, -1)
    assert env.state()[:2].tolist() == [0.25, 0.75]
    assert player_blocks[:, :2].tolist() == [[1, 1], [1, 0], [1, 1]]
    assert (player_blocks[:, 2:] == list(observations.values())).all()


def test_rendering_shows_pulls_rewards_and_collisions(capsys):
    frames = {}
    for mode in ("ansi", "human", "rgb_array"):
        env = mmab_env.parallel_env(means=[1.0, 0.0], render_mode=mode)
        env.reset(seed=0)
        play_rounds(env, [[0, 1], [1, 1]])
        frames[mode] = env.render()
    assert [line.split() for line in frames["ansi"].splitlines()[2:]] == [["1", "p0+", "p1"], ["2", ".", "X"]]
    assert capsys.readouterr().out == frames["ansi"] + "\n"
    corners = frames["rgb_array"][:24:12, :24:12].reshape(4, 3)
    assert len(np.unique(corners, axis=0)) == 4


def test_aec_env_matches_pettingzoo_converter():
    logs = []
    for env in mmab_env.env(n_players=3, horizon=20), parallel_to_aec(mmab_env.parallel_env(n_players=3, horizon=20)):
        env.reset(seed=0)
        logs.append([])
        for turn, name in enumerate(env.agent_iter()):
            observation, reward, terminated, *rest = env.last()
            logs[-1].append((name, observation.tolist(), reward, terminated, rest, dict(env.rewards)))
            env.step(None if terminated else turn * turn % 5)
    assert len(logs[0]) == 63
    assert logs[0] == logs[1]


@pytest.mark.parametrize("action", ["round", "hold"])
def test_aec_env_has_documented_attributes(action):
    env = mmab_env.env(means=[0.75, 0.5], horizon=1, action=action)
    env.reset(seed=0)
    env.step(0)
    env.step(0)
    assert (env.regret, env.collisions, env.means.tolist(), env.n_players) == (1.25, 2, [0.75, 0.5], 2)
    assert env.observe("player_0").shape == (env.layout.size,)


@pytest.mark.parametrize("make_env", [mmab_env.parallel_env, mmab_env.env])
def test_supersuit_frame_skip_advances_several_rounds(make_env):
    import supersuit

    env = supersuit.frame_skip_v0(make_env(horizon=12), 3)
    env.reset(seed=0)
    for action in [{"player_0": 0, "player_1": 1}] if make_env is mmab_env.parallel_env else [0, 1]:
        env.step(action)
    assert env.unwrapped.round == 3


def test_infos_are_distinct_across_players_and_steps():
    env = mmab_env.parallel_env(horizon=3, regret_info=True)
    infos = [env.reset(seed=0)[1], *(env.step({"player_0": 0, "player_1": 1})[4] for _ in range(3))]
    assert len({id(info) for step_infos in infos for info in step_infos.values()}) == 8
