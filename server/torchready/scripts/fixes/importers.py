"""The names that the project's other files take from a script, which a guard must not take away from them."""

import ast
import re
from collections.abc import Iterator, Sequence

from torchready.formats.notebook import read_notebook
from torchready.model.paths import is_notebook, is_within, joined, name_of, parent, relative
from torchready.model.text import Document
from torchready.scripts.fixes.guard_plan import NoSafeGuard
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource, parse_cells, parse_script
from torchready.scripts.syntax import FUNCTIONS, bound_names, last_name, root_name

_LOADS_BY_NAME = ("import_module", "__import__", "importorskip", "run_module", "run_path", "spec_from_file_location")


def exported_names(modules: ProjectModules, source: ScriptSource) -> dict[str, set[str]]:
    """For each file that imports the script, the names that it uses. Raises NoSafeGuard."""
    exported: dict[str, set[str]] = {}
    declared = [node for top in source.body for node in ast.walk(top) if isinstance(node, ast.Global)]
    everything = bound_names(source.body).union(*(node.names for node in declared))
    # A module that has `from script import *` passes the names on to its own importers.
    stems = [_stem(modules.script)]
    for stem in stems:
        for path, documents in modules.finder.possible_importers(name_of(stem), modules.project_root):
            if path == modules.script:
                continue
            shown, is_direct = relative(path, modules.project_root), stem == stems[0]
            importer = _Importer(path, _statements(shown, documents, name_of(stem)), stem, modules)
            names = set(importer.names(everything))
            if is_direct and importer.runs_it and not names:
                raise NoSafeGuard(
                    f"{shown} imports this file only to run it, which a guard would stop", "have it call a function"
                )
            if names & everything:
                exported.setdefault(shown, set()).update(names & everything)
            if importer.has_star and _stem(path) not in stems:
                stems.append(_stem(path))
    return exported


def _stem(path: str) -> str:
    return path.rpartition(".")[0].removesuffix("/__init__")


def _statements(shown: str, documents: Sequence[Document], name: str) -> list[ast.stmt]:
    """`documents` are a file, or the cells of a notebook that is open in an editor."""
    notebook = read_notebook(documents[0]) if is_notebook(documents[0].path) else None
    statements: list[ast.stmt] = []
    for document in notebook.cells if notebook else documents:
        source = None if is_notebook(document.path) else parse_script(document) or parse_cells([document])
        if source is not None:
            statements += source.body
        elif re.search(rf"\b(?:import|from)\b.*\b{re.escape(name)}\b", document.text):
            raise NoSafeGuard(
                f"{shown} seems to import this file, and does not parse", "see what it takes from this one"
            )
    return statements


class _Importer:
    """One file's use of the module at `stem`."""

    def __init__(self, path: str, body: list[ast.stmt], stem: str, modules: ProjectModules) -> None:
        self._path, self._body, self._stem, self._modules = path, body, stem, modules
        self._nodes = [node for top in body for node in ast.walk(top)]
        self.runs_it = False
        self.has_star = False

    def names(self, everything: set[str]) -> Iterator[str]:
        aliases: set[str] = set()
        packages: set[str] = set()
        for node in self._nodes:
            if isinstance(node, ast.Call) and self._loads_it(node):
                self.runs_it = True
                yield from everything
            for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
                base, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
                packages.add(alias.asname or alias.name.partition(".")[0])
                if self._is_it(f"{base}.{alias.name}".lstrip("."), level):
                    # A package's `from . import train` is there for the package's importers.
                    self.runs_it = not self._path.endswith("/__init__.py")
                    aliases.add(alias.asname or alias.name)
                elif isinstance(node, ast.ImportFrom) and self._is_it(base, level):
                    self.has_star |= alias.name == "*"
                    self.runs_it |= alias.name == "*" and not self._path.endswith("/__init__.py")
                    yield from self._free_names() & everything if alias.name == "*" else [alias.name]
        looked_into = {node.value: node.attr for node in self._nodes if isinstance(node, ast.Attribute)}
        for node in self._nodes:
            if isinstance(node, ast.Name) and node.id in aliases and isinstance(node.ctx, ast.Load):
                attribute = looked_into.get(node, "__dict__")
            elif isinstance(node, ast.Attribute) and node.attr == name_of(self._stem) and root_name(node) in packages:
                # `package.train.x`, where it may be another file that imports `train` into the package.
                attribute = looked_into.get(node, "__dict__" if ast.unparse(node) in aliases else "")
            else:
                continue
            yield from everything if attribute == "__dict__" else {attribute} & everything

    def _is_it(self, dotted: str, level: int) -> bool:
        tail, folder = dotted.replace(".", "/"), parent(self._path)
        if level:
            return joined(folder, "/".join([".", *[".."] * (level - 1), tail or "."])) == self._stem
        if not self._stem.endswith(f"/{tail}"):
            return False
        # A module of that name beside the importer is the one meant, unless it may be run from the script's folder.
        beside = joined(folder, tail)
        has_own = beside != self._stem and f"{name_of(beside)}.py" in self._modules.finder.names_in(parent(beside))
        return not has_own or is_within(folder, self._stem[: -len(tail) - 1])

    def _loads_it(self, call: ast.Call) -> bool:
        if last_name(call) not in _LOADS_BY_NAME:
            return False
        texts = [
            node.value for node in ast.walk(call) if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
        names = {re.split(r"[./\\]", text.removesuffix(".py"))[-1] for text in texts}
        return name_of(self._stem) in names and "__main__" not in texts

    def _free_names(self) -> set[str]:
        """The names that it may read before it has set them itself."""
        free: set[str] = set()
        own: set[str] = set()
        for top in self._body:
            free |= _read_in(top) - own
            if isinstance(top, ast.ImportFrom) and top.names[0].name == "*":
                own.clear()
            elif isinstance(top, (ast.Assign, ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)):
                own |= bound_names([top])
        return free


def _read_in(node: ast.AST) -> set[str]:
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if isinstance(node, ast.Global):
        return set(node.names)
    names = set().union(*map(_read_in, ast.iter_child_nodes(node)))
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        names.add(node.target.id)
    elif isinstance(node, ast.For):
        names -= bound_names([node.target]) - _read_in(node.iter)
    elif isinstance(node, FUNCTIONS) and not isinstance(node, ast.Lambda):
        declared = {name for inner in ast.walk(node) if isinstance(inner, ast.Global) for name in inner.names}
        parameters = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
        names -= (parameters | bound_names(node.body)) - declared - _read_in(node.args)
    return names
