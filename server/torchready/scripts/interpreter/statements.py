"""Execute the statements that steer a run: conditions, loops, `with`, `try` and `return`."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from torchready.scripts.events import Reachability
from torchready.scripts.interpreter.joining import join
from torchready.scripts.interpreter.run import AbstractRun, ControlFlow
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    BY_PLATFORM,
    IN_MAIN,
    NONE,
    UNKNOWN,
    AbstractValue,
    ImportRef,
    Instance,
    ListValue,
    LoaderValue,
    UnknownValue,
    flagged,
    truth,
    unknown,
)
from torchready.scripts.syntax import bound_names, last_name

_MAX_UNROLLED_ITEMS = 8
_CATCHING_MANAGERS = ("suppress", "raises", "assertRaises")
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
_BROAD_ERRORS = ("Exception", "BaseException", "RuntimeError", "NameError", "ValueError", "OSError")


def _expression(run: AbstractRun, node: ast.Expr) -> None:
    run.discarded = node.value
    run.evaluate(node.value)


def _if(run: AbstractRun, node: ast.If) -> None:
    condition = run.evaluate(node.test)
    known = truth(condition)
    if condition.flags & IN_MAIN:
        _main_guard(run, node, condition)
    elif known is not None and not condition.flags & BY_DEFAULT:
        run.execute(node.body if known else node.orelse)
    else:
        _both_ways(run, node, condition)


def _both_ways(run: AbstractRun, node: ast.If, condition: AbstractValue) -> None:
    reachabilities = run.reachabilities(node.test, condition)
    run.branch(reachabilities, lambda: run.execute(node.body), lambda: run.execute(node.orelse))


def _main_guard(run: AbstractRun, node: ast.If, condition: AbstractValue) -> None:
    """Execute an `if` that the main process and a worker take differently."""
    run.analysis.is_program = True
    in_main, in_workers = node.body, node.orelse
    if truth(condition) is False:
        in_main, in_workers = in_workers, in_main
    was_guarded = run.is_guarded
    if not was_guarded and not run.scope.in_function:
        run.analysis.importable |= bound_names(in_workers)
    run.is_guarded = True
    run.execute(in_main)
    workers_leave = bool(in_workers) and isinstance(in_workers[-1], (ast.Return, ast.Raise))
    run.is_guarded = was_guarded or workers_leave
    if run.flow is ControlFlow.RAISE and not run.scope.in_function:
        # `sys.exit(main())` ends the main process, but a worker goes on to define what follows.
        run.flow, run.reachability = ControlFlow.NEXT, Reachability.DOUBTFUL


def _for(run: AbstractRun, node: ast.For | ast.AsyncFor) -> None:
    iterable = run.evaluate(node.iter)
    items = iterable.items if isinstance(iterable, ListValue) and iterable.exact else []
    objects = [item for item in items if isinstance(item, (Instance, LoaderValue))]
    if run.is_unrolling or not 1 < len(objects) <= _MAX_UNROLLED_ITEMS:
        run.assign(node.target, run.iterate(iterable, node.iter))
        _one_round(run, node)
        return
    # The body may move or start each of these, so a sample would not do.
    run.is_unrolling = True
    for item in objects:
        run.assign(node.target, item)
        _one_round(run, node)
    run.is_unrolling = False


def _while(run: AbstractRun, node: ast.While) -> None:
    run.evaluate(node.test)
    _one_round(run, node)


def _one_round(run: AbstractRun, node: ast.For | ast.AsyncFor | ast.While) -> None:
    """Follow a loop's body once. The loop may also run no round, so no way out of it ends the code that follows."""
    outer = run.reachability
    run.execute(node.body)
    run.flow = ControlFlow.NEXT
    run.reachability = max(outer, min(run.reachability, Reachability.POSSIBLE))
    if node.orelse:
        run.branch((Reachability.POSSIBLE, Reachability.POSSIBLE), lambda: run.execute(node.orelse), lambda: None)


