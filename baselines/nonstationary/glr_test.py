"""The generalised likelihood ratio (GLR) test for one change in the mean of Bernoulli samples.

The statistic of a split is convex in the point (samples, rewards) before the split. Its maximum is therefore at a
vertex of the convex hull of those points, of which n samples have about 2 ln n.
"""

import math

import numpy as np

from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import Record

HULL_CAPACITY = 64
# The lower and the upper hull, as stacks of (samples, rewards). The origin is an implicit vertex of both.
HULL_FIELDS = {"hulls": (np.int64, (2, HULL_CAPACITY, 2)), "hull_sizes": (np.int64, (2,))}


@inline
def _compute_log_likelihood(samples: int, rewards: int) -> float:
    """Return the Bernoulli log-likelihood at the empirical mean."""
    if rewards in (0, samples):
        return 0.0
    return rewards * math.log(rewards / samples) + (samples - rewards) * math.log1p(-rewards / samples)


@kernel
def update_glr_statistic(entry: Record) -> float:
    """Return the largest statistic over the earlier split points, and add `(entry.pulls, entry.rewards)` to them."""
    samples, rewards, best = entry.pulls, entry.rewards, -math.inf
    for side in range(2):
        hull, size = entry.hulls[side], entry.hull_sizes[side]
        while size:
            x0, y0 = (hull[size - 2, 0], hull[size - 2, 1]) if size > 1 else (0, 0)
            turn = float(hull[size - 1, 0] - x0) * (rewards - y0) - float(hull[size - 1, 1] - y0) * (samples - x0)
            if turn * (1 - 2 * side) > 0:
                break
            size -= 1
        for vertex in range(size):
            x, y = hull[vertex, 0], hull[vertex, 1]
            best = max(best, _compute_log_likelihood(x, y) + _compute_log_likelihood(samples - x, rewards - y))
        # A full hull, which random samples practically never give, loses its latest vertex.
        size = min(size, HULL_CAPACITY - 1)
        hull[size, 0], hull[size, 1], entry.hull_sizes[side] = samples, rewards, size + 1
    return max(best - _compute_log_likelihood(samples, rewards), 0.0)
