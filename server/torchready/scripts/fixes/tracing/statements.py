"""Trace statements: every branch of each, and a loop's body once."""

import ast
from collections.abc import Sequence

from torchready.scripts.fixes.tracing import known
from torchready.scripts.fixes.tracing.expressions import Expressions
from torchready.scripts.fixes.tracing.heap import ANY, NONE, SCALAR, Thing, Things
from torchready.scripts.fixes.tracing.objects import BASES, RESULT
from torchready.scripts.fixes.tracing.state import SEARCH_PATH, Scope
from torchready.scripts.fixes.tracing.trace import Call
from torchready.scripts.syntax import bound_names, last_name

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Statements(Expressions):
    def execute(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            if isinstance(node, ast.Expr):
                self.discarded = node.value
                self.value(node.value)
            elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Delete)):
                self._assignment(node)
            elif isinstance(node, (ast.Import, ast.ImportFrom)):
                self._import(node)
            elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
                self._definition(node)
            elif isinstance(node, (ast.With, ast.AsyncWith)):
                self._with(node)
            elif isinstance(node, ast.Return):
                self.heap.put(self.scope.owner, RESULT, self.value(node.value) if node.value else [NONE])
                self.is_certain = False
            else:
                self._branching(node)

    def _assignment(self, node: ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Delete) -> None:
        if isinstance(node, ast.AugAssign):
            old, operand = self.value(node.target), self.value(node.value)
            # A list or a tensor is changed in place.
            self.change((thing for thing in old if thing.kind != "foreign"), node.target)
            for thing in old:
                if thing.kind in ("container", "set"):
                    is_list = isinstance(node.op, ast.Add)
                    self.heap.put(thing, ANY, self.iterate(operand, node) if is_list else self.parts(operand))
            self.assign(node.target, old | self.combine(node, old, operand))
        elif isinstance(node, ast.AnnAssign):
            self._annotate(node.annotation)
            if node.value:
                self.assign(node.target, self.value(node.value))
        elif isinstance(node, ast.Delete):
            for target in node.targets:
                self.value(target)
                self.assign(target, set())
        else:
            things = self.value(node.value)
            for target in node.targets:
                self.assign(target, things)

    def _annotate(self, annotation: ast.expr | None) -> None:
        """Its names must exist, whatever they stand for."""
        for node in ast.walk(annotation) if annotation else ():
            if isinstance(node, ast.Name):
                self.named(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        self.trace.reads.add(SEARCH_PATH)
        for alias in node.names:
            if isinstance(node, ast.Import):
                package = alias.name.partition(".")[0]
                self.bind(alias.asname or package, {self.imported(alias.name if alias.asname else package)})
                continue
            source = self.imported(node.module or "", node.level)
            # Only a later use of the name depends on its value.
            reads, uses = set(self.trace.reads), set(self.trace.uses)
            things = set() if alias.name == "*" else self.attribute({source}, alias.name, node)
            origins = self.trace.reads - reads
            self.trace.reads, self.trace.uses = reads, uses
            self.bind(alias.asname or alias.name, things)
            owner = Thing("module", self.scope.module)
            if self.function is None:
                self.origins.setdefault((owner, alias.asname or alias.name), set()).update(origins)
            else:
                self.trace.reads |= origins
                self.used(things)

    def _definition(self, node: _Definition) -> None:
        if isinstance(node, ast.ClassDef):
            things = {self._define_class(node)}
        else:
            things = {self.define_function(node)}
            parameters = [one for one in ast.iter_child_nodes(node.args) if isinstance(one, ast.arg)]
            for annotation in (node.returns, *(parameter.annotation for parameter in parameters)):
                self._annotate(annotation)
        for decorator in reversed(node.decorator_list):
            things |= self._decorate(decorator, things)
        self.bind(node.name, things)

    def _decorate(self, decorator: ast.expr, things: Things) -> Things:
        if last_name(decorator) in ("setter", "getter", "deleter"):
            return set()
        named = self.named(decorator.func if isinstance(decorator, ast.Call) else decorator)
        if named and all(thing.kind == "foreign" and known.DECORATORS.fullmatch(thing.key) for thing in named):
            if isinstance(decorator, ast.Call):
                self.arguments(decorator)
            return set()
        return self.call(self.named(decorator), Call(decorator, [set(things)], {}, set()))

    def _define_class(self, node: ast.ClassDef) -> Thing:
        cls, outer = Thing("class", node), self.scope
        self.definers[node] = outer
        for base in node.bases:
            self.heap.put(cls, BASES, self.named(base.value if isinstance(base, ast.Subscript) else base))
        for keyword in node.keywords:
            self.hand_over(self.named(keyword.value), node)
        self.scope = Scope(cls, bound_names(node.body), outer.module, outer)
        self.execute(node.body)
        self.scope = outer
        for ancestor in list(self.lineage(cls))[1:]:
            hooks = self.heap.get(ancestor, "__init_subclass__")
            if hooks:
                self.call(hooks, Call(node, [{cls}], {}, set()))
        return cls

    def _with(self, node: ast.With | ast.AsyncWith) -> None:
        for item in node.items:
            managers = self.value(item.context_expr)
            things = set(managers)
            for manager in managers:
                if manager.kind == "instance":
                    things |= self.special(manager, ["__enter__", "__exit__"], Call(node, [], {}, {SCALAR}))
                elif manager.kind == "iterator" and not manager.maker:
                    things |= self.parts([manager])
            if item.optional_vars:
                self.assign(item.optional_vars, things)
        self.execute(node.body)

    def _branching(self, node: ast.stmt) -> None:
        subject: Things = set()
        for field in ("test", "iter", "subject", "exc", "cause", "msg"):
            if (child := getattr(node, field, None)) is not None:
                subject = self.value(child)
        assigned, was_certain = self.assigned, self.is_certain
        clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
        for clause, field in (
            (node, "body"),
            (node, "orelse"),
            *((one, "body") for one in clauses),
            (node, "finalbody"),
        ):
            if not getattr(clause, field, None):
                continue
            self.assigned, self.is_certain = dict(assigned), False
            if isinstance(clause, (ast.For, ast.AsyncFor)) and field == "body":
                self.assign(clause.target, self.iterate(subject, clause.iter))
            elif isinstance(clause, ast.ExceptHandler):
                self._annotate(clause.type)
                for name in filter(None, [clause.name]):
                    self.bind(name, {SCALAR})
            elif isinstance(clause, ast.match_case):
                for name in bound_names([clause.pattern]):
                    self.bind(name, subject | self.parts(subject))
                for inner in ast.walk(clause.pattern):
                    self._annotate(inner if isinstance(inner, ast.Name) else None)
                if clause.guard:
                    self.value(clause.guard)
            self.execute(getattr(clause, field))
        may_return = self.function is not None and any(isinstance(one, ast.Return) for one in ast.walk(node))
        self.assigned, self.is_certain = assigned, was_certain and not may_return
