"""The optimal assignment, given the means."""

from collections.abc import Sequence

import numpy as np

from mmab_env.engine import Count, MacroActions, Protocol, stay
from mmab_env.game.optimum import compute_threshold, find_optimal_matching


class Oracle(Protocol):
    """Knows the means and its player index (`seat`), and has zero regret.

    Player i commits to the i-th best arm. Surplus players idle if they may, and otherwise share the worst arm. If
    each player has its own means, it commits to its action in a maximum-weight matching.
    """

    behavior_version = 1

    means: Sequence[float]
    seat: Count

    def play(self) -> MacroActions[None]:
        if np.ndim(self.means) == 2:
            # The game's rounded means can order two nearly equal matchings differently.
            weights = np.vectorize(compute_threshold)(self.means)
            yield stay(find_optimal_matching(weights, self.allow_idle)[self.seat])
        ranked_arms = np.argsort(self.means, kind="stable")[::-1]
        surplus_action = self.n_arms if self.allow_idle else ranked_arms[-1]
        yield stay(ranked_arms[self.seat] if self.seat < self.n_arms else surplus_action)
