"""Fixes for script findings, best first. Each is applied in memory and checked before it is offered."""

from collections.abc import Iterator, Sequence

from torchready.model.finding import Finding, Fix
from torchready.model.text import Document
from torchready.scripts.context import ScriptContext
from torchready.scripts.fixes.distributed import gloo_fixes, libuv_fixes
from torchready.scripts.fixes.guard import guard_fixes, why_no_guard
from torchready.scripts.fixes.import_order import torch_first_fixes
from torchready.scripts.fixes.no_workers import no_workers_fixes
from torchready.scripts.fixes.trial import Trial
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

_PROPOSERS = {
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
    finding: Finding, document: Document, target: ScriptContext, modules: ProjectModules | None = None
) -> tuple[Fix, ...]:
    """Fixes of different findings may both add an import, so apply one, check again, and then ask for the next."""
    return tuple(_checked(finding, parse_script(document), target, modules))


def cell_fixes(
    finding: Finding, cells: Sequence[Document], target: ScriptContext, modules: ProjectModules | None = None
) -> tuple[Fix, ...]:
    """A fix may edit other cells than the finding's."""
    return tuple(_checked(finding, parse_cells(cells, skip_broken=True), target, modules))


def with_safe_advice(
    finding: Finding, document: Document, target: ScriptContext, modules: ProjectModules | None
) -> Finding:
    """A missing guard's finding must not advise the guard where that would change what the script does."""
    source = parse_script(document) if finding.rule == missing_main_guard.NAME and finding.fails else None
    if source is None:
        return finding
    refusal = why_no_guard(analyse(source, target, modules))
    if refusal is None:
        return finding
    return finding._replace(advice=missing_main_guard.advice_by_hand(str(refusal), refusal.remedy))


def _checked(
    finding: Finding, source: ScriptSource | None, target: ScriptContext, modules: ProjectModules | None
) -> Iterator[Fix]:
    if source is None or finding.rule not in _PROPOSERS:
        return
    trial = Trial(finding, source, target, modules)
    if not trial.is_current:
        return
    try:
        yield from (fix for fix in _PROPOSERS[finding.rule](trial) if trial.passes(fix.edits))
    except (RecursionError, ValueError):
        # Code that `ast.dump` cannot print, for its depth or a huge number, cannot be compared and gets no edit.
        return
