"""Parsing the Python files that describe an install, and finding a node in their text."""

import ast
import warnings

from torchready.model.encoding import legible
from torchready.model.text import LineMap

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)


def parse_python(text: str) -> ast.Module:
    """Parse source without printing its warnings, or raise one of PARSE_ERRORS."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def offset_of(node: ast.expr | ast.stmt, lines: LineMap) -> int:
    """Return the character offset at which a node starts. Its own column counts bytes of UTF-8."""
    line = node.lineno - 1
    before = legible(lines.line(line)).encode()[: node.col_offset]
    return lines.start(line) + len(before.decode(errors="replace"))
