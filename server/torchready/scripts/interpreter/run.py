"""The state of one abstract run of a script: its variables, its branches, and how sure each step is."""

import ast
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum

from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Analysis, Compilation, Reach, Site
from torchready.scripts.interpreter.joining import join
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    BY_PLATFORM,
    MODULE_NAME,
    NONE,
    UNKNOWN,
    Call,
    Function,
    Imported,
    Loader,
    Names,
    Ref,
    Value,
    flagged,
    truth,
)
from torchready.scripts.source import Located, ScriptSource

# Words that make a condition look like a test of the platform or the process, as in `if not is_windows():`.
_PLATFORM_WORDS = re.compile(
    r"windows|win32|linux|darwin|macos|posix|unix|platform|nccl|triton|colab|frozen"
    r"|(?<![a-z])(?:is)?(?:win|mac|osx|wsl|nt|os(?!\.)|system|main|parent|child|fork|spawn)(?![a-z])",
    re.IGNORECASE,
)

Store = dict[str, Value]
_Changes = dict[tuple[int, str], tuple[Store, Value | None]]


class Flow(Enum):
    NEXT = 0
    LEAVE_LOOP = 1
    RETURN = 2
    RAISE = 3


class Frame:
    def __init__(self, function: Function | None = None, receiver: Value | None = None) -> None:
        self.function = function
        self.receiver = receiver
        self.results: list[tuple[Reach, Value]] = []
        self.yields: list[Value] = []


class WorkerRun:
    """What the code that runs in one worker was seen to do."""

    def __init__(self, reach: Reach) -> None:
        self.reach = reach
        self.cuda: ast.expr | None = None
        self.globals_read: dict[str, ast.Name] = {}
        self.globals_set: set[str] = set()
        self.has_gaps = False
        """Whether code that may set globals was not followed."""


