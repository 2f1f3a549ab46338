"""Type aliases for NumPy arrays and records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]
Float32Array = NDArray[np.float32]
Observation = Float32Array

# Kernels read the fields of a structured dtype as attributes, which a type checker cannot follow.
Record = Any
RecordArray = NDArray[Any]
