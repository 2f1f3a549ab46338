"""The global search for the best inputs, and for the best value of a single parameter.

The total gain is a sum over arms, but not a concave one. Dynamic programming finds its exact maximum on a
grid over the whole simplex. Every local maximum within the discretization error of the best is then refined.

The search relies on one fact only: an arm's gain grows with its mean, because discarding rewards at random
turns a better arm into a worse one. So arms are added in order of decreasing mean, until one changes nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmab_env.channel.gain import compute_gain
from mmab_env.jit import inline, kernel
from mmab_env.support.array_types import FloatArray, IntArray

COMMON_STEPS = 256
STEPS_PER_PLAYER = 32
PAIR_STEPS = 64
MIN_STEP = 2.0**-32
SCALAR_GRID_POINTS = 33


class Objective(NamedTuple):
    """The gain of a common input or, if `paired`, a weighted sum of the two players' gains.

    With `joint`, the receiver decodes all `n_players - 1` senders, instead of one with the others as noise.
    """

    rho: float
    n_players: int
    paired: bool = False
    weight: float = 0.0
    joint: bool = False


def find_best_inputs(means: FloatArray, objective: Objective) -> FloatArray:
    """Return the inputs of the two players, with shape (2, K). A common input is in row 1 only."""
    order = np.argsort(-means, kind="stable")
    sorted_means = means[order]
    # Grids in powers of two keep every input's sum at exactly 1.
    steps = max(COMMON_STEPS, 1 << (STEPS_PER_PLAYER * objective.n_players - 1).bit_length())
    shape = (PAIR_STEPS + 1, PAIR_STEPS + 1) if objective.paired else (1, steps + 1)
    tables, totals = _tabulate_terms(sorted_means, objective, shape)
    starts = _find_local_maxima(tables, totals)
    values = [refine_inputs(start, sorted_means, objective, 1 / (shape[1] - 1)) for start in starts]
    best = starts[int(np.argmax(values))]
    inputs = np.zeros((2, len(means)))
    inputs[:, order[: best.shape[1]]] = best
    return inputs


def _tabulate_terms(
    means: FloatArray, objective: Objective, shape: tuple[int, int]
) -> tuple[list[FloatArray], list[FloatArray]]:
    """For each arm and each mass on the grid, return the arm's term and the maximum total of the arms before it."""
    total = np.full(shape, -np.inf)
    total[0, 0] = 0.0
    tables, totals = [], []
    for mean in means:
        table, extended = np.empty(shape), total.copy()
        _add_arm(total, mean, objective, table, extended)
        tables.append(table)
        totals.append(total)
        if not (extended > total).any():
            break
        total = extended
    return tables, totals


def _find_local_maxima(tables: list[FloatArray], totals: list[FloatArray]) -> list[FloatArray]:
    """Return the grid points to refine: for each choice of last arm, the near-optimal local maxima over its mass."""
    profiles = [table + total[::-1, ::-1] for table, total in zip(tables, totals, strict=True)]
    best = max(profile.max() for profile in profiles)
    starts, grid_error = [], 0.0
    for last, (table, profile) in enumerate(zip(tables, profiles, strict=True)):
        # Rounding a stationary point to the grid loses at most half a second difference per coordinate.
        grid_error += sum(np.abs(np.diff(table, 2, axis)).max(initial=0) for axis in (0, 1))
        near_optimal = profile >= best - grid_error
        if not near_optimal.any():
            continue
        neighborhoods = sliding_window_view(np.pad(profile, 1, constant_values=-np.inf), (3, 3))[near_optimal]
        # Only the first point of a plateau counts.
        neighborhoods = neighborhoods.reshape(-1, 9)
        for mass in np.argwhere(near_optimal)[neighborhoods.argmax(axis=1) == 4]:
            if mass.any():
                starts.append(_backtrack_masses(tables[: last + 1], totals, mass))
    return starts


