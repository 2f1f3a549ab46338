import errno

import pytest

from mmab_env import InputError
from mmab_env.support.atomic_write import open_atomically
from mmab_env.support.file_cache import load_cached_file


def test_failed_atomic_write_keeps_previous_content(tmp_path):
    def write_until_disk_is_full():
        with open_atomically(path) as file:
            file.write("second")
            raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "data.txt"
    with open_atomically(path) as file:
        file.write("first")
    with pytest.raises(OSError, match=r"data\.txt: No space left"):
        write_until_disk_is_full()
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"data.txt": "first"}


def test_file_cache_reads_each_version_and_directory_once(tmp_path, monkeypatch):
    contents = []

    def read_text(path):
        contents.append(path.read_text())
        return contents[-1]

    for directory, text in ("a", "1"), ("b", "2"), ("b", "33"):
        (tmp_path / directory).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / directory)
        (tmp_path / directory / "data").write_text(text)
        assert [load_cached_file(read_text, "data") for _ in range(2)] == [text, text]
    assert contents == ["1", "2", "33"]
    with pytest.raises(InputError, match="cannot load 'missing'"):
        load_cached_file(read_text, "missing")
