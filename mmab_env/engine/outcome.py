"""The feedback that a protocol receives for a macro-action."""

from typing import Any

import numpy as np

from mmab_env.game.settings import FEEDBACK
from mmab_env.support.array_types import IntArray
from mmab_env.support.validation import InputError


class Outcome:
    """The value of a protocol's `yield`.

    The arrays `pulls`, `rewards`, `collisions` and `draws` hold one total for each entry of the macro-action's
    `arms`, or for each arm after `follow`.

    Attributes:
        rounds: The number of rounds played.
        arm: The arm of the last round.
        stopped: Whether a termination condition ended the macro-action.
        reward: The total reward.
        state: After `follow`, the compiled policy's state.
        notes: After `follow`, its per-arm state.
    """

    __slots__ = ("_feedback_level", "_totals", "arm", "notes", "reward", "rounds", "state", "stopped")

    def __init__(self, rounds: int, arm: int, stopped: bool, reward: int, totals: Any, feedback_level: int) -> None:
        self.rounds, self.arm, self.stopped, self.reward = rounds, arm, stopped, reward
        self._totals, self._feedback_level = totals, feedback_level
        self.state: Any = None
        self.notes: Any = None

    @property
    def pulls(self) -> IntArray:
        """The number of pulls."""
        return self._get_column(0, feedback_level=0)

    @property
    def rewards(self) -> IntArray:
        """The number of rewards."""
        return self._get_column(1, feedback_level=0)

    @property
    def collisions(self) -> IntArray:
        """The number of collisions. The agent must declare `feedback = "collision"` or `"full"`."""
        return self._get_column(2, feedback_level=1)

    @property
    def draws(self) -> IntArray:
        """The number of draws of 1, collided or not. The agent must declare `feedback = "full"`."""
        return self._get_column(3, feedback_level=2)

    def _get_column(self, column: int, feedback_level: int) -> IntArray:
        if self._feedback_level < feedback_level:
            raise InputError(
                f"to read this total the agent must declare feedback = {FEEDBACK[feedback_level]!r}, "
                f"not {FEEDBACK[self._feedback_level]!r}"
            )
        return np.asarray(self._totals)[:, column]
