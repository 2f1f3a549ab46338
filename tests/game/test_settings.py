import numpy as np
import pytest
from scipy import stats

import mmab_env
from mmab_env import InputError, UniformMeans

GAME = {"means": [0.9, 0.5], "n_players": 2, "horizon": 5}
ENTRY_POINTS = {
    "parallel": mmab_env.parallel_env,
    "vector": lambda **game: mmab_env.vector_env(2, **game),
    "simulate": lambda **game: mmab_env.simulate("random", **game),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"means": [0.5, float("nan")]}, r"means\[1\] must be a number from 0 to 1, not nan"),
        ({"means": [-0.1]}, r"means\[0\]"),
        ({"means": [1.5]}, r"means\[0\]"),
        ({"means": [[0.1, 0.2], [0.3, 0.4]]}, "means must be a flat list"),
        ({"means": [[0.1], [0.3, 0.4]]}, "means must be a flat list"),
        ({"means": "0.9,0.5"}, "means must be a flat list"),
        ({"means": []}, "from 1 to 10,000 arms, not 0"),
        ({"means": [0.5] * 10_001}, "from 1 to 10,000 arms"),
        ({"means": lambda rng: [2.0]}, r"sampled means\[0\]"),
        ({"means": lambda rng: np.random.default_rng().random(2)}, "only from its argument rng"),
        ({"horizon": range(5)}, "horizon must be a range"),
        ({"n_players": 0}, "n_players must be an integer from 1"),
        ({"n_players": 2.5}, "n_players"),
        ({"n_players": True}, "n_players"),
        ({"n_players": range(3)}, "n_players must be a range"),
        ({"n_players": range(3, 3)}, "n_players must be a range"),
        ({"n_players": range(1, 10**30)}, "n_players must be a range"),
        ({"means": [0.5] * 5000, "n_players": 5000}, "above the limit"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 1e13}, "horizon must be an integer from 1 to 1,000,000,000,000"),
        ({"horizon": float("inf")}, "horizon"),
        ({"feedback": "sensing"}, "feedback must be one of 'reward', 'collision', 'full'"),
        ({"observation": None}, "observation must be one of"),
        ({"allow_idle": "no"}, "allow_idle must be True or False"),
        ({"players": 3}, "unknown setting 'players'"),
    ],
)
def test_invalid_setting_raises_with_its_name(entry_point, change, message):
    with pytest.raises(InputError, match=message):
        entry_point(**GAME | change)


def test_oversized_batch_raises():
    with pytest.raises(InputError, match="n_games"):
        mmab_env.vector_env(10**9, **GAME)


def test_means_argument_is_copied():
    means = np.array([0.9, 0.5])
    env = mmab_env.parallel_env(means=means)
    means[:] = 0
    env.reset()
    assert env.means.tolist() == [0.9, 0.5]


def test_given_means_keep_order_in_vector_env_and_are_shuffled_uniformly_in_simulate():
    env = mmab_env.vector_env(50, means=[0.1, 0.2, 0.3])
    env.reset(seed=0)
    assert (env.means == [0.1, 0.2, 0.3]).all()
    shuffled = mmab_env.simulate("oracle", means=[0.1, 0.2, 0.3], n_players=1, horizon=1, runs=3000).means
    orders, counts = np.unique(shuffled, axis=0, return_counts=True)
    assert (np.sort(orders) == [0.1, 0.2, 0.3]).all()
    assert len(orders) == 6
    assert stats.chisquare(counts).pvalue > 1e-6


def test_player_count_and_means_are_drawn_per_game():
    env = mmab_env.vector_env(3000, means=UniformMeans(2, 0.2, 0.6), n_players=range(1, 8, 3))
    env.reset(seed=0)
    counts, frequencies = np.unique(env.n_players, return_counts=True)
    assert counts.tolist() == [1, 4, 7]
    assert stats.chisquare(frequencies).pvalue > 1e-6
    assert stats.kstest(env.means.ravel(), stats.uniform(0.2, 0.4).cdf).pvalue > 1e-6
    assert abs(np.corrcoef(env.means[1:, 0], env.means[:-1, 0])[0, 1]) < 5 / np.sqrt(3000)


def test_sampler_with_varying_arm_count_raises():
    env = mmab_env.vector_env(30, means=lambda rng: rng.random(rng.integers(1, 5)))
    with pytest.raises(InputError, match="must always return"):
        env.reset(seed=0)


def test_seed_determines_games_and_different_seeds_share_none():
    def draw_means(seed):
        env = mmab_env.vector_env(64, means=UniformMeans(1))
        env.reset(seed=seed)
        first = env.means
        env.reset()
        return np.concatenate([first, env.means]).ravel().tolist()

    assert draw_means(0) == draw_means(0)
    assert len({*draw_means(0), *draw_means(1), *draw_means(2**70)}) == 3 * 128


@pytest.mark.parametrize("part", ["draws", "order", "players", "player seeds"])
def test_each_random_component_depends_on_seed_and_run(part):
    """Each value has over 60 random bits, so none repeats by chance."""

    def draw_values(seed):
        if part == "draws":
            env = mmab_env.vector_env(3, means=[0.5], n_players=1)
            env.reset(seed=seed)
            return np.hstack([env.step([[0]] * 3)[1] for _ in range(64)])
        env = mmab_env.vector_env(24, means=np.linspace(0, 1, 25), n_players=range(1, 257), shuffle_arms=True)
        env.reset(seed=seed)
        return {
            "order": env.means,
            "players": env.n_players.reshape(3, 8),
            "player seeds": env.games.player_seeds.reshape(-1, 1),
        }[part]

    assert np.array_equal(draw_values(0), draw_values(0))
    both = np.concatenate([draw_values(0), draw_values(1)])
    assert len(np.unique(both, axis=0)) == len(both)


def test_horizon_is_drawn_log_uniformly_from_range():
    env = mmab_env.vector_env(3000, horizon=range(10**3, 10**9))
    env.reset(seed=0)
    assert stats.kstest(np.log10(env.games.state["horizon"]), stats.uniform(3, 6).cdf).pvalue > 1e-6


def test_drawn_horizon_takes_exactly_the_values_of_its_range():
    env = mmab_env.vector_env(500, horizon=range(10, 31, 10))
    env.reset(seed=0)
    assert set(env.games.state["horizon"]) == {10, 20, 30}


def test_simulate_rejects_horizon_range():
    with pytest.raises(InputError, match="horizon must be one integer"):
        mmab_env.simulate("random", **GAME | {"horizon": range(5, 10)})
