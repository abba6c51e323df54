"""The files around a script: the modules that Python will import from disk, and those that may import the script."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache

from torchready.formats.file_names import is_script
from torchready.model.paths import is_within, joined, parent
from torchready.model.text import Document
from torchready.project.files import Unreadable
from torchready.system.fs import Stamp, document_of, project_path, read_document, read_stamped, stamp
from torchready.system.python.embedded import is_embedded
from torchready.system.workspace.discovery import is_installed, up_to_repository

_LARGEST_IMPORTER = 1 << 30
# A folder with more entries than this, and no script among them, holds data.
_MAX_ENTRIES_WITHOUT_SCRIPTS = 500
_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "requirements.txt", "environment.yml")
_LOADING_LINE = rb"(?:import|from|run_module|run_path|spec_from_file_location)(?:\s*\([^)]*\)|\\\s+|[^\n])*"

OpenTexts = Callable[[], Mapping[str, Sequence[Document]]]
"""A function that returns the editor's text, or cells, of each open script."""
ImporterSearch = Callable[[str, str], list[str]]
"""A function like `search_importers`."""


class DiskModuleFinder:
    """The analyser's `ModuleFinder` for one check of one script. It records what it read, to tell when that changes."""

    def __init__(self, workspace: str | None, open_texts: OpenTexts, find_importers: ImporterSearch) -> None:
        self._workspace = workspace
        self._open_texts = open_texts
        self._find_importers = find_importers
        self._stamps: dict[str, Stamp] = {}
        self._listings: dict[str, Collection[str]] = {}
        self._documents: dict[str, Document | None] = {}

    @property
    def has_changed(self) -> bool:
        return any(stamp(path) != read_at for path, read_at in self._stamps.items())

    def keep_only_stamps(self) -> None:
        self._listings, self._documents = {}, {}

    def names_in(self, folder: str) -> Collection[str]:
        if folder not in self._listings:
            self._stamps[folder] = stamp(folder)
            self._listings[folder] = _listing(folder)
        return self._listings[folder]

    def read(self, path: str) -> Document | None:
        if path not in self._documents:
            self._stamps[path] = stamp(path)
            try:
                self._documents[path] = read_document(path)
            except Unreadable:
                self._documents[path] = None
        return self._documents[path]

    def project_root(self, folder: str) -> str:
        root = up_to_repository(folder)[-1]
        if not os.path.lexists(f"{root}/.git"):
            root = _root_without_repository(root)
        if self._workspace and is_within(root, self._workspace):
            return self._workspace
        return root

    def possible_importers(self, module: str, root: str) -> Iterator[tuple[str, Sequence[Document]]]:
        # An open file is given twice, since either its saved text or the editor's may be the one that runs.
        name = module.encode(errors="replace")
        for path, documents in self._open_texts().items():
            if name in _loading_lines_of_open(tuple(documents)):
                yield path, documents
        for path in self._find_importers(module, root):
            self._stamps[path] = stamp(path)
            try:
                _, data = read_stamped(path, _LARGEST_IMPORTER)
                yield path, [document_of(path, data)]
            except Unreadable:
                continue


def search_importers(module: str, root: str) -> list[str]:
    """Return the saved scripts below `root` that may import a module of this name."""
    return _naming(module, _loading_lines_below(root))


def cached_importer_search() -> ImporterSearch:
    """Return a `search_importers` that reads each tree once, and so does not notice later changes."""
    loading_lines_below = cache(_loading_lines_below)
    return cache(lambda module, root: _naming(module, loading_lines_below(root)))


def _naming(module: str, loading_lines: Mapping[str, bytes]) -> list[str]:
    name = module.encode(errors="replace")
    return [path for path, lines in loading_lines.items() if name in lines]


def _loading_lines_below(root: str) -> dict[str, bytes]:
    return {path: _loading_lines(path, stamp(path)) for path in sorted(_scripts_below(root))}


def _root_without_repository(folder: str) -> str:
    """Return the highest folder around that looks like part of the same project."""
    shared = _shared_folders()
    while parent(folder) not in shared and parent(folder) != folder and _holds_a_project(parent(folder)):
        folder = parent(folder)
    current = project_path(".")
    if is_within(folder, current) and current not in shared and parent(current) != current:
        return current
    return folder


def _shared_folders() -> set[str]:
    """Return the folders that hold unrelated projects side by side."""
    import tempfile

    home = project_path(os.path.expanduser("~"))
    return {home, parent(home), project_path(tempfile.gettempdir())}


def _holds_a_project(folder: str) -> bool:
    return any(name in _PROJECT_FILES or is_script(name) for name in _listing(folder))


def _listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except (OSError, ValueError):
        return frozenset()


def _scripts_below(root: str) -> Iterator[str]:
    """Yield every script, even one that git ignores or the settings exclude, which an edit breaks just the same."""
    for native_folder, folders, names in os.walk(root):
        folder = native_folder.replace(os.sep, "/")
        scripts = [name for name in names if is_script(name)]
        is_environment = folder != root and ("pyvenv.cfg" in names or "conda-meta" in folders or is_embedded(names))
        is_data = not scripts and len(folders) + len(names) > _MAX_ENTRIES_WITHOUT_SCRIPTS
        if is_environment or is_data:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith(".") and not is_installed(name)]
        for name in scripts:
            yield joined(folder, name)


@lru_cache(maxsize=20_000)
def _loading_lines(path: str, _stamp: Stamp) -> bytes:
    """Return the lines of a file that may load a module. The stamp only keys the cache."""
    try:
        _, data = read_stamped(path, _LARGEST_IMPORTER)
    except Unreadable:
        # A file that cannot be read cannot be run either.
        return b""
    return _find_loading_lines(data)


@lru_cache(maxsize=20_000)
def _loading_lines_of_open(documents: tuple[Document, ...]) -> bytes:
    """Return the same for an open file. Each that `fix` has edited is one, and is asked about for every later fix."""
    return _find_loading_lines("\n".join(document.text for document in documents).encode(errors="replace"))


def _find_loading_lines(data: bytes) -> bytes:
    return b"\n".join(re.findall(_LOADING_LINE, data))
