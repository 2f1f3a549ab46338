"""Reads and writes a results directory. See docs/reference/results-format.md."""

import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import numpy as np

from mmab_env.bench.input_files import compute_file_digest
from mmab_env.bench.manifest import Manifest, UnsupportedFormatError
from mmab_env.bench.shard import Shard
from mmab_env.support.atomic_write import TEMPORARY_SUFFIX, open_atomically
from mmab_env.support.validation import InputError

SHARD_NAME = re.compile(r"(\w+)\.(\d+)-(\d+)\.npz")
# Release 0.1.0 stored no digest of results.csv, so its header identifies it.
CSV_HEADER_PREFIX = b'"game","agent","partner","role","n_arms","horizon","seed","run",'


class Store:
    """A results directory. Every file is written atomically."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory).expanduser().absolute()
        self.csv_path = self.directory / "results.csv"
        self._manifest_path = self.directory / "bench.json"
        self._backup_path = self.directory / "bench.backup.json"
        self.index_paths = self._manifest_path, self._backup_path, self.csv_path
        self._shard_directory = self.directory / "runs"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other writers. The operating system releases the lock when a process dies."""
        if self.directory.is_file():
            raise InputError(f"out={self.directory} is a file; expected a directory")
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            held_lock = filelock.FileLock(self.directory / ".lock", blocking=False).acquire()
        except filelock.Timeout:
            raise InputError(
                f"another process is writing to {self.directory}; wait, or use another directory"
            ) from None
        with held_lock:
            yield

    def read_manifest(self) -> Manifest:
        try:
            return Manifest.from_json(self._manifest_path.read_bytes())
        except UnsupportedFormatError as error:
            raise InputError(f"{self._manifest_path} has {error}; upgrade mmab-env") from None
        except FileNotFoundError, NotADirectoryError:
            if not self._backup_path.exists():
                raise InputError(
                    f"{self.directory} has no bench.json, so it holds no results of `mmab bench`"
                ) from None
            problem = "is missing"
        except ValueError as error:
            problem = f"is damaged, or was not written by `mmab bench` ({error})"
        raise InputError(f"{self._manifest_path} {problem}. To recover, {self._describe_manifest_recovery()}")

    def _describe_manifest_recovery(self) -> str:
        try:
            Manifest.from_json(self._backup_path.read_bytes())
        except OSError, ValueError, UnsupportedFormatError:
            names = [path.name for path in self.index_paths if path.exists()]
            return f"move {' and '.join(names)} out of the directory; `mmab bench` then plays the runs again"
        return f"copy {self._backup_path} to {self._manifest_path}"

    def read_manifest_for_update(self) -> Manifest | None:
        """Return the manifest, or None for a new directory. Raise if an update would overwrite a file of the user's."""
        manifest = self.read_manifest() if self._manifest_path.exists() or self._backup_path.exists() else None
        if self.csv_path.exists() and not (manifest and self._is_own_csv(manifest)):
            raise InputError(
                f"{self.csv_path} was edited, or was not written by `mmab bench`, and would be overwritten; "
                "rename or delete it, or use another directory"
            )
        if self._shard_directory.is_file():
            raise InputError(f"{self._shard_directory} is a file; rename it, or use another directory")
        return manifest

    def _is_own_csv(self, manifest: Manifest) -> bool:
        if manifest.csv_digests is not None:
            return compute_file_digest(self.csv_path) in manifest.csv_digests
        with self.csv_path.open("rb") as file:
            return CSV_HEADER_PREFIX.startswith(file.read(len(CSV_HEADER_PREFIX)))

    def write_manifest(self, manifest: Manifest) -> None:
        content = manifest.to_json()
        for path in self._manifest_path, self._backup_path:
            with open_atomically(path) as file:
                file.write(content)
        self._shard_directory.mkdir(exist_ok=True)

    def replace_csv(self, manifest: Manifest, write_csv: Callable[[Path], None]) -> None:
        """Replace results.csv. The manifest lists both versions, since the process may die between the two writes."""
        temporary_path = self.csv_path.with_name(f"results.new{TEMPORARY_SUFFIX}")
        try:
            write_csv(temporary_path)
            manifest.csv_digests = [compute_file_digest(path) for path in (temporary_path, self.csv_path)]
            self.write_manifest(manifest)
            temporary_path.replace(self.csv_path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def delete_unfinished_shards(self) -> None:
        for path in self._shard_directory.glob(f"*.npz{TEMPORARY_SUFFIX}"):
            if SHARD_NAME.fullmatch(path.stem):
                path.unlink()

    def list_shards(self) -> defaultdict[str, list[range]]:
        """Return the ranges of stored runs in ascending order, by entry id."""
        shards = defaultdict(list)
        for name in os.listdir(self._shard_directory) if self._shard_directory.is_dir() else []:
            if match := SHARD_NAME.fullmatch(name):
                shards[match[1]].append(range(int(match[2]), int(match[3]) + 1))
        for ranges in shards.values():
            ranges.sort(key=lambda runs: runs.start)
        return shards

    def write_shard(self, entry_id: str, runs: range, shard: Shard) -> None:
        about = np.array(json.dumps({"entry": entry_id} | shard.about).encode())
        with open_atomically(self._get_shard_path(entry_id, runs), "wb") as file:
            np.savez(file, records=shard.records, checkpoints=shard.checkpoints, about=about)

    def read_shards(self, entry_id: str, ranges: list[range]) -> list[Shard]:
        for earlier, later in itertools.pairwise(ranges):
            if later.start < earlier.stop:
                paths = [self._get_shard_path(entry_id, runs) for runs in (earlier, later)]
                raise InputError(f"{paths[0]} and {paths[1]} both hold run {later.start}; delete one of them")
        return [self._read_shard(entry_id, runs) for runs in ranges]

    def _read_shard(self, entry_id: str, runs: range) -> Shard:
        path = self._get_shard_path(entry_id, runs)
        with path.open("rb") as file:
            try:
                arrays = np.load(file, allow_pickle=False)
                shard = Shard(arrays["records"], arrays["checkpoints"], json.loads(arrays["about"].item()))
                if shard.about["entry"] != entry_id or not np.array_equal(shard.records["run"], runs):
                    raise ValueError("its name does not match its content")
            except Exception as error:  # zipfile and NumPy raise many types for damaged archives
                raise InputError(
                    f"{path} is damaged ({error}); delete it, and `mmab bench` plays its runs again"
                ) from None
        return shard

    def _get_shard_path(self, entry_id: str, runs: range) -> Path:
        return self._shard_directory / f"{entry_id}.{runs.start}-{runs.stop - 1}.npz"
