import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmab_env
from mmab_env.features import ARM_STATISTICS, FEATURES, compute_features, reset_arm_statistics, update_arm_statistics

PULLS = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), max_size=60)


def compute_final_features(pulls, horizon=100):
    history = np.zeros(3, ARM_STATISTICS)
    reset_arm_statistics(history)
    for rounds, (arm, reward) in enumerate(pulls, 1):
        update_arm_statistics(history[arm], 1, reward, 1 - reward, rounds)
    compute_features(history, len(pulls), horizon)
    return dict(zip(FEATURES, history["features"].T, strict=True))


@given(PULLS, st.sampled_from([0, 60, 10**12]))
def test_features_lie_in_unit_interval(pulls, horizon):
    values = np.array(list(compute_final_features(pulls, horizon).values()))
    assert ((values >= 0) & (values <= 1)).all()


def test_features_match_worked_example():
    features = compute_final_features([(0, 1), (0, 1), (1, 0), (0, 1), (0, 0), (0, 0)])
    assert features["mean"] == pytest.approx([4 / 7, 1 / 3, 1 / 2])
    assert features["clean_mean"] == pytest.approx([4 / 5, 1 / 2, 1 / 2])
    assert features["surprise"][0] == pytest.approx(2 * math.log(5) / (2 * math.log(5) + 5))
    assert features["since_reward"][0] == pytest.approx(2 / 7)
    assert features["visit_mean"][0] == pytest.approx(1.5 / 4)
    assert features["visits"] == pytest.approx([2 / 6, 1 / 5, 0])
    assert features["current"].tolist() == features["leader"].tolist() == [1, 0, 0]


def test_long_collision_barely_changes_clean_mean():
    features = compute_final_features([(0, 1)] * 20 + [(0, 0)] * 20 + [(0, 1)])
    assert features["mean"][0] < 0.52
    assert features["clean_mean"][0] > 0.9


@given(PULLS)
def test_features_are_equivariant_under_arm_permutation(pulls):
    original, permuted = (
        compute_final_features(pulls),
        compute_final_features([((arm + 1) % 3, reward) for arm, reward in pulls]),
    )
    for name in "mean", "clean_mean", "surprise", "current", "since_pull", "visits":
        assert np.roll(original[name], 1) == pytest.approx(permuted[name])


def test_hidden_horizon_does_not_affect_features():
    observations = []
    for horizon in 10, 1000:
        games = mmab_env.vector_env(1, horizon=horizon, reveal_horizon=False, observation="statistics")
        games.reset(seed=0)
        observations.append([games.step([[0, arm]])[0] for arm in range(5)])
    np.testing.assert_array_equal(*observations)
