"""The communication task: two players pull arms for `length` rounds, and then each guesses the other's message."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, TypedDict

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from mmab_env.envs.core import LEARNER, EnvCore, Seeds
from mmab_env.game.game_batch import Split, convert_actions
from mmab_env.game.means import PiecewiseMeans, PlayerMeans, Sampler
from mmab_env.game.settings import Settings
from mmab_env.support.array_types import BoolArray, Float32Array, IntArray, Observation
from mmab_env.support.validation import (
    InputError,
    format_suggestion,
    make_argument_error,
    validate_action,
    validate_boolean,
    validate_integer,
    validate_real,
    validate_size,
)

PLAYER_COUNT = 2
MAX_BITS = 60
MAX_LENGTH = 10_000
MAX_REGRET_PRICE = 1e6
PLAYER_SEED_BITS = 63


class CommunicationKeywords(TypedDict, total=False):
    """The settings that all forms of the communication environment accept."""

    means: ArrayLike | Sampler | PlayerMeans | PiecewiseMeans
    bits: int
    length: int
    two_way: bool
    regret_price: float


COMMUNICATION_DEFAULTS: dict[str, Any] = {
    "means": (0.7, 0.5, 0.2),
    "bits": 4,
    "length": 12,
    "two_way": True,
    "regret_price": 0.0,
}


@dataclass(frozen=True)
class CommunicationLayout:
    """The slices of an observation of the communication environment. Every entry is 0 or 1.

    Attributes:
        n_arms: K.
        bits: The size of a message.
        length: The number of rounds before the guess.
        two_way: Whether both players have a message. Otherwise only player 0 has one.

    Example:
        >>> layout = CommunicationLayout(n_arms=3, bits=4, length=12, two_way=True)
        >>> layout.message, layout.size, layout.n_actions
        (slice(2, 6, None), 67, 16)
    """

    n_arms: int
    bits: int
    length: int
    two_way: bool

    @cached_property
    def player(self) -> slice:
        """The player's index, one-hot."""
        return slice(0, PLAYER_COUNT)

    @cached_property
    def message(self) -> slice:
        """The player's own message, least significant bit first."""
        return slice(self.player.stop, self.player.stop + self.bits)

    @cached_property
    def step(self) -> slice:
        """The index of the next step, one-hot. Index `length` is the guess, and after it all entries are 0."""
        return slice(self.message.stop, self.message.stop + self.length + 1)

    @cached_property
    def rewards(self) -> slice:
        """The player's bandit reward in each round so far."""
        return slice(self.step.stop, self.step.stop + self.length)

    @cached_property
    def arms(self) -> slice:
        """The player's arm in each round so far, one-hot. Reshape it to (length, n_arms)."""
        return slice(self.rewards.stop, self.rewards.stop + self.length * self.n_arms)

    @property
    def size(self) -> int:
        """The number of entries in an observation."""
        return self.arms.stop

    @property
    def n_actions(self) -> int:
        """The number of arms or of messages, whichever is larger."""
        return max(self.n_arms, 1 << self.bits)

    def decode_messages(self, observations: Observation) -> IntArray:
        """Return the observers' own messages as integers with shape (...), from observations with shape (..., size)."""
        return observations[..., self.message].astype(np.int64) @ (1 << np.arange(self.bits))


