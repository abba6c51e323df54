"""Execute the statements that bind names: assignments and definitions."""

import ast
from collections.abc import Callable
from typing import Any

from torchready.scripts.interpreter.expressions import make_function
from torchready.scripts.interpreter.imports import find_variable
from torchready.scripts.interpreter.joining import add_unknown_key, join, join_all
from torchready.scripts.interpreter.run import AbstractRun
from torchready.scripts.interpreter.values import (
    MAX_ITEMS,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    ClassValue,
    Const,
    DictValue,
    FunctionValue,
    ImportRef,
    Instance,
    ListValue,
    LoaderValue,
    ProjectRef,
    Variables,
    key_of,
)
from torchready.scripts.library import arguments, cuda, platforms
from torchready.scripts.syntax import decorator_names


def assign(run: AbstractRun, target: ast.expr, value: AbstractValue) -> None:
    if isinstance(target, ast.Name):
        run.bind(target.id, value)
    elif isinstance(target, ast.Attribute):
        _assign_attribute(run, target, value)
    elif isinstance(target, ast.Subscript):
        _assign_item(run, run.evaluate(target.value), run.evaluate(target.slice), value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for element, item in zip(target.elts, _unpack(value, len(target.elts)), strict=True):
            assign(run, element, item)
    elif isinstance(target, ast.Starred):
        assign(run, target.value, UNKNOWN)


def _unpack(value: AbstractValue, count: int) -> list[AbstractValue]:
    if not isinstance(value, ListValue):
        return [UNKNOWN] * count
    if value.exact and len(value.items) == count:
        return value.items
    item = join_all(value.items)
    return [UNKNOWN if isinstance(item, Const) else item] * count


def _assign_attribute(run: AbstractRun, target: ast.Attribute, value: AbstractValue) -> None:
    owner, name = run.evaluate(target.value), target.attr
    if isinstance(owner, Instance):
        run.store(owner.attributes, name, value)
    elif isinstance(owner, ClassValue):
        run.store(owner.members, name, value)
    elif isinstance(owner, FunctionValue) and name == "__qualname__":
        owner.is_renamed = True
    elif isinstance(owner, DictValue):
        _assign_item(run, owner, Const(name), value)
    elif isinstance(owner, ProjectRef) and (variable := find_variable(run, owner.child(name))):
        run.store(*variable, value)
    elif isinstance(owner, ImportRef):
        run.store(run.process, f"{owner.name}.{name}", value)
    elif isinstance(owner, LoaderValue):
        # It may have lost its workers, as in `loader.num_workers = 0`.
        assign(run, target.value, UNKNOWN)


def _assign_item(run: AbstractRun, owner: AbstractValue, index: AbstractValue, value: AbstractValue) -> None:
    key = key_of(index)
    if isinstance(owner, DictValue) and key is not None:
        run.store(owner.entries, key, value)
        owner.nodes.pop(key, None)
    elif isinstance(owner, DictValue):
        add_unknown_key(owner, value)
        for known_key, old in list(owner.entries.items()):
            run.store(owner.entries, known_key, join(old, value))
    elif isinstance(owner, ListValue):
        owner.items = [join(item, value) for item in owner.items]
        owner.exact = False
    elif isinstance(owner, ImportRef) and owner.name == "os.environ":
        platforms.set_variable(run, index, value)


def _assignment(run: AbstractRun, node: ast.Assign) -> None:
    value = run.evaluate(node.value)
    for target in node.targets:
        assign(run, target, value)
        if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            # Remember the `4` of `options["num_workers"] = 4`, for a fix to edit.
            owner, key = run.evaluate(target.value), getattr(target.slice, "value", None)
            if isinstance(owner, DictValue) and isinstance(key, str):
                owner.nodes[key] = node.value


def _delete(run: AbstractRun, node: ast.Delete) -> None:
    for target in node.targets:
        assign(run, target, UNKNOWN)


def _annotated_assignment(run: AbstractRun, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(run, node.target, run.evaluate(node.value))


def _augmented_assignment(run: AbstractRun, node: ast.AugAssign) -> None:
    current, operand = run.evaluate(node.target), run.evaluate(node.value)
    if isinstance(current, ListValue):
        added = operand.items if isinstance(operand, ListValue) else [UNKNOWN]
        current.items = (current.items + added)[:MAX_ITEMS]
        current.exact = False
    elif not isinstance(current, Instance):
        # A loop is followed once, so the value of a counter would be that of its first round only.
        assign(run, node.target, UNKNOWN)


def _function_definition(run: AbstractRun, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    function = make_function(run, node)
    function.decorators = tuple(decorator_names(node))
    function.is_renamed = "wraps" in function.decorators
    function.options = arguments.command_options(run, node.decorator_list)
    value: AbstractValue = function
    if "compile" in function.decorators and (run.scope is run.globals or run.frame.function):
        value = _compiled(run, function, node.decorator_list[function.decorators.index("compile")])
    if node.decorator_list and run.scope is run.globals:
        function.wrapper = _wrapper(run, function, node.decorator_list[0])
    if "setter" not in function.decorators:
        run.bind(node.name, value)
    if not run.scope.in_function and run.is_recording_at(node):
        run.functions.append(function)


def _compiled(run: AbstractRun, function: FunctionValue, decorator: ast.expr) -> AbstractValue:
    """Apply a decorator that is named `compile`, if it is torch's."""
    callee = run.evaluate(decorator.func if isinstance(decorator, ast.Call) else decorator)
    if isinstance(callee, ImportRef) and callee.name == "torch.compile":
        return cuda.compile_decorated(run, decorator, function)
    return function


def _wrapper(run: AbstractRun, function: FunctionValue, decorator: ast.expr) -> FunctionValue | None:
    """Return the function that one of the script's own decorators puts in a function's place."""
    callee = run.globals.get(decorator.id) if isinstance(decorator, ast.Name) else None
    if not isinstance(callee, FunctionValue):
        return None
    result = run.invoke(callee, AbstractCall(decorator, [function]))
    return result if isinstance(result, FunctionValue) and result is not function else None


def _class_definition(run: AbstractRun, node: ast.ClassDef) -> None:
    outer = run.scope
    members = Variables(outer, in_function=outer.in_function)
    cls = ClassValue(node, outer, [run.evaluate(base) for base in node.bases], members)
    run.scope = members
    run.execute(node.body)
    run.scope = outer
    for member in members.values():
        if isinstance(member, FunctionValue) and member.scope is members:
            # A method does not see the variables of its class's body.
            member.scope, member.owner = outer, cls
    run.bind(node.name, cls)


def _global(run: AbstractRun, node: ast.Global) -> None:
    for name in node.names:
        run.scope.declared[name] = run.scope.root


def _nonlocal(run: AbstractRun, node: ast.Nonlocal) -> None:
    for name in node.names:
        scope = run.scope if run.scope.parent is None else run.scope.parent
        while name not in scope and scope.parent is not None:
            scope = scope.parent
        run.scope.declared[name] = scope


EXECUTORS: dict[type, Callable[[AbstractRun, Any], None]] = {
    ast.Delete: _delete,
    ast.Assign: _assignment,
    ast.AnnAssign: _annotated_assignment,
    ast.AugAssign: _augmented_assignment,
    ast.ClassDef: _class_definition,
    ast.FunctionDef: _function_definition,
    ast.AsyncFunctionDef: _function_definition,
    ast.Global: _global,
    ast.Nonlocal: _nonlocal,
}
