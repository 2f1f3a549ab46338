"""The plot of one game: arms against rounds, with collisions, phases, presence and change points."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from mmab_env.engine import Phase
from mmab_env.reporting.regret_plot import (
    CHANGE_POINT_STYLE,
    LEGEND_BESIDE_AXES,
    add_literal_legend,
    create_pyplot_axes,
)
from mmab_env.simulation.trace import Trace
from mmab_env.support.validation import make_argument_error, validate_choice

PLAYER_COLORS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#332288", "#999933", "#882255")
PHASE_COLORS = ("#AA99DD", "#EE8866", "#EEDD88", "#44BB99", "#DDDDDD")
ABSENT_ROW = -1
MAX_ARM_LABELS = 25
MAX_MEANS_IN_LABEL = 5
# The height of the phase strip relative to all arms, and of the players' lines relative to one arm.
PHASE_STRIP_FRACTION = 0.06
PLAYER_BAND_FRACTION = 0.8
# The approximate height of the axes, from which the line width is derived.
AXES_HEIGHT_POINTS = 190


def plot_trace(
    trace: Trace, ax: Axes | None = None, *, xscale: Literal["linear", "log"] = "linear", legend: bool = True
) -> Axes:
    """Plot each player's arm against the round, with the collisions and the team's phase.

    Arms are sorted with the best on top, and each player has its own offset within an arm's row. If the means
    differ by player or segment, the arms are in index order. If a player is absent, a last row shows who is present.

    Args:
        trace: A result of `mmab_env.trace`. Where it skips rounds, each recorded round also fills the gap before it.
        ax: The matplotlib axes to draw on. By default, those of a new pyplot figure.
        xscale: The scale of the round axis. Use `"log"` for log-spaced rounds.
        legend: Whether to add a legend beside the axes.

    Returns:
        The axes.

    Example:
        >>> import mmab_env
        >>> trace = mmab_env.trace("random", means=[0.9, 0.8, 0.5], n_players=2, horizon=50)
        >>> plot_trace(trace).get_ylabel()
        'arm (mean)'
    """
    if not isinstance(trace, Trace):
        raise make_argument_error("trace", "a Trace", trace)
    if len(trace.rounds) == 0:
        raise make_argument_error("trace.rounds", "at least one round", [])
    validate_choice("xscale", xscale, ("linear", "log"))
    ax = ax or create_pyplot_axes((11, 4))

    n_arms = trace.means.shape[-1]
    means = trace.means.reshape(-1, n_arms)
    arm_order = np.argsort(-means[0], kind="stable") if len(means) == 1 else np.arange(n_arms)
    row_labels = [_format_arm(arm, means[:, arm]) for arm in arm_order.tolist()]
    # The idle action, whose index is K, gets the row below the last arm.
    row_labels += ["idle"] * bool((trace.arms[trace.present] == n_arms).any())
    row_labels += ["present"] * (not trace.present.all())
    rows, row_count = np.append(np.argsort(arm_order), n_arms)[trace.arms], len(row_labels)
    edges = np.append(trace.rounds[0] - 1, trace.rounds) + 0.5
    _draw_players(ax, np.where(trace.present, rows, ABSENT_ROW), row_count, edges)
    if not trace.present.all():
        ax.axhspan(row_count - 1.5, row_count - 0.5, color="#EEEEEE", zorder=0)
        _draw_players(ax, np.where(trace.present, row_count - 1, ABSENT_ROW), row_count, edges)
    if trace.change_points:
        ax.vlines(np.add(trace.change_points, 0.5), -0.5, row_count - 0.5, **CHANGE_POINT_STYLE)
    round_indices, players = np.nonzero(trace.collided)
    ax.plot(trace.rounds[round_indices], rows[round_indices, players], "kx", markersize=3.5, markeredgewidth=0.7)
    strip_edges = np.array([-0.5 - PHASE_STRIP_FRACTION * row_count, -0.5])
    colors = ListedColormap(PHASE_COLORS)
    ax.pcolormesh(edges, strip_edges, _compute_team_phases(trace)[None], cmap=colors, vmin=-0.5, vmax=len(Phase) - 0.5)

    ticks = np.union1d(range(0, n_arms, -(-n_arms // MAX_ARM_LABELS)), np.arange(n_arms, row_count))
    ax.set_yticks([strip_edges.mean(), *ticks], ["phase", *(row_labels[tick] for tick in ticks)], fontsize=8)
    ax.set_yticks(ticks + 0.5, minor=True)
    ax.tick_params(axis="y", which="minor", length=0)
    ax.grid(axis="y", which="minor", alpha=0.3)
    ax.set_xscale(xscale)
    ax.set(xlim=edges[[0, -1]], ylim=(row_count - 0.5, strip_edges[0]), xlabel="round")
    ax.set_ylabel("arm (mean)" if len(means) == 1 else "arm (means)" if len(means) <= MAX_MEANS_IN_LABEL else "arm")
    if xscale == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    if legend:
        add_literal_legend(ax, *_make_legend_entries([trace]), **LEGEND_BESIDE_AXES)
    return ax


def make_trace_figure(overview: Trace, close_up: Trace, title: str, xscale: Literal["linear", "log"]) -> Figure:
    """Make the figure of `mmab trace`. `overview` has rounds spaced for `xscale`, and `close_up` consecutive ones."""
    figure = Figure(figsize=(12, 7.5), dpi=120, layout="constrained")
    figure.suptitle(title, parse_math=False)
    top, bottom = figure.subplots(2)
    first, last = close_up.rounds[[0, -1]]
    plot_trace(overview, top, xscale=xscale, legend=False).set_title("The whole game, sampled", loc="left", fontsize=10)
    plot_trace(close_up, bottom, legend=False).set_title(f"Rounds {first:,} to {last:,}", loc="left", fontsize=10)
    top.axvspan(first - 0.5, last + 0.5, facecolor="none", edgecolor="black", linestyle="--", linewidth=0.8)
    add_literal_legend(figure, *_make_legend_entries([overview, close_up]), loc="outside lower center", ncols=8)
    return figure


def _format_arm(arm: int, means: np.ndarray) -> str:
    return f"{arm} ({', '.join(f'{mean:.3g}' for mean in means)})" if len(means) <= MAX_MEANS_IN_LABEL else str(arm)


def _compute_team_phases(trace: Trace) -> np.ndarray:
    return trace.phases.min(axis=1, where=trace.present, initial=Phase.UNLABELLED)


def _draw_players(ax: Axes, rows: np.ndarray, row_count: int, edges: np.ndarray) -> None:
    """Draw one segment for each interval in which a player repeats an arm. `rows` has shape (rounds, players)."""
    spacing = PLAYER_BAND_FRACTION / rows.shape[1]
    line_width = np.clip(AXES_HEIGHT_POINTS * spacing / row_count, 0.7, 8)
    for player, player_rows in enumerate(rows.T):
        changes = np.flatnonzero(np.diff(player_rows, prepend=ABSENT_ROW, append=ABSENT_ROW))
        is_present = player_rows[changes[:-1]] != ABSENT_ROW
        starts, stops = changes[:-1][is_present], changes[1:][is_present]
        heights = player_rows[starts] - PLAYER_BAND_FRACTION / 2 + spacing * (player + 0.5)
        color = PLAYER_COLORS[player % len(PLAYER_COLORS)]
        ax.hlines(heights, edges[starts], edges[stops], color=color, linewidth=line_width)


def _make_legend_entries(traces: Sequence[Trace]) -> tuple[list[Any], list[str]]:
    colors = PLAYER_COLORS[: traces[0].arms.shape[1]]
    phases = np.unique(np.concatenate([_compute_team_phases(trace) for trace in traces])).tolist()
    entries = {
        **{f"player {player}": Line2D([], [], color=color, linewidth=5) for player, color in enumerate(colors)},
        "collision": Line2D([], [], color="black", marker="x", linestyle="none"),
        **({"change point": Line2D([], [], **CHANGE_POINT_STYLE)} if traces[0].change_points else {}),
        **{Phase(phase).name.lower(): Patch(color=PHASE_COLORS[phase]) for phase in phases},
    }
    return list(entries.values()), list(entries)
