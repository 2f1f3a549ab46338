"""The messages and the regret of coded-mmab in complete games."""

import numpy as np

import mmab_env
from baselines.coded_mmab import CodedMMAB
from baselines.coded_mmab.schedule import build_schedule
from mmab_env.engine import Phase

GAME = {"means": np.linspace(0.9, 0.1, 9), "n_players": 4, "horizon": 400_000, "shuffle_arms": False}
FRAMES = build_schedule(9, GAME["horizon"])
RUNS = 40
# Of 40 runs that each succeed with probability 0.9, fewer than 25 succeed with probability below 1e-6.
MIN_SUCCESSES = 25


def record_teams(runs, **game):
    """Yield each run's agents after the game, sorted by assigned arm, with their bids and arm switches."""
    agents = []

    class RecordingAgent(CodedMMAB):
        def initialize_state(self):
            super().initialize_state()
            self.bid_rounds, self.switch_intervals = {}, []
            agents.append(self)

        def broadcast_bid(self, frame, bid_cycle):
            """Record the start of the bidder's slot, and of the same arm's next slot, where the broadcast ends."""
            self.bid_rounds[frame.start] = frame.get_slot_start(slice(bid_cycle, bid_cycle + 2), self.assigned_arm)
            return super().broadcast_bid(frame, bid_cycle)

        def run_policy_until(self, end_round):
            start_round, arm = self.round, self.assigned_arm
            yield from super().run_policy_until(end_round)
            if arm != self.assigned_arm:
                self.switch_intervals.append((start_round, self.round))

    for run in range(runs):
        agents.clear()
        mmab_env.simulate(RecordingAgent, runs=range(run, run + 1), **game)
        yield sorted(agents, key=lambda agent: agent.assigned_arm)


def test_player_with_worst_arm_bids_and_others_decode_its_mean():
    successes = 0
    for team in record_teams(RUNS, **GAME):
        roles = [(agent.assigned_arm, agent.state["is_explorer"]) for agent in team]
        # Means are 0.1 apart, so a price floor between 0.5 and 0.7 identifies the explorer's arm.
        decoded = all(0.5 < agent.state["price_floor"] < 0.7 for agent in team)
        successes += decoded and roles == [(0, False), (1, False), (2, False), (3, True)]
    assert successes >= MIN_SUCCESSES


def test_termination_signal_ends_auctions_for_all_players():
    successes = 0
    for team in record_teams(RUNS, **GAME):
        lease_ends = {agent.lease_end for agent in team}
        last_bid = max(max(agent.bid_rounds, default=0) for agent in team)
        successes += len(lease_ends) == 1 and min(lease_ends) > GAME["horizon"] and last_bid < FRAMES[-1].start
    assert successes >= MIN_SUCCESSES


def test_second_explorer_requires_arm_switch_around_first_broadcast():
    """Equal means make simultaneous bids and arm switches as frequent as possible."""
    game = {"means": [0.5] * 10, "n_players": 6, "horizon": 15_000}
    n_auctions = n_extra_explorers = 0
    for team in record_teams(300, **game):
        for frame in build_schedule(10, game["horizon"]):
            bidders = [agent for agent in team if frame.start in agent.bid_rounds]
            bidders.sort(key=lambda agent: agent.bid_rounds[frame.start][0])
            n_auctions += bool(bidders)
            for agent in bidders[1:]:
                start, end = bidders[0].bid_rounds[frame.start]
                assert any(first <= end and start <= last for first, last in agent.switch_intervals)
                n_extra_explorers += 1
    assert 0 < n_extra_explorers < n_auctions / 10


def test_explorer_transmits_only_in_scheduled_slots():
    trace = mmab_env.trace("coded-mmab", rounds=range(1, FRAMES[-1].start), **GAME)
    rounds, players = np.nonzero(trace.phases == Phase.COMMUNICATE)
    slot_types = set()
    for now, arm in zip(rounds, trace.arms[rounds, players], strict=True):
        frame = next(frame for frame in FRAMES if now < frame.end)
        starts = frame.get_slot_start(slice(None), arm)
        in_broadcast = ((starts <= now) & (now < starts + frame.slot_lengths)).any()
        starts = np.array([frame.get_termination_start(cycle, arm) for cycle in range(len(starts))])
        assert in_broadcast or ((starts <= now) & (now < starts + frame.termination_lengths)).any()
        slot_types.add("broadcast" if in_broadcast else "termination")
    assert slot_types == {"broadcast", "termination"}


def test_regret_is_below_a_quarter_of_the_selfish_policy():
    game = {"means": np.linspace(0.3, 0.1, 12), "n_players": 8, "horizon": 300_000}
    coded = mmab_env.simulate("coded-mmab", runs=RUNS, **game).final_regret
    selfish = mmab_env.simulate("rnd-selfish-klucb", runs=3, **game).final_regret
    assert np.median(coded) < selfish.min() / 4


def test_regret_is_below_random_play_with_more_players_than_arms():
    game = {"means": [0.9, 0.6, 0.3], "n_players": 4, "horizon": 20_000, "runs": 5}
    coded, uniform = (mmab_env.simulate(team, **game).final_regret for team in ("coded-mmab", "random"))
    assert coded.mean() < 0.8 * uniform.min()


def test_explorer_returns_to_assigned_arm_before_its_slot():
    class Explorer(CodedMMAB):
        def play(self):
            self.initialize_state()
            yield from self.run_policy_until(50)
            # With 19 other arms, an explorer has an evidence deficit for far more than 100 rounds.
            self.state["is_explorer"] = True
            yield from self.run_policy_until_slot(start=150, slot_length=8 * margin)
            yield from self.run_policy_until(self.horizon)

    explores = {}
    for margin in (0, 40):
        game = {"means": [0.5] * 20, "n_players": 1, "horizon": 10**6}
        phases = mmab_env.trace(Explorer, rounds=range(51, 151), **game).phases[:, 0]
        explores[margin] = [(part == Phase.EXPLORE).any() for part in (phases[:60], phases[60:])]
    assert explores == {0: [True, True], 40: [True, False]}
