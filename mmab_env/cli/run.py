"""`mmab run`."""

import math
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Context, Exit, Option

from mmab_env.cli import options
from mmab_env.cli.display import print_exception, print_json, print_table, print_to_stderr, show_progress_bar
from mmab_env.reporting.formatting import format_count, format_number

if TYPE_CHECKING:
    from mmab_env.simulation.result import Result

AGENT_HELP = (
    "name, name:key=value, module:attribute or model.zip. Repeat to compare. 'a + b + b' is a mixed team, and "
    "'a | b' or '3 a | 1 b' a population."
)
COLUMNS = "agent", "regret", "± 95%", "median", "reward share", "ended optimal", "collisions", "knows"


def compare_agents(
    context: Context,
    agents: Annotated[list[str], Option("--agent", "-a", help=AGENT_HELP)],
    means: options.Means,
    horizon: options.Horizon,
    players: options.Players = None,
    runs: Annotated[str, Option(help="Number of games per agent.")] = "20",
    seed: options.Seed = 0,
    workers: options.Workers = 1,
    figure: Annotated[Path | None, Option(help="Save the regret curves as PNG, PDF or SVG.")] = None,
    as_json: options.Json = False,
    feedback: options.Feedback = "reward",
    observation: options.Observation = "last",
    reveal_horizon: options.RevealHorizon = True,
    shuffle_arms: options.ShuffleArms = True,
    allow_idle: options.AllowIdle = False,
) -> None:
    """Run several agents on the same games and compare their regret."""
    from mmab_env import Settings, simulate
    from mmab_env.agents.team_spec import TeamSpec

    game = options.parse_game(
        means, players, horizon, feedback=feedback, observation=observation,
        reveal_horizon=reveal_horizon, shuffle_arms=shuffle_arms, allow_idle=allow_idle,
    )  # fmt: skip
    settings, run_count = Settings(**game), options.parse_integer("--runs", runs)
    teams = [options.parse_team(agent) for agent in agents]
    for team in teams:
        TeamSpec(team, settings)  # Validate every agent before any has run.
    if figure:
        figure = options.validate_figure_path("--figure", figure)

    results = []
    with show_progress_bar(run_count * len(teams)) as advance:
        for agent, team in zip(agents, teams, strict=True):
            progress = partial(advance, label=agent)
            try:
                results.append(simulate(team, runs=run_count, seed=seed, workers=workers, progress=progress, **game))
            except Exception as error:
                if (failure := getattr(error, "agent_failure", None)) is None:
                    raise
                print_exception(error)
                print_to_stderr(f"To replay and draw this run:\n{_format_trace_command(context, agent, failure.run)}")

    title = f"K={settings.n_arms}, J={players or settings.max_players}, T={settings.horizon:,}"
    title += f": {format_count(run_count, 'run')}, seed {seed}"
    summaries = [_summarize_result(result) for result in results]
    if as_json:
        json_settings = game | {
            "means": settings.means if isinstance(settings.means, tuple) else means,
            "n_players": settings.n_players if isinstance(settings.n_players, int) else players,
        }
        print_json({"settings": json_settings, "runs": run_count, "seed": seed, "results": summaries})
    elif results:
        print_table(title, COLUMNS, map(_format_row, summaries), numeric=range(1, 7))
    for result in results:
        if count := int(result.in_opening.sum()):
            fraction = f"{count:,} of {run_count:,} runs"
            print_to_stderr(f"Note: {result.team} did not finish its initialization phase within T in {fraction}.")
    if figure and results:
        from mmab_env.reporting.regret_plot import make_regret_figure

        make_regret_figure(results, title).savefig(figure)
        print_to_stderr(f"Saved {figure}")
    if len(results) < len(teams):
        raise Exit(1)


def _format_trace_command(context: Context, agent: str, run: int) -> str:
    """Return the `mmab trace` command for one run of `agent`, with the game options of `context`."""
    arguments = ["mmab", "trace", "--agent", agent]
    for option in context.command.params:
        value = context.params[str(option.name)]
        if getattr(option, "rich_help_panel", None) == options.GAME_PANEL and value != option.default:
            if isinstance(value, bool):
                arguments.append((option.opts if value else option.secondary_opts)[0])
            else:
                arguments += [option.opts[0], value]
    return shlex.join([*arguments, "--seed", str(context.params["seed"]), "--run", str(run)])


def _summarize_result(result: Result) -> dict[str, Any]:
    from mmab_env.reporting.statistics import compute_mean_interval

    mean, margin = map(float, compute_mean_interval(result.final_regret))
    return {
        "agent": result.team,
        "role": result.role,
        "knows": ["K", *result.knows],
        "senses": result.senses,
        "mean_regret": mean,
        "margin_95": None if math.isnan(margin) else margin,
        "median_regret": float(np.median(result.final_regret)),
        "reward_share": float(result.reward_share.mean()),
        "ended_optimal": float(result.ended_optimal.mean()),
        "ended_in_opening": float(result.in_opening.mean()),
        "mean_collisions": float(result.collisions.mean()),
        "regret_by_phase": {phase: float(regret.mean()) for phase, regret in result.regret_by_phase.items()},
        "regret_by_cause": {cause: float(regret.mean()) for cause, regret in (result.regret_by_cause or {}).items()},
        "final_regret": result.final_regret.tolist(),
    }


def _format_row(summary: dict[str, Any]) -> list[str]:
    prior_knowledge = ", ".join(summary["knows"])
    if summary["senses"]:
        prior_knowledge += f"; senses {' and '.join(summary['senses'])}"
    elif summary["role"] != "decentralised":
        prior_knowledge += f"; {summary['role']}"
    margin = math.nan if summary["margin_95"] is None else summary["margin_95"]
    return [
        summary["agent"],
        *map(format_number, (summary["mean_regret"], margin, summary["median_regret"])),
        f"{summary['reward_share']:.1%}",
        f"{summary['ended_optimal']:.0%}",
        format_number(summary["mean_collisions"]),
        prior_knowledge,
    ]
