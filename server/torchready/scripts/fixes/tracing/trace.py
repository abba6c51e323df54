"""What one piece of code may do: a top-level unit, or the body of a function."""

import re
from typing import Literal, NamedTuple

from torchready.scripts.fixes.tracing.heap import GAP, ObjectSet, Slot
from torchready.scripts.syntax import FunctionNode

ENVIRONMENT_PREFIX = "env:"
"""The start of an environment variable's name in `Trace.observes`. By itself it stands for any variable."""

_ABSOLUTE_PATH = re.compile(r"/|[a-z]:|~|\.\./")


class Hazard(NamedTuple):
    """A reason not to run something again in each worker."""

    clause: str
    """Such as "line 4 calls `time.time`, which gives each process another value"."""
    only_prints: bool = False


class RandomStep(NamedTuple):
    """A use of a global random generator, or a call that may lead to one."""

    action: Literal["seed", "draw", "call"]
    subject: str | FunctionNode
    """The generator's library, or the function that is called."""
    is_certain: bool


class DynamicAccess(NamedTuple):
    """A use of variables that does not name them."""

    place: str
    """Such as "line 4"."""
    through: str
    """Such as "globals", "eval" or "sys.modules"."""
    is_in_script: bool

    @property
    def clause(self) -> str:
        return f"{self.place} reaches variables through `{self.through}`"


class FileUse(NamedTuple):
    """A file or a folder that is read or written."""

    path: str
    """The path, with `GAP` for what is not known."""
    is_tree: bool
    """Whether all that lies below it is meant too."""

    def may_overlap(self, other: "FileUse") -> bool:
        """Tell whether two may share a file: `data/a.csv` is not `out/{epoch}.pt`, but the tree `out` holds it."""
        first, second = _normalised(self.path), _normalised(other.path)
        if not self.is_tree and not other.is_tree:
            first_end, second_end = (path.rpartition(GAP)[2].rpartition("/")[2] for path in (first, second))
            if not first_end.endswith(second_end) and not second_end.endswith(first_end):
                return False
        if bool(_ABSOLUTE_PATH.match(first)) != bool(_ABSOLUTE_PATH.match(second)):
            absolute, relative = (first, second) if _ABSOLUTE_PATH.match(first) else (second, first)
            top_folder = relative.partition(GAP)[0].partition("/")[0]
            return top_folder in absolute or not absolute.strip("./")
        first_start, second_start = (path.partition(GAP)[0] for path in (first, second))
        return first_start.startswith(second_start) or second_start.startswith(first_start)


def _normalised(path: str) -> str:
    """Return a path in lower case, with single slashes, no `.` parts, and a gap for each wildcard."""
    path = re.sub(r"[*?]+|\[.*?\]", GAP, path.lower())
    path = re.sub(r"[\\/]+", "/", path)
    return re.sub(r"(?<![^/])\.(?:/|$)", "", path).rstrip("/")


class Trace:
    """The effects of one piece of code, without those of the functions that it calls."""

    def __init__(self) -> None:
        self.reads: set[Slot] = set()
        self.uses: ObjectSet = set()
        """The objects that it gets from global variables."""
        self.writes: set[Slot] = set()
        self.calls: dict[FunctionNode, None] = {}
        """The project's functions that it may run, in order."""
        self.hazards: list[Hazard] = []
        self.steps: list[RandomStep] = []
        self.observes: set[str] = set()
        """What it reads of the state that a new process inherits: "cwd", "argv" and environment variables."""
        self.changes: set[str] = set()
        """What it changes of that state."""
        self.files_read: set[FileUse] = set()
        self.files_written: set[FileUse] = set()
        self.damage: list[str] = []
        """A clause for each thing that surely does harm when it is repeated, such as removing files."""
        self.ordered_sets: ObjectSet = set()
        """The sets whose order it depends on."""
        self.libraries: set[str] = set()
        self.is_setting = False
        """Whether it sets a library up."""
        self.touches_workers = False
        self.dynamic_accesses: list[DynamicAccess] = []


class TransitiveTrace(Trace):
    """The effects of a piece of code together with those of all the functions that it may run."""

    def __init__(self) -> None:
        super().__init__()
        self.seeds: set[str] = set()
        """The global random generators that it may seed."""
        self.surely_seeds: set[str] = set()
        self.draws: set[str] = set()
        """The generators that it draws from without having seeded them."""

    def add(self, other: Trace) -> None:
        """Add the effects of a trace, but for its calls and steps, which have an order."""
        self.reads |= other.reads
        self.uses |= other.uses
        self.writes |= other.writes
        self.hazards += other.hazards
        self.observes |= other.observes
        self.changes |= other.changes
        self.files_read |= other.files_read
        self.files_written |= other.files_written
        self.damage += other.damage
        self.ordered_sets |= other.ordered_sets
        self.libraries |= other.libraries
        self.is_setting |= other.is_setting
        self.touches_workers |= other.touches_workers
        self.dynamic_accesses += other.dynamic_accesses
