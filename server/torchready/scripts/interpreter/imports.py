"""Execute imports. One of the project's own modules is run only when something in it is used."""

import ast
from collections.abc import Callable
from typing import Any

from torchready.model.paths import name_of, parent, relative
from torchready.model.text import Document
from torchready.scripts.events import ImportEvent
from torchready.scripts.interpreter.run import AbstractRun
from torchready.scripts.interpreter.values import UNKNOWN, AbstractValue, Const, ImportRef, ProjectRef, Variables
from torchready.scripts.library import platforms
from torchready.scripts.modules import parse_imported
from torchready.scripts.prefilter import mentions_workers

# What a module may do for the whole process, merely by being imported.
_PROCESS_WIDE = ("set_start_method", "USE_LIBUV", "suppress_errors", "TORCHDYNAMO_DISABLE")
_MAX_MODULES = 24
# Modules may import a name from each other without end.
_MAX_HOPS = 8


def resolve(run: AbstractRun, reference: ProjectRef) -> AbstractValue:
    """Return the value that a module of the project gives a name, or the reference if that cannot be told."""
    variable = find_variable(run, reference)
    if variable is None or run.import_hops >= _MAX_HOPS:
        return reference
    scope, name = variable
    run.import_hops += 1
    value = scope[name] if name in scope else from_star_imports(run, scope, name)
    if isinstance(value, ProjectRef) and value is not reference:
        value = resolve(run, value)
    run.import_hops -= 1
    return reference if value is None else value


def find_variable(run: AbstractRun, reference: ProjectRef) -> tuple[Variables, str] | None:
    """Return the scope and the name of the module-level variable that a reference leads to."""
    match = run.modules.find(reference.parts) if run.modules else None
    if match is None or len(match.attributes) != 1:
        return None
    scope = _load_module(run, match.document)
    return None if scope is None else (scope, match.attributes[0])


def from_star_imports(run: AbstractRun, scope: Variables, name: str) -> AbstractValue | None:
    """Return what an `import *` from one of the project's modules brings under this name."""
    for module in reversed(scope.star_imports):
        if isinstance(module, ProjectRef):
            reference = module.child(name)
            value = resolve(run, reference)
            if value is not reference:
                return value
    return None


def _import(run: AbstractRun, node: ast.Import) -> None:
    for alias in node.names:
        package = alias.name.partition(".")[0]
        if alias.asname:
            run.bind(alias.asname, _imported_value(run, alias.name, node))
        else:
            run.bind(package, _imported_value(run, package, node))
        _note_import(run, package, _imported_value(run, alias.name, node), node)


def _import_from(run: AbstractRun, node: ast.ImportFrom) -> None:
    module = "." * node.level + (node.module or "")
    value: AbstractValue = UNKNOWN
    for alias in node.names:
        if alias.name == "*":
            value = _imported_value(run, module, node)
            _import_star(run, value if isinstance(value, ImportRef) else ImportRef(module))
        else:
            dotted = f"{module}.{alias.name}" if node.module else module + alias.name
            value = _imported_value(run, dotted, node)
            run.bind(alias.asname or alias.name, value)
    package = "." if node.level else module.partition(".")[0]
    _note_import(run, package, value, node)


def _import_star(run: AbstractRun, module: ImportRef) -> None:
    run.scope.root.star_imports += (module,)
    # It may replace any constant that was set before it.
    for name, value in list(run.scope.items()):
        if isinstance(value, Const) and name != "__name__":
            run.store(run.scope, name, UNKNOWN)


def _imported_value(run: AbstractRun, dotted: str, node: ast.stmt) -> AbstractValue:
    """Return what a dotted name stands for in an import. A relative one starts with dots."""
    absolute = dotted.lstrip(".")
    level = len(dotted) - len(absolute)
    parts = absolute.split(".") if absolute else []
    if run.modules and not level and run.modules.has(parts[0]):
        return ProjectRef(dotted, parts)
    if run.modules and level and not run.source.owns(node):
        importer = run.source.source_of(node).documents[0].path
        package = relative(parent(importer), run.modules.folder).split("/")
        depth = len(package) + 1 - level
        if depth > 0:
            return ProjectRef(dotted, package[:depth] + parts)
    return platforms.foreign_value(run, dotted)


def _note_import(run: AbstractRun, package: str, value: AbstractValue, node: ast.stmt) -> None:
    match = run.modules.find(value.parts) if run.modules and isinstance(value, ProjectRef) else None
    module = match.document if match else None
    if module and any(word in module.text for word in _PROCESS_WIDE):
        _load_module(run, module)
    if run.worker is None and run.source.owns(node):
        event = ImportEvent(package, node, run.reachability, statement=run.statement, project_module=module)
        run.analysis.imports.append(event)


def _load_module(run: AbstractRun, document: Document) -> Variables | None:
    """Return a module's variables, running it the first time. Return None if it is not followed."""
    if document.path in run.module_scopes:
        return run.module_scopes[document.path]
    if len(run.module_scopes) >= _MAX_MODULES:
        if mentions_workers(document.text):
            clause = f"only {_MAX_MODULES} of its modules are followed, and {name_of(document.path)} is not among them"
            run.note_limit(run.statement, clause)
        return None
    source = parse_imported(document)
    if source is None:
        return None
    scope = run.module_scopes[document.path] = Variables()
    scope["__name__"] = Const(document.path)
    run.source.add_imported(source)
    run.run_module(source.body, scope)
    return scope


EXECUTORS: dict[type, Callable[[AbstractRun, Any], None]] = {ast.Import: _import, ast.ImportFrom: _import_from}
