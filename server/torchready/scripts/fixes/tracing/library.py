"""Calls of functions from outside the project."""

import builtins
import re
import sys
from collections.abc import Iterable

from torchready.scripts.fixes.tracing import known
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    GAP,
    NONE,
    NUMBER,
    PROCESS,
    SCALAR,
    Thing,
    Things,
    concatenated,
    fresh,
    text,
    texts_of,
)
from torchready.scripts.fixes.tracing.state import Node, State, key_of
from torchready.scripts.fixes.tracing.trace import Call, FileUse

_POOLS = re.compile(r"Pool|ProcessPoolExecutor|Process|spawn|start_processes|process_map")
_LOADERS = re.compile(r"\w*DataLoader|(?:get|create|build|make)_\w*loader")
_COUNTS_WORKERS = ("num_workers", "workers", "num_proc")
_FOR_WORKERS = ("dataset", "collator", "collate_fn")
_CALLABLE = ("function", "method", "bound", "class", "instance", "foreign")
_FUNCTIONS_FOR_METHODS = ("operator", "list", "dict", "set", "object")
_HIDES_NAMES = ("globals", "locals", "eval", "exec")
_WHOLE_OBJECT = ("__len__", "__str__", "__repr__", "__bool__", "__int__", "__float__", "__fspath__")
_PATH_KEYWORDS = ("path", "file", "fname", "filename", "f", "fp", "dst", "root", "log_dir", "name", "path_or_buf")


def call_function(state: State, name: str, call: Call) -> Things:
    state.trace.libraries.add(name.partition(".")[0])
    for model in (_workers, _introspection, _process_state, _randomness, _file_access, _computation):
        if (result := model(state, name, call)) is not None:
            return result
    return call_unknown(state, name, name, call)


def is_repeatable(name: str) -> bool:
    """Whether a foreign name may be passed around, and so perhaps be called, without harm."""
    tables = (known.CONSTANTS, known.NUMBERS, known.SCALARS, known.SAME_TEXT, known.JOINED_TEXT, known.CONTAINERS)
    if any(pattern.fullmatch(name) for pattern in known.DRAWS.values()):
        return False
    return name.startswith("str.") or any(one.fullmatch(name) for one in (*tables, known.KEEPERS, known.COMPUTED))


def call_unknown(state: State, shown: str, maker: str, call: Call) -> Things:
    """`maker` is the callable's dotted name, or that of whatever made the object whose method it is."""
    package, last = maker.partition(".")[0], shown.rpartition(".")[2]
    is_standard = package in sys.stdlib_module_names or hasattr(builtins, package)
    is_trusted = is_standard or bool(known.TRUSTED.fullmatch(package))
    given = call.everything()
    if known.DIFFERING.fullmatch(maker):
        state.hazard(call.node, f"calls `{shown}`, which gives each process another value")
    else:
        state.hazard(call.node, f"calls `{shown}`, which is not known to be safe to repeat")
    if not is_standard and not known.WRITES_FILES.fullmatch(last):
        state.disturb_generators()
    if not is_trusted:
        reached = state.heap.within(given, ("class", "function", "loader", "pool"))
        state.change((thing for thing in reached if may_be_changed(thing)), call.node)
        # `prepare("data")` may well write there.
        paths = [path for path in texts_of(given) if GAP not in path and not re.search("(?i)load|read|open", last)]
        state.trace.files_written.update(FileUse(path, True) for path in paths if path)
    elif known.CHANGES_ARGUMENT.fullmatch(last) or package in _FUNCTIONS_FOR_METHODS:
        state.change(call.get(0), call.node)
    state.change(call.keywords.get("out", ()), call.node)
    _note_writing(state, shown, maker, call)
    may_set_up = state.is_discarded or (not is_trusted and known.SETS_UP.fullmatch(last))
    if shown == maker and may_set_up and not known.PASSES_TO_WORKERS.fullmatch(maker):
        if known.SETS_UP.fullmatch(last) or not (is_trusted or known.WRITES_FILES.fullmatch(last)):
            state.trace.writes.add((PROCESS, f"library:{package}"))
        if last == "load_dotenv":
            state.trace.changes.add("env:")
    keeps = is_trusted and shown == maker and last[:1].isupper() and not last.endswith(("Tensor", "Variable"))
    returned = set() if keeps else state.hand_over(_code_among(given, is_trusted), call.node, state.parts(given))
    if is_trusted and not keeps and (not is_standard or shown != maker) and package != "tqdm":
        # What these compute is new. It keeps at most a function, as `rows.map(function)` does.
        given, returned = {thing for thing in given if thing.kind in ("function", "method")}, set()
    held = {thing for thing in given | returned if thing.kind not in ("scalar", "foreign") and thing.key is not None}
    return {state.make("opaque", call.node, held, maker if shown == maker else package) if held else fresh(package)}


