"""The fix that silences one rule on one line."""

import re

from torchready.model.finding import Finding, Fix
from torchready.model.paths import suffix_of
from torchready.model.text import Document, Edit, Span
from torchready.project.settings import is_silenced, rest_of_line


def silencing(finding: Finding, document: Document) -> Fix | None:
    """None where the line cannot hold a comment."""
    if finding.span is None or finding.topic == "file" or suffix_of(document.path) in ("ipynb", "lock"):
        return None
    start = finding.span.start
    line_start = document.text.rfind("\n", 0, start) + 1
    line, rule = rest_of_line(document.text, start), finding.rule
    if listed := re.search(r"torchready:\s*ignore\[[^\]]*", line):
        edit = Edit(Span(document.path, start + listed.end(), start + listed.end()), f", {rule}")
    elif "`" in line and document.path.lower().endswith((".md", ".rst")):
        return None
    elif _needs_a_line_above(document.path, document.text[line_start:start], line):
        above = _start_of_statement(document.text, line_start)
        mark = "rem" if document.path.lower().endswith((".bat", ".cmd")) else "#"
        edit = Edit(Span(document.path, above, above), f"{mark} torchready: ignore[{rule}]{document.newline}")
    else:
        end = start + len(line.rstrip())
        edit = Edit(Span(document.path, end, end), f"  # torchready: ignore[{rule}]")
    text = document.text[: edit.span.start] + edit.text + document.text[edit.span.end :]
    moved = start + (len(edit.text) if edit.span.start <= start else 0)
    return Fix(f"Ignore {rule} on this line", (edit,)) if is_silenced(rule, text, moved) else None


def _needs_a_line_above(path: str, before: str, rest: str) -> bool:
    """No comment can end a line of a batch file, a Dockerfile's FROM or JSON form, or one that is left open."""
    code = re.sub(r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'|#.*""", "", before + rest.rstrip())
    is_open = re.search(r"""["']|\\$""", code) or re.match(r"(?i)\s*(?:FROM |RUN\s+\[)", before)
    return path.lower().endswith((".bat", ".cmd")) or bool(is_open)


def _start_of_statement(text: str, line_start: int) -> int:
    while text[:line_start].rstrip("\r\n").endswith(("^", "\\")):
        line_start = text.rfind("\n", 0, line_start - 1) + 1
    return line_start
