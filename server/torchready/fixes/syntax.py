"""Edits to the entries of a file, in the syntax and the line ends that the file has."""

import re
from collections.abc import Iterable

from torchready.fixes.draft import Draft
from torchready.model.requirement import RequirementLine, Syntax
from torchready.model.text import Edit, Span


class NotEditable(Exception):
    """The change cannot be written in this place."""


def before(draft: Draft, entry: Span, syntax: Syntax, texts: Iterable[str]) -> Edit:
    gap = _gap(draft, entry, syntax)
    return Edit(entry._replace(end=entry.start), "".join(_written(draft, entry, syntax, text) + gap for text in texts))


def after(draft: Draft, entry: Span, syntax: Syntax, texts: Iterable[str]) -> Edit:
    if syntax in ("array", "yaml"):
        # A comment that follows the entry would move to the new one.
        return before(draft, entry, syntax, texts)
    gap = _gap(draft, entry, syntax)
    return Edit(entry._replace(start=entry.end), "".join(gap + _written(draft, entry, syntax, text) for text in texts))


def instead(draft: Draft, statement: Span, syntax: Syntax, texts: Iterable[str]) -> Edit:
    return Edit(
        statement, _gap(draft, statement, syntax).join(_written(draft, statement, syntax, text) for text in texts)
    )


def removal(draft: Draft, statement: Span, entry: Span, syntax: Syntax) -> Edit:
    """The whole line goes, unless a comment or something else is on it."""
    text = draft.document(entry.path).text
    if syntax in ("table", "fixed"):
        raise NotEditable
    if syntax == "lines" and draft.text(entry).strip() != draft.text(statement):
        return Edit(statement, "")
    lead = _lead(draft, entry)
    rest = re.compile(r"[ \t]*,?[ \t]*(\r\n|\r|\n|\Z)?").match(text, entry.end)
    assert rest is not None
    if rest[1] is not None and re.fullmatch(r"[\s#-]*", lead) and syntax != "command":
        return Edit(Span(entry.path, entry.start - len(lead), rest.end()), "")
    return Edit(entry._replace(end=rest.end() - len(rest[1] or "")), "")


def option_text(flag: str, url: str) -> str:
    """An address that needs quotes is not written anew, as pip and each shell have their own rules for them."""
    if re.search(r"""[\s"'`\\&;|()<>^]""", url):
        raise NotEditable
    return f"{flag} {url}"


def requirement_edits(draft: Draft, line: RequirementLine, specifier: str | None, condition: str | None) -> list[Edit]:
    """Gives a pin another specifier, or a further condition, or both."""
    if line.syntax == "fixed" or (line.syntax == "table" and (condition or line.url)):
        raise NotEditable
    if line.syntax in ("command", "notebook"):
        return [instead(draft, line.entry_span, line.syntax, [requirement_text(draft, line, specifier, condition)])]
    edits = [Edit(line.marker_span, _marker_text(draft, line, condition))] if condition else []
    if specifier is None:
        return edits
    if line.syntax == "table" and draft.route.installer == "poetry" and "==" not in draft.text(line.version_span):
        # Poetry writes an exact version with no operator.
        specifier = specifier.removeprefix("==")
    return [Edit(line.span, f"{line.name}{specifier}") if line.url else Edit(line.version_span, specifier), *edits]


def requirement_text(draft: Draft, line: RequirementLine, specifier: str | None, condition: str | None) -> str:
    text = draft.text(line.span)
    if specifier is not None:
        text = (line.name if line.url else draft.text(line.span._replace(end=line.version_span.start))) + specifier
    marker = _marker_text(draft, line, condition or "")
    return text + (" " if marker and line.url and specifier is None else "") + marker


def _marker_text(draft: Draft, line: RequirementLine, condition: str) -> str:
    own = draft.text(line.marker_span).strip().removeprefix(";").strip()
    parts = [part for part in (own, _inner_quotes(draft, line.entry_span, line.syntax, condition)) if part]
    combined = " and ".join(f"({part})" if " or " in part and len(parts) > 1 else part for part in parts)
    return f"; {combined}" if combined else ""


def _inner_quotes(draft: Draft, entry: Span, syntax: Syntax, text: str) -> str:
    outer = _quote(draft, entry, syntax)
    return text.replace('"', "'") if outer == '"' else text.replace("'", '"') if outer else text


def _quote(draft: Draft, entry: Span, syntax: Syntax) -> str:
    """The one around an entry of this syntax, if it has or needs any."""
    first = draft.text(entry)[:1]
    if syntax in ("command", "notebook"):
        return '"'
    return first if syntax != "lines" and first in ("'", '"') else ""


def _written(draft: Draft, entry: Span, syntax: Syntax, text: str) -> str:
    quote = _quote(draft, entry, syntax)
    text = _inner_quotes(draft, entry, syntax, text)
    if syntax in ("command", "notebook") and (text.startswith("-") or not re.search(r"[<>;\s\[*!]", text)):
        return text
    return f'\\"{text}\\"' if syntax == "notebook" else f"{quote}{text}{quote}"


def _gap(draft: Draft, entry: Span, syntax: Syntax) -> str:
    """What stands between two entries."""
    newline, lead = draft.document(entry.path).newline, _lead(draft, entry)
    alone = re.fullmatch(r"[\s#]*(- +)?", lead) is not None
    if syntax in ("table", "fixed"):
        raise NotEditable
    if syntax == "lines":
        return newline
    if syntax == "yaml":
        return newline + lead if alone else ", "
    return " " if syntax != "array" else f",{newline}{lead}" if alone else ", "


def _lead(draft: Draft, entry: Span) -> str:
    """What stands before the entry on its line."""
    text = draft.document(entry.path).text
    return text[text.rfind("\n", 0, entry.start) + 1 : entry.start]
