"""Measured growth of regret with ln T, beside the lower bounds and the orders in the poster's equation (3)."""

import argparse
import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from timing import print_table

import mmab_env
from mmab_env.channel.regret_slopes import centralized_regret_slope, decentralized_regret_slope
from mmab_env.reporting.regret_plot import LINE_COLORS
from mmab_env.reporting.statistics import compute_mean_interval
from mmab_env.support.array_types import FloatArray


class Game(NamedTuple):
    means: tuple[float, ...]
    n_players: int

    @property
    def label(self) -> str:
        return f"K={len(self.means)}, J={self.n_players}"


GAMES = [Game(tuple(np.linspace(0.9, 0.1, n_arms)), n_players) for n_arms, n_players in [(3, 3), (5, 3), (10, 5)]]
AGENTS = ("coded-mmab", "rnd-selfish-klucb", "huang")
HORIZONS = [10**exponent for exponent in range(3, 10)]
SLOPE_HORIZONS = (10**6, 10**9)


@cache
def measure_regret(agent: str, game: Game, horizon: int, runs: int) -> dict[str, FloatArray]:
    """Return each run's regret, by phase and in total. Each horizon is a separate game, since agents may use T."""
    result = mmab_env.simulate(agent, means=game.means, n_players=game.n_players, horizon=horizon, runs=runs)
    return {"total": result.final_regret, **result.regret_by_phase}


def format_interval(samples: FloatArray) -> str:
    mean, margin = compute_mean_interval(samples)
    decimals = 0 if mean >= 100 else 1 if mean >= 1 else 2
    return f"{mean:,.{decimals}f} ± {margin:,.{decimals}f}"


def format_slope(agent: str, game: Game, runs: int, phase: str = "total") -> str:
    """Runs with equal numbers share a seed, so the interval is computed from their paired differences."""
    first, last = (measure_regret(agent, game, horizon, runs)[phase] for horizon in SLOPE_HORIZONS)
    return format_interval((last - first) / math.log(SLOPE_HORIZONS[1] / SLOPE_HORIZONS[0]))


def generate_slope_rows(runs: int) -> Iterator[Sequence[object]]:
    for game in GAMES:
        bounds = centralized_regret_slope(*game), decentralized_regret_slope(*game)
        yield game.label, *bounds, *(format_slope(agent, game, runs) for agent in AGENTS)


def generate_final_regret_rows(runs: int) -> Iterator[Sequence[object]]:
    horizon = HORIZONS[-1]
    for game in GAMES:
        regrets = (format_interval(measure_regret(agent, game, horizon, runs)["total"]) for agent in AGENTS)
        yield game.label, decentralized_regret_slope(*game) * math.log(horizon), *regrets


def generate_poster_rows(runs: int) -> Iterator[Sequence[object]]:
    for game in GAMES:
        means, n_players = game
        n_arms = len(means)
        has_gap = n_players < n_arms
        yield (
            game.label,
            decentralized_regret_slope(*game) - centralized_regret_slope(*game),
            n_arms**2 * n_players,
            format_slope("huang", game, runs, "synchronise"),
            -n_arms * n_players**2 * math.log(means[n_players - 1] - means[n_players]) if has_gap else None,
            format_slope("huang", game, runs, "communicate"),
        )


def draw_figure(runs: int) -> Figure:
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    panels = figure.subplots(1, len(GAMES), sharey=True)
    for axes, game in zip(panels, GAMES, strict=True):
        for agent, color in zip(AGENTS, LINE_COLORS, strict=False):
            regrets = np.transpose([measure_regret(agent, game, horizon, runs)["total"] for horizon in HORIZONS])
            mean, margin = compute_mean_interval(regrets / np.log(HORIZONS))
            axes.errorbar(HORIZONS, mean, margin, color=color, marker="o", markersize=3, capsize=2, label=agent)
        axes.axhline(decentralized_regret_slope(*game), color="black", label="decentralized bound")
        axes.axhline(centralized_regret_slope(*game), color="black", linestyle=":", label="centralized bound")
        axes.set(xscale="log", yscale="log", xlabel="Horizon T", title=game.label)
    panels[0].set_ylabel("Regret / ln T")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=32, help="runs for each agent, game and horizon")
    parser.add_argument("--figure", type=Path, help="output path of the plot")
    arguments = parser.parse_args()
    runs = arguments.runs
    print_table("Slopes", ["Game", "Centralized bound", "Decentralized bound", *AGENTS], generate_slope_rows(runs))
    print_table(
        "Regret at the last horizon", ["Game", "Decentralized bound", *AGENTS], generate_final_regret_rows(runs)
    )
    columns = ["Game", "Collision term", "K² J", "huang, synchronization", "K J² ln(1/gap)", "huang, communication"]
    print_table("The poster's orders", columns, generate_poster_rows(runs))
    if arguments.figure:
        draw_figure(runs).savefig(arguments.figure, dpi=130)


if __name__ == "__main__":
    main()
