import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmab_env import channel
from mmab_env.channel.link import Link


@settings(deadline=None, max_examples=40, derandomize=True)
@given(st.lists(st.floats(0.01, 0.99), min_size=2, max_size=4), st.data())
def test_regret_per_bit_is_the_minimum_over_joint_actions(means, data):
    n_players = data.draw(st.integers(2, len(means)))
    best = sum(sorted(means)[-n_players:])
    one_way_ratios, two_way_ratios = [], []
    for pulls in itertools.product(range(len(means)), repeat=n_players):
        regret = best - sum(means[arm] for arm in pulls if pulls.count(arm) == 1)
        if bits := [-math.log2(1 - means[arm]) for arm in pulls if pulls.count(arm) > 1]:
            one_way_ratios.append(regret / max(bits))
            two_way_ratios.append(regret / sum(bits))
    assert channel.least_regret_per_bit(means, n_players=n_players) == pytest.approx(min(one_way_ratios))
    assert channel.least_regret_per_bit(means, n_players=n_players, two_way=True) == pytest.approx(min(two_way_ratios))


def test_bound_is_zero_in_degenerate_cases():
    assert channel.least_regret_per_bit([1, 0.5]) == 0
    assert channel.least_regret_per_bit([0.9, 0.5], n_players=3) == 0
    assert channel.regret_lower_bound(1, 0.5, [0.9, 0.5]) == 0


def test_bound_equals_fano_and_grows_with_reliability_for_block_codes():
    means, per_nat = [0.5, 0.3], 0.8 / math.log(2)
    fano = math.log(256) + 0.1 * math.log(0.1) + 0.9 * math.log(0.9) - 0.1 * math.log(255)
    assert channel.regret_lower_bound(8, 0.1, means) == pytest.approx(per_nat * fano)
    assert channel.regret_lower_bound(8, 0, means) == pytest.approx(8 * channel.least_regret_per_bit(means))
    assert channel.regret_lower_bound(8, 0, means, feedback=False, fixed_length=True) == math.inf
    # One pulse of `block` rounds is a block code, and its regret is within a third of the bound.
    pulse = channel.one_way_code("pulse", 8, 0.5, 1e-12)
    assert (
        0.75 < channel.regret_lower_bound(8, 1e-12, means, feedback=False, fixed_length=True) / (0.8 * pulse.block) < 1
    )


@pytest.mark.parametrize(("bits", "length"), [(1, 5), (2, 4)])
def test_every_short_block_code_has_regret_above_the_bound(bits, length):
    means = [0.9, 0.3]
    words = np.array(list(itertools.product((0, 1), repeat=length)))
    # A 1 in a codeword is a collision with the receiver on arm 0. The axes are (codeword, reward sequence, round).
    reward_probabilities = means[0] * (1 - words[:, None])
    likelihoods = np.where(words, reward_probabilities, 1 - reward_probabilities).prod(axis=2)
    stronger_count = 0
    for codebook in map(list, itertools.combinations_with_replacement(range(len(words)), 2**bits)):
        error = 1 - likelihoods[codebook].max(axis=0).sum() / len(codebook)
        regret = sum(means) * words[codebook].sum() / len(codebook)
        bound = channel.regret_lower_bound(bits, error, means, feedback=False, fixed_length=True)
        assert bound <= regret + 1e-12, words[codebook]
        stronger_count += bound > channel.regret_lower_bound(bits, error, means)
    assert stronger_count > 0


class FirstRewardCode(channel.TwoWayCode):
    """Side 1 collides on arm 0 in the rounds whose parity is its bit, and side 0 decodes at its first reward."""

    bits, length, error = 1, 80, 0.5**40

    def talk(self, side, messages, keys):
        decoded = np.full(len(messages), -1)
        for round_index in range(self.length):
            arms = side * (messages != round_index % 2)
            rewards = yield channel.Turn(arms[:, None], 1, (decoded < 0) & (side == 0))
            decoded[(decoded < 0) & (rewards[:, 0] > 0)] = 1 - round_index % 2
        return decoded


def test_bound_without_feedback_holds_for_a_receiver_that_stops_at_its_first_reward():
    means, count = [0.5, 0.5], 10_000
    messages = np.tile([0, 1], (2, count // 2))
    link = Link(means, seed=0)
    decoded = link.exchange_messages(FirstRewardCode(), messages, np.zeros(count, int))
    assert (decoded[0] == messages[1]).all()
    # The number of collisions is geometric with variance 2, so five standard errors are 0.071.
    assert link.regret / count == pytest.approx(1.5, abs=0.071)
    for restriction in ({"feedback": False}, {"fixed_length": True}):
        assert channel.regret_lower_bound(1, 1e-12, means, **restriction) == pytest.approx(1)
    assert channel.regret_lower_bound(1, 1e-12, means, feedback=False, fixed_length=True) == pytest.approx(18.93, 1e-3)


class FixedLengthFeedbackCode(FirstRewardCode):
    """After its first reward on arm 0, side 0 moves to arm 1 and side 1 stays on arm 0, for all `length` rounds."""

    def talk(self, side, messages, keys):
        decoded = np.full(len(messages), -1)
        for round_index in range(self.length):
            arms = np.where(decoded < 0, side * (messages != round_index % 2), 1 - side)
            rewards = yield channel.Turn(arms[:, None], 1)
            decoded[(decoded < 0) & (arms == 0) & (rewards[:, 0] > 0)] = 1 - round_index % 2
        return decoded


def test_bound_at_a_fixed_length_holds_for_a_code_with_feedback():
    means, count, code = [0.5, 0.5], 10_000, FixedLengthFeedbackCode()
    messages = np.tile([0, 1], (2, count // 2))
    link = Link(means, seed=0)
    decoded = link.exchange_messages(code, messages, np.zeros(count, int))
    assert (decoded[0] == messages[1]).all()
    assert link.rounds == count * code.length
    # The collisions on each arm are geometric with variance 2, so five standard errors are 0.1.
    assert link.regret / count == pytest.approx(2.5, abs=0.1)
    assert channel.regret_lower_bound(1, code.error, means, fixed_length=True) < link.regret / count


def test_link_applies_the_block_code_bound_only_to_codes_that_declare_it():
    result = channel.link_experiment(FirstRewardCode(), [0.5, 0.5], exchanges=1000)
    assert result.least_regret_per_bit == pytest.approx(0.5)
    assert channel.link_experiment("repetition", [0.5, 0.5], 1, 1e-12, exchanges=1).least_regret_per_bit > 18
