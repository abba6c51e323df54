import os
import sys

import pytest

from tests.support.tools import program
from tests.toolchain.support import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("PIP_", "CUDA_", "JUPYTER_")) or name in ("CC", "NVCC_CCBIN", "FORCE_COLOR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    made = Project(tmp_path)
    monkeypatch.chdir(made.folder)
    return made


@pytest.fixture
def cuda_compilers():
    """Skip the test unless this machine has real nvcc and g++."""
    if sys.platform != "linux":
        pytest.skip("only on Linux: a CUDA toolkit with GCC")
    program("nvcc")
    program("g++")
