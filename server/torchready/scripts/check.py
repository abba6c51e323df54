"""Check a script, or a notebook's code cells."""

from collections.abc import Sequence

from torchready.model.finding import Finding
from torchready.model.text import Document, Span
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Analysis
from torchready.scripts.interpreter.analysis import analyse
from torchready.scripts.modules import ProjectModules
from torchready.scripts.rules import (
    compile_needs_triton,
    cuda_after_fork,
    cuda_ipc_windows,
    import_order_dll,
    libuv_on_windows,
    missing_main_guard,
    nccl_on_windows,
    unexamined_script,
    unpicklable_worker,
    worker_class_not_importable,
)
from torchready.scripts.source import parse_cells, parse_script

SCRIPT_RULES = (
    missing_main_guard,
    cuda_ipc_windows,
    cuda_after_fork,
    unpicklable_worker,
    worker_class_not_importable,
    nccl_on_windows,
    libuv_on_windows,
    compile_needs_triton,
    import_order_dll,
)
_SEVERITIES = ("error", "warning", "info")


def check_script(
    document: Document, target: ScriptContext, modules: ProjectModules | None = None
) -> tuple[Finding, ...] | None:
    """None when the text does not parse. Never raises."""
    source = parse_script(document)
    return None if source is None else judge(analyse(source, target, modules), target)


def check_cells(
    cells: Sequence[Document],
    target: ScriptContext,
    modules: ProjectModules | None = None,
    *,
    skip_broken: bool = False,
) -> tuple[Finding, ...] | None:
    """None when a cell does not parse, unless `skip_broken` says to check the others. Never raises."""
    source = parse_cells(cells, skip_broken=skip_broken)
    return None if source is None else judge(analyse(source, target, modules), target)


def judge(analysis: Analysis, target: ScriptContext) -> tuple[Finding, ...]:
    """In the order of the text. A place that is reached in several ways is reported once, at its worst."""
    found: list[Finding] = [finding for rule in SCRIPT_RULES for finding in rule.check(analysis, target)]
    found += unexamined_script.check(analysis, target)
    worst: dict[tuple[str, Span], Finding] = {}
    for finding in sorted(found, key=lambda finding: _SEVERITIES.index(finding.severity)):
        if finding.span is not None:
            worst.setdefault((finding.rule, finding.span), finding)
    order = {document.path: position for position, document in enumerate(analysis.source.documents)}
    return tuple(worst[key] for key in sorted(worst, key=lambda key: (order[key[1].path], key[1].start, key[0])))
