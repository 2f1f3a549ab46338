"""Rewards, regret, schedules and prior knowledge in the game variants."""

import itertools
import math
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mmab_env import InputError, PiecewiseMeans, PlayerMeans, PlayerSchedule, PoissonArrivals, simulate, trace
from mmab_env.engine import Protocol, hold, stay
from tests.variants.games import MATRIX, SCHEDULE, TEAMS, VARIANTS, Wanderer, random_games


def compute_value(actions, means):
    """The sum of the means that are pulled alone. `means` has a row for each action."""
    is_alone = [arm < means.shape[1] and actions.count(arm) == 1 for arm in actions]
    return sum(means[row, arm] for row, arm in enumerate(actions) if is_alone[row])


@settings(max_examples=60)
@given(random_games(), st.sampled_from([Wanderer, "random", TEAMS["population"]]), st.integers(0, 1000))
def test_regret_equals_a_brute_force_recount(game, team, seed):
    played, result = trace(team, seed=seed, **game), simulate(team, seed=seed, **game)
    n_players, n_arms = played.arms.shape[1], played.means.shape[-1]
    table = played.means.reshape(len(played.means), -1, n_arms)
    values, optima = [], []
    for round_index, (arms, present) in enumerate(zip(played.arms, played.present, strict=True)):
        segment = sum(point <= round_index for point in played.change_points)
        means = np.broadcast_to(table[segment], (n_players, n_arms))[present]
        joint_actions = itertools.product(range(n_arms + game["allow_idle"]), repeat=len(means))
        optima.append(max(compute_value(actions, means) for actions in joint_actions))
        values.append(compute_value(arms[present].tolist(), means))
        assert (arms[~present] == n_arms).all()
    assert played.regret == pytest.approx(np.cumsum(optima) - np.cumsum(values), abs=1e-9)
    assert result.final_regret[0] == pytest.approx(played.regret[-1], abs=1e-9)
    assert result.reward_share[0] == pytest.approx(sum(values) / sum(optima) if sum(optima) else 1)


def test_rewards_follow_each_players_means_in_each_segment():
    class StayOnOwnArm(Protocol):
        seat: int

        def play(self):
            yield stay(self.seat)

    means = PiecewiseMeans([(0, PlayerMeans([[0.2, 1], [1, 0.7]])), (40_000, PlayerMeans([[0.9, 0], [0, 0.4]]))])
    rewards = trace(StayOnOwnArm, means=means, horizon=80_000, shuffle_arms=False).rewards
    # Five standard errors of a mean of 40,000 draws are at most 0.0125.
    assert rewards.reshape(2, -1, 2).mean(axis=1) == pytest.approx(np.array([[0.2, 0.7], [0.9, 0.4]]), abs=0.0125)


@pytest.mark.parametrize(
    "changes",
    [
        {"means": PlayerMeans([[0.9, 0.6, 0.3]] * 2)},
        {"means": PiecewiseMeans([(0, [0.9, 0.6, 0.3]), (777, [0.9, 0.6, 0.3])])},
        {"n_players": PlayerSchedule([(0, None), (0, 5000)])},
    ],
)
def test_a_degenerate_variant_is_the_static_game(changes):
    game = {"means": [0.9, 0.6, 0.3], "n_players": 2, "horizon": 5000}
    expected, actual = trace("coded-mmab", **game), trace("coded-mmab", **game | changes)
    assert np.array_equal(actual.arms, expected.arms)
    assert actual.regret == pytest.approx(expected.regret)


def test_presence_follows_the_schedule():
    rounds = np.arange(120)[:, None]
    starts, stops = np.transpose(SCHEDULE.intervals)
    assert np.array_equal(trace("random", **VARIANTS["schedule"]).present, (starts <= rounds) & (rounds < stops))


def test_poisson_arrivals_have_the_stated_rate_and_durations():
    game = {"means": [0.5], "n_players": PoissonArrivals(0.01, 50, 20), "horizon": 200_000}
    present = np.pad(trace("random", **game).present, [(1, 1), (0, 0)]).T.astype(int)
    durations = np.flatnonzero(np.diff(present) < 0) - np.flatnonzero(np.diff(present) > 0)
    assert len(durations) == simulate("random", **game).n_players[0]
    assert abs(len(durations) - 2000) < 5 * math.sqrt(2000)
    edges = np.array([0, 10, 25, 50, 100, np.inf])
    expected_counts = np.diff(stats.geom(1 / 50).cdf(edges)) * len(durations)
    assert stats.chisquare(np.histogram(durations - 0.5, edges)[0], expected_counts).pvalue > 1e-6
    assert not np.array_equal(trace("random", run=1, **game).present, trace("random", **game).present)


