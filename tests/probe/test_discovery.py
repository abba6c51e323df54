import os
import sys
from pathlib import Path

import pytest

from tests.support.environments import install, site_packages, write, write_environment
from torchready.model.machine import Python
from torchready.system.python.discovery import find_environment, python_on_path, python_version_file


@pytest.fixture
def project(tmp_path: Path) -> Path:
    (tmp_path / "project/.git").mkdir(parents=True)
    return tmp_path / "project"


def find(folder: Path, **environ: object) -> str | None:
    return find_environment(str(folder), {name: str(value) for name, value in environ.items()})


def on_path(*folders: object, **environ: str) -> tuple[int, ...] | None:
    python = python_on_path({"PATH": os.pathsep.join(map(str, folders)), **environ})
    assert python is None or python.assumed_from == "PATH"
    return python and python.version


def installation(root: Path, python: str = "3.12.4") -> Path:
    return write_environment(root, python=python, kind="system") / "bin"


def test_the_projects_own_comes_before_the_active_ones(tmp_path, project):
    conda, active = write_environment(tmp_path / "conda", kind="conda"), write_environment(tmp_path / "active")
    write(project / ".env", "SECRET=1")
    (project / "env").mkdir()
    assert find(project, VIRTUAL_ENV=tmp_path / "deleted") is None
    assert find(project, CONDA_PREFIX=conda) == conda.as_posix()
    assert find(project, CONDA_PREFIX=conda, VIRTUAL_ENV=active) == active.as_posix()
    for name in ("venv", ".venv", "chosen"):
        own = write_environment(project / name)
        assert find(project, VIRTUAL_ENV=active, UV_PROJECT_ENVIRONMENT="chosen") == own.as_posix()


def test_parents_are_searched_only_within_a_repository(tmp_path, project):
    write_environment(tmp_path / ".venv")
    assert find(project / "src") is None
    own = write_environment(project / ".venv")
    assert find(project / "src") == own.as_posix()


def test_a_shared_python_counts_only_with_torch_in_it(tmp_path, project):
    base = write_environment(tmp_path / "miniconda", kind="conda")
    (base / "condabin").mkdir()
    assert find(project, CONDA_PREFIX=base, PATH=base / "bin") is None
    install(site_packages(base), "torch", "2.5.1")
    assert find(project, CONDA_PREFIX=base, PATH=base / "bin") == (base / "bin/python3").as_posix()
    write(project / ".python-version", "3.9")
    assert find(project, CONDA_PREFIX=base, PATH=base / "bin") is None


def test_an_environment_named_in_python_version(tmp_path, project):
    named = write_environment(tmp_path / ".pyenv/versions/vision")
    write(project / ".python-version", "vision\n")
    assert find(project, HOME=tmp_path) == named.as_posix()


def test_our_own_venv_is_not_the_projects(tmp_path, project, monkeypatch):
    ours = write_environment(tmp_path / "tool/.venv", python="3.14.0")
    monkeypatch.setattr(sys, "prefix", str(ours))
    assert find(project, VIRTUAL_ENV=ours) is None
    assert on_path(ours / "bin", installation(tmp_path / "usr")) == (3, 12, 4)
    assert find(tmp_path / "tool") == ours.as_posix()
    install(site_packages(ours), "torch", "2.5.1")
    assert find(project, VIRTUAL_ENV=ours) == ours.as_posix()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("3.12\n", Python((3, 12))),
        ("# pinned\r\n3.11.7\r\n3.10\r\n", Python((3, 11, 7))),
        ("3.12\r\n".encode("utf-16"), Python((3, 12))),
        ("3.13.1t", Python((3, 13, 1), free_threaded=True)),
        ("cpython-3.14.0+freethreaded-linux-x86_64-gnu", Python((3, 14, 0), free_threaded=True)),
        ("cpython@3.10", Python((3, 10))),
        ("3.15.0a1", Python((3, 15, 0))),
        ("3.9.13-win32", Python((3, 9, 13), 32)),
        ("3.11.7/envs/x86", Python((3, 11, 7))),
        *((text, None) for text in ("", "system", "pypy3.10", "miniconda3-4.7.12", ">=3.10", "3")),
    ],
)
def test_python_version_file(project, content, expected):
    write(project / ".python-version", content)
    assert python_version_file(f"{project}/src") == (expected and expected._replace(assumed_from=".python-version"))


def test_the_first_python_3_on_path(tmp_path, monkeypatch):
    monkeypatch.chdir(installation(tmp_path / "here", "3.7.1"))
    old, new = installation(tmp_path / "old", "2.7.18"), installation(tmp_path / "new")
    assert on_path("", ".", tmp_path, old, new) == (3, 12, 4)
    assert on_path(tmp_path) is None


def test_pyenvs_shims_are_seen_through(tmp_path):
    shims, system = write(tmp_path / "pyenv/shims/python").parent, installation(tmp_path / "usr", "3.8.10")
    for version in ("3.10.9", "3.10.13", "3.11.7"):
        installation(tmp_path / "pyenv/versions" / version, version)
    assert on_path(shims, system) == (3, 8, 10)
    write(tmp_path / "pyenv/version", "3.11.7\n")
    assert on_path(shims, system) == (3, 11, 7)
    assert on_path(shims, system, PYENV_VERSION="3.10:3.11.7") == (3, 10, 13)
    assert on_path(shims, system, PYENV_VERSION="3.6") is None


@pytest.mark.parametrize("wrapper", ["asdf/shims/python", "wrapper/bin/python3"])
def test_what_a_wrapper_starts_is_unknown(tmp_path, wrapper):
    assert on_path(write(tmp_path / wrapper, "#!/bin/sh\n").parent, installation(tmp_path / "usr")) is None


def test_the_store_alias_is_a_python_only_when_one_is_installed(tmp_path):
    aliases = write(tmp_path / "Microsoft/WindowsApps/python.exe").parent
    real = write_environment(tmp_path / "Python310", python="3.10.11", os="windows", kind="system")
    assert on_path(aliases, real) == (3, 10, 11)
    (aliases / "PythonSoftwareFoundation.Python.3.13_abcdef").mkdir()
    assert on_path(aliases, real) == (3, 13)
