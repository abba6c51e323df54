"""The state of a tracing, and the operations on objects that statements and the models of libraries share."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from torchready.scripts.fixes.tracing import known
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    BASE_OBJECT,
    NUMBER,
    PROCESS,
    SCALAR,
    Heap,
    HeapObject,
    ObjectKind,
    ObjectSet,
    Slot,
    package_of,
    untracked,
)
from torchready.scripts.fixes.tracing.program import Program, ProgramModule
from torchready.scripts.fixes.tracing.trace import ENVIRONMENT_PREFIX, DynamicAccess, Hazard, RandomStep, Trace
from torchready.scripts.syntax import FunctionNode, function_name, root_name

Node = ast.expr | ast.stmt
ENVIRONMENT = HeapObject("foreign", "os.environ")
SEARCH_PATH = (PROCESS, "sys.path")
_RANDOM_GENERATORS = ("random", "numpy", "torch")
_IMMUTABLE_KINDS = ("scalar", "tuple", "loader", "pool")


class LexicalScope(NamedTuple):
    """A module, class, function or comprehension, as the place where names are looked up."""

    owner: HeapObject
    """The object whose slots are its variables."""
    names: Collection[str]
    """The names that are local to it. A module's are not listed."""
    module: ProgramModule
    parent: "LexicalScope | None" = None
    declared_global: Collection[str] = ()


def module_scope(module: ProgramModule) -> LexicalScope:
    return LexicalScope(HeapObject("module", module), (), module)


class TracedCall(NamedTuple):
    """A call, with the objects that each argument may be."""

    node: Node
    args: list[ObjectSet]
    keywords: dict[str, ObjectSet]
    unpacked: ObjectSet
    """What `*` and `**` may pass to any parameter."""

    def get(self, position: int, *names: str) -> ObjectSet:
        """Return what may be passed at a position or under one of these names."""
        named = [self.keywords[name] for name in names if name in self.keywords]
        passed = set[HeapObject]().union(*self.args[position : position + 1], *named)
        return passed if passed else self.unpacked

    def get_named(self, *names: str) -> ObjectSet:
        return self.get(len(self.args), *names)

    def everything(self) -> ObjectSet:
        return self.unpacked.union(*self.args, *self.keywords.values())


def implicit_call(node: Node, *args: ObjectSet, unpacked: Iterable[HeapObject] = ()) -> TracedCall:
    """Make a call that is not written out, such as that of `__iter__` by a loop."""
    return TracedCall(node, list(args), {}, set(unpacked))


