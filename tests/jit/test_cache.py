"""The compile cache, in a copy of the package whose only compiled kernels are one line long."""

import shutil

import pytest

from tests.support.subprocesses import ROOT, read_output, run_program, start_program

HEADER = "from mmab_env.jit import kernel\n"
# Each module imports `get_value` in another form.
IMPORT_FORMS = [
    ("from mmab_env.callee import get_value", "get_value"),
    ("from mmab_env.callee import (\n    get_value as alias,\n)", "alias"),
    ("from mmab_env import callee", "callee.get_value"),
    ("from mmab_env import draws, callee as alias", "alias.get_value"),
    ("import mmab_env.callee", "mmab_env.callee.get_value"),
    ("import math, mmab_env.callee as alias", "alias.get_value"),
    ("from mmab_env.exporter import get_value", "get_value"),
]
PROGRAM = """
from importlib import import_module
for index in range({}):
    function = import_module(f"mmab_env.caller_{{index}}").call_kernel
    print(f"value={{function()}},hits={{sum(function.stats.cache_hits.values())}}")
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    package = shutil.copytree(ROOT / "mmab_env", tmp_path / "mmab_env", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "callee.py").write_text(f"{HEADER}@kernel\ndef get_value(): return 1\n")
    (package / "exporter.py").write_text("from mmab_env.callee import get_value\n")
    for index, (statement, name) in enumerate(IMPORT_FORMS):
        source = f"{HEADER}{statement}\n@kernel\ndef call_kernel(): return {name}()\n"
        (package / f"caller_{index}.py").write_text(source)
    return package


def test_concurrent_processes_share_cache_and_edited_dependency_invalidates_it(package):
    count = len(IMPORT_FORMS)
    program = PROGRAM.format(count)
    for process in [start_program(program, package.parent) for _ in range(2)]:
        assert read_output(process).count("value=1") == count
    assert run_program(program, package.parent).split() == ["value=1,hits=1"] * count
    (package / "callee.py").write_text(f"{HEADER}@kernel\ndef get_value(): return 2\n")
    assert run_program(program, package.parent).split() == ["value=2,hits=0"] * count


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 255]) + content[middle + 1 :]


def test_damaged_files_are_recompiled_and_replaced(package):
    corruptions = [
        lambda content: b"",
        lambda content: content[:-40],
        lambda content: bytes(len(content)),
        flip_middle_byte,
    ]
    program = PROGRAM.format(len(corruptions))
    run_program(program, package.parent)
    for index, corrupt in enumerate(corruptions):
        [path] = package.glob(f"__pycache__/caller_{index}.*.nbc")
        path.write_bytes(corrupt(path.read_bytes()))
    for hit_count in 0, 1:
        assert run_program(program, package.parent).split() == [f"value=1,hits={hit_count}"] * len(corruptions)


def test_kernels_compile_without_writable_cache_directory(package):
    """A file at the path of each cache directory blocks even root."""
    path = package / "__pycache__"
    path.write_text("")
    for _ in range(2):
        assert (
            run_program(PROGRAM.format(1), package.parent, HOME=str(path), XDG_CACHE_HOME=str(path)) == "value=1,hits=0"
        )
