"""The regret slopes against a linear program, and a search for counterexamples to each step of their proof.

The lemmas are numbered as in docs/theory/regret-lower-bound.md. Means are multiples of a power of 1/2 wherever a
test compares regrets exactly.
"""

import doctest
import math
from collections import defaultdict
from functools import cache
from itertools import combinations, combinations_with_replacement, permutations, product

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import rel_entr
from scipy.stats import binom

import mmab_env
from mmab_env.channel import regret_slopes
from mmab_env.channel.regret_slopes import centralized_regret_slope, compute_regret_slopes, decentralized_regret_slope
from mmab_env.engine import Protocol, hold, stay
from mmab_env.support.validation import MAX_ARMS, InputError

MEAN_GRID = (1.0, 0.875, 0.5, 0.125, 0.0)
LP_TOLERANCE = 1e-7
FALSE_ALARM_RATE = 1e-6

# A reference model of the game, by enumeration. The idle action is None.


def list_joint_actions(means, n_players, allow_idle):
    return list(product([*range(len(means)), *[None] * allow_idle], repeat=n_players))


def list_lone_arms(actions):
    return [arm for arm in actions if arm is not None and actions.count(arm) == 1]


def list_proper_subsets(n_players):
    return [subset for size in range(1, n_players) for subset in combinations(range(n_players), size)]


def compute_reward(means, actions):
    return sum(means[arm] for arm in list_lone_arms(actions))


@cache
def find_optimal_actions(means, n_players, allow_idle):
    return max(list_joint_actions(means, n_players, allow_idle), key=lambda actions: compute_reward(means, actions))


def compute_regret(means, actions, allow_idle=False, subset=None):
    """With `subset`, the regret that its actions would have in the game without the other players."""
    actions = actions if subset is None else tuple(actions[player] for player in subset)
    return compute_reward(means, find_optimal_actions(means, len(actions), allow_idle)) - compute_reward(means, actions)


def compute_surprisal(mean):
    return -math.log1p(-mean) if mean < 1 else math.inf


def compute_evidence(means, actions, subset):
    """W_B of one round: the surprisal of each arm that one member of `subset` shares with non-members."""
    member_arms = list_lone_arms([actions[player] for player in subset])
    return sum(compute_surprisal(means[arm]) for arm in member_arms if actions.count(arm) > 1)


def solve_allocation_program(means, n_players, allow_idle, decentralized):
    """Minimize regret over rounds per ln T of every joint action, with evidence of 1 against each alternative game."""
    joint_actions = list_joint_actions(means, n_players, allow_idle)
    optimal = find_optimal_actions(means, n_players, allow_idle)
    constraints = []
    for arm, mean in enumerate(means):
        raised = (*means[:arm], 1.0, *means[arm + 1 :])
        if arm not in list_lone_arms(optimal):
            break_even = 1 - compute_regret(raised, optimal, allow_idle)
            divergence = rel_entr(mean, break_even) + rel_entr(1 - mean, 1 - break_even)
            if mean < break_even < 1:
                constraints.append([divergence if arm in list_lone_arms(each) else 0 for each in joint_actions])
    for subset in list_proper_subsets(n_players) if decentralized else ():
        if compute_regret(means, optimal, allow_idle, subset) > 0:
            constraints.append([compute_evidence(means, actions, subset) for actions in joint_actions])
    # A constraint with an infinite coefficient is met in o(ln T) rounds.
    matrix = np.array([row for row in constraints if math.inf not in row]).reshape(-1, len(joint_actions))
    costs = [compute_regret(means, actions, allow_idle) for actions in joint_actions]
    return linprog(costs, A_ub=-matrix, b_ub=-np.ones(len(matrix))).fun


def list_games(n_players, allow_idle):
    """All sorted means on the grid, with up to 4 arms, for which the collision term is claimed."""
    arm_counts = range(1 if allow_idle else n_players, 5 - allow_idle)
    return [means for n_arms in arm_counts for means in combinations_with_replacement(MEAN_GRID, n_arms)]


def get_threshold(means, n_players):
    return means[n_players - 1] if n_players <= len(means) else 0.0


def compute_collision_slope(means, n_players, allow_idle=False):
    game = {"means": means, "n_players": n_players, "allow_idle": allow_idle}
    return decentralized_regret_slope(**game) - centralized_regret_slope(**game)


for_each_team = pytest.mark.parametrize(("n_players", "allow_idle"), list(product((2, 3, 4), (False, True))))

