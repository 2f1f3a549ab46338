"""Finds agents by name, through the entry-point group `mmab.agents`, by `module:attribute` or by a model's path."""

import ast
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from mmab_env.agents.sb3_loader import load_model
from mmab_env.support.validation import InputError, format_suggestion

# Commas separate parameters, except inside a value such as a list.
PARAMETER_SEPARATOR = re.compile(r",(?=\s*\w+\s*=)")
MODEL_FILE = re.compile(r"(?P<path>(?:(?!:\s*\w+\s*=).)+\.zip)(?::(?P<parameters>.*))?")


@cache
def _get_entry_points() -> dict[str, str]:
    return {entry.name: entry.value for entry in entry_points(group="mmab.agents")}


def agent_names() -> list[str]:
    """Return the sorted names of all installed agents.

    Example:
        >>> "coded-mmab" in agent_names()
        True
    """
    return sorted(_get_entry_points())


def parse_agent(text: str) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Return the factory and parameters of `name`, `module:attribute` or `model.zip`, then `:key=value,...`."""
    if model := MODEL_FILE.fullmatch(text.strip()):
        return load_model, {"path": model["path"], **_parse_parameters(text, model["parameters"] or "")}
    name, _, rest = (part.strip() for part in text.partition(":"))
    attribute, _, parameter_text = rest.partition(":")
    if name in _get_entry_points() and not (attribute.isidentifier() and name in sys.modules):
        return _load_registered(name), _parse_parameters(text, rest)
    if attribute and "=" not in attribute:
        try:
            return pkgutil.resolve_name(f"{name}:{attribute}"), _parse_parameters(text, parameter_text)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"cannot load the agent {text!r} as module:attribute: {error}") from error
    suggestion = format_suggestion(name, agent_names())
    raise InputError(
        f"unknown agent {name!r}{suggestion}; give module:attribute, model.zip or one of {', '.join(agent_names())}"
    )


def _load_registered(name: str) -> Any:
    target = _get_entry_points()[name]
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError) as error:
        package = re.split("[.:]", target)[0]
        module = sys.modules.get(package)
        location = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), "nowhere")
        raise InputError(
            f"cannot load the agent {name!r} from {target}: {error}. Python imported {package!r} from {location}. "
            f"If that is your own code, it shadows the installed package {package!r}: rename it"
        ) from error


def _parse_parameters(text: str, parameter_text: str) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for item in PARAMETER_SEPARATOR.split(parameter_text.strip().rstrip(",")) if parameter_text.strip() else []:
        key, equals, value = (part.strip() for part in item.partition("="))
        if not (key.isidentifier() and equals and value):
            raise InputError(f"in the agent {text!r}, write each parameter as key=value, not {item!r}")
        if key in parameters:
            raise InputError(f"in the agent {text!r}, {key} is given twice")
        try:
            parameters[key] = ast.literal_eval(value.title() if value in ("true", "false", "none") else value)
        except ValueError, SyntaxError:
            parameters[key] = value
    return parameters
