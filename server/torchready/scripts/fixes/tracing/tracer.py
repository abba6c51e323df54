"""Trace a whole program, again and again until nothing more is learnt of its objects."""

import ast
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from torchready.scripts.fixes.tracing import objects
from torchready.scripts.fixes.tracing.expressions import assign, evaluate
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    BASE_OBJECT,
    PROCESS,
    RESULT,
    Heap,
    HeapObject,
    ObjectSet,
    Slot,
    of_kind,
    untracked,
)
from torchready.scripts.fixes.tracing.program import Program, ProgramTooLarge, TopLevelUnit
from torchready.scripts.fixes.tracing.state import LexicalScope, TracingState, implicit_call, module_scope
from torchready.scripts.fixes.tracing.statements import execute
from torchready.scripts.fixes.tracing.trace import Trace, TransitiveTrace
from torchready.scripts.syntax import (
    IMPORTS,
    FunctionNode,
    all_parameters,
    bound_names,
    declared_global,
    in_scope,
    walk_all,
)

_MAX_ROUNDS = 60
_MAX_WORK = 4_000_000
# What workers return, which goes on to a collate function and back to the parent.
_WORKER_RESULTS = HeapObject("container", "results")
# The node of the calls that are made from outside the program.
_NOWHERE = ast.Pass(lineno=1, col_offset=0)


class ProgramTrace(NamedTuple):
    """All that a program, its workers and its importers may do."""

    units: list[TransitiveTrace]
    """The trace of each of the program's units, in the same order."""
    workers: TransitiveTrace
    importers: dict[str, TransitiveTrace]
    """For each file that imports the script, what it may do with the names that it takes."""
    heap: Heap
    has_pools: bool
    import_origins: Mapping[Slot, set[Slot]]
    """These two are as in `TracingState`."""

    def depends_on(self, trace: Trace) -> set[Slot]:
        """Return the variables that some code reads, and the objects that it may look into."""
        slots = set(trace.reads)
        pending = list(slots)
        while pending:
            origins = self.import_origins.get(pending.pop(), set()) - slots
            slots |= origins
            pending += origins
        for obj in self.heap.reachable(trace.uses, ("options", "function")):
            # Options are read one by one, unless something else holds them.
            is_read_by_name = obj.kind in ("module", "foreign") or (obj.kind == "options" and obj in trace.uses)
            if not is_read_by_name:
                slots.add((obj, ANY))
        return slots


def trace_program(program: Program, exported: Mapping[str, Collection[str]]) -> ProgramTrace:
    """Trace a program, given the names that each other file takes from the script. This may raise ProgramTooLarge."""
    return _Tracer(program).run(exported)


