import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import beta, binom, binomtest

from mmab_env import channel
from mmab_env.channel.codes.random_code import RandomCode
from mmab_env.channel.link import Link
from mmab_env.support.validation import InputError

MEANS = [0.3, 0.9, 0.6]
FALSE_ALARM = 1e-6


def compute_error_limit(exchanges, bound):
    return binom.isf(FALSE_ALARM, exchanges, bound)


@pytest.mark.parametrize("name", channel.TWO_WAY_CODES)
@pytest.mark.parametrize("means", [MEANS, [0.05, 0.05], [0, 1]])
def test_every_code_satisfies_its_error_bound_and_the_regret_lower_bound(name, means):
    result = channel.link_experiment(name, means, bits=6, error=0.05, exchanges=1500)
    assert result.error_bound <= 0.05
    assert max(result.errors) <= compute_error_limit(1500, result.error_bound)
    assert result.regret_per_bit > result.least_regret_per_bit
    # An acknowledgement needs a reward on each of two arms.
    stops_early = name == "early-stop" and min(means) > 0
    assert (result.rounds < result.max_rounds) if stops_early else (result.rounds == result.max_rounds)


def test_repetition_has_its_exact_error_rounds_and_regret():
    result = channel.link_experiment("repetition", MEANS, bits=4, error=0.05, exchanges=20_000)
    # Two rounds a bit. Half the bits have no collision, and each of those is lost with probability 0.1^2.
    assert binomtest(sum(result.errors), 40_000, 1 - (1 - 0.01 / 2) ** 4).pvalue > FALSE_ALARM
    assert result.rounds_per_bit == 2
    # Each of 160,000 bits costs 0 or 3 with equal probability, so five standard errors are 0.019.
    assert result.regret_per_bit == pytest.approx(1.5, abs=0.019)
    # Clopper-Pearson limits are beta quantiles, here with 1.25% in each tail of each direction.
    errors = np.array(result.errors)
    limits = beta.ppf(0.0125, errors, 20_001 - errors), beta.isf(0.0125, errors + 1, 20_000 - errors)
    assert result.error_interval == pytest.approx(np.mean(limits, axis=1))


@settings(deadline=None, max_examples=25, derandomize=True)
@given(st.lists(st.floats(0, 1), min_size=3, max_size=3), st.integers(1, 140), st.integers(0, 2**60))
def test_the_random_codes_decoder_finds_the_largest_likelihood(means, length, key):
    code = RandomCode(4, length, np.array([0.5, 0.2, 0.3]), np.array(means))
    keys = np.full(16, key)
    own, codebook = (code.encode(side, np.arange(16), keys) for side in (0, 1))
    probabilities = np.array(means)[own][:, None] * (own[:, None] != codebook)
    # Thinning the rewards leaves many codewords possible, so that the decoder has to weigh them.
    rewards = np.random.default_rng(key).random(own.shape) < np.diagonal(probabilities).T * np.where(
        probabilities.max(1) < 1, 0.05, 1
    )
    with np.errstate(divide="ignore"):
        likelihood = np.log(np.where(rewards[:, None], probabilities, 1 - probabilities)).sum(axis=2)
    chosen = likelihood[np.arange(16), code.decode(0, own, rewards, keys).messages]
    assert chosen == pytest.approx(likelihood.max(axis=1))


def test_codebooks_follow_the_input_and_differ_by_side_and_key():
    p = np.array([0.57, 0, 0.33, 0.1])
    code = RandomCode(8, 400, p, np.full(4, 0.5))
    codebooks = [code.encode(side, np.arange(256), np.full(256, key)) for side, key in [(0, 0), (1, 0), (0, 1)]]
    # 102,400 symbols have a standard error of at most 0.0016.
    assert np.bincount(codebooks[0].ravel()) / codebooks[0].size == pytest.approx(p, abs=0.008)
    for first, second in itertools.combinations(codebooks, 2):
        assert (first == second).mean() == pytest.approx(p @ p, abs=0.008)