def test_an_arrival_is_a_new_agent_and_a_departure_releases_it():
    starts, live_agents, live_counts = [], weakref.WeakSet(), []

    class Recorder(Protocol):
        start_round: int

        def play(self):
            live_agents.add(self)
            live_counts.append(len(live_agents))
            first_round = self.round
            yield hold(0, 1)
            starts.append((self.start_round, self.seed, first_round, self.round))
            yield stay(0)

    result = simulate(Recorder, means=[0.5], n_players=PoissonArrivals(0.05, 30, 3), horizon=10_000)
    start_rounds, seeds, *clocks = zip(*starts, strict=True)
    assert len(set(seeds)) == len(seeds) > 300
    assert [set(clock) for clock in clocks] == [{0}, {1}]
    assert start_rounds[0] == 0 < 9000 < start_rounds[-1]
    assert max(live_counts) == 3
    assert result.knows == ("start_round",)


@pytest.mark.parametrize(
    ("agent", "variant", "message"),
    [
        ("mctopm", "schedule", "must know n_players, which is not defined when players arrive and depart"),
        ("centralized-ts", "arrivals", "controls a fixed set of players"),
        ("oracle", "change points", "must know means, which is not defined when the means change"),
        (lambda n_arms, gap: None, "player means", "must know gap, which is not defined when each player has its own"),
    ],
)
def test_undefined_knowledge_is_rejected_with_the_reason(agent, variant, message):
    with pytest.raises(InputError, match=message):
        simulate(agent, **VARIANTS[variant] | {"feedback": "full"})


@pytest.mark.parametrize(
    ("make_settings", "message"),
    [
        (lambda: {"means": PlayerMeans([[0.1, 0.2], [0.3]])}, r"matrix\[1\] has 1 arms, but matrix\[0\] has 2"),
        (lambda: {"means": PlayerMeans([0.1, 0.2])}, r"matrix\[0\] must be a flat list"),
        (lambda: {"means": PlayerMeans([])}, "1 to 10,000 rows"),
        (lambda: {"means": PlayerMeans(0.5)}, "1 to 10,000 rows"),
        (lambda: {"means": PlayerMeans([[0.1, 2]])}, r"matrix\[0\]\[1\] must be a number from 0 to 1"),
        (lambda: {"means": PlayerMeans(np.zeros((2000, 2000)))}, "above the limit"),
        (lambda: {"means": PlayerMeans(MATRIX)}, "has 3 rows, but n_players=2 needs 2"),
        (lambda: {"means": PlayerMeans(lambda rng: np.random.default_rng().random((2, 2)))}, "its argument rng"),
        (lambda: {"means": PiecewiseMeans([])}, "at least one"),
        (lambda: {"means": PiecewiseMeans([(1, [0.5])])}, r"segments\[0\] must be 0, not 1"),
        (lambda: {"means": PiecewiseMeans([(0, [0.5]), (9, [0.5]), (4, [0.5])])}, "above the previous one, 9, not 4"),
        (lambda: {"means": PiecewiseMeans([(0, [0.5]), (9, [0.5, 0.1])])}, r"segments\[1\] has 2 arms"),
        (lambda: {"means": PiecewiseMeans([[0.5, 0.1, 0.2]])}, "a pair"),
        (lambda: {"n_players": PlayerSchedule([(5, 5)])}, r"stop round of intervals\[0\], which starts at 5,"),
        (lambda: {"n_players": PlayerSchedule([(-1, 5)])}, "start round"),
        (lambda: {"n_players": PlayerSchedule([5, 9])}, "a pair"),
        (lambda: {"n_players": PlayerSchedule([(0, 1)] * 10_001)}, "1 to 10,000 pairs"),
        (lambda: {"n_players": PoissonArrivals(-1, 10, 2)}, "rate must be"),
        (lambda: {"n_players": PoissonArrivals(0.1, 0.5, 2)}, "mean_duration must be"),
        (lambda: {"n_players": PoissonArrivals(0.1, 10, 2), "horizon": 1e9}, "rate times horizon .* above the limit"),
    ],
)
def test_invalid_variants_raise_with_the_cause(make_settings, message):
    with pytest.raises(InputError, match=message):
        simulate("random", **{"means": [0.5], "n_players": 2, "horizon": 10} | make_settings())
