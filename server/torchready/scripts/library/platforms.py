"""What `sys`, `os` and `platform` say on the target."""

from collections.abc import Callable

from torchready.scripts.interpreter.run import AbstractRun, ControlFlow, FunctionModel
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    NONE,
    PLATFORM_UNKNOWN,
    SEVERAL,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    Const,
    DictValue,
    ImportRef,
    flagged,
    string_of,
)
from torchready.scripts.library.names import canonical

SYS_PLATFORM = {"windows": "win32", "macos": "darwin", "linux": "linux"}
_PLATFORM_SYSTEM = {"windows": "Windows", "macos": "Darwin", "linux": "Linux"}
_CONSTANTS: dict[str, Callable[[AbstractRun], AbstractValue]] = {
    "sys.platform": lambda run: Const(SYS_PLATFORM[run.context.os]),
    "os.name": lambda run: Const("nt" if run.context.os == "windows" else "posix"),
    "sys.version_info": lambda run: PLATFORM_UNKNOWN,
    "torch.__version__": lambda run: PLATFORM_UNKNOWN,
    "typing.TYPE_CHECKING": lambda run: Const(False),
    "torch.distributed.Backend.NCCL": lambda run: Const("nccl"),
    "torch.distributed.Backend.GLOO": lambda run: Const("gloo"),
}


def foreign_value(run: AbstractRun, dotted: str) -> AbstractValue:
    """Return the value of a library's dotted name: a known constant, what the script set it to, or a reference."""
    name = canonical(dotted)
    if name in _CONSTANTS:
        return _CONSTANTS[name](run)
    if name in run.process:
        return run.process[name]
    return ImportRef(name)


def set_by_script(run: AbstractRun, name: str) -> AbstractValue | None:
    """Return the value that the script has given an environment variable, if it has."""
    return run.process.get(f"${name}")


def environment_variable(run: AbstractRun, name: str) -> AbstractValue | None:
    """Return an environment variable as the script or the machine sets it, or None if neither does."""
    if value := set_by_script(run, name):
        return value
    return Const(run.context.env[name]) if name in run.context.env else None


def read_variable(run: AbstractRun, key: AbstractValue | None, default: AbstractValue | None) -> AbstractValue:
    """Model the script's reading of an environment variable."""
    name = string_of(key)
    if name is None:
        return UNKNOWN
    if value := environment_variable(run, name):
        return value
    # Workers inherit the environment, so a variable that the script sets later can serve as a guard.
    if name in run.source.variables_set:
        return PLATFORM_UNKNOWN
    return flagged(default, BY_DEFAULT) if default else UNKNOWN


def set_variable(run: AbstractRun, key: AbstractValue | None, value: AbstractValue) -> None:
    if (name := string_of(key)) is not None:
        run.store(run.process, f"${name}", value)


def _getenv(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return read_variable(run, call.get("key", 0), call.get("default", 1) or NONE)


def _environ_setdefault(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    value = _getenv(run, call)
    set_variable(run, call.get("key", 0), value)
    return value


def _environ_update(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    updates = [argument.entries for argument in call.args if isinstance(argument, DictValue)]
    for update in (*updates, call.keywords):
        for name, value in update.items():
            set_variable(run, Const(name), value)
    return NONE


def _exit(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    run.flow = ControlFlow.RAISE
    return UNKNOWN


def _import_by_name(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    name = string_of(call.get("name", 0))
    return ImportRef(name) if name and "." not in name else UNKNOWN


def _make_application(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    if run.statement is not None:
        run.analysis.is_program = True
    return UNKNOWN


FUNCTIONS: dict[str, FunctionModel] = {
    "platform.system": lambda run, call: Const(_PLATFORM_SYSTEM[run.context.os]),
    "os.getenv": _getenv,
    "os.environ.get": _getenv,
    "os.environ.setdefault": _environ_setdefault,
    "os.environ.update": _environ_update,
    "__import__": _import_by_name,
    **dict.fromkeys(("sys.exit", "exit", "quit", "os._exit"), _exit),
    **dict.fromkeys(
        ("os.cpu_count", "os.process_cpu_count", "multiprocessing.cpu_count", "psutil.cpu_count"),
        lambda run, call: SEVERAL,
    ),
    **dict.fromkeys(
        ("multiprocessing.current_process", "multiprocessing.parent_process", "os.uname", "importlib.util.find_spec"),
        lambda run, call: PLATFORM_UNKNOWN,
    ),
    **dict.fromkeys(
        ("QApplication", "PyQt5.QtWidgets.QApplication", "PyQt6.QtWidgets.QApplication", "PyQt5.Qt.QApplication"),
        _make_application,
    ),
}
