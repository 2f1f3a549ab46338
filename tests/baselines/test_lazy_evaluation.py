"""Lazy indices and skipped rounds select the same arms as evaluating every arm in every round."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import rel_entr

import mmab_env
from baselines.centralized_ts import compute_tail_envelope, sample_gamma, sample_tail
from baselines.steps.indices import kl_ucb
from mmab_env import draws

INSTANCES = [
    ([0.9, 0.7, 0.5, 0.3, 0.1], 3),
    ([0.9, 0.89, 0.88, 0.87], 2),
    ([0.06, 0.05, 0.02], 2),
    ([1.0, 1.0, 0.5, 0.0], 3),
    ([0.5, 0.5, 0.5], 4),
]


def bisect_kl_ucb(mean, level):
    low, high = np.array(mean, float), np.ones_like(mean, float)
    for _ in range(50):
        middle = (low + high) / 2
        within = rel_entr(mean, middle) + rel_entr(1 - mean, 1 - middle) <= level
        low, high = np.where(within, middle, low), np.where(within, high, middle)
    return low


@given(st.floats(0, 1), st.floats(1e-9, 60))
def test_kl_ucb_matches_bisection(mean, level):
    """The bisection itself is accurate to about 1e-16 / sqrt(level)."""
    assert kl_ucb(mean, level) == pytest.approx(bisect_kl_ucb(mean, level), abs=2e-11)


def replay_game(agent, means, n_players, horizon):
    """Return the agents, and for each round and player the arm and the pulls and rewards of each arm before it."""
    env = mmab_env.parallel_env(means=means, n_players=n_players, horizon=horizon)
    env.reset(seed=4)
    agents = list(mmab_env.make_team(agent, env).values())
    arms = mmab_env.trace(agent, seed=4, **env.settings.keywords()).arms
    rewards = np.array(
        [list(env.step(dict(zip(env.agents, joint_action, strict=True)))[1].values()) for joint_action in arms]
    )
    pulled = np.eye(len(means))[arms]
    rewarded = pulled * rewards[..., None]
    return agents, arms, pulled.cumsum(0) - pulled, rewarded.cumsum(0) - rewarded


@pytest.mark.parametrize(("means", "n_players"), INSTANCES)
@pytest.mark.parametrize(
    "agent", ["rnd-selfish-klucb", "rnd-selfish-klucb:c=3", "rnd-selfish-klucb-plus", "selfish-ucb"]
)
def test_selfish_players_pull_the_largest_index(agent, means, n_players):
    n_arms, horizon = len(means), 4000
    agents, arms, pulls, rewards = replay_game(agent, means, n_players, horizon)
    assert (pulls[n_arms] == 1).all()
    arms, pulls, rewards = arms[n_arms:], pulls[n_arms:], rewards[n_arms:]
    t = np.arange(n_arms + 1, horizon + 1)[:, None, None]
    budget = np.log(t / pulls) if "plus" in agent else np.log(t) + 3 * ("c=3" in agent) * np.log(np.log(t))
    if agent == "selfish-ucb":
        index = rewards / pulls + np.sqrt(budget / (2 * pulls))
    else:
        keys = [
            [draws.derive_key(draws.derive_key(player.seed, 0), int(now)) for player in agents] for now in t.ravel()
        ]
        noise = [[[draws.normal(key, arm) for arm in range(n_arms)] for key in row] for row in keys]
        index = bisect_kl_ucb(rewards / pulls, budget / pulls) + noise / t
    chosen = np.take_along_axis(index, arms[..., None], axis=2)[..., 0]
    assert (index.max(axis=2) - chosen).max() < 2e-10


@pytest.mark.parametrize(("means", "n_players"), INSTANCES[:4])
def test_centralized_klucb_pulls_largest_indices(means, n_players):
    _, arms, pulls, rewards = replay_game("centralized-klucb", means, n_players, 6000)
    arms, pulls, rewards = arms[5:], pulls[5:].sum(axis=1), rewards[5:].sum(axis=1)
    index = bisect_kl_ucb(rewards / pulls, np.log(np.arange(6, 6001))[:, None] / pulls)
    assert (np.diff(np.sort(arms)) > 0).all()
    assert (np.sort(index)[:, -n_players] - np.take_along_axis(index, arms, axis=1).min(axis=1)).max() < 2e-10


@pytest.mark.parametrize("shape", [1.0, 2.0, 30.0, 1e6])
def test_thompson_samples_come_from_the_gamma_distribution(shape):
    samples = [sample_gamma(draws.derive_key(1, counter), shape) for counter in range(50_000)]
    assert stats.kstest(samples, stats.gamma(shape).cdf).pvalue > 1e-6


@pytest.mark.parametrize(("successes", "failures", "floor"), [(0, 3, 0.6), (30, 70, 0.38), (9000, 1000, 0.906)])
def test_tail_sampler_matches_posterior_tail(successes, failures, floor):
    posterior, count = stats.beta(1 + successes, 1 + failures), 30_000
    samples = np.array([sample_tail(draws.derive_key(2, n), successes, failures, floor) for n in range(count)])
    accepted, acceptance_rate = (
        samples[samples > 0],
        posterior.sf(floor) / compute_tail_envelope(successes, failures, floor)[0],
    )
    assert stats.binomtest(len(accepted), count, acceptance_rate).pvalue > 1e-6
    assert stats.kstest(posterior.sf(accepted) / posterior.sf(floor), "uniform").pvalue > 1e-6


def test_thompson_sampling_matches_reference_implementation():
    """Late suboptimal pulls all come from skipping. Twice or half as many would differ by 8 standard errors."""
    means, runs, rng = np.array([0.9, 0.8, 0.3, 0.2]), 400, np.random.default_rng(0)
    successes, failures, late_regret = np.ones((runs, 4)), np.ones((runs, 4)), np.zeros(runs)
    for t in range(5000):
        samples = rng.beta(successes, failures)
        pulled, rewarded = samples >= np.sort(samples)[:, [2]], rng.random((runs, 4)) < means
        successes, failures = successes + (pulled & rewarded), failures + (pulled & ~rewarded)
        late_regret += (t >= 500) * (1.7 - pulled @ means)
    curves = mmab_env.simulate(
        "centralized-ts", means=means, n_players=2, horizon=5000, runs=800, checkpoints=[500]
    ).curves
    assert stats.ttest_ind(curves[:, 1] - curves[:, 0], late_regret, equal_var=False).pvalue > 1e-5


@pytest.mark.parametrize("agent", ["centralized-klucb", "centralized-ts"])
@pytest.mark.parametrize(("n_players", "allow_idle"), [(2, False), (3, False), (5, False), (5, True)])
def test_centralized_learners_converge_for_any_player_count(agent, n_players, allow_idle):
    """A suboptimal assignment would cost at least 0.3 per round, 3,000 in total."""
    game = {"means": [0.9, 0.5, 0.2], "n_players": n_players, "horizon": 10**4, "allow_idle": allow_idle}
    result = mmab_env.simulate(agent, runs=10, **game)
    assert result.final_regret.mean() < (60 if n_players != 3 and not allow_idle else 1e-12)
