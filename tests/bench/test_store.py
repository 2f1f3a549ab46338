"""Damage gets a recovery step that works, and no file of the user's is overwritten."""

import csv
import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmab_env import InputError
from mmab_env.bench import load_results, run_suite
from mmab_env.bench.store import Store
from tests.bench.agents import GAME, read_files

# Written by release 0.1.0. Never regenerate it: every later release must open it as it is.
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "results-format-1"
SUITE = GAME | {"runs": 4, "agents": ["random"]}


def test_format_version_1_opens():
    results = load_results(FORMAT_1)
    with (FORMAT_1 / "results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))
    assert len(rows) == 15
    for name in rows[0]:
        assert results.table()[name].tolist() == [row[name] for row in rows]
    assert list(results.table())[: len(rows[0])] == list(rows[0])
    sensing = results["drawn", "sic-mmab"]
    assert (sensing.role, sensing.knows, sensing.settings.n_players) == ("sensing", ("T",), range(2, 4))
    assert sensing.curves.shape == (3, len(sensing.checkpoints))
    assert (sensing.regret_by_cause, sensing.collision_curves) == (None, None)


def test_newer_format_is_rejected(tmp_path):
    (tmp_path / "bench.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match=r"format version 99.* upgrade"):
        load_results(tmp_path)


@pytest.mark.parametrize("write_count", range(8))
def test_full_disk_leaves_a_directory_that_resumes(tmp_path, monkeypatch, write_count):
    successful_writes = iter(range(write_count))

    def sync_file(descriptor):
        if next(successful_writes, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    run_suite(SUITE, tmp_path / "a", runs=1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_file)
        with pytest.raises(OSError, match=r"cannot write .* No space left"):
            run_suite(SUITE, tmp_path / "a", agents="oracle")
    assert not list(tmp_path.rglob("*.unfinished"))
    assert (tmp_path / "a" / "results.csv").exists()
    tables = [run_suite(SUITE, tmp_path / name, agents="oracle").table() for name in "ab"]
    np.testing.assert_equal(*tables)


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: b"", lambda data: data[:300] + data[310:]])
def test_damaged_shard_changes_nothing_and_is_played_again_once_deleted(tmp_path, damage):
    expected = run_suite(SUITE, tmp_path).table()
    shard = next((tmp_path / "runs").glob("*.0-*"))
    shard.write_bytes(damage(shard.read_bytes()))
    before = read_files(tmp_path)
    for read_directory in lambda: load_results(tmp_path).table(), lambda: run_suite(SUITE, tmp_path, runs=6):
        with pytest.raises(InputError, match=f"{shard.name} is damaged .*delete it"):
            read_directory()
    assert read_files(tmp_path) == before
    shard.unlink()
    np.testing.assert_equal(run_suite(SUITE, tmp_path).table(), expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: '{"format_version": 1}',
        lambda text: text.replace('"entries"', '"entrees"'),
        lambda text: text.replace('"runs": 4', '"runs": null'),
        lambda text: text.replace('"game": "', '"game": "x'),
        lambda text: text.replace('"full"', '"fill"'),
    ],
)
def test_damaged_manifest_is_recovered_from_its_backup(tmp_path, damage):
    run_suite(SUITE, tmp_path)
    manifest = tmp_path / "bench.json"
    manifest.write_text(damage(manifest.read_text()))
    for read_directory in lambda: load_results(tmp_path), lambda: run_suite(SUITE, tmp_path, replace=True):
        with pytest.raises(InputError, match=r"bench\.json is damaged.* copy .*bench\.backup\.json"):
            read_directory()
    shutil.copy(tmp_path / "bench.backup.json", manifest)
    assert run_suite(SUITE, tmp_path).played_run_count == 0


def test_damaged_manifest_without_a_backup_is_recomputed(tmp_path):
    directory = shutil.copytree(FORMAT_1, tmp_path / "out")
    (directory / "bench.json").write_bytes(b"\xff\0")
    with pytest.raises(InputError, match=r"move bench\.json and results\.csv out"):
        run_suite(SUITE, directory)
    for name in "bench.json", "results.csv":
        (directory / name).move_into(tmp_path)
    shards = read_files(directory / "runs")
    assert run_suite(SUITE, directory).run_count == 4
    assert shards.items() < read_files(directory / "runs").items()


@pytest.mark.parametrize("has_results", [False, True])
def test_csv_of_the_user_is_not_overwritten(tmp_path, has_results):
    if has_results:
        run_suite(SUITE, tmp_path)
    with (tmp_path / "results.csv").open("a") as file:
        file.write("my notes")
    before = read_files(tmp_path)
    with pytest.raises(InputError, match=r"results\.csv .* would be overwritten"):
        run_suite(SUITE, tmp_path)
    assert read_files(tmp_path) == before


def test_second_writer_is_rejected(tmp_path):
    with Store(tmp_path).lock(), pytest.raises(InputError, match="another process is writing"):
        run_suite(SUITE, tmp_path)
