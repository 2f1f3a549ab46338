"""The handshake, the message exchange and the regret of random-coding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmab_env
from baselines.random_coding import RandomCoding
from mmab_env.engine import Phase


def simulate_pair(team, means, horizon, runs, **options):
    return mmab_env.simulate(team, means=means, n_players=2, horizon=horizon, runs=runs, **options)


@pytest.mark.parametrize(("best", "worst"), [(0.99, 0.01), (0.9, 0.8), (0.2, 0.1)])
def test_regret_is_below_a_twentieth_of_huang(best, worst):
    # The ratio is at most 0.033 over 1,000 runs, and the mean of 20 has a standard error of 0.002.
    result, huang = (simulate_pair(team, np.linspace(best, worst, 5), 500_000, 20) for team in (RandomCoding, "huang"))
    assert result.final_regret.mean() < huang.final_regret.mean() / 20
    assert result.ended_optimal.all()
    assert result.regret_by_phase["communicate"].min() > 0


def test_players_transmit_simultaneously_and_decode_without_error():
    exchanges = {}

    class RecordingAgent(RandomCoding):
        def exchange(self, connection, bits, means):
            start = self.round
            received = yield from super().exchange(connection, bits, means)
            exchanges.setdefault((start, self.round), []).append((bits.tolist(), received.tolist(), means.tolist()))
            return received

    for run in range(20):
        exchanges.clear()
        simulate_pair(RecordingAgent, np.linspace(0.6, 0.5, 7), 10**6, range(run, run + 1))
        assert len(exchanges) > 1
        for (sent, received, means), partner_exchange in exchanges.values():
            assert partner_exchange == (received, sent, means)


@settings(max_examples=30)
@given(st.lists(st.sampled_from([0, 0.01, 0.3, 0.6, 1]), min_size=2, max_size=8).filter(any), st.integers(0, 99))
def test_ends_optimal_with_tied_and_extreme_means(means, seed):
    assert simulate_pair(RandomCoding, means, 10**7, 1, seed=seed).ended_optimal.all()


@pytest.mark.parametrize(
    ("means", "horizon", "expected_phase"),
    [
        ([0.5], 100, Phase.EXPLOIT),
        ([0, 0, 0], 10**6, Phase.SYNCHRONISE),
        ([0.9, 0.5, 0.1], 1, Phase.SYNCHRONISE),
        ([0.9, 0.5, 0.1], 10**6, Phase.EXPLOIT),
    ],
)
def test_handshake_is_skipped_with_one_arm_and_needs_rewards_to_complete(means, horizon, expected_phase):
    trace = mmab_env.trace(RandomCoding, means=means, n_players=2, horizon=horizon, rounds=[horizon])
    assert trace.phases.tolist() == [[expected_phase] * 2]
    assert (simulate_pair(RandomCoding, means, horizon, 2).in_opening == (expected_phase == Phase.SYNCHRONISE)).all()


@pytest.mark.parametrize("run", range(5))
def test_handshake_is_repeated_while_partner_fails_to_decode(run):
    class NonDecodingAgent(RandomCoding):
        def run_handshake(self, *arguments):
            yield from super().run_handshake(*arguments)

    game = {"means": [0.9, 0.5, 0.1], "n_players": 2, "horizon": 5000, "rounds": range(1, 5001), "run": run}
    assert (mmab_env.trace([RandomCoding, NonDecodingAgent], **game).phases[:, 0] == Phase.SYNCHRONISE).all()
    assert (mmab_env.trace(RandomCoding, **game).phases[:, 0] == Phase.COMMUNICATE).any()


@pytest.mark.parametrize("n_players", [1, 3])
def test_other_player_counts_raise(n_players):
    with pytest.raises(mmab_env.InputError, match=f"n_players must be 2, not {n_players}"):
        mmab_env.simulate(RandomCoding, means=[0.9, 0.8, 0.5, 0.1], n_players=n_players, horizon=100)
