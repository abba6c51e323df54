"""Trace statements: every branch of each, and a loop's body once."""

import ast
from collections.abc import Sequence

from torchready.scripts.fixes.tracing import known, objects
from torchready.scripts.fixes.tracing.expressions import (
    apply_operator,
    assign,
    define_function,
    evaluate,
    evaluate_arguments,
    look_up,
)
from torchready.scripts.fixes.tracing.heap import ANY, BASES, NONE, RESULT, SCALAR, HeapObject, ObjectSet, of_kind
from torchready.scripts.fixes.tracing.state import SEARCH_PATH, LexicalScope, TracingState, implicit_call
from torchready.scripts.fixes.tracing.variables import bind
from torchready.scripts.syntax import DEFINITIONS, all_parameters, bound_names, last_name

# The fields in which `if`, `while`, `for`, `match`, `raise` and `assert` hold their expressions.
_HEADER_FIELDS = ("test", "iter", "subject", "exc", "cause", "msg")


def execute(state: TracingState, body: Sequence[ast.stmt]) -> None:
    for node in body:
        if isinstance(node, ast.Expr):
            state.discarded = node.value
            evaluate(state, node.value)
        elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.Delete)):
            _assignment(state, node)
        elif isinstance(node, ast.AugAssign):
            _augmented_assignment(state, node)
        elif isinstance(node, ast.Import):
            _import(state, node)
        elif isinstance(node, ast.ImportFrom):
            _import_from(state, node)
        elif isinstance(node, DEFINITIONS):
            _definition(state, node)
        elif isinstance(node, (ast.With, ast.AsyncWith)):
            _with(state, node)
        elif isinstance(node, ast.Return):
            state.heap.put(state.scope.owner, RESULT, evaluate(state, node.value) if node.value else [NONE])
            state.is_certain = False
        else:
            _branching(state, node)


def _assignment(state: TracingState, node: ast.Assign | ast.AnnAssign | ast.Delete) -> None:
    if isinstance(node, ast.AnnAssign):
        _look_up_names(state, node.annotation)
        if node.value:
            assign(state, node.target, evaluate(state, node.value))
    elif isinstance(node, ast.Delete):
        for target in node.targets:
            evaluate(state, target)
            assign(state, target, set())
    else:
        values = evaluate(state, node.value)
        for target in node.targets:
            assign(state, target, values)


def _augmented_assignment(state: TracingState, node: ast.AugAssign) -> None:
    old, operand = evaluate(state, node.target), evaluate(state, node.value)
    # A list or a tensor is changed in place.
    state.change((obj for obj in old if obj.kind != "foreign"), node.target)
    for collection in of_kind(old, "container", "set"):
        added = state.iterate(operand, node) if isinstance(node.op, ast.Add) else state.parts(operand)
        state.heap.put(collection, ANY, added)
    assign(state, node.target, old | apply_operator(state, node, old, operand))


def _look_up_names(state: TracingState, root: ast.AST | None) -> None:
    """Read the names in an annotation or a pattern, which must exist whatever they stand for."""
    if root is None:
        return
    for node in ast.walk(root):
        if isinstance(node, ast.Name):
            look_up(state, node)


def _import(state: TracingState, node: ast.Import) -> None:
    state.trace.reads.add(SEARCH_PATH)
    for alias in node.names:
        module = alias.name if alias.asname else alias.name.partition(".")[0]
        bind(state, alias.asname or module, {objects.imported(state, state.scope.module, module)})


def _import_from(state: TracingState, node: ast.ImportFrom) -> None:
    trace = state.trace
    trace.reads.add(SEARCH_PATH)
    for alias in node.names:
        name = alias.asname or alias.name
        source = objects.imported(state, state.scope.module, node.module or "", node.level)
        # Only a later use of the name depends on its value, so what the look-up reads is kept apart.
        reads, uses = set(trace.reads), set(trace.uses)
        values = set() if alias.name == "*" else state.attribute({source}, alias.name, node)
        origins = trace.reads - reads
        trace.reads, trace.uses = reads, uses
        bind(state, name, values)
        if state.function is None:
            slot = HeapObject("module", state.scope.module), name
            state.import_origins.setdefault(slot, set()).update(origins)
        else:
            trace.reads |= origins
            state.note_use(values)


