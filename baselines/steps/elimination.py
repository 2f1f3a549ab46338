"""Successive accepts and rejects."""

import numpy as np

from mmab_env.engine import MacroActions, Phase, hop
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray


def explore(arms: IntArray, rank: int, pulls: int) -> MacroActions[IntArray]:
    """Sample arms in round-robin order, offset by `rank` so that players of distinct ranks never collide.

    Args:
        arms: The arms to sample, shape `(n,)`, the same for all players.
        rank: This player's offset, from 0 to `n - 1`.
        pulls: The number of pulls of each arm.

    Returns:
        The total reward of each entry of `arms`, shape `(n,)`.
    """
    positions = np.arange(len(arms))
    outcome = yield hop(arms[(positions + rank) % len(arms)], pulls * len(arms), Phase.EXPLORE)
    return outcome.rewards[(positions - rank) % len(arms)]


def judge(means: FloatArray, radius: float | FloatArray, n_players: int) -> tuple[BoolArray, BoolArray]:
    """Accept and reject arms. An arm dominates another if its confidence interval lies entirely above the other's.

    Args:
        means: The estimated means, shape `(n,)`.
        radius: The confidence radius, a scalar or shape `(n,)`.
        n_players: The number of arms to select.

    Returns:
        Two masks of shape `(n,)`: the arms that dominate at least `n - n_players` others (accepted), and the arms
        that at least `n_players` others dominate (rejected).

    Example:
        >>> judge(np.array([0.9, 0.5, 0.45, 0.1]), radius=0.1, n_players=2)
        (array([ True, False, False, False]), array([False, False, False,  True]))
    """
    lower, upper = means - radius, means + radius
    n_below = np.sort(upper).searchsorted(lower, side="left")
    n_above = len(means) - np.sort(lower).searchsorted(upper, side="right")
    return n_below >= len(means) - n_players, n_above >= n_players
