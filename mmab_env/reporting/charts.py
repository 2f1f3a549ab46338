"""The figures of a report. Agents are labeled on an axis wherever possible, so that color is never the only cue."""

import math
import textwrap
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter, NullLocator, PercentFormatter

from mmab_env.reporting.ad_hoc import AdHocScores
from mmab_env.reporting.formatting import format_compact, format_count, format_number, format_ratio
from mmab_env.reporting.lower_bounds import compute_lower_bound_slopes
from mmab_env.reporting.rankings import GROUPS, MAIN_GROUP, CrossPlayMatrix, GameSummary, Rankings, SuiteSummary
from mmab_env.reporting.regret_plot import LINE_COLORS, CurveName, add_literal_legend, draw_mean_curves, get_line_style
from mmab_env.reporting.trace_plot import PHASE_COLORS
from mmab_env.simulation.result import Result

GROUP_COLORS = dict(zip(GROUPS, LINE_COLORS, strict=False))
# The color and hatch of each part of the regret.
PART_STYLES = {
    "phase": list(zip(PHASE_COLORS, ("////", "xxxx", "....", "", ""), strict=True)),
    "cause": [("#EE8866", "xxxx"), ("#77AADD", "")],
}
CURVE_TITLES = {"curves": "Mean regret", "collision_curves": "Mean collisions"}
LOWER_BOUNDS = {
    "centralized": ("centralized lower bound", (0, (1, 1))),
    "decentralized": ("lower bound without J or a rank", (0, (5, 2))),
}
MAX_LABEL_LENGTH = 44
MAX_SCATTER_POINTS = 200


