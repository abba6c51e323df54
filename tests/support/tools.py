"""Outside tools that some tests need. Asking for one that is missing skips the test, and the summary names it."""

import os
import shutil
import subprocess
import sys

import pytest

MISSING = "not installed: "
_VARIABLES = {"poetry": "TORCHREADY_TEST_POETRY", "nvim": "TORCHREADY_TEST_NEOVIM"}


def skip_for_lack_of(tool: str) -> BaseException:
    return pytest.skip.Exception(MISSING + tool)


def program(name: str) -> str:
    """Return the path of a program, from its variable if it has one, or else from PATH."""
    if name in _VARIABLES and os.environ.get(_VARIABLES[name]):
        return os.environ[_VARIABLES[name]]
    path = shutil.which(name)
    if path is None or _is_apples_stub(path):
        raise skip_for_lack_of(name)
    return path


def _is_apples_stub(path: str) -> bool:
    """Without the developer tools, macOS has a git that only offers to install them."""
    if sys.platform != "darwin" or path != "/usr/bin/git":
        return False
    return subprocess.run(["xcode-select", "--print-path"], capture_output=True).returncode != 0