class CommunicationCore(EnvCore):
    """`n_games` exchanges in lockstep. The games' clock counts the guess as a step, so the horizon is `length + 1`.

    Attributes:
        messages: (n_games, 2) each player's message, which is 0 for the receiver of a one-way exchange.
        errors: (n_games, receivers) whether each receiver's latest guess was wrong. It outlasts a restart.
    """

    action = "round"
    column_count = PLAYER_COUNT
    layout: CommunicationLayout  # type: ignore[assignment]

    def __init__(
        self, n_games: int, keywords: CommunicationKeywords, split: Split | None, default_split: Split
    ) -> None:
        for name in keywords.keys() - COMMUNICATION_DEFAULTS.keys():
            suggestion = format_suggestion(name, COMMUNICATION_DEFAULTS)
            raise InputError(
                f"unknown setting {name!r}{suggestion}; the settings are {', '.join(COMMUNICATION_DEFAULTS)}"
            )
        values: dict[str, Any] = {**COMMUNICATION_DEFAULTS, **keywords}
        length = validate_integer("length", values["length"], 1, MAX_LENGTH)
        settings = Settings(means=values["means"], n_players=PLAYER_COUNT, horizon=length + 1)
        layout = CommunicationLayout(
            settings.n_arms,
            validate_integer("bits", values["bits"], 1, MAX_BITS),
            length,
            validate_boolean("two_way", values["two_way"]),
        )
        self.regret_price = validate_real("regret_price", values["regret_price"], 0, MAX_REGRET_PRICE)
        n_games = validate_integer("n_games", n_games, 1)
        validate_size("n_games times 2 times the observation size", n_games * PLAYER_COUNT * layout.size)
        super().__init__(settings, n_games, LEARNER, "own", split, default_split)
        self.layout = layout
        self.messages = np.zeros((n_games, PLAYER_COUNT), np.int64)
        self.errors: BoolArray | None = None
        self._observations = np.zeros((n_games, PLAYER_COUNT, layout.size), np.float32)

    def reset(self, seed: Seeds, options: Mapping[str, Any] | None) -> None:
        options = options or {}
        if misplaced := [name for name in COMMUNICATION_DEFAULTS if name in options]:
            raise InputError(f"options cannot set {', '.join(misplaced)}; build a new environment")
        if not np.all(options.get("reset_mask", True)):
            allowed = "all True, since all exchanges start together"
            raise make_argument_error("options['reset_mask']", allowed, options["reset_mask"])
        super().reset(seed, options)

    def _initialize_games(self, game_indices: IntArray) -> None:
        layout = self.layout
        # The players' seeds are independent of each other and of the arms' draws, and no agent receives them here.
        self.messages = self.games.player_seeds >> (PLAYER_SEED_BITS - layout.bits)
        self.messages[:, 1] *= layout.two_way
        self._observations.fill(0)
        self._observations[..., layout.player] = np.eye(PLAYER_COUNT)
        self._observations[..., layout.message] = self.messages[..., None] >> np.arange(layout.bits) & 1
        self._observations[..., layout.step.start] = 1

    def observe(self) -> Observation:
        return self._observations.copy()

    def step(self, actions: ArrayLike) -> Float32Array:
        layout, step = self.layout, int(self.games.state["round"][0])
        actions = convert_actions(actions, self.messages.shape)
        for game_index, player in np.argwhere(actions.view(np.uint64) >= layout.n_actions)[:1]:
            validate_action(f"actions[{game_index}, {player}]", actions[game_index, player], layout.n_actions)
        self._observations[..., layout.step.start + step] = 0
        if step == layout.length:
            return self._score_guesses(actions % (1 << layout.bits))
        arms = actions % layout.n_arms
        self._observations[..., layout.step.start + step + 1] = 1
        self._observations[..., layout.rewards.start + step] = self.games.step(arms)
        np.put_along_axis(self._observations, layout.arms.start + step * layout.n_arms + arms[..., None], 1, axis=2)
        # A round's regret would reveal its collision, so the price is charged only after the guesses.
        return np.zeros(arms.shape, np.float32)

    def _score_guesses(self, guesses: IntArray) -> Float32Array:
        self.games.state["round"] += 1
        self.errors = (guesses != self.messages[:, ::-1])[:, 0 if self.layout.two_way else 1 :]
        team_rewards = 1 - self.errors.mean(axis=1) - self.regret_price * self.games.state["regret"]
        return np.repeat(team_rewards[:, None], PLAYER_COUNT, axis=1).astype(np.float32)

    @property
    def mask(self) -> BoolArray:
        return self.games.present

    def skip_rounds_without_learners(self, game_indices: IntArray) -> None:
        """Do nothing, since both players are always present."""

    def make_observation_space(self) -> spaces.Space[Any]:
        return spaces.Box(0.0, 1.0, (self.layout.size,), np.float32)

    def make_action_space(self) -> spaces.Space[Any]:
        return spaces.Discrete(self.layout.n_actions)

    def set_horizon(self, horizon: float | range) -> NoReturn:
        raise AttributeError(f"horizon cannot be set to {horizon!r}; build a new environment with another length")

    def require_running(self) -> None:
        self.require_started()
        if self.games.finished[0]:
            raise InputError(f"step() after the guess (length={self.layout.length}); call reset() first")

    def get_state(self) -> Float32Array:
        """Return (n_games, state_size): the means, then both players' observations."""
        blocks = [block.reshape(self.games.n_games, -1) for block in (self.games.current_means, self._observations)]
        return np.concatenate(blocks, axis=1, dtype=np.float32)

    @property
    def state_size(self) -> int:
        return self.games.current_means[0].size + PLAYER_COUNT * self.layout.size


class CommunicationAccessors:
    """What every form of the communication environment exposes to the experimenter. None of it reaches a player."""

    core: Any

    def __setattr__(self, name: str, value: Any) -> None:
        if name in COMMUNICATION_DEFAULTS:
            raise AttributeError(f"{name} cannot be set to {value!r} after construction; build a new environment")
        super().__setattr__(name, value)

    @property
    def layout(self) -> Any:
        """The `CommunicationLayout`, with the slices of an observation."""
        return self.core.layout

    @property
    def messages(self) -> IntArray:
        """(n_games, 2) each player's message in the current exchange. The parallel environment has no first axis."""
        self.core.require_started()
        return self._select_games(self.core.messages.copy())

    @property
    def errors(self) -> BoolArray:
        """(n_games, receivers) which guesses of the latest finished exchange were wrong, indexed like `messages`."""
        if self.core.errors is None:
            raise InputError(
                f"errors needs a finished exchange, which takes length + 1 = {self.layout.length + 1} steps"
            )
        return self._select_games(self.core.errors.copy())

    def _select_games(self, array: Any) -> Any:
        return array
