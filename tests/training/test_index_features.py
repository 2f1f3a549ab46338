import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import rel_entr

from mmab_env import InputError
from mmab_env.features import ARM_STATISTICS, N_FEATURES, compute_features, reset_arm_statistics, update_arm_statistics
from mmab_env.training import INDEX_FEATURES, ArmNetwork, append_index_features


def compute_index_features(holds, horizon):
    """Arm i has had one hold, `holds[i] = (pulls, rewards, trailing_zeros)`."""
    statistics, rounds_played = np.zeros(len(holds), ARM_STATISTICS), 0
    reset_arm_statistics(statistics)
    for arm, hold in zip(statistics, holds, strict=True):
        rounds_played += hold[0]
        update_arm_statistics(arm, *hold, rounds_played)
    compute_features(statistics, rounds_played, horizon)
    inputs = append_index_features(statistics["features"].reshape(1, -1))[:, 0].numpy()
    np.testing.assert_array_equal(inputs[:, :N_FEATURES], statistics["features"])
    return dict(zip(INDEX_FEATURES, inputs[:, N_FEATURES:].T, strict=True))


@given(st.integers(2000, 10**7), st.integers(50, 1000), st.floats(0.1, 0.6), st.integers(0, 20))
def test_deficit_equals_the_documented_formula_on_exact_counts(incumbent_pulls, clean_pulls, mean, zero_run_length):
    incumbent_rewards, rewards, pulls = (
        int(0.7 * incumbent_pulls),
        int(mean * clean_pulls),
        clean_pulls + zero_run_length,
    )
    holds = [(pulls, rewards, zero_run_length), (incumbent_pulls, incumbent_rewards, 0)]
    features = compute_index_features(holds, 10**8)

    incumbent_mean, log_pulls = (incumbent_rewards + 1) / (incumbent_pulls + 2), math.log(1 + incumbent_pulls)
    nats_per_zero = -math.log(1 - incumbent_mean)
    trusted_pulls = clean_pulls - min(0.4 / math.sqrt(nats_per_zero), rewards / 8) * log_pulls
    trusted_mean = (rewards + 1) / (trusted_pulls + 2)
    divergence = rel_entr([trusted_mean, 1 - trusted_mean], [incumbent_mean, 1 - incumbent_mean]).sum()
    age = math.log((pulls + incumbent_pulls + 1) / (pulls + 1))
    evidence = trusted_pulls * divergence + max(
        1.5 * (zero_run_length * nats_per_zero - math.log(1 + rewards)) - age, 0
    )
    required = min(1.15 * log_pulls, math.log(1 + 10**8 - pulls - incumbent_pulls)) - math.log(1 + pulls)
    deficit = required - evidence
    assert features["incumbent"].tolist() == [0, 1]
    assert features["deficit"][0] == pytest.approx(0.5 + 0.5 * deficit / (abs(deficit) + 3), abs=1e-3)


@pytest.mark.parametrize(("zero_run_length", "expected"), [(1, [1, 0]), (10, [0, 1])])
def test_improbable_zero_run_changes_the_incumbent(zero_run_length, expected):
    features = compute_index_features([(10_000, 9000, zero_run_length), (100, 50, 0)], 10**6)
    assert features["incumbent"].tolist() == expected


@given(arrays(np.float32, (2, 3 * N_FEATURES), elements=st.floats(0, 1, width=32)))
def test_index_features_lie_in_the_unit_interval(features):
    inputs = append_index_features(features)
    assert ((inputs >= 0) & (inputs <= 1)).all()


@pytest.mark.parametrize("features", [np.zeros(20), np.zeros((1, 21)), np.zeros((1, 0)), np.full((1, 20), np.nan)])
def test_invalid_features_raise(features):
    with pytest.raises(InputError, match="features"):
        append_index_features(features)


def test_import_weights_inverts_export_weights():
    torch.manual_seed(0)
    source, target, inputs = ArmNetwork(6, 8), ArmNetwork(6, 8), torch.rand(4, 3, 6)
    target.import_weights(source.export_weights())
    torch.testing.assert_close(target(inputs), source(inputs))
