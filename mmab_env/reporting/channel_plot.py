"""Plots of the collision channel: the capacity region, error exponents, rates of teams, and losses from mismatch."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from mmab_env import channel
from mmab_env.reporting.regret_plot import LINE_COLORS, create_pyplot_axes, get_line_style
from mmab_env.support.validation import validate_integer

PANEL_SIZE = (5.5, 4.4)
N_RATES = 25
DEFAULT_MAX_PLAYERS = 8
MAX_PLAYER_COUNTS = 12
SAMPLE_COUNTS = (10, 100, 1000, 10_000, 100_000)


def plot_capacity_region(means: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot Shannon's inner and outer bounds on the capacity region of two players.

    Args:
        means: The arms' means, with shape (K,).
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes.

    Example:
        >>> [line.get_label() for line in plot_capacity_region([1, 0]).lines]
        ['inner bound (achievable)', 'outer bound', 'equal rates: 0.4276 to 0.4812']
    """
    (inner, outer), (lower, upper) = channel.capacity_region(means), channel.capacity_bounds(means)
    ax = ax or create_pyplot_axes(PANEL_SIZE)
    ax.fill(*np.vstack([inner, [0, 0]]).T, color=LINE_COLORS[0], alpha=0.12, linewidth=0)
    ax.plot(*inner.T, color=LINE_COLORS[0], label="inner bound (achievable)")
    ax.plot(*outer.T, "--", color=LINE_COLORS[1], label="outer bound")
    ax.plot([lower, upper], [lower, upper], "k.-", label=f"equal rates: {lower:.4g} to {upper:.4g}")
    ax.set_xlim(left=0)
    labels = (f"rate to player {player} (nats per round)" for player in (0, 1))
    return _finish_axes(ax, "Capacity region of two players", *labels)


def plot_exponents(means: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot the error exponents of two players against the rate. Infinite values are left out.

    Args:
        means: The arms' means, with shape (K,).
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes.
    """
    # The quadratic spacing resolves the low rates, where the exponents differ.
    rates = channel.capacity(means).value * np.linspace(0, 1, N_RATES) ** 2
    random_coding = [channel.random_coding_exponent(rate, means) for rate in rates]
    points = [(rate, exponent.p) for rate, exponent in zip(rates, random_coding, strict=True)]
    curves = {
        "random coding (achievable)": random_coding,
        "expurgated (achievable)": [channel.expurgated_exponent(rate, means, p=p) for rate, p in points],
        "sphere packing, same input": [channel.sphere_packing_exponent(rate, means, p=p) for rate, p in points],
        "sphere packing, any block code": [channel.sphere_packing_exponent(r, means, one_way=True) for r in rates],
    }
    ax = ax or create_pyplot_axes(PANEL_SIZE)
    for index, (label, exponents) in enumerate(curves.items()):
        values, style = [exponent.value for exponent in exponents], get_line_style(index)
        # matplotlib cannot space markers along a line that has no finite point.
        ax.plot(rates, values, label=label, **style if np.isfinite(values).any() else style | {"markevery": None})
    return _finish_axes(ax, "Error exponents of two players", "rate (nats per round)", "exponent (nats per round)")


def plot_team_rates(means: ArrayLike, ax: Axes | None = None, *, max_players: int = DEFAULT_MAX_PLAYERS) -> Axes:
    """Plot the achievable rate of each player against the number of players, with and without joint decoding.

    Args:
        means: The arms' means, with shape (K,).
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.
        max_players: The largest number of players, at most 128.

    Returns:
        The axes.
    """
    max_players = validate_integer("max_players", max_players, 2, 128)
    counts = np.unique(np.geomspace(2, max_players, MAX_PLAYER_COUNTS).round().astype(int))
    curves = {
        "joint decoding": [channel.joint_decoding_rate(means, count).value for count in counts],
        "other senders as noise": [channel.capacity(means, n_players=count).value for count in counts],
    }
    ax = ax or create_pyplot_axes(PANEL_SIZE)
    for index, (label, rates) in enumerate(curves.items()):
        ax.plot(counts, rates, label=label, **_get_marked_style(index))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _finish_axes(ax, "Achievable rate of each player", "number of players", "rate (nats per round)")


def plot_input_rules(means: ArrayLike, ax: Axes | None = None) -> Axes:
    """Plot the loss of each input rule against the size of the two players' private samples, with 95% intervals.

    Args:
        means: The means of at least two arms, with shape (K,).
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.

    Returns:
        The axes.
    """
    results = [channel.compare_input_rules(means, n_samples) for n_samples in SAMPLE_COUNTS]
    ax = ax or create_pyplot_axes(PANEL_SIZE)
    for index, name in enumerate(sorted(results[0])):
        losses, errors = np.transpose([(result[name].loss, result[name].loss_standard_error) for result in results])
        ax.errorbar(SAMPLE_COUNTS, losses, 1.96 * errors, label=name, **_get_marked_style(index))
    ax.set_xscale("log")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return _finish_axes(ax, "Input rules for private estimates", "samples of each arm", "loss of rate")


def make_channel_figure(means: ArrayLike, n_players: int, title: str) -> Figure:
    """Make the figure of `mmab channel`, without pyplot's global state."""
    figure = Figure(figsize=(2 * PANEL_SIZE[0], 2 * PANEL_SIZE[1]), dpi=90, layout="constrained")
    region_axes, exponent_axes, team_axes, rule_axes = figure.subplots(2, 2).flat
    plot_input_rules(means, rule_axes)
    plot_capacity_region(means, region_axes)
    plot_exponents(means, exponent_axes)
    plot_team_rates(means, team_axes, max_players=max(n_players, DEFAULT_MAX_PLAYERS))
    figure.suptitle(title, parse_math=False)
    return figure


def _get_marked_style(index: int) -> dict[str, Any]:
    return {**get_line_style(index), "markevery": 1}


def _finish_axes(ax: Axes, title: str, x_label: str, y_label: str) -> Axes:
    ax.set(title=title, xlabel=x_label, ylabel=y_label)
    ax.set_ylim(bottom=0)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