def draw_summary(rankings: Rankings) -> Figure:
    """Draw each agent's regret relative to the reference, over the whole suite."""
    rows = [row for row in rankings.overall if any(cell.ratio.value > 0 for cell in row.by_game.values())]
    figure, axes, positions = _create_row_axes([row.agent for row in rows], [row.group for row in rows], width=8)
    for row, y in zip(rows, positions, strict=True):
        color, (value, low, high) = GROUP_COLORS[row.group], row.ratio
        ratios = [cell.ratio.value for cell in row.by_game.values() if cell.ratio.value > 0]
        axes.plot(ratios, [y] * len(ratios), "|", color=color, alpha=0.55, markersize=8)
        if value > 0:
            axes.plot([low, high], [y] * 2, color="black", linewidth=2)
            axes.plot(value, y, "o", color=color, markeredgecolor="white", markersize=8)
        complete_count = sum(cell.entry.is_complete for cell in row.by_game.values())
        text = format_ratio(value) if value > 0 else f"only {format_count(complete_count, 'game')}"
        axes.text(1.02, y, text, transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axes.tick_params(axis="x", which="both", labelsize=9)
    is_narrow = np.divide(*axes.get_xlim()) > 0.1
    axes.xaxis.set_minor_formatter(axes.xaxis.get_major_formatter() if is_narrow else NullFormatter())
    legend = "dot: geometric mean over the games; ticks: individual games"
    axes.set_xlabel(
        f"regret relative to {_truncate_label(rankings.reference)} (lower is better)\n{legend}", parse_math=False
    )
    _set_title(figure, f"Regret on the suite {rankings.results.suite} ({format_count(len(rankings.by_game), 'game')})")
    return figure


def draw_curves(rows: Sequence[GameSummary], overall: Sequence[SuiteSummary], game: str, name: CurveName) -> Figure:
    """Draw curves over time, with references in a separate panel. An agent has the same line style in every game."""
    panels = {
        heading: members
        for heading, is_main in ((MAIN_GROUP, True), ("Sensing and centralised references", False))
        if (members := [row for row in rows if (row.group == MAIN_GROUP) == is_main])
    }
    height = sum(max(3.6, 1 + 0.21 * len(members)) for members in panels.values())
    figure = Figure(figsize=(9.5, height), layout="constrained")
    for axes, (heading, members) in zip(figure.subplots(len(panels), squeeze=False).flat, panels.items(), strict=True):
        peers = [row.agent for row in overall if (row.group == MAIN_GROUP) == (heading == MAIN_GROUP)]
        members = sorted(members, key=lambda row: -row.mean)
        styles = [peers.index(row.agent) for row in members]
        results = [row.result for row in members]
        lines = draw_mean_curves(axes, results, styles, name)
        labels = [_truncate_label(row.agent) for row in members]
        if name == "curves":
            bound_lines = _draw_lower_bounds(axes, results)
            lines += bound_lines.values()
            labels += bound_lines
        axes.set_title(heading, loc="left", fontsize=10)
        axes.xaxis.set_minor_locator(NullLocator())
        add_literal_legend(
            axes, lines, labels, loc="center left", bbox_to_anchor=(1.01, 0.5), fontsize=9, handlelength=3.5
        )
    _set_title(figure, f"{CURVE_TITLES[name]} with 95% bands: {game}")
    return figure


def _draw_lower_bounds(axes: Axes, results: Sequence[Result]) -> dict[str, Any]:
    """Draw each bound where some curve exceeds it, and return the lines by label. Elsewhere it is far from valid."""
    checkpoints, lines = results[0].checkpoints, {}
    highest_curve = np.max([result.curves.mean(axis=0) for result in results], axis=0)
    for name, slope in compute_lower_bound_slopes(results).items():
        (label, dashes), bound = LOWER_BOUNDS[name], slope * np.log(checkpoints)
        # The rounds from which on the bound stays below the highest curve.
        is_drawn = np.logical_and.accumulate((bound <= highest_curve)[::-1])[::-1] & (checkpoints > 1)
        if is_drawn.sum() > 1:
            style: Any = {"color": "#777777", "linewidth": 1.2, "linestyle": dashes, "zorder": 1}
            lines[f"{label}\n(asymptotic)"] = axes.plot(checkpoints[is_drawn], bound[is_drawn], **style)[0]
    return lines


def draw_regret_parts(rows: Sequence[GameSummary], game: str, criterion: str) -> Figure:
    """Draw the regret split by `criterion`, which is "phase" or "cause"."""
    figure, axes, positions = _create_row_axes([row.agent for row in rows], [row.group for row in rows])
    parts = [getattr(row.result, f"regret_by_{criterion}") for row in rows]
    left, handles, names = np.zeros(len(rows)), [], list(parts[0])
    for name, (color, hatch) in zip(names, PART_STYLES[criterion], strict=True):
        fractions = np.array([part[name].mean() / (row.mean or 1) for row, part in zip(rows, parts, strict=True)])
        style: Any = {"facecolor": color, "hatch": hatch, "edgecolor": "#555555", "linewidth": 0.3}
        is_positive = fractions > 0
        axes.barh(positions[is_positive], fractions[is_positive], 0.72, left[is_positive], **style)
        handles.append(Patch(**style))
        left += fractions
    for row, y in zip(rows, positions, strict=True):
        axes.text(1.01, y, format_number(row.mean), va="center", fontsize=9)
    axes.set(xlim=(0, 1), xlabel="fraction of the mean final regret (which is on the right)")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    labels = [name.replace("_", " ") for name in names]
    add_literal_legend(figure, handles, labels, loc="outside lower center", ncols=len(names), fontsize=9)
    _set_title(figure, f"Regret by {criterion}: {game}")
    return figure


def draw_spread(rows: Sequence[GameSummary], game: str) -> Figure:
    figure, axes, positions = _create_row_axes([row.agent for row in rows], [row.group for row in rows])
    rng = np.random.default_rng(0)
    for row, y in zip(rows, positions, strict=True):
        regret = np.sort(row.result.final_regret)
        # Evenly spaced ranks preserve the distribution and both extremes.
        quantiles = regret[np.linspace(0, len(regret) - 1, min(MAX_SCATTER_POINTS, len(regret))).round().astype(int)]
        jitter = rng.uniform(-0.28, 0.28, len(quantiles))
        axes.plot(quantiles, y + jitter, ".", color=GROUP_COLORS[row.group], alpha=0.45, markeredgewidth=0)
    quartiles = np.array([np.quantile(row.result.final_regret, [0.25, 0.5, 0.75]) for row in rows])
    handles = [
        axes.hlines(positions, quartiles[:, 0], quartiles[:, 2], color="black", linewidth=1.5, zorder=3),
        *axes.plot(quartiles[:, 1], positions, "|", color="black", markersize=11),
        *axes.plot([row.mean for row in rows], positions, "D", color="white", markeredgecolor="black", markersize=4),
    ]
    if min(row.result.final_regret.min() for row in rows) < 1:
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set_xlim(-0.3, 2 + 1.5 * max(row.result.final_regret.max() for row in rows))
    else:
        axes.set_xscale("log")
    axes.set_xlabel("final regret of individual runs")
    add_literal_legend(
        figure, handles, ["interquartile range", "median", "mean"], loc="outside lower center", ncols=3, fontsize=9
    )
    _set_title(figure, f"Spread of final regret: {game}")
    return figure


def draw_cross_play(matrix: CrossPlayMatrix, game: str) -> Figure:
    agent_count, labels = len(matrix.agents), [_truncate_label(agent) for agent in matrix.agents]
    figure = Figure(figsize=(max(7, 3 + 0.62 * agent_count), 2 * (1.9 + 0.28 * agent_count)), layout="constrained")
    regret = np.maximum(matrix.regret, 1)
    panels = (
        ("The team's mean regret", matrix.regret, 1 - LogNorm()(np.ma.masked_invalid(regret)), format_number),
        (
            "The focal player's mean reward per round",
            matrix.reward,
            Normalize()(np.ma.masked_invalid(matrix.reward)),
            _format_reward,
        ),
    )
    for axes, (heading, values, shades, format_value) in zip(figure.subplots(2), panels, strict=True):
        axes.pcolormesh(
            *[np.arange(agent_count)] * 2, shades, cmap="cividis", vmin=0, vmax=1, edgecolor="white", lw=0.5
        )
        for (row, column), value in np.ndenumerate(values):
            color = "white" if shades.filled(1)[row, column] < 0.55 else "black"
            axes.text(
                column, row, format_value(value), ha="center", va="center", color=color, fontsize=8, in_layout=False
            )
        axes.set_xticks(range(agent_count), labels, rotation=30, ha="right", fontsize=9, parse_math=False)
        axes.set_yticks(range(agent_count), labels, fontsize=9, parse_math=False)
        axes.set(
            xlabel="partner (all other players)", ylabel="focal agent (one player)", ylim=(agent_count - 0.5, -0.5)
        )
        axes.set_title(f"{heading} (lighter is better)", loc="left", fontsize=10)
    _set_title(figure, f"Cross-play: {game}")
    return figure


def draw_ad_hoc_scores(scores: AdHocScores, suite: str) -> Figure:
    """Draw each agent's share of the optimal reward among the partners of each split."""
    rows = [(agent, split) for split in scores.splits for agent, row in scores.by_split.items() if split in row]
    figure, axes, positions = _create_row_axes([agent for agent, _ in rows], [f"{split} partners" for _, split in rows])
    for (agent, split), y in zip(rows, positions, strict=True):
        mean, margin = scores.by_split[agent][split].reward_share
        color = LINE_COLORS[list(scores.splits).index(split) % len(LINE_COLORS)]
        axes.errorbar(mean, y, xerr=margin, fmt="o", color=color, capsize=3)
        axes.text(1.02, y, f"{mean:.2%}", transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("the team's reward as a share of the optimum, with 95% intervals")
    _set_title(figure, f"One player among partners: {suite}")
    return figure


def draw_sweep(rankings: Rankings, games: dict[str, int], symbol: str) -> Figure:
    """Draw final regret against J, K or T, whose value in each game is in `games`."""
    figure = Figure(figsize=(9.5, max(4.5, 1 + 0.21 * len(rankings.overall))), layout="constrained")
    axes, lines, labels = figure.add_subplot(), [], []
    for index, row in enumerate(rankings.overall):
        cells = sorted(((games[game], cell) for game, cell in row.by_game.items() if game in games), key=itemgetter(0))
        if any(cell.mean for _, cell in cells):
            style: Any = get_line_style(index) | {"markevery": None}
            values, means, margins = np.transpose([(value, cell.mean, cell.margin) for value, cell in cells])
            lines += axes.plot(values, means, **style)
            axes.errorbar(values, means, margins, fmt="none", color=style["color"], elinewidth=1, capsize=3)
            role = next(iter(row.by_game.values())).result.role
            labels.append(_truncate_label(row.agent) + f" ({role})" * (role != "decentralised"))
    axes.set(
        xscale="log", yscale="log" if lines else "linear", xlabel=symbol, ylabel="mean final regret, with 95% intervals"
    )
    axes.set_xticks(list(games.values()), map(format_compact, games.values()))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    add_literal_legend(axes, lines, labels, loc="center left", bbox_to_anchor=(1.01, 0.5), fontsize=9, handlelength=3.5)
    shared_words = [word for word in next(iter(games)).split() if all(word in game.split() for game in games)]
    _set_title(figure, f"Regret against {symbol}: {' '.join(shared_words)}")
    return figure


def _create_row_axes(
    agents: Sequence[str], groups: Sequence[str], width: float = 7.5
) -> tuple[Figure, Axes, np.ndarray]:
    """Create axes with a row for each agent under a heading for each group, and return the rows' y positions."""
    headings = list(dict.fromkeys(groups))
    positions = np.array([row + 1.3 * (headings.index(group) + 1) for row, group in enumerate(groups)])
    bottom = max(positions, default=0) + 0.7
    figure = Figure(figsize=(width, 1.5 + 0.22 * bottom), layout="constrained")
    axes = figure.add_subplot()
    axes.set_yticks(positions, [_truncate_label(agent) for agent in agents], fontsize=9, parse_math=False)
    for group in headings:
        text_options: Any = {
            "transform": axes.get_yaxis_transform(),
            "ha": "right",
            "va": "center",
            "parse_math": False,
        }
        axes.text(-0.008, positions[groups.index(group)] - 1, group, fontsize=8.5, weight="bold", **text_options)
    axes.set_ylim(bottom, -0.2)
    axes.tick_params(axis="y", length=0)
    axes.grid(alpha=0.2)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    return figure, axes, positions


def _set_title(figure: Figure, text: str) -> None:
    figure.suptitle(textwrap.fill(text, 80), parse_math=False, fontsize=11)


def _truncate_label(label: str) -> str:
    """Keep both ends of a long label, since paths and parameter lists differ at the end."""
    half = MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"


def _format_reward(value: float) -> str:
    return f"{value:.3f}" if math.isfinite(value) else "-"
