"""The sphere-packing and expurgated exponents against the general formulas on the channel matrix."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp, rel_entr

from mmab_env import channel
from mmab_env.support.validation import InputError

MEANS = [0.9, 0.6, 0.3]
P, RECEIVER = np.array([0.5, 0.3, 0.2]), np.array([0.25, 0.7, 0.05])
CASES = [MEANS, [0.5, 0.5, 0.5], [1, 0, 0.4], [1, 1, 0.9], [0.01, 0.02, 0]]
# A relative step of 5e-4 in rho changes a smooth maximum by about 1e-7.
RHOS = np.geomspace(1e-2, 1e3, 24_001)


def make_matrix(means, receiver):
    """Return the matrix from the sender's arm to the pair of the receiver's arm and reward."""
    reward = np.array(means, float) * (1 - np.eye(len(means)))
    return np.hstack([receiver * (1 - reward), receiver * reward])


@pytest.mark.parametrize("means", CASES, ids=str)
@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.9])
def test_exponents_match_the_channel_matrix(means, fraction):
    rate = fraction * channel.mutual_information(P, means, receiver=RECEIVER)
    matrix = make_matrix(means, RECEIVER)
    with np.errstate(divide="ignore"):
        e0 = -logsumexp((1 + RHOS[:, None]) * np.log(P @ matrix ** (1 / (1 + RHOS[:, None, None]))), axis=1)
    rhos = np.geomspace(1, 1e3, 15_001)
    ex = -rhos * np.log((np.sqrt(matrix) @ np.sqrt(matrix).T) ** (1 / rhos[:, None, None]) @ P @ P)
    sphere_packing = channel.sphere_packing_exponent(rate, means, p=P, receiver=RECEIVER)
    assert sphere_packing.value == pytest.approx((e0 - RHOS * rate).max(), rel=1e-6)
    assert sphere_packing.rho == pytest.approx(RHOS[np.argmax(e0 - RHOS * rate)], rel=1e-3)
    expurgated = channel.expurgated_exponent(rate, means, p=P, receiver=RECEIVER)
    assert expurgated.value == pytest.approx(max(0, (ex - rhos * rate).max()), rel=1e-6)


@pytest.mark.parametrize(("mean", "rate"), [(0.9, 0.1), (0.9, 0.45), (0.2, 0.01)])
def test_one_way_bound_matches_haroutunians_divergence_form(mean, rate):
    def compute_exponent(collision):
        """Minimize the divergence from the Z-channel over those with an information of at most `rate`."""
        free, tilted = 1 - collision, np.linspace(1e-9, mean, 200_001)
        information = collision * -np.log1p(-free * tilted)
        information += free * (rel_entr(tilted, free * tilted) + rel_entr(1 - tilted, 1 - free * tilted))
        best = np.interp(rate, information, tilted)
        return free * (rel_entr(best, mean) + rel_entr(1 - best, 1 - mean))

    result = minimize(lambda x: -compute_exponent(x[0]), [0.45], method="Nelder-Mead", bounds=[(0.01, 0.99)])
    exponent = channel.sphere_packing_exponent(rate, [mean / 2, mean, 0], one_way=True)
    assert exponent.value == pytest.approx(-result.fun, rel=1e-6)
    assert exponent.p == pytest.approx([1 - result.x[0], result.x[0], 0], abs=1e-3)


@settings(max_examples=30)
@given(st.lists(st.sampled_from([0, 1e-9, 0.5, 1]) | st.floats(1e-3, 1), min_size=1, max_size=5), st.floats(0, 1.2))
def test_achievable_exponents_lie_below_the_upper_bounds(means, fraction):
    rate = fraction * channel.capacity(means).value
    random_coding = channel.random_coding_exponent(rate, means)
    expurgated = channel.expurgated_exponent(rate, means, p=random_coding.p).value
    sphere_packing = channel.sphere_packing_exponent(rate, means, p=random_coding.p).value
    tolerance = 1e-7 * max(means)
    assert max(random_coding.value, expurgated) <= sphere_packing + tolerance
    assert sphere_packing <= channel.sphere_packing_exponent(rate, means, one_way=True).value + tolerance
    if random_coding.rho < 0.999:
        assert sphere_packing == pytest.approx(random_coding.value, abs=tolerance)


def test_zero_rate_limits():
    assert channel.expurgated_exponent(0, [0.75, 0.75]).value == pytest.approx(math.log(2) / 2)
    assert channel.sphere_packing_exponent(0, [0.75, 0.75]).value == pytest.approx(math.log(2))
    assert channel.sphere_packing_exponent(0, [0.75, 0.75], one_way=True).value == pytest.approx(math.log(4))


@pytest.mark.parametrize("compute_exponent", [channel.sphere_packing_exponent, channel.expurgated_exponent])
def test_noiseless_channel_has_an_infinite_exponent_below_capacity(compute_exponent):
    assert compute_exponent(0.693, [1, 1]).value == math.inf
    assert compute_exponent(0.694, [1, 1]).value == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: channel.sphere_packing_exponent(-1, MEANS), "rate"),
        (lambda: channel.sphere_packing_exponent(0, MEANS, p=P, one_way=True), "omit p"),
        (lambda: channel.expurgated_exponent(0, MEANS, receiver=P), "receiver requires p"),
        (lambda: channel.expurgated_exponent(0, [0.5] * 1000, p=[0.001] * 1000), "limit of 500"),
    ],
)
def test_invalid_input_raises(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize("one_way", [False, True])
def test_sphere_packing_allows_uncoded_bits_on_a_noiseless_channel(one_way):
    assert channel.sphere_packing_exponent(math.log(2), [1, 1], one_way=one_way).value == math.inf
