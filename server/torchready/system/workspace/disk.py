"""Reading project files, each once until it changes."""

import os
import stat
import sys
from collections.abc import Sequence

from torchready.model.encoding import decode
from torchready.model.paths import root_of
from torchready.model.text import Document
from torchready.project.files import Unreadable
from torchready.system.workspace.sharing import stays_held

LARGEST_FILE = 10_000_000

Stamp = tuple[int, int, int] | None

_NAMES_IGNORE_CASE = sys.platform in ("win32", "darwin")
_HELD_SECONDS = 0.3
_refused: set[str] = set()
"""Files that could not be opened. Nothing in a file's status changes when its holder lets go, so `stamp` tries them."""


def absolute(path: str) -> str:
    return spelled(os.path.abspath(path).replace(os.sep, "/"))


def spelled(path: str) -> str:
    """An absolute path in the case that the folders list, so that a file has one name. Links are not followed."""
    if not _NAMES_IGNORE_CASE:
        return path
    root = root_of(path)
    known = root.upper() if root.endswith(":") else root
    for name in path[len(root) :].split("/")[1:]:
        known += "/" + _listed_name(known, name)
    return known


def _listed_name(folder: str, name: str) -> str:
    names = _names_in(folder) or ()
    # Some folders and volumes do tell cases apart, and there the other spelling does not exist.
    if name in names or not os.path.lexists(f"{folder}/{name}"):
        return name
    return next((listed for listed in names if listed.lower() == name.lower()), name)


def _names_in(folder: str) -> list[str] | None:
    try:
        # Without the slash, "D:" is the current folder of that drive.
        return os.listdir(folder + "/")
    except (OSError, ValueError):
        return None


def stamp(path: str) -> Stamp:
    """What changes when the file, or the folder's list of names, does. None when it is not there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    found = status.st_ino, status.st_mtime_ns, status.st_size
    return _as_refused(found) if path in _refused and stat.S_ISREG(status.st_mode) and not _opens(path) else found


def _as_refused(found: Stamp) -> Stamp:
    return found and (found[0], found[1], -1)


def _opens(path: str) -> bool:
    try:
        open(path, "rb").close()
    except OSError:
        return False
    _refused.discard(path)
    return True


def read_bytes(path: str) -> bytes:
    return read_stamped(path, LARGEST_FILE)[1]


def read_stamped(path: str, largest: int) -> tuple[Stamp, bytes]:
    try:
        status = os.stat(path)
        # Opening a pipe would block, and a device may never end.
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is not a regular file")
        if status.st_size > largest:
            raise Unreadable(f"it is larger than {largest // 1_000_000} MB")
        return (status.st_ino, status.st_mtime_ns, status.st_size), _content(path)
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise Unreadable("it does not exist") from error
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from error


def _content(path: str, *, may_wait: bool = True) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except PermissionError as error:
        is_held = stays_held(path, "reading", _HELD_SECONDS if may_wait and path not in _refused else 0)
        if may_wait and not is_held:
            return _content(path, may_wait=False)
        _refused.add(path)
        if is_held:
            raise Unreadable("it is locked by another program") from error
        raise


def read_document(path: str) -> Document:
    return document_of(path, read_bytes(path))


def document_of(path: str, data: bytes) -> Document:
    try:
        return decode(path, data)
    except UnicodeDecodeError as error:
        raise Unreadable(f"it is marked as {error.encoding[:6].upper()} but is damaged or cut short") from error


class Disk:
    def __init__(self) -> None:
        self._read: dict[str, tuple[Stamp, Document | str]] = {}

    def read(self, path: str) -> Document:
        if path not in self._read:
            before = stamp(path)
            try:
                self._read[path] = before, read_document(path)
            except Unreadable as error:
                self._read[path] = (_as_refused(before) if path in _refused else before), str(error)
        outcome = self._read[path][1]
        if isinstance(outcome, str):
            raise Unreadable(outcome)
        return outcome

    def saved(self, path: str) -> Document:
        return self.read(path)

    def names_in(self, folder: str) -> Sequence[str] | None:
        names = _names_in(folder)
        return None if names is None else sorted(names)

    def spelled(self, path: str) -> str:
        return spelled(path)

    def cells_of(self, path: str) -> Sequence[str]:
        return ()

    @property
    def stamps(self) -> dict[str, Stamp]:
        """Every file that was asked for, whether or not it was there, as it was then."""
        return {path: known for path, (known, _) in self._read.items()}

    def forget_changed(self) -> bool:
        """Whether anything had changed."""
        unchanged = {path: entry for path, entry in self._read.items() if stamp(path) == entry[0]}
        changed, self._read = len(unchanged) != len(self._read), unchanged
        return changed
