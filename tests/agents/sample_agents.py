"""One agent of each interface, and a round-by-round loop that plays them."""

import numpy as np

import mmab_env
from mmab_env.engine import BatchPolicy, Protocol, stay
from mmab_env.features import FEATURES


class CommittedProtocol(Protocol):
    arm: int = 0

    def play(self):
        yield stay(self.arm)


class StickyAgent:
    """Repeats its arm after a reward, and otherwise selects a random arm with probability 0.5."""

    def __init__(self, layout, rng):
        self.layout, self.rng = layout, rng

    def act(self, observation):
        assert observation.shape == (self.layout.size,)
        assert observation.base is None or observation.base.size == observation.size
        arm = self.layout.last_arm(observation)
        if arm is None or (not observation[self.layout.reward] and self.rng.random() < 0.5):
            return self.rng.integers(self.layout.n_arms)
        return arm


class StatisticsPolicy(BatchPolicy):
    observation = "statistics"

    def probabilities(self, observations, first):
        return 0.1 + observations[:, : self.n_arms] * observations[:, -self.n_arms :].sum(axis=1, keepdims=True)


class RecurrentPolicy(BatchPolicy):
    """Selects arms in proportion to one plus their rewards, which it counts for each row."""

    counts = 0.0

    def probabilities(self, observations, first):
        rewards = observations[:, : self.n_arms] * observations[:, [self.n_arms + 1]]
        self.counts = np.where(first[:, None], 0, self.counts) + rewards
        return 1 + self.counts


class HoldPolicy(BatchPolicy):
    """Prefers arms with a high mean. Every entry of an observation, exactly as rounded, affects the weights."""

    action = "hold"

    def probabilities(self, observations, first):
        features = observations[:, -self.n_arms * len(FEATURES) :].reshape(len(observations), self.n_arms, -1)
        checksums = (observations.view(np.uint32) * np.arange(1, observations.shape[1] + 1)).sum(axis=1) % 1009
        weights = np.full((len(observations), self.n_arms + self.allow_idle), 0.02)
        weights[:, : self.n_arms] += features[:, :, FEATURES.index("mean")].astype(float) ** 2
        weights[np.arange(len(weights)), checksums % weights.shape[1]] *= 3
        return weights


PARTNERS = {
    "protocol": "sic-mmab-adapted",
    "compiled policy": "rnd-selfish-klucb",
    "centralized": "centralized-ts",
    "plain class": StickyAgent,
    "statistics policy": StatisticsPolicy,
    "recurrent policy": RecurrentPolicy,
    "hold policy": HoldPolicy,
    "population": mmab_env.Population([StickyAgent, RecurrentPolicy, HoldPolicy, "random"]),
}


def play_act_loop(team, seed, run, **game):
    """Play a run in the parallel environment. Return each round's arms and the final regret."""
    env = mmab_env.parallel_env(shuffle_arms=True, **game)
    observations, _ = env.reset(seed=seed, options={"run": run})
    agents, arms = mmab_env.make_team(team, env), []
    while env.agents:
        arms.append([int(agents[name].act(observations[name])) for name in env.agents])
        observations = env.step(dict(zip(env.agents, arms[-1], strict=True)))[0]
    return arms, env.regret
