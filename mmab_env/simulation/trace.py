"""`trace`: the actions of one run of `simulate`."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmab_env.agents.team_spec import TeamLike
from mmab_env.game.settings import GameKeywords
from mmab_env.simulation.arguments import SIMULATION_DEFAULTS, make_team_spec, validate_round_counts
from mmab_env.simulation.batch import RunBatch
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray
from mmab_env.support.signatures import expand_keywords
from mmab_env.support.validation import MAX_RUN, validate_integer, validate_size

MAX_TRACED_PULLS = 5 * 10**7


@dataclass(frozen=True, eq=False)
class Trace:
    """Selected rounds of one game.

    Attributes:
        team: The team's label.
        means: As in `Result`, for this one run.
        rounds: The round numbers, which count from 1.
        arms: (rounds, players) actions. K is the idle action, and also marks an absent player.
        collided: (rounds, players) collision flags.
        phases: (rounds, players) values of `Phase`.
        regret: (rounds,) the team's total pseudo-regret after each round.
        rewards: (rounds, players) rewards of 0 or 1.
        present: (rounds, players) whether each player index had a player.
        change_points: The number of rounds played before each change of the means.
    """

    team: str
    means: FloatArray
    rounds: IntArray
    arms: NDArray[np.int32]
    collided: BoolArray
    phases: NDArray[np.int8]
    regret: FloatArray
    rewards: NDArray[np.int8]
    present: BoolArray
    change_points: tuple[int, ...]


@expand_keywords(SIMULATION_DEFAULTS)
def trace(
    team: TeamLike, *, rounds: ArrayLike | None = None, seed: int = 0, run: int = 0, **settings: Unpack[GameKeywords]
) -> Trace:
    """Replay one run of `simulate`, and record what each player did.

    If an agent raises an exception, its attribute `partial_trace` holds the rounds before the failure.

    Args:
        team: As in `simulate`.
        rounds: The rounds to record, counted from 1. All by default. Play stops after the last of them.
        seed: As in `simulate`.
        run: The run number.
        settings: As in `simulate`.

    Example:
        >>> trace("oracle", means=[0.1, 0.9], n_players=1, horizon=3, shuffle_arms=False).arms.tolist()
        [[1], [1], [1]]
    """
    team_spec = make_team_spec(team, settings)
    game = team_spec.settings
    rounds = range(1, game.horizon + 1) if rounds is None else rounds
    round_count = len(rounds) if isinstance(rounds, range) else np.size(rounds)
    validate_size("the rounds to record times n_players", round_count * game.max_players, MAX_TRACED_PULLS)
    checkpoints = validate_round_counts("rounds", rounds, game.horizon)
    runs = np.array([validate_integer("run", run, 0, MAX_RUN)])
    batch = RunBatch(team_spec, validate_integer("seed", seed), runs, checkpoints, with_snapshots=True)
    try:
        if round_count:
            batch.play()
    except Exception as error:
        vars(error)["partial_trace"] = _make_trace(team_spec.label, batch)
        raise
    return _make_trace(team_spec.label, batch)


def _make_trace(label: str, batch: RunBatch) -> Trace:
    recorder, count = batch.recorder, batch.recorder.checkpoints_passed[0]
    snapshots = recorder.snapshots[0, :count, : batch.games.state["n_players"][0]]
    return Trace(
        team=label,
        means=batch.games.means[0],
        rounds=recorder.checkpoints[:count],
        arms=snapshots["arm"],
        collided=snapshots["collided"],
        phases=snapshots["phase"],
        regret=recorder.curves[0, :count],
        rewards=snapshots["reward"],
        present=snapshots["present"],
        change_points=batch.games.settings.change_points,
    )
