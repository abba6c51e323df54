"""Backups of the project's files, so that undoing an install undoes their edits too.

A file is put back only while it holds what the install wrote. Anything else is someone's save, and stays.
"""

import hashlib
import json
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from torchready.actions.transaction.location import InstallLocation
from torchready.model.errors import UserError
from torchready.system.fs import absolute, names_in
from torchready.system.workspace.writing import Change, ChangedMeanwhile, write_changes

_LOCK_FILES = ("uv.lock", "poetry.lock")
_ANY_WRITE_PERMISSION = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class FileBackup:
    """One file's record in the work folder: its path, its old content, and the digest of what the install wrote."""

    def __init__(self, record: str, path: str) -> None:
        self._record = record
        self.path = path

    @property
    def old_content(self) -> bytes | None:
        """None if there was no such file."""
        return content_of(f"{self._record}.old")

    def record_written(self, content: bytes | None) -> None:
        """Note what the install has written. The note is overwritten in place, which a full disk allows."""
        with open(f"{self._record}.digest", "r+b") as file:
            _write_durably(file, _digest(content))

    def restore(self) -> bool:
        """Put the old content back. Return False, and change nothing, if someone else has saved the file."""
        content, old_content = content_of(self.path), self.old_content
        if content == old_content:
            return True
        if content is None or _digest(content) != content_of(f"{self._record}.digest"):
            return False
        if old_content is None:
            # Only a lock is ever created, and no record may have anything else deleted.
            if os.path.basename(self.path) in _LOCK_FILES:
                os.remove(self.path)
            return True
        try:
            write_changes([Change(self.path, content, old_content)])
        except ChangedMeanwhile:
            return False
        return True


def back_up(location: InstallLocation, path: str, old: bytes | None, new: bytes | None) -> FileBackup:
    """Record a file's old content, before it is changed to `new`."""
    folder = _folder(location)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    record = f"{folder}/{len(names_in(folder))}"
    recorded_path = os.path.realpath(path)
    # Relative, so that a copy of the project never reaches into the original. Another drive has no such path.
    with suppress(ValueError):
        recorded_path = os.path.relpath(recorded_path, location.prefix)
    # The path is written last, and a record without one is ignored.
    for suffix, content in (("old", old), ("digest", _digest(new)), ("path", json.dumps(recorded_path).encode())):
        if content is not None:
            with open(f"{record}.{suffix}", "wb") as file:
                _write_durably(file, content)
    return FileBackup(record, path)


def _write_durably(file: BinaryIO, content: bytes) -> None:
    file.write(content)
    file.flush()
    os.fsync(file.fileno())


def edit(location: InstallLocation, changes: Sequence[Change]) -> None:
    for change in changes:
        back_up(location, change.path, change.old, change.new)
    write_changes(changes)


def require_unchanged(changes: Sequence[Change]) -> None:
    """Find out before a long download what would stop the edit after it."""
    for change in changes:
        if content_of(change.path) != change.old:
            raise ChangedMeanwhile(change.path)
        if not os.stat(change.path).st_mode & _ANY_WRITE_PERMISSION or not os.access(change.path, os.W_OK):
            raise UserError(f"{change.path} is read-only, so nothing was changed. Make it writable and try again.")


def restore_files(location: InstallLocation) -> list[str]:
    """Put every backed-up file back, and return the paths of those that someone has saved since."""
    changed_since = []
    for name in names_in(_folder(location)):
        record, suffix = os.path.splitext(f"{_folder(location)}/{name}")
        if suffix != ".path":
            continue
        try:
            recorded_path = str(json.loads(content_of(record + suffix) or b""))
        except ValueError:
            continue
        backup = FileBackup(record, absolute(os.path.join(location.prefix, recorded_path)))
        if not backup.restore():
            changed_since.append(backup.path)
    return changed_since


def content_of(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _digest(content: bytes | None) -> bytes:
    return hashlib.sha256(content or b"").hexdigest().encode()


def _folder(location: InstallLocation) -> str:
    return f"{location.work}/files"
