"""Hashes an agent as it is in memory: its parameters, its code and the values that the code refers to.

A fingerprint decides only how many stored runs are replayed: a sample if it is unchanged, and otherwise all of them.
A change that does not affect behavior therefore costs time, and never invalidates results.
"""

import dis
import hashlib
import inspect
import itertools
import os
import random
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from mmab_env.agents.agent_spec import AgentSpec, AgentSpecLike
from mmab_env.agents.population import Population
from mmab_env.agents.sb3_checkpoint import capture_checkpoint
from mmab_env.agents.sb3_loader import is_sb3_model
from mmab_env.bench.schema import compute_digest
from mmab_env.bench.worker import get_library_version
from mmab_env.support.worker_processes import OWN_PACKAGES, is_user_module

ENVIRONMENT_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]*")
# Objects that change with use, or that differ between any two processes.
VOLATILE_TYPES = (np.random.Generator, np.random.RandomState, random.Random, type(os.environ))


class Fingerprint(NamedTuple):
    """The identity of a team.

    Attributes:
        digest: The hash, or "" if the team holds an object that cannot be serialized.
        behavior_version: The sum of the members' versions if all of them are built in, and otherwise None.
        environment: The environment variables that its code names, with None for those that are not set.
        modules: The user's loaded modules that it imports inside a function, which a worker would read from disk.
        named_files: The files that its parameters name. Native code opens files without an audit event.
    """

    digest: str
    behavior_version: int | None
    environment: dict[str, str | None]
    modules: dict[str, ModuleType]
    named_files: list[str]


def compute_fingerprint(members: Sequence[AgentSpecLike | Population]) -> Fingerprint:
    populations = [member if isinstance(member, Population) else Population([member]) for member in members]
    specs = [AgentSpec(agent) for population in populations for agent in population.agents]
    probabilities = [population.probabilities for population in populations]
    factories: list[Any] = [spec.factory for spec in specs]
    # A user's subclass inherits `behavior_version`, which says nothing about the subclass.
    is_built_in = all(inspect.isclass(factory) and get_package(factory) == "baselines" for factory in factories)
    behavior_version = sum(factory.behavior_version for factory in factories) if is_built_in else None
    values = [value for spec in specs for value in spec.parameters.values()]
    paths = [os.path.expanduser(value) for value in values if isinstance(value, str | os.PathLike)]

    serializer = ObjectSerializer({get_package(factory) for factory in factories} - {*OWN_PACKAGES})
    try:
        content = serializer.serialize([(spec.factory, spec.parameters) for spec in specs])
    except Exception:  # `__reduce_ex__` of a user's object can raise anything
        content = None
    environment = serializer.get_environment()
    # Other agents may call any part of the package, so no version of a single class covers them.
    version = behavior_version or get_library_version("mmab-env")
    digest = "" if content is None else compute_digest([content, probabilities, environment, version])
    return Fingerprint(
        digest, behavior_version, environment, serializer.imported_modules, list(filter(os.path.isfile, paths))
    )


def get_package(value: Any) -> str:
    """Return the name of the top-level package that defines a class or function."""
    return str(getattr(value, "__module__", "")).partition(".")[0]


