from dataclasses import asdict

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from mmab_env import InputError, simulate
from mmab_env.features import FEATURES, N_FEATURES
from mmab_env.game.observations import Layout
from mmab_env.training import ArmPolicy, TrainingEnv

LAYOUT = Layout(4, observation="statistics")


def build_policy(layout=LAYOUT, privileged_features=(), action_count=4, action="round", **keywords):
    space = spaces.Box(0, 1, (layout.size + layout.n_arms * len(privileged_features),), np.float32)
    vars(space).update(layout=asdict(layout), privileged_features=privileged_features, action=action)
    torch.manual_seed(0)
    return ArmPolicy(space, spaces.Discrete(action_count), lambda progress: 1e-3, width=16, **keywords)


@pytest.mark.parametrize("action", ["round", "hold"])
def test_only_critic_reads_privileged_features(action):
    policy = build_policy(privileged_features=("mean", "occupied"), action_count=5, action=action)
    observations = torch.rand(6, LAYOUT.size + 8)
    poisoned = observations.clone()
    poisoned[:, LAYOUT.size :] = torch.nan
    actions = torch.arange(6) % 5
    values, log_probabilities, _ = policy.evaluate_actions(observations, actions)
    poisoned_values, poisoned_log_probabilities, _ = policy.evaluate_actions(poisoned, actions)
    assert torch.equal(log_probabilities, poisoned_log_probabilities)
    assert poisoned_values.isnan().all()
    assert torch.equal(values, policy.predict_values(observations))

    # No parameter is shared, so the critic's loss cannot carry privileged information into the actor.
    values.sum().backward()
    trained_layers = {name.split(".")[1] for name, each in policy.named_parameters() if each.grad is not None}
    assert trained_layers == {"critic", "critic_arms", "weight", "bias"}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("action", ["round", "hold"])
def test_permuting_arms_permutes_logits_and_preserves_value(seed, action):
    policy = build_policy(privileged_features=("mean", "occupied"), action=action)
    torch.manual_seed(seed)
    observations, order = torch.rand(3, LAYOUT.size + 8), torch.randperm(4)
    permuted = observations.clone()
    for block, width in (LAYOUT.statistics, N_FEATURES), (slice(LAYOUT.size, None), 2):
        permuted[:, block] = observations[:, block].reshape(3, 4, width)[:, order].flatten(1)
    logits = policy.compute_logits(observations, LAYOUT)
    torch.testing.assert_close(policy.compute_logits(permuted, LAYOUT), logits[:, order])
    torch.testing.assert_close(policy.predict_values(permuted), policy.predict_values(observations))


def test_duplicating_every_arm_duplicates_logits():
    policy, observations = build_policy(), torch.rand(3, LAYOUT.size)
    doubled = torch.cat([torch.zeros(3, 4), observations, observations[:, LAYOUT.statistics]], 1)
    logits = policy.compute_logits(doubled, Layout(8, observation="statistics"))
    torch.testing.assert_close(logits, policy.compute_logits(observations, LAYOUT).repeat(1, 2))


def test_observation_without_statistics_raises():
    with pytest.raises(InputError, match=r"requires observation='statistics'.*received observation='last'"):
        build_policy(Layout(4))


def test_max_deficit_prevents_a_greedy_policy_from_abandoning_the_best_arm():
    def measure_regret(max_deficit):
        model = PPO(ArmPolicy, TrainingEnv(2, action="hold"), policy_kwargs={"max_deficit": max_deficit})
        network = model.policy.mlp_extractor.arms
        weights = {name: np.zeros_like(array) for name, array in network.export_weights().items()}
        weights["embed"][FEATURES.index("mean"), 0], weights["mix"][0, 0], weights["head"][0] = 1, 1, 10
        weights["embed"][FEATURES.index("rewards"), 0] = 1
        network.import_weights(weights)
        return simulate(model, means=[0.6, 0.4], n_players=1, horizon=100_000, runs=100).final_regret

    # A team that never leaves the worse arm has regret 20,000.
    assert np.count_nonzero(measure_regret(None) > 10_000) >= 10
    assert measure_regret(2.0).max() < 10_000


def test_normalized_hold_observations_require_disabling_index_features():
    def train(**keywords):
        env = VecNormalize(TrainingEnv(4, action="hold"))
        return PPO(ArmPolicy, env, n_steps=16, policy_kwargs=keywords).learn(64)

    with pytest.raises(InputError, match=r"features in \[0, 1\].*'index_features': False"):
        train()
    assert train(index_features=False).num_timesteps == 64


@pytest.mark.parametrize("keywords", [{"max_deficit": -1}, {"max_deficit": float("nan")}, {"index_features": "no"}])
def test_invalid_keyword_raises(keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        build_policy(action="hold", **keywords)
