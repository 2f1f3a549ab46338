"""The decorators that compile kernels, and a call path without type dispatch."""

import pkgutil
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import numba
import numpy as np

from mmab_env.jit.cache import compile_with_cache

# NUMBA_DISABLE_JIT=1 runs kernels as plain Python, for debuggers and coverage.
JIT_DISABLED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
# Kernels allocate nothing, so they can omit reference counting, which costs more than a round does.
KERNEL_OPTIONS = {"error_model": "numpy", "_nrt": False}

_array_types: dict[tuple[Any, ...], Any] = {}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call. It cannot allocate arrays."""
    return cast(Function, _compile_function(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for a function that is small or hot enough to be inlined into its callers."""
    return cast(Function, _compile_function(function, forceinline=True))


def _compile_function(function: Callable[..., Any], **options: Any) -> Any:
    if JIT_DISABLED:
        return interpret_function(function)
    return compile_with_cache(numba.njit, function, **options, **KERNEL_OPTIONS)


def interpret_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run `function` as Python. As in compiled code, NumPy overflow and division by zero give no warning."""

    @wraps(function)
    def call_function(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments, **keywords)

    return call_function


class BoundKernel(partial[Any]):
    """The result of `bind_arguments`. It is pickled by the kernel's name, since machine code cannot be pickled."""

    kernel_name: str
    examples: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _bind_by_name, (self.kernel_name, self.args, self.examples)


def bind_arguments(function: Any, *arguments: Any, examples: tuple[Any, ...] = ()) -> BoundKernel:
    """Fix a kernel's leading arguments, so that calls skip numba's type dispatch of about 0.3 us for each array.

    The remaining arguments of each call must have exactly the types of `examples`. Nothing checks that.
    """
    entry_point = function if JIT_DISABLED else function.compile(tuple(map(_get_numba_type, arguments + examples)))
    bound = BoundKernel(entry_point, *arguments)
    bound.kernel_name, bound.examples = f"{function.__module__}:{function.__name__}", examples
    return bound


def _get_numba_type(value: Any) -> Any:
    """`numba.typeof` with a cache, since it takes a millisecond for a large record."""
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types([_get_numba_type(item) for item in value], type(value))
    if not isinstance(value, np.ndarray):
        return numba.typeof(value)
    key = value.dtype, value.ndim, value.flags.num
    if key not in _array_types:
        _array_types[key] = numba.typeof(value)
    return _array_types[key]


def _bind_by_name(kernel_name: str, arguments: tuple[Any, ...], examples: tuple[Any, ...]) -> BoundKernel:
    return bind_arguments(pkgutil.resolve_name(kernel_name), *arguments, examples=examples)
