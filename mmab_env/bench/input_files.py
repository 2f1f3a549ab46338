"""Observes which files an agent reads and writes, through Python's audit events."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from mmab_env.support.worker_processes import LIBRARY_DIRECTORIES, OWN_PACKAGES

MISSING = "missing"
SYSTEM_DIRECTORIES = ("/dev/", "/proc/", "/sys/")
OWN_DIRECTORIES = tuple(os.path.join(Path(__file__).parents[2], package, "") for package in OWN_PACKAGES)
COMPILE_CACHE_SUFFIXES = (".nbi", ".nbc")
METADATA_SUFFIXES = ("__pycache__", ".egg-info", ".dist-info")

_active_log: ContextVar[FileLog | None] = ContextVar("active_log", default=None)


@dataclass
class FileLog:
    """The files that were opened. Paths inside the working directory are relative, so that a project can move.

    Attributes:
        ignored_prefixes: Absolute paths that start with one of these are not logged.
        digests: For each file that was read, the digest of its content when it was first opened.
        written: The files that were opened for writing. They are outputs, such as logs, even if they are read too.
    """

    ignored_prefixes: tuple[str, ...] = ()
    digests: dict[str, str] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)

    def add_file(self, path: str | bytes | os.PathLike[str], is_written: bool = False) -> None:
        name = os.path.abspath(os.fsdecode(path))
        if name.endswith(".pyc"):
            with suppress(ValueError):
                name, is_written = source_from_cache(name), False
        # importlib opens each entry of `sys.path`, to test whether it is a zip archive.
        if name.startswith(self.ignored_prefixes) or _is_runtime_file(name) or path in sys.path:
            return
        name = name.removeprefix(os.path.join(os.getcwd(), ""))
        if is_written:
            self.written.add(name)
        elif name not in self.digests:
            self.digests[name] = compute_file_digest(name)

    def merge(self, other: FileLog) -> list[str]:
        """Add the files of `other`, and return the inputs for which it has other content."""
        self.written |= other.written
        return [
            path
            for path, digest in other.digests.items()
            if self.digests.setdefault(path, digest) != digest and path not in self.written
        ]

    def find_changed_inputs(self) -> list[str]:
        return [
            path
            for path, digest in self.digests.items()
            if path not in self.written and compute_file_digest(path) != digest
        ]

    def get_inputs(self, paths: Iterable[str]) -> dict[str, str | None]:
        """Return the digests of `paths` as the manifest stores them."""
        return {path: None if path in self.written else self.digests[path] for path in sorted(paths)}


@contextmanager
def log_file_access(ignored_prefixes: tuple[str, ...]) -> Iterator[FileLog]:
    """Log the files that this thread opens inside the block."""
    _install_audit_hook()
    log = FileLog(ignored_prefixes)
    with _active_log.set(log):
        yield log


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or (log := _active_log.get()) is None:
        return
    if event == "open":
        path, is_written = arguments[0], bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
    else:
        path, is_written = arguments[1], True
    if not isinstance(path, int):
        with _active_log.set(None):  # computing the digest opens the file again
            log.add_file(path, is_written)


def _is_runtime_file(path: str) -> bool:
    """Whether the file belongs to the operating system, a library, our own source code or a cache of compiled code."""
    return (
        path.startswith((*SYSTEM_DIRECTORIES, *LIBRARY_DIRECTORIES))
        or (path.startswith(OWN_DIRECTORIES) and path.endswith((".py", ".pyi")))
        or path.endswith(COMPILE_CACHE_SUFFIXES)
        or os.path.dirname(path).endswith(METADATA_SUFFIXES)
    )


def compute_file_digest(path: str | Path) -> str:
    """Return the SHA-256 of a file, or `MISSING` if `path` is not a readable regular file."""
    with suppress(OSError):
        if os.path.isfile(path):
            status = os.stat(path)
            return _hash_file(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return MISSING


@lru_cache(maxsize=1024)
def _hash_file(path: str | Path, *file_version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
