"""Keeps what the project's files held before an install, so that undoing the install undoes their edits too.

A file is put back only while it holds what the install wrote. Anything else is someone's save, and stays.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress

from torchready.actions.transaction.place import InstallLocation
from torchready.model.errors import UserError
from torchready.system.fs import absolute, names_in
from torchready.system.workspace.writing import Change, ChangedMeanwhile, write_changes

_LOCKS = ("uv.lock", "poetry.lock")


class KeptFile:
    """One file's record in the work folder: its path, its old content, and the digest of what the install wrote."""

    def __init__(self, record: str, path: str) -> None:
        self._record = record
        self.path = path

    @property
    def old(self) -> bytes | None:
        """None if there was no such file."""
        return content_of(f"{self._record}.old")

    def expect(self, content: bytes | None) -> None:
        """Note what the install has written. The note is overwritten in place, which a full disk allows."""
        with open(f"{self._record}.digest", "r+b") as file:
            file.write(_digest(content))
            file.flush()
            os.fsync(file.fileno())

    def is_saved_by_another(self) -> bool:
        now = content_of(self.path)
        return now != self.old and (now is None or _digest(now) != content_of(f"{self._record}.digest"))

    def restore(self) -> bool:
        """Return False, and change nothing, if someone else has saved it."""
        now, old = content_of(self.path), self.old
        if self.is_saved_by_another():
            return False
        if now is None or now == old:
            return True
        if old is None:
            # Only a lock is ever created, and no record may have anything else deleted.
            if os.path.basename(self.path) in _LOCKS:
                os.remove(self.path)
            return True
        try:
            write_changes([Change(self.path, now, old)])
        except ChangedMeanwhile:
            return False
        return True


def keep(place: InstallLocation, path: str, old: bytes | None, new: bytes | None) -> KeptFile:
    """Call this before the file is changed."""
    os.makedirs(_folder(place), mode=0o700, exist_ok=True)
    record = f"{_folder(place)}/{len(names_in(_folder(place)))}"
    location = os.path.realpath(path)
    # Relative, so that a copy of the project never reaches into the original. Another drive has no such path.
    with suppress(ValueError):
        location = os.path.relpath(location, place.prefix)
    # The path is written last, and a record without one is ignored.
    for suffix, content in (("old", old), ("digest", _digest(new)), ("path", json.dumps(location).encode())):
        if content is not None:
            with open(f"{record}.{suffix}", "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
    return KeptFile(record, path)


def edit(place: InstallLocation, changes: Sequence[Change]) -> None:
    for change in changes:
        keep(place, *change)
    write_changes(changes)


def require_unchanged(changes: Sequence[Change]) -> None:
    """Finds out before a long download what would stop the edit after it."""
    for change in changes:
        if content_of(change.path) != change.old:
            raise ChangedMeanwhile(change.path)
        if not os.stat(change.path).st_mode & 0o222 or not os.access(change.path, os.W_OK):
            raise UserError(f"{change.path} is read-only, so nothing was changed. Make it writable and try again.")


def restore_files(place: InstallLocation) -> list[str]:
    """Put every kept file back, and return the paths of those that someone has saved since."""
    saved = []
    for name in names_in(_folder(place)):
        record, suffix = os.path.splitext(f"{_folder(place)}/{name}")
        if suffix != ".path":
            continue
        try:
            location = str(json.loads(content_of(record + suffix) or b""))
        except ValueError:
            continue
        kept = KeptFile(record, absolute(os.path.join(place.prefix, location)))
        if not kept.restore():
            saved.append(kept.path)
    return saved


def content_of(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def _digest(content: bytes | None) -> bytes:
    return hashlib.sha256(content or b"").hexdigest().encode()


def _folder(place: InstallLocation) -> str:
    return f"{place.work}/files"
