"""The .npz file of the network's weights."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import ArrayLike

from baselines.learned.network import WEIGHTS
from mmab_env.engine.index_features import INDEX_FEATURES, N_INDEX_FEATURES
from mmab_env.features import FEATURES
from mmab_env.support.array_types import Float32Array, RecordArray
from mmab_env.support.atomic_write import open_atomically
from mmab_env.support.validation import InputError

FORMAT_VERSION = 2
FEATURES_BY_VERSION = {1: FEATURES, 2: FEATURES + INDEX_FEATURES}
SHIPPED_WEIGHTS_PATH = Path(__file__).with_name("weights.npz")


def save_weights(path: str | os.PathLike[str], arrays: Mapping[str, ArrayLike]) -> None:
    """Write a file that `learned:weights=PATH` plays. An existing file is replaced only once the new one is complete.

    Args:
        path: The .npz file to write.
        arrays: The result of `export_weights` for an `ArmNetwork(n_features=32, width=48)`.

    Raises:
        InputError: If an array is missing, has another shape or is not finite.
    """
    fields: dict[str, Any] = _validate_arrays(arrays)
    with open_atomically(Path(path), "wb") as file:
        features = FEATURES_BY_VERSION[FORMAT_VERSION]
        np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, features=features, **fields)


def load_weights(path: str | os.PathLike[str]) -> dict[str, Float32Array]:
    """Read a weights file of any format version.

    Returns:
        The arrays of the current version, which `ArmNetwork.import_weights` accepts.

    Raises:
        InputError: If the file is not a valid weights file.
    """
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
        version, features = arrays["format_version"].item(), tuple(arrays["features"].tolist())
        if version not in FEATURES_BY_VERSION:
            raise InputError(f"format_version={version}; expected one of {list(FEATURES_BY_VERSION)}")
        if features != FEATURES_BY_VERSION[version]:
            raise InputError(f"features={features}; expected {FEATURES_BY_VERSION[version]}")
        if version == 1:
            # Zero weights ignore the index features, and no feature exceeds a limit of 1.
            arrays |= {"embed": np.pad(arrays["embed"], ((0, N_INDEX_FEATURES), (0, 0))), "deficit_limit": np.ones(())}
        return _validate_arrays(arrays)
    except (BadZipFile, KeyError, ValueError) as error:
        cause = f"it has no array {error}" if isinstance(error, KeyError) else error
        raise InputError(f"not a valid weights file: {cause}") from None


def load_weights_record(path: str | os.PathLike[str]) -> RecordArray:
    """Return an array of one WEIGHTS record."""
    return np.array([tuple(load_weights(path).values())], WEIGHTS)


def _validate_arrays(arrays: Mapping[str, ArrayLike]) -> dict[str, Float32Array]:
    weights = {}
    for name in WEIGHTS.fields or ():
        if name not in arrays:
            raise InputError(f"the array {name!r} is missing; received {list(arrays)}")
        array = np.asarray(arrays[name], np.float32)
        if array.shape != WEIGHTS[name].shape or not np.isfinite(array).all():
            raise InputError(
                f"the array {name!r} must be finite and of shape {WEIGHTS[name].shape}; "
                f"received shape {array.shape} with {np.count_nonzero(~np.isfinite(array))} values that are not finite"
            )
        weights[name] = array
    return weights
