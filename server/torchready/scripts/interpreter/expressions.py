"""Evaluate expressions other than calls."""

import ast
import builtins
from collections.abc import Callable, Iterable
from typing import Any

from torchready.scripts.events import Reachability
from torchready.scripts.interpreter import imports, operators
from torchready.scripts.interpreter.joining import add_unknown_key, join, join_all
from torchready.scripts.interpreter.run import AbstractRun
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    IN_MAIN,
    MAX_ITEMS,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    BoundMethod,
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
    flagged,
    is_none,
    key_of,
    placement,
    string_of,
    truth,
    unknown,
)
from torchready.scripts.library import builtin, cuda, names, platforms
from torchready.scripts.syntax import COMPREHENSIONS, FunctionNode, parameter_defaults

_BUILTINS = frozenset(vars(builtins))
_MAX_UNROLLED_KEYS = 4
# Python refuses to print a very large number, and none is a count of workers.
_MAX_INTEGER_BITS = 64
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def attribute(run: AbstractRun, owner: AbstractValue, name: str, node: ast.expr) -> AbstractValue:
    """Return the value of `owner.name`."""
    if isinstance(owner, ProjectRef):
        reference = owner.child(name)
        if reference.name in run.process:
            return run.process[reference.name]
        return imports.resolve(run, reference)
    if isinstance(owner, ImportRef):
        return platforms.foreign_value(run, f"{owner.name}.{name}")
    if isinstance(owner, Instance):
        return _instance_attribute(run, owner, name, node)
    if isinstance(owner, ClassValue):
        member = owner.member(name) or UNKNOWN
        if isinstance(member, FunctionValue) and "classmethod" in member.decorators:
            return BoundMethod(member, owner)
        return member
    if isinstance(owner, DictValue):
        # An EasyDict or a Munch.
        return owner.entries.get(name, UNKNOWN)
    if isinstance(owner, LoaderValue) and name == "dataset":
        return owner.call.required("dataset", 0)
    return unknown(owner.flags)


def make_function(run: AbstractRun, node: FunctionNode) -> FunctionValue:
    defaults = {name: run.evaluate(default) for name, default in parameter_defaults(node)}
    return FunctionValue(node, run.scope, defaults)


def make_list(run: AbstractRun, elements: Iterable[ast.expr]) -> ListValue:
    result = ListValue([])
    for element in elements:
        if not isinstance(element, ast.Starred):
            result.items.append(run.evaluate(element))
            continue
        unpacked = run.evaluate(element.value)
        if isinstance(unpacked, ListValue) and unpacked.exact and len(unpacked.items) < MAX_ITEMS:
            result.items += unpacked.items
        else:
            result.items.append(run.iterate(unpacked, element.value))
            result.exact = False
    return result


def _name(run: AbstractRun, node: ast.Name) -> AbstractValue:
    name = node.id
    scope: Variables | None = run.scope
    while scope is not None and name not in scope:
        scope = scope.parent
    if scope is None:
        return _unbound_name(run, name)
    if run.worker is not None and scope is run.globals and run.is_sure_in_worker:
        run.worker.globals_read.setdefault(name, node)
    value = scope[name]
    return imports.resolve(run, value) if type(value) is ProjectRef else value


def _unbound_name(run: AbstractRun, name: str) -> AbstractValue:
    """Return the value of a name that the file never sets: a builtin, or something from `import *`."""
    scope = run.scope.root
    if not scope.star_imports or name in _BUILTINS:
        return ImportRef(name)
    if value := imports.from_star_imports(run, scope, name):
        return value
    return ImportRef(names.from_star_import(name, [module.name for module in scope.star_imports]))


def _constant(run: AbstractRun, node: ast.Constant) -> AbstractValue:
    if type(node.value) is int and node.value.bit_length() > _MAX_INTEGER_BITS:
        return UNKNOWN
    return Const(node.value)


def _instance_attribute(run: AbstractRun, instance: Instance, name: str, node: ast.expr) -> AbstractValue:
    if name in instance.attributes:
        return instance.attributes[name]
    if instance.cls is None or (member := instance.cls.member(name)) is None:
        return cuda.attribute(instance, name)
    if not isinstance(member, FunctionValue):
        return member if instance.fully_built else UNKNOWN
    if "staticmethod" in member.decorators:
        return member
    if "property" in member.decorators or "cached_property" in member.decorators:
        return run.invoke(BoundMethod(member, instance), AbstractCall(node, []))
    return BoundMethod(member, instance.cls if "classmethod" in member.decorators else instance)


