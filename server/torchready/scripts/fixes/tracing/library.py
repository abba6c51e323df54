"""Calls of functions from outside the project."""

import builtins
import re
import sys

from torchready.scripts.fixes.tracing import files, known
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    GAP,
    NONE,
    NUMBER,
    SCALAR,
    HeapObject,
    ObjectSet,
    concatenated,
    of_kind,
    package_of,
    parent_folders,
    slot_name,
    text,
    texts_of,
    union,
    untracked,
)
from torchready.scripts.fixes.tracing.state import TracedCall, TracingState, implicit_call, library_slot
from torchready.scripts.fixes.tracing.trace import ENVIRONMENT_PREFIX

_POOLS = re.compile(r"Pool|ProcessPoolExecutor|Process|spawn|start_processes|process_map")
_LOADERS = re.compile(r"\w*DataLoader|(?:get|create|build|make)_\w*loader")
_WORKER_COUNT_KEYWORDS = ("num_workers", "workers", "num_proc")
_SENT_KEYWORD_ENDINGS = ("dataset", "collator", "collate_fn")
_CALLABLE_KINDS = ("function", "method", "bound", "class", "instance", "foreign")
# Their functions act as methods of the first argument, as in `list.append(rows, row)`.
_METHOD_HOLDERS = ("operator", "list", "dict", "set", "object")
_DYNAMIC_ACCESS = ("globals", "locals", "eval", "exec")
_CONVERSION_METHODS = ("__len__", "__str__", "__repr__", "__bool__", "__int__", "__float__", "__fspath__")
_READS_ENVIRONMENT = ("os.getenv", "os.environ.get", "os.environ.copy", "os.environ.items", "os.path.expandvars")
_SETS = ("set", "frozenset")
_REPEATABLE = (
    known.CONSTANTS,
    known.NUMBERS,
    known.SCALARS,
    known.SAME_TEXT,
    known.JOINED_TEXT,
    known.CONTAINERS,
    known.KEEPERS,
    known.COMPUTED,
)
_CONSUMERS = (known.CONTAINERS, known.ITERATORS, known.ELEMENTS, known.COMPUTED)


def call_function(state: TracingState, name: str, call: TracedCall) -> ObjectSet:
    """Trace a call of a library's function by the first model that knows it. Each returns None for any other."""
    state.trace.libraries.add(package_of(name))
    for model in (_workers, _introspection, _inherited_state, _settings, _randomness, files.call_reader, _computation):
        result = model(state, name, call)
        if result is not None:
            return result
    return call_unknown(state, name, name, call)


def is_repeatable(name: str) -> bool:
    """Tell whether a library's name may be passed around, and so perhaps be called, without harm."""
    if _generator_drawn_by(name):
        return False
    return name.startswith("str.") or any(table.fullmatch(name) for table in _REPEATABLE)


def may_be_changed(obj: HeapObject) -> bool:
    is_code = obj.kind in ("foreign", "function", "method", "class", "module")
    return not is_code and not known.STATELESS.fullmatch(obj.maker)


def call_unknown(state: TracingState, callee: str, maker: str, call: TracedCall) -> ObjectSet:
    """Trace a call that has no model, assuming the worst that its library may do.

    For a function, `callee` and `maker` are both its dotted name. For a method they are its name and its library.
    """
    package, last = package_of(maker), callee.rpartition(".")[2]
    if known.DIFFERING.fullmatch(maker):
        state.note_hazard(call.node, f"calls `{callee}`, which gives each process another value")
    else:
        state.note_unknown_call(call.node, callee)
    if not _is_standard(package) and not known.WRITES_FILES.fullmatch(last):
        state.disturb_generators()
    _guess_changed_arguments(state, package, last, call)
    files.guess_writes(state, callee, maker, call)
    if callee == maker:
        _guess_set_up(state, maker)
    return _guess_result(state, callee, maker, call)


def start_pool(state: TracingState, call: TracedCall) -> ObjectSet:
    state.sent |= call.everything()
    state.has_pools = state.trace.touches_workers = True
    state.note_hazard(call.node, "starts workers")
    return {state.make("pool", call.node)}