class TracingState(ABC):
    """The state that the tracer's functions and the models of libraries share.

    The models call back into the project's code through the abstract methods, which `tracer` connects.
    """

    def __init__(self, program: Program) -> None:
        self.program = program

        # What has been learnt of the whole program. It is kept from one round to the next.
        self.heap = Heap()
        self.sent: ObjectSet = set()
        """What is pickled for a worker."""
        self.has_pools = False
        """Whether there are workers other than a DataLoader's, which seeds its own."""
        self.worker_classes: ObjectSet = set()
        """The classes that workers use."""
        self.called: dict[FunctionNode, None] = {}
        self.defined_in: dict[ast.AST, LexicalScope] = {}
        """The scope in which the definition of each function and class stands."""
        self.import_origins: dict[Slot, set[Slot]] = {}
        """For a name that is imported from a module of the project, its variable there."""
        self.order_is_ignored: set[ast.AST] = set()
        """The expressions whose result does not depend on the order of a set, as in `sorted(words)`."""
        self._made_in: dict[HeapObject, FunctionNode | None] = {}

        # Where the tracing is.
        self.trace = Trace()
        self.scope = module_scope(program.script)
        self.function: FunctionNode | None = None
        self.is_certain = True
        """Whether this step runs whenever its unit or function does."""
        self.discarded: ast.expr | None = None
        """The last expression that was a statement by itself."""
        self.is_discarded = False
        """Whether the call that is being made is that expression."""
        self.assigned: set[Slot] = set()
        """The global variables that the unit has surely set by now."""
        self.latest: dict[Slot, HeapObject] = {}
        """For a global variable, the frame with what top-level code has put there since it was last surely set."""

    @abstractmethod
    def run_callbacks(self, objects: Iterable[HeapObject], node: Node, given: Collection[HeapObject] = ()) -> ObjectSet:
        """Call the functions and objects among these with `given`, as a library may, and return their results."""

    @abstractmethod
    def call_special(self, instance: HeapObject, names: Iterable[str], call: TracedCall) -> ObjectSet:
        """Run those of these special methods that the instance has, and return their results."""

    @abstractmethod
    def attribute(self, owners: ObjectSet, name: str, node: Node) -> ObjectSet: ...

    def is_in_function(self, name: str) -> bool:
        return self.function is not None and function_name(self.function) == name

    def note_use(self, objects: ObjectSet) -> ObjectSet:
        """Note that these come from a global variable, and return them."""
        self.trace.uses |= objects
        return objects

    def note_hazard(self, node: Node, does: str, *, only_prints: bool = False) -> None:
        self.trace.hazards.append(Hazard(f"{self._place(node)} {does}", only_prints))

    def note_unknown_call(self, node: Node, callee: str) -> None:
        self.note_hazard(node, f"calls `{callee}`, which is not known to be safe to repeat")

    def note_damage(self, node: Node, callee: str) -> None:
        self.trace.damage.append(f"{self._place(node)} calls `{callee}`")

    def note_dynamic_access(self, node: Node, through: str) -> None:
        is_in_script = self.scope.module is self.program.script
        self.trace.dynamic_accesses.append(DynamicAccess(self._place(node), through, is_in_script))

    def note_step(self, action: Literal["seed", "draw", "call"], subject: str | FunctionNode) -> None:
        self.trace.steps.append(RandomStep(action, subject, self.is_certain))

    def note_setting(self, slot: Slot) -> None:
        self.trace.writes.add(slot)
        self.trace.is_setting = True

    def disturb_generators(self) -> None:
        """Note that any of the global random generators may be drawn from."""
        self.trace.writes.update((PROCESS, name) for name in _RANDOM_GENERATORS)

    def make(self, kind: ObjectKind, node: Node, held: Collection[HeapObject] = (), maker: str = "") -> HeapObject:
        """Return the object that a node makes, and note what it holds."""
        key: ast.AST = node
        if kind == "opaque" and self.function is not None:
            if self.is_in_function("forward"):
                # No call of a model is repeated in a worker, and telling its many tensors apart is costly.
                return untracked(package_of(maker))
            if "." not in maker:
                # What a function derives from libraries' objects counts as one object, which keeps the sets small.
                key = self.function
        obj = HeapObject(kind, key, maker)
        self._made_in[obj] = self.function
        self.heap.put(obj, ANY, held)
        return obj

    def parts(self, objects: Iterable[HeapObject], name: str = ANY) -> ObjectSet:
        """Return the elements or entries of these. A library's object, such as a tensor, stands for its own parts."""
        parts: ObjectSet = set()
        for obj in objects:
            if obj.kind in ("scalar", "foreign"):
                parts.add(NUMBER if obj == NUMBER else SCALAR)
            elif obj.kind in ("loader", "pool"):
                parts.add(untracked("torch"))
            elif obj.kind == "opaque":
                parts |= {obj, *self.heap.get(obj)}
            elif obj.kind in ("class", "instance"):
                parts.add(obj)
            elif obj.kind not in ("function", "method"):
                # Only a tuple keeps its elements by position.
                parts |= self.heap.get(obj, ANY if name.isdigit() and obj.kind != "tuple" else name)
        return parts

    def iterate(self, objects: ObjectSet, node: Node) -> ObjectSet:
        """Note the effects of going through these, and return their elements."""
        self.depend_on_order(objects, node)
        elements = self.parts(obj for obj in objects if obj.kind != "instance")
        for obj in objects:
            if obj.kind == "instance":
                elements |= self.parts(self.call_special(obj, ["__iter__"], implicit_call(node)))
                elements |= self.call_special(obj, ["__next__", "__getitem__"], implicit_call(node, {NUMBER}))
                elements |= self.heap.get(obj, BASE_OBJECT)
            elif obj.kind == "iterator":
                self.change([obj], node)
                if isinstance(obj.key, (ast.FunctionDef, ast.AsyncFunctionDef)):
                    self.trace.calls[obj.key] = None
            elif obj.kind == "opaque":
                if is_dataset(obj) or "tqdm" in obj.maker:
                    self.run_callbacks([obj], node)
                if "Random" in obj.maker:
                    self.note_step("draw", "torch")
            elif obj.kind == "loader":
                self.note_hazard(node, "goes through a loader")
                self.disturb_generators()
            elif obj == ENVIRONMENT:
                self.trace.observes.add(ENVIRONMENT_PREFIX)
        return elements

    def depend_on_order(self, objects: ObjectSet, node: Node) -> None:
        """Note the sets among these whose order varies. Each process hashes strings in its own way, but not numbers."""
        sets = {obj for obj in objects if obj.kind == "set" and self.heap.get(obj) - {NUMBER}}
        if sets and node not in self.order_is_ignored:
            self.trace.ordered_sets |= sets
            self.note_hazard(node, "depends on the order of a set, which is another in each process")

    def change(self, objects: Iterable[HeapObject], node: Node, name: str = ANY) -> None:
        """Note that a slot of these may be changed. `node` is the expression through which they are reached."""
        for obj in objects:
            if obj.kind == "foreign":
                self.change_foreign(obj.key, name, node)
            elif obj.kind not in _IMMUTABLE_KINDS and obj.key is not None and not self._is_private(obj, node):
                self.trace.writes.add((obj, name))

    def change_foreign(self, owner: str, name: str, node: Node) -> None:
        """Note a change to a library's own state, such as `sys.path` or `torch.backends.cudnn.benchmark`."""
        dotted = f"{owner}.{name}" if name else owner
        if owner == "os.environ":
            self.trace.changes.add(ENVIRONMENT_PREFIX + name)
            self.trace.is_setting = True
        elif "sys.path" in (dotted, owner):
            self.note_setting(SEARCH_PATH)
        elif "sys.argv" in (dotted, owner):
            self.trace.changes.add("argv")
            self.note_hazard(node, "changes `sys.argv`, which workers get already changed")
        elif known.INDIFFERENT_SETTINGS.fullmatch(dotted):
            self.trace.is_setting = True
        else:
            self.note_setting(setting_slot(dotted))

    def _place(self, node: Node) -> str:
        return self.program.place(self.scope.module, node)

    def _is_private(self, obj: HeapObject, node: Node) -> bool:
        """Tell whether a function is only filling an object that this very call of it has made."""
        if self.function is None or not isinstance(node, ast.expr):
            return False
        while isinstance(node, ast.Call):
            node = node.func
        root, parameters = root_name(node), [parameter.arg for parameter in self.function.args.args]
        if obj.kind == "instance":
            return self.is_in_function("__init__") and root in parameters[:1]
        return self._made_in.get(obj) is self.function and root in self.scope.names and root not in parameters


def is_dataset(obj: HeapObject) -> bool:
    """Tell whether a library's object comes from a module such as `torch.utils.data` or `torchvision.datasets`."""
    return "data" in obj.maker


def setting_slot(dotted: str) -> Slot:
    """Return the slot of a library's setting that changes what workers compute, such as the default dtype."""
    return PROCESS, f"setting:{dotted}"


def library_slot(package: str) -> Slot:
    """Return the slot that stands for any other set-up of a library."""
    return PROCESS, f"library:{package}"
