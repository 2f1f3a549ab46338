"""Timing and printing for the speed benchmark."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np


def make_game_settings(n_arms: int = 10, n_players: int = 5, horizon: float = 1e6, **settings: Any) -> dict[str, Any]:
    """Return game settings. The default is the game on which the peer implementations were timed."""
    return {"means": np.linspace(0.9, 0.1, n_arms), "n_players": n_players, "horizon": horizon, **settings}


def measure_cpu_seconds(*workloads: Callable[[], Any], repeats: int = 3) -> list[float]:
    """Return each workload's minimum CPU time. Repeats are interleaved, so that machine load affects all equally."""
    times = np.empty((repeats, len(workloads)))
    for repeat, index in np.ndindex(times.shape):
        start = time.process_time()
        workloads[index]()
        times[repeat, index] = time.process_time() - start
    return times.min(axis=0).tolist()


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(map(_format_cell, row))} |", flush=True)


def _format_cell(value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    rounded = float(f"{value:.3g}")
    if rounded >= 1e5:
        return f"{rounded:.1e}".replace("e+0", "e").replace("e+", "e")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"
