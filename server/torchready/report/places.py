"""Spans as paths, lines and columns."""

from typing import NamedTuple

from torchready.model.finding import Finding
from torchready.model.paths import relative
from torchready.model.text import LineMap, Span
from torchready.session.session import Session


class Location(NamedTuple):
    """A span as a report shows it. Lines and columns count from 1."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    text: str
    """The whole of the span's first line."""


class Locations:
    """Turns a session's spans into locations, with paths that start from the current folder."""

    def __init__(self, session: Session, current_folder: str) -> None:
        self.folder = current_folder
        self._session = session
        self._line_maps: dict[str, LineMap] = {}

    def shown(self, path: str) -> str:
        return relative(path, self.folder)

    def of(self, span: Span) -> Location:
        if span.path not in self._line_maps:
            self._line_maps[span.path] = LineMap(self._session.document(span.path).text)
        line_map = self._line_maps[span.path]
        line, column = line_map.position(span.start)
        end_line, end_column = line_map.position(span.end)
        return Location(
            path=self.shown(span.path),
            line=line + 1,
            column=column + 1,
            end_line=end_line + 1,
            end_column=end_column + 1,
            text=line_map.line(line),
        )


def in_reading_order(findings: list[Finding]) -> list[Finding]:
    """Sort findings by file and position, after those that are in no file."""
    return sorted(findings, key=lambda finding: finding.location or ())
