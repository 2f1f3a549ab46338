"""Caches the files that agents are built from. Thousands of players may name one, so each version is read once."""

import os
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from mmab_env.support.validation import InputError


def load_cached_file[Content](reader: Callable[[Path], Content], path: str | os.PathLike[str]) -> Content:
    """Return `reader(path)`, which callers share and must not modify. Any failure raises `InputError`."""
    absolute_path = os.path.abspath(os.path.expanduser(path))
    # The benchmark finds an agent's inputs through this event, which a cache hit would not raise.
    sys.audit("open", absolute_path, "r", os.O_RDONLY)
    try:
        status = os.stat(absolute_path)
        return _read_file(reader, absolute_path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except Exception as error:  # a damaged archive or pickle can raise anything
        raise InputError(f"cannot load {str(path)!r}: {error}") from error


@lru_cache(maxsize=16)
def _read_file(reader: Callable[[Path], Any], path: str, *file_version: int) -> Any:
    return reader(Path(path))
