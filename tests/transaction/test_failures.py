"""Whatever goes wrong, the old torch still imports."""

import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.environments import write
from tests.support.index import PYPI
from tests.support.systems import linux_only, needs_signals
from tests.transaction.project import CUDA_TORCH, CUDNN, once, torch_wheel, wheel
from torchready.actions.transaction.execute import carry_out, recover
from torchready.actions.transaction.files_in_use import files_in_use, locked_libraries
from torchready.actions.transaction.install_request import InstallRequest
from torchready.matrix.errors import explain_error, parse_errors
from torchready.model.errors import UserError
from torchready.model.machine import Machine

OLD = "2.5.1+cpu 0.20.1+cpu 2.0"
# An install in its own process, which sends itself a signal at every rename from the one given on.
DRIVER = """
import json, os, signal, sys
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.execute import carry_out
from torchready.system.python.environment import read_environment

root, request, number, first = sys.argv[1], InstallRequest(*json.loads(sys.argv[2])), int(sys.argv[3]), int(sys.argv[4])
signal.signal(signal.SIGINT, signal.default_int_handler)
rename, count = os.rename, 0

def interrupted_rename(source, target):
    global count
    count += 1
    if number and count >= first:
        os.kill(os.getpid(), number)
    rename(source, target)

os.rename = interrupted_rename
try:
    carry_out(read_environment(root), request, os.environ, sys.stdout)
except KeyboardInterrupt:
    sys.exit(130)
"""
HALFWAY = 12


