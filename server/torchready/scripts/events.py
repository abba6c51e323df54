"""What the interpreter saw a script do. The script rules read these events, and never the syntax tree."""

import ast
from enum import IntEnum
from typing import NamedTuple

from torchready.model.text import Document
from torchready.scripts.interpreter.values import AbstractValue, ClassValue, FunctionValue, LoaderValue
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource


class Reachability(IntEnum):
    """How sure it is that a piece of code runs on the target. The greater of two is the less sure."""

    CERTAIN = 0
    """It runs when the script is run with its defaults."""
    POSSIBLE = 1
    """It is under a condition that cannot be worked out."""
    OPTIONAL = 2
    """It runs only with an option that is off by default, or after an exception."""
    DOUBTFUL = 3
    """It is under a condition that may be a test of the platform or the process. No event is recorded there."""


class EventSite(NamedTuple):
    """Where an event happens, and how the run got there."""

    node: ast.expr
    reachability: Reachability
    is_guarded: bool
    """Whether a worker's import of the file skips it."""
    is_caught: bool
    """Whether its function catches what it raises."""
    statement: ast.stmt | None
    """The top-level statement that leads here. None in a function that nothing in the file calls."""
    entry: ast.expr
    """The expression in that statement that leads here."""
    script_node: ast.expr
    """What to underline: the node, or if that is in another module, the script's call that leads to it."""

    @property
    def runs_by_default(self) -> bool:
        return self.reachability == Reachability.CERTAIN and self.statement is not None

    @property
    def is_unlikely(self) -> bool:
        """Whether ordinary runs may well never get here."""
        if self.statement is None:
            return self.reachability >= Reachability.POSSIBLE
        return self.reachability >= Reachability.OPTIONAL


class Workers(NamedTuple):
    """The worker processes of one loader, pool or other call."""

    api: str
    """What starts them, such as "DataLoader" or "Pool"."""
    method: str | None
    """The start method, where it is known."""
    is_method_chosen: bool
    """Whether the script or the API chose the method, so that it does not depend on the platform."""
    loader: LoaderValue | None = None

    @property
    def import_again(self) -> bool:
        """Whether each of them is a new Python that imports the main file."""
        return self.method in ("spawn", "forkserver")


class WorkerStart(NamedTuple):
    """The event of starting workers."""

    site: EventSite
    workers: Workers


class PickledContents(NamedTuple):
    """What pickling some values takes along."""

    gpu: ast.expr | None
    """Where something in them was put on the GPU."""
    definitions: tuple[FunctionValue | ClassValue, ...]


class WorkerTransfer(NamedTuple):
    """The event of giving work or data to another process."""

    site: EventSite
    workers: Workers
    is_queued: bool
    """Whether it goes through a queue, and so is pickled under fork too."""
    contents: PickledContents
    returned_gpu: ast.expr | None
    """Where something that the worker sends back was put on the GPU."""
    parent_cuda: ast.expr | None
    """What initialised CUDA before the worker started."""
    worker_cuda: ast.expr | None
    """The worker's first sure use of CUDA."""
    globals_read: tuple[ast.Name, ...]
    """The file's variables that the worker surely reads and does not set itself."""

    @property
    def is_pickled(self) -> bool:
        return self.is_queued or self.workers.import_again


class ProcessGroupStart(NamedTuple):
    """The event of making a process group of `torch.distributed`, or its store."""

    site: EventSite
    backend: str | None = None
    backend_node: ast.expr | None = None
    asks_for_libuv: bool | None = None
    """None where the call leaves that to the release's default."""
    is_store: bool = False

    @property
    def uses_nccl(self) -> bool:
        return self.backend is not None and "nccl" in self.backend.lower()


class ImportEvent(NamedTuple):
    """The event of importing a module."""

    package: str
    """The top-level package, or "." for a relative import."""
    node: ast.stmt
    reachability: Reachability
    statement: ast.stmt | None
    """As in `EventSite`."""
    project_module: Document | None
    """The module's text, if it is one of the project's own."""


class AnalysisLimit(NamedTuple):
    """A place where a limit kept code that may matter from being followed."""

    node: ast.expr | ast.stmt | None
    clause: str
    """Such as "calls are followed only 16 deep"."""


class ScriptAnalysis:
    """The events of one abstract run of a script."""

    def __init__(self, source: ScriptSource, modules: ProjectModules | None = None) -> None:
        self.source = source
        self.modules = modules
        self.starts: list[WorkerStart] = []
        self.transfers: list[WorkerTransfer] = []
        self.start_method_calls: list[EventSite] = []
        """The calls of `set_start_method` that fail when a method is already set."""
        self.groups: list[ProcessGroupStart] = []
        self.gpu_compilations: list[EventSite] = []
        """The calls of `torch.compile` whose model or function runs on the GPU."""
        self.imports: list[ImportEvent] = []
        """The imports, in the order in which they run."""
        self.importable: set[str] = set()
        """The names that a worker's import of the file defines."""
        self.globals: dict[str, AbstractValue] = {}
        """The run's own global variables, to which the script's functions refer."""
        self.defined: dict[str, AbstractValue] = {}
        """The main process's global variables when it ends."""
        self.has_hidden_names = False
        """Whether `import *`, `exec` or `globals()` may define more."""
        self.limits: list[AnalysisLimit] = []
        self.is_program = False
        """Whether the file shows that it is run rather than imported: it has a guard, or makes a Qt application."""
