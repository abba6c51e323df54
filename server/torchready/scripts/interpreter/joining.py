"""What is still known of a value that may have come from either of two places."""

from collections.abc import Sequence

from torchready.scripts.interpreter.values import (
    UNKNOWN,
    AbstractValue,
    Const,
    CudaUse,
    DictValue,
    ImportRef,
    Instance,
    ListValue,
    LoaderValue,
    is_none,
    lower_bound,
    placement,
    unknown,
)

_MAX_NESTING = 2


def join(first: AbstractValue, second: AbstractValue, depth: int = _MAX_NESTING) -> AbstractValue:
    """Return what holds for both values: 2 and 4 give "at least 2", and "a" and "b" give an unknown value."""
    if first is second:
        return first
    flags = first.flags | second.flags
    if isinstance(first, Const) and isinstance(second, Const) and first.value == second.value:
        return Const(first.value, flags)
    if bound := lower_bound((first, second), all):
        return bound
    if isinstance(first, LoaderValue) and (isinstance(second, LoaderValue) or is_none(second)):
        return first
    if isinstance(second, LoaderValue) and is_none(first):
        return second
    if isinstance(first, ImportRef) and isinstance(second, ImportRef) and first.name == second.name:
        return first
    if (isinstance(first, CudaUse) and isinstance(second, CudaUse)) or (placement(first) and placement(second)):
        return first
    if depth and isinstance(first, DictValue) and isinstance(second, DictValue):
        return _join_dicts(first, second, depth - 1)
    if depth and isinstance(first, ListValue) and isinstance(second, ListValue):
        return _join_lists(first, second, depth - 1)
    return unknown(flags)


def join_all(values: Sequence[AbstractValue]) -> AbstractValue:
    if not values:
        return UNKNOWN
    joined = values[0]
    for value in values[1:]:
        joined = join(joined, value)
    return joined


def add_unknown_key(dictionary: DictValue, value: AbstractValue) -> None:
    """Note that a dictionary holds this value under a key that is not known."""
    dictionary.rest = value if dictionary.rest is None else join(dictionary.rest, value)


def sample(items: Sequence[AbstractValue]) -> AbstractValue:
    """Return the item to follow through a loop that visits them all: the one most likely to involve workers."""
    for item in items:
        if isinstance(item, (LoaderValue, ListValue, DictValue)) or (isinstance(item, Instance) and item.maker):
            return item
    if bound := lower_bound(items, any):
        return bound
    return next((item for item in items if isinstance(item, Instance)), UNKNOWN)


def _join_dicts(first: DictValue, second: DictValue, depth: int) -> DictValue:
    has_unknown_keys = first.rest is not None or second.rest is not None
    joined = DictValue(rest=UNKNOWN if has_unknown_keys else None)
    for key in first.entries | second.entries:
        joined.entries[key] = join(first.entries.get(key, UNKNOWN), second.entries.get(key, UNKNOWN), depth)
    return joined


def _join_lists(first: ListValue, second: ListValue, depth: int) -> AbstractValue:
    if len(first.items) != len(second.items):
        return UNKNOWN
    items = [join(left, right, depth) for left, right in zip(first.items, second.items, strict=True)]
    return ListValue(items, exact=first.exact and second.exact)