def _code_among(given: Things, is_trusted: bool) -> Things:
    """A trusted library calls the functions that it is given, and does not look for more inside its arguments."""
    if not is_trusted:
        return given
    return {thing for thing in given if thing.kind in _CALLABLE or thing.maker.endswith(".partial")}


def read_files(state: State, paths: Things, *, is_tree: bool) -> None:
    state.trace.observes.add("cwd")
    state.trace.files_read.update(FileUse(path, is_tree) for path in texts_of(paths))


def write_files(state: State, paths: Iterable[str], node: Node, shown: str, *, is_tree: bool = False) -> None:
    state.trace.files_written.update(FileUse(path, is_tree) for path in paths)
    state.trace.damage.append(f"{state.place(node)} calls `{shown}`")


def open_file(state: State, paths: Things, modes: Things, call: Call) -> Things:
    if any(path.startswith(("/dev/", "/proc/")) for path in texts_of(paths)):
        state.hazard(call.node, "opens a device, which gives each process something else")
    if not modes or all(set(mode) <= set("rbt") for mode in texts_of(modes)):
        read_files(state, paths, is_tree=False)
    else:
        state.hazard(call.node, "opens a file for writing")
        write_files(state, texts_of(paths), call.node, "open")
    return {state.make("iterator", call.node, [SCALAR], "io.open")}


def draw(state: State, generator: str, call: Call) -> None:
    """From the global generator, unless the call is given its own or a seed."""
    own = call.get(len(call.args), "generator", "random_state")
    state.change(own, call.node)
    if not own or NONE in own:
        state.step("draw", generator)


def may_be_changed(thing: Thing) -> bool:
    is_code = thing.kind in ("foreign", "function", "method", "class", "module")
    return not is_code and not known.STATELESS.fullmatch(thing.maker)


def _note_writing(state: State, shown: str, maker: str, call: Call) -> None:
    last = shown.rpartition(".")[2]
    named = call.get(len(call.args), *_PATH_KEYWORDS, "filename")
    # The object that is saved comes first in some of them, and an open file was noted when it was opened.
    position = int(maker in ("torch.save", "joblib.dump") or last in ("save_image", "urlretrieve", "dump"))
    position = 1 if maker.startswith("shutil.copy") else position
    paths = {thing for thing in call.get(position) | named if thing.maker != "io.open"}
    if known.COMMANDS.fullmatch(shown):
        state.trace.files_written.add(FileUse(GAP, True))
        if last != "popen" and last != "check_output" and state.is_certain:
            state.trace.damage.append(f"{state.place(call.node)} calls `{shown}`")
    elif known.REMOVES_FILES.fullmatch(last) and shown.startswith(("os.", "shutil.")):
        write_files(state, texts_of(set().union(*call.args, named)), call.node, shown, is_tree=True)
    elif last in ("mkdir", "makedirs"):
        if state.is_certain and not call.get(2, "exist_ok"):
            state.trace.damage.append(f"{state.place(call.node)} calls `{shown}`")
        state.trace.files_written.update(FileUse(path, False) for path in texts_of(paths))
    elif known.WRITES_FILES.fullmatch(last) and maker != "io.open" and (paths or not call.everything()):
        if re.search("download|extract|retrieve|unpack|Writer|pretrained|Handler", last):
            state.trace.files_written.update(FileUse(path, True) for path in (texts_of(paths) if paths else ["runs"]))
        elif maker.startswith("numpy.save"):
            # It may add the extension.
            write_files(state, (path + GAP for path in texts_of(paths)), call.node, shown)
        elif last == "connect":
            state.trace.files_written.update(FileUse(path, False) for path in texts_of(paths))
        elif paths and not (last.endswith(("File", "open")) and texts_of(call.get(1, "mode") or {text("r")}) == {"r"}):
            write_files(state, texts_of(paths), call.node, shown)


def _workers(state: State, name: str, call: Call) -> Things | None:
    last = name.rpartition(".")[2]
    state.sent.update(*(things for key, things in call.keywords.items() if key.endswith(_FOR_WORKERS)))
    if _POOLS.fullmatch(last):
        return start_pool(state, call)
    if not _LOADERS.fullmatch(last) and call.keywords.keys().isdisjoint(_COUNTS_WORKERS):
        return None
    state.sent |= call.everything()
    state.trace.touches_workers = True
    if not name.startswith("torch.utils.data."):
        call_unknown(state, name, name, call)
    return {state.make("loader", call.node, call.everything(), name)}