@contextmanager
def running_install(project, number=0, at_rename=0):
    command = [
        sys.executable,
        "-c",
        DRIVER,
        project.root,
        json.dumps(project.request()),
        str(int(number)),
        str(at_rename),
    ]
    with subprocess.Popen(command, env=project.environ, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def kill_halfway(project):
    with running_install(project, signal.SIGKILL, HALFWAY) as process:
        assert process.wait(120) == -signal.SIGKILL


@contextmanager
def unchanged(project):
    before = project.snapshot()
    yield
    assert project.snapshot() == before
    assert project.imported() == OLD


@pytest.mark.parametrize("fault", ["fail", "cut_off"])
def test_an_index_that_fails_halfway(project, fault):
    getattr(project.index, fault)(CUDNN)
    with unchanged(project), pytest.raises(UserError, match="nothing was changed"):
        project.carry_out(project.request())
    assert {CUDA_TORCH, CUDNN} <= set(project.index.downloads)


@pytest.mark.parametrize(
    ("wanted", "name"), [("torch==2.5.1+cu124", "labelled-build-not-found"), ("torch==9", "no-matching-distribution")]
)
def test_a_missing_build_is_reported_in_words_that_the_table_of_errors_knows(project, wanted, name):
    with unchanged(project), pytest.raises(UserError):
        project.carry_out(InstallRequest((wanted,)))
    errors = parse_errors(json.loads((Path(__file__).parents[2] / "shared-matrix/errors.json").read_bytes()))
    assert explain_error(errors, project.out.getvalue(), Machine("linux"), None).name == name


def test_an_install_that_fails_after_the_download(project):
    broken = torch_wheel("2.6.0", extra={"torch-2.6.0.data/nowhere/file": ""})
    project.index.add(PYPI, broken)
    with unchanged(project), pytest.raises(UserError, match="nothing was changed"):
        project.carry_out(InstallRequest(("numpy<2", "torch==2.6.0")))
    assert broken.filename in project.index.downloads


@once
@pytest.mark.parametrize("requirements", [("torchvision==0.21.0",), ("torchvision==0.21.0", "torch==2.5.1")])
def test_packages_that_do_not_fit_together(project, requirements):
    project.index.add(PYPI, wheel("torchvision", "0.21.0", "torch==2.6.0"), torch_wheel("2.6.0"))
    with unchanged(project), pytest.raises(UserError, match="nothing was changed"):
        project.carry_out(InstallRequest(requirements))
    assert "torch==2.6.0" in project.out.getvalue()


@once
def test_a_failure_on_a_full_disk_says_to_make_room(project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    project.index.cut_off(CUDNN)
    with unchanged(project), pytest.raises(UserError, match="make room"):
        project.carry_out(project.request())


@once
@pytest.mark.parametrize("from_an_image", [False, True])
def test_a_rename_that_fails_at_any_point(project, monkeypatch, from_an_image):
    rename, before, countdown = os.rename, project.snapshot(), 0

    def failing_rename(source, target):
        nonlocal countdown
        if from_an_image and os.path.isdir(source) and "/.torchready/old" in target:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        countdown -= 1
        if countdown == 0:
            raise OSError(errno.EACCES, "Access is denied", source)
        rename(source, target)

    monkeypatch.setattr(os, "rename", failing_rename)
    for failing in range(1, 200, 7 if from_an_image else 1):
        countdown = failing
        try:
            project.carry_out(project.request())
            break
        except UserError as error:
            assert "Access is denied, so nothing was changed" in str(error)
        assert project.snapshot() == before
    assert failing > HALFWAY
    assert project.imported() == "2.5.1+cu124 0.20.1+cu124 1.0"


@needs_signals
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_signal_during_the_download(project, name):
    stall = project.index.stall(CUDNN)
    with unchanged(project):
        with running_install(project) as process:
            assert stall.reached.wait(120)
            # To the whole group, as a terminal sends it.
            os.killpg(process.pid, getattr(signal, name))
            assert process.wait(120) == (130 if name == "SIGINT" else -signal.SIGKILL)
        assert project.imported() == OLD
        assert not recover(project.environment, project.out)


@needs_signals
@pytest.mark.parametrize(
    ("project", "name"), [("pip", "SIGINT"), ("uv", "SIGINT"), ("uv", "SIGTERM")], indirect=["project"]
)
def test_repeated_signals_during_the_swap(project, name):
    with unchanged(project), running_install(project, getattr(signal, name), HALFWAY) as process:
        assert process.wait(120) == 130


@needs_signals
def test_a_kill_during_the_swap_is_undone_by_the_next_run(project):
    with unchanged(project):
        kill_halfway(project)
        assert not (project.site / "torchvision").exists()
        assert recover(project.environment, project.out)
    assert "The old packages are back." in project.out.getvalue()
    assert not recover(project.environment, project.out)


@needs_signals
@once
def test_an_install_after_a_kill_recovers_first(project):
    with unchanged(project):
        kill_halfway(project)
        with pytest.raises(UserError, match="absent"):
            project.carry_out(InstallRequest(("absent",)))


@needs_signals
@once
def test_recovery_keeps_what_the_user_installed_since(project):
    kill_halfway(project)
    project.by_hand("install", "--reinstall-package", "torch", "--no-deps", "torch===2.5.1")
    assert recover(project.environment, project.out)
    assert project.imported() == "2.5.1 0.20.1+cpu 2.0"
    assert "except torch" in project.out.getvalue()


@needs_signals
@once
@pytest.mark.parametrize("change", [{"format": 2}, {"out": [["torch", "../taken", ".torchready/old/0"]]}, {"into": 1}])
def test_a_journal_that_cannot_be_trusted_is_not_followed_or_deleted(project, change):
    kill_halfway(project)
    journal = project.root / ".torchready/journal.json"
    journal.write_text(json.dumps(json.loads(journal.read_text()) | change))
    with pytest.raises(UserError, match="cannot be undone"):
        recover(project.environment, project.out)
    assert (project.root / ".torchready/old/0").exists()


@once
def test_a_second_install_is_refused_while_one_runs(project):
    stall = project.index.stall(CUDNN)
    with running_install(project) as process:
        assert stall.reached.wait(120)
        for attempt in (
            lambda: project.carry_out(project.request()),
            lambda: recover(project.environment, project.out),
        ):
            with pytest.raises(UserError, match="Another install"):
                attempt()
        project.index.mend()
        assert process.wait(120) == 0
    assert project.imported("torch") == "2.5.1+cu124"


@once
def test_a_package_that_would_hide_the_new_one(project, tmp_path):
    write(tmp_path / "user/numpy-2.0.dist-info/METADATA", "Version: 2.0\n")
    environment = project.environment
    environment = environment._replace(site_packages=(str(tmp_path / "user"), *environment.site_packages))
    with unchanged(project), pytest.raises(UserError, match="would hide"):
        carry_out(environment, project.request(), project.environ, io.StringIO())


@linux_only("/proc")
@once
def test_it_refuses_while_a_program_has_torch_loaded(project):
    library = project.site / "torch/lib/cpu.so"
    code = "import mmap, sys; f = open(sys.argv[1]); m = mmap.mmap(f.fileno(), 0, prot=1); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", code, library], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        assert [file[:2] for file in files_in_use(project.environment)] == [(str(library), user.pid)]
        with unchanged(project), pytest.raises(UserError, match=rf"process {user.pid}\) has cpu\.so loaded"):
            project.carry_out(project.request())
        assert project.index.requests == []
        user.communicate(b"\n")
    assert files_in_use(project.environment) == ()


@linux_only("the lock on a running program, which stands in for that on a loaded DLL")
def test_a_dll_that_cannot_be_opened_for_writing_is_held(tmp_path):
    write(tmp_path / "lib/idle.dll")
    loaded = shutil.copy("/bin/sh", tmp_path / "lib/c10.dll")
    with subprocess.Popen(["sh"], executable=loaded, stdin=subprocess.PIPE):
        assert [str(file) for file in locked_libraries([str(tmp_path)])] == ["a running program has c10.dll loaded"]
    assert locked_libraries([str(tmp_path)]) == ()
