"""The state of one abstract run of a script: its variables, its branches, and how sure each step is."""

import ast
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import NamedTuple

from torchready.scripts.context import ScriptContext
from torchready.scripts.events import AnalysisLimit, EventSite, Reachability, ScriptAnalysis
from torchready.scripts.interpreter.joining import join
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    BY_PLATFORM,
    MODULE_NAME,
    NONE,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    FunctionValue,
    Instance,
    LoaderValue,
    Variables,
    flagged,
    truth,
)
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import Located, ScriptSource
from torchready.scripts.syntax import FunctionNode

# Words that make a condition look like a test of the platform or the process, as in `if not is_windows():`.
_PLATFORM_WORDS = re.compile(
    r"windows|win32|linux|darwin|macos|posix|unix|platform|nccl|triton|colab|frozen"
    r"|(?<![a-z])(?:is)?(?:win|mac|osx|wsl|nt|os(?!\.)|system|main|parent|child|fork|spawn)(?![a-z])",
    re.IGNORECASE,
)

_Store = dict[str, AbstractValue]
"""Anything that a script can change: a scope's variables, an object's attributes or a dictionary's entries."""
_Changes = dict[tuple[int, str], tuple[_Store, AbstractValue]]
"""For the id of a store and a key in it, the store and the new value."""


class ControlFlow(IntEnum):
    """How the last statement ended. A greater value leaves more code behind."""

    NEXT = 0
    LEAVE_LOOP = 1
    RETURN = 2
    RAISE = 3


class BranchOutcome(NamedTuple):
    """What a piece of code changed before it was undone, how it ended, and how sure it was to run."""

    changes: _Changes
    flow: ControlFlow
    reachability: Reachability


class CallFrame:
    """One call that is being followed, with what it returns and yields."""

    def __init__(self, function: FunctionValue | None = None, receiver: AbstractValue | None = None) -> None:
        self.function = function
        self.receiver = receiver
        self.results: list[tuple[Reachability, AbstractValue]] = []
        self.yields: list[AbstractValue] = []


class WorkerState:
    """What the code that runs in one worker was seen to do."""

    def __init__(self, reachability: Reachability) -> None:
        self.reachability = reachability
        self.cuda: ast.expr | None = None
        """Its first sure use of CUDA."""
        self.globals_read: dict[str, ast.Name] = {}
        self.globals_set: set[str] = set()
        self.skipped_code = False
        """Whether code that may set globals was not followed."""


