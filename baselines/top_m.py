"""RandTopM and MCTopM: keep an arm among the J of largest index, and switch as rarely as possible."""

import math

from baselines.steps.indices import INDEX_NOTES, INDEX_STATE, budget_at, index_at
from baselines.steps.ranking import UNPULLED, RankingPolicy, find_leaders, hold_among_leaders, learn, place_of
from mmab_env.draws import below
from mmab_env.engine import MacroActions, follow, hold_arm, rule, stop_on_flag
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record, RecordArray

INDEX_TOLERANCE = 1e-9


@rule(state=INDEX_STATE, notes=INDEX_NOTES)
def select_top_arm(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    player = players[0]
    key = learn(player, counts, state, arm_state)
    if state.initial_sweep and state.rounds < len(arm_state):
        hold_arm(player, arm_state[0].ranked, 1)
        return
    if not player.played:
        hold_arm(player, below(key, 0, len(arm_state)), 1)
        return
    find_leaders(player, counts, state, arm_state, state.n_players)

    arm, left_top = player.arm, place_of(arm_state, player.arm) >= state.n_players
    if player.collided and not (state.musical_chairs and state.acquired) and (state.collision_first or not left_top):
        arm, state.acquired = arm_state[below(key, 0, state.n_players)].ranked, False
    elif left_top:
        arm, state.acquired = _sample_overtaking_arm(player, counts, state, arm_state, key), False
    else:
        state.acquired = True

    if not state.acquired:
        hold_arm(player, arm, 1)
        return
    hold_among_leaders(player, counts, state, arm_state, arm, state.n_players)
    # With one round less, the arm can leave the top J at the end of a long hold only after a draw of 0.
    player.rounds_left = max(1, player.rounds_left - 1)
    if not state.musical_chairs:
        stop_on_flag(player, True)


@kernel
def _sample_overtaking_arm(player: Record, counts: RecordArray, state: Record, arm_state: RecordArray, key: int) -> int:
    """Sample uniformly from the top arms whose previous index was at most the pulled arm's, or else from all J."""
    budget, own_counts = state.scale * budget_at(math.log(state.rounds), state.c), counts[player.arm]
    last_draw = player.draws if player.played == 1 else 0
    own_index = _compute_index(state, budget, own_counts.draws - last_draw, own_counts.pulls - 1)
    selected, n_candidates = arm_state[below(key, 0, state.n_players)].ranked, 0
    for rank in range(state.n_players):
        arm = arm_state[rank].ranked
        was_above = arm_state[arm].budget <= budget and arm_state[arm].index > own_index + INDEX_TOLERANCE
        if not was_above and _compute_index(state, budget, counts[arm].draws, counts[arm].pulls) <= own_index:
            n_candidates += 1
            selected = selected if below(key, n_candidates, n_candidates) else arm
    return selected


@inline
def _compute_index(state: Record, budget: float, successes: int, pulls: int) -> float:
    return index_at(successes / pulls, budget / pulls, state.hoeffding) if pulls else UNPULLED


class RandTopM(RankingPolicy):
    """RandTopM: Besson and Kaufmann, "Multi-Player Bandits Revisited", ALT 2018.

    Knows K and J, senses collisions, and observes its arm's draw even in a collision. After a collision it samples
    one of the J arms of largest index. When its arm leaves those J, it samples one that has just overtaken it.

    It reacts to every collision, as in the text and code of Besson's thesis, whose pseudocode differs. Each player
    breaks ties by a private, fixed random order of the arms, and treats J > K as J = K.

    Args:
        index: "klucb" or "ucb".
        c: The exploration budget is `scale (ln t + c ln ln t)`.
        scale: The factor of that budget.
        initial_sweep: First pull each arm once, as SMPyBandits does.
    """

    behavior_version = 1

    initial_sweep: bool = False

    def play(self) -> MacroActions[None]:
        yield follow(select_top_arm, collision_first=True, initial_sweep=self.initial_sweep, **self.state())


class MCTopM(RandTopM):
    """MCTopM: Besson and Kaufmann, "Multi-Player Bandits Revisited", ALT 2018.

    As `randtopm`, with the same prior knowledge, feedback, parameters and departures. But once a player has pulled
    its arm without a collision, it ignores collisions until that arm leaves its top J.

    Args:
        collision_first: Applies if a player that has not acquired its arm collides in the round in which the arm
            leaves its top J. In the paper it then samples an arm that has overtaken its own. If true, it samples
            any of its top J, as in SMPyBandits, which raises regret by about a fifth at K=9 and J=6.
    """

    behavior_version = 1

    collision_first: bool = False

    def play(self) -> MacroActions[None]:
        state = self.state()
        state.update(musical_chairs=True, collision_first=self.collision_first, initial_sweep=self.initial_sweep)
        yield follow(select_top_arm, **state)
