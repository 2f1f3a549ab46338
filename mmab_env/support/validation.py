"""Validation of user input, done once at the public boundary."""

import difflib
import math
import operator
import reprlib
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from mmab_env.support.array_types import FloatArray

MAX_ARMS = 10_000
MAX_PLAYERS = 10_000
MAX_HORIZON = 10**12
MAX_RUN = 10**15
MAX_ARRAY_SIZE = 2 * 10**8


class InputError(ValueError):
    """Invalid input. The message names the parameter, the value received and what is allowed."""


def make_argument_error(name: str, allowed: str, value: object) -> InputError:
    """Return the error "`name` must be `allowed`, not `value`", with a long value abbreviated."""
    printable = value.tolist() if isinstance(value, np.generic) else value
    return InputError(f"{name} must be {allowed}, not {reprlib.repr(printable)}")


def format_suggestion(unknown_name: str, known_names: Collection[str]) -> str:
    """Return " (did you mean ...?)" with the most similar known name, or "" if none is similar."""
    matches = difflib.get_close_matches(unknown_name.lower(), known_names, n=1)
    return f" (did you mean {matches[0]!r}?)" if matches else ""


def validate_integer(name: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    """Return `value` as an int. A float with an integer value, such as 1e6, is accepted."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and (isinstance(value, Integral) or float(value).is_integer()) and low <= value <= high:
        return int(value)
    limits = f"of at least {low:,}" if high == math.inf else f"from {low:,} to {int(high):,}"
    raise make_argument_error(name, f"an integer {limits}", value)


def validate_action(name: str, value: Any, n_actions: int) -> int:
    """Return one player's action as an int. Like a `Discrete` space, this accepts only integer types."""
    try:
        action = operator.index(value)
    except TypeError:
        action = -1
    if not 0 <= action < n_actions or isinstance(value, bool):
        raise make_argument_error(name, f"an integer from 0 to {n_actions - 1}", value)
    return action


def validate_real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high:
            return number
    limits = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}" * (low > -math.inf)
    raise make_argument_error(name, f"a finite number{limits}", value)


def validate_boolean(name: str, value: Any) -> bool:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise make_argument_error(name, "True or False", value)


def validate_choice[Choice](name: str, value: Any, choices: Collection[Choice]) -> Choice:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise make_argument_error(name, "one of " + ", ".join(map(repr, choices)), value)


def validate_means(means: Any, name: str = "means") -> FloatArray:
    """Return a float copy of a flat list of Bernoulli means."""
    allowed = "a flat list of numbers from 0 to 1, one for each arm"
    if isinstance(means, list | tuple | range) and len(means) > MAX_ARMS:
        raise _make_arm_count_error(name, len(means))
    try:
        values = np.asarray(means)
    except ValueError:
        raise make_argument_error(name, allowed, means) from None
    if values.ndim != 1 or values.dtype.kind not in "fiu":
        raise make_argument_error(name, allowed, means)
    if not 1 <= values.size <= MAX_ARMS:
        raise _make_arm_count_error(name, values.size)
    is_valid = (values >= 0) & (values <= 1)
    if not is_valid.all():
        arm = int(np.argmin(is_valid))
        raise make_argument_error(f"{name}[{arm}]", "a number from 0 to 1", values[arm])
    return values.astype(np.float64)


def _make_arm_count_error(name: str, arm_count: int) -> InputError:
    return InputError(f"{name} must list from 1 to {MAX_ARMS:,} arms, not {arm_count:,}")


def validate_size(description: str, size: int, limit: int = MAX_ARRAY_SIZE) -> None:
    """Reject work whose arrays would not fit in memory, before anything is allocated."""
    if size > limit:
        raise InputError(f"{description} is {size:,}, above the limit of {limit:,}")
