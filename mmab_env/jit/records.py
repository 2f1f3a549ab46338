"""Structured dtypes whose fields kernels read as attributes, with or without compilation."""

from typing import Any

import numpy as np

from mmab_env.jit.decorators import JIT_DISABLED


def record(**fields: Any) -> np.dtype[np.void]:
    """Return a structured dtype for the state of a compiled policy.

    Args:
        fields: The type of each field: `int`, `float`, `bool`, a NumPy type, or `(type, shape)` for an array.

    Example:
        >>> record(pulls=int, mean=float).names
        ('pulls', 'mean')
    """
    return enable_attribute_access(np.dtype(list(fields.items()), align=True))


def enable_attribute_access(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype((InterpretedRecord, dtype)) if JIT_DISABLED else dtype


class InterpretedRecord(np.void):  # type: ignore[misc]
    """Unlike `np.record`, this lets a field such as `round` or `mean` take precedence over a NumPy method."""

    def __getattribute__(self, name: str) -> Any:
        return self[name] if name in super().__getattribute__("dtype").fields else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value
