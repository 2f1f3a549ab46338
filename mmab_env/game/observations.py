"""The layout of an observation, and the kernels that write it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mmab_env.features import ARM_STATISTICS, N_FEATURES, compute_features, reset_arm_statistics, update_arm_statistics
from mmab_env.game.game_batch import GameBatch
from mmab_env.game.settings import FEEDBACK, Settings
from mmab_env.jit import BoundKernel, bind_arguments, inline, kernel
from mmab_env.support.array_types import BoolArray, IntArray, Observation, RecordArray
from mmab_env.support.validation import validate_size

# The statistics and the features of one arm of one player take 264 bytes.
MAX_ARM_STATISTICS = 4 * 10**6

# (n_arms, feedback_level, reveal_horizon): the parts of a `Layout` that kernels read.
KernelLayout = tuple[int, int, int]


@dataclass(frozen=True)
class Layout:
    """The indices in an observation, which is a flat float32 array with values in [0, 1].

    In order, an observation holds: the last arm, one-hot over K + 1 entries, of which the last means no arm; the last
    reward; the collision flag and the arm's draw, if `feedback` includes them; the elapsed fraction, if the horizon is
    revealed; and, with `observation="statistics"`, the features of each arm in turn.

    Example:
        >>> layout = Layout(n_arms=3, feedback="collision")
        >>> layout.reward, layout.collided, layout.draw, layout.elapsed, layout.size
        (4, 5, None, 6, 7)
    """

    n_arms: int
    feedback: str = "reward"
    observation: str = "last"
    reveal_horizon: bool = True

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        """Return the layout of an environment with these `settings`."""
        return cls(settings.n_arms, settings.feedback, settings.observation, settings.reveal_horizon)

    @property
    def feedback_level(self) -> int:
        """0 for `"reward"`, 1 for `"collision"` and 2 for `"full"`."""
        return FEEDBACK.index(self.feedback)

    @property
    def reward(self) -> int:
        """The index of the last reward."""
        return self.n_arms + 1

    @property
    def collided(self) -> int | None:
        """The index of the collision flag, or None if there is none."""
        return self.reward + 1 if self.feedback_level >= 1 else None

    @property
    def draw(self) -> int | None:
        """The index of the arm's draw, or None if there is none."""
        return self.reward + 2 if self.feedback_level >= 2 else None

    @property
    def elapsed(self) -> int | None:
        """The index of the rounds played over T, or None if the horizon is hidden."""
        return self.reward + self.feedback_level + 1 if self.reveal_horizon else None

    @property
    def statistics(self) -> slice:
        """The slice of the per-arm features. It is empty with `observation="last"`."""
        start = self.reward + self.feedback_level + 1 + self.reveal_horizon
        return slice(start, start + (self.observation == "statistics") * self.n_arms * N_FEATURES)

    @property
    def size(self) -> int:
        """The length of an observation."""
        return int(self.statistics.stop)

    def last_arm(self, observation: Observation) -> int | None:
        """Return the arm of the last round, or None in the first round and after the idle action."""
        arm = int(observation[: self.n_arms + 1].argmax())
        return arm if arm < self.n_arms else None


def pack_layout(layout: Layout) -> KernelLayout:
    return layout.n_arms, layout.feedback_level, int(layout.reveal_horizon)


def allocate_arm_statistics(n_games: int, n_players: int, n_arms: int) -> RecordArray:
    description = 'with observation="statistics" or action="hold", n_games times K times J'
    validate_size(description, n_games * n_players * n_arms, MAX_ARM_STATISTICS)
    return np.zeros((n_games, n_players, n_arms), ARM_STATISTICS)


