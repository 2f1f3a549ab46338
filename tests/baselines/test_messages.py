"""Messages decoded from real collisions equal the messages sent."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmab_env
from baselines.dpe1 import DPE1
from baselines.sic_mmab2 import SicMMAB2
from baselines.steps import signalling
from baselines.steps.counting import sit_and_count
from baselines.steps.detection import Detector
from baselines.steps.elimination import judge
from baselines.steps.signalling import Link, make_shortest_code
from mmab_env.channel.codes.one_way import ONE_WAY_CODES
from mmab_env.engine import Protocol, stay

GAME = {"means": [0.9, 0.8, 0.7, 0.55, 0.4, 0.3], "n_players": 3, "horizon": 10**8, "feedback": "collision"}


@pytest.fixture
def recorded_words(monkeypatch):
    """Map each receiver's arm to the words sent to it and the words received on it, in order."""
    sent, received = defaultdict(list), defaultdict(list)
    send, receive = Link.send, Link.receive

    def record_send(link, values, receiver_arms):
        for arm in receiver_arms:
            sent[arm] += values.tolist()
        yield from send(link, values, receiver_arms)

    def record_receive(link, *arguments):
        values = yield from receive(link, *arguments)
        received[link.inbox] += values.tolist()
        return values

    monkeypatch.setattr(Link, "send", record_send)
    monkeypatch.setattr(Link, "receive", record_receive)
    return sent, received


@pytest.mark.parametrize(
    "agent",
    ["sic-mmab", "sic-mmab-adapted", "huang"]
    + [f"{name}:code={code}" for name in ("huang", "ec-sic") for code in ONE_WAY_CODES],
)
def test_received_words_equal_sent_words(agent, recorded_words):
    sent, received = recorded_words
    mmab_env.simulate(agent, runs=2, **GAME)
    assert sum(map(len, sent.values())) >= 2 * 2 * len(GAME["means"])  # each follower reported, in both runs
    assert {arm: values for arm, values in received.items() if values} == {
        arm: values for arm, values in sent.items() if values
    }


def test_short_blocks_cause_decoding_errors(recorded_words):
    sent, received = recorded_words
    mmab_env.simulate("sic-mmab-adapted:mu_min=1,horizon=20", **GAME | {"horizon": 10**4})
    assert any(word != decoded for arm in sent for word, decoded in zip(sent[arm], received[arm], strict=False))


def test_chunked_message_keeps_content_and_timing(monkeypatch):
    monkeypatch.setattr(signalling, "MAX_BLOCKS_PER_ACTION", 20)
    message, events = np.arange(50) * 5, []

    class MessageAgent(Protocol):
        seat: int

        def play(self):
            link = Link(make_shortest_code("hamming", 8, 0.3, 1e-9), self.seat, self.seat)
            if self.seat:
                events.append((yield from link.receive_in_turn(50, self.seat - 1, 2)).tolist())
            else:
                yield from link.send(message, np.array([1, 2]))
            events.append(self.round)
            yield stay(self.seat)

    mmab_env.simulate(MessageAgent, **GAME)
    rounds = 100 * make_shortest_code("hamming", 8, 0.3, 1e-9).length
    assert events == [rounds, message.tolist(), rounds, message.tolist(), rounds]


def test_sic_mmab2_players_all_detect_rejected_and_occupied_arms():
    declared, detected = set(), defaultdict(list)

    class RecordingAgent(SicMMAB2):
        def declare_rejection(self, arms, offset, sweeps, index):
            declared.add(int(arms[index]))
            return super().declare_rejection(arms, offset, sweeps, index)

        def exchange_decisions(self, arms, *arguments):
            removed, last_rewards = yield from super().exchange_decisions(arms, *arguments)
            occupied = removed & (last_rewards == 0)
            detected[self.round].append((tuple(arms[removed & ~occupied]), tuple(arms[occupied])))
            return removed, last_rewards

    # The best and worst arms are decided at once, and the close means keep two players active.
    game = GAME | {"means": [0.95, 0.7, 0.69, 0.68, 0.4], "shuffle_arms": False}
    assert mmab_env.simulate(RecordingAgent, **game).ended_optimal.all()
    first = detected[min(detected)]
    assert first == [((4,), (0,))] * 2
    assert all(len(set(signals)) == 1 for signals in detected.values())
    assert {4} <= declared <= {3, 4}


def test_dpe1_followers_adopt_each_broadcast_list():
    broadcast_lists, adopted = [], defaultdict(list)

    class RecordingAgent(DPE1):
        def broadcast_change(self, listed, position, arm):
            broadcast_lists.append([arm if index == position else old for index, old in enumerate(listed)])
            return super().broadcast_change(listed, position, arm)

        def get_rotation(self, listed, rank, rounds):
            if isinstance(rank, int) and listed.tolist() not in adopted[rank][-1:]:
                adopted[rank].append(listed.tolist())
            return super().get_rotation(listed, rank, rounds)

    mmab_env.simulate(RecordingAgent, **GAME | {"horizon": 10**5})
    assert len(broadcast_lists) > 3
    assert adopted == {rank: [[0, 1, 2], *broadcast_lists] for rank in (1, 2)}


@settings(max_examples=40)
@given(
    st.integers(1, 9).flatmap(lambda k: st.tuples(st.just(k), st.integers(1, k))), st.booleans(), st.integers(0, 999)
)
def test_counting_returns_player_count_and_distinct_ranks(sizes, sensing, seed):
    (n_arms, n_players), results = sizes, Counter()

    class CountingAgent(Protocol):
        feedback = "collision"

        def play(self):
            detector = Detector(True) if sensing else Detector.from_rewards(10**9, 0.5)
            _, count, rank = yield from sit_and_count(n_arms, detector, 5000)
            results[count, rank] += 1
            yield stay(0)

    mmab_env.simulate(CountingAgent, **GAME | {"means": [0.5] * n_arms, "n_players": n_players}, seed=seed)
    assert results == {(n_players, rank): 1 for rank in range(n_players)}


@given(st.lists(st.integers(0, 8), min_size=1, max_size=8), st.integers(0, 3), st.integers(1, 8))
def test_accepts_and_rejects_match_pairwise_comparison(means, radius, n_players):
    means = np.array(means, float)
    dominates = means[:, None] - means > 2 * radius
    accepted, rejected = judge(means, radius, n_players)
    assert (accepted == (dominates.sum(axis=1) >= len(means) - n_players)).all()
    assert (rejected == (dominates.sum(axis=0) >= n_players)).all()