def note_draw(state: TracingState, generator: str, call: TracedCall) -> None:
    """Note a draw from a library's global generator, unless the call is given its own or a seed."""
    own_generator = call.get_named("generator", "random_state")
    state.change(own_generator, call.node)
    if not own_generator or NONE in own_generator:
        state.note_step("draw", generator)


def random_result(state: TracingState, name: str, call: TracedCall) -> ObjectSet:
    """Return the result of a function such as `random.choice` or `random_split`, which picks from its arguments."""
    last, given = name.rpartition(".")[2], call.everything()
    state.depend_on_order(given, call.node)
    _note_device(state, call)
    if known.CHANGES_ARGUMENT.fullmatch(last) and not name.startswith("sklearn."):
        state.change(call.get(0), call.node)
    held = given if last == "random_split" or last[:1].isupper() else state.parts(given)
    return {state.make("opaque", call.node, held, name)}


def _is_standard(package: str) -> bool:
    return package in sys.stdlib_module_names or hasattr(builtins, package)


def _is_trusted(package: str) -> bool:
    return _is_standard(package) or bool(known.TRUSTED.fullmatch(package))


def _guess_changed_arguments(state: TracingState, package: str, name: str, call: TracedCall) -> None:
    if not _is_trusted(package):
        given = call.everything()
        reached = state.heap.reachable(given, ("class", "function", "loader", "pool"))
        state.change(filter(may_be_changed, reached), call.node)
        if not re.search("(?i)load|read|open", name):
            # `prepare("data")` may well write there.
            files.note_written(state, [path for path in texts_of(given) if path and GAP not in path], is_tree=True)
    elif known.CHANGES_ARGUMENT.fullmatch(name) or package in _METHOD_HOLDERS:
        state.change(call.get(0), call.node)
    state.change(call.keywords.get("out", ()), call.node)


def _guess_set_up(state: TracingState, function: str) -> None:
    """Note that a call may set its library up, if it is named so or is made only for its effect."""
    package, last = package_of(function), function.rpartition(".")[2]
    is_trusted, is_named_so = _is_trusted(package), bool(known.SETS_UP.fullmatch(last))
    may_set_up = state.is_discarded or (is_named_so and not is_trusted)
    if not may_set_up or known.PASSES_TO_WORKERS.fullmatch(function):
        return
    if is_named_so or not (is_trusted or known.WRITES_FILES.fullmatch(last)):
        state.trace.writes.add(library_slot(package))
    if last == "load_dotenv":
        state.trace.changes.add(ENVIRONMENT_PREFIX)


def _guess_result(state: TracingState, callee: str, maker: str, call: TracedCall) -> ObjectSet:
    package, last, given = package_of(maker), callee.rpartition(".")[2], call.everything()
    is_function, is_trusted = callee == maker, _is_trusted(package)
    is_constructor = is_function and last[:1].isupper() and not last.endswith(("Tensor", "Variable"))
    if is_trusted and is_constructor:
        # It keeps what it is given, and does not call it yet.
        kept = given
    else:
        callbacks = _callbacks_among(given) if is_trusted else given
        kept = given | state.run_callbacks(callbacks, call.node, state.parts(given))
        passes_arguments_on = package == "tqdm" or (is_function and _is_standard(package))
        if is_trusted and not passes_arguments_on:
            # What it computes is new. It keeps at most a function, as `rows.map(function)` does.
            kept = of_kind(given, "function", "method")
    held = {obj for obj in kept if obj.kind not in ("scalar", "foreign") and obj.key is not None}
    if not held:
        return {untracked(package)}
    return {state.make("opaque", call.node, held, maker if is_function else package)}


def _callbacks_among(given: ObjectSet) -> ObjectSet:
    """Return what a trusted library may call. It does not look for more inside its arguments."""
    return {obj for obj in given if obj.kind in _CALLABLE_KINDS or obj.maker.endswith(".partial")}


def _workers(state: TracingState, name: str, call: TracedCall) -> ObjectSet | None:
    last = name.rpartition(".")[2]
    for keyword, values in call.keywords.items():
        if keyword.endswith(_SENT_KEYWORD_ENDINGS):
            state.sent |= values
    if _POOLS.fullmatch(last):
        return start_pool(state, call)
    if not _LOADERS.fullmatch(last) and call.keywords.keys().isdisjoint(_WORKER_COUNT_KEYWORDS):
        return None
    state.sent |= call.everything()
    state.trace.touches_workers = True
    if not name.startswith("torch.utils.data."):
        call_unknown(state, name, name, call)
    return {state.make("loader", call.node, call.everything(), name)}


