"""The values of the setting `means` besides a plain list, and their common form, a table."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmab_env.support.array_types import FloatArray
from mmab_env.support.validation import (
    MAX_ARMS,
    MAX_HORIZON,
    MAX_PLAYERS,
    InputError,
    make_argument_error,
    validate_integer,
    validate_means,
    validate_real,
    validate_size,
)

type Sampler = Callable[[np.random.Generator], ArrayLike]
type Means = tuple[float, ...] | Sampler | PlayerMeans | PiecewiseMeans

MAX_SEGMENTS = 100_000
MAX_TABLE_SIZE = 10**7
# The optimum of a matrix is an assignment problem, which takes about a second at this size.
MAX_MATRIX_SIZE = 10**6
# A sampler that chooses between two lists without its `rng` passes this many comparisons once in 65,536 times.
SAMPLER_COMPARISONS = 16


@dataclass(frozen=True)
class UniformMeans:
    """A value for `means` that draws each game's means independently and uniformly.

    Args:
        n_arms: K.
        low: The lower end of the interval.
        high: The upper end of the interval.

    Example:
        >>> UniformMeans(3, 0.5, 1.0)(np.random.default_rng(0)).round(2)
        array([0.82, 0.63, 0.52])
    """

    n_arms: int
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_arms", validate_integer("n_arms", self.n_arms, 1, MAX_ARMS))
        validate_real("high", self.high, validate_real("low", self.low, 0, 1), 1)

    def __call__(self, rng: np.random.Generator) -> ArrayLike:
        return self.low + (self.high - self.low) * rng.random(self.n_arms)


@dataclass(frozen=True)
class PlayerMeans:
    """A value for `means` with one row for each player. Regret is measured against the maximum-weight matching.

    Args:
        matrix: (J, K) means, or a sampler `f(rng)` that returns them for each game.

    Example:
        >>> from mmab_env import simulate
        >>> simulate("random", means=PlayerMeans([[0.9, 0.2, 0.1], [0.8, 0.7, 0.1]]), horizon=100).means.shape
        (1, 2, 3)
    """

    matrix: Any

    def __post_init__(self) -> None:
        if not callable(self.matrix):
            object.__setattr__(self, "matrix", tuple(map(tuple, _validate_matrix(self.matrix, "matrix").tolist())))


@dataclass(frozen=True)
class PiecewiseMeans:
    """A value for `means` that changes at given rounds. Regret is measured against each segment's optimum.

    Args:
        segments: Pairs `(start_round, means)`, with rounds counted from 0. The first starts at round 0, and the rounds
            must increase. Each `means` is a list, a sampler or a `PlayerMeans`.

    Example:
        >>> PiecewiseMeans([(0, [0.9, 0.5]), (500, [0.1, 0.5])]).change_points
        (500,)
    """

    segments: Sequence[tuple[int, Any]]

    def __post_init__(self) -> None:
        if not isinstance(self.segments, list | tuple) or not self.segments:
            raise make_argument_error("segments", "a list of at least one (start_round, means)", self.segments)
        validate_size("the number of segments", len(self.segments), MAX_SEGMENTS)
        segments = []
        for index, segment in enumerate(self.segments):
            if not isinstance(segment, list | tuple) or len(segment) != 2 or isinstance(segment[1], PiecewiseMeans):
                raise make_argument_error(f"segments[{index}]", "a pair (start_round, means)", segment)
            start_round = validate_integer(f"the start round of segments[{index}]", segment[0], 0, MAX_HORIZON)
            segments.append((start_round, normalize_means(segment[1], f"the means of segments[{index}]")))
        if segments[0][0] != 0:
            raise make_argument_error("the start round of segments[0]", "0", segments[0][0])
        for index, ((previous_round, _), (start_round, _)) in enumerate(itertools.pairwise(segments), 1):
            if start_round <= previous_round:
                name = f"the start round of segments[{index}]"
                raise make_argument_error(name, f"above the previous one, {previous_round}", start_round)
        object.__setattr__(self, "segments", tuple(segments))

    @property
    def change_points(self) -> tuple[int, ...]:
        """The start rounds of all segments but the first."""
        return tuple(start_round for start_round, _ in self.segments[1:])


def normalize_means(means: Any, name: str = "means") -> Means:
    """Validate a plain list and return it as a tuple. Return any other value of `means` as it is."""
    if callable(means) or isinstance(means, PlayerMeans | PiecewiseMeans):
        return means
    return tuple(validate_means(means, name).tolist())


def list_segments(means: Means) -> list[Any]:
    return [segment for _, segment in means.segments] if isinstance(means, PiecewiseMeans) else [means]


def is_sampled(means: Means) -> bool:
    return any(callable(getattr(segment, "matrix", segment)) for segment in list_segments(means))


def sample_means_table(means: Means, rng: np.random.Generator) -> FloatArray:
    """Return one game's means with shape (segments, rows, K). Without `PlayerMeans` there is one row."""
    if not isinstance(means, PiecewiseMeans):
        return _sample_segment(means, rng)[None]
    first = _sample_segment(means.segments[0][1], rng)
    validate_size("segments times the means of each", len(means.segments) * first.size, MAX_TABLE_SIZE)
    matrices = [first, *(_sample_segment(segment, rng) for _, segment in means.segments[1:])]
    row_count = max(map(len, matrices))
    validate_size("segments times the means of each", len(matrices) * row_count * first.shape[1], MAX_TABLE_SIZE)
    for index, (matrix, (_, segment)) in enumerate(zip(matrices, means.segments, strict=True)):
        if matrix.shape[1] != first.shape[1]:
            raise InputError(f"segments[{index}] has {matrix.shape[1]} arms, but segments[0] has {first.shape[1]}")
        if isinstance(segment, PlayerMeans) and len(matrix) != row_count:
            raise InputError(f"segments[{index}] has {len(matrix)} rows, but another segment has {row_count}")
    return np.array(np.broadcast_arrays(*matrices))


