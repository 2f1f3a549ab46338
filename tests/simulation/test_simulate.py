import signal
import subprocess
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest

import baselines
import mmab_env
from mmab_env import InputError, simulate
from mmab_env.engine import Protocol, stay
from tests.agents.sample_agents import HoldPolicy, RecurrentPolicy, StatisticsPolicy, StickyAgent, play_act_loop

GAME = {"means": [0.9, 0.7, 0.4, 0.2], "n_players": 3, "horizon": 300}


@pytest.mark.parametrize("changes", [{}, {"feedback": "full", "n_players": range(1, 4), "allow_idle": True}])
@pytest.mark.parametrize(
    "team",
    [
        StickyAgent,
        StatisticsPolicy,
        [RecurrentPolicy, HoldPolicy, RecurrentPolicy],
        [StickyAgent, "sic-mmab-adapted", StatisticsPolicy],
        ["random", "centralized-klucb", "centralized-klucb"],
        ["centralized-ts", "centralized-ts", StickyAgent],
        ["rnd-selfish-klucb", "oracle", "sic-mmab-adapted"],
    ],
)
def test_act_loop_replays_any_run_of_any_team(team, changes):
    game = GAME | changes
    result = simulate(team, runs=4, seed=7, **game)
    for run in (1, 3):
        arms, regret = play_act_loop(team, 7, run, **game)
        assert mmab_env.trace(team, seed=7, run=run, **game).arms.tolist() == arms
        assert result.final_regret[run] == pytest.approx(regret)


def test_class_with_only_act_method_plays():
    class ConstantAgent:
        def act(self, observation):
            return 0

    result = simulate([ConstantAgent, ConstantAgent], means=[0.75, 0.5], n_players=2, horizon=10)
    assert (result.final_regret[0], result.collisions[0], result.ended_optimal[0]) == (12.5, 20, False)
    assert result.regret_by_phase["unlabelled"][0] == 12.5


@pytest.mark.parametrize("team", ["rnd-selfish-klucb", [StickyAgent, "random", StatisticsPolicy]])
def test_seed_determines_each_run_for_any_workers_and_batches(team):
    reference = simulate(team, runs=6, seed=1, **GAME)
    assert np.array_equal(simulate(team, runs=6, seed=1, workers=2, **GAME).curves, reference.curves)
    assert np.array_equal(simulate(team, runs=range(5, 2, -1), seed=1, **GAME).curves, reference.curves[:2:-1])
    other = simulate(team, runs=6, seed=2, **GAME)
    assert len(np.unique([*reference.curves, *other.curves], axis=0)) == 12


def test_uniform_play_has_closed_form_regret():
    """A round's regret is between 0 and 2, so its standard deviation is at most 1: 5 standard errors are 0.005."""
    result = simulate("random", **GAME | {"horizon": 10**6})
    assert result.final_regret[0] / 1e6 == pytest.approx(2.0 - 3 * 0.75**2 * 0.55, abs=0.005)
    assert result.seat_rewards.sum() + result.final_regret[0] == pytest.approx(2e6)


def test_result_fields_describe_runs():
    increments = []
    result = simulate("sic-mmab", runs=3, progress=increments.append, feedback="collision", **GAME | {"horizon": 10**5})
    assert {1, 10, 100, 1000, 10**4, 10**5} <= set(result.checkpoints)
    assert (np.diff(result.curves) >= 0).all()
    assert sum(result.regret_by_phase.values()) == pytest.approx(result.final_regret)
    assert all(result.regret_by_phase[phase].all() for phase in ("synchronise", "communicate", "explore"))
    assert (result.knows, result.senses, result.role) == (("T",), ("collisions",), "sensing")
    assert result.ended_optimal.all()
    assert not result.in_opening.any()
    assert sum(increments) == pytest.approx(3)
    assert simulate("sic-mmab-adapted:mu_min=0.001", **GAME).in_opening.all()


