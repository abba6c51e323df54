"""Writing edited files: all or none, never over a save made meanwhile, and with nothing but their content changed."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import BinaryIO, NamedTuple

from torchready.model.encoding import encode
from torchready.model.errors import UserError
from torchready.model.text import Document
from torchready.system.sharing import stays_held
from torchready.system.workspace.exchange import copy_attributes, exchange

_HELD_SECONDS = 3


class Change(NamedTuple):
    """New content for a file."""

    path: str
    old: bytes
    """What the file must still hold."""
    new: bytes


class ChangedMeanwhile(UserError):
    """Someone else has saved or deleted a file since it was read."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} was changed after it was read, so no file was edited; run the command again")


def write_documents(before: Mapping[str, Document], after: Mapping[str, Document]) -> None:
    """Write the documents in `after`. `before` holds each as it was read."""
    write_changes(Change(path, encode(before[path]), encode(document)) for path, document in after.items())


def write_changes(changes: Iterable[Change]) -> None:
    """Write all or none. After a UserError every file is as it was, or as someone else has saved it."""
    writes = [_Write(change) for change in _one_for_each_file(changes)]
    try:
        for write in writes:
            with _reported(write.path):
                write.prepare()
        for write in writes:
            with _reported(write.path):
                write.commit()
    except BaseException:
        for write in reversed(writes):
            write.undo()
        raise
    for write in writes:
        write.remove_spare()


def _one_for_each_file(changes: Iterable[Change]) -> list[Change]:
    """Merge the changes to a file that links give several names."""
    by_file: dict[object, Change] = {}
    for change in changes:
        with _reported(change.path):
            status = os.stat(change.path)
        identity = (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(change.path)
        first = by_file.setdefault(identity, change)
        if first.old != change.old:
            raise ChangedMeanwhile(change.path)
        if first.new != change.new:
            raise UserError(f"{first.path} and {change.path} are one file and need different edits; name one of them")
    return list(by_file.values())


@contextlib.contextmanager
def _reported(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise ChangedMeanwhile(path) from error
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


class _Write:
    """One file's change, made with a spare file beside it.

    Where the spare can be given all the file's attributes, it gets the new content and the two are exchanged in one
    step. Otherwise, as for a file with hard links, the spare keeps the old content while the file is overwritten.
    """

    def __init__(self, change: Change) -> None:
        self.path = os.path.realpath(change.path)
        self._old, self._new = change.old, change.new
        # Not `tempfile`, which on Windows tries names without end in a folder that may not be written.
        self._spare = os.path.join(os.path.dirname(self.path), f".torchready-{os.urandom(8).hex()}")
        self._replacement: os.stat_result | None = None
        self._is_half_written = self._is_overwritten = False

    def prepare(self) -> None:
        """Make the spare file. Whatever can be foreseen fails here, before any file is touched."""
        status = os.stat(self.path)
        # The superuser has access to everything.
        if not status.st_mode & 0o222 or not os.access(self.path, os.W_OK):
            raise UserError(f"cannot write {self.path}: it is read-only")
        if stays_held(self.path, "replacing", _HELD_SECONDS):
            raise UserError(f"cannot write {self.path}: another program has it open; close it there and try again")
        self._require_old(self.path)
        self._fill_spare(self._new)
        if status.st_nlink == 1 and copy_attributes(self.path, self._spare):
            self._replacement = os.stat(self._spare)

    def commit(self) -> None:
        self._require_old(self.path)
        if self._replacement and exchange(self._spare, self.path):
            # The spare is now the file that was displaced, with any save of the last moment.
            self._require_old(self._spare)
            return
        self._replacement = None
        self._fill_spare(self._old)
        with open(self.path, "r+b", buffering=0) as file:
            if file.read() != self._old:
                raise ChangedMeanwhile(self.path)
            self._is_half_written = True
            _overwrite(file, self._new)
            self._is_half_written, self._is_overwritten = False, True
        if _content(self.path) != self._new:
            raise ChangedMeanwhile(self.path)

    def undo(self) -> None:
        """Put the old content back. If this fails too, the spare stays, as it holds the old content."""
        with contextlib.suppress(OSError):
            if self._is_half_written or (self._is_overwritten and _content(self.path) == self._new):
                with open(self.path, "r+b", buffering=0) as file:
                    _overwrite(file, self._old)
            elif self._is_exchanged():
                if _content(self.path) == self._new:
                    if not exchange(self._spare, self.path):
                        return
                elif _content(self._spare) != self._old:
                    # Each of the two holds a save.
                    return
            self.remove_spare()

    def remove_spare(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._spare)

    def _is_exchanged(self) -> bool:
        return self._replacement is not None and not os.path.samestat(self._replacement, os.stat(self._spare))

    def _require_old(self, path: str) -> None:
        if _content(path) != self._old:
            raise ChangedMeanwhile(self.path)

    def _fill_spare(self, content: bytes) -> None:
        with open(self._spare, "wb", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            _overwrite(file, content)


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _overwrite(file: BinaryIO, content: bytes) -> None:
    """Write over a file without emptying it first, which would give its room on the disk away."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    while file.tell() < len(content):
        file.write(content[file.tell() :])
    if size > len(content):
        file.truncate()
    os.fsync(file.fileno())