def _sample_segment(means: Any, rng: np.random.Generator) -> FloatArray:
    if isinstance(means, PlayerMeans):
        matrix = means.matrix
        return _validate_matrix(matrix(rng), "the sampled matrix") if callable(matrix) else np.array(matrix)
    return validate_means(means(rng), "the sampled means")[None] if callable(means) else np.array([means])


def get_table_shape(means: Means) -> tuple[int, ...]:
    """Return the shape of the table, after checking that any sampler depends on nothing but its `rng`."""
    if isinstance(means, tuple | UniformMeans):
        return 1, 1, len(means) if isinstance(means, tuple) else means.n_arms
    generators = np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(SAMPLER_COMPARISONS if is_sampled(means) else 0):
        first, second = (sample_means_table(means, rng) for rng in generators)
        if not np.array_equal(first, second):
            raise InputError(
                f"the means sampler returned {first.squeeze()} and then {second.squeeze()} for equal generators, so a "
                "seed would not determine the game; it must draw only from its argument rng"
            )
    return sample_means_table(means, generators[0]).shape


def _validate_matrix(matrix: Any, name: str) -> FloatArray:
    rows = matrix if isinstance(matrix, list | tuple) else np.asarray(matrix)
    if not getattr(rows, "ndim", 1) or not 1 <= len(rows) <= MAX_PLAYERS:
        raise make_argument_error(name, f"a list of 1 to {MAX_PLAYERS:,} rows of means, one for each player", matrix)
    validate_size(f"the size of {name}", len(rows) * len(validate_means(rows[0], f"{name}[0]")), MAX_MATRIX_SIZE)
    validated = [validate_means(row, f"{name}[{player}]") for player, row in enumerate(rows)]
    for player, row in enumerate(validated):
        if len(row) != len(validated[0]):
            raise InputError(f"{name}[{player}] has {len(row)} arms, but {name}[0] has {len(validated[0])}")
    return np.array(validated)