class ObjectSerializer:
    """Converts objects to JSON data that is equal across processes, which a pickle is not.

    The user's classes, functions and modules are serialized by value, and those of libraries by name.
    """

    def __init__(self, agent_packages: set[str]) -> None:
        self._user_packages = {"__main__", *agent_packages}
        self._memo: dict[int, tuple[int, Any]] = {}
        self._strings: set[str] = set()
        self._code_names: set[str] = set()
        self.imported_modules: dict[str, ModuleType] = {}

    def get_environment(self) -> dict[str, str | None]:
        """Return the environment variables that the serialized code may read. No audit event reports such a read."""
        if self._code_names.isdisjoint({"environ", "getenv"}):
            return {}
        names = set(filter(ENVIRONMENT_VARIABLE_NAME.fullmatch, self._strings)) | (self._strings & set(os.environ))
        return {name: os.environ.get(name) for name in names}

    def serialize(self, value: Any) -> Any:
        if isinstance(value, str):
            self._strings.add(value)
        if isinstance(value, str | bool | int | float | complex | bytes | range | np.generic | np.dtype | None):
            return repr(value)
        if isinstance(value, tuple):
            return [self.serialize(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(compute_digest(self.serialize(item)) for item in value)
        if id(value) in self._memo:
            return self._memo[id(value)][0]
        self._memo[id(value)] = len(self._memo), value  # the reference keeps the id from being reused
        return self.serialize(self._reduce(value))

    def _reduce(self, value: Any) -> Any:
        """Return the parts of `value` that determine its behavior."""
        if type(value) in (list, dict, MappingProxyType):
            return tuple(value.items() if isinstance(value, Mapping) else value)
        if isinstance(value, VOLATILE_TYPES):
            return type(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, ModuleType):
            return _list_members(value) if self._is_user_code(value.__name__) else value.__name__
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, property | cached_property):
            return value.fget if isinstance(value, property) else value.func
        if inspect.ismethod(value):
            return value.__self__, value.__func__
        if inspect.isclass(value) or inspect.isfunction(value):
            is_closure = "<locals>" in value.__qualname__ and inspect.isfunction(value)
            if not (is_closure or self._is_user_code(value.__module__)):
                return get_package(value), value.__qualname__
            if inspect.isclass(value):
                return value.__name__, value.__bases__, _list_members(value)
            return self._reduce_function(value)
        if is_sb3_model(value):  # its environment, buffers and optimizer have no effect on play
            checkpoint = capture_checkpoint(value)
            return checkpoint.policy, checkpoint.exploration_rate, checkpoint.frames, checkpoint.normalizer
        if hasattr(value, "__wrapped__"):  # a compiled or cached function
            return value.__wrapped__
        if hasattr(value, "detach") and hasattr(value, "numpy"):  # the pickle of a tensor holds its address
            return value.detach().cpu().numpy()
        try:
            parts = value.__reduce_ex__(4)
        except TypeError:  # a lock or an open file
            return type(value)
        return parts if isinstance(parts, str) else [list(p) if isinstance(p, Iterator) else p for p in parts]

    def _is_user_code(self, module_name: str | None) -> bool:
        module = sys.modules.get(module_name or "")
        return module is None or is_user_module(module) or str(module_name).partition(".")[0] in self._user_packages

    def _reduce_function(self, function: FunctionType) -> Any:
        variables = function.__closure__, function.__defaults__, function.__kwdefaults__
        state = [cell.cell_contents for cell in variables[0] or ()], *variables[1:]
        if not self._is_user_code(function.__globals__.get("__name__")):
            return function.__qualname__, state
        operations = []
        for name, operand in _list_instructions(function.__code__):
            if name in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "IMPORT_FROM"):
                self._code_names.add(operand)
            if name in ("LOAD_GLOBAL", "LOAD_NAME"):
                operations.append(function.__globals__.get(operand))
            elif name == "IMPORT_NAME" and operand in sys.modules and is_user_module(sys.modules[operand]):
                operations.append(sys.modules[operand])
                parents = itertools.accumulate(operand.split("."), "{}.{}".format)
                self.imported_modules |= {parent: sys.modules[parent] for parent in parents}
            operations.append((name, operand) if name == "LOAD_CONST" else f"{name} {operand}")
        return operations, state


def _list_members(namespace: type | ModuleType) -> list[tuple[str, Any]]:
    """List the attributes of a class or module, apart from Python's own metadata."""
    return [
        (name, value)
        for name, value in vars(namespace).items()
        if not (name.startswith(("__", "_abc_")) or inspect.ismemberdescriptor(value))
        or (inspect.isfunction(value) and not name.startswith("__annotate"))
    ]


def _list_instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    yield "ARGUMENTS", code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _list_instructions(instruction.argval)
        elif instruction.opname == "LOAD_CONST" or isinstance(instruction.argval, str | int):
            yield instruction.opname, instruction.argval
        else:
            yield instruction.opname, instruction.arg
