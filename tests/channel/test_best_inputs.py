import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.special import softmax

from mmab_env import channel

property_settings = settings(deadline=None, max_examples=100, derandomize=True)


# Computed from the channel matrix in 40-digit arithmetic: (value, best arm's weight) at rho = 1, 0.5 and 0.
@pytest.mark.parametrize(
    ("means", "optima"),
    [
        ([0.9, 0.6, 0.3], [(0.312698149, 0.570689), (0.1786698702, 0.586844), (0.4140218265, 0.610775)]),
        ([1, 1, 1], [(0.6931471806, 0.5), (0.3465735903, 0.5), (0.6931471806, 0.5)]),
        ([0.05, 0.2, 0.1], [(0.04116890411, 0.579842), (0.02462219753, 0.618913), (0.06163372353, 0.691763)]),
        ([0.01, 0.01, 0.99], [(0.3111701994, 0.665737), (0.1799100606, 0.68003), (0.414889032, 0.705911)]),
    ],
)
def test_reference_optima(means, optima):
    results = [channel.optimal_input(means, 1), channel.optimal_input(means, 0.5), channel.capacity(means)]
    for (p, value), (expected, weight) in zip(results, optima, strict=True):
        assert value == pytest.approx(expected, rel=1e-9)
        assert p[np.argmax(means)] == pytest.approx(weight, abs=1e-6)
        assert p.sum() == 1


def maximize_by_multistart(value, shape, rng):
    def compute_loss(logits):
        return -value(softmax(logits.reshape(shape), axis=-1))

    return max(-minimize(compute_loss, 2 * rng.normal(size=math.prod(shape))).fun for _ in range(6))


@pytest.mark.parametrize(("n_arms", "n_players"), [(4, 2), (5, 3), (6, 6), (3, 7), (3, 20), (4, 40)])
def test_common_input_matches_multistart_local_search(n_arms, n_players):
    rng = np.random.default_rng(n_players)
    means, rho = rng.uniform(0.3, 1, n_arms), rng.random()
    best = channel.optimal_input(means, rho, n_players=n_players).value
    local_optimum = maximize_by_multistart(
        lambda p: channel.e0(p, rho, means, n_players=n_players) / best, (n_arms,), rng
    )
    assert 0.9 < local_optimum <= 1 + 1e-10


def test_the_optimum_is_found_on_both_sides_of_a_jump_in_its_support():
    def compute_rate(p, third):
        return channel.mutual_information(p, [0.9, 0.9, third], n_players=3)

    def compute_third_arm_gain(third):
        three = minimize(
            lambda x: -compute_rate([x[0], x[0], 1 - 2 * x[0]], third), [0.35], bounds=[(0.3, 0.44)], tol=1e-14
        )
        return -three.fun - compute_rate([0.5, 0.5, 0], third)

    jump = brentq(compute_third_arm_gain, 0.3, 0.9)
    for third, support in [(jump - 1e-8, 2), (jump + 1e-8, 3)]:
        assert np.count_nonzero(channel.capacity([0.9, 0.9, third], n_players=3).p) == support


def test_excess_players_concentrate_on_the_worst_arm():
    p = channel.capacity([0.5, 0.9, 0.8], n_players=20).p
    assert p[0] > 0.7
    assert p[1:].min() > 0.05


@pytest.mark.parametrize("means", [[0.7], [0, 0, 0]])
def test_degenerate_channel_has_value_zero(means):
    for p, value in [channel.optimal_input(means, 1), channel.capacity(means, one_way=True)]:
        assert (p.sum(), value) == (1, 0)
    assert channel.capacity_pair(means).values == (0, 0)


def test_tiny_means_have_the_limiting_optimum():
    # For two equal arms E0 tends to mu * (1 - 2^-rho) / 2 - O(mu^2), and I to mu * ln(2) / 2.
    assert channel.optimal_input([1e-12] * 3, 1).value == pytest.approx(0.25e-12, rel=1e-10, abs=0)
    assert channel.optimal_input([1e-12] * 3, 1e-12).value == pytest.approx(math.log(2) / 2e24, rel=1e-10, abs=0)


@pytest.mark.parametrize("mean", [1e-6, 0.3, 0.99, 1])
def test_one_way_capacity_is_that_of_the_z_channel(mean):
    means = [mean / 3, mean, mean / 2]
    expected = pytest.approx(math.log1p(mean * (1 - mean) ** (1 / mean - 1)), rel=1e-9, abs=0)
    assert channel.capacity(means, one_way=True).value == expected
    assert channel.capacity_pair(means, weight=1).values[0] == expected


@pytest.mark.parametrize("weight", [0.5, 0.8])
def test_input_pair_matches_multistart_local_search(weight):
    means = [0.4, 0.95, 0.5]

    def compute_objective(first, second):
        return -weight * math.exp(-first) - (1 - weight) * math.exp(-second)

    def evaluate_inputs(p):
        return compute_objective(
            channel.e0(p[1], 0.7, means, receiver=p[0]), channel.e0(p[0], 0.7, means, receiver=p[1])
        )

    pair = channel.optimal_pair(means, 0.7, weight=weight)
    assert compute_objective(*pair.values) == pytest.approx(evaluate_inputs(pair.p))
    local_optimum = maximize_by_multistart(evaluate_inputs, (2, 3), np.random.default_rng(0))
    assert compute_objective(*pair.values) - 1e-3 < local_optimum <= compute_objective(*pair.values) + 1e-12


@property_settings
@given(st.lists(st.floats(1e-6, 1) | st.just(0.5), min_size=2, max_size=12), st.floats(0, 1))
def test_two_players_use_the_two_best_arms(means, rho):
    p = channel.optimal_input(means, rho).p
    assert sorted(np.array(means)[p > 0]) == pytest.approx(sorted(means)[-2:], rel=1e-9)


@property_settings
@given(st.floats(0, 0.5), st.floats(0, 1), st.floats(0, 1), st.floats(0, 1))
def test_the_three_lemmas_of_the_two_arm_proof(x, mean, shrink, rho):
    def g(x, mean):
        return -math.expm1(-channel.e0([x, 1 - x], rho, [mean, 0], receiver=[1, 0]))

    assert g(x, mean * shrink) <= g(x, mean) + 1e-15
    assert shrink * g(x, mean) + (1 - shrink) * g(0.9, mean) <= g(shrink * x + (1 - shrink) * 0.9, mean) + 1e-15
    assert g(x, mean) <= g(1 - x, mean) + 1e-15
