"""Real interpreters other than the running one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def old_python(version: str) -> str:
    """pyenv's Python of this minor version. Skips the test where there is none."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for python in root.glob(f"versions/{version}.*/{'python.exe' if os.name == 'nt' else 'bin/python'}"):
        return str(python)
    pytest.skip(f"pyenv has no Python {version}")


def python_up_to(minor: int) -> str:
    """The running Python, or else an older one from PATH. Skips the test where there is none."""
    if sys.version_info <= (3, minor, 999):
        return sys.executable
    for folder in os.get_exec_path():
        python = shutil.which("python3", path=folder)
        asks = f"import sys; assert 10 <= sys.version_info[1] <= {minor}; print(sys.executable)"
        if python and (done := subprocess.run([python, "-c", asks], capture_output=True, text=True)).returncode == 0:
            return done.stdout.strip()
    assert not os.environ.get("CI"), f"PATH must have a Python from 3.10 to 3.{minor}"
    pytest.skip(f"PATH has no Python from 3.10 to 3.{minor}")


def make_venv(python: str, root: Path, *, pip: bool = False) -> Path:
    subprocess.run([python, "-m", "venv", *([] if pip else ["--without-pip"]), root], check=True)
    return root
