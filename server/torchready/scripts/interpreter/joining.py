"""What is still known of a value that may have come from either of two places."""

from collections.abc import Sequence

from torchready.scripts.interpreter.values import (
    UNKNOWN,
    Const,
    Instance,
    Items,
    Loader,
    Placed,
    Ref,
    Table,
    Value,
    floor_of,
    is_none,
    placement,
    unknown,
)


def join(first: Value, second: Value, depth: int = 2) -> Value:
    if first is second:
        return first
    flags = first.flags | second.flags
    if isinstance(first, Const) and isinstance(second, Const) and first.value == second.value:
        return Const(first.value, flags)
    if count := floor_of((first, second), all):
        return count
    if isinstance(first, Loader) and (isinstance(second, Loader) or is_none(second)):
        return first
    if isinstance(second, Loader) and is_none(first):
        return second
    if isinstance(first, Ref) and isinstance(second, Ref) and first.name == second.name:
        return first
    if (isinstance(first, Placed) and isinstance(second, Placed)) or (placement(first) and placement(second)):
        return first
    if depth and isinstance(first, Table) and isinstance(second, Table):
        return _join_tables(first, second, depth - 1)
    if depth and isinstance(first, Items) and isinstance(second, Items) and len(first.items) == len(second.items):
        items = [join(one, other, depth - 1) for one, other in zip(first.items, second.items, strict=True)]
        return Items(items, exact=first.exact and second.exact)
    return unknown(flags)


def join_all(values: Sequence[Value]) -> Value:
    joined = values[0] if values else UNKNOWN
    for value in values[1:]:
        joined = join(joined, value)
    return joined


def sample(items: Sequence[Value]) -> Value:
    """The item to follow through a loop that visits them all: the one most likely to involve workers."""
    for item in items:
        if isinstance(item, (Loader, Items, Table)) or (isinstance(item, Instance) and item.maker):
            return item
    return floor_of(items, any) or next((item for item in items if isinstance(item, Instance)), UNKNOWN)


def _join_tables(first: Table, second: Table, depth: int) -> Table:
    joined = Table(rest=None if first.rest is None and second.rest is None else UNKNOWN)
    for key in first.entries | second.entries:
        joined.entries[key] = join(first.entries.get(key, UNKNOWN), second.entries.get(key, UNKNOWN), depth)
    return joined
