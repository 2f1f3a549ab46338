"""Regret against the tables and figures of two publications."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.validation.peers import Estimate, format_difference, measure_regret

# L. Besson's thesis (Naereen/phd-thesis), chapter 5: K=9, means 0.1 to 0.9, T=10,000.
# The mean and standard deviation of 1,000 runs, for J = 3, 6 and 9.
BESSON = {
    "centralized-klucb:time_in_pulls=true": ((94, 17), (68, 18), (0, 0)),
    "selfish-klucb": ((243, 31), (743, 113), (3005, 492)),
    "rhorand": ((394, 96), (2385, 412), (7057, 1053)),
    "randtopm:initial_sweep=true": ((258, 43), (902, 234), (551, 520)),
    "mctopm:initial_sweep=true,collision_first=true": ((248, 40), (410, 54), (42, 10)),
    "selfish-ucb:scale=4": ((1263, 157), (3694, 387), (12420, 404)),
    "rhorand:index=ucb,scale=4": ((1455, 208), (4775, 463), (11794, 1083)),
    "randtopm:index=ucb,scale=4,initial_sweep=true": ((1020, 92), (2899, 418), (470, 346)),
    "mctopm:index=ucb,scale=4,initial_sweep=true,collision_first=true": ((980, 76), (1466, 132), (43, 13)),
}

# Huang, Combes and Trinh, COLT 2022, estimated from the plots in figures 2 to 7.
# K, J, T and the worst mean, then the final regret of each of HUANG_AGENTS.
HUANG_AGENTS = "huang", "ec-sic:pooled=false", "sic-mmab2"
HUANG = (
    (5, 2, 10**5, 0.01, (1.7e4, 9.0e4, 6.3e4)),
    (10, 5, 10**6, 0.01, (1.4e5, 9.1e5, 1.24e6)),
    (20, 10, 10**7, 0.01, (9e5, 6.5e6, 2.4e7)),
    (10, 2, 10**6, 0.01, (5e4, 5.5e5, 7.8e5)),
    (10, 8, 10**6, 0.01, (4.0e5, 9.0e5, 8.6e5)),
    (5, 2, 10**5, 0.1, (1.7e4, 2.1e4, 6.1e4)),
)


def generate_besson_rows() -> Iterator[Sequence[str]]:
    yield "Agent", *(title for n_players in (3, 6, 9) for title in (f"J={n_players}: reference", "Measured"))
    for agent, references in BESSON.items():
        cells = []
        for n_players, (mean, deviation) in zip((3, 6, 9), references, strict=True):
            measured = measure_regret(agent, np.linspace(0.1, 0.9, 9), n_players, 10_000, runs=200, shuffle=True)
            difference = (
                f" ({format_difference(measured, Estimate(mean, deviation / math.sqrt(1000)))})" if mean else ""
            )
            cells += f"{mean:,}", f"{measured}{difference}"
        yield f"`{agent}`", *cells


def generate_huang_rows() -> Iterator[Sequence[str]]:
    """The paper's text has a best mean of 1, but the slopes of its curves for SIC-MMAB2 fit 0.9."""
    titles = [title for agent in HUANG_AGENTS for title in (f"`{agent}`: reference", "Measured")]
    yield "K, J, T", "Worst mean", *titles, "`huang`, best mean 1"
    for n_arms, n_players, horizon, worst, references in HUANG:
        cells = []
        for agent, reference in zip(HUANG_AGENTS, references, strict=True):
            measured = measure_regret(
                agent, np.linspace(0.9, worst, n_arms), n_players, horizon, runs=20, shuffle=False
            ).mean
            cells += f"{reference / 1000:,.0f}", f"{measured / 1000:,.0f} ({measured / reference - 1:+.0%})"
        with_best_mean_1 = measure_regret(
            "huang", np.linspace(1, worst, n_arms), n_players, horizon, runs=20, shuffle=False
        ).mean
        yield f"{n_arms}, {n_players}, {horizon:,}", str(worst), *cells, f"{with_best_mean_1 / 1000:,.0f}"
