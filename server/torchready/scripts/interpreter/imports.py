"""Execute imports. One of the project's own modules is run only when something in it is used."""

import ast
from collections.abc import Sequence

from torchready.model.paths import name_of, parent, relative
from torchready.model.text import Document
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Import
from torchready.scripts.interpreter.calls import Calls
from torchready.scripts.interpreter.values import UNKNOWN, Const, Imported, Names, Ref, Value
from torchready.scripts.library import platforms
from torchready.scripts.modules import ProjectModules, parse_imported
from torchready.scripts.prefilter import mentions_workers
from torchready.scripts.source import ScriptSource

# What a module may do for the whole process, merely by being imported.
_PROCESS_WIDE = ("set_start_method", "USE_LIBUV", "suppress_errors", "TORCHDYNAMO_DISABLE")
_MOST_MODULES = 24
_MOST_HOPS = 8


class Imports(Calls):
    def __init__(self, source: ScriptSource, target: ScriptContext, modules: ProjectModules | None) -> None:
        super().__init__(source, target)
        self._modules = modules
        self._scopes: dict[str, Names | None] = {}
        self._hops = 0

    def import_modules(self, node: ast.Import) -> None:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            self.bind(alias.asname or package, self._named_import(alias.name if alias.asname else package, node))
            self._note_import(package, self._named_import(alias.name, node), node)

    def import_names(self, node: ast.ImportFrom) -> None:
        module = "." * node.level + (node.module or "")
        value: Value = UNKNOWN
        for alias in node.names:
            if alias.name == "*":
                value = self._named_import(module, node)
                self.scope.root.stars += (value if isinstance(value, Ref) else Ref(module),)
                for name, old in list(self.scope.items()):
                    if isinstance(old, Const) and name != "__name__":
                        self.store(self.scope, name, UNKNOWN)
            else:
                value = self._named_import(f"{module}.{alias.name}" if node.module else module + alias.name, node)
                self.bind(alias.asname or alias.name, value)
        self._note_import(module.partition(".")[0] or ".", value, node)

    def settle(self, name: Imported) -> Value:
        found = self.place_of(name.parts)
        if found is None or self._hops >= _MOST_HOPS:
            return name
        scope, last = found
        # Modules may import a name from each other without end.
        self._hops += 1
        value = scope.get(last) or self.from_stars(scope, last) or name
        if isinstance(value, Imported) and value is not name:
            value = self.settle(value)
        self._hops -= 1
        return value

    def place_of(self, parts: Sequence[str]) -> tuple[Names, str] | None:
        """The variables of the module that holds a dotted name, and its name there."""
        found = self._modules.find(parts) if self._modules else None
        scope = self._load(found[0]) if found and len(found[1]) == 1 else None
        return None if found is None or scope is None else (scope, found[1][0])

    def _named_import(self, dotted: str, node: ast.stmt) -> Value:
        modules, plain = self._modules, dotted.lstrip(".")
        parts = plain.split(".") if plain else []
        if modules and dotted == plain and modules.has(parts[0]):
            return Imported(dotted, parts)
        if modules and dotted != plain and not self.source.owns(node):
            package = relative(parent(self.source.home(node).documents[0].path), modules.folder).split("/")
            kept = len(package) + 1 - (len(dotted) - len(plain))
            if kept > 0:
                return Imported(dotted, package[:kept] + parts)
        return platforms.resolve(self, dotted)

    def _note_import(self, package: str, value: Value, node: ast.stmt) -> None:
        found = self._modules.find(value.parts) if self._modules and isinstance(value, Imported) else None
        if found and any(word in found[0].text for word in _PROCESS_WIDE):
            self._load(found[0])
        if self.worker is None and self.source.owns(node):
            self.analysis.imports.append(Import(package, node, self.reach, self.statement, found[0] if found else None))

    def _load(self, document: Document) -> Names | None:
        if document.path not in self._scopes and self._modules and len(self._scopes) < _MOST_MODULES:
            source = parse_imported(document)
            if source is None:
                return None
            self._scopes[document.path] = scope = Names()
            scope["__name__"] = Const(document.path)
            self.source.admit(source)
            self.run_module(source.body, scope)
        elif document.path not in self._scopes and mentions_workers(document.text):
            clause = f"only {_MOST_MODULES} of its modules are followed, and {name_of(document.path)} is not among them"
            self.analysis.gaps.append((self.statement, clause))
        return self._scopes.get(document.path)
