import itertools
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from mmab_env import channel, evaluate_code

EXAMPLE = Path(__file__).parents[2] / "examples" / "learn_to_talk.py"
# A normal variate exceeds this many standard errors with probability 6e-7.
MAX_DEVIATIONS = 5
REPETITION_ERROR = 1 - (1 - 0.3**2 / 2) ** 4


@pytest.fixture(scope="module")
def example():
    return SimpleNamespace(**runpy.run_path(str(EXAMPLE)))


def enumerate_likelihoods(arm_table, means, arms, rewards):
    """Return the probability of player 0's rewards for each message of player 1, summed over player 1's rewards."""
    likelihoods = np.zeros(arm_table.shape[-1])
    for message, other_rewards in itertools.product(range(16), itertools.product((0, 1), repeat=len(arms))):
        probability, memory = 1.0, 0
        for t, (arm, reward, other_reward) in enumerate(zip(arms, rewards, other_rewards, strict=True)):
            other_arm = arm_table[1, t, memory, message]
            for mean, outcome in zip(means[[arm, other_arm]] * (arm != other_arm), (reward, other_reward), strict=True):
                probability *= mean if outcome else 1 - mean
            memory = (2 * memory + other_reward) % arm_table.shape[2]
        likelihoods[message] += probability
    return likelihoods


def test_the_posterior_equals_a_sum_over_the_other_players_rewards(example):
    code = example.LearnedCode(np.random.default_rng(0).integers(3, size=(2, 5, 4, 16)))
    _, arms, rewards = example.Learner(5, True, 0).play_batch(code.probabilities)
    posteriors = example.compute_posteriors(code.transitions[1], arms[0], rewards[0])
    for row in range(10):
        likelihoods = enumerate_likelihoods(code.arm_table, example.MEANS, arms[0, row], rewards[0, row])
        np.testing.assert_allclose(posteriors[row], likelihoods / likelihoods.sum(), atol=1e-5)


def test_the_one_way_code_uses_rewards_to_beat_repetition(example):
    learner, exchanges = example.Learner(8, False, 0), 100_000
    code = learner.refine_code(learner.search_parity_code(80, max_degree=1), 400)
    error = evaluate_code(code, example.MEANS, two_way=False, exchanges=exchanges).error_rate
    assert error < REPETITION_ERROR - MAX_DEVIATIONS * np.sqrt(REPETITION_ERROR / exchanges)


def test_the_script_beats_the_hand_made_two_way_codes(example, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [EXAMPLE.name, "--lengths", "8", "--updates", "80", "--trials", "50000"])
    example.main()
    rows = re.findall(r"error (\S+) \[(\S+), (\S+)\]", capsys.readouterr().out)
    _, one_way_hand_made, two_way_learned, two_way_hand_made = np.array(rows, float)
    assert one_way_hand_made[0] < REPETITION_ERROR + MAX_DEVIATIONS * np.sqrt(REPETITION_ERROR / 50_000)
    assert two_way_learned[2] < two_way_hand_made[1]
    assert Path("learn_to_talk.png").read_bytes().startswith(b"\x89PNG")


def test_the_comparison_includes_every_built_in_family(example):
    assert {name for name, _ in example.build_hand_made_codes([16], True)} >= {"random", "early-stop", "hamming"}
    assert {*example.FAMILIES, "random"} == set(channel.TWO_WAY_CODES)
