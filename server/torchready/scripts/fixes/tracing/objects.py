"""Attributes of, and calls into, the project's own modules, functions and classes."""

import ast
import builtins
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from torchready.scripts.fixes.tracing import known, library, methods
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    BASE_OBJECT,
    BASES,
    NONE,
    RESULT,
    SCALAR,
    HeapObject,
    ObjectKind,
    ObjectSet,
    of_kind,
    parent_folders,
    untracked,
)
from torchready.scripts.fixes.tracing.program import ProgramModule
from torchready.scripts.fixes.tracing.state import Node, TracedCall, TracingState, implicit_call
from torchready.scripts.library.names import canonical
from torchready.scripts.syntax import FunctionNode, decorator_names, last_name, positional_parameters, root_name

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
# A library that is given one of these does not look inside it for something to call or change.
_SEALED_KINDS: tuple[ObjectKind, ...] = ("loader", "pool", "class", "instance", "function", "options")
_NAMED_TUPLE = "collections.namedtuple"
# `node = node.parent` in a loop would make ever longer names.
_MAX_DOTS = 8


def foreign(name: str) -> HeapObject:
    return HeapObject("foreign", canonical(name))


def default_slot(parameter: str) -> str:
    """Return the name of the slot in which a function holds a parameter's default."""
    return f"<default {parameter}>"


def imported(state: TracingState, importer: ProgramModule, dotted: str, level: int = 0) -> HeapObject:
    """Return the module, the project's or a library's, that an import names."""
    if module := state.program.find(importer, dotted, level):
        return HeapObject("module", module)
    return foreign(f"project.{dotted}" if level else dotted)


def global_value(
    state: TracingState, module: ProgramModule, name: str, seen: tuple[ProgramModule, ...] = ()
) -> ObjectSet:
    """Return what a module's global variable may hold, which may have come from an `import *`."""
    owner = HeapObject("module", module)
    state.trace.reads.add((owner, name))
    values = state.heap.get(owner, name)
    if submodule := state.program.submodule(module, name):
        values.add(HeapObject("module", submodule))
    if name in module.names:
        return values
    for statement in module.star_imports:
        state.trace.reads.add((owner, "*"))
        source = imported(state, module, statement.module or "", statement.level)
        if source.kind == "module" and source.key not in seen:
            values |= global_value(state, source.key, name, (*seen, module))
        elif source.kind == "foreign" and not hasattr(builtins, name):
            values.add(foreign(f"{source.key}.{name}"))
    return values


def attribute(state: TracingState, owners: ObjectSet, name: str, node: Node) -> ObjectSet:
    values: ObjectSet = set()
    for owner in owners:
        values |= _attribute_of(state, owner, name, node)
    return values


def call_objects(state: TracingState, callees: ObjectSet, call: TracedCall) -> ObjectSet:
    """Call each object that a callee may be, and return what any of them may return."""
    if callees <= {NONE} or SCALAR in callees:
        _call_unresolved(state, _callee_name(call.node), call)
    results: ObjectSet = set()
    # Libraries' names are taken in order, so that a message names the same one on every run.
    for callee in sorted(callees, key=lambda obj: obj.key if obj.kind == "foreign" else ""):
        results |= _call_object(state, callee, call)
    if opaque := {obj for obj in callees if obj.kind == "opaque" and obj.maker != _NAMED_TUPLE}:
        results |= methods.call_method(state, opaque, _callee_name(call.node) + methods.CALLED_ITSELF, call)
    return results


def call_attribute(state: TracingState, owners: ObjectSet, name: str, call: TracedCall) -> ObjectSet:
    """Trace the call `owner.name(...)`."""
    if not owners:
        _call_unresolved(state, name, call)
    results: ObjectSet = set()
    resolvable = {obj for obj in owners if obj.kind in ("foreign", "module") or _has_member(state, obj, name)}
    if resolvable:
        results |= call_objects(state, attribute(state, resolvable, name, call.node), call)
    if others := owners - resolvable:
        results |= methods.call_method(state, others, name, call)
    return results


