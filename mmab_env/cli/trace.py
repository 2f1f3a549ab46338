"""`mmab trace`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from typer import Exit, Option

from mmab_env.cli import options
from mmab_env.cli.display import print_exception, print_to_stderr
from mmab_env.support.validation import validate_integer

if TYPE_CHECKING:
    from mmab_env.simulation.trace import Trace

OVERVIEW_SAMPLE_COUNT = 2500
MAX_CLOSE_UP_ROUNDS = 100_000
# The fraction of the default close-up that precedes its event.
CLOSE_UP_LEAD_FRACTION = 0.2
START_HELP = (
    "First round of the close-up. By default it shows the first change of the means or players, else the first "
    "message, or the rounds before a failure."
)


def draw_game(
    agent: Annotated[str, Option("--agent", "-a", help="One agent, or 'a + b + b' for a mixed team.")],
    means: options.Means,
    horizon: options.Horizon,
    players: options.Players = None,
    figure: Annotated[Path, Option("--figure", "--out", help="Output file: PNG, PDF or SVG.")] = Path("trace.png"),
    start: Annotated[int | None, Option(help=START_HELP)] = None,
    rounds: Annotated[int, Option(help="Number of rounds in the close-up.")] = 250,
    seed: options.Seed = 0,
    run: Annotated[int, Option(help="Index of the run of that seed.")] = 0,
    feedback: options.Feedback = "reward",
    observation: options.Observation = "last",
    reveal_horizon: options.RevealHorizon = True,
    shuffle_arms: options.ShuffleArms = True,
    allow_idle: options.AllowIdle = False,
) -> None:
    """Draw one game: each player's arms, the collisions and the protocol's phases."""
    from mmab_env import Settings, trace
    from mmab_env.reporting.trace_plot import make_trace_figure

    game = options.parse_game(
        means, players, horizon, feedback=feedback, observation=observation,
        reveal_horizon=reveal_horizon, shuffle_arms=shuffle_arms, allow_idle=allow_idle,
    )  # fmt: skip
    settings = Settings(**game)
    # A static game settles early, whereas changes occur throughout.
    xscale: Any = "log" if settings.is_static else "linear"
    last_round = settings.horizon
    validate_integer("--rounds", rounds, 1, MAX_CLOSE_UP_ROUNDS)
    if start is not None:
        validate_integer("--start", start, 1, last_round)
    team = options.parse_team(agent)
    figure = options.validate_figure_path("--figure", figure)
    title_suffix = f"T={last_round:,}, seed {seed}, run {run}"

    def replay_game(requested_rounds: Any) -> tuple[Trace, Any]:
        """Return the requested rounds that were played, and the agent's exception or None."""
        try:
            return trace(team, rounds=requested_rounds, seed=seed, run=run, **game), None
        except Exception as error:
            if not hasattr(error, "agent_failure"):
                raise
            return vars(error)["partial_trace"], error

    overview, error = replay_game(_sample_rounds(1, last_round, xscale))
    if error is not None:
        print_exception(error)
        last_round = error.agent_failure.round - 1
        if last_round < 1:
            print_to_stderr("No round was completed, so no figure was saved.")
            raise Exit(1)
        overview, _ = replay_game(_sample_rounds(1, last_round, xscale))
        if start is None or start > last_round:
            start = max(1, last_round - rounds + 1)
    if start is None:
        event_round = _find_first_change(overview, lambda rounds: replay_game(rounds)[0]) or _find_first_message(
            overview
        )
        start = max(1, event_round - int(CLOSE_UP_LEAD_FRACTION * rounds))
    close_up, _ = replay_game(range(start, min(start + rounds, last_round + 1)))

    player_count = f"J{'<' * bool(settings.schedule)}={overview.arms.shape[1]}"
    title = f"{overview.team}: K={settings.n_arms}, {player_count}, {title_suffix}"
    title += f", regret {overview.regret[-1]:,.0f}"
    if error is not None:
        title += f"\n{type(error).__name__} in round {last_round + 1:,}"
    make_trace_figure(overview, close_up, title, xscale).savefig(figure)
    print_to_stderr(f"Saved {figure}")
    if error is not None:
        raise Exit(1)


def _sample_rounds(first_round: int, last_round: int, xscale: str) -> Any:
    space = np.geomspace if xscale == "log" else np.linspace
    return np.unique(space(first_round, last_round, OVERVIEW_SAMPLE_COUNT).round().astype(np.int64))


def _find_first_change(trace: Trace, replay_rounds: Callable[[Any], Trace]) -> int | None:
    """Return the first round with other means or players than the previous one, as far as `trace` shows a change."""
    segments = np.searchsorted(trace.change_points, trace.rounds)
    indices = np.flatnonzero(np.diff(np.column_stack([segments, trace.present]), axis=0).any(axis=1))
    if not len(indices):
        return None
    before, after = trace.rounds[indices[0] : indices[0] + 2].tolist()
    if after - before == 1:
        return after
    return _find_first_change(replay_rounds(_sample_rounds(before, after, "linear")), replay_rounds)


def _find_first_message(trace: Trace) -> int:
    """Return the first recorded round with a collision in a communication phase, or 1 if there is none."""
    from mmab_env.engine import Phase

    message_rounds = trace.rounds[(trace.phases == Phase.COMMUNICATE).any(axis=1) & trace.collided.any(axis=1)]
    return int(message_rounds[0]) if len(message_rounds) else 1
