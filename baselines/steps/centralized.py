"""Assignment of a centralized learner's players to the arms of largest score.

The per-arm state has the fields `score`, `rival` (a challenger: no player has the arm alone) and `shared_pulls`
(pulls that are no samples, because surplus players shared the arm).
"""

import math

from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import RecordArray


@inline
def count_exclusive_players(players: RecordArray) -> int:
    """Return how many players get an arm alone. The surplus players idle if they may, or else share one arm."""
    return len(players) if len(players) <= players[0].n_arms else players[0].n_actions - 1


@inline
def record_shared_pulls(players: RecordArray, arm_state: RecordArray) -> None:
    for rank in range(count_exclusive_players(players), len(players)):
        if players[rank].arm < len(arm_state):
            arm_state[players[rank].arm].shared_pulls += players[rank].played


@kernel
def assign_top_arms(players: RecordArray, arm_state: RecordArray) -> None:
    """Set each player's `arm`, reassigning as few players as possible."""
    n_exclusive = count_exclusive_players(players)
    if not players[0].played:
        for arm in range(len(arm_state)):
            arm_state[arm].rival = arm >= n_exclusive
        for rank in range(n_exclusive):
            players[rank].arm = rank
    while True:
        worst_rank, min_score = 0, math.inf
        for rank in range(n_exclusive):
            score = arm_state[players[rank].arm].score
            worst_rank, min_score = (rank if score < min_score else worst_rank), min(score, min_score)
        challenger, max_score = len(arm_state), -math.inf
        for arm in range(len(arm_state)):
            score = arm_state[arm].score if arm_state[arm].rival else -math.inf
            challenger, max_score = (arm if score > max_score else challenger), max(score, max_score)
        if not max_score > min_score:
            break
        arm_state[players[worst_rank].arm].rival, arm_state[challenger].rival = True, False
        players[worst_rank].arm = challenger
    # If every arm is assigned, `challenger` is K, the idle action.
    for rank in range(n_exclusive, len(players)):
        players[rank].arm = challenger
