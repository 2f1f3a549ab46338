"""Annotations for an agent's parameters. The values that a user gives are validated against them."""

import inspect
import math
import types
from annotationlib import Format
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, Union, get_args, get_origin

from mmab_env.support.validation import (
    make_argument_error,
    validate_boolean,
    validate_choice,
    validate_integer,
    validate_real,
)


class Bounds(NamedTuple):
    """The allowed interval of a parameter, as in `Annotated[float, Bounds(0, 2)]`. `strict` excludes its ends."""

    low: float = -math.inf
    high: float = math.inf
    strict: bool = False


#: An integer of at least 0.
Count = Annotated[int, Bounds(0, 10**18)]
#: An integer of at least 1.
PositiveCount = Annotated[int, Bounds(1, 10**18)]
#: A number of at least 0.
NonNegative = Annotated[float, Bounds(0)]
#: A number above 0.
Positive = Annotated[float, Bounds(0, strict=True)]
#: A number from 0 to 1.
Mean = Annotated[float, Bounds(0, 1)]
#: A probability strictly between 0 and 1.
Risk = Annotated[float, Bounds(0, 1, strict=True)]


def get_parameters(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(factory, eval_str=True).parameters)
    except NameError:  # an annotation names something that is imported only for type checkers
        return dict(inspect.signature(factory, annotation_format=Format.FORWARDREF).parameters)


def validate_parameter(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` as the annotated type. An unsupported annotation accepts any value."""
    if isinstance(annotation, TypeAliasType):
        return validate_parameter(name, value, annotation.__value__)
    if get_origin(annotation) is Union:
        options = [option for option in get_args(annotation) if option is not types.NoneType]
        return value if len(options) > 1 or value is None else validate_parameter(name, value, options[0])
    if get_origin(annotation) is Literal:
        return validate_choice(name, value, get_args(annotation))
    bounds = Bounds()
    if get_origin(annotation) is Annotated:
        annotation, *metadata = get_args(annotation)
        bounds = next((item for item in metadata if isinstance(item, Bounds)), bounds)
    if annotation is bool:
        return validate_boolean(name, value)
    if annotation is int:
        return validate_integer(name, value, int(max(bounds.low, -(2**63))), bounds.high)
    if annotation is float:
        value = validate_real(name, value, bounds.low, bounds.high)
        if bounds.strict and value in bounds[:2]:
            upper_limit = f" and below {bounds.high:g}" if bounds.high < math.inf else ""
            raise make_argument_error(name, f"above {bounds.low:g}{upper_limit}", value)
    return value
