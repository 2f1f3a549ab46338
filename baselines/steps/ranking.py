"""One player's ranking of the arms by the index of their draws, which it observes even in a collision.

`arm_state[r].ranked` is the arm of rank r, counted from 0. An arm's `score` is its last computed index, a lower bound
on the current one, plus a tie-breaking term that is private to the player and constant during the game. `counts` is
a compiled policy's second argument, and the other arguments are those of `indices`.
"""

from typing import Annotated, Any, Literal

from baselines.steps.indices import TIE_BREAK, ceiling, hold_while_ahead, is_loose, refresh, set_clock
from mmab_env.draws import derive_key, uniform
from mmab_env.engine import Bounds, PositiveCount, Protocol, hold_arm
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record, RecordArray

# The index of an arm with no sample: above every index that the bounds on `c` and `scale` allow.
UNPULLED = 1e3


class RankingPolicy(Protocol):
    """The base class of index policies that know J, sense collisions and observe each draw.

    Args:
        n_players: The number of players, J. A value above K is treated as K.
        index: "klucb" or "ucb".
        c: The exploration budget is `scale (ln t + c ln ln t)`.
        scale: The factor of that budget.
    """

    feedback = "full"

    n_players: PositiveCount
    index: Literal["klucb", "ucb"] = "klucb"
    c: Annotated[float, Bounds(0, 100)] = 0.0
    scale: Annotated[float, Bounds(1e-6, 100)] = 1.0

    def state(self) -> dict[str, Any]:
        """Return the initial `INDEX_STATE` fields, as keywords for `follow`."""
        n_players = min(self.n_players, self.n_arms)
        return {"c": self.c, "scale": self.scale, "hoeffding": self.index == "ucb", "n_players": n_players}


@kernel
def learn(player: Record, counts: RecordArray, state: Record, arm_state: RecordArray) -> int:
    """Update the ranking with the last hold, and return the random key of this round."""
    set_clock(state, player)
    if player.played:
        _update_score(player, counts, state, arm_state, place_of(arm_state, player.arm))
    else:
        for arm in range(len(arm_state)):
            arm_state[arm].index, arm_state[arm].score = UNPULLED, UNPULLED + _get_tie_priority(player, arm)
            _sift_up(arm_state, arm, arm)
    return derive_key(player.key, state.rounds)


@kernel
def find_leaders(player: Record, counts: RecordArray, state: Record, arm_state: RecordArray, count: int) -> None:
    """Give the first `count` ranks to the arms of largest index, recomputing only indices that could change them."""
    rank, boundary = count, arm_state[arm_state[count - 1].ranked].score - TIE_BREAK
    while rank < len(arm_state):
        entry = arm_state[arm_state[rank].ranked]
        if (is_loose(state, entry) or ceiling(entry, state.budget) >= boundary) and _is_stale(state, entry):
            _update_score(player, counts, state, arm_state, rank)
            # If the arm entered the first `count` ranks, the displaced arm's index may be stale.
            while _is_stale(state, arm_state[arm_state[count].ranked]):
                _update_score(player, counts, state, arm_state, count)
            boundary = arm_state[arm_state[count - 1].ranked].score - TIE_BREAK
        rank += 1


@kernel
def find_place(player: Record, counts: RecordArray, state: Record, arm_state: RecordArray, rank: int) -> int:
    """Return the arm whose index is exceeded by exactly `rank` others."""
    find_leaders(player, counts, state, arm_state, rank + 1)
    while _is_stale(state, arm_state[arm_state[rank].ranked]):
        _update_score(player, counts, state, arm_state, rank)
    return arm_state[rank].ranked


@inline
def place_of(arm_state: RecordArray, arm: int) -> int:
    """Return the stored rank of `arm`."""
    rank = 0
    while arm_state[rank].ranked != arm:
        rank += 1
    return rank


@kernel
def hold_among_leaders(
    player: Record, counts: RecordArray, state: Record, arm_state: RecordArray, arm: int, count: int
) -> None:
    """Hold `arm` for this round, and then while its index provably exceeds those outside the first `count` ranks."""
    if not counts[arm].pulls:
        hold_arm(player, arm, 1)
        return
    if _is_stale(state, arm_state[arm]):
        _update_score(player, counts, state, arm_state, place_of(arm_state, arm))
    for rank in range(len(arm_state)):
        arm_state[arm_state[rank].ranked].rival = rank >= count
    hold_while_ahead(player, state, arm_state, arm, counts[arm].draws, counts[arm].pulls, TIE_BREAK, True)


@inline
def _is_stale(state: Record, entry: Record) -> bool:
    return entry.budget < state.budget and entry.index < UNPULLED


@kernel
def _update_score(player: Record, counts: RecordArray, state: Record, arm_state: RecordArray, rank: int) -> None:
    arm = arm_state[rank].ranked
    refresh(state, arm_state[arm], counts[arm].draws, counts[arm].pulls)
    arm_state[arm].score = arm_state[arm].index + TIE_BREAK * _get_tie_priority(player, arm)
    while rank + 1 < len(arm_state) and arm_state[arm_state[rank + 1].ranked].score > arm_state[arm].score:
        arm_state[rank].ranked = arm_state[rank + 1].ranked
        rank += 1
    _sift_up(arm_state, arm, rank)


@inline
def _sift_up(arm_state: RecordArray, arm: int, rank: int) -> None:
    while rank and arm_state[arm_state[rank - 1].ranked].score < arm_state[arm].score:
        arm_state[rank].ranked = arm_state[rank - 1].ranked
        rank -= 1
    arm_state[rank].ranked = arm


@inline
def _get_tie_priority(player: Record, arm: int) -> float:
    return uniform(derive_key(player.key, -1), arm)
