"""Print the tables of docs/measurements/variants.md: arrivals and change points beside published values, and speed."""

import argparse

import numpy as np
from timing import measure_cpu_seconds, print_table

from mmab_env import PiecewiseMeans, PlayerSchedule, PoissonArrivals, simulate
from mmab_env.engine import FIRST_REWARD, FOREVER, Protocol, at_random, stay
from mmab_env.reporting import compute_mean_interval

SELFISH = "rnd-selfish-klucb:c=3"


class KeepFirstReward(Protocol):
    """The baseline that Trinh and Combes's code calls DYN-MC."""

    def play(self):
        yield stay((yield at_random(range(self.n_arms), FOREVER, until=FIRST_REWARD)).arm)


def make_arrival_game(n_arms, rate, mean_duration, horizon):
    arrivals = PoissonArrivals(rate, mean_duration, n_arms)
    return {"means": np.linspace(0.9, 0.1, n_arms), "n_players": arrivals, "horizon": horizon}


# Measured on github.com/ctrnh/multi_player_multi_armed_bandit_algorithms at commit c7265ad: mean regret, its standard
# error, reward share and rounds per CPU second. There a later player starts one round after its listed entry.
FIXED_ARRIVALS = PlayerSchedule([(start_round, None) for start_round in (0, 4913, 13_704, 15_971, 18_279)])
FIXED_GAME = {"means": np.linspace(0.9, 0.1, 5), "n_players": FIXED_ARRIVALS, "horizon": 40_000}
PEER_CASES = [
    ("fixed arrivals", SELFISH, FIXED_GAME, 881.4, 10.7, 0.989, 5450),
    ("Poisson, K=4", SELFISH, make_arrival_game(4, 1e-3, 1000, 50_000), 2322, 164, 0.934, 6675),
    ("Poisson, K=4", KeepFirstReward, make_arrival_game(4, 1e-3, 1000, 50_000), 7701, 569, 0.780, 20_032),
]
# Trinh and Combes, arXiv:2102.10200: percent of the optimal reward at T=1e6, by (mean duration, rate).
PUBLISHED_SHARES = {
    (500, 1e-3): 91,
    (500, 1e-4): 91,
    (1000, 1e-3): 92,
    (1000, 1e-4): 94,
    (1e4, 1e-3): 93,
    (1e4, 1e-4): 97,
}
# Besson's thesis (2019), one player, T=5,000: the five segments of each problem, and mean regret on each problem.
PROBLEMS = (
    [(0.3, 0.5, 0.9), (0.3, 0.2, 0.9), (0.3, 0.2, 0.1), (0.7, 0.2, 0.1), (0.7, 0.5, 0.1)],
    [(0.4, 0.5, 0.9), (0.5, 0.4, 0.7), (0.6, 0.3, 0.5), (0.7, 0.2, 0.3), (0.8, 0.1, 0.1)],
)
PUBLISHED_REGRET = {
    "centralized-restart": (37, 45),
    "selfish-klucb": (270, 162),
    "selfish-sliding-window": (177, 182),
    "selfish-glr": (74, 113),
    "selfish-glr:restart=all": (97, 134),
}


def make_piecewise_game(segments, n_players, horizon):
    means = PiecewiseMeans([(index * horizon // len(segments), means) for index, means in enumerate(segments)])
    return {"means": means, "n_players": n_players, "horizon": horizon}


def format_interval(values):
    return "{:,.0f} ± {:,.0f}".format(*compute_mean_interval(values))


def generate_peer_rows():
    for name, agent, game, regret, standard_error, share, _ in PEER_CASES:
        result, peer_regret = simulate(agent, runs=200, **game), f"{regret:,.0f} ± {1.96 * standard_error:,.0f}"
        yield name, result.team, format_interval(result.final_regret), peer_regret, result.reward_share.mean(), share


def generate_share_rows():
    for (duration, rate), published in PUBLISHED_SHARES.items():
        results = [
            simulate(agent, runs=5, **make_arrival_game(n_arms, rate, duration, 10**6))
            for agent, n_arms in [(SELFISH, 4), (SELFISH, 10), ("rnd-selfish-klucb", 10)]
        ]
        yield int(duration), str(rate), *(100 * result.reward_share.mean() for result in results), published


def generate_change_point_rows():
    for agent, published in PUBLISHED_REGRET.items():
        results = [simulate(agent, runs=500, **make_piecewise_game(problem, 1, 5000)) for problem in PROBLEMS]
        yield (
            agent,
            *(
                cell
                for pair in zip(results, published, strict=True)
                for cell in (format_interval(pair[0].final_regret), pair[1])
            ),
        )


def generate_speed_rows():
    workloads = [(name, agent, game | {"horizon": 10**6}, rate) for name, agent, game, *_, rate in PEER_CASES]
    for agent in "dyn-mmab", "dynamic-musical-chairs":
        workloads.append(("Poisson, K=4", agent, make_arrival_game(4, 1e-3, 1000, 10**6), None))
    for agent in "centralized-restart", "selfish-sliding-window", "selfish-glr":
        workloads.append(("problem 1, J=2", agent, make_piecewise_game(PROBLEMS[0], 2, 10**6), None))
    for name, agent, game, peer_rate in workloads:
        (seconds,) = measure_cpu_seconds(lambda: simulate(agent, feedback="collision", **game))  # noqa: B023
        yield name, getattr(agent, "__name__", agent), 1e6 / seconds, peer_rate, peer_rate and 1e6 / seconds / peer_rate


TABLES = {
    "peers": (["Game", "Agent", "Regret", "Peer", "Reward share", "Peer"], generate_peer_rows),
    "shares": (["Mean duration", "Rate", "K=4, c=3", "K=10, c=3", "K=10, c=0", "Published"], generate_share_rows),
    "change-points": (["Agent", "Problem 1", "Published", "Problem 2", "Published"], generate_change_point_rows),
    "speed": (["Game", "Agent", "Rounds/s", "Peer", "Ratio"], generate_speed_rows),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", choices=TABLES, help="default: all")
    for title in parser.parse_args().tables or TABLES:
        columns, generate_rows = TABLES[title]
        print_table(title, columns, generate_rows())
