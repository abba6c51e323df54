"""A parsed script, or a notebook's cells parsed as one, with the way from its nodes to spans."""

import ast
import re
import symtable
import sys
import warnings
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from torchready.model.encoding import legible
from torchready.model.paths import name_of
from torchready.model.text import Document, LineMap, Span
from torchready.scripts.magics import is_other_language, mask_magic

Located = ast.expr | ast.stmt | ast.keyword

_STATEMENT_START = re.compile(r"\n[ \t]*(?:(?:def|class|return|import) |(?:if|for|while|with) .*:(?=\n))")
_SETS_VARIABLE = re.compile(r"""environ\[["'](\w+)["']\] *=(?!=)""")
_MAX_SAFE_TOKENS = 8000
_TOKEN = re.compile(r"\w+|\S")
_LINES_PER_MODULE = 10**8
"""Each imported module numbers its lines from a multiple of this, so that a node alone says where it is."""
_LINE_END = re.compile(r"\r\n|\r")


class SyntaxFault(NamedTuple):
    """Why a text does not parse."""

    line: int | None
    message: str


_TOO_DEEP = SyntaxFault(None, "it is nested too deeply")


class ScriptSource:
    """The syntax tree of a script or notebook. Lines are numbered on across cells, so a node says where it is."""

    def __init__(self, *, is_notebook: bool, number: int = 0) -> None:
        self.is_notebook = is_notebook
        self._number = number
        self._imported: dict[int, ScriptSource] = {}
        self.documents: list[Document] = []
        self.body: list[ast.stmt] = []
        self.skipped: list[Document] = []
        """The cells that do not parse."""
        self.lines: list[str] = []
        """The text that was parsed: no line ends, and no IPython magics."""
        self._first_lines: list[int] = []
        self._line_maps: dict[int, LineMap] = {}

    def add(self, document: Document, lines: list[str], body: list[ast.stmt]) -> None:
        self.documents.append(document)
        self._first_lines.append(len(self.lines) + 1)
        self.lines += lines
        self.body += body

    def add_imported(self, module: "ScriptSource") -> None:
        """Make the nodes of an imported module known to `source_of`, `lines_of` and `place`."""
        self._imported[module._number] = module

    def owns(self, node: Located) -> bool:
        """Tell whether a node is this script's, and not an imported module's, which has no span here."""
        return node.lineno < _LINES_PER_MODULE

    def source_of(self, node: Located) -> "ScriptSource":
        return self._imported.get(node.lineno // _LINES_PER_MODULE, self)

    def lines_of(self, node: Located) -> list[str]:
        return self.source_of(node).lines[node.lineno % _LINES_PER_MODULE - 1 : last_line(node) % _LINES_PER_MODULE]

    @cached_property
    def variables_set(self) -> frozenset[str]:
        """The environment variables that the text assigns anywhere."""
        return frozenset(_SETS_VARIABLE.findall("\n".join(self.lines)))

    def document(self, line: int) -> Document:
        return self.documents[self._document_index(line)]

    def point(self, line: int, column: int = 0) -> Span:
        """Return the empty span at a line and column as `ast` counts them: from 1, and in UTF-8 bytes."""
        index = self._document_index(line)
        document = self.documents[index]
        if index not in self._line_maps:
            self._line_maps[index] = LineMap(document.text)
        line_map, row = self._line_maps[index], line - self._first_lines[index]
        characters = len(self.lines[line - 1].encode()[:column].decode(errors="ignore")) if column else 0
        offset = line_map.start(row) + min(characters, len(line_map.line(row)))
        return Span(document.path, offset, offset)

    def span(self, node: Located) -> Span:
        start = self.point(node.lineno, node.col_offset)
        return start._replace(end=self.point(last_line(node), node.end_col_offset or 0).end)

    def headline(self, node: Located) -> Span:
        """Return the node's span, cut at the end of its first line."""
        if last_line(node) == node.lineno:
            return self.span(node)
        line_end = self.point(node.lineno, len(self.lines[node.lineno - 1].rstrip().encode()))
        return self.point(node.lineno, node.col_offset)._replace(end=line_end.end)

    def place(self, node: Located) -> str:
        """Name a node's line for a message: "line 12", "line 3 of code cell 2", or "line 7 of data.py"."""
        if not self.owns(node):
            return f"line {node.lineno % _LINES_PER_MODULE} of {name_of(self.source_of(node).documents[0].path)}"
        index = self._document_index(node.lineno)
        line = f"line {node.lineno - self._first_lines[index] + 1}"
        return f"{line} of code cell {index + 1}" if self.is_notebook else line

    def _document_index(self, line: int) -> int:
        return bisect_right(self._first_lines, line) - 1


def last_line(node: Located) -> int:
    return node.end_lineno or node.lineno


def first_line(statement: ast.stmt) -> int:
    """Return a statement's first line. That of a decorated definition is before the one that `ast` gives it."""
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return decorators[0].lineno if decorators else statement.lineno


def parse_script(document: Document) -> ScriptSource | None:
    return parse_module(document, 0)


def parse_module(document: Document, number: int) -> ScriptSource | None:
    """Parse a text as the module with this number, or return None. The script itself is number 0."""
    text = _LINE_END.sub("\n", legible(document.text))
    parsed = _parse(text)
    if not isinstance(parsed, ast.Module):
        return None
    if number:
        ast.increment_lineno(parsed, number * _LINES_PER_MODULE)
    source = ScriptSource(is_notebook=False, number=number)
    source.add(document, text.split("\n"), parsed.body)
    return source


def parse_with_magics(document: Document) -> ScriptSource | None:
    """Parse a script, or failing that parse it as one cell, since an exported notebook may keep its magics."""
    source = parse_script(document)
    return parse_cells([document]) if source is None else source


def parse_cells(cells: Sequence[Document], *, skip_broken: bool = False) -> ScriptSource | None:
    source = ScriptSource(is_notebook=True)
    for cell in cells:
        lines = _LINE_END.sub("\n", legible(cell.text)).split("\n")
        body = [] if is_other_language(lines) else _parse_cell(lines, len(source.lines))
        if isinstance(body, SyntaxFault):
            if not skip_broken:
                return None
            source.skipped.append(cell)
            body = []
        source.add(cell, lines, body)
    return source


def syntax_fault(text: str, *, is_cell: bool = False) -> SyntaxFault:
    """Return why a text does not parse."""
    text = _LINE_END.sub("\n", legible(text))
    parsed = _parse_cell(text.split("\n"), 0) if is_cell else _parse(text)
    return parsed if isinstance(parsed, SyntaxFault) else _TOO_DEEP


def _parse_cell(lines: list[str], lines_before: int) -> list[ast.stmt] | SyntaxFault:
    """Parse a cell. Only lines that Python refuses are masked, as `%` and `!` also start lines inside brackets."""
    fault = _TOO_DEEP
    # A line is rewritten at most twice.
    for _ in range(2 * len(lines) + 1):
        parsed = _parse("\n" * lines_before + "\n".join(lines))
        if isinstance(parsed, ast.Module):
            return parsed.body
        fault = parsed
        if fault.line is None or not mask_magic(lines, fault.line - lines_before - 1):
            break
    return fault


def _parse(text: str) -> ast.Module | SyntaxFault:
    try:
        with warnings.catch_warnings():
            # Python warns of bad escapes and the like, which are not ours to print.
            warnings.simplefilter("ignore")
            if sys.version_info < (3, 11) and _may_overflow_the_stack(text):
                return _TOO_DEEP
            return ast.parse(text)
    except SyntaxError as error:
        return SyntaxFault(error.lineno, error.msg)
    except ValueError as error:
        return SyntaxFault(None, str(error))
    except (RecursionError, MemoryError):
        return _TOO_DEEP


def _may_overflow_the_stack(text: str) -> bool:
    """Tell whether Python 3.10 would crash building the tree of a very long chain. Its symbol table checks depth."""
    long_pieces = (piece for piece in _STATEMENT_START.split(text) if len(piece) >= _MAX_SAFE_TOKENS)
    if all(len(_TOKEN.findall(piece)) < _MAX_SAFE_TOKENS for piece in long_pieces):
        return False
    try:
        symtable.symtable(text, "<script>", "exec")
    except SyntaxError:
        return False
    except RecursionError:
        return True
    return False
