"""The closed forms against Gallager's general formula on the channel matrix, in 60-digit arithmetic."""

import math

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmab_env import channel
from mmab_env.support.validation import InputError

MEANS = [0.9, 0.6, 0.3]
P = [0.5, 0.3, 0.2]

means_values = st.sampled_from([0, 1e-12, 1e-6, 0.5, 1 - 1e-12, 1]) | st.floats(1e-6, 1)
rho_values = st.sampled_from([1e-12, 1e-6, 1]) | st.floats(1e-9, 1)


def make_input_strategy(n_arms):
    cuts = st.lists(st.integers(0, 2**30), min_size=n_arms - 1, max_size=n_arms - 1)
    return cuts.map(lambda points: np.diff([0, *sorted(points), 2**30]) / 2**30)


def compute_output_law(means, p, n_players, own, other):
    """P(y | own, other) for y = 0, 1."""
    reward_probability = (own != other) * mp.mpf(means[own]) * (1 - mp.mpf(p[own])) ** (n_players - 2)
    return 1 - reward_probability, reward_probability


def compute_matrix_e0(p, rho, means, receiver, n_players):
    arms, power = range(len(p)), 1 + mp.mpf(rho)
    return -mp.log(
        sum(
            receiver[a]
            * sum(p[b] * compute_output_law(means, p, n_players, a, b)[y] ** (1 / power) for b in arms) ** power
            for a in arms
            for y in (0, 1)
        )
    )


def compute_matrix_information(p, means, receiver, n_players):
    total = 0
    for a, b, y in np.ndindex(len(p), len(p), 2):
        given_both = compute_output_law(means, p, n_players, a, b)[y]
        if given_both * p[b]:
            given_own = sum(p[c] * compute_output_law(means, p, n_players, a, c)[y] for c in range(len(p)))
            total += given_both * receiver[a] * p[b] * mp.log(given_both / given_own)
    return total


@settings(deadline=None, max_examples=150, derandomize=True)
@given(st.lists(means_values, min_size=1, max_size=4), rho_values, st.sampled_from([2, 2, 3, 7]), st.data())
def test_closed_forms_match_the_channel_matrix(means, rho, n_players, data):
    p = data.draw(make_input_strategy(len(means))).tolist()
    receiver = data.draw(st.just(p) | make_input_strategy(len(means)).map(np.ndarray.tolist))
    with mp.workdps(60):
        exponent = float(compute_matrix_e0(p, rho, means, receiver, n_players))
        information = float(compute_matrix_information(p, means, receiver, n_players))
    keywords = {"n_players": n_players, "receiver": receiver}
    # With J > 2, a mean times (1 - p)^(J - 2) is rounded by 1e-16, and its complement can be as small as 1e-9.
    tolerance = 1e-11 if n_players == 2 else 1e-7
    assert channel.e0(p, rho, means, **keywords) == pytest.approx(exponent, rel=tolerance, abs=1e-55)
    assert channel.mutual_information(p, means, **keywords) == pytest.approx(information, rel=tolerance, abs=1e-55)


def test_reference_value():
    assert channel.e0(P, 0.7, MEANS) == pytest.approx(0.1944231867, abs=1e-10)
    assert channel.e0(P, 0, MEANS) == 0


@pytest.mark.parametrize(("rho", "n_players"), [(1, 2), (0.4, 3), (1e-9, 2)])
@pytest.mark.parametrize("assumed", [[0.2, 0.9, 0.5], [1e-6, 2e-6, 0]])
def test_mismatch_matches_the_general_formula_at_its_best_power(assumed, rho, n_players):
    def compute_exponent(log_power):
        total = 0
        for a, b, y in np.ndindex(3, 3, 2):
            if probability := compute_output_law(MEANS, P, n_players, a, b)[y]:
                metric = [compute_output_law(assumed, P, n_players, a, c)[y] + 1e-99 * (a != c) for c in range(3)]
                expected_metric = sum(P[c] * (metric[c] / metric[b]) ** mp.exp(log_power) for c in range(3))
                total += probability * P[a] * P[b] * expected_metric**rho
        return -mp.log(total / (sum(map(mp.mpf, P)) ** (2 + mp.mpf(rho))))

    with mp.workdps(40):
        low, high = -5, 16
        for _ in range(45):
            left, right = low + (high - low) / 3, high - (high - low) / 3
            low, high = (left, high) if compute_exponent(left) < compute_exponent(right) else (low, right)
        expected = float(compute_exponent(low))
    value = channel.e0(P, rho, MEANS, n_players=n_players, assumed=assumed)
    assert value == pytest.approx(expected, rel=1e-9, abs=0)
    assert value < 0.99 * channel.e0(P, rho, MEANS, n_players=n_players)


