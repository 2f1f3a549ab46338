"""Macro-actions, which a protocol yields. Each covers many rounds, and the compiled engine plays them."""

import math
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmab_env.engine.compiled_policy import CompiledPolicy
from mmab_env.engine.outcome import Outcome
from mmab_env.engine.player_state import HOLD, HOP, NO_FLAG, ON_CLEAR, ON_COLLISION, RANDOM, SCRIPT, Phase
from mmab_env.game.schedules import FOREVER
from mmab_env.support.array_types import IntArray, RecordArray
from mmab_env.support.validation import InputError, make_argument_error, validate_integer, validate_size

MAX_RANDOM_ENTRIES = 1 << 24


class Stop(NamedTuple):
    """Termination conditions. A macro-action ends after the first round in which any of them holds.

    A score starts at 0, and ends the macro-action when it reaches `low` or `high`. With log-likelihood ratios for
    `gain` and `loss`, this is Wald's sequential test.

    Args:
        gain: Added to the score for each reward.
        loss: Subtracted from the score for each zero.
        low: The negative lower limit of the score.
        high: The positive upper limit of the score.
        silence: End after this many consecutive zero rewards. 0 disables the condition.
        flag: Set by `FIRST_COLLISION` and `FIRST_CLEAR`.
        on_draws: Score the arm's draw instead of the reward, which needs `feedback = "full"`.
        arms: Score only the pulls of these arms.

    Example:
        >>> hold(0, 1000, until=Stop(silence=20)).until.silence
        20
    """

    gain: float = 0.0
    loss: float = 0.0
    low: float = -math.inf
    high: float = math.inf
    silence: int = 0
    flag: int = NO_FLAG
    on_draws: bool = False
    arms: Sequence[int] | IntArray | None = None


NEVER = Stop()
#: Ends a macro-action at the first reward.
FIRST_REWARD = Stop(gain=1.0, high=1.0)
#: Ends a macro-action at the first collision. It needs collision sensing.
FIRST_COLLISION = Stop(flag=ON_COLLISION)
#: Ends a macro-action at the first round without a collision. It needs collision sensing.
FIRST_CLEAR = Stop(flag=ON_CLEAR)


class MacroAction(NamedTuple):
    """The value of `hold`, `stay`, `hop`, `at_random`, `script` and `follow`."""

    kind: int
    arms: Any
    rounds: int
    phase: Phase
    until: Stop = NEVER
    lengths: Any = 1
    policy: CompiledPolicy | None = None
    state: NDArray[np.uint8] | None = None
    arm_state: RecordArray | None = None


#: The type of a generator that yields macro-actions, receives their outcomes and returns a `Returned`.
type MacroActions[Returned] = Generator[MacroAction, Outcome, Returned]


def hold(arm: int, rounds: int, phase: Phase = Phase.UNLABELLED, until: Stop = NEVER) -> MacroAction:
    """Pull one arm repeatedly.

    Args:
        arm: From 0 to K - 1, or K for the idle action where that is allowed.
        rounds: The length. A macro-action of 0 rounds is skipped.
        phase: The phase to which its regret is attributed.
        until: Conditions that end it early.
    """
    if type(arm) is not int:
        arm = int(arm) if isinstance(arm, np.integer) else validate_integer("arm", arm)
    return MacroAction(HOLD, arm, validate_rounds(rounds), phase, until)


def stay(arm: int, phase: Phase = Phase.EXPLOIT) -> MacroAction:
    """Pull `arm` until the end of the game."""
    return hold(arm, FOREVER, phase)


def hop(arms: ArrayLike, rounds: int, phase: Phase = Phase.UNLABELLED, until: Stop = NEVER) -> MacroAction:
    """Cycle through `arms`, one round each. The other arguments are those of `hold`."""
    return MacroAction(HOP, _convert_integers("arms", arms), validate_rounds(rounds), phase, until)


def at_random(arms: ArrayLike, rounds: int, phase: Phase = Phase.UNLABELLED, until: Stop = NEVER) -> MacroAction:
    """Pull a uniformly random entry of `arms` in each round. The other arguments are those of `hold`."""
    entries = _convert_integers("arms", arms)
    validate_size("len(arms)", len(entries), MAX_RANDOM_ENTRIES)
    return MacroAction(RANDOM, entries, validate_rounds(rounds), phase, until)


def script(
    arms: ArrayLike, lengths: ArrayLike = 1, phase: Phase = Phase.UNLABELLED, until: Stop = NEVER
) -> MacroAction:
    """Pull each entry of `arms` in order, for `lengths` rounds: one number, or one for each entry.

    Example:
        >>> script([2, 0, 2], [5, 1, 5]).rounds
        11
    """
    entries = _convert_integers("arms", arms)
    if isinstance(lengths, int | float | np.number):
        length = validate_rounds(lengths, "lengths")
        kind = HOP if length == 1 else SCRIPT
        return MacroAction(kind, entries, validate_rounds(length * len(entries)), phase, until, length)
    durations = _convert_integers("lengths", lengths)
    if durations.shape != entries.shape or np.count_nonzero(durations < 0):
        raise make_argument_error("lengths", f"{len(entries)} integers of at least 0", lengths)
    return MacroAction(SCRIPT, entries, validate_rounds(int(durations.sum(dtype=float))), phase, until, durations)


def follow(
    rule: CompiledPolicy, rounds: int = FOREVER, phase: Phase = Phase.UNLABELLED, notes: Any = None, **state: Any
) -> MacroAction:
    """Let a compiled policy select the arms.

    Args:
        rule: A function decorated with `rule`.
        rounds: The longest that it runs. It can end earlier with `hand_back`.
        phase: The initial phase, which the policy may change.
        notes: Initial values of its per-arm state, of shape (K,). Zero by default.
        state: Initial values of the fields of its `state`. Zero by default.
    """
    memory = np.zeros(rule.state_dtype.itemsize, np.uint8)
    fields = memory.view(rule.state_dtype)
    for name, value in state.items():
        fields[name] = value
    return MacroAction(HOLD, 0, validate_rounds(rounds), phase, NEVER, 1, rule, memory, notes)


def validate_rounds(rounds: Any, name: str = "rounds") -> int:
    if isinstance(rounds, np.integer):
        rounds = int(rounds)
    if type(rounds) is not int or rounds < 0:
        rounds = FOREVER if rounds == math.inf else validate_integer(name, rounds)
    return min(rounds, FOREVER)


def _convert_integers(name: str, values: ArrayLike) -> IntArray:
    array = np.arange(values.start, values.stop, values.step) if isinstance(values, range) else np.asarray(values)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size):
        raise InputError(f"{name} must be a flat list of integers, not {array.dtype} of shape {array.shape}")
    return array.astype(np.int64)
