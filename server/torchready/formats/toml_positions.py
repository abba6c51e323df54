"""A TOML document with the place of each value, which no TOML library gives."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from torchready.formats.source_text import SourceText
from torchready.formats.toml import parse_toml
from torchready.model.paths import name_of
from torchready.model.text import Document, Span

Key = tuple[str | int, ...]

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
_TOKEN = re.compile(rf"(?:\s+|#[^\n]*)*({_STRING}|[][{{}},=]|[^\s\][{{}},=#\"']+|\Z)", re.DOTALL)
_ESCAPE = re.compile(r"""\\(["\\])""")


class Toml:
    def __init__(self, source: SourceText) -> None:
        """Raises UserError for text that is not TOML."""
        self.source = source
        self.data = parse_toml(source.text, name_of(source.path))
        self._places: _Scanner | None = None

    @classmethod
    def of(cls, document: Document) -> "Toml":
        return cls(SourceText.at(document.path, document.text, 0))

    def get(self, *key: str | int) -> Any:
        value: Any = self.data
        for part in key:
            if isinstance(value, list) and isinstance(part, int):
                value = value[part]
            else:
                value = value.get(part) if isinstance(value, dict) else None
        return value

    def text(self, *key: str | int) -> str:
        value = self.get(*key)
        return value if isinstance(value, str) else ""

    def names(self, *key: str | int) -> list[str]:
        value = self.get(*key)
        return list(value) if isinstance(value, dict) else []

    def items(self, *key: str | int) -> list[Key]:
        """The key of each item of a list. Any other value counts as a list of one."""
        value = self.get(*key)
        return (
            [(*key, place) for place in range(len(value))] if isinstance(value, list) else [key] * (value is not None)
        )

    def strings(self, *key: str | int) -> Iterator[Key]:
        return (item for item in self.items(*key) if isinstance(self.get(*item), str))

    def span(self, *key: str | int) -> Span:
        """Of a value with its quotes or brackets, or of a table's header."""
        return self.source.span(*self._range(key))

    def key_span(self, *key: str | int) -> Span:
        return self.source.span(*self._scanned().keys.get(key, self._range(key)))

    def is_inline(self, *key: str | int) -> bool:
        """Whether it stands after an equals sign, rather than under a header or in dotted keys."""
        return key in self._scanned().values

    def end_of_table(self, *key: str | int) -> Span | None:
        """The end of the last line under the table's own header; None if it has no header."""
        end = self._scanned().table_ends.get(key)
        if end is None:
            return None
        rest = re.compile(r"[^\r\n]*").match(self.source.text, end)
        end = rest.end() if rest else end
        return self.source.span(end, end)

    def excerpt(self, *key: str | int) -> SourceText:
        """A string's content."""
        start, end = self._range(key)
        quotes = 3 if self.source.text[start : start + 3] in ('"""', "'''") else 1
        inner = self.source.part(start + quotes, end - quotes)
        if self.source.text[start] == "'" or "\\" not in inner.text:
            return inner.stripped()
        cuts = [escape.start() for escape in _ESCAPE.finditer(inner.text)]
        bounds = zip([0, *(cut + 1 for cut in cuts)], [*cuts, len(inner.text)], strict=True)
        return SourceText.joined([inner.part(*bound) for bound in bounds]).stripped()

    def _range(self, key: Key) -> tuple[int, int]:
        scanned = self._scanned()
        return scanned.values.get(key) or scanned.keys.get(key) or (0, 0)

    def _scanned(self) -> "_Scanner":
        self._places = self._places or _Scanner(self.source.text)
        return self._places


@lru_cache(maxsize=32)
def toml_of(document: Document) -> Toml:
    """Parse a document, or raise FormatError."""
    return Toml.of(document)


class _Scanner:
    """Reads text that is known to be valid."""

    def __init__(self, text: str) -> None:
        self.values: dict[Key, tuple[int, int]] = {}
        self.keys: dict[Key, tuple[int, int]] = {}
        self.table_ends: dict[Key, int] = {}
        self._text = text
        self._lengths: dict[Key, int] = {}
        self._token, self._start, self._end, self._last_end = "", 0, 0, 0
        self._advance()
        table: Key = ()
        while self._token:
            if self._token == "[":
                table = self._header()
            else:
                self._pair(table)
            self.table_ends[table] = self._last_end

    def _advance(self) -> None:
        found = _TOKEN.match(self._text, self._end)
        self._last_end = self._end
        self._token, self._start, self._end = (found[1], *found.span(1)) if found else ("", self._end, self._end)

    def _header(self) -> Key:
        start, is_list = self._start, self._text.startswith("[[", self._start)
        while self._token == "[":
            self._advance()
        *parents, name = self._names()
        key: Key = ()
        for part in parents:
            key = (*key, part)
            key = (*key, self._lengths[key] - 1) if key in self._lengths else key
        key = (*key, name)
        if is_list:
            self._lengths[key] = self._lengths.get(key, 0) + 1
            key = (*key, self._lengths[key] - 1)
            self._advance()
        self._advance()
        self.keys[key] = start, self._last_end
        return key

    def _names(self) -> list[str]:
        names: list[str] = []
        while self._token not in ("=", "]", ""):
            names += [self._token[1:-1]] if self._token[0] in "\"'" else filter(None, self._token.split("."))
            self._advance()
        return names

    def _pair(self, table: Key) -> None:
        start = self._start
        key = (*table, *self._names())
        for length in range(len(table) + 1, len(key) + 1):
            self.keys.setdefault(key[:length], (start, self._last_end))
        self._advance()
        self._value(key)

    def _value(self, key: Key) -> None:
        start, closer, count = self._start, {"[": "]", "{": "}"}.get(self._token), 0
        self._advance()
        while closer and self._token not in (closer, ""):
            if self._token == ",":
                self._advance()
            elif closer == "}":
                self._pair(key)
            else:
                self._value((*key, count))
                count += 1
        # A date may have a space before its time.
        if closer or (self._text[self._last_end : self._start] == " " and re.match(r"\d\d:", self._token)):
            self._advance()
        self.values[key] = start, self._last_end
