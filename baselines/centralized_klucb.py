"""Multiple-play KL-UCB."""

import math

from baselines.steps.centralized import assign_top_arms, count_exclusive_players, record_shared_pulls
from baselines.steps.centralized_matching import (
    MATCHING_STATE,
    follow_matching_policy,
    hold_matching,
    record_holds,
    solve_matching,
)
from baselines.steps.indices import (
    INDEX_NOTES,
    INDEX_STATE,
    TIE_BREAK,
    budget_at,
    ceiling,
    hold_while_ahead,
    is_loose,
    kl_ucb,
    refresh,
    set_clock,
)
from mmab_env.draws import derive_key, uniform
from mmab_env.engine import FOREVER, MacroActions, NonNegative, Protocol, follow, hold_arm, rule
from mmab_env.jit import inline
from mmab_env.support.array_types import Record, RecordArray

# Above every KL-UCB index.
UNPULLED_INDEX = 2.0
# After a failed attempt to hold a matching for several rounds, the next is within this many rounds.
WINDOW_RETRY_ROUNDS = 16


@rule(state=INDEX_STATE, notes=INDEX_NOTES)
def select_largest_indices(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    set_clock(state, players[0])
    record_shared_pulls(players, arm_state)
    _assign_by_index(players, counts, state, arm_state)
    single_round = False
    for rank in range(len(players)):
        player, arm = players[rank], players[rank].arm
        if rank >= count_exclusive_players(players):
            hold_arm(player, arm, FOREVER)
        elif single_round or counts[arm].pulls == arm_state[arm].shared_pulls:
            hold_arm(player, arm, 1)
        else:
            pulls = counts[arm].pulls - arm_state[arm].shared_pulls
            hold_while_ahead(player, state, arm_state, arm, counts[arm].rewards, pulls, TIE_BREAK, False)
        # The policy runs again for all players when the first hold ends.
        single_round = single_round or player.rounds_left == 1


@inline
def _assign_by_index(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    """Score challengers by their upper bounds, and compute an exact index only if the bound wins an assignment."""
    key = derive_key(players[0].key, state.rounds)
    for arm in range(len(arm_state)):
        entry = arm_state[arm]
        if not entry.rival or is_loose(state, entry):
            _update_index(state, entry, counts[arm])
        entry.score = ceiling(entry, state.budget) + TIE_BREAK * uniform(key, arm)
    converged = False
    while not converged:
        assign_top_arms(players, arm_state)
        converged = True
        for arm in range(len(arm_state)):
            entry = arm_state[arm]
            if not entry.rival and entry.budget < state.budget:
                _update_index(state, entry, counts[arm])
                entry.score, converged = entry.index + TIE_BREAK * uniform(key, arm), False


@inline
def _update_index(state: Record, entry: Record, arm_counts: Record) -> None:
    if arm_counts.pulls > entry.shared_pulls:
        refresh(state, entry, arm_counts.rewards, arm_counts.pulls - entry.shared_pulls)
    else:
        entry.index, entry.budget = UNPULLED_INDEX, state.budget


@rule(state=MATCHING_STATE)
def select_matching_by_index(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    """Hold the matching for `window` rounds if it stays optimal even without rewards, and else halve `window`."""
    edges, vertices = record_holds(players, state)
    state.window = 2 * state.window if state.window > 1 else 1 + (state.rounds % WINDOW_RETRY_ROUNDS == 1)
    while True:
        _bound_edge_indices(players, state, edges, vertices)
        surplus_action, is_unchanged = solve_matching(players, edges, vertices), True
        for rank in range(len(players)):
            is_unchanged &= vertices[rank].next_arm == players[rank].arm
        if is_unchanged or state.window == 1:
            break
        state.window //= 2
    hold_matching(players, vertices, surplus_action, state.window)


@inline
def _bound_edge_indices(players: RecordArray, state: Record, edges: RecordArray, vertices: RecordArray) -> None:
    """Score the held edges by their least index in the next `window` rounds, and the others by their largest."""
    n_arms, time_step = players[0].n_arms, len(players) if state.time_in_pulls else 1
    first_budget = budget_at(math.log((state.rounds + 1) * time_step), state.c)
    last_budget = budget_at(math.log((state.rounds + state.window) * time_step), state.c)
    for rank in range(len(players)):
        for arm in range(n_arms):
            edge, is_held = edges[rank * n_arms + arm], arm == vertices[rank].sampled_arm
            pulls, budget = (edge.pulls + state.window - 1, first_budget) if is_held else (edge.pulls, last_budget)
            edge.score = kl_ucb(edge.successes / pulls, budget / pulls) if pulls else UNPULLED_INDEX


class CentralizedKLUCB(Protocol):
    """A centralized reference: one learner pools all rewards and pulls the J arms of largest KL-UCB index.

    After Besson and Kaufmann, "Multi-Player Bandits Revisited", ALT 2018. For J > K, which the paper does not cover,
    the surplus players idle if they may, and otherwise share the arm of smallest index. If each player has its own
    means, each (player, arm) edge has an index, and every round plays the matching of largest total index.

    Args:
        c: The exploration budget is `ln t + c ln ln t`.
        time_in_pulls: Advance t by J per round, as SMPyBandits does.
    """

    behavior_version = 1
    centralized = True

    has_player_means: bool = False
    c: NonNegative = 0.0
    time_in_pulls: bool = False

    def play(self) -> MacroActions[None]:
        if self.has_player_means:
            yield from follow_matching_policy(
                select_matching_by_index, self.n_arms, c=self.c, time_in_pulls=self.time_in_pulls
            )
        else:
            yield follow(select_largest_indices, c=self.c, scale=1.0, time_in_pulls=self.time_in_pulls)
