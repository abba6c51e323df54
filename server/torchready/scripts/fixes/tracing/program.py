"""A script with the project's modules that it imports, as one list of top-level units."""

import ast
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from torchready.model.paths import is_within, joined, name_of, parent
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource, last_line, parse_script
from torchready.scripts.syntax import bound_names, in_scope, is_guard

_MOST_MODULES = 400
_parse = lru_cache(maxsize=64)(parse_script)


class TooLarge(Exception):
    """The program is past a limit of the tracing."""


class Module:
    def __init__(self, stem: str, body: Sequence[ast.stmt]) -> None:
        self.stem = stem
        """Its path without `.py`. A package's is its folder."""
        self.path = f"{stem}.py"
        self.body = body
        self.nodes = [node for statement in body for node in ast.walk(statement)]
        declared = {name for node in self.nodes if isinstance(node, ast.Global) for name in node.names}
        self.names = bound_names(body) | declared
        self.stars = [node for node in in_scope(body) if isinstance(node, ast.ImportFrom) and node.names[0].name == "*"]


class Unit(NamedTuple):
    """A top-level statement, or several that share a line. It is guarded whole or left alone."""

    module: Module
    statements: list[ast.stmt]


class Program:
    def __init__(self, source: ScriptSource, modules: ProjectModules | None) -> None:
        self._project = modules
        self.script = Module(source.documents[0].path.rpartition(".")[0], source.body)
        self.modules = {self.script.stem: self.script}
        self.units: list[Unit] = []
        """Those of the imported modules, and then the script's."""
        self._add(self.script)

    def place(self, module: Module, node: ast.expr | ast.stmt) -> str:
        return f"line {node.lineno}" if module is self.script else f"line {node.lineno} of {name_of(module.path)}"

    def find(self, importer: Module, dotted: str, level: int = 0) -> Module | None:
        """The project's module that an import names."""
        parts = dotted.split(".") if dotted else []
        if self._project is None or (not level and parts[0] in (*sys.stdlib_module_names, "torch")):
            return None
        for folder in self._search_path(importer, level):
            if found := self._at(folder if not parts else joined(folder, "/".join(parts))):
                return found
        return None

    def submodule(self, package: Module, name: str) -> Module | None:
        return self.modules.get(f"{package.stem}/{name}")

    def _search_path(self, importer: Module, level: int) -> Iterator[str]:
        if level:
            yield joined(parent(importer.path), "/".join([".", *[".."] * (level - 1)]))
            return
        # Scripts add the folders above them to `sys.path`, or run where the project is installed.
        folder = parent(self.script.path)
        yield folder
        while self._project and folder != self._project.project_root and is_within(folder, self._project.project_root):
            folder = parent(folder)
            yield folder

    def _at(self, stem: str) -> Module | None:
        if stem in self.modules or self._project is None:
            return self.modules.get(stem)
        files = self._project.finder
        inside = files.names_in(stem)
        if "__init__.py" in inside:
            path = f"{stem}/__init__.py"
        elif f"{name_of(stem)}.py" in files.names_in(parent(stem)):
            path = f"{stem}.py"
        elif any(name.endswith(".py") for name in inside):
            return self.modules.setdefault(stem, Module(stem, []))
        else:
            return None
        document = files.read(path)
        source = _parse(document) if document else None
        if source is None:
            return None
        if len(self.modules) >= _MOST_MODULES:
            raise TooLarge
        self.modules[stem] = module = Module(stem, source.body)
        module.path = path
        self._add(module)
        return module

    def _add(self, module: Module) -> None:
        for node in module.nodes:
            for dotted, level in _imported_names(node):
                parts = dotted.split(".")
                for count in range(1, len(parts) + 1):
                    self.find(module, ".".join(parts[:count]), level)
        for statements in _split(module.body):
            if module is self.script or not is_guard(statements[0]):
                self.units.append(Unit(module, statements))


def _imported_names(node: ast.AST) -> list[tuple[str, int]]:
    if isinstance(node, ast.Import):
        return [(alias.name, 0) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [(f"{node.module or ''}.{alias.name}".lstrip("."), node.level) for alias in node.names]
    return []


def _split(body: Sequence[ast.stmt]) -> list[list[ast.stmt]]:
    groups: list[list[ast.stmt]] = []
    for statement in body:
        if groups and (statement.lineno == last_line(groups[-1][-1]) or statement.col_offset):
            groups[-1].append(statement)
        else:
            groups.append([statement])
    return groups
