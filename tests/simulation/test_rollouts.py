import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmab_env
from mmab_env import InputError, Population, UniformMeans, collect_rollouts, iterate_rollouts, simulate, trace
from mmab_env.engine import BatchPolicy
from mmab_env.simulation import rollouts as rollouts_module

GAME = {"means": [0.9, 0.7, 0.6, 0.4], "n_players": 2, "horizon": 120}
ARRAYS = (
    "runs",
    "rounds",
    "observations",
    "actions",
    "rewards",
    "final_observations",
    "mask",
    "first",
    "means",
    "regret",
)


class WinStay(BatchPolicy):
    def probabilities(self, observations, first):
        return 0.05 + observations[:, : self.n_arms] * observations[:, [self.n_arms + 1]]


class HoldWinStay(WinStay):
    action = "hold"


class LoseShift:
    def __init__(self, n_arms, seed):
        self.n_arms, self.rng, self.arm = n_arms, np.random.default_rng(seed), 0

    def act(self, observation):
        if not observation[self.n_arms + 1]:
            self.arm = int(self.rng.integers(self.n_arms))
        return self.arm


class Recurrent(BatchPolicy):
    """Cycles through the arms by counting its calls for each row."""

    call_counts = 0

    def probabilities(self, observations, first):
        self.call_counts = np.where(first, 0, self.call_counts + 1)
        return np.eye(self.n_arms)[self.call_counts % self.n_arms]


VARIANTS = [
    {"means": mmab_env.PlayerMeans([[0.9, 0.2, 0.5], [0.8, 0.7, 0.1]])},
    {"means": mmab_env.PiecewiseMeans([(0, [0.9, 0.2, 0.5]), (14, [0.1, 0.7, 0.8])])},
    {"n_players": mmab_env.PlayerSchedule([(3, 50), (14, 100)])},
    {"n_players": mmab_env.PoissonArrivals(0.1, 12, 2)},
]
TEAMS = [
    WinStay,
    HoldWinStay,
    LoseShift,
    "centralized-ts",
    [WinStay, "coded-mmab"],
    [HoldWinStay, LoseShift],
    Population([WinStay, HoldWinStay, LoseShift, "rnd-selfish-klucb"]),
]


def assert_equals_simulate_and_trace(team, game):
    rollouts = collect_rollouts(team, runs=range(3, 7), seed=5, **game)
    result = simulate(team, runs=range(3, 7), seed=5, **game)
    assert rollouts.regret == pytest.approx(result.final_regret)
    np.testing.assert_array_equal(rollouts.means, result.means)
    expected = trace(team, seed=5, run=4, **game)
    np.testing.assert_array_equal(rollouts.mask[1], expected.present)
    np.testing.assert_array_equal(rollouts.actions[1], np.where(expected.present, expected.arms, -1))
    np.testing.assert_array_equal(rollouts.rewards[1], expected.rewards)


@pytest.mark.parametrize("agent", mmab_env.agent_names())
def test_registered_agent_plays_as_in_simulate(agent):
    assert_equals_simulate_and_trace(agent, GAME | {"horizon": 5000, "feedback": "full"})


@pytest.mark.parametrize("team", TEAMS)
def test_other_teams_play_as_in_simulate(team):
    assert_equals_simulate_and_trace(team, GAME)


@settings(max_examples=25)
@given(
    feedback=st.sampled_from(["reward", "collision", "full"]),
    observation=st.sampled_from(["last", "statistics"]),
    reveal_horizon=st.booleans(),
    n_players=st.sampled_from([1, 3, range(1, 5)]),
    horizon=st.integers(1, 25),
)
def test_observations_and_rewards_equal_those_of_the_environment(**game):
    game |= {"means": UniformMeans(4), "allow_idle": True, "shuffle_arms": True}

    class UniformWithIdle(BatchPolicy):
        def probabilities(self, observations, first):
            return np.ones((len(observations), self.n_arms + 1))

    rollouts = collect_rollouts(UniformWithIdle, runs=3, seed=2, **game)
    env = mmab_env.parallel_env(**game)
    for row, mask in enumerate(rollouts.mask[:, 0]):
        observations, _ = env.reset(seed=2, options={"run": row})
        assert mask.tolist() == [name in env.agents for name in env.possible_agents]
        for step in range(game["horizon"]):
            np.testing.assert_array_equal(rollouts.observations[row, step, mask], list(observations.values()))
            observations, rewards, *_ = env.step(dict(zip(env.agents, rollouts.actions[row, step, mask], strict=True)))
            assert rollouts.rewards[row, step, mask].tolist() == list(rewards.values())
        np.testing.assert_array_equal(rollouts.final_observations[row, mask], list(observations.values()))


def test_absent_players_have_padding_values():
    rollouts = collect_rollouts("random", runs=10, **GAME | {"n_players": range(1, 4), "observation": "statistics"})
    rows, players = np.nonzero(~rollouts.mask[:, 0])
    assert len(rows)
    assert (rollouts.actions[rows, :, players] == -1).all()
    assert not rollouts.observations[rows, :, players].any()
    assert not rollouts.rewards[rows, :, players].any()