@pytest.mark.parametrize("means", [MEANS, [1, 1e-6, 0], [3e-6, 1e-6, 2e-6]])
def test_assuming_the_true_means_loses_nothing(means):
    assert channel.e0(P, 0.6, means, assumed=means) == pytest.approx(channel.e0(P, 0.6, means), rel=1e-10, abs=0)


def test_a_wrong_ranking_sends_the_input_to_the_wrong_arms():
    mismatched = channel.capacity(MEANS, assumed=MEANS[::-1])
    assert mismatched.p[0] == 0
    assert mismatched.value < 0.5 * channel.capacity(MEANS).value


def test_the_exponent_is_a_line_below_the_critical_rate_and_ends_at_capacity():
    cutoff, capacity = channel.optimal_input(MEANS, 1).value, channel.capacity(MEANS).value
    assert channel.random_coding_exponent(0.1, MEANS).value == pytest.approx(cutoff - 0.1, rel=1e-12)
    assert channel.random_coding_exponent(capacity * 0.9999, MEANS).value > 0
    assert channel.random_coding_exponent(capacity * 1.0001, MEANS).value == 0


def test_the_exponent_at_the_slope_of_e0_is_the_tangents_intercept():
    rate = (channel.e0(P, 0.40001, MEANS) - channel.e0(P, 0.39999, MEANS)) / 2e-5
    exponent = channel.random_coding_exponent(rate, MEANS, p=P)
    assert exponent.rho == pytest.approx(0.4, abs=1e-6)
    assert exponent.value == pytest.approx(channel.e0(P, 0.4, MEANS) - 0.4 * rate, rel=1e-10)


def test_a_noiseless_channel_has_the_union_bound():
    assert channel.gallager_bound(17, 10, [1, 1]) == pytest.approx(16 / 2**10)
    assert channel.shortest_length(17, 16 / 2**10, [1, 1]) == 10
    assert channel.gallager_bound(1, 10, [1, 1]) == 0


@pytest.mark.parametrize(("n_messages", "error"), [(2, 0.1), (2**16, 1e-6), (2**2000, 1e-3)], ids=["1", "16", "2000"])
def test_the_shortest_length_is_where_the_bound_crosses_the_error(n_messages, error):
    length = channel.shortest_length(n_messages, error, MEANS)
    assert channel.gallager_bound(n_messages, length, MEANS) <= error
    assert channel.gallager_bound(n_messages, length - 1, MEANS) > error


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: channel.e0([0.5, 0.4, 0.2], 1, MEANS), "sums to 1.1"),
        (lambda: channel.e0([1.5, -0.5, 0], 1, MEANS), r"p\[0\]"),
        (lambda: channel.e0([0.5, 0.5], 1, MEANS), "each of 3 arms"),
        (lambda: channel.e0(P, 1.01, MEANS), "rho"),
        (lambda: channel.optimal_input(MEANS, math.nan), "rho"),
        (lambda: channel.capacity(MEANS, n_players=1), "n_players"),
        (lambda: channel.capacity(MEANS, assumed=[0.5]), "assumed"),
        (lambda: channel.random_coding_exponent(-1, MEANS), "rate"),
        (lambda: channel.random_coding_exponent(0, MEANS, receiver=P), "receiver requires p"),
        (lambda: channel.shortest_length(4, 0.1, [0, 0]), "requires a length above"),
    ],
)
def test_invalid_input_raises(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