class _Tracer(TracingState):
    """The loop over a program's units, workers, importers and functions."""

    attribute = objects.attribute
    call_special = objects.call_special
    run_callbacks = objects.run_callbacks

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._function_traces: dict[FunctionNode, Trace] = {}
        self._function_scopes: dict[FunctionNode, LexicalScope] = {}

    def run(self, exported: Mapping[str, Collection[str]]) -> ProgramTrace:
        for _ in range(_MAX_ROUNDS):
            before = self._progress()
            self.latest = {}
            units = [self._trace_unit(unit) for unit in self.program.units]
            workers = self._trace_workers()
            importers = {path: self._trace_importer(names) for path, names in exported.items()}
            self._trace_functions()
            self._note_worker_classes(workers)
            if self._progress() == before:
                return ProgramTrace(
                    units=[self._transitive(trace) for trace in units],
                    workers=self._transitive(workers),
                    importers={path: self._transitive(trace) for path, trace in importers.items()},
                    heap=self.heap,
                    has_pools=self.has_pools,
                    import_origins=self.import_origins,
                )
        raise ProgramTooLarge

    def _progress(self) -> tuple[int, int, int]:
        return self.heap.growth, len(self.sent), len(self.worker_classes)

    def _check_limit(self) -> None:
        if self.heap.work > _MAX_WORK:
            raise ProgramTooLarge

    def _begin(self, scope: LexicalScope, function: FunctionNode | None = None) -> Trace:
        self.trace, self.scope, self.function = Trace(), scope, function
        self.is_certain, self.assigned = True, set()
        return self.trace

    def _trace_unit(self, unit: TopLevelUnit) -> Trace:
        self._check_limit()
        trace = self._begin(module_scope(unit.module))
        first, *others = unit.statements
        if isinstance(first, ast.Assign):
            # The right side still sees the earlier value, as in `model = model.eval()`.
            values = evaluate(self, first.value)
            self._forget_earlier_values(unit)
            for target in first.targets:
                assign(self, target, values)
            execute(self, others)
            return trace
        if isinstance(first, IMPORTS) or _binds_anew(first):
            self._forget_earlier_values(unit)
        execute(self, unit.statements)
        return trace

    def _forget_earlier_values(self, unit: TopLevelUnit) -> None:
        for name in unit.surely_bound():
            self.latest[self.scope.owner, name] = HeapObject("frame", unit.statements[0])

    def _trace_functions(self) -> None:
        """Trace the body of each function that is called, including those that this finds."""
        done: set[FunctionNode] = set()
        while pending := [node for node in self.called if node not in done]:
            for node in pending:
                done.add(node)
                self._check_limit()
                self._function_traces[node] = self._begin(self._scope_of(node), node)
                self.note_use(self.heap.get(HeapObject("function", node)))
                if isinstance(node, ast.Lambda):
                    self.heap.put(self.scope.owner, RESULT, evaluate(self, node.body))
                else:
                    execute(self, node.body)

    def _scope_of(self, node: FunctionNode) -> LexicalScope:
        if node in self._function_scopes:
            return self._function_scopes[node]
        outer = self.defined_in[node]
        # A method does not see the variables of its class's body.
        while outer.owner.kind == "class" and outer.parent:
            outer = outer.parent
        body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
        nodes = list(in_scope(body))
        global_names = declared_global(nodes)
        nonlocal_names = {name for inner in nodes if isinstance(inner, ast.Nonlocal) for name in inner.names}
        parameters = {parameter.arg for parameter in all_parameters(node)}
        names = (parameters | bound_names(body)) - global_names - nonlocal_names
        scope = LexicalScope(HeapObject("frame", node), names, outer.module, parent=outer, declared_global=global_names)
        self._function_scopes[node] = scope
        return scope

    def _trace_workers(self) -> Trace:
        """Trace what workers do. Data arrives there as a copy, and functions and classes as names to look up."""
        trace = self._begin(module_scope(self.program.script))
        # A Dataset may get there in ways that cannot be followed, such as a pickle.
        self.sent.update(HeapObject("instance", node) for node in self.program.script.body if _defines_dataset(node))
        # A library calls what a loader or a base class holds. What the project's objects hold, their own code calls.
        roots = set(self.sent)
        for obj in self.heap.reachable([*self.sent, _WORKER_RESULTS], ("class", "function", "pool")):
            if obj.kind in ("function", "method", "class"):
                self._unpickle_definition(obj.key)
            elif obj.kind == "instance":
                self.call_special(obj, ["__setstate__"], implicit_call(_NOWHERE, unpacked=[untracked("torch")]))
                roots |= self.heap.get(obj, BASE_OBJECT)
        arguments = {_WORKER_RESULTS}
        if self.has_pools:
            arguments = self.heap.reachable(self.sent, ("class", "function", "instance"))
        self.heap.put(_WORKER_RESULTS, ANY, self.run_callbacks(roots, _NOWHERE, arguments))
        return trace

    def _unpickle_definition(self, node: FunctionNode | ast.ClassDef) -> None:
        """Read the global variable through which pickle finds a function or a class."""
        scope = self.defined_in[node]
        while scope.owner.kind == "class":
            node = scope.owner.key
            scope = self.defined_in[node]
        if scope.owner.kind == "module" and not isinstance(node, ast.Lambda):
            self.trace.reads.add((scope.owner, node.name))
            self.note_use(self.heap.get(scope.owner, node.name))

    def _note_worker_classes(self, workers: Trace) -> None:
        reached = self.heap.reachable(self.sent | self._transitive(workers).uses, ("function", "pool"))
        for cls in of_kind(reached, "class"):
            self.worker_classes.update(objects.lineage(self, cls))

    def _trace_importer(self, names: Iterable[str]) -> Trace:
        """Trace another file, which may call anything that it can reach from the names that it imports."""
        trace = self._begin(module_scope(self.program.script))
        imported: ObjectSet = set()
        for name in names:
            imported |= self.note_use(objects.global_value(self, self.program.script, name))
        call = implicit_call(_NOWHERE, unpacked=[untracked("torch")])
        for obj in self.heap.reachable(imported):
            if obj.kind == "class":
                members = objects.member_names(self, obj)
                for instance in objects.call_objects(self, {obj}, call):
                    self.call_special(instance, members, call)
            elif obj.kind in ("function", "method"):
                objects.call_objects(self, {obj}, call)
        return trace

    def _transitive(self, trace: Trace) -> TransitiveTrace:
        total = TransitiveTrace()
        queue = [trace]
        for current in queue:
            total.add(current)
            for node in current.calls:
                if node not in total.calls and node in self._function_traces:
                    total.calls[node] = None
                    queue.append(self._function_traces[node])
        self._add_random_steps(trace, total, set(), is_certain=True)
        total.writes |= {(PROCESS, generator) for generator in total.seeds | total.draws}
        return total

    def _add_random_steps(
        self, trace: Trace, total: TransitiveTrace, seen: set[FunctionNode], *, is_certain: bool
    ) -> None:
        """Go through seeds and draws in the order in which they run, since a draw after a seed is repeatable."""
        for step in trace.steps:
            subject, is_reached = step.subject, is_certain and step.is_certain
            if not isinstance(subject, str):
                if subject not in seen:
                    seen.add(subject)
                    self._add_random_steps(self._function_traces[subject], total, seen, is_certain=is_reached)
            elif step.action == "seed":
                total.seeds.add(subject)
                if is_reached:
                    total.surely_seeds.add(subject)
            elif subject not in total.surely_seeds:
                total.draws.add(subject)


def _binds_anew(node: ast.stmt) -> bool:
    """Tell whether this is a `with` whose names owe nothing to their earlier values, as in `with open(path) as f`."""
    if not isinstance(node, ast.With):
        return False
    read = {inner.id for inner in walk_all(item.context_expr for item in node.items) if isinstance(inner, ast.Name)}
    return read.isdisjoint(bound_names(item.optional_vars for item in node.items if item.optional_vars))


def _defines_dataset(node: ast.stmt) -> bool:
    if not isinstance(node, ast.ClassDef):
        return False
    return any(getattr(member, "name", "") in ("__getitem__", "__getitems__") for member in node.body)
