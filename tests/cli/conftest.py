import shlex
import sys

import pytest

from mmab_env.cli.main import main


@pytest.fixture
def run_mmab(monkeypatch, capsys, tmp_path):
    """Run `mmab` in an empty directory, and return its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run_command(line):
        monkeypatch.setattr(sys, "argv", ["mmab", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command
