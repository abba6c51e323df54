"""Converts between our paths and offsets, and the protocol's URIs and positions."""

from collections.abc import Iterable
from functools import lru_cache

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path

from torchready.model.text import LineMap, Span
from torchready.system.fs import project_path

BOM = "\ufeff"
_MAX_UNITS_PER_CHARACTER = 4


# A document keeps its path while it is open, even if its file is deleted or renamed to another case.
@lru_cache(maxsize=1024)
def path_of(uri: str) -> str | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return project_path(path) if path else None


def uri_of(path: str) -> str:
    return from_fs_path(path) or path


class Positions:
    """The protocol's positions in one text. pygls is not used, as it also ends lines at form feeds and the like."""

    def __init__(self, text: str, encoding: str, *, after_bom: bool = False) -> None:
        """Map a text. `after_bom` says that the client counts a byte-order mark, which our offsets leave out."""
        prefix = BOM if after_bom else ""
        self._lines = LineMap(prefix + text)
        self._skipped = len(prefix)
        self._encoding = encoding

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def position(self, offset: int) -> types.Position:
        line, column = self._lines.position(offset + self._skipped)
        return types.Position(line, self._units(self._lines.line(line)[:column]))

    def offset(self, position: types.Position) -> int:
        return max(0, self._lines.start(position.line) + len(self._before(position)) - self._skipped)

    def around(self, position: types.Position) -> tuple[str, str]:
        """Return the text of a position's line before it, and after it."""
        before = self._before(position)
        return before.removeprefix(BOM), self._lines.line(position.line)[len(before) :]

    def _before(self, position: types.Position) -> str:
        text = self._lines.line(position.line)[: position.character]
        while (excess := self._units(text) - position.character) > 0:
            text = text[: -max(1, excess // _MAX_UNITS_PER_CHARACTER)]
        return text

    def _units(self, text: str) -> int:
        if text.isascii() or self._encoding == types.PositionEncodingKind.Utf32:
            return len(text)
        if self._encoding == types.PositionEncodingKind.Utf8:
            return len(text.encode("utf-8", "surrogatepass"))
        return len(text.encode("utf-16-le", "surrogatepass")) // 2


def with_changes(text: str, changes: Iterable[types.TextDocumentContentChangeEvent], encoding: str) -> str:
    """Apply a client's changes to a text. Some clients send ranges, whatever kind of sync was agreed."""
    for change in changes:
        if isinstance(change, types.TextDocumentContentChangePartial):
            positions = Positions(text, encoding)
            start, end = positions.offset(change.range.start), positions.offset(change.range.end)
            text = text[:start] + change.text + text[end:]
        else:
            text = change.text
    return text
