"""Game variants, and one agent of each kind that can play them."""

import numpy as np
from hypothesis import strategies as st

from mmab_env import PiecewiseMeans, PlayerMeans, PlayerSchedule, PoissonArrivals, Population, UniformMeans
from mmab_env.engine import FOREVER, BatchPolicy, Protocol, Stop, at_random, hold, hop

HORIZON = 120
MATRIX = [[0.1, 0.05, 0.9], [0.1, 0.25, 0.3], [0.4, 0.2, 0.8]]
# Nobody is present in rounds 0 to 4, 60 to 69 and from 110 on.
SCHEDULE = PlayerSchedule([(5, 60), (20, 41), (70, 110)])
ARRIVALS = PoissonArrivals(0.1, 15, 3)
SEGMENTS = PiecewiseMeans([(0, [0.9, 0.5, 0.1]), (20, UniformMeans(3)), (41, PlayerMeans(MATRIX)), (90, [0, 1, 1])])
VARIANTS = {
    name: {"horizon": HORIZON, "shuffle_arms": True, "means": [0.9, 0.6, 0.3], "n_players": 3} | changes
    for name, changes in {
        "player means": {"means": PlayerMeans(MATRIX)},
        "change points": {"means": PiecewiseMeans([(0, [0.9, 0.5, 0.1]), (37, [0.2, 0.5, 0.8])])},
        "schedule": {"n_players": SCHEDULE},
        "arrivals": {"n_players": ARRIVALS},
        "all with a schedule": {"means": SEGMENTS, "n_players": SCHEDULE, "allow_idle": True},
        "all with arrivals": {"means": SEGMENTS, "n_players": ARRIVALS, "feedback": "full"},
    }.items()
}


class Wanderer(Protocol):
    """Uses every kind of macro-action that the event loop treats differently."""

    def play(self):
        arms = np.arange(self.n_arms)
        while True:
            outcome = yield at_random(arms, FOREVER, until=Stop(gain=1, high=1))
            yield hold(outcome.arm, 40, until=Stop(silence=3))
            yield hop(self.rng.permutation(arms), 7)


class WinStay:
    observation = "statistics"

    def __init__(self, layout, rng):
        self.layout, self.rng = layout, rng

    def act(self, observation):
        if observation[self.layout.reward]:
            return self.layout.last_arm(observation)
        estimates = observation[self.layout.statistics].reshape(self.layout.n_arms, -1)[:, 0]
        return int(np.argmax(estimates + self.rng.random(self.layout.n_arms)))


class RecurrentPolicy(BatchPolicy):
    def probabilities(self, observations, first):
        rewards = observations[:, : self.n_arms] * observations[:, [self.n_arms + 1]]
        self.totals = np.where(first[:, None], 0, getattr(self, "totals", 0)) + rewards
        return 0.3 + self.totals


class HoldPolicy(BatchPolicy):
    action = "hold"

    def probabilities(self, observations, first):
        features = observations[:, -20 * self.n_arms :].reshape(len(observations), self.n_arms, -1)
        return np.exp(6 * features[..., 0] + 3 * features[..., 9])


TEAMS = {
    "protocols": [Wanderer, "rnd-selfish-klucb", Wanderer],
    "policies": [RecurrentPolicy, HoldPolicy, WinStay],
    "population": Population([Wanderer, RecurrentPolicy, HoldPolicy, WinStay]),
}


@st.composite
def random_games(draw):
    n_arms, n_players = draw(st.integers(1, 3)), draw(st.integers(1, 4))
    vector = st.lists(st.sampled_from([0.0, 0.25, 0.5, 0.7, 1.0]), min_size=n_arms, max_size=n_arms)
    segment = vector | st.lists(vector, min_size=n_players, max_size=n_players).map(PlayerMeans)
    start_rounds = [0, *sorted(draw(st.sets(st.integers(1, 40), max_size=3)))]
    interval = st.tuples(st.integers(0, 40), st.integers(1, 30)).map(lambda pair: (pair[0], sum(pair)))
    schedule = st.lists(interval, min_size=n_players, max_size=n_players).map(PlayerSchedule)
    arrivals = st.builds(PoissonArrivals, st.sampled_from([0.05, 2]), st.sampled_from([1, 8]), st.just(n_players))
    return {
        "means": PiecewiseMeans([(start_round, draw(segment)) for start_round in start_rounds]),
        "n_players": draw(st.just(n_players) | schedule | arrivals),
        "allow_idle": draw(st.booleans()),
        "horizon": 40,
        "shuffle_arms": True,
    }
