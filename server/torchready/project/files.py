"""How the pure layers see the disk: through an object that someone else fills."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import Protocol

from torchready.model.text import Document

Listings = dict[str, Sequence[str] | None]
"""What `Files.names_in` said of each folder."""


class Unreadable(Exception):
    """A file cannot be read. The message is a clause, such as "it does not exist"."""


class Files(Protocol):
    """Read-only access to files and folders."""

    def read(self, path: str) -> Document:
        """Return a file's text, or raise Unreadable."""

    def saved(self, path: str) -> Document:
        """Return the text on disk, whatever an editor holds, or raise Unreadable."""

    def names_in(self, folder: str) -> Sequence[str] | None:
        """Return a folder's names in sorted order, or None when there is no such folder."""

    def cells_of(self, path: str) -> Sequence[str]:
        """Return the paths under which a notebook's cells can be read, if it is open in an editor."""

    def spelled(self, path: str) -> str:
        """Return a path as the disk spells it, where names ignore case."""


class NoFiles:
    """An empty disk."""

    def read(self, path: str) -> Document:
        raise Unreadable("it does not exist")

    saved = read

    def names_in(self, folder: str) -> Sequence[str] | None:
        return None

    def cells_of(self, path: str) -> Sequence[str]:
        return ()

    def spelled(self, path: str) -> str:
        return path


class EditedFiles:
    """Files with some of their documents replaced: by an editor's buffers, or for trying a fix."""

    def __init__(
        self, files: Files, documents: Mapping[str, Document], cells: Mapping[str, Sequence[str]] = {}
    ) -> None:
        self._files = files
        self._documents = documents
        self._cells = cells

    def read(self, path: str) -> Document:
        if path in self._documents:
            return self._documents[path]
        return self._files.read(path)

    def saved(self, path: str) -> Document:
        return self._files.saved(path)

    def names_in(self, folder: str) -> Sequence[str] | None:
        return self._files.names_in(folder)

    def cells_of(self, path: str) -> Sequence[str]:
        if cells := self._cells.get(path):
            return cells
        return self._files.cells_of(path)

    def spelled(self, path: str) -> str:
        return self._files.spelled(path)


class RecordingFiles:
    """Files that note what is read through them, and list each folder only once."""

    def __init__(self, files: Files, listings: Listings) -> None:
        self._files = files
        self._listings = listings
        self.documents: dict[str, Document | None] = {}
        """Each path that was asked for. None stands for a file that could not be read."""

    def read(self, path: str) -> Document:
        self.documents[path] = None
        document = self.documents[path] = self._files.read(path)
        return document

    def saved(self, path: str) -> Document:
        return self._files.saved(path)

    def names_in(self, folder: str) -> Sequence[str] | None:
        if folder not in self._listings:
            self._listings[folder] = self._files.names_in(folder)
        return self._listings[folder]

    def cells_of(self, path: str) -> Sequence[str]:
        return self._files.cells_of(path)

    def spelled(self, path: str) -> str:
        return self._files.spelled(path)


def names_starting_with(files: Files, folder: str, start: str) -> Sequence[str]:
    """Search a folder's names, without a walk through what may be thousands."""
    names = files.names_in(folder) or ()
    first = bisect_left(names, start)
    last = bisect_right(names, start, first, key=lambda name: name[: len(start)])
    return names[first:last]


def is_listed(files: Files, folder: str, name: str) -> bool:
    return name in names_starting_with(files, folder, name)


def try_read(files: Files, path: str) -> Document | None:
    try:
        return files.read(path)
    except Unreadable:
        return None
