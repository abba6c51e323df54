"""The `unreadable-file` findings of scripts and notebooks: what could not be examined, and why."""

import re
import sys
from collections.abc import Iterator

from torchready.formats.notebook import notebook_fault
from torchready.model.encoding import refused_by_python
from torchready.model.finding import Finding
from torchready.model.paths import name_of
from torchready.model.text import Document, LineMap, Span
from torchready.rules.unreadable_file import NAME, refused
from torchready.scripts.events import ScriptAnalysis
from torchready.scripts.rules.messages import script_finding
from torchready.scripts.source import SyntaxFault, syntax_fault


def partly_checked(analysis: ScriptAnalysis) -> Iterator[Finding]:
    """Report the first place where the analysis met one of its limits."""
    if not analysis.limits:
        return
    (node, clause), source = analysis.limits[0], analysis.source
    span = source.headline(node) if node and source.owns(node) else Span(source.documents[0].path, 0, 0)
    kind = "notebook" if source.is_notebook else "script"
    fact = f"This {kind} was checked only in part: {clause}."
    yield script_finding(
        NAME, "info", fact, 'To be sure, run it once with `multiprocessing.set_start_method("spawn")`.', span
    )


def unparsed_script(document: Document) -> Finding:
    fault = syntax_fault(document.text)
    fact = f"{name_of(document.path)} was not checked: {_cause(fault)}."
    return script_finding(NAME, "info", fact, _advice(fault), _line_span(document, fault.line))


def unparsed_cell(path: str, cell: Document, count: int) -> Finding:
    """Report `cell`, the first of `count` that do not parse."""
    fault = syntax_fault(cell.text, is_cell=True)
    fact = f"This cell of {name_of(path)} was not checked: {_cause(fault)}."
    others = count - 1
    if others == 1:
        fact += " Nor was 1 other cell."
    elif others:
        fact += f" Nor were {others} other cells."
    return script_finding(NAME, "info", fact, _advice(fault), _line_span(cell, fault.line))


def broken_notebook(document: Document) -> Finding:
    offset, reason = notebook_fault(document)
    matters = re.search("torch", document.text, re.IGNORECASE) is not None
    return refused(Span(document.path, offset, offset), name_of(document.path), reason, matters=matters)


def refused_source(document: Document) -> Iterator[Finding]:
    """Report a file that Python itself would not decode."""
    # For a file that installs packages, its route reports this already.
    is_manifest = name_of(document.path) == "setup.py" or "# /// script" in document.text
    if not is_manifest and (flaw := refused_by_python(document)):
        fact = f"Python refuses to run {name_of(document.path)}: {flaw.reason}."
        yield script_finding(NAME, "warning", fact, flaw.advice, _line_span(document, flaw.line + 1))


def _cause(fault: SyntaxFault) -> str:
    if fault.line is None:
        return f"it cannot be parsed ({fault.message})"
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"Python {python}, which runs torchready, cannot parse line {fault.line} ({fault.message})"


def _advice(fault: SyntaxFault) -> str:
    if fault.line is None:
        return "Correct the file. If it does not matter, add it to the `exclude` setting."
    return "Correct the line. If it uses the syntax of a newer Python, run torchready with the project's Python."


def _line_span(document: Document, line: int | None) -> Span:
    lines = LineMap(document.text)
    index = min((line or 1) - 1, lines.position(len(document.text))[0])
    return Span(document.path, lines.start(index), lines.start(index) + len(lines.line(index)))