def call_inherited(
    state: TracingState, cls: HeapObject, receivers: ObjectSet, name: str, call: TracedCall
) -> ObjectSet:
    """Trace the call `super().name(...)` in a method of `cls`."""
    results: ObjectSet = set()
    inherited = {member for ancestor in ancestors(state, cls) for member in state.heap.get(ancestor, name)}
    for receiver in receivers:
        if inherited:
            results |= call_objects(state, _bind_members(state, inherited, receiver, call.node), call)
        elif name in _CONSTRUCTORS:
            _construct_base(state, receiver, call)
        else:
            results |= methods.call_method(state, {receiver}, name, call)
            run_callbacks(state, state.heap.get(receiver, BASE_OBJECT), call.node)
    return results


def call_special(state: TracingState, instance: HeapObject, names: Iterable[str], call: TracedCall) -> ObjectSet:
    results: ObjectSet = set()
    for name in names:
        if _has_member(state, instance, name):
            for method in of_kind(_member(state, instance, name, call.node), "method"):
                results |= _call_function(state, method, call)
    return results


def run_callbacks(
    state: TracingState, objects: Iterable[HeapObject], node: Node, given: Collection[HeapObject] = ()
) -> ObjectSet:
    results: ObjectSet = set()
    reached = state.heap.reachable(objects, _SEALED_KINDS)
    if all(obj.kind in ("opaque", "container", "tuple") for obj in reached):
        return results
    was_certain, state.is_certain = state.is_certain, False
    arguments = {*given, *state.parts(obj for obj in reached if obj.maker == "functools.partial")}
    call = implicit_call(node, unpacked={untracked("torch"), *arguments})
    for obj in reached:
        if obj.kind == "bound":
            state.change(state.heap.get(obj), node)
        elif obj.kind == "foreign" and known.CHANGES_ARGUMENT.fullmatch(obj.key.rpartition(".")[2]):
            state.change(arguments, node)
        elif obj.kind in ("function", "method", "class"):
            results |= call_objects(state, {obj}, call)
        elif obj.kind == "instance":
            results |= call_special(state, obj, _hooks(state, obj), implicit_call(node, unpacked=[untracked("torch")]))
    state.is_certain = was_certain
    return results


def lineage(state: TracingState, obj: HeapObject) -> Iterator[HeapObject]:
    """Yield a class, or an instance's class, and then the project's classes that it inherits from."""
    classes = [HeapObject("class", obj.key)]
    for cls in classes:
        yield cls
        classes += [base for base in state.heap.get(cls, BASES) if base.kind == "class" and base not in classes]


def ancestors(state: TracingState, cls: HeapObject) -> list[HeapObject]:
    return list(lineage(state, cls))[1:]


def member_names(state: TracingState, obj: HeapObject) -> list[str]:
    return [name for cls in lineage(state, obj) for name in state.heap.names(cls)]


def _attribute_of(state: TracingState, owner: HeapObject, name: str, node: Node) -> ObjectSet:
    if owner.kind == "foreign":
        if owner.key.count(".") >= _MAX_DOTS:
            return {owner}
        return {foreign(f"{owner.key}.{name or '?'}")}
    if owner.kind == "module":
        return state.note_use(global_value(state, owner.key, name))
    if name == "__dict__":
        return {owner}
    if owner.kind == "options":
        values = state.heap.get(owner, name)
        return values if values else {SCALAR}
    if owner.kind in ("class", "instance"):
        return _member(state, owner, name, node)
    if owner.kind == "scalar" and name == "parent":
        return parent_folders([owner])
    if owner.kind == "loader":
        return state.heap.get(owner)
    if owner.kind != "scalar" and known.CHANGING_METHODS.fullmatch(name):
        # As in `add = rows.append`, or the `train` of `folders.train`.
        return {state.make("bound", node, [owner], name), *state.heap.get(owner, name)}
    return state.parts([owner]) | state.heap.get(owner, name)


