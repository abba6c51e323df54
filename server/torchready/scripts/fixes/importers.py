"""The names that the project's other files take from a script, which a guard must not take away from them."""

import ast
import re
from collections.abc import Sequence

from torchready.formats.notebook import read_notebook
from torchready.model.paths import is_notebook, is_within, joined, name_of, parent, relative
from torchready.model.text import Document
from torchready.scripts.fixes.guard_plan import NoSafeGuard
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource, parse_with_magics
from torchready.scripts.syntax import (
    IMPORTS,
    bound_names,
    declared_global,
    is_star_import,
    last_name,
    root_name,
    string_constants,
    walk_all,
)

_LOADS_BY_NAME = ("import_module", "__import__", "importorskip", "run_module", "run_path", "spec_from_file_location")


def exported_names(modules: ProjectModules, source: ScriptSource) -> dict[str, set[str]]:
    """Return, for each file that imports the script, the names that it uses. This may raise NoSafeGuard."""
    exported: dict[str, set[str]] = {}
    script_names = bound_names(source.body) | declared_global(walk_all(source.body))
    script_stem = _stem(modules.script)
    # A module that has `from script import *` passes the names on to its own importers, and so joins this list.
    stems = [script_stem]
    for stem in stems:
        for path, documents in modules.finder.possible_importers(name_of(stem), modules.project_root):
            if path == modules.script:
                continue
            shown_path = relative(path, modules.project_root)
            importer = _Importer(path, _parse_importer(shown_path, documents, name_of(stem)), stem, modules)
            names = importer.used_names(script_names)
            if stem == script_stem and importer.runs_module and not names:
                reason = f"{shown_path} imports this file only to run it, which a guard would stop"
                raise NoSafeGuard(reason, "have it call a function")
            if names & script_names:
                exported.setdefault(shown_path, set()).update(names & script_names)
            if importer.imports_star and _stem(path) not in stems:
                stems.append(_stem(path))
    return exported


def _stem(path: str) -> str:
    """Return a module's path without its suffix, or a package's folder."""
    return path.rpartition(".")[0].removesuffix("/__init__")


def _parse_importer(shown_path: str, documents: Sequence[Document], module: str) -> list[ast.stmt]:
    """Return the statements of a file, or of the cells of a notebook that is open in an editor."""
    if is_notebook(documents[0].path) and (notebook := read_notebook(documents[0])):
        documents = notebook.cells
    statements: list[ast.stmt] = []
    for document in documents:
        # A notebook that is still JSON here is damaged.
        if not is_notebook(document.path) and (source := parse_with_magics(document)):
            statements += source.body
        elif re.search(rf"\b(?:import|from)\b.*\b{re.escape(module)}\b", document.text):
            reason = f"{shown_path} seems to import this file, and does not parse"
            raise NoSafeGuard(reason, "see what it takes from this one")
    return statements


