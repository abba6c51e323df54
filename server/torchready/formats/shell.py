"""Shell, batch and PowerShell text as statements of words, far enough to find install commands in it."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from torchready.formats.source_text import SourceText
from torchready.model.text import Span

Dialect = Literal["sh", "batch", "powershell", "any"]

_CONTINUATIONS = {"sh": r"\\", "batch": r"\^", "powershell": "`", "any": r"[\\^`]"}
_VARIABLE = re.compile(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(?i:env:)?(\w+)|%(\w+)%|!(\w+)!")
UNEXPANDED = re.compile(r"\$[\w{(@*]|%[\w~*]*[A-Za-z_*]\w*%|%[0-9*]$|![A-Za-z_]\w*!|\{\w[^}]*\}|<[\w -]+>")
_LONGEST_VALUE = 1000
"""Variables that are made of each other can double with every line."""


class Word(NamedTuple):
    content: SourceText
    """Without quotes."""
    span: Span
    expanded: bool = False
    """Its text is not what is written, so it cannot be edited in place."""

    @property
    def text(self) -> str:
        return self.content.text


def _tokens(dialect: Dialect) -> re.Pattern[str]:
    joins = rf"{_CONTINUATIONS[dialect]}[ \t]*\r?\n"
    comment = r"(?im:^[ \t@]*(?:rem\b|::)[^\n]*)" if dialect == "batch" else r"\#[^\n]*"
    quoted = r'"[^"\n]*"' if dialect == "batch" else r""""[^"\n]*"|'[^'\n]*'"""
    plain = rf"(?!{joins})[^\s;&|()]"
    return re.compile(rf"{comment}|{joins}|(?P<end>[\n;&|()])|(?P<word>(?:{quoted}|\$\([^()\n]*\)|{plain})+)")


def statements(source: SourceText, dialect: Dialect) -> Iterator[list[Word]]:
    words: list[Word] = []
    for token in _tokens(dialect).finditer(source.text):
        if token["word"]:
            words.append(_word(source.part(*token.span()), dialect))
        elif token["end"] and words:
            yield words
            words = []
    if words:
        yield words


def _word(raw: SourceText, dialect: Dialect) -> Word:
    pairs = re.finditer(r'"[^"]*"' if dialect == "batch" else r""""[^"]*"|'[^']*'""", raw.text)
    cuts = [place for pair in pairs for place in (pair.start(), pair.end() - 1)]
    bounds = zip([0, *(cut + 1 for cut in cuts)], [*cuts, len(raw.text)], strict=True)
    parts = [raw.part(start, end) for start, end in bounds if start < end]
    return Word(SourceText.joined(parts) if parts else raw.part(0, 0), raw.span())


def expanded(word: Word, variables: Mapping[str, str | None]) -> list[Word]:
    """A variable that is None has several values, and stays as it is written."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3] or found[4] or found[5]
        known = variables.get(name, found[2])
        return found.group() if known is None or len(known) > _LONGEST_VALUE else known

    text = _VARIABLE.sub(value, word.text)
    if text == word.text:
        return [word]
    pieces = text.split() if _VARIABLE.fullmatch(word.text) else [text]
    first, last = word.span.start, word.span.end - 1
    excerpts = (
        SourceText(word.span.path, piece, [first] * (len(piece) - 1) + [last, last + 1]) for piece in pieces if piece
    )
    return [Word(excerpt, word.span, expanded=True) for excerpt in excerpts]


def assignment(words: list[Word]) -> tuple[str, str] | None:
    """The variable that a statement sets, and its value."""
    texts = [word.text for word in words]
    texts = texts[1:] if texts[0].lower().lstrip("@") in ("export", "set", "local", "readonly") else texts
    found = re.fullmatch(r"(?:\$(?i:env:)?)?([A-Za-z_]\w*)\s*=\s*(.*)", " ".join(texts), re.DOTALL)
    runs_a_command = len(texts) > 1 and re.fullmatch(r"\w+=.*", texts[0]) and texts[0] == words[0].text
    return (found[1], found[2]) if found and not runs_a_command else None
