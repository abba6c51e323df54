"""What an editor's terminals are given, and what a command that runs in one tells the editor."""

import json

import pytest

from torchready.cli import editor_terminal
from torchready.model.environment import Environment
from torchready.system.python.activation import activation_of, deactivate


def environment(root, kind, interpreter):
    return Environment(root, kind, None, interpreter and f"{root}/{interpreter}", (), {})


@pytest.mark.parametrize(
    ("root", "kind", "interpreter", "prefix", "variable"),
    [
        ("/p/.venv", "uv", "bin/python", "/p/.venv/bin:", "VIRTUAL_ENV"),
        ("/envs/gpu", "conda", "bin/python", "/envs/gpu/bin:", "CONDA_PREFIX"),
        ("/pyenv/versions/3.12.4", "system", "bin/python3", "/pyenv/versions/3.12.4/bin:", None),
        ("C:/p/.venv", "venv", "Scripts/python.exe", r"C:\p\.venv\Scripts;", "VIRTUAL_ENV"),
        ("C:/Python312", "system", "python.exe", r"C:\Python312;C:\Python312\Scripts;", None),
        (
            "C:/e",
            "conda",
            "python.exe",
            r"C:\e;C:\e\Library\mingw-w64\bin;C:\e\Library\usr\bin;C:\e\Library\bin;C:\e\Scripts;C:\e\bin;",
            "CONDA_PREFIX",
        ),
    ],
)
def test_an_activation_is_undone_exactly(root, kind, interpreter, prefix, variable):
    activation = activation_of(environment(root, kind, interpreter), on_windows=root.startswith("C:"))
    assert activation.path_prefix == prefix
    assert activation.variables.keys() & {"VIRTUAL_ENV", "CONDA_PREFIX"} == {variable} - {None}
    environ = {"PATH": f"{prefix}rest", **activation.variables}
    deactivate(environ)
    assert environ == {"PATH": "rest"}


@pytest.mark.parametrize(
    ("root", "kind", "interpreter"),
    [("/usr", "system", "bin/python3"), ("/a:b/.venv", "venv", "bin/python"), ("/p/.venv", "venv", None)],
)
def test_what_path_cannot_safely_lead_to_is_not_activated(root, kind, interpreter):
    assert activation_of(environment(root, kind, interpreter), on_windows=False) is None


def test_the_users_own_activation_stays():
    environ = {"PATH": "/p/.venv/bin:/usr/bin", "VIRTUAL_ENV": "/p/.venv"}
    deactivate(environ)
    assert environ == {"PATH": "/p/.venv/bin:/usr/bin", "VIRTUAL_ENV": "/p/.venv"}


@pytest.mark.parametrize(
    ("pin", "flags", "outcome"),
    [("flask", [], "done"), ("torch==2.5.3", [], "unsolved"), ("flask", ["--env=nowhere"], "failed")],
)
def test_the_exit_status_becomes_the_outcome(sandbox, monkeypatch, pin, flags, outcome):
    sandbox.given({"requirements.txt": f"{pin}\n"})
    progress = sandbox.root / "progress.jsonl"
    monkeypatch.setenv("TORCHREADY_PROGRESS_FILE", str(progress))
    editor_terminal.run_in_terminal(["check", str(sandbox.folder), "--gpu=RTX 4090", *flags])
    assert json.loads(progress.read_text()) == {"outcome": outcome}
