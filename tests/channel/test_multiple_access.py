"""Joint decoding against the channel tensor over all joint actions, and through the reward kernel."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import entr, softmax
from scipy.stats import binom

from mmab_env import channel
from mmab_env.channel.codes.multi_player import JointRandomCode
from mmab_env.support.validation import InputError

MEANS = [0.3, 0.9, 0.6]
FALSE_ALARM = 1e-6
mean_lists = st.lists(st.sampled_from([0, 0.5, 1]) | st.floats(1e-3, 1), min_size=3, max_size=3)


def make_tensor(means, p, n_players, subset_size):
    """Return P(y | inputs) with shape (2, known, unknown), and the laws of the known and the unknown inputs."""
    actions = np.array(list(itertools.product(range(len(means)), repeat=n_players)))
    reward = np.array(means)[actions[:, 0]] * (actions[:, 1:] != actions[:, :1]).all(axis=1)
    shape = -1, len(means) ** subset_size
    joint = np.asarray(p)[actions].prod(axis=1).reshape(shape)
    return np.array([1 - reward, reward]).reshape(2, *shape), joint.sum(axis=1), joint.sum(axis=0)


def compute_sum_rates(means, p, n_players):
    tensors = [make_tensor(means, p, n_players, size) for size in range(1, n_players)]
    return np.array([(entr(w @ unknown) - entr(w) @ unknown).sum(axis=0) @ known for w, known, unknown in tensors])


@settings(max_examples=40)
@given(mean_lists, st.integers(2, 6), st.sampled_from([[0.5, 0.3, 0.2], [0, 0.5, 0.5], [1, 0, 0], [0.05, 0.05, 0.9]]))
def test_rates_and_error_bound_match_the_channel_tensor(means, n_players, p):
    expected = compute_sum_rates(means, p, n_players)
    result = channel.joint_decoding_rate(means, n_players, p=p)
    assert result.sum_rates == pytest.approx(expected, abs=1e-13)
    assert result.value == pytest.approx(expected[-1] / (n_players - 1), abs=1e-13)
    assert result.value >= channel.mutual_information(p, means, n_players=n_players) - 1e-13

    length, bound = 30 * n_players**2, 0
    for size in range(1, n_players):
        tensor, known, unknown = make_tensor(means, p, n_players, size)
        terms = [
            3 ** (size * rho) * (((tensor ** (1 / (1 + rho)) @ unknown) ** (1 + rho)).sum(axis=0) @ known) ** length
            for rho in np.linspace(0, 1, 101)
        ]
        bound += math.comb(n_players - 1, size) * min(terms)
    assert channel.joint_decoding_bound(4, length, means, n_players, p=p) == pytest.approx(min(1, bound), 1e-3, 0)


@pytest.mark.parametrize(
    ("means", "n_players"), [(MEANS, 3), ([0.5] * 4, 3), ([1, 1, 0], 4), ([1, 0.2], 6), ([0.8, 0.8, 0.7, 0.1], 5)]
)
def test_best_input_matches_multistart_local_search(means, n_players):
    def compute_loss(logits):
        return -(compute_sum_rates(means, softmax(logits), n_players) / np.arange(1, n_players)).min()

    starts = 2 * np.random.default_rng(0).normal(size=(4, len(means)))
    local_optimum = max(-minimize(compute_loss, start).fun for start in starts)
    best = channel.joint_decoding_rate(means, n_players).value
    assert best - 1e-4 < local_optimum <= best + 1e-12


def test_two_players_reduce_to_the_single_sender_formulas():
    p, assumed = [0.2, 0.5, 0.3], [0.9, 0.2, 0.1]
    assert channel.joint_decoding_rate(MEANS, 2).value == pytest.approx(channel.capacity(MEANS).value)
    expected = channel.gallager_bound(16, 60, MEANS, p=p, assumed=assumed)
    assert channel.joint_decoding_bound(16, 60, MEANS, 2, p=p, assumed=assumed) == pytest.approx(expected)
    assert channel.joint_decoding_bound(1, 60, MEANS, 3) == 0


@settings(max_examples=25)
@given(mean_lists, st.integers(3, 4), st.integers(1, 80), st.integers(0, 2**60))
def test_joint_decoder_maximizes_the_likelihood(means, n_players, length, key):
    means, keys, side = np.array(means), np.full(4, key), key % n_players
    code = JointRandomCode(2, length, np.array([0.5, 0.2, 0.3]), means, None, n_players)
    codebooks = [code.encode(each, np.arange(4), keys) for each in range(n_players)]
    own = codebooks.pop(side)
    combinations = list(itertools.product(range(4), repeat=n_players - 1))
    others = np.array([[book[m] for book, m in zip(codebooks, each, strict=True)] for each in combinations])
    probabilities = means[own][:, None] * (own[:, None, None] != others).all(axis=2)
    # Thinning the rewards leaves many combinations possible, so that the decoder has to compare them.
    true = probabilities[:, key % len(combinations)]
    rewards = np.random.default_rng(key).random(own.shape) < np.where(true < 1, 0.1 * true, 1)
    with np.errstate(divide="ignore"):
        likelihoods = np.log(np.where(rewards[:, None], probabilities, 1 - probabilities)).sum(axis=2)
    decoded = [combinations.index(tuple(row)) for row in code.decode_jointly(side, own, rewards, keys).T]
    assert likelihoods[np.arange(4), decoded] == pytest.approx(likelihoods.max(axis=1))


@pytest.mark.parametrize("name", ["random", "repetition", "searched", "searched-two-way"])
@pytest.mark.parametrize(("means", "n_players"), [(MEANS, 3), ([0.5, 0.5, 0.5], 5), ([1, 0, 1, 0.5], 4)])
def test_codes_satisfy_their_bounds_in_the_kernel(name, means, n_players):
    result = channel.link_experiment(name, means, 3, 0.1, exchanges=1000, n_players=n_players)
    assert len(result.errors) == result.n_players == n_players
    assert result.error_bound <= 0.1
    assert max(result.errors) <= binom.isf(FALSE_ALARM, 1000, result.error_bound)
    assert result.rounds == result.max_rounds == pytest.approx(result.rounds_per_bit * 3 * n_players * (n_players - 1))
    assert result.regret_per_bit > result.least_regret_per_bit


def test_random_code_has_the_shortest_length_and_the_regret_of_its_input():
    code = channel.two_way_code("random", 4, MEANS, 0.3, n_players=3)
    assert code.error <= 0.3 < channel.joint_decoding_bound(16, code.length - 1, MEANS, 3)
    result = channel.link_experiment(code, MEANS)
    assert min(result.errors) > 0
    # A round's regret lies in [0, 1.8]. Over 5,000 independent codebooks, five standard errors are below 0.02.
    expected = 1.8 - 3 * (code.p * (1 - code.p) ** 2) @ MEANS
    assert result.regret / result.rounds == pytest.approx(expected, abs=0.02)


def test_one_wrong_message_counts_as_an_error():
    class CorruptedCode(JointRandomCode):
        def decode_jointly(self, side, *arguments):
            decoded = super().decode_jointly(side, *arguments)
            decoded[-1] ^= side == 1
            return decoded

    code = CorruptedCode(2, 300, np.full(3, 1 / 3), np.ones(3), None, 3)
    assert channel.link_experiment(code, [1, 1, 1], exchanges=20).errors == (0, 20, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"code": "early-stop"}, "requires n_players=2"),
        ({"code": "searched-two-way", "means": [0.5, 0.5]}, "at least 3 arms"),
        ({"n_players": 17}, "from 2 to 16"),
        ({"n_players": 1}, "from 2 to 16"),
        ({"n_players": 8, "length": 10}, "too large"),
        ({"bits": 30}, "GiB of memory"),
        ({"p": [1, 0, 0]}, "requires a length above"),
        ({"code": channel.two_way_code("flip", 2, MEANS)}, "n_players must be 2"),
        ({"code": channel.two_way_code("random", 8, MEANS, n_players=5), "means": [0] * 3, "n_players": 5}, "leave"),
    ],
)
def test_invalid_input_raises(arguments, cause):
    with pytest.raises(InputError, match=cause):
        channel.link_experiment(**{"code": "random", "means": MEANS, "n_players": 3} | arguments)
