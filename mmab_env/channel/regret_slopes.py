"""Asymptotic lower bounds on regret, as coefficients of ln T. docs/theory/regret-lower-bound.md has the proofs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlog1py

from mmab_env.support.array_types import FloatArray, IntArray
from mmab_env.support.validation import MAX_PLAYERS, validate_boolean, validate_integer, validate_means

# At this relative gap, the series and the closed form of the divergence both have relative errors near 1e-13.
SERIES_THRESHOLD = 1e-3


class RegretSlopes(NamedTuple):
    """Lower bounds on regret / ln T, with one entry for each game.

    Attributes:
        centralized: The bound for every team, including one that pools its rewards.
        decentralized: The bound for a team that is not told its size. It includes `centralized`.
    """

    centralized: FloatArray
    decentralized: FloatArray


def centralized_regret_slope(means: ArrayLike, n_players: int, *, allow_idle: bool = False) -> float:
    """Return the coefficient of ln T in the regret lower bound of a centralized team.

    It is the sum of `(mu_J - mu_k) / kl(mu_k, mu_J)` over the arms with `mu_k < mu_J`, where `mu_J` is the J-th
    largest mean. It bounds `liminf regret / ln T` for every policy whose regret is `o(T^a)` for all means and all
    `a > 0`. At a finite horizon, regret can be lower.

    Args:
        means: Bernoulli means, shape (K,), in any order.
        n_players: The number of players, J. For J > K the team must find the worst arm, so K - 1 replaces J.
        allow_idle: Whether the game has the idle action, which makes the slope 0 for J > K.

    Returns:
        The slope, in reward per unit of ln T.

    Example:
        >>> round(centralized_regret_slope([0.9, 0.6, 0.3], n_players=2), 3)
        1.632
    """
    return float(_compute_game_slopes(means, n_players, allow_idle).centralized[0])


def decentralized_regret_slope(means: ArrayLike, n_players: int, *, allow_idle: bool = False) -> float:
    """Return the coefficient of ln T in the regret lower bound of players that are not told J.

    It is `centralized_regret_slope` plus the cost of the collisions by which players verify each other's presence.
    For distinct means and `2 <= J <= K`, that cost is `J (mu_1 + mu_J) / (-2 ln(1 - mu_1))`, where `mu_1` is the
    largest mean. Ties with `mu_J` can reduce it. It bounds `liminf regret / ln T` for every protocol without
    collision sensing whose regret is `o(T^a)` for all means, all `a > 0` and every subset of its players. It does not
    apply to players that are told J or a rank from 1 to J. At a finite horizon, regret can be lower.

    Args:
        means: Bernoulli means, shape (K,), in any order.
        n_players: The number of players, J.
        allow_idle: Whether the game has the idle action. Without it, no collision cost is added for J > K.

    Returns:
        The whole slope, in reward per unit of ln T.

    Example:
        >>> round(decentralized_regret_slope([0.9, 0.6, 0.3], n_players=2), 3)
        2.284
    """
    return float(_compute_game_slopes(means, n_players, allow_idle).decentralized[0])


def compute_regret_slopes(means: FloatArray, n_players: IntArray, *, allow_idle: bool = False) -> RegretSlopes:
    """Compute both slopes for a batch of games. The arguments are not validated.

    Args:
        means: Bernoulli means, shape (games, K).
        n_players: Positive player counts, shape (games,).
        allow_idle: Whether the games have the idle action.

    Returns:
        Two arrays of shape (games,).
    """
    n_arms = means.shape[1]
    must_share = (n_players > n_arms) & (not allow_idle)
    threshold_rank = np.where(must_share, max(n_arms - 1, 1), np.minimum(n_players, n_arms + 1))
    # The appended zero is the reward of the idle action.
    descending = np.pad(np.sort(means)[:, ::-1], ((0, 0), (0, 1)))
    threshold = descending[np.arange(len(means)), threshold_rank - 1]
    centralized = _compute_exploration_slopes(means, threshold)
    collision = np.where(must_share, 0, _compute_collision_slopes(means, threshold, n_players))
    return RegretSlopes(centralized, centralized + collision)


def _compute_game_slopes(means: ArrayLike, n_players: int, allow_idle: bool) -> RegretSlopes:
    return compute_regret_slopes(
        validate_means(means)[None],
        np.array([validate_integer("n_players", n_players, 1, MAX_PLAYERS)]),
        allow_idle=validate_boolean("allow_idle", allow_idle),
    )


def _compute_exploration_slopes(means: FloatArray, threshold: FloatArray) -> FloatArray:
    """Sum gap / kl over the arms below `threshold`, the smallest mean in an optimal assignment."""
    games, arms = np.nonzero((means < threshold[:, None]) & (threshold[:, None] < 1))
    upper = threshold[games]
    gaps = upper - means[games, arms]
    divergence_per_gap = _compute_divergence_term(-gaps / upper) + _compute_divergence_term(gaps / (1 - upper))
    return np.bincount(games, 1 / divergence_per_gap, minlength=len(means)).astype(np.float64)


def _compute_divergence_term(u: FloatArray) -> FloatArray:
    """Return ((1 + u) ln(1 + u) - u) / |u|. The usual formula for kl loses every digit at gaps below 1e-8."""
    series = np.abs(u) * (1 / 2 - u / 6 + u**2 / 12 - u**3 / 20)
    return np.where(np.abs(u) < SERIES_THRESHOLD, series, (xlog1py(1 + u, u) - u) / np.abs(u))


def _compute_collision_slopes(means: FloatArray, threshold: FloatArray, n_players: IntArray) -> FloatArray:
    """Return the term D of the theorem, which is 0 if the best mean is 1 or equals `threshold`."""
    best_mean = means.max(axis=1)
    n_better_arms = (means > threshold[:, None]).sum(axis=1)
    surprisal = np.where(n_better_arms > 0, -xlog1py(1, -best_mean), np.inf)
    gap_weight = np.minimum(n_players, n_better_arms + 2) / 2
    return n_players * (threshold / surprisal) + gap_weight * ((best_mean - threshold) / surprisal)
