"""Arrays and functions that kernels reach by address.

A player's state refers to its macro-action and its compiled policy by address. One cached event loop can then run
any policy, and a call from Python passes a single array. The player's driver keeps the memory alive.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from mmab_env.jit.cache import compile_with_cache
from mmab_env.jit.decorators import JIT_DISABLED, KERNEL_OPTIONS, interpret_function
from mmab_env.jit.records import enable_attribute_access
from mmab_env.support.array_types import RecordArray

intrinsic: Any = extending.intrinsic
BYTE_ARRAY = types.Array(types.uint8, 1, "C")


def compile_policy(function: Callable[..., None], dtypes: tuple[np.dtype[Any], ...]) -> Any:
    """Compile `function(players, counts, state, arm_state)`, whose arguments have `dtypes`, for `call_policy`.

    The result has an `address`, which is valid while the result is alive.
    """
    if JIT_DISABLED:
        return InterpretedPolicy(interpret_function(function), dtypes)
    players, counts, state, arm_state = map(numba.from_dtype, dtypes)
    signature = numba.void(players[::1], counts[::1], state, arm_state[::1])
    return compile_with_cache(partial(numba.cfunc, signature), function, **KERNEL_OPTIONS)


def _build_array(context: Any, builder: Any, array_type: Any, address: Any, length: Any, itemsize: Any) -> Any:
    array = context.make_array(array_type)(context, builder)
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data=data, shape=[length], strides=[itemsize], itemsize=itemsize, meminfo=None)
    return array._getvalue()


def _define_array_at(_: Any, address: Any, length: Any, dtype: Any) -> Any:
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        itemsize = context.get_constant(types.intp, dtype.dtype.size)
        return _build_array(context, builder, array_type, values[0], values[1], itemsize)

    return array_type(types.intp, types.intp, dtype), generate_code


def _define_call_policy(
    _: Any, policy: Any, players: Any, counts: Any, state: Any, arm_state: Any, arm_state_size: Any
) -> Any:
    """Only the policy knows the types of `state` and `arm_state`.

    A record is passed as a pointer and every flat array as the same structure, so bytes can represent them.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        n_arms = context.make_array(counts)(context, builder, values[2]).nitems
        arguments = [
            values[1],
            values[2],
            builder.inttoptr(values[3], cgutils.voidptr_t),
            _build_array(context, builder, BYTE_ARRAY, values[4], n_arms, values[5]),
        ]
        function_type = ir.FunctionType(context.get_value_type(types.none), [value.type for value in arguments])
        builder.call(builder.inttoptr(values[0], function_type.as_pointer()), arguments)
        return context.get_dummy_value()

    return types.none(types.intp, players, counts, types.intp, types.intp, types.intp), generate_code


class InterpretedPolicy(NamedTuple):
    function: Callable[..., None]
    dtypes: tuple[np.dtype[Any], ...]

    @property
    def address(self) -> int:
        return id(self)


def _interpret_array_at(address: int, length: int, dtype: np.dtype[Any]) -> RecordArray:
    memory = (ctypes.c_char * int(length * dtype.itemsize)).from_address(int(address))
    return np.frombuffer(memory, enable_attribute_access(dtype))


def _interpret_call_policy(
    policy: int, players: RecordArray, counts: RecordArray, state: int, arm_state: int, arm_state_size: int
) -> None:
    function, dtypes = ctypes.cast(int(policy), ctypes.py_object).value
    function(players, counts, array_at(state, 1, dtypes[2])[0], array_at(arm_state, len(counts), dtypes[3]))


# array_at(address, length, dtype) returns a view of existing memory.
array_at: Any = _interpret_array_at if JIT_DISABLED else intrinsic(_define_array_at)
# call_policy(policy, players, counts, state, arm_state, arm_state_size) takes addresses for `policy` and both states.
call_policy: Any = _interpret_call_policy if JIT_DISABLED else intrinsic(_define_call_policy)
