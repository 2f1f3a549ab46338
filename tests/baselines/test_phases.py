"""Phased protocols commit to the best arms, and their failures are visible in the results."""

import math

import numpy as np
import pytest

import mmab_env
from baselines.musical_chairs import estimate_player_count
from mmab_env.channel.codes.one_way import ONE_WAY_CODES
from mmab_env.engine import Phase
from mmab_env.testing import check_game

MEANS = [0.9, 0.8, 0.7, 0.4, 0.3]
COMMUNICATING_AGENTS = ["huang", "ec-sic", "sic-mmab", "sic-mmab-adapted", "sic-mmab2"]
COMMITTING_AGENTS = [*COMMUNICATING_AGENTS, "musical-chairs", "lugosi-mehrabian-2", "lugosi-mehrabian-1:confidence=0.5"]
CODED_AGENTS = [f"{name}:code={code}" for name in ("huang", "ec-sic") for code in ONE_WAY_CODES]


def assert_commits_optimally(agent, runs, **game):
    game |= {"horizon": 10**9, "feedback": "collision"}
    result = mmab_env.simulate(agent, runs=runs, checkpoints=[10**8], **game)
    assert result.ended_optimal.all()
    assert not result.in_opening.any()
    assert (result.curves[:, 0] == result.final_regret).all()
    assert not result.regret_by_phase["unlabelled"].any()
    assert not result.regret_by_phase["exploit"].any()
    assert (mmab_env.trace(agent, rounds=[10**9], **game).phases == Phase.EXPLOIT).all()
    return result


@pytest.mark.parametrize("n_players", [1, 3, 5])
@pytest.mark.parametrize("agent", COMMITTING_AGENTS)
def test_last_phase_is_optimal_assignment(agent, n_players):
    result = assert_commits_optimally(agent, 3, means=MEANS, n_players=n_players)
    if n_players == 3:
        assert result.regret_by_phase["explore"].all()
        assert result.regret_by_phase["communicate"].all() == (agent in COMMUNICATING_AGENTS)


@pytest.mark.parametrize("agent", [*CODED_AGENTS, "huang:waiting=together", "ec-sic:pooled=false"])
def test_every_code_and_variant_commits_to_best_arms(agent):
    assert assert_commits_optimally(agent, 5, means=MEANS, n_players=3).regret_by_phase["communicate"].all()


@pytest.mark.parametrize("means", [[0.9, 0.6, 0.55, 0.2], [0.5, 0.9, 0.8, 0.75], [0.7, 0.9, 0.65, 0.2]])
def test_huang_commits_if_channel_arm_is_accepted_first_rejected_or_accepted_last(means):
    """Unshuffled, the channel is arm 0 in most runs."""
    assert_commits_optimally("huang", 10, means=means, n_players=2, shuffle_arms=False)


def test_lugosi_mehrabian_1_commits_with_published_constants():
    """Uniform play costs 1/2 per round here, and lasts 25 times 9 g rounds."""
    result = mmab_env.simulate("lugosi-mehrabian-1", means=[1, 0], n_players=1, horizon=10**9)
    g = 128 * 2 * math.log(3 * 2 * 10**18)
    assert result.ended_optimal.all()
    assert result.final_regret[0] == pytest.approx(25 * 9 * g / 2, rel=0.005)


@pytest.mark.parametrize("n_players", [1, 3, 4])
def test_dpe1_ends_rotating_through_the_best_arms(n_players):
    game = {"means": MEANS, "n_players": n_players, "horizon": 10**5, "feedback": "collision"}
    for run in range(5):
        trace = mmab_env.trace("dpe1", rounds=range(99_001, 100_001), run=run, **game)
        optimal = np.isclose(trace.means[trace.arms].sum(axis=1), sum(MEANS[:n_players]))
        assert not trace.collided.any()
        # The leader still explores, at a rate of order 1 / t.
        assert optimal.mean() > 0.97
        assert (trace.phases == Phase.EXPLOIT).mean() > 0.95


@pytest.mark.parametrize(
    ("agent", "rounds"),
    [
        ("huang:delta=0.02,sampling=3", 9000),
        ("ec-sic:first_phase=2,code=hamming", 8000),
        ("sic-mmab-adapted", 6000),
        ("sic-mmab2:sampling=30,confidence=1", 8000),
        ("lugosi-mehrabian-2:seating=1,confidence=0.1,nu_share=0.5", 9000),
        ("musical-chairs:exploration_rounds=300", 500),
    ],
)
def test_act_matches_simulate_through_every_phase(agent, rounds):
    game = {"means": [0.95, 0.85, 0.4], "n_players": 2, "horizon": rounds, "feedback": "collision"}
    check_game(agent, stepped_rounds=rounds, **game)
    assert (mmab_env.trace(agent, rounds=[rounds], run=1, **game).phases == Phase.EXPLOIT).all()


def test_sic_mmab2_is_a_round_robin_while_its_first_exploration_lasts():
    result = mmab_env.simulate("sic-mmab2", means=MEANS, n_players=2, horizon=10**5, checkpoints=[10**4], runs=5)
    assert np.diff(result.curves).ravel() == pytest.approx(9 * 10**4 * (0.9 + 0.8 - 2 * np.mean(MEANS)))


@pytest.mark.parametrize("n_players", range(1, 8))
def test_musical_chairs_inverts_collision_free_probability(n_players):
    assert estimate_player_count(6, (5 / 6) ** (n_players - 1) * 1.01) == min(n_players, 6)


@pytest.mark.parametrize(
    "agent", ["huang:delta=0.9", "ec-sic:mu_min=1,horizon=3", "sic-mmab-adapted:mu_min=1,horizon=3"]
)
def test_decoding_errors_cause_persistent_regret(agent):
    result = mmab_env.simulate(agent, means=[0.3, 0.25, 0.2, 0.1, 0.05], n_players=3, horizon=10**6, runs=40)
    assert result.ended_optimal.mean() < 0.7
    assert result.final_regret[~result.ended_optimal].mean() > 10**4


@pytest.mark.parametrize(
    ("agent", "means"), [("huang", [0.01, 0.005, 0.001]), ("ec-sic", [0.9, 0.5, 0]), ("dpe1", [0.9, 0.5])]
)
def test_unfinished_initialization_is_reported(agent, means):
    result = mmab_env.simulate(agent, means=means, n_players=2, horizon=10**4, feedback="collision", runs=3)
    assert result.in_opening.tolist() == [True] * 3


@pytest.mark.parametrize("agent", ["huang:delta=1e-6", "musical-chairs:exploration_rounds=3000"])
def test_parameter_replaces_hidden_horizon(agent):
    game = {"means": MEANS, "n_players": 3, "horizon": 10**6, "reveal_horizon": False, "feedback": "collision"}
    result = mmab_env.simulate(agent, **game)
    assert result.knows == ()
    assert result.ended_optimal.all()
    with pytest.raises(mmab_env.InputError, match="must know the horizon"):
        mmab_env.simulate(agent.partition(":")[0], **game)
