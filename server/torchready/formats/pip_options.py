"""The options that pip accepts on a line of a requirements file."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from torchready.formats.source_text import SourceText
from torchready.model.text import Span

_SHORT = {"-i": "index-url", "-f": "find-links", "-r": "requirement", "-c": "constraint", "-e": "editable"}
_SHORT["-C"] = "config-settings"
_WITH_VALUE = ("extra-index-url", "pypi-url", "hash", "no-binary", "only-binary", "trusted-host", "use-feature")
_WITHOUT_VALUE = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
FILE_OPTIONS: Mapping[str, bool] = {
    **dict.fromkeys((*_SHORT.values(), *_WITH_VALUE, "all-releases", "only-final"), True),
    **dict.fromkeys(_WITHOUT_VALUE, False),
}
"""Whether each takes a value."""

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+|(?P<unclosed>["'])""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


class Argument(NamedTuple):
    name: str | None
    """The option's long name; None for a word that is no option."""
    value: str
    span: Span
    value_span: Span


def words(source: SourceText) -> Iterator[SourceText]:
    for found in _WORD.finditer(source.text):
        if found["unclosed"]:
            raise ValueError("a quotation mark is not closed")
        yield source.part(*found.span())


def unquoted(text: str) -> str:
    return _QUOTED.sub(lambda quoted: quoted[1] or quoted[2] or "", text)


def parse_arguments(source: SourceText) -> list[Argument]:
    """Raises ValueError, with the reason, for what pip refuses."""
    arguments = []
    remaining = words(source)
    for word in remaining:
        if not word.text.startswith("-") or word.text in ("-", "--"):
            arguments.append(Argument(None, unquoted(word.text), word.span(), word.span()))
            continue
        name, value = _option(word)
        if value is None and FILE_OPTIONS[name]:
            value = next(remaining, None)
            if value is None:
                raise ValueError(f"{word.text} needs a value")
        value = value or word.part(len(word.text))
        span = word.span()._replace(end=value.span().end)
        if len(value.text) > 1 and value.text[0] in "\"'" and value.text[-1] == value.text[0]:
            value = value.part(1, len(value.text) - 1)
        arguments.append(
            Argument("index-url" if name == "pypi-url" else name, unquoted(value.text), span, value.span())
        )
    return arguments


def _option(word: SourceText) -> tuple[str, SourceText | None]:
    """The option's name, and its value if that is in the same word. A long name may be cut short."""
    text = word.text
    if text[:2] in _SHORT:
        return _SHORT[text[:2]], word.part(2) if len(text) > 2 else None
    flag, equals, _ = text.partition("=")
    names = [flag[2:]] if flag[2:] in FILE_OPTIONS else [name for name in FILE_OPTIONS if name.startswith(flag[2:])]
    if not flag.startswith("--") or len(names) != 1:
        raise ValueError(f"{flag} is not an option that a requirements file may hold")
    return names[0], word.part(len(flag) + 1) if equals else None
