"""What every way of starting workers shares: the start method, and following the work into the worker."""

import ast
from collections.abc import Callable, Iterable

from torchready.scripts.events import Handover, Start, Workers
from torchready.scripts.interpreter.pickling import inspect
from torchready.scripts.interpreter.run import Run, WorkerRun
from torchready.scripts.interpreter.values import UNKNOWN, Call, Instance, Loader, Unknown, Value, string_of
from torchready.scripts.library import cuda

START_METHOD = "<start method>"
CONTEXT = "multiprocessing.get_context"


def describe(run: Run, what: str, context: Value | None, loader: Loader | None = None) -> Workers:
    """`context` is a context, a method's name, or None for the process's own method."""
    if isinstance(context, Instance) and context.maker == CONTEXT:
        context = context.attributes.get(START_METHOD)
    context = context or run.process.get(START_METHOD)
    if run.target.os == "windows" and string_of(context) in (None, "spawn"):
        return Workers(what, "spawn", False, loader)
    if context is not None:
        return Workers(what, string_of(context), True, loader)
    if run.statement is None:
        # The program that calls this function may have chosen any method.
        return Workers(what, None, True, loader)
    return Workers(what, run.target.start_method, False, loader)


def note_start(run: Run, node: ast.expr, workers: Workers) -> None:
    if run.worker is None and run.records_own(run.entry or node):
        run.analysis.starts.append(Start(run.site(node), workers))


def hand_over(
    run: Run,
    node: ast.expr,
    workers: Workers,
    sent: Iterable[Value | None],
    work: Callable[[], Value | None],
    *,
    queued: bool = False,
    parent_cuda: ast.expr | None = None,
) -> None:
    """Follow `work`, which gives what the worker sends back."""
    if not run.records:
        return
    site, cargo = run.site(node), inspect(sent)
    site = site._replace(mark=workers.loader.mark) if workers.loader else site
    if not run.source.owns(site.mark):
        return
    outer, worker = (run.worker, run.guarded, run.caught, run.departure), WorkerRun(run.reach)
    returned: list[ast.expr | None] = []

    def in_worker() -> None:
        # A worker that imports the file has the value from above the guard, not the one set under it.
        for name in run.set_under_guard & run.analysis.importable if workers.import_again else ():
            run.store(run.globals, name, UNKNOWN)
        returned.append(inspect([work()]).gpu)

    run.worker, run.guarded, run.caught, run.departure = worker, True, False, site.mark
    run.aside(in_worker, run.reach)
    run.worker, run.guarded, run.caught, run.departure = outer
    unset = (name for key, name in worker.globals_read.items() if key not in worker.globals_set)
    read = () if worker.has_gaps else tuple(unset)
    run.analysis.handovers.append(Handover(site, workers, queued, cargo, returned[0], parent_cuda, worker.cuda, read))


def initialise(run: Run, initialiser: Value | None, call: Call) -> None:
    """Run what a worker runs first, which is where it usually sets its globals."""
    if isinstance(initialiser, Unknown) and run.worker is not None:
        run.worker.has_gaps = True
    elif initialiser is not None:
        run.invoke(initialiser, call)


def cuda_before_start(run: Run) -> ast.expr | None:
    """What has initialised CUDA in the process that is about to start workers."""
    return cuda.initialised_at(run) if run.worker is None else run.worker.cuda
