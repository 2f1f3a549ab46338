import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmab_env.channel.codes.one_way import ONE_WAY_CODES, one_way_code
from mmab_env.support.validation import InputError


@settings(deadline=None, max_examples=60, derandomize=True)
@given(st.sampled_from(ONE_WAY_CODES), st.integers(0, 60), st.data())
def test_a_noiseless_channel_returns_every_message(name, bits, data):
    code = one_way_code(name, bits, 0.95, 0.01)
    messages = data.draw(st.lists(st.integers(0, 2**bits - 1), max_size=3))
    collisions = code.encode(messages)
    assert collisions.shape == (len(messages), code.n_blocks)
    assert code.decode(~collisions).tolist() == messages


def compute_exact_errors(code, mean):
    """Return each message's error probability, summed over every pattern of rewards."""
    rewarded = np.array(list(itertools.product([False, True], repeat=code.n_blocks)))
    decoded = code.decode(rewarded)
    crossover = (1 - mean) ** code.block
    errors = []
    for message in range(2**code.bits):
        zero_probability = np.where(code.encode(message), 1.0, crossover)
        errors.append(np.where(rewarded, 1 - zero_probability, zero_probability).prod(axis=1)[decoded != message].sum())
    return np.array(errors)


@pytest.mark.parametrize("name", ["repetition", "flip", "hamming", "pulse-4", "pulse"])
def test_the_bound_is_tight_and_the_block_is_the_shortest(name):
    code = one_way_code(name, 4, 0.3, 1e-3)
    errors = compute_exact_errors(code, 0.3)
    error = errors.mean() if name == "flip" else errors.max()
    assert 0.9 * code.error(0.3) < error <= code.error(0.3) <= 1e-3
    assert one_way_code(name, 4, 0.3, 1e-3, block=code.block - 1).error(0.3) > 1e-3


def test_a_searched_code_keeps_its_bound_for_every_message_and_any_better_arm():
    code = one_way_code("searched", 6, 0.9, 0.01)
    assert code.length < one_way_code("repetition", 6, 0.9, 0.01).length
    for mean in (0.9, 0.99):
        assert 0 < compute_exact_errors(code, mean).max() <= code.error(mean) <= 0.01


def test_the_lengths_and_codewords_of_ec_sic():
    block = math.ceil(math.log(10 * 2e6) / 0.1)
    assert one_way_code("repetition", 10, 0.1, 1 / 2e6, block=block).length == 1690
    assert one_way_code("repetition", 3, 0.5, 0.1).encode(0b110).tolist() == [1, 1, 0]
    assert one_way_code("flip", 2, 0.5, 0.1).encode(0b01).tolist() == [1, 0]
    assert one_way_code("hamming", 4, 0.5, 0.1).encode(0b1011).tolist() == [0, 1, 1, 0, 0, 1, 1]


@pytest.mark.parametrize("name", ONE_WAY_CODES)
def test_any_rewards_decode_to_a_message_in_range(name):
    code = one_way_code(name, 5, 0.5, 1e-3)
    decoded = code.decode(np.random.default_rng(0).integers(0, 2, (500, code.n_blocks)))
    assert set(decoded) <= set(range(32))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: one_way_code("morse", 4, 0.5, 0.1), "code must be one of"),
        (lambda: one_way_code("flip", 4, 0, 0.1), "mean"),
        (lambda: one_way_code("flip", 4, 0.5, 0), "error"),
        (lambda: one_way_code("flip", 4, 0.5, 0.1).encode(16), "messages"),
        (lambda: one_way_code("flip", 4, 0.5, 0.1).encode([-1]), "messages"),
        (lambda: one_way_code("flip", 4, 0.5, 0.1).decode([1, 0]), "rewards"),
    ],
)
def test_invalid_input_raises(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
