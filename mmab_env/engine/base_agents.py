"""The base classes of agents. Any other object with a method `act(observation)` is an agent too."""

import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, dataclass_transform, get_args

import numpy as np
from numpy.typing import NDArray

from mmab_env.draws import uniform
from mmab_env.engine.macro_actions import MacroActions
from mmab_env.engine.protocol_stepper import ProtocolStepper
from mmab_env.jit import kernel
from mmab_env.support.array_types import BoolArray, FloatArray, IntArray, Observation
from mmab_env.support.validation import InputError, make_argument_error

ActionMode = Literal["round", "hold"]
ACTION_MODES: tuple[ActionMode, ...] = get_args(ActionMode)


@dataclass_transform(kw_only_default=True, eq_default=False)
class DataclassBase:
    """Makes each subclass a dataclass, so that its annotated attributes are its parameters."""

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True, eq=False, init="__init__" not in vars(cls))(cls)


class Agent(DataclassBase, ABC):
    """The members that `Protocol` and `BatchPolicy` share.

    Attributes:
        n_arms: K.
        allow_idle: Whether action K, the idle action, exists.
        seed: The seed of this player in this run.
        feedback: The feedback that the class needs and receives: "reward", "collision" or "full".
        centralized: Whether one instance controls all adjacent players of this class.
        behavior_version: For a built-in agent, incremented whenever equal seeds give other actions.
        without_sensing: The agent that an error suggests when the game gives too little feedback.
        replaces: For a parameter, the prior knowledge that is withheld when the user sets that parameter.
    """

    feedback: ClassVar[str] = "reward"
    centralized: ClassVar[bool] = False
    behavior_version: ClassVar[int] = 1
    without_sensing: ClassVar[str] = "rnd-selfish-klucb"
    replaces: ClassVar[dict[str, tuple[str, ...]]] = {}

    n_arms: int
    allow_idle: bool = False
    seed: int = field(default_factory=lambda: secrets.randbits(63))

    @abstractmethod
    def act(self, observation: Observation) -> int:
        """Return the next action, given the observation of the latest round."""

    @property
    def key(self) -> int:
        """`seed` as a key for `mmab_env.draws`."""
        return self.seed % (1 << 63)


class Protocol(Agent):
    """An agent written as a generator of macro-actions, which the compiled engine plays.

    A subclass defines `play`. Its annotated attributes are its parameters and its prior knowledge. The class
    attributes `feedback`, `centralized` and `replaces` are optional.

    Attributes:
        n_arms: K.
        round: The number of rounds played before the current macro-action.
        in_opening: Set it during the initialization phase, so that results report the games that end there.

    Example:
        >>> from mmab_env import simulate
        >>> from mmab_env.engine import FIRST_REWARD, FOREVER, at_random, stay
        >>> class MusicalChairs(Protocol):
        ...     def play(self):
        ...         outcome = yield at_random(range(self.n_arms), FOREVER, until=FIRST_REWARD)
        ...         yield stay(outcome.arm)
        >>> simulate(MusicalChairs, means=[0.9, 0.8], n_players=2, horizon=1e6).ended_optimal
        array([ True])
    """

    round = 0
    in_opening = False

    @abstractmethod
    def play(self) -> MacroActions[None]:
        """Yield macro-actions until the game ends. Each `yield` evaluates to an `Outcome`."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """This player's private random generator."""
        return np.random.default_rng(self.seed)

    def act(self, observation: Observation) -> int:
        """Return the next action, given the observation of the latest round."""
        return self._stepper.act(observation)

    @cached_property
    def _stepper(self) -> ProtocolStepper:
        return ProtocolStepper(self)