def test_memory_does_not_grow_with_horizon():
    simulate("rnd-selfish-klucb", **GAME)
    tracemalloc.start()
    simulate("rnd-selfish-klucb", **GAME | {"horizon": 10**7})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_keyboard_interrupt_stops_long_game():
    code = (
        "import mmab_env; mmab_env.simulate('random', means=[0.5, 0.4], n_players=2, horizon=10**12,"
        " progress=lambda runs: print(flush=True))"
    )
    reset = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], preexec_fn=reset, **pipes) as child:
        try:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_agent_receives_only_prior_knowledge_in_its_signature():
    received = []

    def make_agent(n_arms, horizon, n_players, mu_min, mu_j, gap, extra=0):
        received.append((n_arms, horizon, n_players, mu_min, mu_j, gap, extra))
        return baselines.Uniform(n_arms=n_arms)

    result = simulate(partial(make_agent, mu_min=0.05, extra=1), runs=20, **GAME)
    assert received[-1] == pytest.approx((4, 300, 3, 0.05, 0.4, 0.2, 1))
    assert result.knows == ("T", "J", "mu_min=0.05", "mu_J", "gap")
    assert np.array_equal(result.curves, simulate("random", runs=20, **GAME).curves)


def test_agent_receives_only_declared_feedback():
    observations = {}

    def make_recorder(level):
        class Recorder:
            feedback = level

            def act(self, observation):
                observations[level] = observation.tolist()
                return 0

        return Recorder

    game = {"means": [1.0], "n_players": 3, "horizon": 2, "feedback": "full", "reveal_horizon": False}
    for play in (partial(simulate, **game), partial(play_act_loop, seed=0, run=0, **game)):
        observations.clear()
        play([make_recorder("reward"), make_recorder("collision"), make_recorder("full")])
        assert observations == {"reward": [1, 0, 0], "collision": [1, 0, 0, 1], "full": [1, 0, 0, 1, 1]}


class RequiredParameterProtocol(Protocol):
    arm: int

    def play(self):
        yield stay(self.arm)


class InvalidArmAgent:
    def act(self, observation):
        return 4


SHARED_AGENT = InvalidArmAgent()


@pytest.mark.parametrize(
    ("team", "changes", "message"),
    [
        ("sic-mab", {}, "unknown agent 'sic-mab' .did you mean 'sic-mmab'"),
        ("nowhere:Agent", {}, "No module named 'nowhere'"),
        ("rnd-selfish-klucb:d=3", {}, "no parameter 'd'; it takes c, noise"),
        ("rnd-selfish-klucb:c=-1", {}, "parameter c .* at least 0, not -1"),
        ("rnd-selfish-klucb:c=high", {}, "parameter c .* not 'high'"),
        ("rnd-selfish-klucb:c", {}, "key=value"),
        ("rnd-selfish-klucb:c=1,c=2", {}, "given twice"),
        ("random:seed=1", {}, "no parameter 'seed'"),
        ("sic-mmab", {}, "feedback='collision'.*use sic-mmab-adapted"),
        ("sic-mmab-adapted", {"reveal_horizon": False}, "reveal_horizon=True"),
        (["random"] * 2, {}, "a list of 3"),
        (["random", None, "random"], {}, "every player"),
        (["centralized-ts", "random", "centralized-ts"], {}, "must be adjacent"),
        (SHARED_AGENT, {}, "share an existing instance"),
        (lambda: SHARED_AGENT, {}, "a new agent at each call"),
        (InvalidArmAgent, {}, "the action of InvalidArmAgent must be an integer from 0 to 3, not 4"),
        (RequiredParameterProtocol, {}, "needs a value for its parameter arm"),
        (Protocol, {}, "must define play"),
        (object, {}, "no method act"),
        ("random", {"runs": 0}, "runs"),
        ("random", {"runs": 10**9}, "above the limit"),
        ("random", {"seed": -1}, "seed"),
        ("random", {"workers": 0}, "workers"),
        ("random", {"checkpoints": [301]}, "checkpoints"),
        ("random", {"progress": "yes"}, "progress must be"),
    ],
)
def test_invalid_team_or_argument_raises_with_its_name(team, changes, message):
    with pytest.raises(InputError, match=message):
        simulate(team, **GAME | changes)


