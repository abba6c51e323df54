"""The project's own modules that a script can import: those in its folder and below."""

import re
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

from torchready.model.paths import joined, parent
from torchready.model.text import Document
from torchready.scripts.context import ModuleFinder
from torchready.scripts.source import ScriptSource, parse_module

# A module without one of these decides nothing about workers, unless it is short enough to only pass names on.
_WORTH_PARSING = ("orker", "WORKER", "DataLoader", "multiprocess", "ProcessPool", "__getitem__", "add_argument")
_SHORT_MODULE_LENGTH = 2000
_MAX_CACHED_TREES = 64
_TOP_LEVEL_IMPORT = re.compile(r"^(?:from +([\w.]+) +import +\(?|import +)([\w., ]*)", re.MULTILINE)

_module_numbers = count(1)


class ModuleMatch(NamedTuple):
    """The module that a dotted name leads to."""

    document: Document
    attributes: Sequence[str]
    """The parts of the name that are left to look up in that module."""


class ProjectModules:
    """Resolves one script's imports to the project's files."""

    def __init__(self, script: str, finder: ModuleFinder) -> None:
        self.script = script
        self.folder = parent(script)
        self.finder = finder
        self._matches: dict[tuple[str, ...], ModuleMatch | None] = {}

    @cached_property
    def project_root(self) -> str:
        return self.finder.project_root(self.folder)

    def has(self, package: str) -> bool:
        """Tell whether an absolute import of this name may find the project's own code."""
        if package in sys.stdlib_module_names or package == "torch":
            return False
        names = self.finder.names_in(self.folder)
        return package in names or f"{package}.py" in names

    def find(self, parts: Sequence[str]) -> ModuleMatch | None:
        """Return the module that holds a dotted name, which starts from the script's folder."""
        key = tuple(parts)
        if key not in self._matches:
            self._matches[key] = self._search(key)
        return self._matches[key]

    def imported_by(self, text: str) -> Iterator[tuple[str, Document | None]]:
        """Yield each package that a text's unindented lines import, with the module if it is the project's own."""
        for module, clauses in _TOP_LEVEL_IMPORT.findall(text):
            if module.startswith("."):
                continue
            names = [clause.split()[0] for clause in clauses.split(",") if clause.strip()]
            if not names:
                # As in `from data import (`, with the names on later lines.
                names = [""]
            for name in names:
                parts = [part for part in f"{module}.{name}".split(".") if part]
                if not parts:
                    continue
                match = self.find(parts) if self.has(parts[0]) else None
                yield parts[0], match.document if match else None

    def _search(self, parts: Sequence[str]) -> ModuleMatch | None:
        folder = self.folder
        for position, part in enumerate(parts):
            names = self.finder.names_in(folder)
            is_package = part in names and "__init__.py" in self.finder.names_in(joined(folder, part))
            if f"{part}.py" in names and not is_package:
                return self._match(folder, f"{part}.py", parts[position + 1 :])
            if part not in names:
                return self._match(folder, "__init__.py", parts[position:]) if position else None
            folder = joined(folder, part)
        return self._match(folder, "__init__.py", ())

    def _match(self, folder: str, name: str, attributes: Sequence[str]) -> ModuleMatch | None:
        if name not in self.finder.names_in(folder):
            return None
        document = self.finder.read(joined(folder, name))
        return None if document is None else ModuleMatch(document, attributes)


def parse_imported(document: Document) -> ScriptSource | None:
    """Parse a module that a script imports. Return None if it does not parse, or cannot bear on workers."""
    text = document.text
    if len(text) > _SHORT_MODULE_LENGTH and not any(word in text for word in _WORTH_PARSING):
        return None
    return _parse_shared(document)


@lru_cache(maxsize=_MAX_CACHED_TREES)
def _parse_shared(document: Document) -> ScriptSource | None:
    """Parse a module once for the many scripts that import it."""
    return parse_module(document, next(_module_numbers))
