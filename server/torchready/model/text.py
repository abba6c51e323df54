"""Decoded files, positions in them, and edits to them."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")


class Document(NamedTuple):
    """A file's text with its own line ends. `path` is absolute, with `/` as separator on every OS."""

    path: str
    text: str
    encoding: str = "utf-8"
    bom: bytes = b""

    @property
    def newline(self) -> str:
        first = _LINE_END.search(self.text)
        return first.group() if first else "\n"


class Span(NamedTuple):
    """Character offsets into a document's text; `end` is exclusive."""

    path: str
    start: int
    end: int


class Edit(NamedTuple):
    """New text in place of a span. An empty span makes it an insertion."""

    span: Span
    text: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Apply edits that do not overlap. Insertions at one offset keep their order."""
    pieces = []
    offset = 0
    for edit in sorted(edits, key=lambda edit: edit.span):
        pieces += [text[offset : edit.span.start], edit.text]
        offset = edit.span.end
    return "".join(pieces) + text[offset:]


class LineMap:
    """Offsets to lines and columns, from 0. Lines end at CR, LF or CRLF alone, as in editors."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *(end.end() for end in _LINE_END.finditer(text))]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._starts, offset) - 1
        return line, offset - self._starts[line]

    def start(self, line: int) -> int:
        return self._starts[line] if line < len(self._starts) else len(self._text)

    def line(self, line: int) -> str:
        return self._text[self.start(line) : self.start(line + 1)].rstrip("\r\n")
