"""Python's operators on what is known of their operands."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import Any

from torchready.scripts.interpreter.values import (
    GAP,
    IN_MAIN,
    MODULE_NAME,
    MODULE_NAME_IN_WORKER,
    SEVERAL,
    AbstractValue,
    AtLeast,
    ClassValue,
    Const,
    DictValue,
    FunctionValue,
    ListValue,
    LoaderValue,
    PartialString,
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
_NEVER_NONE = (LoaderValue, FunctionValue, ClassValue, ListValue, DictValue, PartialString, AtLeast)
_NOT_CONSTANT = object()
_HALF = 0.5

# Folding stops at these sizes, so that no script can make the check slow.
_MAX_NUMBER = 2**32
_MAX_TEXT_LENGTH = 400
_MAX_CONCATENATED_ITEMS = 16


def binary(op: ast.operator, left: AbstractValue, right: AbstractValue) -> AbstractValue:
    flags = left.flags | right.flags
    if placement(left):
        return left
    if placement(right):
        return right
    if (text := known_text(left)) is not None:
        if isinstance(op, ast.Add):
            return concatenate([left, right])
        if isinstance(op, ast.Mod):
            return PartialString(text.partition("%")[0] + GAP)
        return unknown(flags)
    if left is SEVERAL or right is SEVERAL:
        return SEVERAL if _stays_several(op, left, right) else unknown(flags)
    if isinstance(left, ListValue) and isinstance(op, (ast.Add, ast.Mult)):
        added = right.items if isinstance(right, ListValue) else []
        return ListValue((left.items + added)[:_MAX_CONCATENATED_ITEMS], exact=False)
    if isinstance(op, ast.BitOr) and isinstance(left, DictValue) and isinstance(right, DictValue) and not right.rest:
        merged = DictValue(left.entries | right.entries, left.rest)
        merged.nodes = left.nodes | right.nodes
        return merged
    first, second = _number(left), _number(right)
    if first is None or second is None or type(op) not in _ARITHMETIC:
        return unknown(flags)
    try:
        return Const(_ARITHMETIC[type(op)](first, second), flags)
    except ArithmeticError:
        return unknown(flags)


def concatenate(parts: Sequence[AbstractValue]) -> AbstractValue:
    text, flags = "", 0
    for part in parts:
        known = known_text(part)
        text += GAP if known is None else known
        flags |= part.flags
    if len(text) > _MAX_TEXT_LENGTH:
        return unknown(flags)
    if all(string_of(part) is not None for part in parts):
        return Const(text, flags)
    return PartialString(text)


def compare(op: ast.cmpop, left: AbstractValue, right: AbstractValue) -> AbstractValue:
    """Compare two values, and flag the result `IN_MAIN` if it would be another in a worker."""
    flags = left.flags | right.flags
    result = _compare(op, left, right)
    if result is None:
        return unknown(flags)
    if (left is MODULE_NAME or right is MODULE_NAME) and _compare(op, _in_worker(left), _in_worker(right)) != result:
        flags |= IN_MAIN
    return Const(result, flags)


def python_value(value: AbstractValue) -> object:
    """Return a constant, or a tuple of constants, as Python's own value. Anything else gives a bare object."""
    if isinstance(value, Const):
        return value.value
    if isinstance(value, ListValue) and value.exact and all(isinstance(item, Const) for item in value.items):
        return tuple(python_value(item) for item in value.items)
    return _NOT_CONSTANT


def _in_worker(value: AbstractValue) -> AbstractValue:
    return Const(MODULE_NAME_IN_WORKER) if value is MODULE_NAME else value


def _compare(op: ast.cmpop, left: AbstractValue, right: AbstractValue) -> bool | None:
    if is_none(right) and isinstance(left, _NEVER_NONE):
        return isinstance(op, (ast.IsNot, ast.NotEq))
    if isinstance(left, AtLeast) and (number := _number(right)) is not None and number < left.minimum:
        left = Const(left.minimum)
    first, second = python_value(left), python_value(right)
    if first is _NOT_CONSTANT or second is _NOT_CONSTANT:
        return None
    try:
        return bool(_COMPARISONS[type(op)](first, second))
    except TypeError:
        return None


def _number(value: AbstractValue) -> float | None:
    if isinstance(value, Const) and isinstance(value.value, (int, float)) and abs(value.value) < _MAX_NUMBER:
        return value.value
    return None


def _stays_several(op: ast.operator, left: AbstractValue, right: AbstractValue) -> bool:
    """Tell whether arithmetic on the count of cores leaves several, as half of them, or all but two, do."""
    if isinstance(op, (ast.Sub, ast.Div, ast.FloorDiv)):
        return left is SEVERAL and _number(right) in (1, 2)
    factor = _number(right if left is SEVERAL else left)
    if isinstance(op, ast.Mult) and factor is not None and factor >= _HALF:
        return True
    return isinstance(op, (ast.Add, ast.Mult)) and at_least(left, 1) and at_least(right, 1)
