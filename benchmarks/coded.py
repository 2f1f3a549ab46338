"""Print the named tables of docs/measurements/coded-mmab.md: standard, huang, hard, growth, others or mixed."""

import sys
import time
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np
from timing import make_game_settings, print_table

from mmab_env import simulate
from mmab_env.bench.suite import load_suite

SEED = 2028
RUNS, BASELINE_RUNS = 1000, 100
CODED, SELFISH, PLUS = "coded-mmab", "rnd-selfish-klucb", "rnd-selfish-klucb-plus"


def measure_regret(team: Any, runs: int, settings: dict[str, Any]) -> np.ndarray:
    return simulate(team, runs=runs, seed=SEED, **settings).final_regret


def format_estimate(regret: np.ndarray) -> str:
    return f"{regret.mean():,.0f} ± {regret.std(ddof=1) / len(regret) ** 0.5:,.0f}"


def count_outliers(regret: np.ndarray) -> int:
    return int((regret > 10 * np.median(regret)).sum())


def generate_suite_rows(name: str) -> Iterator[list[Any]]:
    """Only `standard` is also played by the plain selfish policy."""
    ratios = []
    for entry in load_suite(name).games:
        settings = entry.settings.keywords()
        has_surplus_players = settings["n_players"] > entry.settings.n_arms
        regret = measure_regret(CODED, 10 if has_surplus_players else RUNS, settings)
        plus = measure_regret(PLUS, 10 if has_surplus_players else BASELINE_RUNS, settings)
        row = [
            entry.name,
            format_estimate(regret),
            float(np.median(regret)),
            count_outliers(regret),
            format_estimate(plus),
        ]
        if name == "standard":
            selfish = measure_regret(SELFISH, BASELINE_RUNS // 2, settings)
            ratios.append(regret.mean() / selfish.mean())
            row += [format_estimate(selfish), ratios[-1]]
        yield row
    if ratios:
        yield ["Geometric mean", *[None] * 5, geometric_mean(ratios)]
        yield ["The same for J=10", *[None] * 5, geometric_mean(ratios[-3:])]


def generate_growth_rows() -> Iterator[list[Any]]:
    simulate(CODED, **make_game_settings(horizon=1e4))
    for horizon, runs in [(1e4, RUNS), (1e6, RUNS), (1e8, RUNS)]:
        start = time.process_time()
        regret = measure_regret(CODED, runs, make_game_settings(horizon=horizon))
        speed = horizon * runs / (time.process_time() - start)
        yield [f"{horizon:.0e}", runs, format_estimate(regret), float(np.median(regret)), speed]


def generate_other_rows() -> Iterator[list[Any]]:
    for name, n_players, means in [
        ("J=1, K=10, 0.9 to 0.1", 1, np.linspace(0.9, 0.1, 10)),
        ("J=3, K=40, 0.9 to 0.01", 3, np.linspace(0.9, 0.01, 40)),
        ("J=20, K=40, 0.9 to 0.01", 20, np.linspace(0.9, 0.01, 40)),
        ("J=8, K=16, geometric from 0.9 to 0.01", 8, np.geomspace(0.9, 0.01, 16)),
        ("J=6, K=12, four entry of 0.8, 0.5 and 0.1", 6, np.repeat([0.8, 0.5, 0.1], 4)),
    ]:
        settings = {"means": means, "n_players": n_players, "horizon": 1e6}
        regret = measure_regret(CODED, 300, settings)
        yield [
            name,
            format_estimate(regret),
            float(np.median(regret)),
            count_outliers(regret),
            format_estimate(measure_regret(PLUS, 20, settings)),
        ]


def generate_mixed_rows() -> Iterator[list[Any]]:
    for teammate in (PLUS, "huang", "random"):
        teams = [[CODED] * count + [teammate] * (5 - count) for count in (4, 1, 0)]
        yield [
            teammate,
            *(format_estimate(measure_regret(team, 20, make_game_settings(horizon=1e5))) for team in teams),
        ]


def main(names: list[str]) -> None:
    columns = ["Game", "Mean", "Median", "Over 10 medians", "Plus"]
    for name in names:
        if name == "growth":
            print_table("Growth and speed", ["T", "Runs", "Mean", "Median", "Rounds/s"], generate_growth_rows())
        elif name == "others":
            print_table("Other games", columns, generate_other_rows())
        elif name == "mixed":
            print_table(
                "Mixed teams", ["Teammates", "Four coded-mmab", "One coded-mmab", "None"], generate_mixed_rows()
            )
        else:
            print_table(name, columns + ["Selfish", "Ratio"] * (name == "standard"), generate_suite_rows(name))


if __name__ == "__main__":
    main(sys.argv[1:] or ["standard", "huang", "hard", "growth", "others", "mixed"])
