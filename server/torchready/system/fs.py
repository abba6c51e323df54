"""Paths and files on the real disk.

The probes' readers (`names_in`, `read_bytes`, `read_text`) treat whatever is missing or unreadable as empty. The
readers of project files (`read_file`, `read_document`, `Disk`) raise `Unreadable`, which says why.
"""

import os
import stat
import sys
from collections.abc import Collection, Sequence
from functools import lru_cache
from io import BufferedReader

from torchready.model.encoding import decode
from torchready.model.paths import root_of
from torchready.model.text import Document
from torchready.project.files import Unreadable
from torchready.system.sharing import open_shared, stays_held

LARGEST_FILE = 10_000_000

Stamp = tuple[int, int, int] | None
"""A file's inode, modification time and size. None where there is no file."""

_PROBE_LIMIT = 1 << 20
_NAMES_IGNORE_CASE = sys.platform in ("win32", "darwin")
_HELD_SECONDS = 0.3
_SIZE_OF_REFUSED_FILE = -1
_LARGE_FOLDER = 100

_refused: set[str] = set()
"""Files that could not be opened. Nothing in a file's status changes when its holder lets go, so `stamp` tries them."""


# Paths


def absolute(path: str) -> str:
    """Make a path absolute, with `/` as separator. Links are kept, since a venv is known by its interpreter's link."""
    return os.path.abspath(path).replace(os.sep, "/")


def project_path(path: str) -> str:
    """Return the one name by which a project's file is known: absolute, and in the case that the disk has."""
    return spelled(absolute(path))


def resolved(path: str) -> str:
    """Make a path absolute, and follow its links."""
    try:
        return absolute(os.path.realpath(path))
    except (OSError, ValueError):
        return path


def resolves_within(path: str, folder: str) -> bool:
    """Tell whether a path, with its links followed, is `folder` or lies below it."""
    inner = os.path.normcase(resolved(path).rstrip("/") + "/")
    outer = os.path.normcase(resolved(folder).rstrip("/") + "/")
    return inner.startswith(outer)


def search_path(value: str) -> list[str]:
    """Split a value such as PATH's. Relative and empty entries mean the current folder, and are dropped."""
    entries = (entry.strip('"') for entry in value.split(os.pathsep))
    return [absolute(entry) for entry in entries if os.path.isabs(entry)]


def spelled(path: str) -> str:
    """Return an absolute path in the case that its folders list. Links are not followed."""
    if not _NAMES_IGNORE_CASE:
        return path
    root = root_of(path)
    spelling = root.upper() if root.endswith(":") else root
    for name in path[len(root) :].split("/")[1:]:
        spelling += "/" + _listed_name(spelling, name)
    return spelling


def _listed_name(folder: str, name: str) -> str:
    if name in _names_of_large_folder(folder, stamp(folder + "/")):
        return name
    names = _listing(folder) or ()
    # Some folders and volumes do tell cases apart, and there the other spelling does not exist.
    if name in names or not os.path.lexists(f"{folder}/{name}"):
        return name
    for listed in names:
        if listed.lower() == name.lower():
            return listed
    return name


@lru_cache(maxsize=64)
def _names_of_large_folder(folder: str, _stamp: Stamp) -> Collection[str]:
    """Remember the names in a folder of sub-projects, which would be listed once for each. The stamp is the key."""
    names = _listing(folder) or ()
    return frozenset(names) if len(names) >= _LARGE_FOLDER else ()


def _listing(folder: str) -> list[str] | None:
    try:
        # Without the slash, "D:" is the current folder of that drive.
        return os.listdir(folder + "/")
    except (OSError, ValueError):
        return None


# Reading for the probes


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def read_bytes(path: str, limit: int = _PROBE_LIMIT) -> bytes:
    """Return the start of a file, or nothing if it cannot be read."""
    # Opening a named pipe would block for ever.
    if not os.path.isfile(path):
        return b""
    try:
        with BufferedReader(open_shared(path)) as file:
            return file.read(limit)
    except OSError:
        return b""


