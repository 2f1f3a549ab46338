from functools import partial

import numpy as np
import pytest
from scipy import stats

from mmab_env import InputError, Population, simulate
from tests.agents.sample_agents import CommittedProtocol, HoldPolicy, RecurrentPolicy, StickyAgent, play_act_loop

GAME = {"means": [0.9, 0.7, 0.4, 0.2], "n_players": 2, "horizon": 60}


def draw_member_indices(weights, runs, seed):
    """Return (runs, 2) indices of the members that two players draw."""
    indices = []

    class IndexRecorder(CommittedProtocol):
        def play(self):
            indices.append(self.arm)
            yield from super().play()

    members = [partial(IndexRecorder, arm=index) for index in range(len(weights))]
    simulate(Population(members, weights), runs=runs, seed=seed, **GAME)
    return np.reshape(indices, (-1, 2))


def test_players_draw_independently_with_given_weights():
    indices = draw_member_indices([1, 0, 2, 5], runs=2000, seed=0)
    counts = np.bincount(indices @ [4, 1], minlength=16).reshape(4, 4)[np.ix_([0, 2, 3], [0, 2, 3])]
    assert counts.sum() == 2000
    assert stats.chisquare(counts.ravel(), 2000 * np.outer([1, 2, 5], [1, 2, 5]).ravel() / 64).pvalue > 1e-6


def test_draws_depend_only_on_seed_and_run():
    indices = draw_member_indices([1, 1], runs=40, seed=0)
    assert np.array_equal(draw_member_indices([1, 1], runs=range(20, 40), seed=0), indices[20:])
    assert not np.array_equal(draw_member_indices([1, 1], runs=40, seed=1), indices)


def test_run_with_drawn_partner_equals_run_with_that_partner_fixed():
    members = ["rnd-selfish-klucb", StickyAgent, RecurrentPolicy, HoldPolicy]
    team, indices = ["random", Population(members)], draw_member_indices([1] * 4, runs=24, seed=3)[:, 1]
    fixed_curves = np.array([simulate(["random", member], runs=24, seed=3, **GAME).curves for member in members])
    result = simulate(team, runs=24, seed=3, **GAME)
    assert set(indices) == {0, 1, 2, 3}
    assert result.curves == pytest.approx(fixed_curves[indices, np.arange(24)])
    assert [play_act_loop(team, 3, run, **GAME)[1] for run in range(6)] == pytest.approx(result.final_regret[:6])


def test_nested_populations_are_flattened():
    population = Population(["oracle", Population(["random", "huang"], [1, 3])])
    assert (population.agents, population.probabilities) == (("oracle", "random", "huang"), (0.5, 0.125, 0.375))


def test_result_reports_advantages_of_any_member():
    result = simulate(Population(["random", "oracle"], [1000, 1]), **GAME)
    assert result.role == "oracle"
    assert "means" in result.knows


@pytest.mark.parametrize(
    ("agents", "weights", "message"),
    [
        ([], None, "at least one agent"),
        ("random", None, "a list"),
        (["random", None], None, "at least one agent"),
        (["random"], [1, 2], "a list of 1 numbers"),
        (["random"], 1, "a list of 1 numbers"),
        (["random", "huang"], [1, -1], r"weights\[1\]"),
        (["random", "huang"], [float("nan"), 1], r"weights\[0\]"),
        (["random", "huang"], ["1", "2"], r"weights\[0\]"),
        (["random", "huang"], [0, 0], "positive sum"),
        (["random", "randon"], None, "unknown agent 'randon'"),
        (["random", "centralized-ts"], None, "is centralised"),
    ],
)
def test_invalid_population_raises(agents, weights, message):
    with pytest.raises(InputError, match=message):
        simulate(Population(agents, weights), **GAME)
