"""Execute the statements that steer a run. With the layers below it, this is the whole interpreter."""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Reach
from torchready.scripts.interpreter.bindings import Bindings
from torchready.scripts.interpreter.joining import join
from torchready.scripts.interpreter.run import Flow
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    IN_MAIN,
    NONE,
    UNKNOWN,
    Instance,
    Items,
    Loader,
    Ref,
    Value,
    truth,
)
from torchready.scripts.library import platforms
from torchready.scripts.modules import ProjectModules
from torchready.scripts.source import ScriptSource
from torchready.scripts.syntax import bound_names, last_name

_MOST_UNROLLED = 8
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
_CATCHING_MANAGERS = ("suppress", "raises", "assertRaises")
_BROAD_ERRORS = ("Exception", "BaseException", "RuntimeError", "NameError", "ValueError", "OSError", "")


class Interpreter(Bindings):
    def __init__(self, source: ScriptSource, target: ScriptContext, modules: ProjectModules | None) -> None:
        super().__init__(source, target, modules)
        self._is_unrolling = False
        steering: dict[type, Callable[[Any], object]] = {
            ast.Expr: self._expression,
            ast.If: self._if,
            ast.While: self._while,
            ast.Try: self._try,
            ast.Match: self._match,
            ast.Assert: self._assert,
            ast.Return: self._return,
            ast.Raise: lambda _: self._leave(Flow.RAISE),
            **dict.fromkeys((ast.Break, ast.Continue), lambda _: self._leave(Flow.LEAVE_LOOP)),
            **dict.fromkeys((ast.For, ast.AsyncFor), self._for),
            **dict.fromkeys((ast.With, ast.AsyncWith), self._with),
            getattr(ast, "TryStar", ast.Try): self._try,
        }
        self.executors |= steering

    def execute(self, body: Sequence[ast.stmt]) -> None:
        executors = self.executors
        for statement in body:
            if self.flow is not Flow.NEXT:
                return
            if executor := executors.get(type(statement)):
                executor(statement)

    def _expression(self, node: ast.Expr) -> None:
        self.discarded = node.value
        self.evaluate(node.value)

    def _if(self, node: ast.If) -> None:
        condition = self.evaluate(node.test)
        known = truth(condition)
        if condition.flags & IN_MAIN:
            self._guard(node, condition)
        elif known is not None and not condition.flags & BY_DEFAULT:
            self.execute(node.body if known else node.orelse)
        else:
            self._either(node, condition)

    def _either(self, node: ast.If, condition: Value) -> None:
        reaches = self.reaches(node.test, condition)
        self.branch(reaches, lambda: self.execute(node.body), lambda: self.execute(node.orelse))

    def _guard(self, node: ast.If, condition: Value) -> None:
        self.analysis.is_program = True
        ours, workers = (node.orelse, node.body) if truth(condition) is False else (node.body, node.orelse)
        outer = self.guarded
        if not outer and not self.scope.in_function:
            self.analysis.importable |= bound_names(workers)
        self.guarded = True
        self.execute(ours)
        workers_leave = bool(workers) and isinstance(workers[-1], (ast.Return, ast.Raise))
        self.guarded = outer or workers_leave
        if self.flow is Flow.RAISE and not self.scope.in_function:
            # `sys.exit(main())` ends the main process, but a worker goes on to define what follows.
            self.flow, self.reach = Flow.NEXT, Reach.DOUBTFUL

    def _for(self, node: ast.For | ast.AsyncFor) -> None:
        iterable = self.evaluate(node.iter)
        written = iterable.items if isinstance(iterable, Items) and iterable.exact else []
        objects = [item for item in written if isinstance(item, (Instance, Loader))]
        if self._is_unrolling or not 1 < len(objects) <= _MOST_UNROLLED:
            self.assign(node.target, self.iterate(iterable, node.iter))
            self._loop(node)
            return
        # The body may move or start each of these, so a sample would not do.
        self._is_unrolling = True
        for item in objects:
            self.assign(node.target, item)
            self._loop(node)
        self._is_unrolling = False

    def _while(self, node: ast.While) -> None:
        self.evaluate(node.test)
        self._loop(node)

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> None:
        """Follow one round. The loop may also run none, so no way out of it ends the code that follows."""
        outer_reach = self.reach
        self.execute(node.body)
        self.flow = Flow.NEXT
        self.reach = max(outer_reach, min(self.reach, Reach.POSSIBLE))
        if node.orelse:
            self.branch((Reach.POSSIBLE, Reach.POSSIBLE), lambda: self.execute(node.orelse), lambda: None)

    def _with(self, node: ast.With | ast.AsyncWith) -> None:
        outer = self.caught
        for item in node.items:
            manager = self.evaluate(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, manager)
            self.caught = self.caught or last_name(item.context_expr).startswith(_CATCHING_MANAGERS)
        self.execute(node.body)
        if self.caught and not outer and self.flow is Flow.RAISE:
            self.flow = Flow.NEXT
        self.caught = outer

    def _try(self, node: ast.Try) -> None:
        outer = self.caught
        recovering = [handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise)]
        kinds = {name for handler in recovering for name in _caught_names(handler)}
        imported = {alias.name for step in node.body if isinstance(step, ast.Import) for alias in step.names}
        # What follows `import triton` in a `try` runs only where there is a triton.
        needs_triton = bool(recovering) and "triton" in imported
        self.caught = outer or needs_triton or not kinds.isdisjoint(_BROAD_ERRORS)
        self.execute(node.body)
        self.caught = outer or needs_triton
        if recovering and self.flow is Flow.RAISE:
            self.flow = Flow.NEXT
        self.execute(node.orelse)
        self.caught = outer
        ending, self.flow = self.flow, Flow.NEXT
        probes = not kinds.isdisjoint(_IMPORT_ERRORS) or bool(imported)
        for handler in node.handlers:
            self._handler(handler, Reach.DOUBTFUL if probes else Reach.OPTIONAL)
        self.execute(node.finalbody)
        if self.flow is Flow.NEXT:
            self.flow = ending

    def _handler(self, handler: ast.ExceptHandler, reach: Reach) -> None:
        """What a handler sets to something else is no longer known, except for a fallback of an import."""

        def handle() -> None:
            if handler.name:
                self.bind(handler.name, UNKNOWN)
            self.execute(handler.body)

        changes, ending = self.aside(handle, reach)
        for (_, key), (store, value) in changes.items() if ending is Flow.NEXT else ():
            usual = store.get(key)
            if usual is not None and value is not None and not isinstance(usual, Ref):
                merged = join(usual, value)
                self.store(store, key, platforms.doubted(merged) if reach == Reach.DOUBTFUL else merged)

    def _match(self, node: ast.Match) -> None:
        subject = self.evaluate(node.subject)
        reach = self.reaches(node.subject, platforms.undecided(subject))[0]
        for case in node.cases:
            for name in bound_names([case.pattern]):
                self.bind(name, UNKNOWN)
            self.branch((reach, Reach.POSSIBLE), partial(self.execute, case.body), lambda: None)

    def _assert(self, node: ast.Assert) -> None:
        condition = self.evaluate(node.test)
        if truth(condition) is False and not condition.flags & BY_DEFAULT:
            self.flow = Flow.RAISE
        self.guarded = self.guarded or bool(condition.flags & IN_MAIN)

    def _return(self, node: ast.Return) -> None:
        value = self.evaluate(node.value) if node.value else NONE
        if self.flow is Flow.NEXT:
            self.frame.results.append((self.reach, value))
            self.flow = Flow.RETURN

    def _leave(self, flow: Flow) -> None:
        self.flow = flow


def _caught_names(handler: ast.ExceptHandler) -> list[str]:
    if handler.type is None:
        return [""]
    return [last_name(kind) for kind in (handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type])]