def _introspection(state: TracingState, name: str, call: TracedCall) -> ObjectSet | None:
    if name in _DYNAMIC_ACCESS or (name == "vars" and not call.args):
        state.note_hazard(call.node, f"calls `{name}`, which hides what it does")
        if name != "locals" or state.function is None:
            state.note_dynamic_access(call.node, name)
        return {state.make("opaque", call.node)}
    if name == "getattr":
        return state.attribute(call.get(0), slot_name(call.get(1)), call.node).union(*call.args[2:])
    if name in ("setattr", "delattr"):
        owners, attribute = call.get(0), slot_name(call.get(1))
        state.change(owners, call.node, attribute)
        for owner in owners:
            state.heap.put(owner, attribute, call.get(2))
        return {NONE}
    if name == "type" and len(call.args) == 1:
        return {HeapObject("class", obj.key) if obj.kind == "instance" else SCALAR for obj in call.args[0]}
    return None


def _inherited_state(state: TracingState, name: str, call: TracedCall) -> ObjectSet | None:
    """Model the functions for environment variables and the working folder."""
    owner, _, last = name.rpartition(".")
    if name in _READS_ENVIRONMENT:
        variable = ANY if last == "expandvars" else slot_name(call.get(0, "key"))
        state.trace.observes.add(ENVIRONMENT_PREFIX + variable)
        default = call.get(1, "default")
        return default if default else {text(f"<{variable}>"), NONE}
    if owner == "os.environ" or name in ("os.putenv", "os.unsetenv"):
        state.change_foreign("os.environ", slot_name(call.get(0)), call.node)
        if last not in ("setdefault", "update"):
            state.note_hazard(call.node, f"calls `{name}`, whose effect workers have already inherited")
        return {SCALAR}
    if name == "os.chdir":
        state.trace.changes.add("cwd")
        state.note_hazard(call.node, "changes the working folder")
        if not all(path.startswith(("/", ".")) and ".." not in path for path in texts_of(call.get(0))):
            state.note_damage(call.node, name)
        return {NONE}
    if name in ("os.getcwd", "pathlib.Path.cwd", "os.path.abspath", "os.path.realpath"):
        paths = call.get(0)
        return files.resolve_paths(state, paths if paths else {text(".")})
    return None


def _settings(state: TracingState, name: str, call: TracedCall) -> ObjectSet | None:
    """Model the functions that set a library up, and those that print."""
    owner, _, last = name.rpartition(".")
    holds_settings = owner in ("sys.path", "sys.argv") or known.INDIFFERENT_SETTINGS.fullmatch(owner)
    if holds_settings and known.CHANGING_METHODS.fullmatch(last):
        state.change_foreign(owner, ANY, call.node)
        return {SCALAR}
    if known.PRINTS.fullmatch(name):
        state.note_hazard(call.node, "prints", only_prints="file" not in call.keywords)
        return {NONE}
    if known.SETTINGS.fullmatch(name) or known.INDIFFERENT_SETTINGS.fullmatch(name):
        state.change_foreign(name, ANY, call.node)
        return {SCALAR}
    if name == "logging.basicConfig":
        state.note_setting(library_slot("logging"))
        if "filename" in call.keywords:
            files.open_file(state, call.keywords["filename"], {text("w")}, call)
            if "filemode" not in call.keywords:
                # By default it appends, which loses nothing.
                state.trace.damage.pop()
        return {NONE}
    return None


def _randomness(state: TracingState, name: str, call: TracedCall) -> ObjectSet | None:
    if name == "torch.Generator":
        return {state.make("generator", call.node, (), name)}
    if name in known.SEEDS or known.OWN_GENERATORS.fullmatch(name):
        seed = call.get(0, "seed", "a", "x")
        if not seed or NONE in seed:
            state.note_hazard(call.node, f"calls `{name}` without a fixed seed")
        if name not in known.SEEDS:
            return {state.make("generator", call.node, (), name)}
        for seeded in known.SEEDS[name]:
            state.note_step("seed", seeded)
        return {NONE}
    generator = _generator_drawn_by(name)
    if generator is None or known.KEEPERS.fullmatch(name):
        return None
    note_draw(state, generator, call)
    return random_result(state, name, call)


