"""Trace a whole program, again and again until nothing more is learnt of its objects."""

import ast
from collections.abc import Collection, Iterable, Mapping

from torchready.scripts.fixes.tracing.heap import ANY, PROCESS, Place, Thing, Things, fresh
from torchready.scripts.fixes.tracing.objects import RESULT
from torchready.scripts.fixes.tracing.program import Program, TooLarge, Unit
from torchready.scripts.fixes.tracing.state import Scope
from torchready.scripts.fixes.tracing.statements import Statements
from torchready.scripts.fixes.tracing.trace import Call, Trace
from torchready.scripts.interpreter.values import FunctionNode
from torchready.scripts.syntax import DEFINITIONS, IMPORTS, bound_names, in_scope

_MOST_ROUNDS = 60
_MOST_WORK = 4_000_000
_RESULTS = Thing("container", "results")
"""What workers give, which goes on to a collate function and back to the parent."""
_NOWHERE = ast.Pass(lineno=1, col_offset=0)


class Whole(Trace):
    """A trace with those of all the functions that it runs."""

    def __init__(self) -> None:
        super().__init__()
        self.seeds: set[str] = set()
        """The global random generators that it may seed."""
        self.surely_seeds: set[str] = set()
        self.draws: set[str] = set()
        """Those that it draws from without having seeded them."""


