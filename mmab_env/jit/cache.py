"""A disk cache of compiled code that never serves stale or damaged entries."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core.caching import IndexDataCacheFile

from mmab_env.support.worker_processes import OWN_PACKAGES

SOURCE_ROOT = Path(__file__).parents[2]
IMPORT_STATEMENT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def compile_with_cache(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """Apply a numba decorator. Only this project's functions are cached, as only their dependencies are known."""
    if function.__module__.partition(".")[0] in OWN_PACKAGES:
        # numba tracks only the defining file, and names its cache files after `__qualname__`.
        function.__qualname__ = f"{function.__name__}_{compute_source_digest(function.__module__)}"
        with suppress(RuntimeError):  # no cache directory is writable
            compiled = compiler(cache=True, **options)(function)
            compiled._cache._cache_file.__class__ = PerSignatureCacheFile
            return compiled
    return compiler(**options)(function)


class PerSignatureCacheFile(IndexDataCacheFile):
    """Names each file after its signature. With numba's shared index, concurrent processes can swap two entries."""

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only a later compilation
            self._save_data(self._get_file_name(key), data)

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a missing or damaged file is a cache miss, and unpickling can raise anything
            return self._load_data(self._get_file_name(key))
        return None

    def _save_data(self, name: str, data: Any) -> None:
        payload = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            # pickle ignores trailing bytes.
            file.write(payload + hashlib.sha256(payload).digest())

    def _load_data(self, name: str) -> Any:
        """LLVM aborts the process on damaged machine code, so the checksum comes first."""
        content, digest_size = Path(self._data_path(name)).read_bytes(), hashlib.sha256().digest_size
        is_intact = hashlib.sha256(content[:-digest_size]).digest() == content[-digest_size:]
        return super()._load_data(name) if is_intact else None

    def _get_file_name(self, key: Any) -> str:
        return self._data_name(int(hashlib.sha256(repr(key).encode()).hexdigest()[:15], 16))


def compute_source_digest(module: str) -> str:
    """Hash the source of `module` and of the project's modules that it imports at top level, transitively."""
    paths = list(_find_source(module))
    digest = hashlib.sha256(repr((numba.__version__, get_host_cpu_name(), numba.config.BOUNDSCHECK)).encode())  # type: ignore[attr-defined]
    for path in paths:
        source_hash, imported_paths = _scan_source(path, path.stat().st_mtime_ns)
        digest.update(source_hash)
        paths += [imported for imported in imported_paths if imported not in paths]
    return digest.hexdigest()[:12]


@cache
def _scan_source(path: Path, modification_time: int) -> tuple[bytes, list[Path]]:
    """The hash of a file, and the files that it imports. `modification_time` invalidates the memo after an edit."""
    source, modules = path.read_text(encoding="utf-8"), set[str]()
    for package, imported in IMPORT_STATEMENT.findall(source):
        names = re.findall(r"[\w.]+", imported)
        modules.update([package, *(f"{package}.{name}" for name in names)] if package else names)
    # The root package only lists lazy exports.
    paths = [path for module in sorted(modules - {"mmab_env"}) for path in _find_source(module)]
    return hashlib.sha256(source.encode()).digest(), paths


@cache
def _find_source(module: str) -> tuple[Path, ...]:
    """The file of one of the project's modules, or nothing for any other name."""
    parts = module.split(".")
    if parts[0] not in OWN_PACKAGES or not all(parts):
        return ()
    stem = SOURCE_ROOT.joinpath(*parts)
    return tuple(path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path.is_file())
