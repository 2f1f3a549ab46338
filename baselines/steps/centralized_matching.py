"""A centralized learner's statistics and assignment when each player has its own means.

A compiled policy's per-arm state has only K records, so the edges and the solver's memory are reached by address.
"""

import math
from typing import Any

import numpy as np

from mmab_env.engine import MacroActions, follow, hand_back, hold_arm, record, rule
from mmab_env.engine.compiled_policy import CompiledPolicy
from mmab_env.jit import array_at, inline, kernel
from mmab_env.support.array_types import Record, RecordArray

# The edge of player j and arm k has index `j K + k`.
EDGE = record(pulls=int, successes=int, score=float)
# Record i holds the solver's row i and column i. For player i, `next_arm` is its action in the last solution, and
# `sampled_arm` is the arm that it now holds alone, or K.
VERTEX = record(
    row_potential=float, column_potential=float, slack=float, visited=bool, matched_row=int, previous_column=int,
    next_arm=int, sampled_arm=int,
)  # fmt: skip
# The fields after the addresses are for the policy.
MATCHING_STATE = record(edges_address=int, vertices_address=int, rounds=int, window=int, c=float, time_in_pulls=bool)

# Above every score.
SHARING_WEIGHT = 3.0
UNMATCHED = -1


@rule(state=record(n_players=int))
def count_controlled_players(players: RecordArray, counts: RecordArray, state: Record, arm_state: RecordArray) -> None:
    state.n_players = len(players)
    for rank in range(len(players)):
        hand_back(players[rank])


def follow_matching_policy(policy: CompiledPolicy, n_arms: int, **state: Any) -> MacroActions[None]:
    """Run a policy whose state is `MATCHING_STATE`, from empty statistics."""
    n_players = int((yield follow(count_controlled_players)).state["n_players"])
    # This generator keeps the arrays alive for as long as the policy runs.
    edges, vertices = np.zeros(n_players * n_arms, EDGE), np.zeros(max(n_players, n_arms) + 2, VERTEX)
    yield follow(policy, edges_address=edges.ctypes.data, vertices_address=vertices.ctypes.data, **state)


@inline
def record_holds(players: RecordArray, state: Record) -> tuple[RecordArray, RecordArray]:
    """Add the holds that have just ended to the statistics, and return the edges and the vertices."""
    n_arms = players[0].n_arms
    edges = array_at(state.edges_address, len(players) * n_arms, EDGE)
    vertices = array_at(state.vertices_address, max(len(players), n_arms) + 2, VERTEX)
    state.rounds += players[0].played
    for rank in range(len(players)):
        if vertices[rank].sampled_arm < n_arms:
            edge = edges[rank * n_arms + vertices[rank].sampled_arm]
            edge.pulls += players[rank].played
            edge.successes += players[rank].rewards
    return edges, vertices


@kernel
def solve_matching(players: RecordArray, edges: RecordArray, vertices: RecordArray) -> int:
    """Set each `next_arm` to maximize the scores of the players that are alone. Return the surplus players' action.

    The smaller side gives the rows. If surplus players cannot idle, one more column selects the arm that they share.
    """
    n_players, n_arms = len(players), players[0].n_arms
    if n_players <= n_arms:
        _run_hungarian_method(edges, vertices, n_players, n_arms, n_arms, 1)
        for arm in range(n_arms):
            if vertices[arm].matched_row != UNMATCHED:
                vertices[vertices[arm].matched_row].next_arm = arm
        return n_arms
    must_share = players[0].n_actions == n_arms
    _run_hungarian_method(edges, vertices, n_arms, n_players + must_share, 1, n_arms)
    surplus_action = vertices[n_players].matched_row if must_share else n_arms
    for rank in range(n_players):
        arm = vertices[rank].matched_row
        vertices[rank].next_arm = surplus_action if arm == UNMATCHED else arm
    return surplus_action


@inline
def hold_matching(players: RecordArray, vertices: RecordArray, surplus_action: int, rounds: int) -> None:
    """Hold the last solution of `solve_matching` for `rounds`."""
    for rank in range(len(players)):
        arm = vertices[rank].next_arm
        vertices[rank].sampled_arm = players[0].n_arms if arm == surplus_action else arm
        hold_arm(players[rank], arm, rounds)


@kernel
def _run_hungarian_method(
    edges: RecordArray, vertices: RecordArray, n_rows: int, n_columns: int, row_stride: int, column_stride: int
) -> None:
    """Set each column's `matched_row`, adding one row at a time along a shortest augmenting path from a root column."""
    root = n_columns
    for index in range(n_columns):
        vertices[index].row_potential = vertices[index].column_potential = 0.0
        vertices[index].matched_row = UNMATCHED
    for new_row in range(n_rows):
        for column in range(n_columns):
            vertices[column].slack, vertices[column].visited = math.inf, False
        current, vertices[root].matched_row = root, new_row
        while vertices[current].matched_row != UNMATCHED:
            vertices[current].visited = True
            row, min_slack, nearest = vertices[current].matched_row, math.inf, 0
            for column in range(n_columns):
                vertex = vertices[column]
                if not vertex.visited:
                    index = row * row_stride + column * column_stride
                    weight = edges[index].score if index < len(edges) else SHARING_WEIGHT
                    slack = vertices[row].row_potential + vertex.column_potential - weight
                    if slack < vertex.slack:
                        vertex.slack, vertex.previous_column = slack, current
                    if vertex.slack < min_slack:
                        min_slack, nearest = vertex.slack, column
            for column in range(n_columns + 1):
                vertex = vertices[column]
                if vertex.visited:
                    vertices[vertex.matched_row].row_potential -= min_slack
                    vertex.column_potential += min_slack
                else:
                    vertex.slack -= min_slack
            current = nearest
        while current != root:
            vertices[current].matched_row = vertices[vertices[current].previous_column].matched_row
            current = vertices[current].previous_column
