"""Environments that a tool keeps outside the project are found without being active."""

import os
import subprocess
import sys

import pytest

from tests.support.environments import write, write_environment
from tests.support.systems import linux_only
from tests.support.tools import program
from torchready.system.python.discovery import find_environment

PIPENV_HOME = ".virtualenvs" if os.name == "nt" else ".local/share/virtualenvs"
PYPROJECT = '[project]\nname = "My.Cats"\nversion = "1"\nrequires-python = ">=3.10"\n'


@pytest.mark.installer
@linux_only("the places of configuration files")
@pytest.mark.parametrize("settings", ["", '[virtualenvs]\npath = "{cache-dir}/mine"\n'])
def test_the_one_that_poetry_made_is_found(tmp_path, settings):
    poetry = program("poetry")
    project, other = (write(tmp_path / name / "pyproject.toml", PYPROJECT).parent for name in ("one", "other"))
    write(project / "poetry.toml", settings)
    environ = {"HOME": str(tmp_path), "PATH": os.defpath}
    subprocess.run([poetry, "env", "use", os.path.realpath(sys.executable)], cwd=project, env=environ, check=True)
    (made,) = tmp_path.glob(".cache/pypoetry/*/*-py3.*")
    assert find_environment(str(project), environ) == str(made)
    assert find_environment(str(other), environ) is None


def test_pipenvs_names_its_project_and_an_active_one_comes_first(tmp_path):
    project = write(tmp_path / "cats/Pipfile", "").parent
    for name, owner in (("a-12345678", tmp_path), ("cats-12345678", project)):
        made = write_environment(tmp_path / PIPENV_HOME / name)
        write(made / ".project", str(owner))
    home = {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    assert find_environment(str(project), home) == made.as_posix()
    active = write_environment(tmp_path / "active")
    assert find_environment(str(project), home | {"VIRTUAL_ENV": str(active)}) == active.as_posix()