class Observer:
    """Writes the observations of `players` in a batch of games, and keeps their statistics.

    Call `observe` at least once after each round. Further calls return the same values.

    Attributes:
        shape: (n_games, len(players), layout.size).
        enabled: (n_games, len(players)) which observations to write. The others are zero.
    """

    def __init__(self, layout: Layout, games: GameBatch, players: Sequence[int]) -> None:
        self.layout = layout
        self.shape = (games.n_games, len(players), layout.size)
        self.enabled = np.ones(self.shape[:2], bool)
        statistics = allocate_arm_statistics(*self.shape[:2], layout.n_arms * (layout.observation == "statistics"))
        observed_rounds, player_indices = np.zeros(games.n_games, np.int64), np.array(players, np.int64)
        self.kernel_arguments = (
            games.state, games.pulls, player_indices, self.enabled, observed_rounds, statistics, pack_layout(layout),
        )  # fmt: skip

    def observe(self) -> Observation:
        """Return a new array of `shape`, with zeros for absent players. A player who has just departed has one more."""
        observations = np.empty(self.shape, np.float32)
        self._write_observations(observations)
        return observations

    @cached_property
    def _write_observations(self) -> BoundKernel:
        return bind_arguments(write_observations, *self.kernel_arguments, examples=(np.zeros((1, 1, 1), np.float32),))


@kernel
def write_observations(
    state: RecordArray,
    pulls: RecordArray,
    players: IntArray,
    enabled: BoolArray,
    observed_rounds: IntArray,
    statistics: RecordArray,
    layout: KernelLayout,
    observations: Observation,
) -> None:
    flat, size = observations.reshape(-1), observations.shape[2]
    for index in range(len(flat)):
        flat[index] = 0
    for game_index in range(len(state)):
        now, horizon = state[game_index].round, state[game_index].horizon
        game_elapsed = now / horizon
        for column in range(len(players)):
            pull = pulls[game_index, np.uintp(players[column])]
            if now <= pull.stop_round and enabled[game_index, column]:
                start = (game_index * len(players) + column) * size
                elapsed = (now - pull.start_round) / horizon if pull.start_round else game_elapsed
                write_last_round(flat, start, layout, pull.arm, pull.reward, pull.collided, pull.draw, elapsed)
    if statistics.shape[2]:
        _write_statistics(state, pulls, players, enabled, observed_rounds, statistics, layout, observations)


@inline
def write_last_round(
    flat: Observation,
    start: int,
    layout: KernelLayout,
    arm: int,
    reward: int,
    collided: bool,
    draw: int,
    elapsed: float,
) -> None:
    """Write the entries before the features into a zeroed observation that begins at `flat[start]`."""
    n_arms, feedback_level, reveal_horizon = layout
    flat[np.uintp(start + arm)] = 1
    flat[np.uintp(start + n_arms + 1)] = reward
    if feedback_level >= 1:
        flat[np.uintp(start + n_arms + 2)] = collided
    if feedback_level >= 2:
        flat[np.uintp(start + n_arms + 3)] = draw
    if reveal_horizon:
        flat[np.uintp(start + n_arms + 2 + feedback_level)] = elapsed


@inline
def count_last_round_entries(layout: KernelLayout) -> int:
    n_arms, feedback_level, reveal_horizon = layout
    return n_arms + 2 + feedback_level + reveal_horizon


@inline
def write_features(
    observation: Observation, layout: KernelLayout, statistics: RecordArray, rounds_played: int, horizon: int
) -> None:
    n_arms, _, reveal_horizon = layout
    compute_features(statistics, rounds_played, horizon * reveal_horizon)
    start = count_last_round_entries(layout)
    for arm in range(n_arms):
        for feature in range(N_FEATURES):
            observation[np.uintp(start + arm * N_FEATURES + feature)] = statistics[arm].features[feature]


@kernel
def _write_statistics(
    state: RecordArray,
    pulls: RecordArray,
    players: IntArray,
    enabled: BoolArray,
    observed_rounds: IntArray,
    statistics: RecordArray,
    layout: KernelLayout,
    observations: Observation,
) -> None:
    for game_index in range(len(state)):
        game = state[game_index]
        for column in range(len(players)):
            pull, own_statistics = pulls[game_index, players[column]], statistics[game_index, column]
            if game.round <= pull.stop_round and enabled[game_index, column]:
                clock = game.round - pull.start_round
                if clock <= 1:
                    reset_arm_statistics(own_statistics)
                if (clock == 1 or game.round != observed_rounds[game_index]) and pull.arm < len(own_statistics):
                    update_arm_statistics(own_statistics[pull.arm], 1, pull.reward, 1 - pull.reward, clock)
                write_features(observations[game_index, column], layout, own_statistics, clock, game.horizon)
        observed_rounds[game_index] = game.round