def _call_object(state: TracingState, callee: HeapObject, call: TracedCall) -> ObjectSet:
    if callee.kind == "foreign":
        return library.call_function(state, callee.key, call)
    if callee.kind in ("function", "method"):
        return _call_function(state, callee, call)
    if callee.kind == "class":
        return {_construct(state, callee, call)}
    if callee.kind == "bound":
        return methods.call_method(state, state.heap.get(callee), callee.maker, call)
    if callee.maker == _NAMED_TUPLE:
        return {state.make("container", call.node, call.everything())}
    if callee.kind != "instance":
        return set()
    results = call_special(state, callee, ["__call__", "forward"], call)
    if _foreign_bases(state, callee):
        results |= methods.call_method(state, {callee}, "__call__", call)
    return results


def _call_unresolved(state: TracingState, name: str, call: TracedCall) -> None:
    """Note a call of something unknown. This adds nothing to the heap, as a later round may yet resolve it."""
    state.note_unknown_call(call.node, name)
    state.disturb_generators()
    state.change(filter(library.may_be_changed, state.heap.reachable(call.everything(), _SEALED_KINDS)), call.node)


def _callee_name(node: Node) -> str:
    return last_name(node) if isinstance(node, ast.expr) else "a decorator"


def _hooks(state: TracingState, instance: HeapObject) -> list[str]:
    """Return the names of the methods that code outside the project may call."""
    names = [name for name in member_names(state, instance) if name not in _CONSTRUCTORS]
    if all(known.PLAIN_BASES.fullmatch(base) for base in _foreign_bases(state, instance)):
        return [name for name in names if name.startswith("__") or name == "forward"]
    return names


def _foreign_bases(state: TracingState, obj: HeapObject) -> list[str]:
    bases = [base for cls in lineage(state, obj) for base in state.heap.get(cls, BASES)]
    return sorted(base.key for base in bases if base.kind == "foreign")


def _has_member(state: TracingState, obj: HeapObject, name: str) -> bool:
    if obj.kind not in ("class", "instance"):
        return False
    classes = list(lineage(state, obj))
    # A constructor may not have been traced yet, so its syntax is asked.
    if obj.kind == "instance" and any(name in _attributes_set_in(cls.key) for cls in classes):
        return True
    return any(name in state.heap.names(owner) for owner in (obj, *classes))


def _member(state: TracingState, owner: HeapObject, name: str, node: Node) -> ObjectSet:
    """Return an attribute of one of the project's classes or instances."""
    if name == "__class__":
        return {HeapObject("class", owner.key)}
    values = state.heap.get(owner, name) if owner.kind == "instance" else set()
    for cls in lineage(state, owner):
        values |= _bind_members(state, state.heap.get(cls, name), owner, node)
        if name in state.heap.names(cls):
            break
    if owner.kind == "instance" and not _has_member(state, owner, name):
        values |= call_special(state, owner, ["__getattr__"], implicit_call(node, {SCALAR}))
        if _foreign_bases(state, owner):
            values |= {untracked("torch"), *state.heap.get(owner, BASE_OBJECT)}
    return values


def _bind_members(state: TracingState, members: ObjectSet, receiver: HeapObject, node: Node) -> ObjectSet:
    """Return a class's members as they are seen through a receiver: methods bound, and properties run."""
    functions = of_kind(members, "function")
    values = members - functions
    for function in functions:
        decorators = set(decorator_names(function.key))
        is_class_method = "classmethod" in decorators
        if "staticmethod" in decorators or (receiver.kind == "class" and not is_class_method):
            values.add(function)
            continue
        if parameters := positional_parameters(function.key):
            first = HeapObject("class", receiver.key) if is_class_method else receiver
            state.heap.put(HeapObject("frame", function.key), parameters[0], [first])
        if "cached_property" in decorators:
            state.change([receiver], node)
        method = HeapObject("method", function.key)
        if decorators.isdisjoint(("property", "cached_property", "setter")):
            values.add(method)
        else:
            values |= _call_function(state, method, implicit_call(node))
    return values