def _backtrack_masses(tables: list[FloatArray], totals: list[FloatArray], last_mass: IntArray) -> FloatArray:
    total_mass = np.array(tables[0].shape) - 1
    masses = [last_mass]
    for arm in range(len(tables) - 2, -1, -1):
        rows, columns = total_mass - sum(masses)
        profile = tables[arm][: rows + 1, : columns + 1] + totals[arm][rows::-1, columns::-1]
        masses.append(np.array(divmod(profile.argmax(), columns + 1)))
    return np.ascontiguousarray(np.transpose(masses[::-1]) / total_mass[1])


@inline
def _compute_term(first: float, second: float, mean: float, objective: Objective) -> float:
    """Return the objective's term for an arm that the players pull with probabilities `first` and `second`."""
    rho, power = objective.rho, 1 / (1 + objective.rho)
    if objective.joint:
        return second * compute_gain(1 - (1 - second) ** (objective.n_players - 1), mean, mean, power, rho, 2)
    first_gain = compute_gain(second, mean, mean, power, rho, objective.n_players)
    if not objective.paired:
        return second * first_gain
    second_gain = compute_gain(first, mean, mean, power, rho, objective.n_players)
    return objective.weight * first * first_gain + (1 - objective.weight) * second * second_gain


@kernel
def _add_arm(total: FloatArray, mean: float, objective: Objective, table: FloatArray, extended: FloatArray) -> None:
    """Fill `table` with the arm's terms, and update `extended` with its max-plus convolution with `total`."""
    n_rows, n_columns = total.shape
    step = 1 / (n_columns - 1)
    for row in range(n_rows):
        for column in range(n_columns):
            term = table[row, column] = _compute_term(row * step, column * step, mean, objective)
            for before in range(n_rows - row):
                source_row, target_row = total[before], extended[row + before, column:]
                for i in range(n_columns - column):
                    target_row[i] = max(target_row[i], source_row[i] + term)


@kernel
def refine_inputs(inputs: FloatArray, means: FloatArray, objective: Objective, step: float) -> float:
    """Improve `inputs` in place by pattern search with a halving step, and return its objective."""
    while step >= MIN_STEP:
        first_moved = objective.paired and _transfer_mass(inputs, 0, means, objective, step)
        if not (_transfer_mass(inputs, 1, means, objective, step) or first_moved):
            step /= 2
    value = 0.0
    for arm in range(inputs.shape[1]):
        value += _compute_term(inputs[0, arm], inputs[1, arm], means[arm], objective)
    return value


@kernel
def _transfer_mass(inputs: FloatArray, player: int, means: FloatArray, objective: Objective, step: float) -> bool:
    """Apply the best transfer of `step` between two arms. Return False if none increases the objective."""
    first_step, second_step = (step, 0.0) if player == 0 else (0.0, step)
    best, source, target = 0.0, -1, -1
    best_removal, best_source, best_addition, best_target = -np.inf, -1, -np.inf, -1
    for arm in range(inputs.shape[1]):
        first, second, mean = inputs[0, arm], inputs[1, arm], means[arm]
        current = _compute_term(first, second, mean, objective)
        addition = _compute_term(first + first_step, second + second_step, mean, objective) - current
        removal = -np.inf
        if inputs[player, arm] >= step:
            removal = _compute_term(first - first_step, second - second_step, mean, objective) - current
        if addition + best_removal > best:
            best, source, target = addition + best_removal, best_source, arm
        if removal + best_addition > best:
            best, source, target = removal + best_addition, arm, best_target
        if removal > best_removal:
            best_removal, best_source = removal, arm
        if addition > best_addition:
            best_addition, best_target = addition, arm
    if source < 0:
        return False
    inputs[player, source] -= step
    inputs[player, target] += step
    return True


def maximize_scalar(function: Callable[[float], float], low: float, high: float) -> float:
    """Return the maximizer of `function`. A grid scan precedes the local search, so it need not be concave."""
    from scipy.optimize import minimize_scalar

    grid = np.linspace(low, high, SCALAR_GRID_POINTS)
    values = [function(point) for point in grid]
    peak = int(np.argmax(values))
    bracket = grid[max(peak - 1, 0)], grid[min(peak + 1, len(grid) - 1)]
    result = minimize_scalar(lambda point: -function(point), bounds=bracket, options={"xatol": 1e-13})
    return float(result.x if -result.fun > values[peak] else grid[peak])
