"""The value that `simulate` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmab_env.game.settings import Settings
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray
from mmab_env.support.validation import validate_boolean, validate_size

REGRET_CAUSES = ("collisions", "suboptimal_arms")
MAX_TABLE_ROWS_WITH_CURVES = 5 * 10**6


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The runs of one team under one seed. Every array except `checkpoints` has one row for each run.

    Attributes:
        team: The team's label.
        knows: The prior knowledge that any of its agents received, such as `("T", "J")`.
        senses: The feedback beyond rewards that any of its agents received.
        role: "decentralised", "sensing", "centralised" or "oracle": the last that applies to any of its agents.
        settings: The settings of the games.
        seed: The seed of the games.
        checkpoints: Round counts, ascending to the horizon.
        runs: The run numbers.
        curves: (runs, checkpoints) team pseudo-regret.
        regret_by_phase: The final regret, split by the name of the `Phase`.
        collisions: The pulls that collided, so a round in which two players share an arm adds 2.
        ended_optimal: Whether the last round's assignment was optimal.
        in_opening: Whether the game ended while some protocol was in its initialization phase.
        seat_rewards: (runs, players) the sum of the means of the arms that each player pulled alone.
        n_players: J, or with a schedule the number of players who arrived.
        means: (runs, K), with the arms in the order that the players saw. `PlayerMeans` adds an axis of players before
            the arms, and `PiecewiseMeans` one of segments before that.
        regret_by_cause: The final regret, split into "collisions" and "suboptimal_arms". None if it was not stored.
        collision_curves: (runs, checkpoints) the pulls that had collided. None if it was not stored.
    """

    team: str
    knows: tuple[str, ...]
    senses: tuple[str, ...]
    role: str
    settings: Settings
    seed: int
    checkpoints: IntArray
    runs: IntArray
    curves: FloatArray
    regret_by_phase: dict[str, FloatArray]
    collisions: IntArray
    ended_optimal: BoolArray
    in_opening: BoolArray
    seat_rewards: FloatArray
    n_players: IntArray
    means: FloatArray
    regret_by_cause: dict[str, FloatArray] | None = None
    collision_curves: IntArray | None = None

    @property
    def final_regret(self) -> FloatArray:
        """(runs,) team pseudo-regret at the horizon."""
        return self.curves[:, -1]

    @property
    def reward_share(self) -> FloatArray:
        """(runs,) the team's expected reward as a share of the optimum, or 1 if the optimum is 0."""
        reward = self.seat_rewards.sum(axis=1)
        optimum = reward + self.final_regret
        return np.divide(reward, optimum, out=np.ones(len(reward)), where=optimum > 0)

    def table(self, *, curves: bool = False) -> dict[str, NDArray[Any]]:
        """Return a tidy table with one row for each run. `pandas.DataFrame` accepts the dict.

        Args:
            curves: Whether to return one row for each run and checkpoint instead, with the further columns `round`,
                `cumulative_regret` and `cumulative_collisions`.

        Returns:
            New arrays of equal length: the columns of the benchmark's table except `game` and `partner`. `agent` is
            the team's label. A value that was not stored is NaN, so all results have the same columns.

        Example:
            >>> from mmab_env import simulate
            >>> table = simulate("oracle", means=[0.9, 0.5], n_players=1, horizon=3, runs=2).table(curves=True)
            >>> table["run"].tolist(), table["round"].tolist()
            ([0, 0, 0, 1, 1, 1], [1, 2, 3, 1, 2, 3])
        """
        regret_by_cause = self.regret_by_cause or dict.fromkeys(REGRET_CAUSES, np.array(np.nan))
        run_values: dict[str, Any] = {
            "agent": self.team,
            "role": self.role,
            "n_arms": self.settings.n_arms,
            "horizon": self.settings.horizon,
            "seed": self.seed,
            "run": self.runs,
            "n_players": self.n_players,
            "final_regret": self.final_regret,
            **{f"regret_{phase}": regret for phase, regret in self.regret_by_phase.items()},
            "collisions": self.collisions,
            "ended_optimal": self.ended_optimal,
            "in_opening": self.in_opening,
            "first_seat_reward": self.seat_rewards[:, 0],
            **{f"regret_{cause}": regret for cause, regret in regret_by_cause.items()},
        }
        columns = {name: np.reshape(values, (-1, 1)) for name, values in run_values.items()}
        shape = (len(self.runs), 1)
        if validate_boolean("curves", curves):
            validate_size("with curves=True, runs times checkpoints", self.curves.size, MAX_TABLE_ROWS_WITH_CURVES)
            shape = (len(self.runs), len(self.checkpoints))
            collisions = np.array(np.nan) if self.collision_curves is None else self.collision_curves
            columns |= {
                "round": self.checkpoints,
                "cumulative_regret": self.curves,
                "cumulative_collisions": collisions,
            }
        return {name: np.broadcast_to(values, shape).flatten() for name, values in columns.items()}

    def __repr__(self) -> str:
        return f"<Result of {self.team}: mean regret {self.final_regret.mean():,.1f} over {len(self.runs):,} runs>"
