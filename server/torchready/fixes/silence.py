"""The fix that silences one rule on one line."""

import re

from torchready.model.finding import Finding, Fix
from torchready.model.paths import suffix_of
from torchready.model.text import Document, Edit, Span, apply_edits
from torchready.project.settings import is_silenced, rest_of_line

_OPEN_IGNORE_LIST = re.compile(r"torchready:\s*ignore\[[^\]]*")
_ESCAPE_STRING_OR_COMMENT = re.compile(r"""\\.|"(?:\\.|[^"\\])*"|'[^']*'|#.*""")
_QUOTE_OR_CONTINUATION = re.compile(r"""["']|\\$""")
_DOCKER_LINE_WITHOUT_COMMENTS = re.compile(r"(?i)\s*(?:FROM |RUN\s+\[)")


def silencing(finding: Finding, document: Document) -> Fix | None:
    """Return the fix that adds an ignore comment, or None where the line cannot hold one."""
    if finding.span is None or finding.topic == "file" or suffix_of(document.path) in ("ipynb", "lock"):
        return None
    offset = finding.span.start
    edit = _comment_edit(document, offset, finding.rule)
    if edit is None:
        return None
    if edit.span.start <= offset:
        offset += len(edit.text)
    if not is_silenced(finding.rule, apply_edits(document.text, [edit]), offset):
        return None
    return Fix(f"Ignore {finding.rule} on this line", (edit,))


def _comment_edit(document: Document, offset: int, rule: str) -> Edit | None:
    def insertion(position: int, text: str) -> Edit:
        return Edit(Span(document.path, position, position), text)

    rest = rest_of_line(document.text, offset)
    if ignore_list := _OPEN_IGNORE_LIST.search(rest):
        return insertion(offset + ignore_list.end(), f", {rule}")
    if "`" in rest and document.path.lower().endswith((".md", ".rst")):
        # The command stands in running text.
        return None
    comment = f"torchready: ignore[{rule}]"
    line_start = document.text.rfind("\n", 0, offset) + 1
    if document.path.lower().endswith((".bat", ".cmd")):
        return insertion(_start_of_statement(document.text, line_start), f"rem {comment}{document.newline}")
    if not _can_end_in_comment(document.text[line_start:offset], rest):
        return insertion(_start_of_statement(document.text, line_start), f"# {comment}{document.newline}")
    return insertion(offset + len(rest.rstrip()), f"  # {comment}")


def _can_end_in_comment(lead: str, rest: str) -> bool:
    """Tell whether a comment may follow. It may not after a Dockerfile's FROM or JSON form, or a line left open."""
    code = _ESCAPE_STRING_OR_COMMENT.sub("", lead + rest.rstrip())
    return not _QUOTE_OR_CONTINUATION.search(code) and not _DOCKER_LINE_WITHOUT_COMMENTS.match(lead)


def _start_of_statement(text: str, line_start: int) -> int:
    """Go up from the start of a line to the first of the lines that it continues."""
    while text[:line_start].rstrip("\r\n").endswith(("^", "\\")):
        line_start = text.rfind("\n", 0, line_start - 1) + 1
    return line_start
