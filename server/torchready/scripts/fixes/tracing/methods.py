"""Calls of the methods of strings, containers and libraries' objects, which are known by their name alone."""

import ast
import re
import sys
from collections import Counter, OrderedDict, deque

from torchready.scripts.fixes.tracing import known, library
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    GAP,
    NONE,
    NUMBER,
    SCALAR,
    Thing,
    Things,
    concatenated,
    package_of,
    text,
    texts_of,
)
from torchready.scripts.fixes.tracing.state import State
from torchready.scripts.fixes.tracing.trace import Call, FileUse

OPTIONS = Thing("options", "argparse")
"""Every parsed command line."""

_READS_PATH = ("read_text", "read_bytes", "exists", "is_file", "is_dir")
_LISTS_PATH = ("glob", "rglob", "iterdir")
_WRITES_PATH = ("write_text", "write_bytes", "touch", "unlink", "rmdir", "rename")
_ADDS_ELEMENTS = ("extend", "update", "union", "symmetric_difference")


def call_method(state: State, receivers: Things, name: str, call: Call) -> Things:
    if name in ("put", "put_nowait", "send") or "num_proc" in call.keywords:
        state.sent |= call.everything()
    if name in ("Pool", "Process") or any(thing.kind == "pool" for thing in receivers):
        return library.start_pool(state, call)
    results: Things = set()
    if generators := {thing for thing in receivers if thing.kind == "generator"}:
        if name == "seed":
            state.hazard(call.node, "seeds a generator again")
        state.change(generators, call.node)
        results |= generators if name == "manual_seed" else library.drawn(state, f"random.{name}", call)
    scalars = {thing for thing in receivers if thing.kind == "scalar"}
    if scalars:
        results |= _on_scalar(state, scalars, name, call)
    # Where a variable holds now a list and now a tensor, a method is that of whichever has it.
    others = {thing for thing in receivers - generators - scalars if _may_have(thing, name)}
    if not others and not generators and not scalars:
        state.hazard(call.node, f"calls `{name}`, which is not known to be safe to repeat")
    if others:
        results |= _on_object(state, others, name, call)
    return results


def _may_have(thing: Thing, name: str) -> bool:
    if thing.kind in ("container", "tuple", "set"):
        return any(hasattr(kind, name) for kind in (list, dict, set, deque, Counter, OrderedDict)) or "_" in name[:1]
    return thing.kind not in ("function", "method")


def _on_scalar(state: State, receivers: Things, name: str, call: Call) -> Things:
    """A string, a number, a path or a pattern."""
    if name == "format":
        return {text(re.sub(r"\{.*?\}", GAP, template)) for template in texts_of(receivers)}
    if name == "joinpath":
        return concatenated([receivers, *call.args], "/")
    if name in ("resolve", "absolute", "expanduser"):
        return library.resolved(state, receivers)
    if name == "open":
        return library.open_file(state, receivers, call.get(0, "mode"), call)
    if name in _READS_PATH or name in _LISTS_PATH:
        paths = concatenated([receivers, [SCALAR], call.get(0)]) if name.endswith("glob") else receivers
        library.read_files(state, paths, is_tree=name == "iterdir")
        return {state.make("container", call.node, [SCALAR])} if name in _LISTS_PATH else {SCALAR}
    # Unlike a string's, a path's `replace` takes one argument.
    name = "rename" if name == "replace" and len(call.args) == 1 and not call.spread else name
    if name in _WRITES_PATH:
        paths = receivers | call.get(0) if name == "rename" else receivers
        library.write_files(state, texts_of(paths), call.node, name, is_tree=name == "rename")
    elif name == "mkdir":
        state.trace.files_written.update(FileUse(path, False) for path in texts_of(receivers))
    elif (result := _plain(state, receivers, name, call)) is not None:
        return result
    state.hazard(call.node, f"calls `{name}`, which is not known to be safe to repeat")
    return {SCALAR}


def _on_object(state: State, receivers: Things, name: str, call: Call) -> Things:
    if name in ("parse_args", "parse_known_args", "parse_intermixed_args"):
        state.trace.observes.add("argv")
        state.hand_over(receivers, call.node)
        state.trace.writes.add((OPTIONS, "<parsed>"))
        return {OPTIONS} if name != "parse_known_args" else {state.make("tuple", call.node, [OPTIONS, SCALAR])}
    if name == "add_argument":
        _add_option(state, call)
    if known.PRINTING_METHODS.fullmatch(name):
        state.hazard(call.node, "prints", only_prints=True)
        return {NONE}
    if name == "sample" and all(package_of(thing.maker) == "pandas" for thing in receivers):
        library.draw(state, "numpy", call)
        return {state.make("opaque", call.node, (), "pandas.sample")}
    if name == "to" and texts_of(call.everything()) == {"cpu"}:
        return receivers
    if (result := _plain(state, receivers, name, call)) is not None:
        return result
    return _unknown(state, receivers, name, call)


