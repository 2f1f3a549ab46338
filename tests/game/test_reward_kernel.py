"""The reward rule and regret, against a plain version written from their definitions."""

import itertools

import numpy as np
import pytest

import mmab_env

MEANS = [0.9, 0.35, 0.6]


def find_sole_players(joint_action, n_arms):
    return [arm < n_arms and joint_action.count(arm) == 1 for arm in joint_action]


def compute_value(joint_action, means):
    return sum(
        means[arm]
        for arm, is_alone in zip(joint_action, find_sole_players(joint_action, len(means)), strict=True)
        if is_alone
    )


def sample_draws(means, horizon, seed):
    """Each arm's draws, as observed by a single player that repeats it."""
    env, columns = mmab_env.vector_env(1, means=means, n_players=1, horizon=horizon), []
    for arm in range(len(means)):
        env.reset(seed=seed)
        columns.append([env.step([[arm]])[1].item() for _ in range(horizon)])
    return np.transpose(columns)


@pytest.mark.parametrize("allow_idle", [False, True])
@pytest.mark.parametrize("n_players", [1, 2, 3, 4])
@pytest.mark.parametrize("means", [[0.7], [0.5, 0.5], [1.0, 0.0], MEANS])
def test_every_joint_action_matches_definition(means, n_players, allow_idle):
    n_arms = len(means)
    joint_actions = 2 * list(itertools.product(range(n_arms + allow_idle), repeat=n_players))
    best = max(compute_value(joint_action, means) for joint_action in joint_actions)
    draws = sample_draws(means, len(joint_actions), seed=3)
    env = mmab_env.parallel_env(
        means=means, n_players=n_players, horizon=len(joint_actions), allow_idle=allow_idle, feedback="full"
    )
    env.reset(seed=3)
    regret = collisions = 0
    for round_index, joint_action in enumerate(joint_actions):
        before = env.regret
        observations, rewards, *_ = env.step(dict(zip(env.agents, joint_action, strict=True)))
        for name, arm, is_alone in zip(rewards, joint_action, find_sole_players(joint_action, n_arms), strict=True):
            draw, collided = (draws[round_index, arm], not is_alone) if arm < n_arms else (0, False)
            observation = observations[name]
            assert rewards[name] == observation[env.layout.reward] == draw * is_alone
            assert (observation[env.layout.collided], observation[env.layout.draw]) == (collided, draw)
            assert env.layout.last_arm(observation) == (arm if arm < n_arms else None)
            collisions += collided
        regret += best - compute_value(joint_action, means)
        assert env.regret == pytest.approx(regret, abs=1e-10)
        assert env.regret >= before
        assert env.collisions == collisions


@pytest.mark.parametrize(("n_players", "allow_idle"), [(1, False), (4, False), (7, False), (9, False), (9, True)])
def test_optimal_assignment_has_zero_regret_at_maximum_horizon(n_players, allow_idle):
    game = {"means": mmab_env.UniformMeans(7), "n_players": n_players, "horizon": 10**12, "allow_idle": allow_idle}
    result = mmab_env.simulate("oracle", runs=20, **game)
    assert not result.curves.any()
    assert result.ended_optimal.all()
