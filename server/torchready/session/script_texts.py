"""Reading a workspace's scripts and notebooks, each again only when it has changed."""

from collections.abc import Collection, Sequence
from functools import cached_property

from torchready.formats.file_names import is_test
from torchready.matrix.known_issues import lacking_names
from torchready.matrix.matrix import Matrix
from torchready.model.compile_site import CompileSite
from torchready.model.paths import is_notebook
from torchready.model.text import Document
from torchready.project.files import Unreadable
from torchready.scripts.api import (
    Documents,
    compile_sites,
    imports_torch,
    is_relevant,
    may_compile,
    may_install,
    may_use_failing_name,
    names_restored_by,
)
from torchready.system.fs import LARGEST_FILE, Stamp, document_of, read_stamped, stamp

# Outputs, which are not parsed, make up most of a notebook.
LARGEST_NOTEBOOK = 20 * LARGEST_FILE


class ScriptTexts:
    """The texts of the scripts that may bear on a check. The others are dropped as soon as they are read."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self.texts: dict[str, Documents] = {}
        self.installing: dict[str, Documents] = {}
        """The texts that may run an installer or declare dependencies."""
        self.compile_sites: dict[str, tuple[CompileSite, ...]] = {}
        """The places where each script compiles an extension."""
        self.using_failing_names: set[str] = set()
        """The scripts that may use a name which fails with some releases."""
        self.restored: dict[str, frozenset[str]] = {}
        """The removed names that each script puts back for a package which needs them."""
        self._on_disk: dict[str, tuple[Stamp, Document | None]] = {}

    @cached_property
    def _lacking_names(self) -> frozenset[str]:
        return lacking_names(self._matrix)

    @property
    def compiling_paths(self) -> list[str]:
        """The scripts and notebooks that may compile an extension."""
        return list(self.compile_sites)

    @property
    def stamps(self) -> dict[str, Stamp]:
        """The stamp of each relevant file, from when it was read."""
        return {path: read_at for path, (read_at, document) in self._on_disk.items() if document}

    def from_disk(self, path: str) -> Document | None:
        """Return a file's text, or None if it cannot bear on a check. Raise Unreadable if it cannot be read."""
        if path in self._on_disk:
            read_at, document = self._on_disk[path]
            if read_at == stamp(path):
                return document
            del self._on_disk[path]
        read_at, data = read_stamped(path, LARGEST_NOTEBOOK if is_notebook(path) else LARGEST_FILE)
        document = document_of(path, data) if is_relevant(path, data) else None
        self._on_disk[path] = read_at, document
        return document

    def set(self, path: str, documents: Documents | None) -> None:
        """Record a script's text, or with None forget it."""
        if self.texts.get(path) == documents:
            return
        self.texts.pop(path, None)
        self.installing.pop(path, None)
        self.compile_sites.pop(path, None)
        self.using_failing_names.discard(path)
        self.restored.pop(path, None)
        if not documents:
            return
        self.texts[path] = documents
        data = _encoded(documents)
        if may_install(path, data):
            self.installing[path] = documents
        if may_use_failing_name(data) and not is_test(path):
            self.using_failing_names.add(path)
            if restored := names_restored_by(documents, self._lacking_names):
                self.restored[path] = restored
        if may_compile(data):
            self.compile_sites[path] = tuple(site for document in documents for site in compile_sites(document))

    def imports_torch(self, path: str) -> bool:
        return path in self.texts and imports_torch(_encoded(self.texts[path]), self._matrix, is_json=False)

    def keep_only(self, paths: Collection[str]) -> None:
        self._on_disk = {path: entry for path, entry in self._on_disk.items() if path in paths}
        for path in list(self.texts):
            if path not in paths:
                self.set(path, None)


class TorchImports:
    """The scripts that import torch. They are looked for only in a project whose files do not list it."""

    def __init__(self) -> None:
        self.importers: set[str] = set()
        self._stamps: dict[str, Stamp] = {}

    @property
    def found(self) -> bool:
        return bool(self.importers)

    def in_order(self, paths: Sequence[str]) -> list[str]:
        """Put first the script that imported torch last time, since one is enough."""
        return sorted(paths, key=lambda path: path not in self.importers)

    def look_at(self, path: str, open_text: Documents | None, matrix: Matrix) -> None:
        """Note whether a script imports torch. `open_text` is its text in an editor, if it is open."""
        if open_text is None and path in self._stamps and self._stamps[path] == stamp(path):
            return
        self.importers.discard(path)
        self._stamps.pop(path, None)
        if open_text is not None:
            data, is_json = _encoded(open_text), False
        else:
            try:
                self._stamps[path], data = read_stamped(path, LARGEST_NOTEBOOK)
            except Unreadable:
                return
            is_json = is_notebook(path)
        if imports_torch(data, matrix, is_json=is_json):
            self.importers.add(path)

    def keep_only(self, paths: Collection[str]) -> None:
        self.importers.intersection_update(paths)
        self._stamps = {path: read_at for path, read_at in self._stamps.items() if path in paths}


def _encoded(documents: Documents) -> bytes:
    return "\n".join(document.text for document in documents).encode(errors="replace")
