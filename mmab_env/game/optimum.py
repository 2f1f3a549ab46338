"""The best assignment of the players present, against which regret is measured."""

import numpy as np

from mmab_env.draws import PROBABILITY_SCALE
from mmab_env.jit import inline
from mmab_env.support.array_types import FloatArray, IntArray, Record


@inline
def compute_threshold(mean: float) -> int:
    return int(mean * PROBABILITY_SCALE + 0.5)


@inline
def set_shared_optimum(game: Record, ascending_means: FloatArray, allow_idle: bool) -> None:
    """Set the optimum of a game whose players share their means."""
    n_arms = len(ascending_means)
    # Without the idle action, surplus players must share an arm, at best the worst one.
    first_optimal = n_arms - game.n_present if game.n_present <= n_arms else 1 - allow_idle
    game.optimal_sum = 0
    for rank in range(first_optimal, n_arms):
        game.optimal_sum += compute_threshold(ascending_means[rank])
    game.marginal_threshold = compute_threshold(ascending_means[min(first_optimal, n_arms - 1)])
    game.spare_threshold = compute_threshold(ascending_means[max(first_optimal - 1, 0)])


def find_optimal_matching(weights: FloatArray | IntArray, allow_idle: bool) -> IntArray:
    """Return each player's action in a joint action of maximum total weight, given (J, K) non-negative `weights`."""
    from scipy.optimize import linear_sum_assignment

    n_players, n_arms = weights.shape
    must_share = n_players > n_arms and not allow_idle
    # One more row, which outweighs all others on every arm, selects the arm that the surplus players share.
    extra_rows = np.full((int(must_share), n_arms), weights.max(initial=0) + 1)
    players, arms = linear_sum_assignment(np.vstack([weights, extra_rows]), maximize=True)
    actions = np.full(n_players + 1, arms[-1] if must_share else n_arms)
    actions[players] = arms
    return actions[:n_players]


def set_matching_optimum(game: Record, thresholds: IntArray, allow_idle: bool) -> None:
    """Set the optimum of a game from the (present players, K + 1) `thresholds`, which end with the idle action."""
    n_arms = thresholds.shape[1] - 1
    actions = find_optimal_matching(thresholds[:, :n_arms], allow_idle)
    is_alone = (np.bincount(actions, minlength=n_arms)[actions] == 1) & (actions < n_arms)
    matched = thresholds[np.arange(len(actions)), actions][is_alone]
    game["optimal_sum"] = matched.sum()
    game["marginal_threshold"] = game["spare_threshold"] = matched.min() if len(matched) else 0
