"""The files around a script: the modules that Python will import from disk, and those that may import the script."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache

from torchready.model.paths import is_within, joined, parent
from torchready.model.text import Document
from torchready.project.files import Unreadable
from torchready.project.names import is_script
from torchready.system.workspace.discovery import is_installed, up_to_repository
from torchready.system.workspace.disk import Stamp, absolute, document_of, read_document, read_stamped, stamp

_LARGEST_IMPORTER = 1 << 30
_MOST_DATA_ENTRIES = 500
"""A folder with more entries than this, and no script among them, holds data."""
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "requirements.txt", "environment.yml")
_LOADING_LINE = re.compile(rb"(?:import|from|run_module|run_path|spec_from_file_location)(?:\s*\([^)]*\)|\\\s+|[^\n])*")


class ModuleFiles:
    """What one check of one script has looked at."""

    def __init__(self, workspace: str | None = None, opened: Mapping[str, Sequence[Document]] = {}) -> None:
        """`opened` has the editor's text of each file, or its cells."""
        self._workspace = workspace
        self._opened = opened
        self._stamps: dict[str, Stamp] = {}
        self._names: dict[str, Collection[str]] = {}
        self._documents: dict[str, Document | None] = {}

    @property
    def has_changed(self) -> bool:
        return any(stamp(path) != known for path, known in self._stamps.items())

    def names_in(self, folder: str) -> Collection[str]:
        if folder not in self._names:
            self._stamps[folder] = stamp(folder)
            self._names[folder] = _listing(folder)
        return self._names[folder]

    def read(self, path: str) -> Document | None:
        if path not in self._documents:
            self._stamps[path] = stamp(path)
            try:
                self._documents[path] = read_document(path)
            except Unreadable:
                self._documents[path] = None
        return self._documents[path]

    def top_of(self, folder: str) -> str:
        """The top of the repository. Outside one, the highest folder around that looks like part of the project."""
        top = up_to_repository(folder)[-1]
        if not os.path.lexists(f"{top}/.git"):
            shared = _shared_folders()
            while parent(top) not in shared and parent(top) != top and _holds_a_project(parent(top)):
                top = parent(top)
            if is_within(top, current := absolute(".")) and current not in shared and parent(current) != current:
                top = current
        return self._workspace if self._workspace and is_within(top, self._workspace) else top

    def mentioning(self, name: str, top: str) -> Iterator[tuple[str, Sequence[Document]]]:
        """Each script and notebook that may import a module of this name, as it is saved and as it is open."""
        yield from ((path, texts) for path, texts in self._opened.items() if any(name in one.text for one in texts))
        for path in sorted(_scripts_below(top)):
            if name.encode(errors="replace") in _loading_lines(path, stamp(path)):
                self._stamps[path] = stamp(path)
                try:
                    yield path, [document_of(path, read_stamped(path, _LARGEST_IMPORTER)[1])]
                except Unreadable:
                    continue

    def keep_only_stamps(self) -> None:
        self._names, self._documents, self._opened = {}, {}, {}


def _scripts_below(top: str) -> Iterator[str]:
    """Also those that git ignores or the settings exclude, which break just the same."""
    for place, folders, names in os.walk(top):
        folder = place.replace(os.sep, "/")
        scripts = list(filter(is_script, names))
        is_environment = folder != top and ("pyvenv.cfg" in names or "conda-meta" in folders)
        is_data = not scripts and len(folders) + len(names) > _MOST_DATA_ENTRIES
        entered = [] if is_environment or is_data else folders
        folders[:] = [name for name in entered if not name.startswith(".") and not is_installed(name)]
        yield from (joined(folder, name) for name in scripts if not is_environment)


def _listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except (OSError, ValueError):
        return frozenset()


def _shared_folders() -> set[str]:
    """What lies side by side in these is no one project."""
    import tempfile

    home = absolute(os.path.expanduser("~"))
    return {home, parent(home), absolute(tempfile.gettempdir())}


def _holds_a_project(folder: str) -> bool:
    return any(name in _PROJECT_FILES or is_script(name) for name in _listing(folder))


@lru_cache(maxsize=20_000)
def _loading_lines(path: str, _: Stamp) -> bytes:
    """The stamp only keys the cache. A file that cannot be read cannot be run either."""
    try:
        return b"\n".join(_LOADING_LINE.findall(read_stamped(path, _LARGEST_IMPORTER)[1]))
    except Unreadable:
        return b""