# The functions


@pytest.mark.parametrize(("n_players", "allow_idle"), list(product((1, 2, 3, 4), (False, True))))
def test_centralized_slope_equals_linear_program(n_players, allow_idle):
    for means in list_games(1, allow_idle):
        expected = solve_allocation_program(means, n_players, allow_idle, decentralized=False)
        actual = centralized_regret_slope(means, n_players, allow_idle=allow_idle)
        assert actual == pytest.approx(expected, abs=LP_TOLERANCE), means


@for_each_team
def test_decentralized_slope_is_at_most_linear_program_and_equal_where_tight(n_players, allow_idle):
    tight_count = 0
    for means in list_games(n_players, allow_idle):
        optimum = solve_allocation_program(means, n_players, allow_idle, decentralized=True)
        actual = decentralized_regret_slope(means, n_players, allow_idle=allow_idle)
        assert actual <= optimum + LP_TOLERANCE, means
        if sum(mean > get_threshold(means, n_players) for mean in means) >= n_players - 2:
            assert actual == pytest.approx(optimum, abs=LP_TOLERANCE), means
            tight_count += compute_collision_slope(means, n_players, allow_idle) > 0
    assert tight_count > 0


def test_formula_for_distinct_means_is_false_with_ties():
    means = (0.875, 1 / 64, 1 / 64, 1 / 64)
    optimum = solve_allocation_program(means, 4, allow_idle=False, decentralized=True)
    distinct_formula = 4 * (means[0] + means[3]) / (2 * compute_surprisal(means[0]))
    assert decentralized_regret_slope(means, 4) < optimum < 0.95 * distinct_formula


@pytest.mark.parametrize(
    ("means", "n_players"),
    [([0.9, 0.5], 1), ([0.7, 0.7, 0.2], 2), ([1, 0.5, 0.2], 2), ([0, 0], 2), ([0.9, 0.5, 0.2], 4), ([0.5], 2)],
)
def test_collision_term_is_zero_in_degenerate_games(means, n_players):
    assert compute_collision_slope(means, n_players) == 0


@pytest.mark.parametrize("upper", [1e-300, 1e-9, 0.3, 0.9, 1 - 1e-12])
@pytest.mark.parametrize("relative_gap", [1e-15, 1e-9, 0.99e-3, 1.01e-3, 0.5, 1])
def test_close_and_extreme_means_match_multiprecision(upper, relative_gap):
    lower = upper * (1 - relative_gap)
    with mpmath.workdps(400):
        p, q = mpmath.mpf(lower), mpmath.mpf(upper)
        divergence = (p * mpmath.log(p / q) if p else 0) + (1 - p) * mpmath.log((1 - p) / (1 - q))
        expected = float((q - p) / divergence)
    assert centralized_regret_slope([lower, upper], 1) == pytest.approx(expected, rel=1e-11)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=6), st.booleans())
def test_batch_equals_single_games_in_any_arm_order(means, allow_idle):
    player_counts = np.arange(1, len(means) + 3)
    rows = np.array([np.roll(means, count) for count in player_counts])
    slopes = compute_regret_slopes(rows, player_counts, allow_idle=allow_idle)
    for actual, function in zip(slopes, (centralized_regret_slope, decentralized_regret_slope), strict=True):
        assert actual == pytest.approx([function(means, count, allow_idle=allow_idle) for count in player_counts])
    assert np.isfinite(slopes).all()
    assert (slopes.decentralized >= slopes.centralized).all()
    assert (slopes.centralized >= 0).all()


def test_largest_game_matches_closed_form():
    n_players = MAX_ARMS // 2
    means = [0.75] * (n_players - 1) + [0.5] + [0.0] * n_players
    expected = n_players * (0.5 / math.log(2) + 1.25 / (2 * math.log(4)))
    assert decentralized_regret_slope(means, n_players) == pytest.approx(expected)


@pytest.mark.parametrize("function", [centralized_regret_slope, decentralized_regret_slope])
@pytest.mark.parametrize(
    "invalid",
    [{"means": []}, {"means": [0.5, math.nan]}, {"n_players": 0}, {"n_players": 1.5}, {"allow_idle": "no"}],
    ids=str,
)
def test_invalid_argument_is_named(function, invalid):
    with pytest.raises(InputError, match=next(iter(invalid))):
        function(**{"means": [0.9, 0.5], "n_players": 2} | invalid)


