"""Shows the keywords behind `**settings: Unpack[...]` to `help()` and to the API reference."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_type_hints


def expand_keywords[Function: Callable[..., Any]](defaults: Mapping[str, Any]) -> Callable[[Function], Function]:
    """List each key of the function's unpacked `TypedDict` in its signature, with its value from `defaults`."""

    def set_signature(function: Function) -> Function:
        signature = inspect.signature(function)
        *parameters, unpacked = signature.parameters.values()
        parameters += [
            inspect.Parameter(name, unpacked.KEYWORD_ONLY, default=defaults.get(name, unpacked.empty), annotation=hint)
            for name, hint in get_type_hints(get_args(unpacked.annotation)[0]).items()
        ]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return function

    return set_signature
