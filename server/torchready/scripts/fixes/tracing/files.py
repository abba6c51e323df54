"""The files that calls of libraries read and write."""

import re
from collections.abc import Iterable

from torchready.scripts.fixes.tracing import known
from torchready.scripts.fixes.tracing.heap import GAP, SCALAR, ObjectSet, text, texts_of, union
from torchready.scripts.fixes.tracing.state import Node, TracedCall, TracingState
from torchready.scripts.fixes.tracing.trace import FileUse

OPEN_FILE = "io.open"
"""The maker of a file object."""

_PATH_KEYWORDS = ("path", "file", "fname", "filename", "f", "fp", "dst", "root", "log_dir", "name", "path_or_buf")
_WRITES_A_FOLDER = re.compile("download|extract|retrieve|unpack|Writer|pretrained|Handler")
# Where TensorBoard's SummaryWriter writes when it is given no path.
_DEFAULT_FOLDER = "runs"


def note_read(state: TracingState, paths: ObjectSet, *, is_tree: bool = False) -> None:
    state.trace.observes.add("cwd")
    state.trace.files_read.update(FileUse(path, is_tree) for path in texts_of(paths))


def note_written(state: TracingState, paths: Iterable[str], *, is_tree: bool = False) -> None:
    state.trace.files_written.update(FileUse(path, is_tree) for path in paths)


def note_overwritten(
    state: TracingState, paths: Iterable[str], node: Node, callee: str, *, is_tree: bool = False
) -> None:
    """Note a write that does harm when it is repeated."""
    note_written(state, paths, is_tree=is_tree)
    state.note_damage(node, callee)


def resolve_paths(state: TracingState, paths: ObjectSet) -> ObjectSet:
    """Model making paths absolute. They still name the same files."""
    if not all(path.startswith("./") for path in texts_of(paths)):
        state.trace.observes.add("cwd")
    return paths


def open_file(state: TracingState, paths: ObjectSet, modes: ObjectSet, call: TracedCall) -> ObjectSet:
    if any(path.startswith(("/dev/", "/proc/")) for path in texts_of(paths)):
        state.note_hazard(call.node, "opens a device, which gives each process something else")
    if not modes or all(set(mode) <= set("rbt") for mode in texts_of(modes)):
        note_read(state, paths)
    else:
        state.note_hazard(call.node, "opens a file for writing")
        note_overwritten(state, texts_of(paths), call.node, "open")
    return {state.make("iterator", call.node, [SCALAR], OPEN_FILE)}


def call_reader(state: TracingState, name: str, call: TracedCall) -> ObjectSet | None:
    """Model a function that opens, loads or lists files. Return None for any other."""
    if known.OPENERS.fullmatch(name):
        return open_file(state, call.get(0, "file", "filename"), call.get(1, "mode"), call)
    is_tree = bool(known.TREE_READERS.fullmatch(name))
    if not is_tree and not known.FILE_READERS.fullmatch(name):
        return None
    given = call.get(0, *_PATH_KEYWORDS)
    if not given:
        given = {text(GAP if call.keywords else ".")}
    if paths := _without_open_files(given):
        note_read(state, paths, is_tree=is_tree)
    if "mmap_mode" in call.keywords and texts_of(call.keywords["mmap_mode"]) != {"r"}:
        state.note_hazard(call.node, "maps a file for writing")
    if name.startswith("glob."):
        return {state.make("container", call.node, paths)}
    if name.startswith("os."):
        return {state.make("container", call.node, [SCALAR])}
    return {state.make("opaque", call.node, (), name)}


def guess_writes(state: TracingState, callee: str, maker: str, call: TracedCall) -> None:
    """Note the files that a call with no model may write, going by its name, such as `save` or `rmtree`."""
    last = callee.rpartition(".")[2]
    named_paths = call.get_named(*_PATH_KEYWORDS)
    paths = _without_open_files(call.get(_path_position(maker, last)) | named_paths)
    if known.COMMANDS.fullmatch(callee):
        note_written(state, [GAP], is_tree=True)
        if last not in ("popen", "check_output") and state.is_certain:
            state.note_damage(call.node, callee)
    elif known.REMOVES_FILES.fullmatch(last) and callee.startswith(("os.", "shutil.")):
        note_overwritten(state, texts_of(union([*call.args, named_paths])), call.node, callee, is_tree=True)
    elif last in ("mkdir", "makedirs"):
        if state.is_certain and not call.get(2, "exist_ok"):
            state.note_damage(call.node, callee)
        note_written(state, texts_of(paths))
    elif known.WRITES_FILES.fullmatch(last) and maker != OPEN_FILE and (paths or not call.everything()):
        _guess_saved_files(state, callee, maker, call, paths)


def _guess_saved_files(state: TracingState, callee: str, maker: str, call: TracedCall, paths: ObjectSet) -> None:
    last = callee.rpartition(".")[2]
    if _WRITES_A_FOLDER.search(last):
        note_written(state, texts_of(paths) if paths else [_DEFAULT_FOLDER], is_tree=True)
    elif maker.startswith("numpy.save"):
        # It may add the extension.
        note_overwritten(state, [path + GAP for path in texts_of(paths)], call.node, callee)
    elif last == "connect":
        note_written(state, texts_of(paths))
    elif paths and not _only_opens_for_reading(last, call):
        note_overwritten(state, texts_of(paths), call.node, callee)


def _only_opens_for_reading(name: str, call: TracedCall) -> bool:
    modes = call.get(1, "mode")
    return name.endswith(("File", "open")) and (not modes or texts_of(modes) == {"r"})


def _path_position(maker: str, name: str) -> int:
    """Return which argument is the path that is written. In some functions, what is saved or copied comes first."""
    if maker in ("torch.save", "joblib.dump") or maker.startswith("shutil.copy"):
        return 1
    return 1 if name in ("save_image", "urlretrieve", "dump") else 0


def _without_open_files(paths: ObjectSet) -> ObjectSet:
    # An open file was noted when it was opened.
    return {obj for obj in paths if obj.maker != OPEN_FILE}
