"""Writing an edit changes a file's content and nothing else, and loses nothing when something comes between."""

import errno
import os
import random

import pytest

from tests.support.systems import linux_only
from torchready.model.errors import UserError
from torchready.session.session import Session
from torchready.system.workspace import writing
from torchready.system.workspace.writing import Change, ChangedMeanwhile, write_changes

OLD, NEW, SAVED = b"torch==2.5.1\n", b"-f page\ntorch==2.5.1\n", b"torch==2.5.1\npandas\n"


@pytest.fixture(params=["plain", "hard-linked"])
def files(request, tmp_path):
    """Two files, which are exchanged or overwritten."""
    (tmp_path / "project").mkdir()
    paths = [tmp_path / "project" / name for name in ("a.txt", "b.txt")]
    for path in paths:
        path.write_bytes(OLD)
        if request.param == "hard-linked":
            os.link(path, tmp_path / path.name)
    return paths


def edit(paths, new=NEW):
    write_changes(Change(str(path), OLD, new) for path in paths)


def contents(paths):
    """Of the whole folder, so that a file which is left behind shows."""
    return [path.read_bytes() for path in sorted(paths[0].parent.iterdir())]


def save_by_renaming(path):
    path.with_suffix(".new").write_bytes(SAVED)
    path.with_suffix(".new").replace(path)


@linux_only("file attributes")
@pytest.mark.parametrize("new", [NEW, b"six\n"])
def test_attributes_stay(files, new):
    path = files[0]
    if os.getuid() == 0:
        os.chown(path, 1234, 2345)
    path.chmod(0o640)
    try:
        os.setxattr(path, "user.origin", b"here")
    except OSError:
        pytest.skip("the file system has no extended attributes")

    def attributes():
        status = path.stat()
        return status.st_uid, status.st_gid, status.st_mode, status.st_nlink, os.getxattr(path, "user.origin")

    before = attributes()
    edit(files, new)
    assert (attributes(), contents(files)) == (before, [new, new])


@linux_only("file attributes")
def test_every_name_of_a_file_gets_the_edit_once(tmp_path):
    path, hard, soft = (tmp_path / name for name in "abc")
    path.write_bytes(OLD)
    os.link(path, hard)
    soft.symlink_to(path)
    edit([soft, hard, path])
    assert soft.is_symlink()
    assert contents([path]) == [NEW] * 3
    with pytest.raises(UserError, match="are one file"):
        write_changes([Change(str(path), NEW, OLD), Change(str(hard), NEW, SAVED)])
    assert contents([path]) == [NEW] * 3


def test_a_read_only_file_stops_all(files):
    files[1].chmod(0o444)
    with pytest.raises(UserError, match="read-only"):
        edit(files)
    assert contents(files) == [OLD, OLD]


def test_a_deleted_file_does_not_come_back(files):
    files[1].unlink()
    with pytest.raises(ChangedMeanwhile):
        edit(files)
    assert contents(files) == [OLD]


@pytest.mark.parametrize("save", [save_by_renaming, lambda path: path.write_bytes(SAVED)], ids=["renamed", "in-place"])
@pytest.mark.parametrize("moment", range(4))
def test_a_save_between_any_two_steps_is_kept(files, monkeypatch, save, moment):
    calls = iter(range(100))

    def after_a_save(step):
        def run(*arguments):
            if next(calls) == moment:
                save(files[1])
            return step(*arguments)

        return run

    monkeypatch.setattr(writing, "exchange", after_a_save(writing.exchange))
    monkeypatch.setattr(os, "fsync", after_a_save(os.fsync))
    with pytest.raises(ChangedMeanwhile):
        edit(files)
    assert contents(files) == [OLD, SAVED]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("seed", range(12))
def test_a_failure_at_any_step_leaves_all_files_old(files, monkeypatch, failure, seed):
    chance = random.Random(seed)
    moment, calls = chance.randrange(4 if files[0].stat().st_nlink == 1 else 6), iter(range(100))

    def then_failing(step):
        def run(*arguments):
            result = step(*arguments)
            if next(calls) == moment:
                raise failure
            return result

        return run

    monkeypatch.setattr(writing, "exchange", then_failing(writing.exchange))
    monkeypatch.setattr(os, "fsync", then_failing(os.fsync))
    with pytest.raises((UserError, KeyboardInterrupt)):
        edit(files, chance.choice([b"", b"six\n", NEW, NEW * 1000]))
    assert contents(files) == [OLD, OLD]


def test_a_file_system_that_cannot_exchange(files, monkeypatch):
    monkeypatch.setattr(writing, "exchange", lambda *_paths: False)
    edit(files)
    assert contents(files) == [NEW, NEW]


@pytest.mark.parametrize("saved", ["a/requirements.txt", "b/requirements.txt"])
def test_fix_keeps_a_save_between_its_rounds(sandbox, monkeypatch, saved):
    names = ["a/requirements.txt", "b/requirements.txt"]
    sandbox.given(dict.fromkeys(names, OLD))
    set_buffer = Session.set_buffer

    def with_a_save(*arguments):
        (sandbox.folder / saved).write_bytes(SAVED)
        set_buffer(*arguments)

    monkeypatch.setattr(Session, "set_buffer", with_a_save)
    outcome = sandbox.run("fix")
    assert (outcome.code, outcome.out) == (2, "")
    assert "was changed after it was read" in outcome.err
    assert [sandbox.text(name).encode() for name in names] == [SAVED if name == saved else OLD for name in names]