def test_docstring_examples_pass():
    assert doctest.testmod(regret_slopes) == (0, 2)


# The lemmas


@pytest.mark.parametrize(("n_players", "allow_idle"), list(product((1, 2, 3, 4), (False, True))))
def test_lemma_1_splits_regret_exactly(n_players, allow_idle):
    for means in list_games(2, allow_idle):
        rank = len(means) - 1 if n_players > len(means) and not allow_idle else n_players
        threshold = get_threshold(means, max(rank, 1))
        for actions in list_joint_actions(means, n_players, allow_idle):
            lone = list_lone_arms(actions)
            exploration = sum(max(threshold - means[arm], 0) for arm in lone)
            unused = sum(max(mean - threshold, 0) for arm, mean in enumerate(means) if arm not in lone)
            assert compute_regret(means, actions, allow_idle) == exploration + unused + threshold * (rank - len(lone))


def enumerate_games(means, policies, players, horizon):
    """Yield the probability, joint actions and reward histories of `players` for every table of draws."""
    for draws in product(product((0, 1), repeat=len(means)), repeat=horizon):
        probability = math.prod(mean if row[arm] else 1 - mean for row in draws for arm, mean in enumerate(means))
        histories, trajectory = dict.fromkeys(players, ()), []
        for row in draws:
            actions = tuple(policies[player][histories[player]] for player in players)
            trajectory.append(actions)
            for player, arm in zip(players, actions, strict=True):
                histories[player] += (row[arm] if arm in list_lone_arms(actions) else 0,)
        if probability:
            yield probability, trajectory, histories


@pytest.mark.parametrize("means", [(0.75, 0.25), (0.5, 0.5), (1.0, 0.5), (0.5, 0.0)])
def test_lemma_2_holds_for_random_adaptive_policies(means):
    rng, horizon, n_players = np.random.default_rng(0), 3, 3
    prefixes = [prefix for length in range(horizon) for prefix in product((0, 1), repeat=length)]
    tight_count = 0
    for _ in range(40):
        policies = [{prefix: (0, 1, None)[rng.integers(3)] for prefix in prefixes} for _ in range(n_players)]
        full_game = list(enumerate_games(means, policies, range(n_players), horizon))
        for subset in list_proper_subsets(n_players):
            weighted, unweighted, alone = defaultdict(float), defaultdict(float), defaultdict(float)
            for probability, trajectory, histories in full_game:
                evidence = sum(compute_evidence(means, actions, subset) for actions in trajectory)
                weighted[tuple(map(histories.get, subset))] += probability * math.exp(-evidence)
                unweighted[tuple(map(histories.get, subset))] += probability
            for probability, _, histories in enumerate_games(means, policies, subset, horizon):
                alone[tuple(histories.values())] += probability
            for history, probability in weighted.items():
                assert probability <= alone[history] + 1e-12
                tight_count += math.isclose(probability, alone[history]) and probability < unweighted[history]
    # Equality at positive evidence shows that the lemma fails with any smaller W_B.
    assert tight_count > 0


@for_each_team
def test_lemma_3_optimal_rounds_are_suboptimal_for_subsets(n_players, allow_idle):
    checked_count = 0
    for means in list_games(n_players, allow_idle):
        threshold = get_threshold(means, n_players)
        gaps = [mean - threshold for mean in means if mean > threshold]
        for actions in list_joint_actions(means, n_players, allow_idle):
            if gaps and compute_regret(means, actions, allow_idle) == 0:
                occupant_count = 0
                for player, arm in enumerate(actions):
                    is_occupant = arm is not None and means[arm] > threshold
                    subset = [other for other in range(n_players) if other != player] if is_occupant else [player]
                    assert compute_regret(means, actions, allow_idle, subset) >= min(gaps)
                    occupant_count += is_occupant
                assert occupant_count == len(gaps)
                checked_count += 1
    assert checked_count > 0


