"""Shannon's inner and outer bounds on the capacity of two players. docs/theory/capacity.md has the derivations."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import xlog1py

from mmab_env.channel.exponents import capacity, capacity_pair
from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import validate_means

# The weights of player 0's rate at which the regions are evaluated. Symmetry gives the weights above 1/2.
HALF_WEIGHTS = np.linspace(0, 0.5, 17)
# Keeps the divergences finite at collision probabilities of 0 and 1.
PROBABILITY_MARGIN = 1e-12


class CapacityBounds(NamedTuple):
    """Bounds on the largest rate that two players can both send at once, in nats per round and direction.

    Attributes:
        lower: Shannon's inner bound, which random codes achieve.
        upper: Shannon's outer bound, which no code exceeds, even if it adapts to its rewards.
    """

    lower: float
    upper: float


class CapacityRegion(NamedTuple):
    """Two polygons that enclose the boundary of the capacity region.

    Each has shape (vertices, 2) and runs from one axis to the other. Column i is the rate that player i receives, in
    nats per round.

    Attributes:
        inner: Every pair of rates below this boundary is achievable.
        outer: No pair of rates above this boundary is achievable.
    """

    inner: FloatArray
    outer: FloatArray


def capacity_bounds(means: ArrayLike) -> CapacityBounds:
    """Return Shannon's inner and outer bounds on the symmetric two-way capacity of two players.

    The inner bound maximizes the mean of `I(X2; Y1 | X1)` and `I(X1; Y2 | X2)` over independent inputs, and the outer
    bound over correlated inputs. An inexact optimization can only widen the interval.

    Args:
        means: The arms' means, with shape (K,).

    Returns:
        The bounds, in nats per round and direction.

    Example:
        Means (1, 0) give Blackwell's multiplying channel, here in bits:

        >>> [round(bound / np.log(2).item(), 5) for bound in capacity_bounds([1, 0])]
        [0.61695, 0.69424]
    """
    means = validate_means(means)
    # The players can swap unequal inputs half of the time.
    lower = max(capacity(means).value, sum(capacity_pair(means).values) / 2)
    return CapacityBounds(lower, max(lower, _compute_outer_bound(means, 0.5)))


def capacity_region(means: ArrayLike) -> CapacityRegion:
    """Return Shannon's inner and outer bounds on the capacity region of two players.

    The inner polygon joins the achievable points of `capacity_pair` at 33 weights. The outer polygon is the
    intersection of the half-planes of the outer bound at the same weights.

    Args:
        means: The arms' means, with shape (K,).

    Returns:
        The two boundaries.

    Example:
        >>> capacity_region([0.9, 0.6, 0.3]).outer[0].round(4).tolist()
        [0.0, 0.5288]
    """
    means = validate_means(means)
    points = np.sort([capacity_pair(means, weight=weight).values for weight in HALF_WEIGHTS])
    limits = np.array([_compute_outer_bound(means, weight) for weight in HALF_WEIGHTS])
    # Each vertex solves `w R0 + (1 - w) R1 = limit` for two consecutive weights w.
    slopes = np.diff(limits) / np.diff(HALF_WEIGHTS)
    second_rates = limits[:-1] - HALF_WEIGHTS[:-1] * slopes
    vertices = np.column_stack([second_rates + slopes, second_rates]).clip(0)
    return CapacityRegion(_complete_boundary(points), _complete_boundary(vertices))


def _complete_boundary(vertices: FloatArray) -> FloatArray:
    """Extend the vertices above the diagonal to the axis, and append their mirror image."""
    half = np.vstack([[0, vertices[0, 1]], vertices])
    return np.vstack([half, half[::-1, ::-1]])


def _compute_outer_bound(means: FloatArray, weight: float) -> float:
    """Return an upper bound on `weight * R0 + (1 - weight) * R1`, from the dual of Shannon's outer bound.

    The dual variables are a collision probability for each player on each of the two best arms. For any values of
    them, the largest weighted divergence over the four joint actions is a valid bound.
    """
    best_means = np.sort(means)[::-1][:2]
    if len(best_means) < 2 or best_means[0] == 0:
        return 0.0

    def compute_divergences(variables: FloatArray) -> FloatArray:
        collision = variables[:4].reshape(2, 2)  # (player, arm)
        on_collision = -np.log1p(-best_means * (1 - collision))
        alone = xlog1py(1 - best_means, -best_means) + (1 - best_means) * on_collision
        alone -= best_means * np.log1p(-collision)
        first, second = np.append(on_collision[0], alone[0]), np.append(on_collision[1], alone[1, ::-1])
        # The division keeps the problem well scaled for small means.
        return (weight * first + (1 - weight) * second) / best_means[0]

    # The fifth variable is the epigraph variable of the maximum.
    result = minimize(
        lambda variables: variables[4],
        [0.5, 0.5, 0.5, 0.5, 1.0],
        method="SLSQP",
        bounds=[(PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)] * 4 + [(0, None)],
        constraints={"type": "ineq", "fun": lambda variables: variables[4] - compute_divergences(variables)},
        tol=1e-12,
    )
    return float(best_means[0] * compute_divergences(result.x).max())