def start_pool(state: State, call: Call) -> Things:
    state.sent |= call.everything()
    state.has_pools = state.trace.touches_workers = True
    state.hazard(call.node, "starts workers")
    return {state.make("pool", call.node)}


def _introspection(state: State, name: str, call: Call) -> Things | None:
    if name in _HIDES_NAMES or (name == "vars" and not call.args):
        state.hazard(call.node, f"calls `{name}`, which hides what it does")
        if name != "locals" or state.function is None:
            state.trace.hidden_names.append(f"{state.place(call.node)} reaches variables through `{name}`")
        return {state.make("opaque", call.node)}
    if name == "getattr":
        return state.attribute(call.get(0), key_of(call.get(1)), call.node).union(*call.args[2:])
    if name in ("setattr", "delattr"):
        state.change(call.get(0), call.node, key_of(call.get(1)))
        for owner in call.get(0):
            state.heap.put(owner, key_of(call.get(1)), call.get(2))
        return {NONE}
    if name == "type" and len(call.args) == 1:
        return {Thing("class", thing.key) if thing.kind == "instance" else SCALAR for thing in call.args[0]}
    return None


def _process_state(state: State, name: str, call: Call) -> Things | None:
    owner, _, last = name.rpartition(".")
    if name in ("os.getenv", "os.environ.get", "os.environ.copy", "os.environ.items", "os.path.expandvars"):
        variable = ANY if last == "expandvars" else key_of(call.get(0, "key"))
        state.trace.observes.add(f"env:{variable}")
        return call.get(1, "default") or {text(f"<{variable}>"), NONE}
    if owner == "os.environ" or name in ("os.putenv", "os.unsetenv"):
        variable = key_of(call.get(0))
        state.change_foreign("os.environ", variable, call.node)
        if last != "setdefault" and last != "update":
            state.hazard(call.node, f"calls `{name}`, whose effect workers have already inherited")
        return {SCALAR}
    is_table = owner in ("sys.path", "sys.argv") or known.INDIFFERENT_SETTINGS.fullmatch(owner)
    if is_table and known.CHANGING_METHODS.fullmatch(last):
        state.change_foreign(owner, ANY, call.node)
        return {SCALAR}
    if name == "os.chdir":
        state.trace.changes.add("cwd")
        state.hazard(call.node, "changes the working folder")
        if not all(path.startswith(("/", ".")) and ".." not in path for path in texts_of(call.get(0))):
            state.trace.damage.append(f"{state.place(call.node)} calls `{name}`")
        return {NONE}
    if name in ("os.getcwd", "pathlib.Path.cwd", "os.path.abspath", "os.path.realpath"):
        return resolved(state, call.get(0) or {text(".")})
    if known.PRINTS.fullmatch(name):
        state.hazard(call.node, "prints", only_prints="file" not in call.keywords)
        return {NONE}
    if known.SETTINGS.fullmatch(name) or known.INDIFFERENT_SETTINGS.fullmatch(name):
        state.change_foreign(name, ANY, call.node)
        return {SCALAR}
    if name == "logging.basicConfig":
        state.set_up((PROCESS, "library:logging"))
        if "filename" in call.keywords:
            open_file(state, call.keywords["filename"], {text("w")}, call)
            if "filemode" not in call.keywords:
                state.trace.damage.pop()
        return {NONE}
    return None


def resolved(state: State, paths: Things) -> Things:
    """A path made absolute, which still names the same file."""
    if not all(path.startswith("./") for path in texts_of(paths)):
        state.trace.observes.add("cwd")
    return paths


def _randomness(state: State, name: str, call: Call) -> Things | None:
    seed = call.get(0, "seed", "a", "x")
    has_seed = bool(seed) and NONE not in seed
    if name in known.SEEDS or known.OWN_GENERATORS.fullmatch(name) or name == "torch.Generator":
        if not has_seed and name != "torch.Generator":
            state.hazard(call.node, f"calls `{name}` without a fixed seed")
        for seeded in known.SEEDS.get(name, ()):
            state.step("seed", seeded)
        return {NONE} if name in known.SEEDS else {state.make("generator", call.node, (), name)}
    generator = next((one for one, pattern in known.DRAWS.items() if pattern.fullmatch(name)), None)
    if generator is None or known.KEEPERS.fullmatch(name):
        return None
    draw(state, generator, call)
    return drawn(state, name, call)


