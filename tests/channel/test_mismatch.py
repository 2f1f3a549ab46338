"""Private estimates against the general mismatched-decoding formulas, and against exact enumeration."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import binom

from mmab_env import channel
from mmab_env.support.validation import InputError

MEANS = [0.9, 0.6, 0.3]
LOG_POWERS = (-20, 5.5)
mean_lists = st.lists(st.sampled_from([0, 0.5, 1]) | st.floats(1e-3, 1), min_size=2, max_size=8)


def compute_matrix_e0(means, estimate, sender, receiver, rho, power):
    """Return E0 / rho for the decoding metric of `estimate`, or at rho = 0 the generalized mutual information."""
    rewards = [np.array(values, float)[:, None] * (1 - np.eye(len(means))) for values in (means, estimate)]
    matrix, metric = (np.stack([1 - reward, reward]) for reward in rewards)
    joint, metric = matrix * np.outer(receiver, sender), metric**power
    possible = joint > 0
    ratios = np.broadcast_to((metric @ sender)[..., None], metric.shape)[possible] / metric[possible]
    return -np.log(joint[possible] @ ratios**rho) / rho if rho else -joint[possible] @ np.log(ratios)


def maximize(function, start, bounds):
    return -minimize(lambda x: -function(*x), start, bounds=bounds, tol=1e-13).fun


@pytest.mark.parametrize("means", [MEANS, [0.5, 0.5, 0.5], [1, 0, 0.5], [1, 1, 1]], ids=str)
@pytest.mark.parametrize("p", [None, [[0.5, 0.3, 0.2], [0.1, 0.5, 0.4]]])
def test_rates_and_exponents_match_the_channel_matrix(means, p):
    estimates, rate = [[0.8, 0.7, 0.1], [0.6, 0.2, 0.9]], 0.05
    result = channel.evaluate_mismatch(means, estimates, rate=rate, p=p)
    assert result.p == pytest.approx(np.array(p or [channel.capacity(estimate).p for estimate in estimates]))
    for i in (0, 1):
        arguments = means, estimates[i], result.p[1 - i], result.p[i]
        information = maximize(lambda s, a=arguments: compute_matrix_e0(*a, 0, np.exp(s)), [0], [LOG_POWERS])
        exponent = maximize(
            lambda rho, s, a=arguments: rho * (compute_matrix_e0(*a, rho, np.exp(s)) - rate),
            [0.5, 0],
            [(0, 1), LOG_POWERS],
        )
        assert result.rates[i] == pytest.approx(information, abs=1e-6)
        assert result.exponents[i] == pytest.approx(exponent, abs=1e-6)


def test_inputs_without_a_common_arm_have_rate_zero():
    result = channel.evaluate_mismatch([0.5] * 4, [[1, 1, 0, 0], [0, 0, 1, 1]])
    assert result.rates == result.exponents == (0, 0)


@settings(max_examples=30)
@given(mean_lists)
def test_exact_estimates_lose_nothing(means):
    assert channel.evaluate_mismatch(means, [means, means]).rates == pytest.approx([channel.capacity(means).value] * 2)


@given(mean_lists, st.integers(1, 10**12))
def test_robust_input_is_the_best_input_on_its_two_arms(estimate, n_samples):
    p = channel.robust_input(estimate, n_samples)
    assert np.count_nonzero(p) == 2
    assert channel.mutual_information(p, estimate) == pytest.approx(channel.capacity(np.array(estimate)[p > 0]).value)


def test_robust_input_moves_to_the_best_arms_as_samples_grow():
    estimate = [0.8, 0.81, 0.82, 0.9, 0.89]
    assert np.flatnonzero(channel.robust_input(estimate, 100)).tolist() == [0, 1]
    assert np.flatnonzero(channel.robust_input(estimate, 10**6)).tolist() == [3, 4]


def test_mean_rate_matches_enumeration_of_all_estimates():
    means, n_samples, expected = [1, 0.5, 0], 2, 0
    for shuffled in itertools.permutations(means):
        outcomes = [
            (
                binom.pmf(count, n_samples, 0.5),
                (np.where(np.equal(shuffled, 0.5), count, np.multiply(shuffled, 2)) + 1) / 4,
            )
            for count in range(3)
        ]
        for (first_weight, first), (second_weight, second) in itertools.product(outcomes, repeat=2):
            sender, receiver = channel.capacity(first).p, channel.capacity(second).p
            rate = channel.mutual_information(sender, shuffled, receiver=receiver, assumed=second)
            expected += first_weight * second_weight * rate / 6
    result = channel.compare_input_rules(means, n_samples, trials=2000)["plug-in"]
    assert result.loss_standard_error < 0.003
    assert result.loss == pytest.approx(
        1 - expected / channel.capacity(means).value, abs=5 * result.loss_standard_error
    )


# The losses are from a separate simulation of 5,000 trials, with uniform inputs on two arms and matched decoders.
@pytest.mark.parametrize(("n_arms", "plug_in_loss"), [(5, 0.33), (10, 0.59)])
def test_robust_rule_avoids_most_of_the_loss_on_close_means(n_arms, plug_in_loss):
    results = channel.compare_input_rules(np.linspace(0.9, 0.8, n_arms), 100)
    assert list(results)[-1] == "plug-in"
    # Five standard errors of 400 trials are at most 0.09.
    assert results["plug-in"].loss == pytest.approx(plug_in_loss, abs=0.09)
    assert results["robust"].loss < 0.12
    assert results["robust"].outage < 0.01 < results["plug-in"].outage


def test_robust_rule_beats_fixed_arms_on_distinct_means():
    results = channel.compare_input_rules(np.linspace(0.9, 0.1, 5), 1000)
    assert results["robust"].loss < 0.05 < 0.3 < results["fixed"].loss


def test_custom_rule_and_seed():
    rules = {"uniform": lambda estimate, n_samples: [0.25] * 4}
    result = channel.compare_input_rules([1] * 4, 10, rules=rules, trials=5)["uniform"]
    assert result.rate == pytest.approx(channel.mutual_information([0.25] * 4, [1] * 4))
    assert result.exponent == pytest.approx(channel.e0([0.25] * 4, 1, [1] * 4))
    first, again, other = (channel.compare_input_rules(MEANS, 10, trials=20, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert channel.compare_input_rules([0, 0], 10, trials=2)["robust"] == (0, 0, 0, 0, 1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: channel.evaluate_mismatch(MEANS, MEANS), r"estimates must be an array of shape \(2, K\)"),
        (lambda: channel.evaluate_mismatch(MEANS, [MEANS, [0.5]]), "estimates must be"),
        (lambda: channel.evaluate_mismatch(MEANS, [MEANS, [0.5, 0.5, 2]]), r"estimates\[1\]\[2\]"),
        (lambda: channel.evaluate_mismatch(MEANS, [MEANS] * 2, p=[MEANS] * 2), r"p\[0\] must be a distribution"),
        (lambda: channel.robust_input([0.5], 10), "two arms"),
        (lambda: channel.robust_input(MEANS, 0), "n_samples"),
        (lambda: channel.compare_input_rules(MEANS, 10, trials=10**6), "trials"),
        (lambda: channel.compare_input_rules(MEANS, 10, rules=["robust"]), "rules must be a dict"),
        (lambda: channel.compare_input_rules(MEANS, 10, rules={"raw": lambda estimate, n: estimate}), "rule 'raw'"),
    ],
)
def test_invalid_input_raises(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
