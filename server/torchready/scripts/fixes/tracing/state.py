"""The state of a tracing, and the operations on objects that statements and libraries' models share."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from torchready.scripts.fixes.tracing import known
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    GAP,
    NUMBER,
    PROCESS,
    SCALAR,
    Heap,
    Kind,
    Place,
    Thing,
    Things,
    fresh,
    package_of,
)
from torchready.scripts.fixes.tracing.program import Module, Program
from torchready.scripts.fixes.tracing.trace import Call, Hazard, Step, Trace
from torchready.scripts.interpreter.values import FunctionNode
from torchready.scripts.syntax import root_name

Node = ast.expr | ast.stmt
GENERATORS = ("random", "numpy", "torch")
ENVIRONMENT = Thing("foreign", "os.environ")
SEARCH_PATH = (PROCESS, "sys.path")
_UNCHANGING = ("scalar", "tuple", "loader", "pool")


class Scope(NamedTuple):
    owner: Thing
    names: Collection[str]
    module: Module
    parent: "Scope | None" = None
    declared_global: Collection[str] = ()


class State(ABC):
    def __init__(self, program: Program) -> None:
        self.program = program
        self.heap = Heap()
        self.trace = Trace()
        self.scope = Scope(Thing("module", program.script), (), program.script)
        self.function: FunctionNode | None = None
        self.is_certain = True
        """Whether this step runs whenever its unit or function does."""
        self.is_discarded = False
        """Whether the call that is being made is a statement by itself."""
        self.sent: Things = set()
        """What is pickled for a worker."""
        self.has_pools = False
        """Whether there are workers other than a DataLoader's, which seeds its own."""
        self.order_is_ignored: set[ast.AST] = set()
        self._made_in: dict[Thing, FunctionNode | None] = {}

    @abstractmethod
    def hand_over(self, things: Iterable[Thing], node: Node, given: Collection[Thing] = ()) -> Things:
        """A library may call the functions and objects among these. Gives what they return."""

    @abstractmethod
    def special(self, instance: Thing, names: Iterable[str], call: Call) -> Things:
        """Run those of these special methods that the instance has."""

    @abstractmethod
    def attribute(self, owners: Things, name: str, node: Node) -> Things: ...

    def place(self, node: Node) -> str:
        return self.program.place(self.scope.module, node)

    def hazard(self, node: Node, does: str, *, only_prints: bool = False) -> None:
        self.trace.hazards.append(Hazard(f"{self.place(node)} {does}", only_prints))

    def step(self, action: Literal["seed", "draw", "call"], subject: str | FunctionNode) -> None:
        self.trace.steps.append(Step(action, subject, self.is_certain))

    def make(self, kind: Kind, node: Node, held: Collection[Thing] = (), maker: str = "") -> Thing:
        if kind == "opaque" and getattr(self.function, "name", "") == "forward":
            # No call of a model is repeated in a worker, and telling its many tensors apart is costly.
            return fresh(package_of(maker))
        is_minor = self.function is not None and kind == "opaque" and "." not in maker
        # What a function derives from libraries' objects counts as one object, which keeps the sets small.
        thing = Thing(kind, self.function if is_minor else node, maker)
        self._made_in[thing] = self.function
        self.heap.put(thing, ANY, held)
        return thing

    def parts(self, things: Iterable[Thing], key: str = ANY) -> Things:
        """Elements or entries. A part of a library's object, such as a row of a tensor, stands for the whole."""
        found: Things = set()
        for thing in things:
            if thing.kind == "scalar":
                found.add(NUMBER if thing == NUMBER else SCALAR)
            elif thing.kind == "foreign":
                found.add(SCALAR)
            elif thing.kind in ("loader", "pool"):
                found.add(fresh("torch"))
            elif thing.kind == "opaque":
                found |= {thing, *self.heap.get(thing)}
            elif thing.kind in ("class", "instance"):
                found.add(thing)
            elif thing.kind not in ("function", "method"):
                found |= self.heap.get(thing, key if thing.kind == "tuple" or not key.isdigit() else ANY)
        return found

    def iterate(self, things: Things, node: Node) -> Things:
        self.depend_on_order(things, node)
        found = self.parts(thing for thing in things if thing.kind != "instance")
        for thing in things:
            if thing.kind == "instance":
                found |= self.parts(self.special(thing, ["__iter__"], Call(node, [], {}, set())))
                found |= self.special(thing, ["__next__", "__getitem__"], Call(node, [{NUMBER}], {}, set()))
                found |= self.heap.get(thing, "<base>")
            elif thing.kind == "iterator":
                self.change([thing], node)
                if isinstance(thing.key, (ast.FunctionDef, ast.AsyncFunctionDef)):
                    self.trace.runs[thing.key] = None
            elif thing.kind == "opaque":
                self.hand_over([thing] if "data" in thing.maker or "tqdm" in thing.maker else [], node)
                if "Random" in thing.maker:
                    self.step("draw", "torch")
            elif thing.kind == "loader":
                self.hazard(node, "goes through a loader")
                self.disturb_generators()
            elif thing == ENVIRONMENT:
                self.trace.observes.add("env:")
        return found

    def depend_on_order(self, things: Things, node: Node) -> None:
        """Each process hashes strings in its own way, so only a set of numbers has one order."""
        sets = {thing for thing in things if thing.kind == "set" and self.heap.get(thing) - {NUMBER}}
        if sets and node not in self.order_is_ignored:
            self.trace.ordered_sets |= sets
            self.hazard(node, "depends on the order of a set, which is another in each process")

    def change(self, things: Iterable[Thing], node: Node, key: str = ANY) -> None:
        """`node` is the expression through which they are reached."""
        for thing in things:
            if thing.kind == "foreign":
                self.change_foreign(thing.key, key, node)
            elif thing.kind not in _UNCHANGING and thing.key is not None and not self._is_private(thing, node):
                self.trace.writes.add((thing, key))

    def change_foreign(self, owner: str, key: str, node: Node) -> None:
        name = f"{owner}.{key}" if key else owner
        if owner == "os.environ":
            self.trace.changes.add(f"env:{key}")
            self.trace.is_setting = True
        elif name == "sys.path" or owner == "sys.path":
            self.set_up(SEARCH_PATH)
        elif name == "sys.argv" or owner == "sys.argv":
            self.trace.changes.add("argv")
            self.hazard(node, "changes `sys.argv`, which workers get already changed")
        elif known.INDIFFERENT_SETTINGS.fullmatch(name):
            self.trace.is_setting = True
        else:
            self.set_up((PROCESS, f"setting:{name}"))

    def set_up(self, place: Place) -> None:
        self.trace.writes.add(place)
        self.trace.is_setting = True

    def disturb_generators(self) -> None:
        self.trace.writes.update((PROCESS, name) for name in GENERATORS)

    def _is_private(self, thing: Thing, node: Node) -> bool:
        """Whether a function is only filling an object that this very call of it has made."""
        if self.function is None or not isinstance(node, ast.expr):
            return False
        while isinstance(node, ast.Call):
            node = node.func
        root, parameters = root_name(node), [one.arg for one in self.function.args.args]
        if thing.kind == "instance":
            return getattr(self.function, "name", "") == "__init__" and [root] == parameters[:1]
        return self._made_in.get(thing) is self.function and root in self.scope.names and root not in parameters


def key_of(things: Things) -> str:
    """The one string that a subscript or a name is known to be."""
    keys = {thing.key if thing.kind == "scalar" else GAP for thing in things}
    key = keys.pop() if len(keys) == 1 else GAP
    return ANY if GAP in key else str(key)