@pytest.mark.parametrize("team", [*TEAMS, "coded-mmab"])
@pytest.mark.parametrize(("chunk_runs", "chunk_rounds"), [(2, 50), (5, 1), (3, None)])
def test_chunks_partition_the_dataset(team, chunk_runs, chunk_rounds):
    keywords = GAME | {"runs": 5, "observation": "statistics"}
    dataset = collect_rollouts(team, **keywords)
    all_observations = np.concatenate([dataset.observations, dataset.final_observations[:, None]], axis=1)
    visits = np.zeros(dataset.actions.shape[:2], int)
    for chunk in list(iterate_rollouts(team, chunk_runs=chunk_runs, chunk_rounds=chunk_rounds, **keywords)):
        cells = np.ix_(chunk.runs, chunk.rounds - 1)
        visits[cells] += 1
        for name in ("observations", "actions", "rewards", "mask", "first"):
            np.testing.assert_array_equal(getattr(chunk, name), getattr(dataset, name)[cells])
        np.testing.assert_array_equal(chunk.final_observations, all_observations[chunk.runs, chunk.rounds[-1]])
    assert (visits == 1).all()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("team", ["rnd-selfish-klucb", Recurrent, HoldWinStay, LoseShift])
def test_variants_equal_simulate_and_the_environment_in_any_chunks(team, variant):
    game = GAME | variant | {"observation": "statistics", "shuffle_arms": True}
    assert_equals_simulate_and_trace(team, game)
    dataset = collect_rollouts(team, runs=6, **game)
    chunks = list(iterate_rollouts(team, runs=6, chunk_rounds=7, **game))
    for name in ("observations", "actions", "rewards", "mask", "first"):
        np.testing.assert_array_equal(np.hstack([getattr(chunk, name) for chunk in chunks]), getattr(dataset, name))
    np.testing.assert_array_equal(dataset.first.sum(axis=(1, 2)), simulate(team, runs=6, **game).n_players)
    env = mmab_env.vector_env(6, **game)
    observations, _ = env.reset(seed=0, options={"run": 0})
    for step in range(game["horizon"]):
        np.testing.assert_array_equal(dataset.observations[:, step], observations)
        np.testing.assert_array_equal(dataset.mask[:, step], env.mask)
        observations = env.step(dataset.actions[:, step])[0]


def test_batch_size_changes_nothing(monkeypatch):
    def read_chunks():
        return list(iterate_rollouts(TEAMS[-1], runs=5, chunk_runs=5, chunk_rounds=70, **GAME))

    expected = read_chunks()
    monkeypatch.setattr(rollouts_module, "compute_batch_size", lambda settings: 2)
    for chunk, expected_chunk in zip(read_chunks(), expected, strict=True):
        for name in ARRAYS:
            np.testing.assert_array_equal(getattr(chunk, name), getattr(expected_chunk, name))


@pytest.mark.parametrize(("runs", "horizon"), [(10**15, 1000), (1, 10**12)])
def test_memory_is_bounded_for_many_runs_and_for_one_long_run(runs, horizon):
    collect_rollouts("random", **GAME)  # Compilation must not count.
    tracemalloc.start()
    try:
        chunks = iterate_rollouts("random", runs=runs, **GAME | {"horizon": horizon})
        total_bytes = sum(next(chunks).observations.nbytes for _ in range(10))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Two chunks exist while the second is allocated.
    assert peak_bytes < 3 * rollouts_module.DEFAULT_CHUNK_BYTES < total_bytes


def test_size_limit_counts_every_array(monkeypatch):
    rollouts = collect_rollouts("random", runs=3, **GAME)
    byte_count = sum(getattr(rollouts, name).nbytes for name in ARRAYS)
    monkeypatch.setattr(rollouts_module, "MAX_DATASET_BYTES", byte_count - 1)
    with pytest.raises(InputError, match=f"runs=3 and horizon=120 .*iterate_rollouts.* is {byte_count:,}, above"):
        collect_rollouts("random", runs=3, **GAME)


@pytest.mark.parametrize(
    ("function", "keywords", "message"),
    [
        (collect_rollouts, {"horizon": 1e12}, "above the limit of 2,000,000,000"),
        (collect_rollouts, {"runs": 10**15}, "above the limit of 2,000,000,000"),
        (collect_rollouts, {"runs": range(0)}, "runs must be"),
        (iterate_rollouts, {"runs": range(10**30)}, "runs must be"),
        (iterate_rollouts, {"seed": -1}, "seed must be"),
        (iterate_rollouts, {"chunk_runs": 0}, "chunk_runs must be"),
        (iterate_rollouts, {"chunk_rounds": 2.5}, "chunk_rounds must be"),
        (iterate_rollouts, {"horizon": 1e12, "chunk_rounds": 1e9}, "chunk_rounds=1000000000"),
        (iterate_rollouts, {"runs": 2e6, "chunk_runs": 2e6, "chunk_rounds": 1}, "chunk_runs times"),
    ],
)
def test_invalid_argument_raises_at_the_call(function, keywords, message):
    with pytest.raises(InputError, match=message):
        function("random", **GAME | keywords)


def test_progress_sums_to_the_run_count():
    amounts = []
    collect_rollouts(WinStay, runs=3, progress=amounts.append, **GAME)
    assert len(amounts) > 1
    assert sum(amounts) == pytest.approx(3)