def read_text(path: str, limit: int = _PROBE_LIMIT) -> str:
    """Return the start of a file, or nothing if it cannot be read or decoded."""
    try:
        return decode(path, read_bytes(path, limit)).text
    except UnicodeDecodeError:
        return ""


# Reading project files


def stamp(path: str) -> Stamp:
    """Return what changes when a file, or a folder's list of names, does."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    if path in _refused and stat.S_ISREG(status.st_mode) and not _can_open(path):
        return _as_refused(_stamp_of(status))
    return _stamp_of(status)


def _stamp_of(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_mtime_ns, status.st_size


def _as_refused(file_stamp: Stamp) -> Stamp:
    if file_stamp is None:
        return None
    inode, modified_at, _ = file_stamp
    return inode, modified_at, _SIZE_OF_REFUSED_FILE


def _can_open(path: str) -> bool:
    try:
        open(path, "rb").close()
    except OSError:
        return False
    _refused.discard(path)
    return True


def read_file(path: str) -> bytes:
    """Return the whole of a file, or raise Unreadable."""
    return read_stamped(path, LARGEST_FILE)[1]


def read_stamped(path: str, largest: int) -> tuple[Stamp, bytes]:
    """Return a file's stamp from just before it was read, and its content. Raise Unreadable."""
    try:
        status = os.stat(path)
        # Opening a pipe would block, and a device may never end.
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a regular file")
        if status.st_size > largest:
            raise Unreadable(f"it is larger than {largest // 1_000_000} MB")
        return _stamp_of(status), _content(path)
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise Unreadable("it does not exist") from error
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from error


def _content(path: str, *, may_wait: bool = True) -> bytes:
    """Read a file, and try once more if another program was holding it for a moment."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except PermissionError as error:
        seconds = _HELD_SECONDS if may_wait and path not in _refused else 0
        is_held = stays_held(path, "reading", seconds)
        if may_wait and not is_held:
            return _content(path, may_wait=False)
        _refused.add(path)
        if is_held:
            raise Unreadable("it is locked by another program") from error
        raise


def read_document(path: str) -> Document:
    """Return a file's decoded text, or raise Unreadable."""
    return document_of(path, read_file(path))


def document_of(path: str, data: bytes) -> Document:
    """Decode a file's content, or raise Unreadable."""
    try:
        return decode(path, data)
    except UnicodeDecodeError as error:
        encoding = error.encoding[: len("utf-16")].upper()
        raise Unreadable(f"it is marked as {encoding} but is damaged or cut short") from error


class Disk:
    """The `Files` of a project on disk. Each is read once, until `forget_changed` finds that it has changed."""

    def __init__(self) -> None:
        self.stamps: dict[str, Stamp] = {}
        """Every file that was asked for, whether or not it was there, as it was then."""
        self._documents: dict[str, Document] = {}
        self._errors: dict[str, str] = {}

    def read(self, path: str) -> Document:
        if path not in self.stamps:
            self._load(path)
        if path in self._errors:
            raise Unreadable(self._errors[path])
        return self._documents[path]

    def _load(self, path: str) -> None:
        before = stamp(path)
        try:
            self._documents[path] = read_document(path)
        except Unreadable as error:
            self._errors[path] = str(error)
            if path in _refused:
                before = _as_refused(before)
        self.stamps[path] = before

    def saved(self, path: str) -> Document:
        return self.read(path)

    def names_in(self, folder: str) -> Sequence[str] | None:
        names = _listing(folder)
        return None if names is None else sorted(names)

    def spelled(self, path: str) -> str:
        return spelled(path)

    def cells_of(self, path: str) -> Sequence[str]:
        return ()

    def forget_changed(self) -> list[str]:
        """Forget the files that have changed since they were read, and return their paths."""
        changed = [path for path, read_at in self.stamps.items() if stamp(path) != read_at]
        for path in changed:
            del self.stamps[path]
            self._documents.pop(path, None)
            self._errors.pop(path, None)
        return changed