class Tracer(Statements):
    """Raises TooLarge."""

    def __init__(self, program: Program, exported: Mapping[str, Collection[str]]) -> None:
        """`exported` has, for each other file, the names that it takes from the script."""
        super().__init__(program)
        self._functions: dict[FunctionNode, Trace] = {}
        self._scopes: dict[FunctionNode, Scope] = {}
        for _ in range(_MOST_ROUNDS):
            before = self.heap.growth, len(self.sent), len(self.worker_classes)
            self.latest = {}
            units = [self._trace_unit(unit) for unit in program.units]
            workers = self._trace_workers()
            importers = {path: self._trace_importer(names) for path, names in exported.items()}
            self._trace_functions()
            self._note_worker_classes(workers)
            if before == (self.heap.growth, len(self.sent), len(self.worker_classes)):
                break
        else:
            raise TooLarge
        self.units = [self._whole(trace) for trace in units]
        self.workers = self._whole(workers)
        self.importers = {path: self._whole(trace) for path, trace in importers.items()}

    def depends_on(self, trace: Trace) -> set[Place]:
        """The variables that it reads, and the objects that it may look into."""
        places = set(trace.reads)
        pending = list(places)
        while pending:
            new = self.origins.get(pending.pop(), set()) - places
            places |= new
            pending += new
        things = self.heap.within(trace.uses, ("options", "function"))
        places |= {(thing, ANY) for thing in things if thing.kind not in ("module", "foreign", "options")}
        # Options are read one by one, unless something else holds them.
        places |= {(thing, ANY) for thing in things - trace.uses if thing.kind == "options"}
        return places

    def _begin(self, scope: Scope, function: FunctionNode | None = None) -> Trace:
        self.trace, self.scope, self.function, self.is_certain, self.assigned = Trace(), scope, function, True, {}
        return self.trace

    def _trace_unit(self, unit: Unit) -> Trace:
        owner = Thing("module", unit.module)
        trace = self._begin(Scope(owner, (), unit.module))
        self._stop_if_large()
        first = unit.statements[0]
        # The right side still sees the earlier value, as in `model = model.eval()`.
        things = self.value(first.value) if isinstance(first, ast.Assign) else set()
        if isinstance(first, (ast.Assign, *IMPORTS)) or _only_opens(first):
            self.latest |= {(owner, name): Thing("frame", first) for name in surely_bound(unit)}
        for target in first.targets if isinstance(first, ast.Assign) else ():
            self.assign(target, things)
        self.execute(unit.statements[isinstance(first, ast.Assign) :])
        return trace

    def _stop_if_large(self) -> None:
        if self.heap.work > _MOST_WORK:
            raise TooLarge

    def _trace_functions(self) -> None:
        done: set[FunctionNode] = set()
        while pending := [node for node in self.called if node not in done]:
            for node in pending:
                done.add(node)
                self._stop_if_large()
                self._functions[node] = self._begin(self._scope_of(node), node)
                self.used(self.heap.get(Thing("function", node)))
                if isinstance(node, ast.Lambda):
                    self.heap.put(self.scope.owner, RESULT, self.value(node.body))
                else:
                    self.execute(node.body)

    def _scope_of(self, node: FunctionNode) -> Scope:
        if node not in self._scopes:
            body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
            nodes, outer = list(in_scope(body)), self.definers[node]
            declared = {name for one in nodes if isinstance(one, ast.Global) for name in one.names}
            shared = {name for one in nodes if isinstance(one, ast.Nonlocal) for name in one.names}
            parameters = {one.arg for one in ast.iter_child_nodes(node.args) if isinstance(one, ast.arg)}
            names = (parameters | bound_names(body)) - declared - shared
            self._scopes[node] = Scope(Thing("frame", node), names, outer.module, outer, declared)
        return self._scopes[node]

    def _trace_outside(self) -> Trace:
        return self._begin(Scope(Thing("module", self.program.script), (), self.program.script))

    def _trace_workers(self) -> Trace:
        """Data arrives in a worker as a copy. Functions and classes arrive as names, which it looks up."""
        trace = self._trace_outside()
        # A Dataset may get there in ways that cannot be followed, such as a pickle.
        self.sent.update(Thing("instance", node) for node in self.program.script.body if _is_dataset(node))
        # A library calls what a loader or a base class holds. What our own objects hold, their own code calls.
        roots = set(self.sent)
        for thing in self.heap.within([*self.sent, _RESULTS], ("class", "function", "pool")):
            if thing.kind in ("function", "method", "class"):
                self._look_up(thing)
            elif thing.kind == "instance":
                self.special(thing, ["__setstate__"], Call(_NOWHERE, [], {}, {fresh("torch")}))
                roots |= self.heap.get(thing, "<base>")
        arguments = self.heap.within(self.sent, ("class", "function", "instance")) if self.has_pools else {_RESULTS}
        self.heap.put(_RESULTS, ANY, self.hand_over(roots, _NOWHERE, arguments))
        return trace

    def _note_worker_classes(self, workers: Trace) -> None:
        for thing in self.heap.within(self.sent | self._whole(workers).uses, ("function", "pool")):
            if thing.kind == "class":
                self.worker_classes.update(self.lineage(thing))

    def _look_up(self, thing: Thing) -> None:
        node = thing.key
        scope = self.definers[getattr(node, "args", node)]
        while scope.owner.kind == "class":
            node = scope.owner.key
            scope = self.definers[node]
        if scope.owner.kind == "module" and not isinstance(node, ast.Lambda):
            self.trace.reads.add((scope.owner, node.name))
            self.used(self.heap.get(scope.owner, node.name))

    def _trace_importer(self, names: Iterable[str]) -> Trace:
        """Another file may call anything that it can reach."""
        trace = self._trace_outside()
        things: Things = set().union(*(self.used(self.global_value(self.program.script, name)) for name in names))
        call = Call(_NOWHERE, [], {}, {fresh("torch")})
        for thing in self.heap.within(things):
            if thing.kind == "class":
                members = [name for cls in self.lineage(thing) for name in self.heap.keys(cls)]
                for instance in self.call({thing}, call):
                    self.special(instance, members, call)
            elif thing.kind in ("function", "method"):
                self.call({thing}, call)
        return trace

    def _whole(self, trace: Trace) -> Whole:
        whole = Whole()
        traces = [trace]
        for one in traces:
            whole.absorb(one)
            new = [node for node in one.runs if node not in whole.runs and node in self._functions]
            whole.runs |= dict.fromkeys(new)
            traces += [self._functions[node] for node in new]
        self._follow_steps(trace, whole, set(), is_certain=True)
        whole.writes |= {(PROCESS, name) for name in whole.seeds | whole.draws}
        return whole

    def _follow_steps(self, trace: Trace, whole: Whole, seen: set[FunctionNode], *, is_certain: bool) -> None:
        for action, subject, is_reached in trace.steps:
            if not isinstance(subject, str):
                if subject not in seen:
                    seen.add(subject)
                    self._follow_steps(self._functions[subject], whole, seen, is_certain=is_certain and is_reached)
            elif action == "seed":
                whole.seeds.add(subject)
                whole.surely_seeds.update([subject] if is_certain and is_reached else [])
            elif subject not in whole.surely_seeds:
                whole.draws.add(subject)


def _only_opens(node: ast.stmt) -> bool:
    """The `f` of `with open(path) as f` owes nothing to an earlier `f`."""
    items = node.items if isinstance(node, ast.With) else []
    names = {one.id for item in items for one in ast.walk(item.context_expr) if isinstance(one, ast.Name)}
    return bool(items) and names.isdisjoint(bound_names(item.optional_vars for item in items if item.optional_vars))


def _is_dataset(node: ast.stmt) -> bool:
    members = node.body if isinstance(node, ast.ClassDef) else []
    return any(getattr(member, "name", "") in ("__getitem__", "__getitems__") for member in members)


def surely_bound(unit: Unit) -> set[str]:
    """The variables whose earlier values are gone once the unit has run."""
    first = unit.statements[0]
    if isinstance(first, ast.Assign):
        return bound_names(first.targets)
    if isinstance(first, ast.With):
        return bound_names(item.optional_vars for item in first.items if item.optional_vars)
    is_plain = isinstance(first, (*DEFINITIONS, *IMPORTS)) or (isinstance(first, ast.AnnAssign) and first.value)
    # One `import *` adds to another.
    return bound_names([first]) - {"*"} if is_plain else set()
