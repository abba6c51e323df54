import os
import shutil

import pytest

from tests.matrix.indexes import Site
from tests.matrix.support import point_at
from torchready.system.matrix_files import matrix_folder


@pytest.fixture
def site(sandbox, monkeypatch):
    """Both indexes, and an environment in which an update knows no other."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")):
            monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NETRC", os.devnull)
    monkeypatch.setenv("PIP_RETRIES", "0")
    with Site() as site:
        point_at(monkeypatch, site.url)
        yield site


@pytest.fixture
def folder(tmp_path):
    """A copy of shared-matrix."""
    return shutil.copytree(matrix_folder(), tmp_path / "shared-matrix")
