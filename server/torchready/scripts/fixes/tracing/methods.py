"""Calls of the methods of strings, containers and libraries' objects, which are known by their name alone."""

import ast
import re
import sys
from collections import Counter, OrderedDict, deque

from torchready.scripts.fixes.tracing import files, known, library
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    BASES,
    GAP,
    NONE,
    NUMBER,
    SCALAR,
    HeapObject,
    ObjectSet,
    concatenated,
    of_kind,
    package_of,
    text,
    texts_of,
    union,
)
from torchready.scripts.fixes.tracing.state import TracedCall, TracingState

CALLED_ITSELF = "()"
"""What follows an object's name, in place of a method's name, when the object itself is called."""

# One object stands for every parsed command line.
_OPTIONS = HeapObject("options", "argparse")
_BUILTIN_COLLECTIONS = (list, dict, set, deque, Counter, OrderedDict)
_READS_PATH = ("read_text", "read_bytes", "exists", "is_file", "is_dir")
_WRITES_PATH = ("write_text", "write_bytes", "touch", "unlink", "rmdir")
_ADDS_ELEMENTS = ("extend", "update", "union", "symmetric_difference")
_PURE_METHODS = (known.NUMBER_METHODS, known.SCALAR_METHODS, known.COPYING_METHODS, known.VIEWING_METHODS)


def call_method(state: TracingState, receivers: ObjectSet, name: str, call: TracedCall) -> ObjectSet:
    if name in ("put", "put_nowait", "send") or "num_proc" in call.keywords:
        state.sent |= call.everything()
    if name in ("Pool", "Process") or of_kind(receivers, "pool"):
        return library.start_pool(state, call)
    generators, scalars = of_kind(receivers, "generator"), of_kind(receivers, "scalar")
    # Where a variable holds now a list and now a tensor, a method is that of whichever has it.
    others = {obj for obj in receivers - generators - scalars if _may_have_method(obj, name)}
    results: ObjectSet = set()
    if generators:
        results |= _call_on_generator(state, generators, name, call)
    if scalars:
        results |= _call_on_scalar(state, scalars, name, call)
    if others:
        results |= _call_on_object(state, others, name, call)
    if not (generators or scalars or others):
        state.note_unknown_call(call.node, name)
    return results


def _may_have_method(obj: HeapObject, name: str) -> bool:
    if obj.kind in ("container", "tuple", "set"):
        return name.startswith("_") or any(hasattr(collection, name) for collection in _BUILTIN_COLLECTIONS)
    return obj.kind not in ("function", "method")


def _call_on_generator(state: TracingState, generators: ObjectSet, name: str, call: TracedCall) -> ObjectSet:
    if name == "seed":
        state.note_hazard(call.node, "seeds a generator again")
    state.change(generators, call.node)
    if name == "manual_seed":
        return generators
    return library.random_result(state, f"random.{name}", call)


def _call_on_scalar(state: TracingState, receivers: ObjectSet, name: str, call: TracedCall) -> ObjectSet:
    """Trace a method of a string, a number, a path or a pattern."""
    if name == "format":
        return {text(re.sub(r"\{.*?\}", GAP, template)) for template in texts_of(receivers)}
    if (result := _call_on_path(state, receivers, name, call)) is not None:
        return result
    # Unlike a string's, a path's `replace` takes one argument.
    if name == "replace" and len(call.args) == 1 and not call.unpacked:
        name = "rename"
    if name == "rename":
        files.note_overwritten(state, texts_of(receivers | call.get(0)), call.node, name, is_tree=True)
    elif name in _WRITES_PATH:
        files.note_overwritten(state, texts_of(receivers), call.node, name)
    elif name == "mkdir":
        files.note_written(state, texts_of(receivers))
    elif (result := _call_repeatable(state, receivers, name, call)) is not None:
        return result
    state.note_unknown_call(call.node, name)
    return {SCALAR}