class _Importer:
    """One file's use of the module at `stem`. `used_names` also sets the two public attributes."""

    def __init__(self, path: str, body: list[ast.stmt], stem: str, modules: ProjectModules) -> None:
        self._path = path
        self._body = body
        self._stem = stem
        self._modules = modules
        self._nodes = list(walk_all(body))
        self._aliases: set[str] = set()
        """The names, perhaps dotted, under which it has the module itself."""
        self._imported_names: set[str] = set()
        """The names that any of its imports bind."""
        self.runs_module = False
        """Whether it imports the module as a whole, which may be only for the module's effects."""
        self.imports_star = False

    def used_names(self, available: set[str]) -> set[str]:
        """Return the names that it may take from the module, which defines those in `available`."""
        names: set[str] = set()
        for node in self._nodes:
            if isinstance(node, IMPORTS):
                names |= self._read_import(node, available)
            elif isinstance(node, ast.Call) and self._loads_module(node):
                self.runs_module = True
                names |= available
        attributes = self._attributes_read()
        if "__dict__" in attributes:
            return names | available
        return names | (attributes & available)

    def _read_import(self, node: ast.Import | ast.ImportFrom, available: set[str]) -> set[str]:
        source, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
        # A package's `from . import train` is there for the package's importers.
        is_package = self._path.endswith("/__init__.py")
        names: set[str] = set()
        for alias in node.names:
            self._imported_names.add(alias.asname or alias.name.partition(".")[0])
            if self._is_module(f"{source}.{alias.name}".lstrip("."), level):
                self.runs_module = not is_package
                self._aliases.add(alias.asname or alias.name)
            elif isinstance(node, ast.Import) or not self._is_module(source, level):
                continue
            elif alias.name == "*":
                self.imports_star = True
                self.runs_module |= not is_package
                names |= self._free_names() & available
            else:
                names.add(alias.name)
        return names

    def _attributes_read(self) -> set[str]:
        """Return the attributes that it reads of the module. "__dict__" stands for any, as when it is passed on."""
        attribute_of = {node.value: node.attr for node in self._nodes if isinstance(node, ast.Attribute)}
        attributes = set()
        for node in self._nodes:
            if isinstance(node, ast.Name) and node.id in self._aliases and isinstance(node.ctx, ast.Load):
                attributes.add(attribute_of.get(node, "__dict__"))
            elif isinstance(node, ast.Attribute) and self._may_be_module(node):
                if node in attribute_of:
                    attributes.add(attribute_of[node])
                elif ast.unparse(node) in self._aliases:
                    attributes.add("__dict__")
        return attributes

    def _may_be_module(self, node: ast.Attribute) -> bool:
        # As in `package.train.x`, where it may be another file that imports `train` into the package.
        return node.attr == name_of(self._stem) and root_name(node) in self._imported_names

    def _is_module(self, dotted: str, level: int) -> bool:
        """Tell whether a name in an import, with `level` dots before it, may be the module."""
        tail, folder = dotted.replace(".", "/"), parent(self._path)
        if level:
            package = "." + "/.." * (level - 1)
            return joined(folder, f"{package}/{tail or '.'}") == self._stem
        if not self._stem.endswith(f"/{tail}"):
            return False
        # A module of that name beside the importer is the one meant, unless it may be run from the script's folder.
        sibling = joined(folder, tail)
        if sibling == self._stem or f"{name_of(sibling)}.py" not in self._modules.finder.names_in(parent(sibling)):
            return True
        return is_within(folder, self._stem.removesuffix(f"/{tail}"))

    def _loads_module(self, call: ast.Call) -> bool:
        """Tell whether a call such as `import_module("train")` loads the module, and not as the main program."""
        if last_name(call) not in _LOADS_BY_NAME:
            return False
        texts = string_constants(ast.walk(call))
        names = {re.split(r"[./\\]", text.removesuffix(".py"))[-1] for text in texts}
        return name_of(self._stem) in names and "__main__" not in texts

    def _free_names(self) -> set[str]:
        """Return the names that it may read before it has set them itself."""
        free: set[str] = set()
        bound: set[str] = set()
        for statement in self._body:
            free |= _names_read(statement) - bound
            if isinstance(statement, ast.ImportFrom) and is_star_import(statement):
                bound.clear()
            elif isinstance(statement, (ast.Assign, ast.FunctionDef, ast.ClassDef, *IMPORTS)):
                bound |= bound_names([statement])
        return free


def _names_read(node: ast.AST) -> set[str]:
    """Return the names that a node may read from the scope around it."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if isinstance(node, ast.Global):
        return set(node.names)
    names = set().union(*map(_names_read, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    elif isinstance(node, ast.For):
        names -= bound_names([node.target]) - _names_read(node.iter)
    elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        parameters = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
        local_names = (parameters | bound_names(node.body)) - declared_global(ast.walk(node))
        names -= local_names - _names_read(node.args)
    return names
