"""Spans as paths, lines and columns."""

from typing import NamedTuple

from torchready.model.finding import Finding
from torchready.model.paths import relative
from torchready.model.text import LineMap, Span
from torchready.session.session import Session


class Location(NamedTuple):
    """Lines and columns count from 1."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str
    """The first line."""


class Locations:
    def __init__(self, session: Session, current_folder: str) -> None:
        self._session = session
        self.folder = current_folder
        self._maps: dict[str, LineMap] = {}

    def shown(self, path: str) -> str:
        return relative(path, self.folder)

    def of(self, span: Span) -> Location:
        if span.path not in self._maps:
            self._maps[span.path] = LineMap(self._session.document(span.path).text)
        lines = self._maps[span.path]
        (line, column), (end_line, end_column) = lines.position(span.start), lines.position(span.end)
        return Location(self.shown(span.path), line + 1, column + 1, end_line + 1, end_column + 1, lines.line(line))


def in_reading_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.location is not None, finding.location or ()))
