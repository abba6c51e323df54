"""What the analysis saw a script do. Every script rule reads these and nothing else."""

import ast
from enum import IntEnum
from typing import NamedTuple

from torchready.model.text import Document
from torchready.scripts.interpreter.values import Class, Function, Loader, Value
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource


class Reach(IntEnum):
    """How sure it is that a piece of code runs on the target."""

    CERTAIN = 0
    """When the script is run with its defaults."""
    POSSIBLE = 1
    """Under a condition that cannot be worked out."""
    OPTIONAL = 2
    """Only with an option that is off by default, or after an exception."""
    DOUBTFUL = 3
    """Under a condition that may be a test of the platform or the process. Nothing there is recorded."""


class Site(NamedTuple):
    node: ast.expr
    reach: Reach
    guarded: bool
    """Whether a worker's import of the file skips it."""
    caught: bool
    """Whether its function catches what it raises."""
    statement: ast.stmt | None
    """The top-level statement that leads here. None in a function that nothing in the file calls."""
    entry: ast.expr
    """The expression in that statement that leads here."""
    mark: ast.expr
    """What to underline: the node, or the script's call that leads to it in another module."""

    @property
    def runs_by_default(self) -> bool:
        return self.reach == Reach.CERTAIN and self.statement is not None

    @property
    def is_remote(self) -> bool:
        """Whether ordinary runs may well never get here."""
        return self.reach >= (Reach.OPTIONAL if self.statement else Reach.POSSIBLE)


class Workers(NamedTuple):
    what: str
    """For messages, such as "DataLoader" or "Pool"."""
    method: str | None
    """The start method, where it is known."""
    chosen: bool
    """Whether the script or the API chose the method, so that it does not depend on the platform."""
    loader: Loader | None = None

    @property
    def import_again(self) -> bool:
        return self.method in ("spawn", "forkserver")


class Start(NamedTuple):
    site: Site
    workers: Workers


class PickledContents(NamedTuple):
    """What pickling some values takes along."""

    gpu: ast.expr | None
    """Where something in them was put on the GPU."""
    definitions: tuple[Function | Class, ...]


class Handover(NamedTuple):
    """Work or data that is given to another process."""

    site: Site
    workers: Workers
    queued: bool
    """Whether it goes through a queue, and so is pickled under fork too."""
    cargo: PickledContents
    returned_gpu: ast.expr | None = None
    """Where something that the worker sends back was put on the GPU."""
    parent_cuda: ast.expr | None = None
    """What initialised CUDA before the worker started."""
    worker_cuda: ast.expr | None = None
    """The worker's first sure use of CUDA."""
    globals_read: tuple[ast.Name, ...] = ()
    """The file's variables that the worker surely reads and does not set itself."""

    @property
    def pickled(self) -> bool:
        return self.queued or self.workers.import_again


class GroupStart(NamedTuple):
    """A call that makes a process group or its store."""

    site: Site
    backend: str | None
    backend_node: ast.expr | None
    libuv: bool | None
    """Whether it asks for libuv. None where it leaves that to the release's default."""
    is_store: bool = False

    @property
    def uses_nccl(self) -> bool:
        return "nccl" in (self.backend or "").lower()


class Compilation(NamedTuple):
    site: Site
    compiled: Value


class Import(NamedTuple):
    module: str
    """The top-level package. A relative import is "."."""
    node: ast.stmt
    reach: Reach
    statement: ast.stmt | None
    own: Document | None
    """The module, where it is one of the project's."""


class Analysis:
    def __init__(self, source: ScriptSource) -> None:
        self.source = source
        self.modules: ProjectModules | None = None
        self.starts: list[Start] = []
        self.handovers: list[Handover] = []
        self.start_method_calls: list[Site] = []
        """The calls of `set_start_method` that fail when a method is already set."""
        self.groups: list[GroupStart] = []
        self.gpu_compilations: list[Site] = []
        self.imports: list[Import] = []
        """In the order in which they run."""
        self.importable: set[str] = set()
        """The names that a worker's import of the file defines."""
        self.defined: dict[str, Value] = {}
        """The main process's global variables when it ends."""
        self.has_hidden_names = False
        """Whether `import *`, `exec` or `globals()` may define more."""
        self.gaps: list[tuple[ast.expr | ast.stmt | None, str]] = []
        """Where a limit kept code that may matter from being followed, each with a clause that says which."""
        self.is_program = False
        """Whether it shows that it is run rather than imported: it has a guard, or makes a Qt application."""