def _definition(state: TracingState, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
    if isinstance(node, ast.ClassDef):
        values = {_define_class(state, node)}
    else:
        values = {define_function(state, node)}
        _look_up_names(state, node.returns)
        for parameter in all_parameters(node):
            _look_up_names(state, parameter.annotation)
    for decorator in reversed(node.decorator_list):
        values |= _decorate(state, decorator, values)
    bind(state, node.name, values)


def _decorate(state: TracingState, decorator: ast.expr, decorated: ObjectSet) -> ObjectSet:
    """Return what a decorator may put in a definition's place."""
    if last_name(decorator) in ("setter", "getter", "deleter"):
        return set()
    callees = look_up(state, decorator.func if isinstance(decorator, ast.Call) else decorator)
    if callees and all(obj.kind == "foreign" and known.DECORATORS.fullmatch(obj.key) for obj in callees):
        if isinstance(decorator, ast.Call):
            evaluate_arguments(state, decorator)
        return set()
    return objects.call_objects(state, look_up(state, decorator), implicit_call(decorator, set(decorated)))


def _define_class(state: TracingState, node: ast.ClassDef) -> HeapObject:
    cls, outer = HeapObject("class", node), state.scope
    state.defined_in[node] = outer
    for base in node.bases:
        state.heap.put(cls, BASES, look_up(state, base.value if isinstance(base, ast.Subscript) else base))
    for keyword in node.keywords:
        state.run_callbacks(look_up(state, keyword.value), node)
    state.scope = LexicalScope(cls, bound_names(node.body), outer.module, outer)
    execute(state, node.body)
    state.scope = outer
    for ancestor in objects.ancestors(state, cls):
        if hooks := state.heap.get(ancestor, "__init_subclass__"):
            objects.call_objects(state, hooks, implicit_call(node, {cls}))
    return cls


def _with(state: TracingState, node: ast.With | ast.AsyncWith) -> None:
    for item in node.items:
        managers = evaluate(state, item.context_expr)
        values = set(managers)
        for manager in managers:
            if manager.kind == "instance":
                values |= state.call_special(manager, ["__enter__", "__exit__"], implicit_call(node, unpacked=[SCALAR]))
            elif manager.kind == "iterator" and not manager.maker:
                # A generator under `@contextmanager`.
                values |= state.parts([manager])
        if item.optional_vars:
            assign(state, item.optional_vars, values)
    execute(state, node.body)


def _branching(state: TracingState, node: ast.stmt) -> None:
    """Trace any other statement: its expressions, and then each of its blocks as one that may be skipped."""
    subject: ObjectSet = set()
    for field in _HEADER_FIELDS:
        if expression := getattr(node, field, None):
            subject = evaluate(state, expression)
    assigned, was_certain = state.assigned, state.is_certain
    for header, body in _blocks(node):
        state.assigned, state.is_certain = set(assigned), False
        _bind_header(state, header, subject)
        execute(state, body)
    may_return = state.function is not None and any(isinstance(inner, ast.Return) for inner in ast.walk(node))
    state.assigned, state.is_certain = assigned, was_certain and not may_return


def _blocks(node: ast.stmt) -> list[tuple[ast.AST | None, list[ast.stmt]]]:
    """Return each block of a statement, with the node that may bind names for it."""
    clauses = [*getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    blocks = [
        (node, getattr(node, "body", [])),
        (None, getattr(node, "orelse", [])),
        *((clause, clause.body) for clause in clauses),
        (None, getattr(node, "finalbody", [])),
    ]
    return [(header, body) for header, body in blocks if body]


def _bind_header(state: TracingState, header: ast.AST | None, subject: ObjectSet) -> None:
    if isinstance(header, (ast.For, ast.AsyncFor)):
        assign(state, header.target, state.iterate(subject, header.iter))
    elif isinstance(header, ast.ExceptHandler):
        _look_up_names(state, header.type)
        if header.name:
            bind(state, header.name, {SCALAR})
    elif isinstance(header, ast.match_case):
        for name in bound_names([header.pattern]):
            bind(state, name, subject | state.parts(subject))
        _look_up_names(state, header.pattern)
        if header.guard:
            evaluate(state, header.guard)
