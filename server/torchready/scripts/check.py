"""Run the script rules on a script, or on a notebook's code cells."""

from collections.abc import Sequence

from torchready.model.finding import Finding
from torchready.model.text import Document, Span
from torchready.rules.registry import Stage, rules_in
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import ScriptAnalysis
from torchready.scripts.interpreter.analysis import analyse
from torchready.scripts.modules import ProjectModules
from torchready.scripts.rules import unexamined_script
from torchready.scripts.source import ScriptSource, parse_cells, parse_script

_WORST_FIRST = ("error", "warning", "info")


def check_script(
    document: Document, context: ScriptContext, modules: ProjectModules | None = None
) -> tuple[Finding, ...] | None:
    """Return a script's findings, or None if it does not parse. This never raises."""
    source = parse_script(document)
    return None if source is None else _check_source(source, context, modules)


def check_cells(
    cells: Sequence[Document],
    context: ScriptContext,
    modules: ProjectModules | None = None,
    *,
    skip_broken: bool = False,
) -> tuple[Finding, ...] | None:
    """Return a notebook's findings, or None if a cell does not parse and `skip_broken` is not set."""
    source = parse_cells(cells, skip_broken=skip_broken)
    return None if source is None else _check_source(source, context, modules)


def _check_source(source: ScriptSource, context: ScriptContext, modules: ProjectModules | None) -> tuple[Finding, ...]:
    analysis = analyse(source, context, modules)
    findings = run_rules(analysis, context)
    # A function refers to the variables that hold it. Without that cycle the tree is freed at once, which is quicker.
    analysis.globals.clear()
    return findings


def run_rules(analysis: ScriptAnalysis, context: ScriptContext) -> tuple[Finding, ...]:
    """Return the findings in the order of the text. A place that is reached in several ways gets only its worst."""
    findings: list[Finding] = []
    for rule in rules_in(Stage.SCRIPT):
        findings += rule.module.check(analysis, context)
    findings += unexamined_script.partly_checked(analysis)
    findings.sort(key=lambda finding: _WORST_FIRST.index(finding.severity))

    document_order = {document.path: position for position, document in enumerate(analysis.source.documents)}
    worst: dict[tuple[str, Span], Finding] = {}
    for finding in findings:
        if finding.span is not None:
            worst.setdefault((finding.rule, finding.span), finding)

    def position(key: tuple[str, Span]) -> tuple[int, int, str]:
        rule, span = key
        return document_order[span.path], span.start, rule

    return tuple(worst[key] for key in sorted(worst, key=position))
