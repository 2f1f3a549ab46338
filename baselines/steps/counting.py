"""Sequential hopping: players on distinct arms learn the number of players and their own ranks."""

import numpy as np

from baselines.steps.detection import Detector
from baselines.steps.seating import take_seat
from mmab_env.engine import MacroActions, Phase, script
from mmab_env.support.array_types import BoolArray, IntArray


def build_hopping_sequence(n_positions: int, start: int) -> IntArray:
    """Return the positions of `2 n_positions` steps: wait `2 start` steps, then hop. Each pair collides once."""
    return (start + np.maximum(np.arange(2 * n_positions) - 2 * start + 1, 0)) % n_positions


def decode_count_and_rank(collided: BoolArray, start: int) -> tuple[int, int]:
    """Return the number of players and this player's rank, from the collisions along its hopping sequence.

    Both are capped, because false detections can indicate more players than positions.
    """
    n_players = min(1 + int(collided.sum()), len(collided) // 2)
    return n_players, min(int(collided[: 2 * start].sum()), n_players - 1)


def sit_and_count(
    n_arms: int, detector: Detector, seating_rounds: int | None = None
) -> MacroActions[tuple[int, int, int]]:
    """Orthogonalize by musical chairs, then count the players by sequential hopping.

    All players must start it in the same round. It lasts `seating_rounds + 2 * n_arms * detector.block` rounds.

    Args:
        n_arms: The number of arms, K.
        detector: The collision test.
        seating_rounds: The length of musical chairs. The default is `n_arms * detector.block`.

    Returns:
        The assigned arm, the number of players, and this player's rank from 0 in the order of the assigned arms.
    """
    arm, _ = yield from take_seat(range(n_arms), seating_rounds or n_arms * detector.block, detector.until_alone)
    outcome = yield script(build_hopping_sequence(n_arms, arm), detector.block, Phase.SYNCHRONISE)
    return arm, *decode_count_and_rank(detector.collided(outcome), arm)
