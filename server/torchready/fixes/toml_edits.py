"""Additions to a TOML file, or to a script's TOML block, that leave the rest of it as it is."""

import json
from collections.abc import Mapping, Sequence

from torchready.fixes.draft import Draft
from torchready.fixes.syntax import NotEditable, before
from torchready.formats.inline_script import inline_toml
from torchready.formats.toml_positions import Key, Toml, toml_of
from torchready.model.errors import UserError
from torchready.model.paths import name_of
from torchready.model.text import Edit


def rendered(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{key} = {rendered(inner)}' for key, inner in value.items() if inner != '')} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(rendered, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def both(*conditions: str) -> str:
    parts = [part for part in conditions if part]
    return " and ".join(f"({part})" if " or " in part and len(parts) > 1 else part for part in parts)


class TomlFile:
    """The file that declares the route's torch."""

    def __init__(self, draft: Draft) -> None:
        line = draft.install.requirements["torch"].line
        document = draft.document(line.span.path if line else draft.route.path)
        is_script = name_of(document.path) != "pyproject.toml"
        try:
            toml = inline_toml(document) if is_script else toml_of(document)
        except UserError as error:
            raise NotEditable from error
        if toml is None:
            raise NotEditable
        self.toml: Toml = toml
        self._draft = draft
        self._newline = document.newline
        self._prefix = "# " if is_script else ""

    def _lines(self, lines: Sequence[str]) -> str:
        return "".join(f"{self._newline}{(self._prefix + line).rstrip()}" for line in lines)

    def at_end(self, lines: Sequence[str]) -> Edit:
        source = self.toml.source
        end = len(source.text.rstrip())
        return Edit(source.span(end, end), self._lines(["", *lines]))

    def in_table(self, table: Key, lines: Sequence[str]) -> Edit:
        if end := self.toml.end_of_table(*table):
            return Edit(end, self._lines(lines))
        if self.toml.is_inline(*table):
            span = self.toml.span(*table)
            opening = span._replace(start=span.start + 1, end=span.start + 1)
            return Edit(opening, f" {', '.join(lines)}{',' if self.toml.get(*table) else ' '}")
        above = self.toml.end_of_table(*table[:-1])
        if above and (dotted := self.toml.key_span(*table)).start < dotted.end <= above.end:
            return Edit(above, self._lines([f"{table[-1]}.{line}" for line in lines]))
        return self.at_end([f"[{'.'.join(map(str, table))}]", *lines])

    def entry_with_url(self, entries: Key, url: str) -> Key:
        key = next((key for key in self.toml.items(*entries) if self.toml.text(*key, "url") == url), None)
        if key is None:
            raise NotEditable
        return key

    def with_values(self, table: Key, values: Mapping[str, object], instead_of: str) -> list[Edit]:
        """Sets values in a table. They take the place of the key `instead_of`, if that is there."""
        if self.toml.is_inline(*table):
            kept = {name: value for name, value in self.toml.get(*table).items() if name != instead_of}
            return [self.replaced(table, {**kept, **values})]
        lines = [f"{name} = {rendered(value)}" for name, value in values.items()]
        if self.toml.get(*table, instead_of) is None:
            return [self.in_table(table, lines)]
        old = self.toml.key_span(*table, instead_of)._replace(end=self.toml.span(*table, instead_of).end)
        return [Edit(old, self._lines(lines).removeprefix(self._newline + self._prefix))]

    def in_list_of_tables(self, key: Key, values: Mapping[str, object]) -> Edit:
        items = self.toml.items(*key)
        if items and self.toml.is_inline(*key):
            return self.beside(items[-1], values)[0]
        return self.at_end(
            [f"[[{'.'.join(map(str, key))}]]", *(f"{name} = {rendered(one)}" for name, one in values.items())]
        )

    def replaced(self, item: Key, value: object) -> Edit:
        if not self.toml.is_inline(*item):
            raise NotEditable
        return Edit(self.toml.span(*item), rendered(value))

    def beside(self, item: Key, value: object) -> list[Edit]:
        """Adds a value before an item of a list. A value that stands alone becomes a list."""
        if not self.toml.is_inline(*item):
            raise NotEditable
        span = self.toml.span(*item)
        if isinstance(item[-1], int):
            gap = before(self._draft, span._replace(end=span.start), "array", [""]).text
            return [Edit(span._replace(end=span.start), rendered(value) + gap)]
        opening = f"[{self._lines([f'    {rendered(value)},'])}{self._newline}{self._prefix}    "
        return [
            Edit(span._replace(end=span.start), opening),
            Edit(span._replace(start=span.end), f",{self._lines([']'])}"),
        ]
