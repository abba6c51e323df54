"""The options that pip accepts on a line of a requirements file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchready.formats.source_text import SourceText
from torchready.model.text import Span

SHORT_OPTIONS = {
    "-i": "index-url",
    "-f": "find-links",
    "-r": "requirement",
    "-c": "constraint",
    "-e": "editable",
    "-C": "config-settings",
}
OPTIONS_WITH_VALUE = (
    *SHORT_OPTIONS.values(),
    "extra-index-url",
    "pypi-url",
    "hash",
    "no-binary",
    "only-binary",
    "trusted-host",
    "use-feature",
    "all-releases",
    "only-final",
)
_OPTIONS = (*OPTIONS_WITH_VALUE, "no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+|(?P<unclosed>["'])""")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")


class PipArgument(NamedTuple):
    """An option with its value, or a word that is no option."""

    name: str | None
    """The option's long name. None for a word that is no option."""
    value: str
    span: Span
    value_span: Span


def parse_arguments(source: SourceText) -> list[PipArgument]:
    """Parse the options of a line, or raise ValueError with the reason why pip refuses them."""
    arguments = []
    words = _words(source)
    for word in words:
        if word.text.startswith("-") and word.text not in ("-", "--"):
            arguments.append(_option(word, words))
        else:
            arguments.append(PipArgument(None, _unquoted(word.text), word.span(), word.span()))
    return arguments


def _words(source: SourceText) -> Iterator[SourceText]:
    for match in _WORD.finditer(source.text):
        if match["unclosed"]:
            raise ValueError("a quotation mark is not closed")
        yield source.part(*match.span())


def _unquoted(text: str) -> str:
    return _QUOTED.sub(r"\1\2", text)


def _option(word: SourceText, following: Iterator[SourceText]) -> PipArgument:
    """Parse an option, and take its value from the `following` words if it is not in this one."""
    name, value = _split_option(word)
    if value is None:
        value = next(following, None) if name in OPTIONS_WITH_VALUE else word.part(len(word.text))
    if value is None:
        raise ValueError(f"{word.text} needs a value")
    span = word.span()._replace(end=value.span().end)
    if len(value.text) > 1 and value.text[0] in "\"'" and value.text[-1] == value.text[0]:
        value = value.part(1, len(value.text) - 1)
    return PipArgument("index-url" if name == "pypi-url" else name, _unquoted(value.text), span, value.span())


def _split_option(word: SourceText) -> tuple[str, SourceText | None]:
    """Return an option's long name, and its value if that is in the same word."""
    for flag, name in SHORT_OPTIONS.items():
        if word.text.startswith(flag):
            return name, None if word.text == flag else word.part(len(flag))
    flag, equals, _ = word.text.partition("=")
    return _long_name(flag), word.part(len(flag) + 1) if equals else None


def _long_name(flag: str) -> str:
    """Return the option that a flag names. pip takes any start of a name that only one option has."""
    start = flag.removeprefix("--")
    names = [start] if start in _OPTIONS else [name for name in _OPTIONS if name.startswith(start)]
    if not flag.startswith("--") or len(names) != 1:
        raise ValueError(f"{flag} is not an option that a requirements file may hold")
    return names[0]
