"""Measure codes on a link, in the agents, and against the lower bound, for docs/measurements/channel-codes.md."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure

import mmab_env
from baselines.random_coding import RandomCoding
from baselines.steps.signalling import Link
from mmab_env import channel
from mmab_env.cli.display import print_table
from mmab_env.reporting.formatting import format_number
from mmab_env.reporting.regret_plot import LINE_COLORS
from mmab_env.reporting.statistics import compute_mean_interval


def format_mean_interval(values: np.ndarray) -> str:
    return "{:,.0f} ± {:,.0f}".format(*compute_mean_interval(values))


def measure_links() -> None:
    rows = []
    for name in channel.TWO_WAY_CODES:
        results = [channel.link_experiment(name, [mean, mean], 16, 1e-6) for mean in (0.9, 0.5, 0.1)]
        rows.append(
            [name, *(format_number(each.rounds) for each in results), *(format_number(each.regret) for each in results)]
        )
    columns = [f"{quantity} at {mean}" for quantity in ("rounds", "regret") for mean in (0.9, 0.5, 0.1)]
    print_table("16 bits each way with error 1e-6, on two equal arms", ["code", *columns], rows, range(1, 7))


def measure_codes_in_agents(runs: int) -> None:
    games = [(agent, n_players, n_arms) for agent in ("huang", "ec-sic") for n_players, n_arms in [(2, 5), (5, 10)]]
    rows = []
    for code in ("default", *channel.ONE_WAY_CODES):
        row = [code]
        for agent, n_players, n_arms in games:
            team = agent if code == "default" else f"{agent}:code={code}"
            means = np.linspace(0.9, 0.1, n_arms)
            result = mmab_env.simulate(team, means=means, n_players=n_players, horizon=10**7, runs=runs)
            finished = result.curves[:, -2] == result.final_regret
            note = "" if finished.all() else f" ({1 - finished.mean():.0%} unfinished)"
            row.append(format_mean_interval(result.regret_by_phase["communicate"]) + note)
        rows.append(row)
    columns = [f"{agent}, J={n_players}, K={n_arms}" for agent, n_players, n_arms in games]
    print_table("Communication regret at T=1e7, means from 0.9 to 0.1", ["code", *columns], rows, range(1, 5))


def measure_random_coding(runs: int) -> None:
    rows = []
    for best, worst in [(0.99, 0.01), (0.9, 0.8), (0.2, 0.1)]:
        result, huang = (
            mmab_env.simulate(team, means=np.linspace(best, worst, 5), n_players=2, horizon=500_000, runs=runs)
            for team in (RandomCoding, "huang")
        )
        split = " + ".join(f"{result.regret_by_phase[p].mean():.0f}" for p in ("synchronise", "communicate", "explore"))
        ratio = result.final_regret.mean() / huang.final_regret.mean()
        cells = format_mean_interval(result.final_regret), split, f"{result.ended_optimal.mean():.1%}"
        rows.append([f"{best} to {worst}", *cells, format_mean_interval(huang.final_regret), f"{ratio:.3f}"])
    columns = "means", "random-coding", "synchronise + communicate + explore", "ended optimal", "huang", "ratio"
    print_table(f"Regret at J=2, K=5, T=5e5 over {runs:,} runs", columns, rows, range(1, 6))


@contextmanager
def record_message_sizes() -> Iterator[list[int]]:
    """Collect the size in bits of every message that an agent receives."""
    sizes: list[int] = []
    receive, exchange = Link.receive, RandomCoding.exchange

    def record_receive(link, *arguments):
        messages = yield from receive(link, *arguments)
        sizes.extend([link.code.bits] * len(messages))
        return messages

    def record_exchange(agent, line, bits, means):
        received = yield from exchange(agent, line, bits, means)
        sizes.append(len(received))
        return received

    with (
        patch.object(Link, "receive", record_receive),
        patch.object(RandomCoding, "exchange", record_exchange),
    ):
        yield sizes


def compare_with_lower_bounds(runs: int, path: Path) -> None:
    means, horizons = np.linspace(0.9, 0.1, 5), [10**5, 10**6, 10**7, 10**8, 10**9]
    teams = ["sic-mmab-adapted", "huang", "huang:code=searched", "ec-sic", "random-coding"]
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    rows = []
    for axes, team in zip(figure.subplots(1, len(teams), sharey=True), teams, strict=True):
        # Only random-coding sends both ways at once and acknowledges. The others use block codes.
        adaptive = team == "random-coding"
        bound = partial(channel.regret_lower_bound, two_way=adaptive, feedback=adaptive, fixed_length=not adaptive)
        measured, bounds = [], []
        for horizon in horizons:
            with record_message_sizes() as sizes:
                result = mmab_env.simulate(team, means=means, n_players=2, horizon=horizon, runs=runs)
            measured.append(result.regret_by_phase["communicate"].mean())
            bounds.append(sum(bound(n, 1 / horizon, means) for n in sizes if n) / runs)
        rows.append(
            [team, *map(format_number, (sum(sizes) / runs, measured[-1], bounds[-1], measured[-1] / bounds[-1]))]
        )
        axes.loglog(horizons, measured, "o-", color=LINE_COLORS[0], label="measured")
        axes.loglog(horizons, bounds, "--", color=LINE_COLORS[1], label="lower bound")
        axes.set(title=team, xlabel="horizon T")
    figure.axes[0].set_ylabel("communication regret")
    figure.axes[-1].legend(frameon=False)
    figure.savefig(path.expanduser(), dpi=80)
    print_table("At T=1e9", ("agent", "bits", "communication regret", "lower bound", "ratio"), rows, range(1, 5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["links", "agents", "random-coding", "bound"])
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--figure", type=Path, default="communication-bound.png")
    options = parser.parse_args()
    if options.part == "links":
        measure_links()
    elif options.part == "agents":
        measure_codes_in_agents(options.runs)
    elif options.part == "random-coding":
        measure_random_coding(options.runs)
    else:
        compare_with_lower_bounds(options.runs, options.figure)


if __name__ == "__main__":
    main()
