"""Runs Python programs in new processes, against this checkout."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def start_program(code, directory, **environment):
    """Packages in `directory` take precedence over those of the checkout."""
    (directory / "program.py").write_text(code)
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-B", "program.py"], cwd=directory, env=environment, **pipes)


def read_output(process):
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout.strip()


def run_program(code, directory, **environment):
    return read_output(start_program(code, directory, **environment))