def _generator_drawn_by(name: str) -> str | None:
    for generator, functions in known.DRAWS.items():
        if functions.fullmatch(name):
            return generator
    return None


def _computation(state: TracingState, name: str, call: TracedCall) -> ObjectSet | None:
    """Model the functions that are harmless, and give the same in every process."""
    if known.KEEPERS.fullmatch(name):
        return _keep_arguments(state, name, call)
    if known.NUMBERS.fullmatch(name) or known.SCALARS.fullmatch(name) or known.SAME_TEXT.fullmatch(name):
        return _compute_scalar(state, name, call)
    if known.JOINED_TEXT.fullmatch(name):
        pieces = [*call.args, call.unpacked] if call.unpacked else call.args
        return concatenated(pieces, "/") if pieces else {text(".")}
    if known.VIEWS.fullmatch(name):
        return {state.make("opaque", call.node, call.everything(), name), *call.get(0)}
    if name in _SETS or any(table.fullmatch(name) for table in _CONSUMERS):
        return _consume_arguments(state, name, call)
    return None


def _keep_arguments(state: TracingState, name: str, call: TracedCall) -> ObjectSet:
    held = call.everything()
    if name.startswith("torchvision.datasets."):
        # One that downloads does so only the first time.
        files.note_read(state, call.get(0, "root"), is_tree=True)
    elif name.endswith(("defaultdict", "field")):
        held |= state.run_callbacks(held, call.node)
    return {state.make("opaque", call.node, held, name)}


def _compute_scalar(state: TracingState, name: str, call: TracedCall) -> ObjectSet:
    given = call.everything()
    for instance in of_kind(given, "instance"):
        state.call_special(instance, _CONVERSION_METHODS, implicit_call(call.node))
    if known.NUMBERS.fullmatch(name):
        return {NUMBER}
    state.depend_on_order(given, call.node)
    if name == "os.path.dirname":
        return parent_folders(call.get(0))
    if known.SAME_TEXT.fullmatch(name):
        return {text(value) for value in texts_of(call.get(0))}
    return {SCALAR}


def _consume_arguments(state: TracingState, name: str, call: TracedCall) -> ObjectSet:
    """Model a function that goes through its arguments, such as `list`, `zip`, `max` or `numpy.array`."""
    given, node = call.everything(), call.node
    elements = union([state.iterate(argument, node) for argument in (*call.args, call.unpacked)])
    elements |= state.run_callbacks(_callbacks_among(given), node, elements)
    if known.COMPUTED.fullmatch(name):
        return _compute_value(state, name, call)
    elements = elements.union(*call.keywords.values())
    if known.ELEMENTS.fullmatch(name):
        results = elements.union(*call.args[1:])
        if len(call.args) > 1 and name != "next":
            results |= call.get(0)
        return results
    if known.ITERATORS.fullmatch(name):
        items = elements
        if name not in ("iter", "reversed", "filter", "map"):
            # `zip` and `enumerate` give tuples. A module's function may give those or the elements themselves.
            items = {state.make("tuple", node, elements | {NUMBER})}
            if "." in name:
                items |= elements
        return {state.make("iterator", node, items | of_kind(given, "loader"), name)}
    if name.endswith(("dict", "Dict")):
        if call.keywords:
            elements.add(SCALAR)
        elements |= state.parts(of_kind(elements, "tuple"))
    return {state.make("set" if name in _SETS else "container", node, elements)}


def _compute_value(state: TracingState, name: str, call: TracedCall) -> ObjectSet:
    """Model a function that makes a new array, tensor or table."""
    given = call.everything()
    _note_device(state, call)
    if name.endswith("Tensor") and given == {NUMBER}:
        state.note_hazard(call.node, "makes a tensor of whatever is in memory")
    state.change(call.keywords.get("out", ()), call.node)
    code = of_kind(state.heap.reachable(given), "function", "instance")
    return {state.make("opaque", call.node, code if name.startswith(("copy.", "pandas.")) else (), name)}


def _note_device(state: TracingState, call: TracedCall) -> None:
    if "device" in call.keywords and texts_of(call.keywords["device"]) != {"cpu"}:
        state.note_hazard(call.node, "may put a tensor on the GPU")