def _call_function(state: TracingState, function: HeapObject, call: TracedCall) -> ObjectSet:
    """Pass arguments to one of the project's functions, and return its results so far. Its body is traced later."""
    node = function.key
    if _is_model_code(state, node):
        state.note_hazard(call.node, "builds or runs a model")
        state.disturb_generators()
        return {untracked("torch")}
    if node not in state.called:
        state.called[node] = None
        state.heap.growth += 1
    state.trace.calls[node] = None
    state.note_step("call", node)
    if any(name in ("cache", "lru_cache") for name in decorator_names(node)):
        state.change([HeapObject("function", node)], call.node)
    _pass_arguments(state, node, call, is_bound=function.kind == "method")
    return state.heap.get(HeapObject("frame", node), RESULT)


def _pass_arguments(state: TracingState, node: FunctionNode, call: TracedCall, *, is_bound: bool) -> None:
    frame, positional = HeapObject("frame", node), positional_parameters(node)
    if is_bound:
        positional = positional[1:]
    named = [*positional, *(parameter.arg for parameter in node.args.kwonlyargs)]
    passed = dict(zip(positional, call.args, strict=False)) | call.keywords
    for name in named:
        default = state.heap.get(HeapObject("function", node), default_slot(name))
        state.heap.put(frame, name, passed[name] if name in passed else call.unpacked | default)
    other_keywords = [objects for name, objects in passed.items() if name not in named]
    extra = call.unpacked.union(*call.args[len(positional) :], *other_keywords)
    for parameter in (node.args.vararg, node.args.kwarg):
        if parameter is not None:
            container = HeapObject("container", parameter)
            state.heap.put(container, ANY, extra)
            state.heap.put(frame, parameter.arg, [container])


def _is_model_code(state: TracingState, node: FunctionNode) -> bool:
    """Tell whether this is a method of an imported `nn.Module` that no worker runs, and that sets only its attributes.

    Such code is most of a project, and passing over it keeps the tracing quick.
    """
    scope = state.defined_in[node]
    if state.has_pools or scope.owner.kind != "class" or scope.module is state.program.script:
        return False
    if scope.owner in state.worker_classes or _foreign_bases(state, scope.owner) != ["torch.nn.Module"]:
        return False
    return _changes_only_itself(scope.owner.key)


def _construct(state: TracingState, cls: HeapObject, call: TracedCall) -> HeapObject:
    instance = HeapObject("instance", cls.key)
    call_special(state, instance, _CONSTRUCTORS, call)
    if not _has_member(state, instance, "__init__"):
        # A dataclass or a named tuple keeps its arguments.
        state.heap.put(instance, ANY, call.everything())
        _construct_base(state, instance, call)
    return instance


def _construct_base(state: TracingState, instance: HeapObject, call: TracedCall) -> None:
    for base in _foreign_bases(state, instance):
        if base.endswith((".Process", "DataLoader")):
            state.sent.add(instance)
        if not known.PLAIN_BASES.fullmatch(base):
            state.heap.put(instance, BASE_OBJECT, library.call_function(state, base, call))


@lru_cache(maxsize=256)
def _attributes_set_in(cls: ast.ClassDef) -> set[str]:
    return {node.attr for node in ast.walk(cls) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}


@lru_cache(maxsize=256)
def _changes_only_itself(cls: ast.ClassDef) -> bool:
    """Tell whether a class's code changes nothing but `self` and its own variables."""
    changed: list[ast.expr] = []
    own_names: set[str | None] = {"self", None}
    for node in ast.walk(cls):
        if isinstance(node, ast.Global):
            return False
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own_names.add(node.id)
        elif isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
            changed.append(node)
        elif isinstance(node, ast.Call) and known.CHANGING_METHODS.fullmatch(last_name(node)):
            changed.append(node.func)
    return all(root_name(node) in own_names for node in changed)
