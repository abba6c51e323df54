"""A script with the project's modules that it imports, as one list of top-level units."""

import ast
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from torchready.model.paths import is_within, joined, name_of, parent
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource, last_line, parse_script
from torchready.scripts.syntax import (
    DEFINITIONS,
    IMPORTS,
    bound_names,
    declared_global,
    in_scope,
    is_guard,
    is_star_import,
    walk_all,
)

_MAX_MODULES = 400
_parse = lru_cache(maxsize=64)(parse_script)


class ProgramTooLarge(Exception):
    """The program is past a limit of the tracing."""


class ProgramModule:
    """The script, or one of the project's modules or packages."""

    def __init__(self, stem: str, body: Sequence[ast.stmt], path: str | None = None) -> None:
        self.stem = stem
        """Its path without `.py`. A package's is its folder."""
        self.path = path or f"{stem}.py"
        self.body = body
        self.nodes = list(walk_all(body))
        self.names = bound_names(body) | declared_global(self.nodes)
        self.star_imports = [
            node for node in in_scope(body) if isinstance(node, ast.ImportFrom) and is_star_import(node)
        ]


class TopLevelUnit(NamedTuple):
    """A top-level statement, or several that share a line. It is guarded whole or left alone."""

    module: ProgramModule
    statements: list[ast.stmt]

    @property
    def is_guard(self) -> bool:
        return is_guard(self.statements[0])

    def surely_bound(self) -> set[str]:
        """Return the variables whose earlier values are gone once the unit has run."""
        first = self.statements[0]
        if isinstance(first, ast.Assign):
            return bound_names(first.targets)
        if isinstance(first, ast.With):
            return bound_names(item.optional_vars for item in first.items if item.optional_vars)
        if isinstance(first, (*DEFINITIONS, *IMPORTS)) or (isinstance(first, ast.AnnAssign) and first.value):
            # One `import *` adds to another.
            return bound_names([first]) - {"*"}
        return set()


class Program:
    """A script and every module of the project that it may import. Making one may raise ProgramTooLarge."""

    def __init__(self, source: ScriptSource, project: ProjectModules | None) -> None:
        self._project = project
        self.script = ProgramModule(source.documents[0].path.rpartition(".")[0], source.body)
        self._modules = {self.script.stem: self.script}
        self.units: list[TopLevelUnit] = []
        """The units of the imported modules, and then the script's."""
        self._add(self.script)

    def place(self, module: ProgramModule, node: ast.expr | ast.stmt) -> str:
        """Name a node's line for a message."""
        if module is self.script:
            return f"line {node.lineno}"
        return f"line {node.lineno} of {name_of(module.path)}"

    def find(self, importer: ProgramModule, dotted: str, level: int = 0) -> ProgramModule | None:
        """Return the project's module that an import names, and add it to the program if it is new."""
        package = dotted.partition(".")[0]
        if self._project is None or (not level and (package in sys.stdlib_module_names or package == "torch")):
            return None
        for folder in self._search_path(self._project, importer, level):
            stem = joined(folder, dotted.replace(".", "/")) if dotted else folder
            if module := self._module_at(self._project, stem):
                return module
        return None

    def submodule(self, package: ProgramModule, name: str) -> ProgramModule | None:
        return self._modules.get(f"{package.stem}/{name}")

    def _search_path(self, project: ProjectModules, importer: ProgramModule, level: int) -> Iterator[str]:
        if level:
            yield joined(parent(importer.path), "." + "/.." * (level - 1))
            return
        # Scripts add the folders above them to `sys.path`, or run where the project is installed.
        folder = parent(self.script.path)
        yield folder
        while folder != project.project_root and is_within(folder, project.project_root):
            folder = parent(folder)
            yield folder

    def _module_at(self, project: ProjectModules, stem: str) -> ProgramModule | None:
        if stem in self._modules:
            return self._modules[stem]
        entries = project.finder.names_in(stem)
        if "__init__.py" in entries:
            path = f"{stem}/__init__.py"
        elif f"{name_of(stem)}.py" in project.finder.names_in(parent(stem)):
            path = f"{stem}.py"
        elif any(name.endswith(".py") for name in entries):
            # A namespace package.
            return self._modules.setdefault(stem, ProgramModule(stem, []))
        else:
            return None
        document = project.finder.read(path)
        source = _parse(document) if document else None
        if source is None:
            return None
        if len(self._modules) >= _MAX_MODULES:
            raise ProgramTooLarge
        module = self._modules[stem] = ProgramModule(stem, source.body, path)
        self._add(module)
        return module

    def _add(self, module: ProgramModule) -> None:
        """Add the units of all that a module imports, and then its own."""
        for node in module.nodes:
            for dotted, level in _imported_names(node):
                parts = dotted.split(".")
                for count in range(1, len(parts) + 1):
                    self.find(module, ".".join(parts[:count]), level)
        for statements in _group_by_line(module.body):
            if module is self.script or not is_guard(statements[0]):
                self.units.append(TopLevelUnit(module, statements))


def _imported_names(node: ast.AST) -> list[tuple[str, int]]:
    """Return each dotted name that a node imports, with its count of leading dots."""
    if isinstance(node, ast.Import):
        return [(alias.name, 0) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        prefix = f"{node.module}." if node.module else ""
        return [(prefix + alias.name, node.level) for alias in node.names]
    return []


def _group_by_line(body: Sequence[ast.stmt]) -> list[list[ast.stmt]]:
    groups: list[list[ast.stmt]] = []
    for statement in body:
        if groups and (statement.lineno == last_line(groups[-1][-1]) or statement.col_offset):
            groups[-1].append(statement)
        else:
            groups.append([statement])
    return groups
