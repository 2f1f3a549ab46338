"""`action="hold"` in every environment, against `simulate` and the round-by-round loop."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from pettingzoo import test as api_tests
from stable_baselines3 import PPO

import mmab_env
from mmab_env import ENV_ID, InputError
from mmab_env.draws import uniform
from mmab_env.engine import Protocol, hold, stay
from mmab_env.envs.privileged_features import PRIVILEGED_FEATURES
from mmab_env.training import ArmPolicy, TrainingEnv
from tests.agents.sample_agents import PARTNERS, CommittedProtocol, HoldPolicy, play_act_loop

GAME = {"means": mmab_env.UniformMeans(4, 0.3, 1), "n_players": 3, "horizon": 200}
SEED = 5


class SensingHoldPolicy(HoldPolicy):
    feedback = "full"


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "hold.zip"
    PPO(ArmPolicy, TrainingEnv(4, action="hold", **GAME), n_steps=16, n_epochs=1, seed=0).learn(64).save(path)
    return str(path)


def sample_holds(policy_class, env, observations):
    """Sample for the deciding player of each game, from the random stream that `simulate` gives that player."""
    games, actions = env.games, []
    policy = policy_class(n_arms=env.settings.n_arms, allow_idle=env.settings.allow_idle)
    for index, weights in enumerate(policy.probabilities(observations, games.state["round"] == 0).cumsum(axis=1)):
        key = games.player_seeds[index, env.core.deciding_players[index]]
        actions.append(np.searchsorted(weights, uniform(key, games.state["round"][index]) * weights[-1]))
    return np.array(actions)


def play_aec_env(policy_class, team, game):
    env, regrets = mmab_env.env(team=team, action="hold", shuffle_arms=True, regret_info=True, **game), []
    for run in range(4):
        env.reset(seed=SEED, options={"run": run})
        agents = mmab_env.make_team(policy_class, env)
        for name in env.agent_iter():
            observation, _, terminated, truncated, info = env.last()
            env.step(None if terminated or truncated else agents[name].act(observation))
        regrets.append(info["regret"])
    return regrets


def play_gymnasium_env(policy_class, team, game):
    options = {"action": "hold", "split": "evaluation", "regret_info": True}
    env, regrets = gymnasium.make(ENV_ID, partners=team[1:], **options, **game), []
    for run in range(4):
        observation, info = env.reset(seed=None if run else SEED)
        while not info:
            observation, *_, info = env.step(sample_holds(policy_class, env.unwrapped, observation[None])[0])
        regrets.append(info["regret"])
    return regrets


def play_gymnasium_vector_env(policy_class, team, game):
    options = {"action": "hold", "split": "evaluation", "regret_info": True}
    env, regrets = gymnasium.make_vec(ENV_ID, 2, partners=team[1:], **options, **game), {}
    observations, _ = env.reset(seed=SEED)
    while not regrets.keys() >= set(range(4)):
        observations, *_, info = env.step(sample_holds(policy_class, env, observations))
        regrets |= {env.games.runs[index]: info["regret"][index] for index in np.flatnonzero(info.get("_regret", []))}
    return [regrets[run] for run in range(4)]


def play_training_env(policy_class, team, game):
    env, regrets = TrainingEnv(2, team, action="hold", split="evaluation", regret_info=True, **game), {}
    env.seed(SEED)
    observations = env.reset()
    while not regrets.keys() >= set(range(4)):
        runs = env.games.runs.copy()
        observations, *_, infos = env.step(sample_holds(policy_class, env, observations))
        regrets |= {run: info["regret"] for run, info in zip(runs, infos, strict=True) if info}
    return [regrets[run] for run in range(4)]


@pytest.mark.parametrize("play_env", [play_aec_env, play_gymnasium_env, play_gymnasium_vector_env, play_training_env])
@pytest.mark.parametrize("partner_name", [*PARTNERS, "saved model"])
def test_hold_env_matches_simulate_with_any_partner(play_env, partner_name, model_path):
    partner = PARTNERS.get(partner_name, model_path)
    expected = mmab_env.simulate([HoldPolicy, partner, partner], runs=4, seed=SEED, **GAME).final_regret
    assert play_env(HoldPolicy, ["learner", partner, partner], GAME) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("policy_class", "changes"),
    [
        (HoldPolicy, {}),
        (HoldPolicy, {"allow_idle": True}),
        (HoldPolicy, {"reveal_horizon": False}),
        (SensingHoldPolicy, {"feedback": "full", "allow_idle": True}),
    ],
    ids=["default", "idle action", "hidden horizon", "sensing"],
)
def test_hold_policy_plays_same_arms_in_act_loop_hold_envs_and_simulate(policy_class, changes):
    game = GAME | {"horizon": 3000} | changes
    arms = mmab_env.trace(policy_class, seed=SEED, run=1, **game).arms
    assert play_act_loop(policy_class, SEED, 1, **game)[0] == arms.tolist()
    assert set(arms.flat) == set(range(4 + game.get("allow_idle", False)))

    env = mmab_env.env(action="hold", shuffle_arms=True, **game)
    env.reset(seed=SEED, options={"run": 1})
    agents, held_arms = mmab_env.make_team(policy_class, env), np.full_like(arms, -1)
    while env.round < 3000:
        action = agents[env.agent_selection].act(env.last()[0])
        held_arms[env.round :, env.agents.index(env.agent_selection)] = action
        env.step(action)
    assert np.array_equal(held_arms, arms)

    expected = mmab_env.simulate(policy_class, runs=4, seed=SEED, **game).final_regret
    assert play_training_env(policy_class, "learner", game) == pytest.approx(expected)


def record_first_player(other_arms, **game):
    """Return all that player 0 receives. The other players cycle through `other_arms`."""
    env, history = mmab_env.env(action="hold", horizon=400, **game), []
    env.reset(seed=0)
    for turn, name in enumerate(env.agent_iter()):
        observation, reward, terminated, truncated, info = env.last()
        if name == "player_0":
            history.append((observation.tolist(), reward, terminated, truncated, info, env.observation_space(name)))
        env.step(None if terminated else len(history) % 2 if name == "player_0" else other_arms[turn % len(other_arms)])
    return history


def test_actor_input_is_independent_of_player_count_other_means_and_teammate_decision_times():
    expected = record_first_player([], means=[0.8, 0.5, 0.9, 0.1], n_players=1)
    assert record_first_player([2, 3, 3], means=[0.8, 0.5, 0.2, 1.0], n_players=4) == expected
    assert record_first_player([1], means=[0.8, 0.5, 0.9, 0.1], n_players=2) != expected


def test_collisions_are_indistinguishable_from_zero_means():
    class SecondArmProtocol(CommittedProtocol):
        arm: int = 1

    expected = record_first_player([], means=[0.0, 0.0], n_players=1)
    team = ["learner", CommittedProtocol, SecondArmProtocol]
    assert record_first_player([], means=[1.0, 1.0], n_players=3, team=team) == expected


def test_privileged_features_are_only_appended():
    actor_env, critic_env = (TrainingEnv(3, action="hold", privileged=flag, **GAME) for flag in (False, True))
    actor_env.seed(0), critic_env.seed(0)
    expected, observations, size = actor_env.reset(), critic_env.reset(), actor_env.layout.size
    for actions in np.random.default_rng(0).integers(4, size=(600, 3)):
        assert np.array_equal(observations[:, :size], expected)
        assert all(row in critic_env.observation_space for row in observations)
        true_means = observations[:, size:].reshape(3, 4, -1)[:, :, PRIVILEGED_FEATURES.index("true_mean")]
        assert true_means == pytest.approx(critic_env.means)
        expected, expected_rewards, *_ = actor_env.step(actions)
        observations, rewards, *_ = critic_env.step(actions)
        assert np.array_equal(rewards, expected_rewards)
    assert critic_env.games.runs.min() >= 3


@pytest.mark.parametrize("make_env", [mmab_env.parallel_env, lambda **options: mmab_env.vector_env(2, **options)])
def test_joint_step_envs_reject_hold_actions_and_name_alternative(make_env):
    with pytest.raises(InputError, match=r"reveal when teammates decide; use .*TrainingEnv"):
        make_env(action="hold")


def test_make_team_rejects_round_agent_in_hold_env():
    env = mmab_env.env(action="hold")
    env.reset(seed=0)
    with pytest.raises(InputError, match="does not take hold actions"):
        mmab_env.make_team("random", env)


def test_partner_protocol_is_resumed_only_between_its_macro_actions():
    rounds = []

    class TwoStepProtocol(Protocol):
        def play(self):
            yield hold(1, 500_000)
            rounds.append(self.round)
            yield stay(1)

    env = gymnasium.make(ENV_ID, partners=TwoStepProtocol, means=[1.0, 1.0], horizon=10**6, action="hold")
    env.reset(seed=0)
    steps = [env.step(0)]
    while not steps[-1][2]:
        steps.append(env.step(0))
    # Each hold adds a quarter to the count, and ln(1e6) / ln(1.25) = 62.
    assert len(steps) <= 62
    assert (sum(step[1] for step in steps), rounds) == (10**6, [500_000])


def test_own_rewards_in_aec_env_sum_to_rewards_of_trace():
    env, totals = mmab_env.env(action="hold", shuffle_arms=True, **GAME), {}
    env.reset(seed=SEED)
    agents = mmab_env.make_team(HoldPolicy, env)
    for name in env.agent_iter():
        observation, reward, terminated, *_ = env.last()
        totals[name] = totals.get(name, 0) + reward
        env.step(None if terminated else agents[name].act(observation))
    assert list(totals.values()) == mmab_env.trace(HoldPolicy, seed=SEED, **GAME).rewards.sum(axis=0).tolist()


@pytest.mark.parametrize("reward", ["expected", "normalized"])
def test_episode_return_is_function_of_regret_for_drawn_horizons(reward):
    env = TrainingEnv(8, reward=reward, action="hold", regret_info=True, **GAME | {"horizon": range(5, 200)})
    env.seed(0)
    env.reset()
    finished_horizons = set()
    for actions in np.random.default_rng(0).integers(4, size=(500, 8)):
        horizons = env.games.state["horizon"].copy()
        for horizon, info in zip(horizons, env.step(actions)[3], strict=True):
            if info:
                scale = 0.08 * 3**1.1 * 4**0.7 * np.log1p(horizon) ** 2
                loss = info["regret"] / 3 if reward == "expected" else 10 * np.log1p(info["regret"] / (10 * scale))
                assert info["episode"]["r"] == pytest.approx(-loss, rel=1e-5)
                assert info["terminal_observation"][env.layout.elapsed] == 1
                finished_horizons.add(horizon)
    assert len(finished_horizons) > 10


@pytest.mark.parametrize("actions", [[0, 4], [-1, 0], [0.5, 0], [0]])
def test_invalid_hold_action_changes_nothing(actions):
    options = {"action": "hold", "autoreset_mode": AutoresetMode.SAME_STEP}
    env, reference = (gymnasium.make_vec(ENV_ID, 2, **options, **GAME) for _ in range(2))
    env.reset(seed=0), reference.reset(seed=0)
    for _ in range(10):
        with pytest.raises(InputError, match="actions"):
            env.step(actions)
        assert np.array_equal(env.step([1, 2])[0], reference.step([1, 2])[0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [{}, {"privileged": True, "reward": "normalized"}, {"reveal_horizon": False, "horizon": range(20, 200)}],
    ids=["default", "privileged", "drawn hidden horizon"],
)
def test_library_checkers_pass(options):
    game = GAME | {"action": "hold"} | options
    api_tests.api_test(mmab_env.env(**game), num_cycles=300)
    api_tests.seed_test(lambda: mmab_env.env(**game), num_cycles=50)
    check_env(gymnasium.make(ENV_ID, render_mode="rgb_array", **game).unwrapped)
