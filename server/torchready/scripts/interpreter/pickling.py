"""What pickling a value takes along: the definitions that it names, and anything on the GPU."""

import ast
from collections.abc import Iterable

from torchready.scripts.events import PickledContents
from torchready.scripts.interpreter.values import (
    ON_GPU,
    AbstractValue,
    BoundMethod,
    ClassValue,
    DictValue,
    FunctionValue,
    Instance,
    ListValue,
    placement,
)


def pickled_contents(values: Iterable[AbstractValue | None]) -> PickledContents:
    gpu: ast.expr | None = None
    definitions: list[FunctionValue | ClassValue] = []
    seen: set[int] = set()
    pending = [value for value in values if value is not None]
    pending.reverse()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, FunctionValue):
            definitions += (function for function in (value, value.wrapper) if function and not function.is_renamed)
        elif isinstance(value, ClassValue):
            definitions.append(value)
        elif isinstance(value, BoundMethod):
            pending.append(value.receiver)
        elif isinstance(value, ListValue):
            pending += value.items
        elif isinstance(value, DictValue):
            pending += value.values()
        elif isinstance(value, Instance) and not value.defines("__reduce__") and not value.defines("__reduce_ex__"):
            if value.cls is not None:
                pending.append(value.cls)
            if value.defines("__getstate__"):
                continue
            if gpu is None:
                gpu = placement(value)
            pending += value.held
            pending += (attribute for name, attribute in value.attributes.items() if name != ON_GPU)
    return PickledContents(gpu, tuple(definitions))