def test_the_random_code_lies_under_gallagers_bound_and_a_wrong_decoder_does_not():
    class IgnoresZeroRewards(RandomCode):
        def decode(self, *arguments):
            self._surprisals[:] = 0
            return super().decode(*arguments)

    means = np.array([0.9, 0.9])
    code = channel.two_way_code("random", 8, means, length=24)
    allowed = compute_error_limit(20_000, channel.gallager_bound(256, 24, means))
    assert 0 < max(channel.link_experiment(code, means, exchanges=20_000).errors) < allowed
    assert (
        min(channel.link_experiment(IgnoresZeroRewards(8, 24, code.p, means), means, exchanges=20_000).errors) > allowed
    )


def test_a_mismatched_random_code_keeps_the_mismatched_bound():
    result = channel.link_experiment("random", MEANS, bits=6, length=60, assumed=[0.8, 0.2, 0.1])
    assert channel.gallager_bound(64, 60, MEANS) < result.error_bound < 0.2
    assert 0 < max(result.errors) <= compute_error_limit(result.exchanges, result.error_bound)


def test_the_searched_codes_bound_is_close_to_its_error():
    result = channel.link_experiment("searched-two-way", [0.6, 0.6], bits=5, error=0.01, exchanges=50_000)
    assert 0.5 * result.error_bound < result.error_rate
    assert max(result.errors) <= compute_error_limit(50_000, result.error_bound)


def test_early_stop_counts_its_acknowledgements_and_each_side_stops_on_its_own_rewards():
    code = channel.two_way_code("early-stop", 60, [0.5, 0.5], 1e-9)
    messages, key = np.array([[2**60 - 1], [12345]]), np.array([7])
    link = Link([0.5, 0.5], seed=0)
    assert (link.exchange_messages(code, messages, key) == messages[::-1]).all()
    assert 60 < link.rounds < code.length
    zero_mean_link = Link([0, 0], seed=0)
    zero_mean_link.exchange_messages(code, messages, key)
    assert zero_mean_link.rounds == code.length


@pytest.mark.parametrize("mean", [0.9, 0.5, 0.1])
def test_sixteen_bits_take_a_fifth_of_repetitions_rounds_and_regret(mean):
    means = [mean, mean]
    block = math.ceil(math.log(1e-6 / 16) / math.log(1 - mean))
    rounds, regret = 32 * block, 16 * block * 2 * mean
    assert channel.two_way_code("repetition", 16, means, 1e-6).length == rounds
    searched = channel.two_way_code("searched-two-way", 16, means, 1e-6)
    assert searched.error <= 1e-6
    assert searched.length <= rounds / 5
    early = channel.link_experiment("early-stop", means, 16, 1e-6, exchanges=2000)
    assert early.errors == (0, 0)
    assert early.rounds <= rounds / 5
    assert early.regret <= regret / 5
    assert channel.link_experiment("pulse", means, 16, 1e-6, exchanges=1).regret <= regret / 5


@pytest.mark.parametrize("name", channel.TWO_WAY_CODES)
def test_one_bit_at_the_largest_error_takes_at_least_one_round(name):
    assert channel.link_experiment(name, [1, 1], bits=1, error=0.5, exchanges=10).rounds >= 1


def test_a_seed_fixes_the_experiment():
    first, again, other = (channel.link_experiment("random", MEANS, 4, 0.3, seed=seed) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"code": "random", "bits": 40}, "GiB of memory"),
        ({"code": "random", "p": [0.5, 0.6, 0]}, "distribution"),
        ({"code": "random", "length": 10, "error": 0.1}, "not both"),
        ({"code": "hamming", "length": 10}, "only to code='random'"),
        ({"code": "searched-two-way", "bits": 17}, "bits"),
        ({"code": "pulse", "bits": 16, "exchanges": 10**9}, "too large"),
        ({"code": "early-stop", "means": [1e-9, 1e-9]}, "too large"),
        ({"code": "flip", "means": [0.5]}, "two arms"),
        ({"code": channel.two_way_code("flip", 2, MEANS), "means": [0.5, 0.5]}, "arms from 0 to 1"),
        ({"code": channel.two_way_code("flip", 2, MEANS), "length": 3}, "omit length=3"),
    ],
)
def test_invalid_input_raises(arguments, cause):
    with pytest.raises(InputError, match=cause):
        channel.link_experiment(**{"means": MEANS} | arguments)
