"""The agents for games in which each player has its own means."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from baselines import beacon
from baselines.coded_matching.messages import Endpoint, convert_digits
from baselines.steps.centralized_matching import EDGE, VERTEX, solve_matching
from baselines.steps.indices import kl_ucb
from baselines.steps.matchings import select_candidate_matchings
from baselines.steps.virtual_arms import run_on_virtual_arms
from mmab_env import PiecewiseMeans, PlayerMeans, simulate, trace
from mmab_env.engine import Protocol, stay
from mmab_env.engine.player_state import PLAYER_STATE
from mmab_env.game.optimum import find_optimal_matching

PROTOCOLS = ["m-etc-elim", "beacon", "coded-matching"]
# In the optimum, which leads by 0.5, player 0 does not get its best arm.
MATRIX = [[0.9, 0.8, 0.1, 0.0], [0.9, 0.1, 0.2, 0.0], [0.5, 0.2, 0.1, 0.7]]
SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 4))
MATRICES = st.builds(
    lambda shape, seed: np.random.default_rng(seed).random(shape).round(1), SHAPES, st.integers(0, 999)
)


def compute_weight(weights, actions):
    actions = list(actions)
    alone = [(player, arm) for player, arm in enumerate(actions) if arm < weights.shape[1] and actions.count(arm) == 1]
    return sum(weights[edge] for edge in alone)


@given(weights=MATRICES, allow_idle=st.booleans())
def test_compiled_solver_matches_exhaustive_search(weights, allow_idle):
    n_players, n_arms = weights.shape
    players, edges, vertices = np.zeros(n_players, PLAYER_STATE), np.zeros(weights.size, EDGE), np.zeros(7, VERTEX)
    players["n_arms"], players["n_actions"], edges["score"] = n_arms, n_arms + allow_idle, weights.ravel()
    solve_matching(players, edges, vertices)
    joint_actions = itertools.product(range(n_arms + allow_idle), repeat=n_players)
    expected = max(compute_weight(weights, actions) for actions in joint_actions)
    assert compute_weight(weights, vertices["next_arm"][:n_players]) == pytest.approx(expected)


@settings(max_examples=25)
@given(means=MATRICES, allow_idle=st.booleans())
def test_oracle_has_zero_regret(means, allow_idle):
    assert simulate("oracle", means=PlayerMeans(means), allow_idle=allow_idle, horizon=1000).final_regret == 0


@pytest.mark.parametrize(
    ("means", "allow_idle"), [(MATRIX, False), *[(np.transpose(MATRIX), flag) for flag in (False, True)]]
)
def test_centralized_klucb_maximizes_the_total_index_in_every_round(means, allow_idle):
    result = trace("centralized-klucb", means=PlayerMeans(means), allow_idle=allow_idle, horizon=3000)
    successes, pulls = np.zeros((2, *np.shape(means)))
    for round_number, arms, rewards, collided in zip(
        result.rounds, result.arms, result.rewards, result.collided, strict=True
    ):
        counts = zip(successes.flat, pulls.flat, strict=True)
        indices = np.reshape([kl_ucb(s / n, math.log(round_number) / n) if n else 2 for s, n in counts], pulls.shape)
        expected = compute_weight(indices, find_optimal_matching(indices, allow_idle))
        assert compute_weight(indices, arms) == pytest.approx(expected, abs=1e-9)
        for player in np.flatnonzero(~collided & (arms < pulls.shape[1])):
            successes[player, arms[player]] += rewards[player]
            pulls[player, arms[player]] += 1


@pytest.mark.parametrize("agent", ["centralized-klucb", "centralized-ts"])
@pytest.mark.parametrize("allow_idle", [False, True])
def test_centralized_learner_finds_the_matching_with_surplus_players(agent, allow_idle):
    result = simulate(agent, means=PlayerMeans(np.transpose(MATRIX)), allow_idle=allow_idle, horizon=20_000, runs=5)
    # Every other assignment loses at least 0.1 in a round, or 2,000 in a game.
    assert result.final_regret.max() < 400


def test_centralized_restart_learns_each_segments_matching():
    means = PiecewiseMeans([(0, PlayerMeans(MATRIX)), (10_000, PlayerMeans(np.fliplr(MATRIX)))])
    assert simulate("centralized-restart", means=means, horizon=20_000, runs=5).final_regret.max() < 400


@given(means=MATRICES.filter(lambda means: len(means) <= means.shape[1]), tolerance=st.sampled_from([0.05, 0.35, 9]))
def test_candidates_cover_exactly_the_edges_of_near_optimal_matchings(means, tolerance):
    ranks, active, expected = np.arange(len(means)), np.ones(means.shape, bool), np.zeros(means.shape, bool)
    weights = {arms: compute_weight(means, arms) for arms in itertools.permutations(range(means.shape[1]), len(means))}
    for arms, weight in weights.items():
        expected[ranks, arms] |= weight >= max(weights.values()) - tolerance
    matchings = select_candidate_matchings(means, active, lambda best, candidate: tolerance)
    covered = np.zeros(means.shape, bool)
    covered[ranks, matchings] = True
    assert active.tolist() == covered.tolist() == expected.tolist()
    assert weights[tuple(matchings[0])] == pytest.approx(max(weights.values()))


@given(
    st.lists(
        st.integers(1, 50).flatmap(lambda radix: st.tuples(st.integers(0, radix - 1), st.just(radix))), max_size=20
    )
)
def test_digit_conversion_is_reversible(pairs):
    digits, radices, word_radices = [digit for digit, _ in pairs], [radix for _, radix in pairs], [4096] * 10
    words = convert_digits(np.array(digits, int), radices, word_radices)
    assert convert_digits(words, word_radices, radices).tolist() == digits


def test_gamma_code_transmits_every_difference():
    differences, received = range(-16, 17), []

    class DifferenceAgent(Protocol):
        feedback = "collision"
        seat: int

        def play(self):
            for difference in differences:
                if self.seat:
                    yield from beacon.send_difference(difference, own_arm=1, leader_arm=0)
                else:
                    received.append((yield from beacon.receive_difference(own_arm=0, bits=4)))
            yield stay(self.seat)

    simulate(DifferenceAgent, means=[0.5, 0.5], n_players=2, horizon=1000, feedback="collision")
    assert received == list(differences)


def test_messages_reach_players_that_have_one_rewarding_arm():
    messages, radices, received = np.array([[4, 0, 699, 1], [0, 6, 123, 0]]), [5, 7, 700, 2], {}

    class EchoAgent(Protocol):
        seat: int

        def exchange_messages(self, endpoint):
            if self.seat:
                yield from endpoint.send_to_leader((yield from endpoint.receive_from_leader(radices)), radices)
            else:
                yield from endpoint.send_to_followers(messages, radices)
                received["echo"] = yield from endpoint.receive_from_followers(radices)

        def play(self):
            yield from run_on_virtual_arms(self, self.exchange_messages(Endpoint(3, self.seat, 0.2, 1e-7)))
            yield stay(self.seat)

    simulate(EchoAgent, means=PlayerMeans([[0.6, 0, 0]] * 3), horizon=20_000)
    assert received["echo"].tolist() == messages.tolist()


@pytest.mark.parametrize("agent", PROTOCOLS)
@pytest.mark.parametrize(
    "game",
    [
        {"means": PlayerMeans(MATRIX)},
        {"means": PlayerMeans([[0.9, 0.0], [0.5, 0.0]])},
        {"means": [0.9, 0.7, 0.2], "n_players": 2},
        {"means": [0.9, 0.5], "n_players": 1},
    ],
)
def test_protocol_stops_losing_reward(agent, game):
    result = simulate(agent, horizon=10**6, checkpoints=[5 * 10**5, 10**6], runs=5, feedback="collision", **game)
    # A wrong matching loses at least 0.4 in a round, or 200,000 in the second half.
    assert np.diff(result.curves).max() < 1000
    assert result.final_regret.max() < 20_000
    assert (result.regret_by_phase["communicate"] > 0).all() == (result.n_players > 1).all()


def test_coded_matching_needs_only_rewards_and_the_horizon():
    result = simulate("coded-matching", means=PlayerMeans(MATRIX), horizon=10**6, runs=30)
    assert (result.knows, result.senses, result.role) == (("T",), (), "decentralised")
    assert result.ended_optimal.all()


@pytest.mark.parametrize("means", [[[0.9, 0.2], [0.0, 0.0]], [[0.9, 0.6]] * 3])
def test_coded_matching_withdraws_a_player_that_gets_no_rewards(means):
    result = simulate("coded-matching", means=PlayerMeans(means), allow_idle=True, horizon=10**6, runs=3)
    assert result.ended_optimal.all()
    assert not result.in_opening.any()
