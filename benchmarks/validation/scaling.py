"""How the regret that `huang` spends on synchronization and communication grows, against the claimed orders."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullLocator
from numpy.typing import NDArray

import mmab_env
from mmab_env.reporting.regret_plot import LINE_COLORS

RUNS = 20


class Game(NamedTuple):
    n_arms: int = 16
    n_players: int = 4
    gap: float = 0.1
    horizon: int = 10**9


class Sweep(NamedTuple):
    """Varies one field of the base game. Growth is measured against `scale` of its value, called `label`."""

    field: str
    values: Sequence[float]
    label: str
    scale: Callable[[float], float] = float

    def make_games(self) -> list[Game]:
        return [Game()._replace(**{self.field: value}) for value in self.values]

    def get_axis_values(self) -> NDArray[np.float64]:
        return np.array([self.scale(value) for value in self.values])


SWEEPS = (
    Sweep("n_arms", (8, 12, 16, 24, 32, 48, 64), "K"),
    Sweep("n_players", (2, 3, 4, 6, 8, 12), "J"),
    Sweep("gap", (0.4, 0.2, 0.1, 0.05, 0.025, 0.0125), "ln(1/gap)", lambda gap: -math.log(gap)),
    Sweep("horizon", [10**power for power in range(6, 13)], "ln T", math.log),
)
INSTANCES: dict[str, Callable[[Game], NDArray[np.float64]]] = {
    "two levels": lambda game: np.where(np.arange(game.n_arms) < game.n_players, 0.9, 0.9 - game.gap),
    "spread": lambda game: np.append(
        np.linspace(0.9, 0.6, game.n_players), np.linspace(0.6 - game.gap, 0.1, game.n_arms - game.n_players)
    ),
}
CLAIMS: dict[str, dict[str, Callable[..., float]]] = {
    "synchronise": {"K² J ln T": lambda k, j, gap, t: k**2 * j * math.log(t)},
    "communicate": {
        "K J² ln(1/gap) ln T": lambda k, j, gap, t: k * j**2 * math.log(1 / gap) * math.log(t),
        "K J² ln²(1/gap) ln T": lambda k, j, gap, t: k * j**2 * math.log(1 / gap) ** 2 * math.log(t),
    },
}


@cache
def measure_phase_regret(instance: str, game: Game) -> dict[str, float]:
    means = INSTANCES[instance](game)
    result = mmab_env.simulate("huang", means=means, n_players=game.n_players, horizon=game.horizon, runs=RUNS)
    if not result.ended_optimal.all():
        raise RuntimeError(f"ended_optimal is false in a run of {game}, so its regret by phase is incomplete")
    return {phase: regret.mean() for phase, regret in result.regret_by_phase.items()}


def compute_series(phase: str, name: str, games: Sequence[Game]) -> NDArray[np.float64]:
    """Return the measured regret if `name` is an instance, and else the value of that claim."""
    if name in INSTANCES:
        return np.array([measure_phase_regret(name, game)[phase] for game in games])
    return np.array([CLAIMS[phase][name](*game) for game in games])


def generate_rows() -> Iterator[Sequence[str]]:
    yield "Phase", "Series", "In the base game", *(f"Power of {sweep.label}" for sweep in SWEEPS)
    for phase, claims in CLAIMS.items():
        for name in (*INSTANCES, *claims):
            points = [(sweep.get_axis_values(), compute_series(phase, name, sweep.make_games())) for sweep in SWEEPS]
            fits = [np.polyfit(np.log(x), np.log(y), 1) for x, y in points]
            yield phase, name, f"{compute_series(phase, name, [Game()])[0]:,.0f}", *(f"{fit[0]:z.1f}" for fit in fits)


def plot_scaling() -> Figure:
    figure = Figure(figsize=(11, 5.6), dpi=100, layout="constrained")
    for row, (phase, claims) in zip(figure.subplots(2, len(SWEEPS), sharey="row"), CLAIMS.items(), strict=True):
        styles = {name: {"color": LINE_COLORS[n], "marker": "os"[n]} for n, name in enumerate(INSTANCES)}
        styles |= {name: {"color": "black", "linestyle": ("--", ":")[n]} for n, name in enumerate(claims)}
        for axes, sweep in zip(row, SWEEPS, strict=True):
            for name, style in styles.items():
                relative = compute_series(phase, name, sweep.make_games()) / compute_series(phase, name, [Game()])
                axes.loglog(sweep.get_axis_values(), relative, label=name, markersize=4, **style)
            axes.set(xlabel=sweep.label, xticks=sweep.get_axis_values()[::2])
            axes.xaxis.set(major_formatter=FormatStrFormatter("%.2g"), minor_locator=NullLocator())
            axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.grid(alpha=0.25)
        row[0].set_ylabel(phase)
        row[-1].legend(frameon=False, loc="upper left")
    figure.suptitle("huang's regret by phase, as a multiple of that in the base game: K=16, J=4, gap 0.1, T=1e9")
    return figure
