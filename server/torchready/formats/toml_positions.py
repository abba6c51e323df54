"""A TOML document with the place of each value, which no TOML library gives."""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

from torchready.formats.errors import FormatError
from torchready.formats.source_text import SourceText
from torchready.formats.toml import parse_toml
from torchready.model.paths import name_of
from torchready.model.text import Document, Span

Key = tuple[str | int, ...]
"""The way to a value: the name of each table and the index in each list."""

_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
_TOKEN = re.compile(rf"(?:\s+|#[^\n]*)*({_STRING}|[][{{}},=]|[^\s\][{{}},=#\"']+|\Z)", re.DOTALL)
_ESCAPE = re.compile(r"""\\(["\\])""")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_CLOSERS = {"[": "]", "{": "}"}


class Toml:
    """A parsed document. Asking for a key that is missing, or is of another type, gives an empty answer."""

    def __init__(self, source: SourceText) -> None:
        """Parse the text, or raise FormatError."""
        self.source = source
        self.data = parse_toml(source.text, name_of(source.path))

    def get(self, *key: str | int) -> Any:
        value: Any = self.data
        for part in key:
            if isinstance(value, list) and isinstance(part, int):
                value = value[part]
            elif isinstance(value, dict):
                value = value.get(part)
            else:
                return None
        return value

    def text(self, *key: str | int) -> str:
        value = self.get(*key)
        return value if isinstance(value, str) else ""

    def names(self, *key: str | int) -> list[str]:
        value = self.get(*key)
        return list(value) if isinstance(value, dict) else []

    def items(self, *key: str | int) -> list[Key]:
        """Return the key of each item of a list. Any other value counts as a list of one."""
        value = self.get(*key)
        if isinstance(value, list):
            return [(*key, index) for index in range(len(value))]
        return [] if value is None else [key]

    def strings(self, *key: str | int) -> Iterator[Key]:
        """Yield the keys of the items that are strings."""
        return (item for item in self.items(*key) if isinstance(self.get(*item), str))

    def texts(self, *key: str | int) -> list[str]:
        """Return the items that are strings."""
        return [self.text(*item) for item in self.strings(*key)]

    def span(self, *key: str | int) -> Span:
        """Return the span of a value with its quotes or brackets, or of a table's header."""
        return self.source.span(*self._range(key))

    def key_span(self, *key: str | int) -> Span:
        return self.source.span(*self._positions.keys.get(key, self._range(key)))

    def is_inline(self, *key: str | int) -> bool:
        """Tell whether a value stands after an equals sign, rather than under a header or in dotted keys."""
        return key in self._positions.values

    def end_of_table(self, *key: str | int) -> Span | None:
        """Return the end of the last line under a table's own header, or None if it has no header."""
        end = self._positions.table_ends.get(key)
        if end is None:
            return None
        if rest := _REST_OF_LINE.match(self.source.text, end):
            end = rest.end()
        return self.source.span(end, end)

    def string_content(self, *key: str | int) -> SourceText:
        """Return a string without its quotes, and without the backslashes that escape a quote or a backslash."""
        start, end = self._range(key)
        quotes = 3 if self.source.text.startswith(('"""', "'''"), start) else 1
        content = self.source.part(start + quotes, end - quotes)
        if self.source.text[start] == "'":
            return content.stripped()
        backslashes = [escape.start() for escape in _ESCAPE.finditer(content.text)]
        return SourceText.joined(content.around(backslashes)).stripped()

    def _range(self, key: Key) -> tuple[int, int]:
        if key in self._positions.values:
            return self._positions.values[key]
        return self._positions.keys.get(key, (0, 0))

    @cached_property
    def _positions(self) -> "_Scanner":
        return _Scanner(self.source.text)


@lru_cache(maxsize=32)
def toml_of(document: Document) -> Toml:
    """Parse a document, or raise FormatError."""
    return Toml(SourceText.of(document))


# Cached by itself, because every member of a workspace asks for its root, also while that is half typed.
@lru_cache(maxsize=32)
def valid_toml_of(document: Document) -> Toml | None:
    """Parse a document, or return None if it is not TOML."""
    try:
        return toml_of(document)
    except FormatError:
        return None


class _Scanner:
    """The start and end of each key and value, in text that is known to be valid."""

    def __init__(self, text: str) -> None:
        self.values: dict[Key, tuple[int, int]] = {}
        self.keys: dict[Key, tuple[int, int]] = {}
        self.table_ends: dict[Key, int] = {}
        self._text = text
        self._list_lengths: dict[Key, int] = {}
        """How many tables each `[[header]]` has opened so far."""
        self._token = ""
        self._start = self._end = self._previous_end = 0

        self._advance()
        table: Key = ()
        while self._token:
            if self._token == "[":
                table = self._header()
            else:
                self._pair(table)
            self.table_ends[table] = self._previous_end

    def _advance(self) -> None:
        self._previous_end = self._end
        if match := _TOKEN.match(self._text, self._end):
            self._token = match[1]
            self._start, self._end = match.span(1)
        else:
            self._token, self._start = "", self._end

    def _header(self) -> Key:
        start, is_list = self._start, self._text.startswith("[[", self._start)
        while self._token == "[":
            self._advance()
        *parents, name = self._names()
        key: Key = ()
        for part in parents:
            key = (*key, part)
            if key in self._list_lengths:
                key = (*key, self._list_lengths[key] - 1)
        key = (*key, name)
        if is_list:
            index = self._list_lengths.get(key, 0)
            self._list_lengths[key] = index + 1
            key = (*key, index)
            self._advance()
        self._advance()
        self.keys[key] = start, self._previous_end
        return key

    def _names(self) -> list[str]:
        names: list[str] = []
        while self._token not in ("=", "]", ""):
            if self._token[0] in "\"'":
                names.append(self._token[1:-1])
            else:
                names += filter(None, self._token.split("."))
            self._advance()
        return names

    def _pair(self, table: Key) -> None:
        start = self._start
        key = (*table, *self._names())
        for length in range(len(table) + 1, len(key) + 1):
            self.keys.setdefault(key[:length], (start, self._previous_end))
        self._advance()
        self._value(key)

    def _value(self, key: Key) -> None:
        start, closer = self._start, _CLOSERS.get(self._token)
        self._advance()
        if closer:
            self._members(key, closer)
            self._advance()
        elif self._is_time_of_a_date():
            self._advance()
        self.values[key] = start, self._previous_end

    def _members(self, key: Key, closer: str) -> None:
        index = 0
        while self._token not in (closer, ""):
            if self._token == ",":
                self._advance()
            elif closer == "}":
                self._pair(key)
            else:
                self._value((*key, index))
                index += 1

    def _is_time_of_a_date(self) -> bool:
        """Tell whether the token is the second half of a value such as `2024-05-27 07:32:00`."""
        return self._text[self._previous_end : self._start] == " " and re.match(r"\d\d:", self._token) is not None
