"""Compilation with numba. No other package uses numba's internals."""

from mmab_env.jit.decorators import BoundKernel, bind_arguments, inline, kernel
from mmab_env.jit.pointers import array_at, call_policy, compile_policy
from mmab_env.jit.records import record

__all__ = ["BoundKernel", "array_at", "bind_arguments", "call_policy", "compile_policy", "inline", "kernel", "record"]
