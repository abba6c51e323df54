"""What pickling a value takes along: the definitions it names, and anything on the GPU."""

import ast
from collections.abc import Iterable

from torchready.scripts.events import PickledContents
from torchready.scripts.interpreter.values import (
    ON_GPU,
    Class,
    Function,
    Instance,
    Items,
    Method,
    Table,
    Value,
    placement,
)

_REPLACES_THE_OBJECT = ("__reduce__", "__reduce_ex__")


def inspect(values: Iterable[Value | None]) -> PickledContents:
    gpu: ast.expr | None = None
    definitions: list[Function | Class] = []
    seen: set[int] = set()
    pending = [value for value in values if value is not None][::-1]
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Function):
            definitions += (each for each in (value, value.wrapper) if each and not each.is_renamed)
        elif isinstance(value, Class):
            definitions.append(value)
        elif isinstance(value, Method):
            pending.append(value.receiver)
        elif isinstance(value, Items):
            pending += value.items
        elif isinstance(value, Table):
            pending += filter(None, [*value.entries.values(), value.rest])
        elif isinstance(value, Instance):
            cls = value.cls
            if cls is not None:
                if any(map(cls.member, _REPLACES_THE_OBJECT)):
                    continue
                pending.append(cls)
                if cls.member("__getstate__"):
                    continue
            gpu = gpu or placement(value)
            pending += value.held
            pending += (inner for name, inner in value.attributes.items() if name != ON_GPU)
    return PickledContents(gpu, tuple(definitions))