@for_each_team
def test_lemma_4_collisions_cost_at_least_their_priced_evidence(n_players, allow_idle):
    players = range(n_players)
    for means in list_games(n_players, allow_idle):
        threshold = get_threshold(means, n_players)
        n_better_arms = sum(mean > threshold for mean in means)
        if not n_better_arms or means[0] == 1:
            continue
        # Enumerating all joint actions covers every choice of the set H, by symmetry.
        shares = [1 / 2] * n_better_arms + [1 / max(2, n_players - n_better_arms)] * (n_players - n_better_arms)
        prices = (threshold + np.array(shares) * (means[0] - threshold)) / compute_surprisal(means[0])
        subsets = [[other for other in players if (other == player) != (player < n_better_arms)] for player in players]
        assert prices.sum() == pytest.approx(compute_collision_slope(means, n_players, allow_idle))
        for actions in list_joint_actions(means, n_players, allow_idle):
            exploration = sum(max(threshold - means[arm], 0) for arm in list_lone_arms(actions))
            evidence = [compute_evidence(means, actions, subset) for subset in subsets]
            assert prices @ evidence <= compute_regret(means, actions, allow_idle) - exploration + 1e-12


# Protocols that try to beat the bound in the simulator. A collision on arm 0 is 1 bit of evidence, and T needs 12.

MEANS, N_PLAYERS, HORIZON = (0.5, 0.375, 0.25), 3, 2**12
ASSIGNED_ARMS = (0, 1, 2)
SLOT_LENGTH = math.ceil(2 * math.log(HORIZON) / compute_surprisal(MEANS[-1]))
RING = [(0, 0, 1), (1, 0, 0), (0, 1, 0)]
CHEAP_SCHEDULES = {
    "short ring": dict.fromkeys(RING, 4),
    "chain": dict.fromkeys(RING[:2], 8),
    "one pair": {RING[0]: 12},
    "all on the best arm": {(0, 0, 0): 11},
    "all on the best arm, then a pair": {(0, 0, 0): 6, RING[0]: 6},
    "ring on the worst arm": dict.fromkeys([(2, 2, 0), (0, 2, 2), (2, 0, 2)], 7),
}


def make_verifier(player, schedule):
    """Build one player of the protocol in the tightness proof. `schedule` maps joint actions to round counts."""

    class Verifier(Protocol):
        def play(self):
            alarmed = False
            for actions, rounds in schedule.items():
                outcome = yield hold(actions[player], rounds)
                alarmed |= outcome.reward > 0 and actions.count(actions[player]) > 1
            jammed = False
            for receiver in range(N_PLAYERS):
                outcome = yield hold(receiver if alarmed else player, SLOT_LENGTH)
                jammed |= receiver == player and outcome.reward == 0
            if not (alarmed or jammed):
                yield stay(player)
            rank = 0
            for receiver, sender in permutations(range(N_PLAYERS), 2):
                outcome = yield hold(receiver if sender == player else player, SLOT_LENGTH)
                rank += receiver == player and sender < player and outcome.reward == 0
            yield stay(rank)

    return Verifier


def simulate_subset(schedule, subset, runs):
    team = [make_verifier(player, schedule) for player in subset]
    return mmab_env.simulate(
        team, means=MEANS, n_players=len(team), horizon=HORIZON, shuffle_arms=False, runs=runs, checkpoints=[HORIZON]
    )


def test_ring_attains_the_bound_and_every_subset_recovers():
    schedule, runs = dict.fromkeys(RING, 6), 200
    expected = decentralized_regret_slope(MEANS, N_PLAYERS) * math.log(HORIZON)
    assert simulate_subset(schedule, range(N_PLAYERS), runs).final_regret == pytest.approx(expected)
    for subset in list_proper_subsets(N_PLAYERS):
        failure_count = np.sum(~simulate_subset(schedule, subset, runs).ended_optimal)
        assert failure_count <= binom.isf(FALSE_ALARM_RATE, runs, 1 / HORIZON)


@pytest.mark.parametrize("schedule", CHEAP_SCHEDULES.values(), ids=CHEAP_SCHEDULES)
def test_protocol_below_the_bound_fails_in_a_subset(schedule):
    bound = decentralized_regret_slope(MEANS, N_PLAYERS) * math.log(HORIZON)
    assert simulate_subset(schedule, range(N_PLAYERS), runs=20).final_regret.max() < bound
    evidence, subset = min(
        (sum(rounds * compute_evidence(MEANS, actions, subset) for actions, rounds in schedule.items()), subset)
        for subset in list_proper_subsets(N_PLAYERS)
        if compute_regret(MEANS, ASSIGNED_ARMS, subset=subset) > 0
    )
    failure_rate = math.exp(-evidence)
    runs = math.ceil(40 / failure_rate)
    failure_count = np.sum(~simulate_subset(schedule, subset, runs).ended_optimal)
    low, high = binom.interval(1 - FALSE_ALARM_RATE, runs, failure_rate)
    assert runs / HORIZON < low <= failure_count <= high
