"""What one piece of code may do: a top-level unit, or the body of a function."""

import ast
from typing import Literal, NamedTuple

from torchready.scripts.fixes.tracing.heap import Place, Things
from torchready.scripts.interpreter.values import FunctionNode


class Hazard(NamedTuple):
    """A reason not to run something again in each worker."""

    clause: str
    """Such as "line 4 calls `time.time`, which gives each process another value"."""
    only_prints: bool = False


class Step(NamedTuple):
    """A use of a global random generator, or a call that may lead to one."""

    action: Literal["seed", "draw", "call"]
    subject: str | FunctionNode
    is_certain: bool


class FileUse(NamedTuple):
    path: str
    """With gaps, as a scalar's text."""
    is_tree: bool
    """Whether all that lies below it is meant too."""


class Trace:
    def __init__(self) -> None:
        self.reads: set[Place] = set()
        self.uses: Things = set()
        """The objects that it gets from global variables."""
        self.writes: set[Place] = set()
        self.runs: dict[FunctionNode, None] = {}
        self.hazards: list[Hazard] = []
        self.steps: list[Step] = []
        self.observes: set[str] = set()
        """Of the state that a new process inherits: "cwd", "argv", and "env:" with a variable's name if known."""
        self.changes: set[str] = set()
        self.files_read: set[FileUse] = set()
        self.files_written: set[FileUse] = set()
        self.damage: list[str] = []
        """Clauses for what surely does harm when it is repeated, such as removing files."""
        self.ordered_sets: Things = set()
        """The sets whose order it depends on."""
        self.libraries: set[str] = set()
        self.is_setting = False
        """Whether it sets a library up."""
        self.touches_workers = False
        self.hidden_names: list[str] = []
        """Clauses for the uses of `globals`, `eval` and the like."""

    def absorb(self, other: "Trace") -> None:
        """Add what a function that it runs does. The steps have an order, and are not merged."""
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
        self.hidden_names += other.hidden_names


class Call(NamedTuple):
    """A call's evaluated arguments."""

    node: ast.expr | ast.stmt
    args: list[Things]
    keywords: dict[str, Things]
    spread: Things
    """What `*` and `**` may pass to any parameter."""

    def get(self, position: int, *names: str) -> Things:
        named = [self.keywords[name] for name in names if name in self.keywords]
        return set().union(*self.args[position : position + 1], *named) or self.spread

    def everything(self) -> Things:
        return self.spread.union(*self.args, *self.keywords.values())
