"""Outside programs that tests drive."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def tool(name):
    """The program's path. Skips the test if it is not installed."""
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH; `. .ci/tools` installs it")


def run_tool(name, *arguments, stdin=None, status=0):
    """Run it from the top of the repository, and expect this exit status."""
    command = [tool(name), *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == status, done.stdout + done.stderr
    return done