def _call_on_path(state: TracingState, paths: ObjectSet, name: str, call: TracedCall) -> ObjectSet | None:
    """Trace a method that builds, opens or reads a path. Return None for any other."""
    if name == "joinpath":
        return concatenated([paths, *call.args], "/")
    if name in ("resolve", "absolute", "expanduser"):
        return files.resolve_paths(state, paths)
    if name == "open":
        return files.open_file(state, paths, call.get(0, "mode"), call)
    if name in _READS_PATH:
        files.note_read(state, paths)
        return {SCALAR}
    if name == "iterdir":
        files.note_read(state, paths, is_tree=True)
    elif name in ("glob", "rglob"):
        files.note_read(state, concatenated([paths, [SCALAR], call.get(0)]))
    else:
        return None
    return {state.make("container", call.node, [SCALAR])}


def _call_on_object(state: TracingState, receivers: ObjectSet, name: str, call: TracedCall) -> ObjectSet:
    if name in ("parse_args", "parse_known_args", "parse_intermixed_args"):
        state.trace.observes.add("argv")
        state.run_callbacks(receivers, call.node)
        state.trace.writes.add((_OPTIONS, "<parsed>"))
        if name == "parse_known_args":
            return {state.make("tuple", call.node, [_OPTIONS, SCALAR])}
        return {_OPTIONS}
    if name == "add_argument":
        _add_option(state, call)
    if known.PRINTING_METHODS.fullmatch(name):
        state.note_hazard(call.node, "prints", only_prints=True)
        return {NONE}
    if name == "sample" and all(package_of(obj.maker) == "pandas" for obj in receivers):
        library.note_draw(state, "numpy", call)
        return {state.make("opaque", call.node, (), "pandas.sample")}
    if name == "to" and texts_of(call.everything()) == {"cpu"}:
        return receivers
    if (result := _call_repeatable(state, receivers, name, call)) is not None:
        return result
    return _call_unknown(state, receivers, name, call)


def _call_repeatable(state: TracingState, receivers: ObjectSet, name: str, call: TracedCall) -> ObjectSet | None:
    """Trace a method that does nothing outside the process, and the same in every one. Return None for any other."""
    node, given = call.node, call.everything()
    is_builtin = not of_kind(receivers, "opaque")
    # A set's `add` changes it, and a tensor's does not.
    changes_receiver = bool(known.CHANGING_METHODS.fullmatch(name)) and (name != "add" or is_builtin)
    if not changes_receiver and not any(table.fullmatch(name) for table in _PURE_METHODS):
        return None
    if name in ("join", "extend") or (name == "update" and any(obj.kind != "set" for obj in receivers)):
        state.iterate(given, node)
    if name == "pop":
        state.depend_on_order(receivers, node)
    added = given
    if name in _ADDS_ELEMENTS:
        added = state.parts(given).union(*call.keywords.values())
    elif name in ("map", "apply", "sort", "sub"):
        added = state.run_callbacks(given, node, state.parts(receivers))
    if changes_receiver or "inplace" in call.keywords:
        return _change_in_place(state, receivers, name, call, added)
    if known.NUMBER_METHODS.fullmatch(name):
        return {NUMBER}
    if known.SCALAR_METHODS.fullmatch(name) or (name in ("replace", "encode") and is_builtin):
        return {SCALAR}
    return union(_copy_or_view(state, receiver, name, call, added) for receiver in receivers)


def _change_in_place(
    state: TracingState, receivers: ObjectSet, name: str, call: TracedCall, added: ObjectSet
) -> ObjectSet:
    state.change(receivers, call.node)
    for receiver in receivers:
        state.heap.put(receiver, ANY, () if receiver.kind == "scalar" else added)
    if name == "readlines":
        return {state.make("container", call.node, [SCALAR])}
    if name.startswith("read"):
        return {SCALAR}
    return state.parts(receivers) | of_kind(receivers, "instance")