def _subscript(run: AbstractRun, node: ast.Subscript) -> AbstractValue:
    owner, index = run.evaluate(node.value), run.evaluate(node.slice)
    if isinstance(owner, DictValue):
        key = key_of(index)
        if key is None:
            return join_all(owner.values())
        return flagged(owner.entries.get(key, owner.rest or UNKNOWN), index.flags)
    if isinstance(owner, ListValue):
        return _list_slice(owner) if isinstance(node.slice, ast.Slice) else _list_item(owner, index)
    if isinstance(owner, Instance) and owner.cls:
        return run.invoke_method(owner, "__getitem__", AbstractCall(node, [index]))
    if isinstance(owner, Instance) and placement(owner) and owner.kind != "module":
        cuda.note_use(run, node)
        return owner
    if isinstance(owner, ImportRef) and owner.name == "os.environ":
        return platforms.read_variable(run, index, None)
    if isinstance(owner, (ImportRef, ClassValue)):
        # A generic class, as in `Dataset[int]`.
        return owner
    return unknown(owner.flags)


def _list_slice(owner: ListValue) -> AbstractValue:
    if join_all(owner.items) is UNKNOWN:
        return UNKNOWN
    return ListValue(owner.items.copy(), exact=False)


def _list_item(owner: ListValue, index: AbstractValue) -> AbstractValue:
    position = index.value if isinstance(index, Const) else None
    if owner.exact and isinstance(position, int) and -len(owner.items) <= position < len(owner.items):
        return owner.items[position]
    item = join_all(owner.items)
    if isinstance(item, Const) and not owner.exact and len(owner.items) == 1:
        # One sampled constant says nothing about the other items of its list.
        return UNKNOWN
    return item


def _binary(run: AbstractRun, node: ast.BinOp) -> AbstractValue:
    result = operators.binary(node.op, run.evaluate(node.left), run.evaluate(node.right))
    if run.worker is not None and placement(result):
        cuda.note_use(run, node)
    return result


def _unary(run: AbstractRun, node: ast.UnaryOp) -> AbstractValue:
    operand = run.evaluate(node.operand)
    if isinstance(node.op, ast.Not) and (known := truth(operand)) is not None:
        return Const(not known, operand.flags)
    if isinstance(node.op, ast.USub):
        return operators.binary(ast.Sub(), Const(0), operand)
    return unknown(operand.flags)


def _boolean(run: AbstractRun, node: ast.BoolOp) -> AbstractValue:
    """Evaluate `and` or `or` as far as the first operand that is known to decide it."""
    is_or = isinstance(node.op, ast.Or)
    outer = run.reachability, run.is_guarded
    flags, is_undecided = 0, False
    result: AbstractValue = UNKNOWN
    for operand in node.values:
        result = run.evaluate(operand)
        known = truth(result)
        if known is is_or:
            # `unknown and False` is false whatever came first. `unknown or 4` may be either operand.
            is_undecided = is_undecided and is_or
            if not is_undecided:
                flags &= ~IN_MAIN
            if isinstance(result, Const) and result.value is True:
                is_undecided = False
            flags |= result.flags
            break
        flags |= result.flags
        if result.flags & IN_MAIN:
            run.is_guarded = True
        if known is None:
            is_undecided = True
            run.reachability = max(run.reachability, run.reachabilities(operand, result)[0])
    run.reachability, run.is_guarded = outer
    return unknown(flags) if is_undecided else flagged(result, flags)


def _compare(run: AbstractRun, node: ast.Compare) -> AbstractValue:
    left = run.evaluate(node.left)
    rights = [run.evaluate(right) for right in node.comparators]
    if len(rights) > 1:
        return unknown(left.flags)
    return operators.compare(node.ops[0], left, rights[0])


