"""What `sys`, `os` and `platform` say on the target."""

from collections.abc import Callable

from torchready.scripts.interpreter.run import Flow, Run
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    BY_PLATFORM,
    NONE,
    PLATFORM_UNKNOWN,
    SEVERAL,
    UNKNOWN,
    Call,
    Const,
    Ref,
    Table,
    Unknown,
    Value,
    flagged,
    string_of,
    unknown,
)
from torchready.scripts.library.names import canonical

SYS_PLATFORM = {"windows": "win32", "macos": "darwin", "linux": "linux"}
_SYSTEM = {"windows": "Windows", "macos": "Darwin", "linux": "Linux"}
_CONSTANTS: dict[str, Callable[[Run], Value]] = {
    "sys.platform": lambda run: Const(SYS_PLATFORM[run.target.os]),
    "os.name": lambda run: Const("nt" if run.target.os == "windows" else "posix"),
    "sys.version_info": lambda run: PLATFORM_UNKNOWN,
    "torch.__version__": lambda run: PLATFORM_UNKNOWN,
    "typing.TYPE_CHECKING": lambda run: Const(False),
    "torch.distributed.Backend.NCCL": lambda run: Const("nccl"),
    "torch.distributed.Backend.GLOO": lambda run: Const("gloo"),
}


def resolve(run: Run, dotted: str) -> Value:
    """The value of a foreign name."""
    name = canonical(dotted)
    if constant := _CONSTANTS.get(name):
        return constant(run)
    return run.process.get(name) or Ref(name)


def environment(run: Run, name: str) -> Value | None:
    """An environment variable as the script or the machine sets it. None when neither does."""
    if value := run.process.get(f"${name}"):
        return value
    return Const(run.target.env[name]) if name in run.target.env else None


def variable(run: Run, key: Value | None, default: Value | None) -> Value:
    name = string_of(key)
    if name is None:
        return UNKNOWN
    if value := environment(run, name):
        return value
    # Workers inherit the environment, so a variable that the script sets later can serve as a guard.
    if name in run.source.variables_set:
        return PLATFORM_UNKNOWN
    return flagged(default, BY_DEFAULT) if default else UNKNOWN


def set_variable(run: Run, key: Value | None, value: Value | None) -> Value:
    if (name := string_of(key)) is not None:
        run.store(run.process, f"${name}", value or UNKNOWN)
    return NONE


def doubted(value: Value) -> Value:
    """Mark an unknown value as one that depends on what is installed."""
    return flagged(value, BY_PLATFORM) if isinstance(value, Unknown) else value


def undecided(value: Value) -> Value:
    return unknown(value.flags)


def _get_variable(run: Run, call: Call) -> Value:
    return variable(run, call.get("key", 0), call.get("default", 1) or NONE)


def _set_default_variable(run: Run, call: Call) -> Value:
    value = _get_variable(run, call)
    set_variable(run, call.get("key", 0), value)
    return value


def _update_variables(run: Run, call: Call) -> Value:
    for table in (*call.args, Table(call.keywords)):
        for name, value in table.entries.items() if isinstance(table, Table) else ():
            set_variable(run, Const(name), value)
    return NONE


def _exit(run: Run, call: Call) -> Value:
    run.flow = Flow.RAISE
    return UNKNOWN


def _import_by_name(run: Run, call: Call) -> Value:
    name = string_of(call.get("name", 0))
    return Ref(name) if name and "." not in name else UNKNOWN


def _make_application(run: Run, call: Call) -> Value:
    run.analysis.is_program = run.analysis.is_program or run.statement is not None
    return UNKNOWN


FUNCTIONS: dict[str, Callable[[Run, Call], Value]] = {
    "platform.system": lambda run, call: Const(_SYSTEM[run.target.os]),
    "os.getenv": _get_variable,
    "os.environ.get": _get_variable,
    "os.environ.setdefault": _set_default_variable,
    "os.environ.update": _update_variables,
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