def _plain(state: State, receivers: Things, name: str, call: Call) -> Things | None:
    """A method that does nothing outside the process, and the same in every one."""
    node, given = call.node, call.everything()
    is_builtin = all(thing.kind != "opaque" for thing in receivers)
    changes = bool(known.CHANGING_METHODS.fullmatch(name)) and (name != "add" or is_builtin)
    tables = (known.NUMBER_METHODS, known.SCALAR_METHODS, known.COPYING_METHODS, known.VIEWING_METHODS)
    if not changes and not any(table.fullmatch(name) for table in tables):
        return None
    if name in ("join", "extend") or (name == "update" and any(thing.kind != "set" for thing in receivers)):
        state.iterate(given, node)
    if name == "pop":
        state.depend_on_order(receivers, node)
    held = state.parts(given).union(*call.keywords.values()) if name in _ADDS_ELEMENTS else given
    if name in ("map", "apply", "sort", "sub"):
        held = state.hand_over(given, node, state.parts(receivers))
    if changes or "inplace" in call.keywords:
        state.change(receivers, node)
        for receiver in receivers:
            state.heap.put(receiver, ANY, held if receiver.kind != "scalar" else ())
        if name.startswith("read"):
            return {state.make("container", node, [SCALAR])} if name == "readlines" else {SCALAR}
        return state.parts(receivers) | {thing for thing in receivers if thing.kind == "instance"}
    if known.NUMBER_METHODS.fullmatch(name):
        return {NUMBER}
    if known.SCALAR_METHODS.fullmatch(name) or (name in ("replace", "encode") and is_builtin):
        return {SCALAR}
    return set().union(*(_derived(state, receiver, name, call, held) for receiver in receivers))


def _derived(state: State, receiver: Thing, name: str, call: Call, held: Things) -> Things:
    node, parts = call.node, state.parts([receiver])
    if receiver.kind in ("opaque", "instance"):
        if known.VIEWING_METHODS.fullmatch(name):
            return {receiver, *(parts | held if name == "get" else ())}
        return {receiver if receiver.key is None else state.make("opaque", node, (), package_of(receiver.maker))}
    if name == "get":
        return parts.union(*call.args[1:] or [{NONE}])
    if name == "items":
        return {state.make("container", node, [state.make("tuple", node, parts)])}
    if receiver.kind == "set":
        return {state.make("set", node, parts | held)}
    return {state.make("container", node, parts, "keys" if name == "keys" else "")}


def _unknown(state: State, receivers: Things, name: str, call: Call) -> Things:
    """The object may change, and so may the tensors that it holds, as in an optimiser's step."""
    results: Things = set()
    makers = {_library_of(state, thing) for thing in receivers}
    # Trusted libraries are all treated alike, and so are the others.
    trusted = set(filter(known.TRUSTED.fullmatch, makers))
    standard = makers & {"io.open", "collections"}
    for maker in (*sorted(trusted)[-1:], *sorted(standard), *sorted(makers - trusted - standard, key=_is_standard)[:1]):
        results |= library.call_unknown(state, name, maker, call)
    if name in ("to", "cuda") or name.endswith("_"):
        results |= receivers
    for thing in state.heap.within(receivers, ("class", "function", "loader", "pool", "instance")):
        is_stateless = known.STATELESS.fullmatch(thing.maker) and not known.SETS_UP.fullmatch(name)
        # Unlike a module's, a tensor's `to` makes a copy.
        is_copied = name in ("to", "cuda") and thing.kind == "opaque" and not re.search(r"\.nn\.|models", thing.maker)
        is_copied |= thing in receivers and bool(known.VALUES.fullmatch(thing.maker)) and not _changes_value(name, call)
        if (thing in receivers or thing.kind in ("opaque", "instance")) and not is_stateless and not is_copied:
            state.change([thing], call.node)
    state.hand_over((thing for thing in receivers if thing.kind == "opaque"), call.node)
    return results


def _is_standard(package: str) -> bool:
    return package in sys.stdlib_module_names


def _changes_value(name: str, call: Call) -> bool:
    return bool(known.CHANGES_VALUE.fullmatch(name)) or "inplace" in call.keywords or name.endswith("()")


def _library_of(state: State, thing: Thing) -> str:
    if thing.kind == "instance":
        bases = state.heap.get(thing._replace(kind="class"), "<bases>")
        return min((package_of(base.key) for base in bases if base.kind == "foreign"), default="torch")
    if thing.kind != "opaque":
        return "io.open" if thing.maker == "io.open" else "collections"
    return package_of(thing.maker)


def _add_option(state: State, call: Call) -> None:
    """An option stands for its default. One without a default is taken to name a path of its own."""
    flags = [flag for things in call.args for flag in texts_of(things)]
    longest = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else GAP)
    name = min(texts_of(call.keywords.get("dest") or [text(longest.lstrip("-").replace("-", "_"))]))
    values = set(call.keywords.get("default", [NONE]))
    if NONE in values or text("") in values:
        values = values - {text("")} | {text(f"<{name}>")}
    if "required" in call.keywords or not longest.startswith("-"):
        values.discard(NONE)
    if "nargs" in call.keywords or call.keywords.get("action") == {text("append")}:
        values.add(state.make("container", call.node, [SCALAR]))
    if isinstance(call.node, ast.Call):
        state.heap.put(OPTIONS, ANY if GAP in name else name, values)