def _with(run: AbstractRun, node: ast.With | ast.AsyncWith) -> None:
    was_caught = run.is_caught
    for item in node.items:
        manager = run.evaluate(item.context_expr)
        if item.optional_vars:
            run.assign(item.optional_vars, manager)
        if last_name(item.context_expr).startswith(_CATCHING_MANAGERS):
            run.is_caught = True
    run.execute(node.body)
    if run.is_caught and not was_caught and run.flow is ControlFlow.RAISE:
        run.flow = ControlFlow.NEXT
    run.is_caught = was_caught


def _try(run: AbstractRun, node: ast.Try) -> None:
    was_caught = run.is_caught
    recovering = [handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise)]
    caught = {name for handler in recovering for name in _caught_names(handler)}
    imported = {alias.name for statement in node.body if isinstance(statement, ast.Import) for alias in statement.names}
    # What follows `import triton` in a `try` runs only where there is a triton.
    needs_triton = bool(recovering) and "triton" in imported

    run.is_caught = was_caught or needs_triton or not caught.isdisjoint(_BROAD_ERRORS)
    run.execute(node.body)
    run.is_caught = was_caught or needs_triton
    if recovering and run.flow is ControlFlow.RAISE:
        run.flow = ControlFlow.NEXT
    run.execute(node.orelse)
    run.is_caught = was_caught

    ending, run.flow = run.flow, ControlFlow.NEXT
    probes_imports = bool(imported) or not caught.isdisjoint(_IMPORT_ERRORS)
    for handler in node.handlers:
        _except(run, handler, Reachability.DOUBTFUL if probes_imports else Reachability.OPTIONAL)
    run.execute(node.finalbody)
    if run.flow is ControlFlow.NEXT:
        run.flow = ending


def _caught_names(handler: ast.ExceptHandler) -> list[str]:
    if handler.type is None:
        return ["BaseException"]
    if isinstance(handler.type, ast.Tuple):
        return [last_name(error) for error in handler.type.elts]
    return [last_name(handler.type)]


def _except(run: AbstractRun, handler: ast.ExceptHandler, reachability: Reachability) -> None:
    """Run a handler, and forget the values that it sets to something else, except those of imports."""

    def handle() -> None:
        if handler.name:
            run.bind(handler.name, UNKNOWN)
        run.execute(handler.body)

    outcome = run.run_and_undo(handle, reachability)
    if outcome.flow is not ControlFlow.NEXT:
        return
    for (_, key), (store, value) in outcome.changes.items():
        usual = store.get(key)
        if usual is None or isinstance(usual, ImportRef):
            continue
        joined = join(usual, value)
        if reachability == Reachability.DOUBTFUL and isinstance(joined, UnknownValue):
            # It depends on what is installed, as `HAS_TRITON` does.
            joined = flagged(joined, BY_PLATFORM)
        run.store(store, key, joined)


def _match(run: AbstractRun, node: ast.Match) -> None:
    subject = run.evaluate(node.subject)
    reachability, _ = run.reachabilities(node.subject, unknown(subject.flags))
    for case in node.cases:
        for name in bound_names([case.pattern]):
            run.bind(name, UNKNOWN)
        run.branch((reachability, Reachability.POSSIBLE), partial(run.execute, case.body), lambda: None)


def _assert(run: AbstractRun, node: ast.Assert) -> None:
    condition = run.evaluate(node.test)
    if truth(condition) is False and not condition.flags & BY_DEFAULT:
        run.flow = ControlFlow.RAISE
    if condition.flags & IN_MAIN:
        run.is_guarded = True


def _return(run: AbstractRun, node: ast.Return) -> None:
    value = run.evaluate(node.value) if node.value else NONE
    if run.flow is ControlFlow.NEXT:
        run.frame.results.append((run.reachability, value))
        run.flow = ControlFlow.RETURN


def _raise(run: AbstractRun, node: ast.Raise) -> None:
    run.flow = ControlFlow.RAISE


def _leave_loop(run: AbstractRun, node: ast.Break | ast.Continue) -> None:
    run.flow = ControlFlow.LEAVE_LOOP


EXECUTORS: dict[type, Callable[[AbstractRun, Any], None]] = {
    ast.Expr: _expression,
    ast.If: _if,
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    # Python 3.10 has no `except*`.
    getattr(ast, "TryStar", ast.Try): _try,
    ast.Match: _match,
    ast.Assert: _assert,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Break: _leave_loop,
    ast.Continue: _leave_loop,
}
