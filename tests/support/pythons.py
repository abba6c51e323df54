"""Real interpreters other than the running one, and real venvs."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from tests.support.environments import site_packages
from tests.support.tools import skip_for_lack_of


def old_python(version: str) -> str:
    """Return pyenv's Python of this minor version. Skip the test where there is none."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for python in root.glob(f"versions/{version}.*/{'python.exe' if os.name == 'nt' else 'bin/python'}"):
        return str(python)
    raise skip_for_lack_of(f"python{version}")


@cache
def python_up_to(minor: int) -> str:
    """Return the running Python, or else an older one from PATH. Skip the test where there is none."""
    if sys.version_info[:2] <= (3, minor):
        return sys.executable
    question = f"import sys; assert 10 <= sys.version_info[1] <= {minor}; print(sys.executable)"
    for folder in os.get_exec_path():
        python = shutil.which("python3", path=folder)
        if python is None:
            continue
        answer = subprocess.run([python, "-c", question], capture_output=True, text=True)
        if answer.returncode == 0:
            return answer.stdout.strip()
    raise skip_for_lack_of(f"python3.10-3.{minor}")


def make_venv(python: str, root: Path, *, pip: bool = False) -> Path:
    """Create a venv. With `pip`, it can run `python -m pip`, in the version that comes with that Python."""
    subprocess.run([python, "-m", "venv", "--without-pip", root], check=True)
    if pip:
        shutil.copytree(_packages_from_ensurepip(python), site_packages(root), dirs_exist_ok=True)
    return root


@cache
def _packages_from_ensurepip(python: str) -> Path:
    """ensurepip takes seconds, so it runs once for each Python."""
    root = Path(tempfile.mkdtemp(prefix="venv-with-pip-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    subprocess.run([python, "-m", "venv", root], check=True)
    return site_packages(root)
