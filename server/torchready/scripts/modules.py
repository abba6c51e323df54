"""The project's own modules that a script can import: those in its folder and below."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Protocol

from torchready.model.paths import joined, parent
from torchready.model.text import Document
from torchready.scripts.source import ScriptSource, parse_module

# A module without one of these decides nothing about workers, unless it is short enough to only pass names on.
_WORTH_PARSING = ("orker", "WORKER", "DataLoader", "multiprocess", "ProcessPool", "__getitem__", "add_argument")
_SHORT = 2000
_MOST_PARSED = 64
_TOP_LEVEL_IMPORT = re.compile(r"^(?:from +([\w.]+) +import +\(?|import +)([\w., ]*)", re.MULTILINE)

_Place = tuple[Document, Sequence[str]]
"""The module in which a dotted name ends, and the parts that are left to look up in it."""


class ModuleSource(Protocol):
    def names_in(self, folder: str) -> Collection[str]: ...

    def read(self, path: str) -> Document | None: ...

    def top_of(self, folder: str) -> str:
        """The top folder of the project."""

    def mentioning(self, name: str, top: str) -> Iterator[tuple[str, Sequence[Document]]]:
        """The path and the text, or the cells, of each file that may import a module of this name."""


class Parsed:
    """The trees of imported modules, which many scripts share."""

    def __init__(self) -> None:
        self._sources: dict[Document, ScriptSource | None] = {}
        self._numbers = count(1)

    def of(self, document: Document) -> ScriptSource | None:
        if document not in self._sources:
            text = document.text
            if len(text) > _SHORT and not any(word in text for word in _WORTH_PARSING):
                return None
            if len(self._sources) >= _MOST_PARSED:
                del self._sources[next(iter(self._sources))]
            self._sources[document] = parse_module(document, next(self._numbers))
        return self._sources[document]


class Modules:
    def __init__(self, script: str, files: ModuleSource, parsed: Parsed) -> None:
        self.script = script
        self.folder = parent(script)
        self.files = files
        self.parsed = parsed
        self._places: dict[tuple[str, ...], _Place | None] = {}

    @cached_property
    def top(self) -> str:
        return self.files.top_of(self.folder)

    def has(self, package: str) -> bool:
        """Whether an absolute import of this name may find the project's own code."""
        if package in sys.stdlib_module_names or package == "torch":
            return False
        names = self.files.names_in(self.folder)
        return package in names or f"{package}.py" in names

    def find(self, parts: Sequence[str]) -> _Place | None:
        if (key := tuple(parts)) not in self._places:
            self._places[key] = self._search(key)
        return self._places[key]

    def _search(self, parts: Sequence[str]) -> _Place | None:
        folder = self.folder
        for position, part in enumerate(parts):
            names = self.files.names_in(folder)
            is_package = part in names and "__init__.py" in self.files.names_in(joined(folder, part))
            if f"{part}.py" in names and not is_package:
                return self._found(folder, f"{part}.py", parts[position + 1 :])
            if part not in names:
                return self._found(folder, "__init__.py", parts[position:]) if position else None
            folder = joined(folder, part)
        return self._found(folder, "__init__.py", ())

    def imported_by(self, text: str) -> Iterator[tuple[str, Document | None]]:
        """By the look of its unindented lines, each package that a text imports, with the project's own module."""
        for module, names in _TOP_LEVEL_IMPORT.findall(text):
            for name in [words[0] for name in names.split(",") if (words := name.split())] or [""]:
                parts = [part for part in f"{module}.{name}".split(".") if part]
                if parts and not module.startswith("."):
                    found = self.find(parts) if self.has(parts[0]) else None
                    yield parts[0], found[0] if found else None

    def _found(self, folder: str, name: str, rest: Sequence[str]) -> _Place | None:
        document = self.files.read(joined(folder, name)) if name in self.files.names_in(folder) else None
        return None if document is None else (document, rest)
