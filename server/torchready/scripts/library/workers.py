"""What every way of starting workers shares: the start method, and following the work into the worker."""

import ast
from collections.abc import Callable, Iterable

from torchready.scripts.events import Workers, WorkerStart, WorkerTransfer
from torchready.scripts.interpreter.pickling import pickled_contents
from torchready.scripts.interpreter.run import AbstractRun, WorkerState
from torchready.scripts.interpreter.values import (
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    Instance,
    LoaderValue,
    UnknownValue,
    string_of,
)
from torchready.scripts.library import cuda

START_METHOD = "<start method>"
CONTEXT = "multiprocessing.get_context"


def describe_workers(
    run: AbstractRun, api: str, context: AbstractValue | None, loader: LoaderValue | None = None
) -> Workers:
    """Work out how workers will start. `context` is a context, a method's name, or None for the process's method."""
    chosen = context
    if isinstance(context, Instance) and context.maker == CONTEXT:
        chosen = context.attributes.get(START_METHOD)
    if chosen is None:
        chosen = run.process.get(START_METHOD)
    if run.context.os == "windows" and string_of(chosen) in (None, "spawn"):
        return Workers(api, "spawn", is_method_chosen=False, loader=loader)
    if chosen is not None:
        return Workers(api, string_of(chosen), is_method_chosen=True, loader=loader)
    if run.statement is None:
        # The program that calls this function may have chosen any method.
        return Workers(api, None, is_method_chosen=True, loader=loader)
    return Workers(api, run.context.start_method, is_method_chosen=False, loader=loader)


def note_start(run: AbstractRun, node: ast.expr, workers: Workers) -> None:
    if run.worker is None and run.is_recording_at(run.entry or node):
        run.analysis.starts.append(WorkerStart(run.site(node), workers))


def note_transfer(
    run: AbstractRun,
    node: ast.expr,
    workers: Workers,
    sent: Iterable[AbstractValue | None],
    work: Callable[[], AbstractValue | None],
    *,
    is_queued: bool = False,
    parent_cuda: ast.expr | None = None,
) -> None:
    """Record that values are sent to workers, and follow `work`, which returns what a worker sends back."""
    if not run.is_recording:
        return
    site = run.site(node)
    if workers.loader:
        site = site._replace(script_node=workers.loader.script_node)
    if not run.source.owns(site.script_node):
        return
    contents = pickled_contents(sent)
    worker = WorkerState(run.reachability)
    returned_gpu: ast.expr | None = None

    def run_in_worker() -> None:
        nonlocal returned_gpu
        if workers.import_again:
            # Such a worker has the value from above the guard, not the one set under it.
            for name in run.set_under_guard & run.analysis.importable:
                run.store(run.globals, name, UNKNOWN)
        returned_gpu = pickled_contents([work()]).gpu

    outer = run.worker, run.is_guarded, run.is_caught, run.last_script_call
    run.worker, run.is_guarded, run.is_caught, run.last_script_call = worker, True, False, site.script_node
    run.run_and_undo(run_in_worker, run.reachability)
    run.worker, run.is_guarded, run.is_caught, run.last_script_call = outer
    transfer = WorkerTransfer(
        site,
        workers,
        is_queued=is_queued,
        contents=contents,
        returned_gpu=returned_gpu,
        parent_cuda=parent_cuda,
        worker_cuda=worker.cuda,
        globals_read=_inherited_globals(worker),
    )
    run.analysis.transfers.append(transfer)


def _inherited_globals(worker: WorkerState) -> tuple[ast.Name, ...]:
    """Return the globals that a worker reads and surely does not set itself."""
    if worker.skipped_code:
        return ()
    return tuple(node for name, node in worker.globals_read.items() if name not in worker.globals_set)


def run_initialiser(run: AbstractRun, initialiser: AbstractValue | None, call: AbstractCall) -> None:
    """Run what a worker runs first, which is where it usually sets its globals."""
    if isinstance(initialiser, UnknownValue) and run.worker is not None:
        run.worker.skipped_code = True
    elif initialiser is not None:
        run.invoke(initialiser, call)


def cuda_before_start(run: AbstractRun) -> ast.expr | None:
    """Return what has initialised CUDA in the process that is about to start workers."""
    return cuda.initialised_at(run) if run.worker is None else run.worker.cuda
