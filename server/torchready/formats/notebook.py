"""The code cells of an .ipynb file, and the way back from a cell to the file's JSON text."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchready.model.text import Document, Edit, Span

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_TOKEN = re.compile(_STRING + r"|[][{},:]")
_STRINGS = re.compile(_STRING)
_CONFLICT_MARKER = re.compile(r"^<{7} ", re.MULTILINE)
_CHARACTER_IN_STRING = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.|.", re.DOTALL)


class _Piece(NamedTuple):
    """One JSON string of a cell's source."""

    cell_start: int
    file_start: int
    file_end: int
    """The file offsets leave out the quotes."""


class Notebook:
    """The code cells of a notebook, as documents.

    Each cell's path is the notebook's followed by `#` and the cell's number, counting every kind from 1.
    """

    def __init__(self, document: Document, sources: Iterable[tuple[int, int, int]]) -> None:
        """`sources` has each code cell's number, and the start and end of its `source` value in the file."""
        self.document = document
        self._pieces: dict[str, list[_Piece]] = {}
        self._separators: dict[str, str] = {}
        """The text that stands between two strings of a cell's source."""
        self.cells = tuple(self._read_cell(*source) for source in sources)

    def file_span(self, span: Span) -> Span:
        """Return where a span of a cell is written in the file."""
        start = self._file_offset(span.path, span.start)
        end = self._file_offset(span.path, span.end, is_end=True) if span.end > span.start else start
        return Span(self.document.path, start, end)

    def file_edits(self, edits: Iterable[Edit]) -> tuple[Edit, ...]:
        """Return edits of the file's text that make these edits of its cells, and change nothing else."""
        return tuple(Edit(self.file_span(edit.span), self._escape(edit.span.path, edit.text)) for edit in edits)

    def _read_cell(self, number: int, start: int, end: int) -> Document:
        text = self.document.text
        path = f"{self.document.path}#{number}"
        pieces, source = [], ""
        for string in _STRINGS.finditer(text, start, end):
            pieces.append(_Piece(len(source), string.start() + 1, string.end() - 1))
            source += json.loads(string.group())
        self._pieces[path] = pieces or [_Piece(0, start, start)]
        if len(pieces) > 1:
            self._separators[path] = text[pieces[0].file_end : pieces[1].file_start]
        elif pieces and text[start] == "[":
            self._separators[path] = f'",{text[start + 1 : pieces[0].file_start]}'
        return Document(path, source)

    def _file_offset(self, path: str, offset: int, *, is_end: bool = False) -> int:
        pieces = self._pieces[path]
        # Between two strings, an end belongs to the first and a start to the second.
        character_offset = offset - 1 if is_end else offset
        piece = pieces[bisect_right(pieces, character_offset, key=lambda piece: piece.cell_start) - 1]
        characters = _CHARACTER_IN_STRING.finditer(self.document.text, piece.file_start, piece.file_end)
        for position, character in enumerate(characters, piece.cell_start):
            if position == offset:
                return character.start()
        return piece.file_end

    def _escape(self, path: str, text: str) -> str:
        escaped = [json.dumps(line, ensure_ascii=False)[1:-1] for line in text.split("\n")]
        # Jupyter keeps one string a line, so a new line gets a new string.
        return ("\\n" + self._separators.get(path, "")).join(escaped)


def read_notebook(document: Document) -> Notebook | None:
    """Parse a notebook in format 4, or return None. One for another language has no cells."""
    try:
        data = json.loads(document.text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(data, dict) or not isinstance(data.get("cells"), list):
        return None
    if _language(data) not in (None, "python"):
        return Notebook(document, ())
    ranges = dict(_source_ranges(document.text))
    code = [index for index, cell in enumerate(data["cells"]) if _is_code(cell) and index in ranges]
    return Notebook(document, ((index + 1, *ranges[index]) for index in code))


def notebook_fault(document: Document) -> tuple[int, str]:
    """Return the offset at which a text fails to be a notebook, and the reason as a clause."""
    text = document.text
    if marker := _CONFLICT_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        return marker.start(), f"line {line} has a merge-conflict marker"
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        if not text.rstrip().endswith("}") and text.lstrip().startswith("{"):
            return error.pos, "its JSON is cut short"
        return error.pos, f"it is not valid JSON (line {error.lineno}: {error.msg})"
    except (ValueError, RecursionError):
        return 0, "its JSON is nested too deeply, or has too long a number"
    if isinstance(data, dict) and "worksheets" in data:
        return 0, "it is in notebook format 3, and Jupyter must save it again"
    return 0, "it is JSON, but has no list of cells"


def _language(data: dict[str, object]) -> str | None:
    metadata = data.get("metadata")
    if not isinstance(metadata, dict):
        return None
    for table, key in (("kernelspec", "language"), ("language_info", "name")):
        entry = metadata.get(table)
        if isinstance(entry, dict) and isinstance(name := entry.get(key), str) and name:
            return "python" if "python" in name.lower() else name
    return None


def _is_code(cell: object) -> bool:
    if not isinstance(cell, dict) or cell.get("cell_type") != "code":
        return False
    source = cell.get("source")
    return isinstance(source, str) or (isinstance(source, list) and all(isinstance(line, str) for line in source))


def _source_ranges(text: str) -> Iterator[tuple[int, tuple[int, int]]]:
    """Yield each cell's index with the start and end of its `source` value. The text is valid JSON."""
    # The way to the current token: the key, with its quotes, in each object and the index in each array.
    trail: list[str | int] = []
    previous, start = "", 0
    for token in _TOKEN.finditer(text):
        mark = text[token.start()]
        if mark in "]}":
            trail.pop()
        match trail:
            case ['"cells"', int(index), '"source"']:
                if previous == ":":
                    start = token.start()
                if mark == "]" or (mark == '"' and previous == ":"):
                    yield index, (start, token.end())

        if mark in "[{":
            trail.append(0 if mark == "[" else "")
        elif trail and isinstance(trail[-1], int):
            if mark == ",":
                trail[-1] += 1
        elif mark == '"' and previous != ":":
            trail[-1] = token.group()
        previous = mark
