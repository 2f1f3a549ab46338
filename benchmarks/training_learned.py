"""The mean regret of agents over Randomized Selfish KL-UCB's, on games that no training or tuning has used.

Prints a Markdown row for each set of games: the geometric mean, over its instances, of the ratio of mean regrets.
"""

import argparse
import time

import numpy as np

from mmab_env import UniformMeans, simulate

REFERENCE = "rnd-selfish-klucb"
BOOTSTRAP_SAMPLES = 200


def make_game(means, n_players, horizon, **settings):
    return {"means": means, "n_players": n_players, "horizon": horizon, **settings}


def make_short_games(horizon, **settings):
    sizes = (5, 2), (5, 3), (10, 2), (10, 3), (10, 5)
    return [make_game(UniformMeans(n_arms), n_players, horizon, **settings) for n_arms, n_players in sizes]


STANDARD_GAMES = [
    make_game(np.linspace(first, last, n_arms), n_players, horizon)
    for n_arms, n_players, horizon in ((5, 2, 500_000), (10, 5, 2_000_000), (15, 10, 2_000_000))
    for first, last in ((0.99, 0.01), (0.9, 0.8), (0.2, 0.1))
]
# Each row has a label, its instances and the runs of each instance.
TABLES = {
    "main": [
        ("`short`, T=200", make_short_games(200), 2000),
        ("`short`, T=1,000", make_short_games(1000), 2000),
        ("`short`, T=10,000", make_short_games(10_000), 2000),
        ("K=8, J=4, means on [0.8, 1], T=1e6", [make_game(UniformMeans(8, 0.8, 1), 4, 1_000_000)], 1000),
        ("`standard`", STANDARD_GAMES, 300),
    ],
    "uniform": [
        ("K=5, J=3, T=1e5", [make_game(UniformMeans(5), 3, 100_000)], 2000),
        ("K=10, J=5, T=1e5", [make_game(UniformMeans(10), 5, 100_000)], 2000),
    ],
    "limits": [
        ("`short`, T=1,000 and hidden", make_short_games(1000, reveal_horizon=False), 400),
        ("K=5, J=3, T=1e5 and hidden", [make_game(UniformMeans(5), 3, 100_000, reveal_horizon=False)], 1000),
        ("K=5, J=1, T=1,000", [make_game(UniformMeans(5), 1, 1000)], 1000),
        ("K=5, J=8, T=1,000", [make_game(UniformMeans(5), 8, 1000)], 100),
        ("K=64, J=32, T=10,000", [make_game(UniformMeans(64), 32, 10_000)], 10),
        ("Means from 0.02 to 0.002, K=8, J=3, T=1e5", [make_game(np.linspace(0.02, 0.002, 8), 3, 100_000)], 50),
    ],
}


def compare_agents(agents, games, runs, seed):
    """Return for each agent its ratio, the 95% margin of a paired bootstrap, and the ratio of each instance."""
    regrets = np.array(
        [[simulate(agent, runs=runs, seed=seed + index, **game).final_regret for index, game in enumerate(games)]
         for agent in [REFERENCE, *agents]]
    )  # fmt: skip
    rng = np.random.default_rng(0)
    means = np.array([regrets[..., rng.integers(runs, size=runs)].mean(-1) for _ in range(BOOTSTRAP_SAMPLES)])
    margins = 1.96 * np.exp(np.log(means[:, 1:] / means[:, :1]).mean(-1)).std(0)
    ratios = regrets[1:].mean(-1) / regrets[0].mean(-1)
    return list(zip(np.exp(np.log(ratios).mean(-1)), margins, ratios, strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=["learned"])
    parser.add_argument("--table", choices=TABLES, default="main")
    parser.add_argument("--limits", action="store_const", dest="table", const="limits", help="--table limits")
    parser.add_argument("--runs", type=int, help="runs of each instance, instead of each row's own number")
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    print("| Games | Runs |", " | ".join(args.agents), "| By instance, first agent |")
    for label, games, default_runs in TABLES[args.table]:
        runs = args.runs or default_runs
        results = compare_agents(args.agents, games, runs, args.seed)
        cells = [f"{ratio:.3f} ± {margin:.3f}" for ratio, margin, _ in results]
        print(f"| {label} | {runs:,} |", " | ".join(cells), "|", results[0][2].round(2), "|", flush=True)
    print(f"{time.process_time():.0f} CPU seconds")
