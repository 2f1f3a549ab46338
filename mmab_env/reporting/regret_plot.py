"""Curves of regret and collisions, and the line styles and legends that all figures share."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mmab_env.reporting.statistics import compute_mean_interval
from mmab_env.reporting.training_seeds import count_training_seeds
from mmab_env.simulation.result import Result
from mmab_env.support.validation import InputError, make_argument_error

# Okabe and Ito's colorblind-safe palette, without its yellow, which has low contrast on white.
LINE_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
MARKERS = "osD^vP*Xph<"
FIGURE_SIZE = (9, 4.8)
LEGEND_BESIDE_AXES: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1.01, 0.5)}
CHANGE_POINT_STYLE: dict[str, Any] = {"color": "#555555", "linestyle": ":", "linewidth": 1.2}

type CurveName = Literal["curves", "collision_curves"]
CURVE_LABELS = {"curves": "team regret", "collision_curves": "pulls that collided"}


def plot_regret(
    results: Result | Sequence[Result] | Mapping[str, Result], ax: Axes | None = None, *, legend: bool = True
) -> Axes:
    """Plot mean regret against the round, with 95% confidence bands, on logarithmic axes.

    Args:
        results: One result of `simulate`, a list of them, or a dict from legend label to result.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure. Repeated calls
            on the same axes add curves in new styles.
        legend: Whether to add a legend beside the axes, sorted by final regret.

    Returns:
        The axes.

    Example:
        >>> import mmab_env
        >>> game = {"means": [0.9, 0.8, 0.5], "n_players": 2, "horizon": 1000}
        >>> ax = plot_regret([mmab_env.simulate(team, runs=5, **game) for team in ("oracle", "random")])
        >>> [line.get_label() for line in ax.lines]
        ['oracle (oracle)', 'random']
    """
    return _plot_curves(results, ax, legend, "curves")


def plot_collisions(
    results: Result | Sequence[Result] | Mapping[str, Result], ax: Axes | None = None, *, legend: bool = True
) -> Axes:
    """Plot the mean number of pulls that have collided against the round, as `plot_regret` plots regret.

    Args:
        results: As for `plot_regret`.
        ax: As for `plot_regret`.
        legend: As for `plot_regret`.

    Returns:
        The axes.

    Example:
        >>> import mmab_env
        >>> plot_collisions(mmab_env.simulate("random", means=[0.9, 0.5], n_players=2, horizon=100)).get_ylabel()
        'pulls that collided'
    """
    return _plot_curves(results, ax, legend, "collision_curves")


def _plot_curves(results: Any, ax: Axes | None, legend: bool, name: CurveName) -> Axes:
    items = list(results.values()) if isinstance(results, Mapping) else results
    items = [items] if isinstance(items, Result) else items
    if not (isinstance(items, Sequence) and items and all(isinstance(item, Result) for item in items)):
        raise make_argument_error("results", "a Result, or a non-empty list or dict of Results", results)
    for result in items:
        if getattr(result, name) is None:
            raise InputError(f"the result of {result.team} has no {name}, since it has runs in format version 1")
    labels = list(results) if isinstance(results, Mapping) else [_format_label(result) for result in items]
    ax = ax or create_pyplot_axes(FIGURE_SIZE)
    lines = draw_mean_curves(ax, items, range(len(ax.lines), len(ax.lines) + len(items)), name)
    for line, label in zip(lines, labels, strict=True):
        line.set_label(label)
    if legend:
        # matplotlib names an unlabeled line _child0, _child1 and so on.
        lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
        lines.sort(key=lambda line: -line.get_ydata()[-1])
        add_literal_legend(ax, lines, [line.get_label() for line in lines], **LEGEND_BESIDE_AXES)
    return ax


def _format_label(result: Result) -> str:
    return result.team if result.role == "decentralised" else f"{result.team} ({result.role})"


def make_regret_figure(results: Sequence[Result], title: str) -> Figure:
    """Make the figure of `mmab run`, without pyplot's global state."""
    figure = Figure(figsize=FIGURE_SIZE, dpi=120, layout="constrained")
    plot_regret(results, figure.add_subplot()).set_title(title, parse_math=False, fontsize=11)
    return figure


def draw_mean_curves(axes: Axes, results: Sequence[Result], styles: Sequence[int], name: CurveName) -> list[Any]:
    """Draw the attribute `name` with its bands, and return one line per result. `styles` are for `get_line_style`."""
    lines = []
    for style_index, result in zip(styles, results, strict=True):
        mean, margin = compute_mean_interval(getattr(result, name), training_seed_count=count_training_seeds(result))
        style = get_line_style(style_index)
        lines += axes.plot(result.checkpoints, mean, **style)
        band = np.maximum(mean - margin, 0), mean + margin
        axes.fill_between(result.checkpoints, *band, color=style["color"], alpha=0.15, linewidth=0)
    settings = results[0].settings
    if change_points := [point for point in settings.change_points if point < settings.horizon]:
        axes.vlines(change_points, 0, 1, transform=axes.get_xaxis_transform(), zorder=0, **CHANGE_POINT_STYLE)
    axes.set(xscale="log", xlabel="round" + " (dotted: change points)" * bool(change_points), ylabel=CURVE_LABELS[name])
    # The scale is linear below 1, so that zero regret is visible.
    axes.set_yscale("symlog", linthresh=1, linscale=0.4)
    axes.autoscale(axis="y")  # An earlier call's set_ylim turned autoscaling off.
    axes.set_ylim(bottom=-0.1)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    return lines


def get_line_style(index: int) -> dict[str, Any]:
    """Return keywords for `Axes.plot`. Lines that share a color differ in both dash and marker."""
    return {
        "color": LINE_COLORS[index % len(LINE_COLORS)],
        "linestyle": DASHES[index // len(LINE_COLORS) % len(DASHES)],
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 4.5,
        "markevery": (0.03 * (index % 5), 0.15),
    }


def add_literal_legend(owner: Axes | Figure, handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """Add a legend with verbatim labels: by default matplotlib parses `$...$` as math and omits `_name`."""
    legend = owner.legend(handles, ["label"] * len(labels), frameon=False, **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)


def create_pyplot_axes(figure_size: tuple[float, float]) -> Axes:
    """Create axes in a figure that pyplot manages, so that a notebook or `pyplot.show` displays it."""
    from matplotlib import pyplot

    return pyplot.subplots(figsize=figure_size, layout="constrained")[1]