class Run(ABC):
    def __init__(self, source: ScriptSource, target: ScriptContext) -> None:
        self.source = source
        self.target = target
        self.analysis = Analysis(source)
        self.globals = Names()
        self.globals["__name__"] = MODULE_NAME
        self.scope = self.globals
        self.frame = Frame()
        self.flow = Flow.NEXT
        self.reach = Reach.CERTAIN
        self.guarded = False
        self.caught = False
        self.statement: ast.stmt | None = None
        self.entry: ast.expr | None = None
        self.departure: ast.expr | None = None
        """The script's own call that has led into another module."""
        self.is_importing = False
        self.discarded: ast.expr | None = None
        """The expression that is a statement by itself, and so is run for its effect."""
        self.worker: WorkerRun | None = None
        self.process: Store = {}
        """State of the whole process: its start method, its environment, whether CUDA is initialised."""
        self.set_under_guard: set[str] = set()
        self.compilations: list[Compilation] = []
        self.served: set[Loader] = set()
        """The loaders whose workers have been followed."""
        self._trail: list[tuple[Store, str, Value | None]] | None = None

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def invoke(self, callee: Value, call: Call) -> Value: ...

    @abstractmethod
    def invoke_method(self, receiver: Value, name: str, call: Call) -> Value: ...

    @abstractmethod
    def iterate(self, iterable: Value, node: ast.expr) -> Value:
        """Start iterating, and give one item."""

    @abstractmethod
    def settle(self, name: Imported) -> Value:
        """What the project's module gives that name. The name itself where that cannot be told."""

    def site(self, node: ast.expr) -> Site:
        # Shared code has fallbacks for other callers, so only what it surely does is held against this one.
        reach = Reach.OPTIONAL if self.reach == Reach.POSSIBLE and not self.source.owns(node) else self.reach
        return Site(node, reach, self.guarded, self.caught, self.statement, self.entry or node, self.mark(node))

    def mark(self, node: ast.expr) -> ast.expr:
        return node if self.source.owns(node) else self.departure or node

    @property
    def records(self) -> bool:
        # What a module does when it is imported is reported in that module.
        return self.reach != Reach.DOUBTFUL and not self.is_importing

    def records_own(self, node: ast.expr) -> bool:
        """For what can be mended only where it is written."""
        return self.records and self.source.owns(node)

    @property
    def worker_is_sure(self) -> bool:
        """Whether this step runs in a worker whenever that worker runs."""
        return self.worker is not None and self.reach == self.worker.reach and not self.caught

    def lookup(self, node: ast.Name) -> Value:
        name = node.id
        scope: Names | None = self.scope
        while scope is not None:
            if name in scope:
                if self.worker is not None and scope is self.globals and self.worker_is_sure:
                    self.worker.globals_read.setdefault(name, node)
                value = scope[name]
                return self.settle(value) if type(value) is Imported else value
            scope = scope.parent
        return self.unbound(name)

    def unbound(self, name: str) -> Value:
        return Ref(name)

    def bind(self, name: str, value: Value) -> None:
        scope = self.scope.outer.get(name, self.scope)
        self.store(scope, name, value)
        if scope is self.globals:
            if self.worker is not None:
                self.worker.globals_set.add(name)
            elif self.guarded:
                self.set_under_guard.add(name)
            else:
                self.analysis.importable.add(name)

    def store(self, store: Store, key: str, value: Value) -> None:
        """Every change goes through here, so that a branch can be undone."""
        if self._trail is not None:
            self._trail.append((store, key, store.get(key)))
        store[key] = value

    def run_module(self, body: Sequence[ast.stmt], scope: Names) -> None:
        """Run an imported module. It runs only once, so no branch undoes it."""
        outer = self.scope, self.frame, self.flow, self.reach, self.guarded, self.caught, self.worker, self._trail
        self.scope, self.frame, self.flow, self.reach = scope, Frame(), Flow.NEXT, Reach.CERTAIN
        self.worker = self._trail = None
        was_importing, self.is_importing = self.is_importing, True
        self.execute(body)
        self.is_importing = was_importing
        self.scope, self.frame, self.flow, self.reach, self.guarded, self.caught, self.worker, self._trail = outer

    def aside(self, action: Callable[[], object], reach: Reach) -> tuple[_Changes, Flow]:
        """Run something and undo it. Gives the changes that it made, and how it ended."""
        outer_trail, outer_reach, outer_guarded = self._trail, self.reach, self.guarded
        trail: list[tuple[Store, str, Value | None]] = []
        self._trail, self.reach = trail, max(reach, outer_reach)
        action()
        changes: _Changes = {(id(store), key): (store, store.get(key)) for store, key, _ in trail}
        for store, key, old in reversed(trail):
            if old is None:
                store.pop(key, None)
            else:
                store[key] = old
        flow, self.flow = self.flow, Flow.NEXT
        self._trail, self.reach, self.guarded = outer_trail, outer_reach, outer_guarded
        return changes, flow

    def reaches(self, test: Located, condition: Value) -> tuple[Reach, Reach]:
        """How sure the two ways of a condition are, where neither is ruled out."""
        known = truth(condition)
        if known is not None:
            other = Reach.DOUBTFUL if self.looks_like_platform_test(test) else Reach.OPTIONAL
            return (Reach.CERTAIN, other) if known else (other, Reach.CERTAIN)
        if condition.flags & BY_PLATFORM or self.looks_like_platform_test(test):
            return Reach.DOUBTFUL, Reach.DOUBTFUL
        return Reach.POSSIBLE, Reach.POSSIBLE

    def looks_like_platform_test(self, test: Located) -> bool:
        lines = self.source.lines_of(test)
        lines[-1] = lines[-1][: test.end_col_offset]
        lines[0] = lines[0][test.col_offset if lines[0].isascii() else 0 :]
        return any(_PLATFORM_WORDS.search(line.partition("#")[0]) for line in lines)

    def branch(self, reaches: tuple[Reach, Reach], first: Callable[[], object], second: Callable[[], object]) -> None:
        """Run two alternatives, and keep what holds after either. A CERTAIN one is the default, and prevails."""
        ways = [(*self.aside(first, reaches[0]), reaches[0]), (*self.aside(second, reaches[1]), reaches[1])]
        going_on = [way for way in ways if way[1] is Flow.NEXT]
        if not going_on:
            self.flow = min((flow for _, flow, _ in ways), key=lambda flow: flow.value)
        elif len(going_on) == 1:
            changes, _, reach = going_on[0]
            for (_, key), (store, value) in changes.items():
                self.store(store, key, value or UNKNOWN)
            self._go_on_alone(reach, ways[ways[0] is going_on[0]][1])
        else:
            (one, _, _), (other, _, _) = ways if reaches[1] != Reach.CERTAIN else ways[::-1]
            self._merge(one, other, has_default=Reach.CERTAIN in reaches)

    def _go_on_alone(self, reach: Reach, other_ending: Flow) -> None:
        if reach == Reach.DOUBTFUL or other_ending is Flow.RETURN:
            self.reach = max(self.reach, reach)
        elif reach == Reach.OPTIONAL:
            # The default way fails, so every run that works passes the option.
            self.reach = max(self.reach, Reach.POSSIBLE)

    def _merge(self, default: _Changes, other: _Changes, *, has_default: bool) -> None:
        for place, (store, _) in (default | other).items():
            key = place[1]
            before = store.get(key)
            one = default[place][1] if place in default else before
            two = other[place][1] if place in other else before
            if has_default and one is not None:
                merged = two if one is NONE and isinstance(two, Loader) else flagged(one, BY_DEFAULT)
            elif one is not None and two is not None:
                merged = join(one, two)
            else:
                only = one or two or UNKNOWN
                # Code that goes on to use a variable runs only where it was set. An attribute or a key may be absent.
                if isinstance(store, Names) or isinstance(only, Loader):
                    merged = only
                elif has_default:
                    continue
                else:
                    merged = UNKNOWN
            self.store(store, key, merged)
