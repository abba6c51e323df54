"""Removing one of two packages with the same files leaves the other whole, and an undo loses neither's."""

import errno
import os

import pytest

from tests.support.index import PYPI
from tests.transaction.project import once, wheel
from torchready.actions.transaction import journal
from torchready.actions.transaction.execute import recover
from torchready.actions.transaction.install_request import InstallRequest
from torchready.model.errors import UserError

REPAIR = InstallRequest(remove=("runtime",), reinstall=("runtime-gpu===1.0",))


def overwritten(project, order=("runtime-gpu", "runtime")):
    for name in order:
        files = {"runtime/__init__.py": f"__version__ = {name!r}", "runtime/core.so": name, f"runtime/{name}.txt": ""}
        project.index.add(PYPI, wheel(name.replace("-", "_"), "1.0", files=files))
        project.by_hand("install", name)
    return project


@once
def test_a_loser_whose_files_are_gone_is_removed_without_a_download(project):
    overwritten(project, ("runtime", "runtime-gpu")).carry_out(InstallRequest(remove=("runtime",)))
    assert sorted(os.listdir(project.site / "runtime")) == ["__init__.py", "core.so", "runtime-gpu.txt"]
    assert (project.imported("runtime"), project.index.requests) == ("runtime-gpu", [])


@once
def test_a_failure_at_any_rename_puts_both_back(project, monkeypatch):
    rename, before, countdown = os.rename, overwritten(project).snapshot(), 0

    def failing_rename(source, target):
        nonlocal countdown
        countdown -= 1
        if countdown == 0:
            raise OSError(errno.EACCES, "Access is denied", source)
        rename(source, target)

    monkeypatch.setattr(os, "rename", failing_rename)
    for failing in range(2, 50, 2):
        countdown = failing
        try:
            project.carry_out(REPAIR)
            break
        except UserError:
            assert project.snapshot() == before
    assert failing > 4
    assert sorted(os.listdir(project.site / "runtime")) == ["__init__.py", "core.so", "runtime-gpu.txt"]
    assert project.imported("runtime") == "runtime-gpu"


@once
def test_recovery_spares_a_loser_that_was_installed_again_into_the_winners_folder(project, monkeypatch):
    remove = os.remove

    def stop_before_the_end(path):
        if str(path).endswith("journal.json"):
            raise SystemExit
        remove(path)

    overwritten(project)
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(os, "remove", stop_before_the_end)
        killed.setattr(journal, "undo", lambda _location: journal.LeftAlone([], []))
        project.carry_out(REPAIR)
    project.by_hand("install", "--link-mode=copy", "runtime")

    assert recover(project.environment, project.out)
    assert project.imported("runtime") == "runtime"
    assert {"core.so", "runtime.txt", "runtime-gpu.txt"} <= set(os.listdir(project.site / "runtime"))
