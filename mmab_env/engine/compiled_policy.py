"""Compiled policies, for agents that decide too often to return to Python each time."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mmab_env.engine.player_state import HOLD, HOP, PLAYER_STATE, TABLE_ENTRY, begin_macro_action
from mmab_env.jit import compile_policy, inline, record
from mmab_env.support.array_types import Record

EMPTY_RECORD = record(unused=int)


class CompiledPolicy:
    """A function decorated with `rule`, which a protocol runs with `yield follow(...)`."""

    def __init__(
        self, function: Callable[..., None], state_dtype: np.dtype[Any], arm_state_dtype: np.dtype[Any]
    ) -> None:
        self.function, self.state_dtype, self.arm_state_dtype = function, state_dtype, arm_state_dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledPolicy, (self.function, self.state_dtype, self.arm_state_dtype)

    @cached_property
    def compiled(self) -> Any:
        return compile_policy(self.function, (PLAYER_STATE, TABLE_ENTRY, self.state_dtype, self.arm_state_dtype))


def rule(
    state: np.dtype[Any] = EMPTY_RECORD, notes: np.dtype[Any] = EMPTY_RECORD
) -> Callable[[Callable[..., None]], CompiledPolicy]:
    """Declare a compiled policy: a function `f(players, counts, state, arm_state)` that numba compiles on first use.

    The engine calls the function whenever its last macro-action has ended. It must call `hold_arm` or `hop_arms` and
    then any `stop_on_...` functions, or else `hand_back`. It cannot allocate arrays. Its arguments are:

    - `players`: the agent's own player, or all players of a centralised agent. Each has `n_arms`, `clock` (rounds
      played), `key` (for `mmab_env.draws`) and a writable `phase`. For the macro-action that has just ended it has
      `arm`, `played` (0 at the first call), `rewards`, `collisions`, `draws`, `collided` and `stopped`.
    - `counts[arm]`: `pulls`, `rewards`, `collisions` and `draws` since the policy started.
    - `state` and `arm_state[arm]`: the policy's own records, which start at zero.

    Args:
        state: The `record` type of `state`.
        notes: The `record` type of `arm_state[arm]`.

    Example:
        >>> @rule(state=record(rounds=int))
        ... def cycle_arms(players, counts, state, arm_state):
        ...     player = players[0]
        ...     hold_arm(player, (player.arm + 1) % player.n_arms, state.rounds)
    """
    return lambda function: CompiledPolicy(function, state, notes)


@inline
def hold_arm(player: Record, arm: int, rounds: int) -> None:
    """In a compiled policy, pull `arm` for up to `rounds` rounds."""
    begin_macro_action(player, HOLD, arm, rounds)


@inline
def hop_arms(player: Record, count: int, rounds: int) -> None:
    """In a compiled policy, cycle for up to `rounds` rounds through `counts[0].arm` to `counts[count - 1].arm`."""
    begin_macro_action(player, HOP, 0, rounds)
    player.n_entries, player.next_entry = count, 0


@inline
def stop_on_score(player: Record, gain: float, loss: float, low: float, high: float, on_draws: bool) -> None:
    """End the macro-action when its score reaches `low` or `high`. The arguments are those of `Stop`."""
    player.scored = True
    player.gain, player.loss, player.low, player.high, player.on_draws = gain, loss, low, high, on_draws


@inline
def stop_on_flag(player: Record, collided: bool) -> None:
    """End the macro-action after the first round whose collision flag equals `collided`."""
    player.stop_flag = collided


@inline
def stop_on_silence(player: Record, rounds: int) -> None:
    """End the macro-action after `rounds` consecutive zero rewards."""
    player.zero_run_timeout = rounds


@inline
def hand_back(player: Record) -> None:
    """End the `follow` macro-action, which returns control to the protocol."""
    player.policy_address = 0