def drawn(state: State, name: str, call: Call) -> Things:
    last, given = name.rpartition(".")[2], call.everything()
    state.depend_on_order(given, call.node)
    _refuse_the_gpu(state, call)
    if known.CHANGES_ARGUMENT.fullmatch(last) and not name.startswith("sklearn."):
        state.change(call.get(0), call.node)
    held = given if last == "random_split" or last[:1].isupper() else state.parts(given)
    return {state.make("opaque", call.node, held, name)}


def _file_access(state: State, name: str, call: Call) -> Things | None:
    if known.OPENERS.fullmatch(name):
        return open_file(state, call.get(0, "file", "filename"), call.get(1, "mode"), call)
    is_tree = bool(known.TREE_READERS.fullmatch(name))
    if not is_tree and not known.FILE_READERS.fullmatch(name):
        return None
    paths = call.get(0, *_PATH_KEYWORDS) or {text(GAP if call.keywords else ".")}
    if paths := {thing for thing in paths if thing.maker != "io.open"}:
        read_files(state, paths, is_tree=is_tree)
    if "mmap_mode" in call.keywords and texts_of(call.keywords["mmap_mode"]) != {"r"}:
        state.hazard(call.node, "maps a file for writing")
    if name.startswith(("os.", "glob.")):
        return {state.make("container", call.node, paths if name.startswith("glob.") else [SCALAR])}
    return {state.make("opaque", call.node, (), name)}


def _computation(state: State, name: str, call: Call) -> Things | None:
    given, node = call.everything(), call.node
    if known.KEEPERS.fullmatch(name):
        if name.startswith("torchvision.datasets."):
            # One that downloads does so only the first time.
            read_files(state, call.get(0, "root"), is_tree=True)
        elif name.endswith(("defaultdict", "field")):
            given |= state.hand_over(given, node)
        return {state.make("opaque", node, given, name)}
    if known.NUMBERS.fullmatch(name) or known.SCALARS.fullmatch(name) or known.SAME_TEXT.fullmatch(name):
        return _scalar(state, name, call)
    if known.JOINED_TEXT.fullmatch(name):
        return concatenated([*call.args, *([call.spread] if call.spread else [])] or [{text(".")}], "/")
    if known.VIEWS.fullmatch(name):
        return {state.make("opaque", node, given, name), *call.get(0)}
    is_set = name in ("set", "frozenset")
    tables = (known.CONTAINERS, known.ITERATORS, known.ELEMENTS, known.COMPUTED)
    if not is_set and not any(table.fullmatch(name) for table in tables):
        return None
    elements = [state.iterate(things, node) for things in (*call.args, call.spread)]
    held = set().union(*elements)
    held |= state.hand_over(_code_among(given, is_trusted=True), node, held)
    if known.COMPUTED.fullmatch(name):
        _refuse_the_gpu(state, call)
        if name.endswith("Tensor") and given == {NUMBER}:
            state.hazard(node, "makes a tensor of whatever is in memory")
        state.change(call.keywords.get("out", ()), node)
        code = [thing for thing in state.heap.within(given) if thing.kind in ("function", "instance")]
        return {state.make("opaque", node, code if name.startswith(("copy.", "pandas.")) else (), name)}
    held = held.union(*call.keywords.values())
    if known.ELEMENTS.fullmatch(name):
        return held.union(*call.args[1:]) | (call.get(0) if len(call.args) > 1 and name != "next" else set())
    if known.ITERATORS.fullmatch(name):
        if name not in ("iter", "reversed", "filter", "map"):
            # Their items are tuples, or those of their arguments.
            held = {state.make("tuple", node, held | {NUMBER}), *(held if "." in name else ())}
        return {state.make("iterator", node, held | {one for one in given if one.kind == "loader"}, name)}
    if name.endswith(("dict", "Dict")):
        held |= {SCALAR} if call.keywords else set()
        held |= state.parts(thing for thing in held if thing.kind == "tuple")
    return {state.make("set" if is_set else "container", node, held)}


def _scalar(state: State, name: str, call: Call) -> Things:
    for instance in (thing for thing in call.everything() if thing.kind == "instance"):
        state.special(instance, _WHOLE_OBJECT, Call(call.node, [], {}, set()))
    if known.NUMBERS.fullmatch(name):
        return {NUMBER}
    state.depend_on_order(call.everything(), call.node)
    if name == "os.path.dirname":
        return {text(path.rpartition("/")[0] or GAP) for path in texts_of(call.get(0))}
    return set(map(text, texts_of(call.get(0)))) if known.SAME_TEXT.fullmatch(name) else {SCALAR}


def _refuse_the_gpu(state: State, call: Call) -> None:
    if "device" in call.keywords and texts_of(call.keywords["device"]) != {"cpu"}:
        state.hazard(call.node, "may put a tensor on the GPU")
