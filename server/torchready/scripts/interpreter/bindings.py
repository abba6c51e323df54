"""Execute the statements that bind names: assignments, definitions and imports."""

import ast
from collections.abc import Callable
from typing import Any

from torchready.scripts.context import ScriptContext
from torchready.scripts.interpreter.imports import Imports
from torchready.scripts.interpreter.joining import join, join_all
from torchready.scripts.interpreter.values import (
    UNKNOWN,
    Call,
    Class,
    Const,
    Function,
    Imported,
    Instance,
    Items,
    Loader,
    Names,
    Ref,
    Table,
    Value,
    key_of,
)
from torchready.scripts.library import arguments, cuda, platforms
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource
from torchready.scripts.syntax import last_name


class Bindings(Imports):
    def __init__(self, source: ScriptSource, target: ScriptContext, modules: ProjectModules | None) -> None:
        super().__init__(source, target, modules)
        self.functions: list[Function] = []
        """Every `def` that has been executed outside a function."""
        self.executors: dict[type, Callable[[Any], object]] = {
            ast.Delete: self._delete,
            ast.Assign: self._assignment,
            ast.AnnAssign: self._annotated,
            ast.AugAssign: self._augmented,
            ast.ClassDef: self._class,
            ast.Import: self.import_modules,
            ast.ImportFrom: self.import_names,
            **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), self._def),
            **dict.fromkeys((ast.Global, ast.Nonlocal), self._declare),
        }

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            if isinstance(owner, Instance):
                self.store(owner.attributes, target.attr, value)
            elif isinstance(owner, Class):
                self.store(owner.members, target.attr, value)
            elif isinstance(owner, Function):
                owner.is_renamed = owner.is_renamed or target.attr == "__qualname__"
            elif isinstance(owner, Table):
                self._assign_item(owner, Const(target.attr), value)
            elif isinstance(owner, Imported) and (place := self.place_of([*owner.parts, target.attr])):
                self.store(*place, value)
            elif isinstance(owner, Ref):
                self.store(self.process, f"{owner.name}.{target.attr}", value)
            elif isinstance(owner, Loader):
                self.assign(target.value, UNKNOWN)
        elif isinstance(target, ast.Subscript):
            self._assign_item(self.evaluate(target.value), self.evaluate(target.slice), value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            parts = value.items if isinstance(value, Items) and value.exact else []
            if len(parts) != len(target.elts):
                sampled = join_all(value.items) if isinstance(value, Items) else UNKNOWN
                parts = [UNKNOWN if isinstance(sampled, Const) else sampled] * len(target.elts)
            for element, part in zip(target.elts, parts, strict=True):
                self.assign(element, part)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, UNKNOWN)

    def _assign_item(self, owner: Value, index: Value, value: Value) -> None:
        key = key_of(index)
        if isinstance(owner, Table):
            if key is not None:
                self.store(owner.entries, key, value)
                owner.nodes.pop(key, None)
                return
            owner.rest = join(owner.rest or value, value)
            for known, old in list(owner.entries.items()):
                self.store(owner.entries, known, join(old, value))
        elif isinstance(owner, Items):
            owner.items, owner.exact = [join(item, value) for item in owner.items], False
        elif isinstance(owner, Ref) and owner.name == "os.environ":
            platforms.set_variable(self, index, value)

    def _assignment(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value)
            if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
                table, key = self.lookup(target.value), getattr(target.slice, "value", None)
                if isinstance(table, Table) and isinstance(key, str):
                    table.nodes[key] = node.value

    def _delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.assign(target, UNKNOWN)

    def _annotated(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.assign(node.target, self.evaluate(node.value))

    def _augmented(self, node: ast.AugAssign) -> None:
        # A loop is followed once, so the value of a counter would be that of its first round only.
        current, added = self.evaluate(node.target), self.evaluate(node.value)
        if isinstance(current, Items):
            current.items = (current.items + (added.items if isinstance(added, Items) else [UNKNOWN]))[:64]
            current.exact = False
        elif not isinstance(current, Instance):
            self.assign(node.target, UNKNOWN)

    def _def(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        function = self.function(node)
        function.decorators = tuple(map(last_name, node.decorator_list))
        function.is_renamed = "wraps" in function.decorators
        function.options = arguments.command_options(self, node.decorator_list)
        value: Value = function
        if "compile" in function.decorators and (self.scope is self.globals or self.frame.function):
            decorator = node.decorator_list[function.decorators.index("compile")]
            named = self.evaluate(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if isinstance(named, Ref) and named.name == "torch.compile":
                value = cuda.compile_decorated(self, decorator, function)
        if node.decorator_list and self.scope is self.globals:
            function.wrapper = self._wrapper(function, node.decorator_list[0])
        if "setter" not in function.decorators:
            self.bind(node.name, value)
        if not self.scope.in_function and self.records and self.source.owns(node):
            self.functions.append(function)

    def _wrapper(self, function: Function, decorator: ast.expr) -> Function | None:
        own = self.globals.get(decorator.id) if isinstance(decorator, ast.Name) else None
        result = self.invoke(own, Call(decorator, [function])) if isinstance(own, Function) else None
        return result if isinstance(result, Function) and result is not function else None

    def _class(self, node: ast.ClassDef) -> None:
        outer = self.scope
        members = Names(outer, in_function=outer.in_function)
        cls = Class(node, outer, [self.evaluate(base) for base in node.bases], members)
        self.scope = members
        self.execute(node.body)
        self.scope = outer
        for member in members.values():
            if isinstance(member, Function) and member.scope is members:
                member.scope, member.owner = outer, cls
        self.bind(node.name, cls)

    def _declare(self, node: ast.Global | ast.Nonlocal) -> None:
        for name in node.names:
            scope = self.scope.parent if isinstance(node, ast.Nonlocal) else self.scope.root
            while scope is not None and name not in scope and scope.parent is not None:
                scope = scope.parent
            self.scope.outer[name] = self.scope.root if scope is None else scope
