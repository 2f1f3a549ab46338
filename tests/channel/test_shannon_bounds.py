"""Shannon's bounds against general algorithms on the channel matrix of all K arms."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import rel_entr, softmax

from mmab_env import channel
from mmab_env.support.validation import InputError

CASES = [[0.9, 0.6, 0.3], [0.5, 0.5, 0.5, 0.5], [0, 1, 0], [1, 1, 1], [0.3, 1, 0.3, 0], [0.2, 0.05, 0.1], [0.99, 0.01]]


def compute_divergences(joint, means):
    """Return shape (2, K, K): each receiver's divergence from its output law given only its own arm."""
    reward = np.array(means, float)[:, None] * (1 - np.eye(len(means)))
    matrix = np.stack([1 - reward, reward], axis=-1)  # (own arm, other arm, output)
    divergences = []
    for pairs in (joint, joint.T):
        output = np.einsum("ab,aby->ay", pairs, matrix) / pairs.sum(axis=1, keepdims=True)
        divergences.append(rel_entr(matrix, output[:, None]).sum(axis=-1))
    return np.array([divergences[0], divergences[1].T])


def run_blahut_arimoto(means, weight):
    """Return a lower and an upper bound on the largest weighted sum of the rates over correlated inputs."""
    joint = np.full((len(means),) * 2, len(means) ** -2.0)
    for _ in range(20_000):
        gradient = np.tensordot([weight, 1 - weight], compute_divergences(joint, means), 1)
        lower, upper = np.sum(joint * gradient), gradient.max()
        if upper - lower < 1e-6 * upper:
            return lower, upper
        joint = np.maximum(joint * np.exp(gradient), 1e-200)
        joint /= joint.sum()
    raise AssertionError(f"no convergence: {lower}, {upper}")


def maximize_over_independent_inputs(means, weight):
    def compute_loss(logits):
        joint = np.outer(*softmax(logits.reshape(2, -1), axis=1))
        return -np.sum(joint * np.tensordot([weight, 1 - weight], compute_divergences(joint, means), 1))

    starts = np.random.default_rng(0).normal(size=(4, 2 * len(means)))
    return max(-minimize(compute_loss, start, bounds=[(-12, 12)] * len(start), tol=1e-11).fun for start in starts)


@pytest.mark.parametrize(("means", "expected"), [([1, 0], (0.61695, 0.69424)), ([1, 1], (1, 1))])
def test_published_values_in_bits(means, expected):
    assert np.divide(channel.capacity_bounds(means), math.log(2)) == pytest.approx(expected, abs=5e-6)


@pytest.mark.parametrize("means", CASES, ids=str)
def test_bounds_and_regions_match_the_channel_matrix(means):
    bounds, region = channel.capacity_bounds(means), channel.capacity_region(means)
    for weight in (0.25, 0.5):
        outer, inner = ((polygon @ [weight, 1 - weight]).max() for polygon in (region.outer, region.inner))
        lower, upper = run_blahut_arimoto(means, weight)
        assert lower - 1e-12 <= outer <= upper + 1e-8
        local_optimum = maximize_over_independent_inputs(means, weight)
        assert inner - 1e-5 < local_optimum <= inner + 1e-12
    assert bounds == pytest.approx((inner, outer), rel=1e-7)


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0, 1e-12, 1e-6, 0.5, 1 - 1e-9, 1]) | st.floats(1e-3, 1), min_size=2, max_size=6))
def test_regions_are_nested_symmetric_and_end_at_the_one_way_capacity(means):
    inner, outer = channel.capacity_region(means)
    one_way = channel.capacity(means, one_way=True).value
    angles = np.linspace(0, np.pi / 2, 50)
    directions = [np.cos(angles), np.sin(angles)]
    assert ((inner @ directions).max(axis=0) <= (outer @ directions).max(axis=0) * (1 + 1e-9)).all()
    for polygon in (inner, outer):
        assert polygon[0] == pytest.approx([0, one_way], rel=1e-6, abs=0)
        assert np.array_equal(polygon, polygon[::-1, ::-1])
        assert (np.diff(polygon[:, 0]) >= -1e-5 * one_way).all()


@pytest.mark.parametrize("means", [[0.7], [0, 0, 0]])
def test_degenerate_channel_has_capacity_zero(means):
    assert channel.capacity_bounds(means) == (0, 0)
    assert not np.concatenate(channel.capacity_region(means)).any()


def test_tiny_means_keep_relative_accuracy():
    # Both bounds are proportional to the means in the limit, with a relative correction of their order.
    tiny, small = (np.divide(channel.capacity_bounds([mean, mean / 2]), mean) for mean in (1e-12, 1e-6))
    assert tiny == pytest.approx(small, rel=1e-5)


def test_invalid_means_raise():
    with pytest.raises(InputError, match=r"means\[1\]"):
        channel.capacity_bounds([0.5, 2])