def _conditional(run: AbstractRun, node: ast.IfExp) -> AbstractValue:
    condition = run.evaluate(node.test)
    known = truth(condition)
    outer_reachability, outer_guarded = run.reachability, run.is_guarded
    if condition.flags & IN_MAIN:
        run.is_guarded = True
    if known is None:
        run.reachability = max(outer_reachability, run.reachabilities(node.test, condition)[0])
        result = flagged(join(run.evaluate(node.body), run.evaluate(node.orelse)), condition.flags)
    else:
        taken, other = (node.body, node.orelse) if known else (node.orelse, node.body)
        result = flagged(run.evaluate(taken), condition.flags)
        if condition.flags & BY_DEFAULT and is_none(result):
            # As in `loader = DataLoader(...) if options.validate else None`.
            run.reachability = max(outer_reachability, Reachability.OPTIONAL)
            result = join(result, run.evaluate(other))
    run.reachability, run.is_guarded = outer_reachability, outer_guarded
    return result


def _dictionary(run: AbstractRun, node: ast.Dict) -> AbstractValue:
    result = DictValue()
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if key_node is None:
            builtin.update_dict(run, result, run.evaluate(value_node))
            continue
        key, value = key_of(run.evaluate(key_node)), run.evaluate(value_node)
        if key is None:
            add_unknown_key(result, value)
        else:
            result.entries[key], result.nodes[key] = value, value_node
    return result


def _comprehension(run: AbstractRun, node: _Comprehension) -> AbstractValue:
    outer = run.scope
    run.scope = Variables(outer, in_function=outer.in_function)
    result = _run_comprehension(run, node)
    run.scope = outer
    return result


def _run_comprehension(run: AbstractRun, node: _Comprehension) -> AbstractValue:
    for loop in node.generators:
        iterable = run.evaluate(loop.iter)
        if isinstance(node, ast.DictComp) and isinstance(iterable, ListValue) and _can_unroll(node, iterable):
            return _unroll(run, node, iterable)
        run.assign(loop.target, run.iterate(iterable, loop.iter))
        for condition in loop.ifs:
            run.evaluate(condition)
    if isinstance(node, ast.DictComp):
        # From Python 3.15, `{**x for x in y}` has no value.
        return DictValue(rest=run.evaluate(node.value) if node.value else UNKNOWN)
    return ListValue([run.evaluate(node.elt)], exact=False)


def _can_unroll(node: ast.DictComp, keys: ListValue) -> bool:
    """Tell whether this is like `{x: load(x) for x in ("train", "val")}`, where each key has a value of its own."""
    if len(node.generators) > 1 or node.generators[0].ifs or not node.value:
        return False
    return keys.exact and 0 < len(keys.items) <= _MAX_UNROLLED_KEYS and all(string_of(key) for key in keys.items)


def _unroll(run: AbstractRun, node: ast.DictComp, keys: ListValue) -> DictValue:
    result = DictValue()
    for item in keys.items:
        run.assign(node.generators[0].target, item)
        key, value = key_of(run.evaluate(node.key)), run.evaluate(node.value)
        if key is None:
            add_unknown_key(result, value)
        else:
            result.entries[key] = value
    return result


def _named_expression(run: AbstractRun, node: ast.NamedExpr) -> AbstractValue:
    value = run.evaluate(node.value)
    run.bind(node.target.id, value)
    return value


def _yield(run: AbstractRun, node: ast.Yield | ast.YieldFrom) -> AbstractValue:
    if node.value is None:
        return UNKNOWN
    value = run.evaluate(node.value)
    if isinstance(node, ast.YieldFrom):
        value = run.iterate(value, node.value)
    run.frame.yields.append(value)
    return UNKNOWN


EVALUATORS: dict[type, Callable[[AbstractRun, Any], AbstractValue]] = {
    ast.Name: _name,
    ast.Constant: _constant,
    ast.Attribute: lambda run, node: attribute(run, run.evaluate(node.value), node.attr, node),
    ast.Subscript: _subscript,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.JoinedStr: lambda run, node: operators.concatenate([run.evaluate(part) for part in node.values]),
    ast.FormattedValue: lambda run, node: builtin.as_string(run.evaluate(node.value)),
    ast.Dict: _dictionary,
    ast.Lambda: make_function,
    ast.NamedExpr: _named_expression,
    ast.Await: lambda run, node: run.evaluate(node.value),
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), lambda run, node: make_list(run, node.elts)),
    **dict.fromkeys(COMPREHENSIONS, _comprehension),
}