class AbstractRun(ABC):
    """The state that the interpreter's functions and the library models share.

    They recurse into each other through the abstract methods, which `dispatch.Interpreter` connects.
    """

    def __init__(self, source: ScriptSource, context: ScriptContext, modules: ProjectModules | None) -> None:
        self.source = source
        self.context = context
        self.modules = modules
        self.analysis = ScriptAnalysis(source, modules)

        # The state of the script's process.
        self.globals = Variables()
        self.globals["__name__"] = MODULE_NAME
        self.process: _Store = {}
        """Its start method, its environment variables, libraries' settings, and whether CUDA is initialised."""
        self.module_scopes: dict[str, Variables] = {}
        """The variables of each of the project's modules that has run, by path."""

        # Where the run is. `EventSite` describes most of these.
        self.scope = self.globals
        self.frame = CallFrame()
        self.flow = ControlFlow.NEXT
        self.reachability = Reachability.CERTAIN
        self.is_guarded = False
        self.is_caught = False
        self.statement: ast.stmt | None = None
        self.entry: ast.expr | None = None
        self.last_script_call: ast.expr | None = None
        """The innermost call being followed that is written in the script itself."""
        self.is_importing = False
        """Whether the top level of an imported module is running."""
        self.discarded: ast.expr | None = None
        """The last expression that was a statement by itself, and so is run for its effect."""
        self.worker: WorkerState | None = None
        """The worker in which this step runs. None in the main process."""

        # What has been seen so far.
        self.set_under_guard: set[str] = set()
        self.functions: list[FunctionValue] = []
        """Every `def` that the script has executed outside a function."""
        self.compilations: list[tuple[EventSite, AbstractValue]] = []
        """Each call of `torch.compile`, with its result."""
        self.followed_loaders: set[LoaderValue] = set()

        # What keeps the cost linear.
        self.call_stack: list[FunctionNode] = []
        self.call_counts: Counter[FunctionNode] = Counter()
        self.repeated_lines = 0
        self.import_hops = 0
        self.is_unrolling = False

        self._undo_log: list[tuple[_Store, str, AbstractValue | None]] | None = None

    @abstractmethod
    def evaluate(self, node: ast.expr) -> AbstractValue: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: AbstractValue) -> None: ...

    @abstractmethod
    def invoke(self, callee: AbstractValue, call: AbstractCall) -> AbstractValue: ...

    @abstractmethod
    def invoke_method(self, receiver: AbstractValue, name: str, call: AbstractCall) -> AbstractValue: ...

    @abstractmethod
    def iterate(self, iterable: AbstractValue, node: ast.expr) -> AbstractValue:
        """Start iterating, and return one item."""

    def site(self, node: ast.expr) -> EventSite:
        reachability = self.reachability
        if reachability == Reachability.POSSIBLE and not self.source.owns(node):
            # Shared code has fallbacks for other callers, so only what it surely does is held against this one.
            reachability = Reachability.OPTIONAL
        return EventSite(
            node,
            reachability,
            is_guarded=self.is_guarded,
            is_caught=self.is_caught,
            statement=self.statement,
            entry=self.entry or node,
            script_node=self.script_node(node),
        )

    def script_node(self, node: ast.expr) -> ast.expr:
        """Return the node or, if it is in another module, the script's call that has led there."""
        if self.source.owns(node) or self.last_script_call is None:
            return node
        return self.last_script_call

    @property
    def is_recording(self) -> bool:
        # What a module does when it is imported is reported in that module.
        return self.reachability != Reachability.DOUBTFUL and not self.is_importing

    def is_recording_at(self, node: ast.expr | ast.stmt) -> bool:
        """Tell whether to record an event that can be mended only where it is written."""
        return self.is_recording and self.source.owns(node)

    def note_limit(self, node: ast.expr | ast.stmt | None, clause: str) -> None:
        self.analysis.limits.append(AnalysisLimit(node, clause))

    @property
    def is_sure_in_worker(self) -> bool:
        """Whether this step runs in a worker whenever that worker runs."""
        return self.worker is not None and self.reachability == self.worker.reachability and not self.is_caught

    def bind(self, name: str, value: AbstractValue) -> None:
        scope = self.scope.declared.get(name, self.scope)
        self.store(scope, name, value)
        if scope is not self.globals:
            return
        if self.worker is not None:
            self.worker.globals_set.add(name)
        elif self.is_guarded:
            self.set_under_guard.add(name)
        else:
            self.analysis.importable.add(name)

    def store(self, store: _Store, key: str, value: AbstractValue) -> None:
        """Make a change in such a way that a branch can undo it."""
        if self._undo_log is not None:
            self._undo_log.append((store, key, store.get(key)))
        store[key] = value

    def run_module(self, body: Sequence[ast.stmt], scope: Variables) -> None:
        """Run an imported module. It runs only once, so no branch undoes it."""
        outer_position = self.scope, self.frame, self.flow, self.reachability, self.is_guarded, self.is_caught
        outer_mode = self.worker, self._undo_log, self.is_importing
        self.scope, self.frame = scope, CallFrame()
        self.flow, self.reachability = ControlFlow.NEXT, Reachability.CERTAIN
        self.worker, self._undo_log, self.is_importing = None, None, True
        self.execute(body)
        self.worker, self._undo_log, self.is_importing = outer_mode
        self.scope, self.frame, self.flow, self.reachability, self.is_guarded, self.is_caught = outer_position

    def run_and_undo(self, action: Callable[[], object], reachability: Reachability) -> BranchOutcome:
        """Run something, keep its events, and undo its changes."""
        outer = self._undo_log, self.reachability, self.is_guarded
        undo_log: list[tuple[_Store, str, AbstractValue | None]] = []
        self._undo_log, self.reachability = undo_log, max(reachability, self.reachability)
        action()
        changes = {(id(store), key): (store, store[key]) for store, key, _ in undo_log}
        for store, key, old in reversed(undo_log):
            if old is None:
                store.pop(key, None)
            else:
                store[key] = old
        flow, self.flow = self.flow, ControlFlow.NEXT
        self._undo_log, self.reachability, self.is_guarded = outer
        return BranchOutcome(changes, flow, reachability)

    def reachabilities(self, test: Located, condition: AbstractValue) -> tuple[Reachability, Reachability]:
        """Return how sure the true and the false way of a condition are, where neither is ruled out."""
        known = truth(condition)
        if known is not None:
            other = Reachability.DOUBTFUL if self.looks_like_platform_test(test) else Reachability.OPTIONAL
            return (Reachability.CERTAIN, other) if known else (other, Reachability.CERTAIN)
        if condition.flags & BY_PLATFORM or self.looks_like_platform_test(test):
            return Reachability.DOUBTFUL, Reachability.DOUBTFUL
        return Reachability.POSSIBLE, Reachability.POSSIBLE

    def looks_like_platform_test(self, test: Located) -> bool:
        lines = self.source.lines_of(test)
        lines[-1] = lines[-1][: test.end_col_offset]
        # Columns count bytes, so in other text this could cut into the test.
        if lines[0].isascii():
            lines[0] = lines[0][test.col_offset :]
        return any(_PLATFORM_WORDS.search(line.partition("#")[0]) for line in lines)

    def branch(
        self,
        reachabilities: tuple[Reachability, Reachability],
        run_first: Callable[[], object],
        run_second: Callable[[], object],
    ) -> None:
        """Run two alternatives, and keep what holds after either. A CERTAIN one is the default, and prevails."""
        first = self.run_and_undo(run_first, reachabilities[0])
        second = self.run_and_undo(run_second, reachabilities[1])
        if first.flow is not ControlFlow.NEXT and second.flow is not ControlFlow.NEXT:
            self.flow = min(first.flow, second.flow)
        elif second.flow is not ControlFlow.NEXT:
            self._continue_with(first, other_flow=second.flow)
        elif first.flow is not ControlFlow.NEXT:
            self._continue_with(second, other_flow=first.flow)
        elif second.reachability == Reachability.CERTAIN:
            self._merge(second.changes, first.changes, has_default=True)
        else:
            self._merge(first.changes, second.changes, has_default=first.reachability == Reachability.CERTAIN)

    def _continue_with(self, outcome: BranchOutcome, *, other_flow: ControlFlow) -> None:
        """Go on with the only alternative that reaches the next statement."""
        for (_, key), (store, value) in outcome.changes.items():
            self.store(store, key, value)
        if outcome.reachability == Reachability.DOUBTFUL or other_flow is ControlFlow.RETURN:
            self.reachability = max(self.reachability, outcome.reachability)
        elif outcome.reachability == Reachability.OPTIONAL:
            # The default way fails, so every run that works passes the option.
            self.reachability = max(self.reachability, Reachability.POSSIBLE)

    def _merge(self, first: _Changes, second: _Changes, *, has_default: bool) -> None:
        """Keep what holds after either of two alternatives. With `has_default`, the first is the default."""
        for slot, (store, changed) in (first | second).items():
            _, key = slot
            after_first = first[slot][1] if slot in first else store.get(key)
            after_second = second[slot][1] if slot in second else store.get(key)
            if has_default and after_first is NONE and isinstance(after_second, LoaderValue):
                self.store(store, key, after_second)
            elif has_default and after_first is not None:
                self.store(store, key, flagged(after_first, BY_DEFAULT))
            elif after_first is not None and after_second is not None:
                self.store(store, key, join(after_first, after_second))
            elif isinstance(store, Variables) or isinstance(changed, LoaderValue):
                # Code that goes on to use a variable runs only where it was set. An attribute or a key may be absent.
                self.store(store, key, changed)
            elif not has_default:
                self.store(store, key, UNKNOWN)


FunctionModel = Callable[[AbstractRun, AbstractCall], AbstractValue]
"""The model of a library's function. It records the call's events, and returns its result."""
MethodModel = Callable[[AbstractRun, Instance, str, AbstractCall], AbstractValue]
"""The model of all the methods of a library's object. It is given the object and the method's name."""
