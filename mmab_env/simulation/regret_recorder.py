"""What is recorded about each game while it is played. Its size does not depend on the horizon."""

from typing import NamedTuple, Self

import numpy as np

from mmab_env.draws import PROBABILITY_SCALE
from mmab_env.engine.player_state import UNLABELLED, Phase
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.reward_kernel import sample_single_round
from mmab_env.jit import inline, record
from mmab_env.support.array_types import FloatArray, IntArray, Record, RecordArray

SNAPSHOT = record(arm=np.int32, phase=np.int8, collided=bool, reward=np.int8, draw=np.int8, present=bool)


class RegretRecorder(NamedTuple):
    """`checkpoints` are ascending round counts. A game stops at the last one, or at its horizon if that is earlier."""

    checkpoints: IntArray
    checkpoints_passed: IntArray  # (n_games,)
    curves: FloatArray  # (n_games, checkpoints)
    collision_curves: IntArray  # (n_games, checkpoints)
    regret_by_phase: FloatArray  # (n_games, phases)
    collision_regret: FloatArray  # (n_games,)
    snapshots: RecordArray  # (n_games, checkpoints, players or 0): the round that ends at each checkpoint

    @classmethod
    def allocate(cls, games: GameBatch, checkpoints: IntArray, with_snapshots: bool = False) -> Self:
        shape = (games.n_games, len(checkpoints))
        return cls(
            checkpoints=checkpoints,
            checkpoints_passed=np.zeros(games.n_games, np.int64),
            curves=np.zeros(shape),
            collision_curves=np.zeros(shape, np.int64),
            regret_by_phase=np.zeros((games.n_games, len(Phase))),
            collision_regret=np.zeros(games.n_games),
            snapshots=np.zeros((*shape, games.settings.max_players * with_snapshots), SNAPSHOT),
        )


@inline
def record_phase_regret(recorder: RegretRecorder, game_index: int, players: RecordArray, regret: float) -> None:
    """Record the regret of the rounds just played, during which no player changed its phase."""
    if regret:
        phase = UNLABELLED
        for index in range(len(players)):
            phase = min(phase, players[index].phase)
        recorder.regret_by_phase[game_index, phase] += regret


@inline
def compute_arm_gap(game: Record, pull: Record) -> int:
    """Return the gap to the marginal arm of a player who is alone on a suboptimal arm, and otherwise 0."""
    return max(game.marginal_threshold - pull.threshold, 0) * (pull.present > pull.collided)


@inline
def compute_collision_regret(game: Record, arm_gaps: int, repeats: int) -> float:
    """Return the regret due to collisions: in a joint action that has any, all of it except the players' `arm_gaps`."""
    return max(game.round_regret - arm_gaps, 0) * (game.colliding_players > 0) * (repeats / PROBABILITY_SCALE)


@inline
def record_checkpoint(
    recorder: RegretRecorder, game_index: int, game: Record, arms: RecordArray, pulls: RecordArray, players: RecordArray
) -> None:
    """Record a checkpoint if the game has just reached one."""
    index = recorder.checkpoints_passed[game_index]
    if game.round == recorder.checkpoints[index]:
        recorder.curves[game_index, index] = game.regret
        recorder.collision_curves[game_index, index] = game.collisions
        recorder.checkpoints_passed[game_index] += 1
        for player in range(min(game.n_players, recorder.snapshots.shape[2])):
            snapshot, pull = recorder.snapshots[game_index, index, player], pulls[player]
            snapshot.arm, snapshot.phase, snapshot.collided = pull.arm, players[player].phase, pull.collided
            snapshot.present = pull.present
            snapshot.reward, snapshot.draw = sample_single_round(pull, arms, game.round - 1)
