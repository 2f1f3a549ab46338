"""Agents that skip most rounds' decisions still follow their paper's decision rule in every round."""

import numpy as np
import pytest

import mmab_env
from baselines.dpe1 import DPE1
from baselines.lugosi_mehrabian import LugosiMehrabian1
from baselines.steps.indices import kl_ucb

INSTANCES = [([0.9, 0.7, 0.5, 0.3, 0.1], 3), ([0.99, 0.97, 0.96, 0.9], 2), ([0.08, 0.05, 0.02], 2), ([1, 1, 0.5, 0], 3)]
HORIZON = 3000
TOLERANCE = 1e-9
exact_kl_ucb = np.vectorize(kl_ucb, otypes=[float])


def generate_histories(agent, means, n_players):
    """Yield, for each player, the arm, collision flag and every arm's index in each round."""
    game = {"means": means, "n_players": n_players, "horizon": HORIZON, "feedback": "full", "shuffle_arms": True}
    trace, env = mmab_env.trace(agent, seed=2, **game), mmab_env.parallel_env(**game)
    env.reset(seed=2)
    steps = [env.step(dict(zip(env.agents, joint_action, strict=True)))[0].values() for joint_action in trace.arms]
    draws = np.array([[observation[len(means) + 3] for observation in step] for step in steps])
    for player in range(n_players):
        pulled = np.eye(len(means))[trace.arms[:, player]]
        pulled_draws = pulled * draws[:, player, None]
        pulls, successes = pulled.cumsum(0) - pulled, pulled_draws.cumsum(0) - pulled_draws
        mean, level = successes / np.maximum(pulls, 1), np.log(trace.rounds)[:, None] / np.maximum(pulls, 1)
        index = mean + np.sqrt(level / 2) if "index=ucb" in agent else exact_kl_ucb(mean, level)
        yield trace.arms[:, player], trace.collided[:, player], np.where(pulls, index, 99)


@pytest.mark.parametrize(("means", "n_players"), INSTANCES)
@pytest.mark.parametrize("agent", ["mctopm", "randtopm", "mctopm:index=ucb"])
def test_top_m_switches_follow_published_rule(agent, means, n_players):
    n_switches = 0
    for arms, collided, index in generate_histories(agent, means, n_players):
        ranked, acquired = -np.sort(-index), False
        for t in range(1, HORIZON):
            previous_arm, arm, min_top_index = arms[t - 1], arms[t], ranked[t, n_players - 1]
            assert index[t, arm] >= min_top_index - TOLERANCE
            resamples = collided[t - 1] and (agent == "randtopm" or not acquired)
            if index[t, previous_arm] > ranked[t, n_players] + TOLERANCE and not resamples:
                assert arm == previous_arm
            overtaking = (index[t] > ranked[t, n_players] + TOLERANCE) & (index[t - 1] <= index[t - 1, previous_arm])
            if (
                index[t, previous_arm] < min_top_index - TOLERANCE
                and overtaking.any()
                and not (resamples and agent == "randtopm")
            ):
                assert index[t - 1, arm] <= index[t - 1, previous_arm] + TOLERANCE
            acquired, n_switches = arm == previous_arm and not resamples, n_switches + (arm != previous_arm)
    assert n_switches >= n_players


@pytest.mark.parametrize(("means", "n_players"), INSTANCES)
@pytest.mark.parametrize("agent", ["rhorand", "rhorand:index=ucb"])
def test_rhorand_keeps_one_rank_between_collisions(agent, means, n_players):
    for arms, collided, index in generate_histories(agent, means, n_players):
        matches_rank = abs(-np.sort(-index)[:, :n_players] - index[np.arange(HORIZON), arms, None]) < TOLERANCE
        segments = np.split(matches_rank, np.flatnonzero(collided) + 1)
        assert all(segment.all(axis=0).any() for segment in segments)
        assert max(map(len, segments)) > 100


def run_single_player(agent, means, horizon, seed=0, skip=0):
    """Yield each round's number and arm, with each arm's average and pulls before it, from round `skip` on."""
    env = mmab_env.parallel_env(means=means, n_players=1, horizon=horizon, feedback=agent.feedback)
    ((name, observation),) = env.reset(seed=seed)[0].items()
    successes, pulls = np.zeros((2, len(means)))
    for t in range(1, horizon + 1):
        arm = agent.act(observation)
        yield t, arm, successes / np.maximum(pulls, 1), pulls
        observations, rewards, *_ = env.step({name: arm})
        observation = observations[name]
        if t > skip:
            successes[arm], pulls[arm] = successes[arm] + rewards[name], pulls[arm] + 1


@pytest.mark.parametrize("means", [[0.9, 0.7, 0.5], [0.3, 0.15, 0.05], [0.95, 0.8, 0]])
def test_dpe1_leader_explores_half_the_time_while_an_index_reaches_worst_listed_mean(means):
    explored = []
    # A single player acquires an arm in K + 1 rounds and counts in (K - 1)^2.
    for t, arm, mean, pulls in run_single_player(DPE1(n_arms=3, seed=0), means, 5000, skip=8):
        if pulls.all() and (mean == mean.max()).sum() == 1:
            candidates = exact_kl_ucb(mean, (np.log(t) + 4 * np.log(np.log(t))) / pulls) >= mean.max()
            assert candidates[arm]
            explored += [arm != mean.argmax()] * int(candidates.sum() > 1)
    assert 0 < len(explored) < 4000
    # Five standard errors of a fair coin.
    assert np.mean(explored) == pytest.approx(0.5, abs=2.5 / np.sqrt(len(explored)))


@pytest.mark.parametrize("seed", range(20))
def test_lugosi_mehrabian_1_stops_in_the_first_round_that_passes_its_test(seed):
    agent = LugosiMehrabian1(n_arms=3, n_players=2, horizon=1000, confidence=0.5, patience=0, seed=seed)
    threshold = 3 * np.sqrt(0.5 * 3 * np.log(3 * 3 * 2**2 * 1000**2)) * 2 / 3
    rounds = run_single_player(agent, [0.9, 0.8, 0.1], 1000, seed)
    stop_round = next(t - 1 for t, _, mean, _ in rounds if np.diff(np.sort(mean))[0] * np.sqrt(t - 1) >= threshold)
    assert agent.round == stop_round
    assert {arm for _, arm, *_ in rounds} in ({0}, {1}, {0, 1})
