"""Elimination of (player, arm) edges, for games in which each player has its own means.

A matching is an array of shape (J,) with each rank's arm. A list of n matchings has shape (n, J).
"""

from collections.abc import Callable

import numpy as np

from mmab_env.engine import MacroActions, Phase, script
from mmab_env.game.optimum import find_optimal_matching
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray


def build_cyclic_matchings(n_arms: int, n_players: int) -> IntArray:
    """Return K matchings that cover every edge once.

    Example:
        >>> build_cyclic_matchings(n_arms=3, n_players=2).tolist()
        [[0, 1], [1, 2], [2, 0]]
    """
    return np.add.outer(np.arange(n_arms), np.arange(n_players)) % n_arms


def select_candidate_matchings(
    means: FloatArray, active: BoolArray, compute_tolerance: Callable[[IntArray, IntArray], float]
) -> IntArray:
    """Cover each active edge with the best matching through it, or deactivate the edge if that matching is too poor.

    Args:
        means: (J, K) estimates from 0 to 1, with J <= K.
        active: (J, K) the edges that matchings may use, which must contain a matching. It is updated in place.
        compute_tolerance: Maps the best matching and a candidate to the largest gap at which the candidate is kept.

    Returns:
        The list of matchings, best first.
    """
    ranks = np.arange(len(means))
    # With this offset, a matching of active edges outweighs any matching with an inactive one.
    weights = np.where(active, means + len(means), 0.0)
    best = find_optimal_matching(weights, allow_idle=False)
    best_weight, matchings, uncovered = weights[ranks, best].sum(), [best], active.copy()
    uncovered[ranks, best] = False
    for edge in zip(*uncovered.nonzero(), strict=True):
        if uncovered[edge]:
            forced_weights = weights.copy()
            forced_weights[edge] += best_weight
            candidate = find_optimal_matching(forced_weights, allow_idle=False)
            if best_weight - weights[ranks, candidate].sum() > compute_tolerance(best, candidate):
                active[edge] = False
            else:
                matchings.append(candidate)
                uncovered[ranks, candidate] = False
    return np.array(matchings)


def select_reported_arms(listed_arms: IntArray, n_arms: int) -> IntArray:
    """Return the arms whose estimates a player reports: those of the list, or all K if that is no longer.

    The count is the same for all players, so each follower can compute its turn.
    """
    return listed_arms if len(listed_arms) < n_arms else np.arange(n_arms)


def store_reports(means: FloatArray, matchings: IntArray, reports: FloatArray) -> None:
    """Write the followers' `reports`, of shape (J - 1, number of reported arms), to their rows of `means`."""
    for rank, report in enumerate(reports, 1):
        means[rank, select_reported_arms(matchings[:, rank], means.shape[1])] = report


class ArmSamples:
    """One player's collision-free samples of each arm."""

    def __init__(self, n_arms: int) -> None:
        self.successes, self.pulls = np.zeros((2, n_arms))

    @property
    def means(self) -> FloatArray:
        """(K,) empirical means, which are 0 for an arm with no sample."""
        return self.successes / np.maximum(self.pulls, 1)

    def explore(self, listed_arms: IntArray, pulls: int) -> MacroActions[None]:
        """Pull this player's arm of each listed matching `pulls` times."""
        outcome = yield script(listed_arms, pulls, Phase.EXPLORE)
        np.add.at(self.successes, listed_arms, outcome.rewards)
        np.add.at(self.pulls, listed_arms, pulls)