def test_all_forms_of_agent_spec_agree():
    forms = (
        "rnd-selfish-klucb: c = 3, noise=1e0",
        "baselines:RndSelfishKLUCB:c=3",
        partial(baselines.RndSelfishKLUCB, c=3),
        lambda n_arms: baselines.RndSelfishKLUCB(n_arms=n_arms, c=3),
        "rnd-selfish-klucb",
    )
    *same, default = (simulate(agent, **GAME).final_regret[0] for agent in forms)
    assert len(set(same)) == 1
    assert default != same[0]


def test_protocol_rejects_repeated_first_observation_and_missing_feedback():
    env = mmab_env.parallel_env()
    with pytest.raises(InputError, match="right after env"):
        mmab_env.make_team("random", env)
    first = env.reset(seed=0)[0]["player_0"]
    agent = mmab_env.make_team("random", env)["player_0"]
    agent.act(first)
    with pytest.raises(InputError, match="make_team again"):
        agent.act(first)
    sensing = baselines.SicMMAB(n_arms=5, horizon=1000)
    second = env.step({"player_0": sensing.act(first), "player_1": 0})[0]["player_0"]
    with pytest.raises(InputError, match="feedback='collision'"):
        sensing.act(second)


@pytest.mark.parametrize("progress", [True, False])
def test_progress_bar_is_written_to_stderr_on_request(progress, capsys):
    result = simulate("random", runs=3, progress=progress, **GAME)
    captured = capsys.readouterr()
    assert (captured.out, "100%" in captured.err) == ("", progress)
    assert np.array_equal(result.curves, simulate("random", runs=3, **GAME).curves)


@pytest.mark.parametrize(("team", "workers"), [(StickyAgent, 1), (HoldPolicy, 1), ("random", 2)])
def test_progress_increments_sum_to_run_count(team, workers):
    increments = []
    simulate(team, runs=3, workers=workers, progress=increments.append, **GAME)
    assert sum(increments) == pytest.approx(3)
    assert min(increments) >= 0


@pytest.mark.parametrize("changes", [{}, {"allow_idle": True}, {"means": [0.9, 0.4]}])
@pytest.mark.parametrize("team", ["random", "sic-mmab-adapted", [HoldPolicy, StickyAgent, "rnd-selfish-klucb"]])
def test_regret_by_cause_and_collision_curves_match_recount_from_trace(team, changes):
    game = GAME | {"horizon": 1500} | changes
    result, trace = simulate(team, runs=range(2, 3), **game), mmab_env.trace(team, run=2, **game)
    means, arms = np.append(trace.means, 0), trace.arms
    collided = ((arms[:, :, None] == arms[:, None]).sum(axis=2) > 1) & (arms < len(trace.means))
    # With 3 players on 2 arms, the optimum has one player alone on the best arm.
    optimal_means = np.sort(trace.means)[-3 if len(trace.means) >= 3 else -1 :]
    regret = optimal_means.sum() - (means[arms] * ~collided).sum(axis=1)
    gaps = (np.maximum(optimal_means[0] - means[arms], 0) * ~collided).sum(axis=1)
    suboptimal_regret = np.where(collided.any(axis=1), np.minimum(gaps, regret), regret).sum()
    assert collided.any()
    assert np.array_equal(trace.collided, collided)
    assert trace.regret == pytest.approx(regret.cumsum())
    assert np.array_equal(result.collision_curves[0], collided.sum(axis=1).cumsum()[result.checkpoints - 1])
    assert result.regret_by_cause["suboptimal_arms"][0] == pytest.approx(suboptimal_regret, abs=1e-6)
    assert result.regret_by_cause["collisions"][0] == pytest.approx(regret.sum() - suboptimal_regret, abs=1e-6)


@pytest.mark.parametrize("team", ["random", "oracle", [HoldPolicy, StickyAgent, "sic-mmab-adapted"]])
def test_trace_rewards_equal_environment_rewards(team):
    trace, env = mmab_env.trace(team, seed=3, **GAME), mmab_env.vector_env(1, shuffle_arms=True, **GAME)
    env.reset(seed=3)
    assert np.array_equal(trace.rewards, [env.step([arms])[1][0] for arms in trace.arms])
    assert np.array_equal(mmab_env.trace(team, seed=3, rounds=[7, 200], **GAME).rewards, trace.rewards[[6, 199]])
    assert 0 < trace.rewards.mean() < 1
