"""Read and bind variables, in whichever scope they live."""

import ast
import builtins

from torchready.scripts.fixes.tracing.heap import SCALAR, HeapObject, ObjectSet, text
from torchready.scripts.fixes.tracing.objects import foreign, global_value
from torchready.scripts.fixes.tracing.state import LexicalScope, TracingState
from torchready.scripts.syntax import COMPREHENSIONS


def bind(state: TracingState, name: str, objects: ObjectSet) -> None:
    owner = _owner_of(state, name)
    state.heap.put(owner, name, objects)
    if owner.kind == "module" and state.function is None:
        state.assigned.add((owner, name))
        state.heap.put(state.latest.setdefault((owner, name), HeapObject("frame", owner)), name, objects)
    elif owner.kind == "module":
        state.heap.put(set_from_elsewhere(owner), name, objects)
    if owner.kind == "module" or owner != state.scope.owner:
        state.trace.writes.add((owner, name))


def load(state: TracingState, node: ast.Name) -> ObjectSet:
    owner = _owner_of(state, node.id)
    if owner.kind == "module":
        return _load_global(state, node)
    values = state.heap.get(owner, node.id)
    if owner.kind == "class":
        # In a class body, `size = size` reads the global.
        return values | _load_global(state, node)
    is_closure = owner.key is not state.function and not isinstance(owner.key, COMPREHENSIONS)
    if is_closure:
        state.trace.reads.add((owner, node.id))
        state.note_use(values)
    return values


def set_from_elsewhere(module: HeapObject) -> HeapObject:
    """Return the frame with what functions and other modules put in a module's variables, at no known time."""
    return HeapObject("frame", (module, "from elsewhere"))


def _owner_of(state: TracingState, name: str) -> HeapObject:
    scope: LexicalScope | None = state.scope
    while scope is not None and name not in scope.declared_global:
        if name in scope.names:
            return scope.owner
        scope = scope.parent
    return HeapObject("module", state.scope.module)


def _load_global(state: TracingState, node: ast.Name) -> ObjectSet:
    name, module = node.id, state.scope.module
    owner = HeapObject("module", module)
    slot = owner, name
    if name == "__name__" and module is state.program.script:
        state.note_hazard(node, "reads `__name__`, which is another in a worker")
    if name.startswith("__") and name not in module.names:
        return {text("./script.py") if name == "__file__" else SCALAR}
    if state.function is None and slot in state.latest:
        # Top-level code runs in order, so it does not see what later statements put there.
        if slot not in state.assigned:
            state.trace.reads.add(slot)
        values = state.heap.get(state.latest[slot], name) | state.heap.get(set_from_elsewhere(owner), name)
    else:
        values = global_value(state, module, name)
    is_shadowed = slot in state.latest or (state.function is not None and name in module.names)
    if not values and not is_shadowed and hasattr(builtins, name):
        values.add(foreign(name))
    if slot not in state.assigned:
        state.note_use(values)
    return values
