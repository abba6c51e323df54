"""Python's operators on what is known of their operands."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from torchready.scripts.interpreter.values import (
    IN_MAIN,
    MODULE_NAME,
    SEVERAL,
    AtLeast,
    Class,
    Const,
    Function,
    Items,
    Loader,
    Table,
    Text,
    Value,
    at_least,
    is_none,
    known_text,
    placement,
    string_of,
    unknown,
)

_Operator = Callable[[Any, Any], object]

_ARITHMETIC: dict[type, _Operator] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type, _Operator] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}
_UNTOLD = object()
# Folding stops at these sizes, so that no script can make the check slow.
_LARGEST_NUMBER = 2**32
_LONGEST_TEXT = 400


def binary(op: ast.operator, left: Value, right: Value) -> Value:
    flags = left.flags | right.flags
    if placement(left) or placement(right):
        return left if placement(left) else right
    if (text := known_text(left)) is not None:
        if isinstance(op, ast.Add):
            return concatenate([left, right])
        return Text(text.partition("%")[0] + "\0") if isinstance(op, ast.Mod) else unknown(flags)
    if left is SEVERAL or right is SEVERAL:
        return SEVERAL if _stays_several(op, left, right) else unknown(flags)
    if isinstance(left, Items) and isinstance(op, (ast.Add, ast.Mult)):
        added = right.items if isinstance(right, Items) else []
        return Items((left.items + added)[:16], exact=False)
    if isinstance(left, Table) and isinstance(right, Table) and isinstance(op, ast.BitOr) and right.rest is None:
        merged = Table(left.entries | right.entries, left.rest)
        merged.nodes = left.nodes | right.nodes
        return merged
    first, second = _number(left), _number(right)
    if first is not None and second is not None and type(op) in _ARITHMETIC:
        try:
            return Const(_ARITHMETIC[type(op)](first, second), flags)
        except ArithmeticError:
            pass
    return unknown(flags)


def concatenate(parts: Sequence[Value]) -> Value:
    texts = [known_text(part) for part in parts]
    text = "".join("\0" if text is None else text for text in texts)
    flags = 0
    for part in parts:
        flags |= part.flags
    if len(text) > _LONGEST_TEXT:
        return unknown(flags)
    return Const(text, flags) if all(string_of(part) is not None for part in parts) else Text(text)


def compare(op: ast.cmpop, left: Value, right: Value) -> Value:
    flags = left.flags | right.flags
    result = _compare(op, left, right)
    if result is None:
        return unknown(flags)
    if left is MODULE_NAME or right is MODULE_NAME:
        in_worker = [Const("__mp_main__") if side is MODULE_NAME else side for side in (left, right)]
        if _compare(op, *in_worker) != result:
            flags |= IN_MAIN
    return Const(result, flags)


def plain(value: Value) -> object:
    """A constant, or a tuple of constants, as Python's own value."""
    if isinstance(value, Const):
        return value.value
    if isinstance(value, Items) and value.exact and all(isinstance(item, Const) for item in value.items):
        return tuple(map(plain, value.items))
    return _UNTOLD


def _compare(op: ast.cmpop, left: Value, right: Value) -> bool | None:
    if is_none(right) and isinstance(left, (Loader, Function, Class, Items, Table, Text, AtLeast)):
        return isinstance(op, (ast.IsNot, ast.NotEq))
    if isinstance(left, AtLeast) and (bound := _number(right)) is not None and bound < left.floor:
        left = Const(left.floor)
    first, second = plain(left), plain(right)
    if first is _UNTOLD or second is _UNTOLD:
        return None
    try:
        return bool(_COMPARISONS[type(op)](first, second))
    except TypeError:
        return None


def _number(value: Value) -> float | None:
    if isinstance(value, Const) and isinstance(value.value, (int, float)) and abs(value.value) < _LARGEST_NUMBER:
        return value.value
    return None


def _stays_several(op: ast.operator, left: Value, right: Value) -> bool:
    """Half the cores, or all but two, are still several on a machine that trains models."""
    if isinstance(op, (ast.Sub, ast.Div, ast.FloorDiv)):
        return left is SEVERAL and _number(right) in (1, 2)
    if isinstance(op, ast.Mult) and (_number(left) or _number(right) or 0) >= 0.5:
        return True
    return isinstance(op, (ast.Add, ast.Mult)) and at_least(left, 1) and at_least(right, 1)