class BatchPolicy(Agent):
    """A stochastic policy, such as a neural network, that serves many players of many games in one call.

    A subclass defines `probabilities`. The engine samples from them with a private stream for each player.

    Attributes:
        n_arms: K.
        observation: "last" or "statistics", or None for the game's setting. With hold actions, None is "statistics".
        action: "round" to decide in every round, or "hold" to decide only when the player's hold has ended.

    Example:
        >>> from mmab_env import simulate
        >>> class WinStay(BatchPolicy):
        ...     def probabilities(self, observations, first):
        ...         last_arm, reward = observations[:, : self.n_arms], observations[:, [self.n_arms + 1]]
        ...         return 0.01 + last_arm * reward
        >>> simulate(WinStay, means=[0.9, 0.5], n_players=2, horizon=100, runs=8).curves.shape
        (8, 30)
    """

    observation: ClassVar[str | None] = None
    action: ClassVar[str] = "round"
    round = 0

    @abstractmethod
    def probabilities(self, observations: Observation, first: BoolArray) -> NDArray[Any]:
        """Map observations to action weights. A row of the result may depend only on the same row of the input.

        With `action = "round"`, a row is the same player in every call, so the policy may keep state for each row.
        With `action = "hold"`, a call has only the players whose hold has ended, so the policy must be stateless.

        Args:
            observations: (n, size) float32.
            first: (n,) whether the row is in the first round of a game.

        Returns:
            (n, K) non-negative weights, or (n, K + 1) with the idle action. They need not sum to 1.
        """

    def act(self, observation: Observation) -> int:
        """Return the next action, given the observation of the latest round."""
        if self.action == "hold":
            raise InputError(f"{type(self).__name__} has action='hold', so it must be built by make_team")
        rounds = np.array([self.round])
        self.round += 1
        return int(sample_actions(self, observation[None], np.array([self.key]), rounds)[0])


def compute_action_weights(policy: BatchPolicy, observations: Observation, first: BoolArray) -> FloatArray:
    weights = np.ascontiguousarray(policy.probabilities(observations, first), np.float64)
    widths = range(policy.n_arms, policy.n_arms + policy.allow_idle + 1)
    if weights.ndim != 2 or len(weights) != len(observations) or weights.shape[1] not in widths:
        raise InputError(
            f"{type(policy).__name__} must return probabilities of shape {len(observations), widths[-1]}, "
            f"not {weights.shape}"
        )
    return weights


def sample_actions(
    policy: BatchPolicy, observations: Observation, keys: IntArray, rounds: IntArray, rows: IntArray | None = None
) -> IntArray:
    """Sample an action for each of `rows` (all by default). `keys` and `rounds` have an entry for every row."""
    weights = compute_action_weights(policy, observations, rounds == 0)
    rows = np.arange(len(weights)) if rows is None else rows
    actions = np.empty(len(rows), np.int64)
    invalid_row = _sample_from_weights(weights, keys, rounds, rows, actions)
    if invalid_row >= 0:
        allowed = "finite and at least 0, with a positive sum"
        error = make_argument_error(
            f"the probabilities of {type(policy).__name__}", allowed, weights[invalid_row].tolist()
        )
        vars(error)["row"] = invalid_row
        raise error
    return actions


@kernel
def _sample_from_weights(
    weights: FloatArray, keys: IntArray, rounds: IntArray, rows: IntArray, actions: IntArray
) -> int:
    """Fill `actions` and return -1, or return the first row whose weights are invalid."""
    for index in range(len(rows)):
        row, total, min_weight = np.uintp(rows[index]), 0.0, 0.0
        for action in range(weights.shape[1]):
            total += weights[row, action]
            min_weight = min(min_weight, weights[row, action])
        if min_weight < 0 or not 0 < total < np.inf:
            return rows[index]
        target = uniform(keys[row], rounds[row]) * total
        # Counting is faster than a search, whose exit would be mispredicted.
        selected_action, cumulative_weight = 0, 0.0
        for action in range(weights.shape[1] - 1):
            cumulative_weight += weights[row, action]
            selected_action += cumulative_weight < target
        actions[index] = selected_action
    return -1