def _copy_or_view(
    state: TracingState, receiver: HeapObject, name: str, call: TracedCall, added: ObjectSet
) -> ObjectSet:
    node, parts = call.node, state.parts([receiver])
    if receiver.kind in ("opaque", "instance"):
        if name == "get":
            return {receiver, *parts, *added}
        if known.VIEWING_METHODS.fullmatch(name) or receiver.key is None:
            return {receiver}
        return {state.make("opaque", node, (), package_of(receiver.maker))}
    if name == "get":
        defaults = call.args[1:]
        return parts.union(*defaults) if defaults else parts | {NONE}
    if name == "items":
        return {state.make("container", node, [state.make("tuple", node, parts)])}
    if receiver.kind == "set":
        return {state.make("set", node, parts | added)}
    return {state.make("container", node, parts, "keys" if name == "keys" else "")}


def _call_unknown(state: TracingState, receivers: ObjectSet, name: str, call: TracedCall) -> ObjectSet:
    """Trace any other method. The object may change, and so may the tensors it holds, as in an optimiser's step."""
    results: ObjectSet = set()
    for package in _representatives({_library_of(state, obj) for obj in receivers}):
        results |= library.call_unknown(state, name, package, call)
    if name in ("to", "cuda") or name.endswith("_"):
        results |= receivers
    for obj in state.heap.reachable(receivers, ("class", "function", "loader", "pool", "instance")):
        if _may_change(obj, name, call, is_receiver=obj in receivers):
            state.change([obj], call.node)
    state.run_callbacks(of_kind(receivers, "opaque"), call.node)
    return results


def _representatives(libraries: set[str]) -> list[str]:
    """Pick the libraries to trace a method for. Trusted ones are all treated alike, and so are the others."""
    trusted = {name for name in libraries if known.TRUSTED.fullmatch(name)}
    builtin = libraries & {files.OPEN_FILE, "collections"}
    others = sorted(libraries - trusted - builtin, key=lambda name: name in sys.stdlib_module_names)
    return [*sorted(trusted)[-1:], *sorted(builtin), *others[:1]]


def _library_of(state: TracingState, obj: HeapObject) -> str:
    if obj.kind == "instance":
        bases = state.heap.get(obj._replace(kind="class"), BASES)
        return min((package_of(base.key) for base in bases if base.kind == "foreign"), default="torch")
    if obj.kind == "opaque":
        return package_of(obj.maker)
    return files.OPEN_FILE if obj.maker == files.OPEN_FILE else "collections"


def _may_change(obj: HeapObject, name: str, call: TracedCall, *, is_receiver: bool) -> bool:
    """Tell whether an unknown method may change its receiver, or an object that the receiver holds."""
    if not is_receiver and obj.kind not in ("opaque", "instance"):
        return False
    if known.STATELESS.fullmatch(obj.maker) and not known.SETS_UP.fullmatch(name):
        return False
    # Unlike a module's, a tensor's `to` makes a copy.
    if name in ("to", "cuda") and obj.kind == "opaque" and not re.search(r"\.nn\.|models", obj.maker):
        return False
    if is_receiver and known.VALUES.fullmatch(obj.maker):
        return bool(known.CHANGES_VALUE.fullmatch(name)) or "inplace" in call.keywords or name.endswith(CALLED_ITSELF)
    return True


def _add_option(state: TracingState, call: TracedCall) -> None:
    """Model `add_argument`. An option stands for its default, and one without any for a path of its own."""
    flags = [flag for argument in call.args for flag in texts_of(argument)]
    if not flags:
        flags = [GAP]
    main_flag = next((flag for flag in flags if flag.startswith("--")), flags[0])
    destinations = call.keywords.get("dest")
    name = min(texts_of(destinations)) if destinations else main_flag.lstrip("-").replace("-", "_")
    values = set(call.keywords.get("default", [NONE]))
    if NONE in values or text("") in values:
        values.discard(text(""))
        values.add(text(f"<{name}>"))
    if "required" in call.keywords or not main_flag.startswith("-"):
        values.discard(NONE)
    if "nargs" in call.keywords or call.keywords.get("action") == {text("append")}:
        values.add(state.make("container", call.node, [SCALAR]))
    if isinstance(call.node, ast.Call):
        state.heap.put(_OPTIONS, ANY if GAP in name else name, values)
