import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def make_venv(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / ".python-version").write_text("{}.{}\n".format(*sys.version_info))

    def run_make(python):
        command = ["make", ".venv/pyvenv.cfg", "VENV=.venv", f"PYTHON={python}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run_make


def test_wrong_interpreter_gets_installation_advice_and_deletes_nothing(make_venv, tmp_path):
    (tmp_path / ".python-version").write_text("3.1\n")
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/pyvenv.cfg").touch()
    process = make_venv(sys.executable)
    assert process.returncode != 0
    assert process.stderr.startswith("Python 3.1 is required: run 'uv python install 3.1'")
    assert (tmp_path / ".venv/pyvenv.cfg").exists()


def test_stale_environment_is_recreated_once(make_venv, tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/pyvenv.cfg").write_text("version = 3.11.2\n")
    stamp = tmp_path / ".venv/.installed"
    stamp.touch()
    assert make_venv(sys.executable).returncode == 0
    assert not stamp.exists()
    stamp.touch()
    assert make_venv("missing-python").returncode == 0
    assert stamp.exists()
