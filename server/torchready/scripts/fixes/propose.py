"""The fixes that edit a script, best first. Each is applied in memory and checked before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from torchready.model.finding import Finding, Fix
from torchready.model.text import Document
from torchready.scripts.context import ScriptContext
from torchready.scripts.fixes.distributed import gloo_fixes, libuv_fixes
from torchready.scripts.fixes.guard import guard_fixes, why_no_guard
from torchready.scripts.fixes.import_order import torch_first_fixes
from torchready.scripts.fixes.no_workers import no_workers_fixes
from torchready.scripts.fixes.trial import FixTrial
from torchready.scripts.interpreter.analysis import analyse
from torchready.scripts.modules import ProjectModules
from torchready.scripts.rules import (
    cuda_after_fork,
    cuda_ipc_windows,
    import_order_dll,
    libuv_on_windows,
    missing_main_guard,
    nccl_on_windows,
    unpicklable_worker,
    worker_class_not_importable,
)
from torchready.scripts.source import ScriptSource, parse_cells, parse_script

_PROPOSERS: dict[str, Callable[[FixTrial], Iterator[Fix]]] = {
    missing_main_guard.NAME: guard_fixes,
    cuda_ipc_windows.NAME: no_workers_fixes,
    cuda_after_fork.NAME: no_workers_fixes,
    unpicklable_worker.NAME: no_workers_fixes,
    worker_class_not_importable.NAME: no_workers_fixes,
    nccl_on_windows.NAME: gloo_fixes,
    libuv_on_windows.NAME: libuv_fixes,
    import_order_dll.NAME: torch_first_fixes,
}


def script_fixes(
    finding: Finding, document: Document, context: ScriptContext, modules: ProjectModules | None = None
) -> tuple[Fix, ...]:
    """Return a finding's fixes. Those of two findings may add the same import, so check again after applying one."""
    if finding.rule not in _PROPOSERS:
        return ()
    return _passing_fixes(finding, parse_script(document), context, modules)


def cell_fixes(
    finding: Finding, cells: Sequence[Document], context: ScriptContext, modules: ProjectModules | None = None
) -> tuple[Fix, ...]:
    """Return the fixes for a finding in a notebook. They may edit other cells than the finding's."""
    if finding.rule not in _PROPOSERS:
        return ()
    return _passing_fixes(finding, parse_cells(cells, skip_broken=True), context, modules)


def with_safe_advice(
    finding: Finding, document: Document, context: ScriptContext, modules: ProjectModules | None
) -> Finding:
    """Replace the advice to add a guard, where that alone would change what the script does."""
    source = parse_script(document) if missing_main_guard.is_failing_guard(finding) else None
    if source is None:
        return finding
    refusal = why_no_guard(analyse(source, context, modules))
    if refusal is None:
        return finding
    return finding._replace(advice=missing_main_guard.advice_by_hand(str(refusal), refusal.remedy))


def _passing_fixes(
    finding: Finding, source: ScriptSource | None, context: ScriptContext, modules: ProjectModules | None
) -> tuple[Fix, ...]:
    if source is None:
        return ()
    trial = FixTrial(finding, source, context, modules)
    if not trial.is_current:
        return ()
    fixes = []
    # Code that `ast.dump` cannot print, for its depth or a huge number, cannot be compared and gets no edit.
    with suppress(RecursionError, ValueError):
        for fix in _PROPOSERS[finding.rule](trial):
            if trial.passes(fix.edits):
                fixes.append(fix)
    return tuple(fixes)
