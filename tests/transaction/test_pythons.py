"""Finding a Python, and making an environment from it."""

import io
import os
import sys

import pytest

from tests.support.environments import write, write_environment
from tests.support.systems import posix_only
from torchready.actions.transaction.pythons import create_venv, installed_pythons
from torchready.model.errors import UserError


@posix_only("POSIX paths")
def test_each_python_is_found_once_and_the_newest_comes_first(tmp_path):
    home = tmp_path / "home"
    write_environment(tmp_path / "usr", python="3.10.12", kind="system", arch="x86")
    write_environment(tmp_path / "venv", python="3.8.1")
    write_environment(home / ".pyenv/versions/3.12.4", python="3.12.4", kind="system")
    write_environment(home / ".pyenv/versions/2.7.18", python="2.7.18", kind="system")
    write(home / ".pyenv/shims/python3", "#!/bin/sh\n")
    write_environment(home / ".local/share/uv/python/cpython-3.13.1", python="3.13.1t", kind="system")
    write_environment(home / "miniconda3/envs/ml", python="3.9.19", kind="conda")
    write(home / ".conda/environments.txt", f"{home}/miniconda3/envs/ml\n{home}/gone\n")
    folders = [tmp_path / "usr/bin", tmp_path / "venv/bin", home / ".pyenv/shims", home / ".pyenv/versions/3.12.4/bin"]

    found = installed_pythons({"HOME": str(home), "PATH": os.pathsep.join(map(str, folders))})

    assert [(each.version, each.bits, os.path.relpath(each.executable, tmp_path)) for each in found] == [
        ((3, 13, 1), 64, "home/.local/share/uv/python/cpython-3.13.1/bin/python3"),
        ((3, 12, 4), 64, "home/.pyenv/versions/3.12.4/bin/python3"),
        ((3, 10, 12), 32, "usr/bin/python3"),
        ((3, 9, 19), 64, "home/miniconda3/envs/ml/bin/python3"),
        ((3, 8, 1), 64, "venv-base/bin/python3"),
    ]
    assert found[0].free_threaded


def test_a_venv_with_pip_is_made_from_a_python_that_was_found(tmp_path):
    found = installed_pythons({"PATH": os.path.dirname(sys.executable)})
    python = next(each for each in found if each.version[:2] == sys.version_info[:2])
    environment = create_venv(python.executable, str(tmp_path / ".venv"), io.StringIO())
    assert (environment.kind, environment.python.version) == ("venv", sys.version_info[:3])
    assert "pip" in environment.packages


def test_a_folder_in_use_is_not_touched(tmp_path):
    kept = write(tmp_path / ".venv/notes.txt", "mine")
    with pytest.raises(UserError, match="already exists"):
        create_venv(sys.executable, str(kept.parent), io.StringIO())
    assert os.listdir(kept.parent) == ["notes.txt"]


@posix_only("shell scripts")
def test_a_failure_leaves_no_half_made_venv(tmp_path):
    python = write_environment(tmp_path / "usr", kind="system") / "bin/python3"
    python.write_text('#!/bin/sh\nmkdir -p "$3/bin"; echo ensurepip is not available; exit 1\n')
    out = io.StringIO()
    with pytest.raises(UserError, match="python3-venv"):
        create_venv(str(python), str(tmp_path / ".venv"), out)
    assert "ensurepip is not available" in out.getvalue()
    assert not (tmp_path / ".venv").exists()
