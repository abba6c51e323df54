"""Requirement files, read as pip reads them, except that one bad line does not stop the rest."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import cast

from torchready.formats.limits import MOST_REQUIREMENTS, at_most
from torchready.formats.pip_options import Argument, parse_arguments
from torchready.formats.requirement import local_project, parse_requirement
from torchready.formats.source_text import SourceText
from torchready.model.encoding import has_kept_bytes
from torchready.model.requirement import BadLine, InstallerOption, Manifest, OptionKind, RequirementLine
from torchready.model.text import Document, Span

_COMMENT = re.compile(r"(?<!\S)#")
_FIRST_OPTION = re.compile(r"(?:^| )-")
_GENERATED = r"(?im)^#.{0,80}\b(?:auto)?generated (?:by|with|via) (pip-compile|uv|pdm|rye|poetry|hatch)\b"
_SOURCE_OPTIONS = ("no-index", "index-url", "extra-index-url", "find-links", "pre")
"""In the order in which pip applies those of one line."""
_LONGEST_GUESS = 1000

Entry = RequirementLine | InstallerOption | BadLine


def parse_requirements(document: Document) -> Manifest:
    header = document.text[:1000]
    if "# $ conda create --name" in header or "@EXPLICIT" in header:
        return Manifest(document.path)
    statements = list(islice(_statements(document), MOST_REQUIREMENTS + 1))
    at_most(len(statements), MOST_REQUIREMENTS, "requirements")
    entries = [entry for statement, line in statements for entry in entries_of(statement, line)]
    generated = re.search(_GENERATED, header) if "enerated" in header else None
    return Manifest(
        document.path,
        tuple(entry for entry in entries if isinstance(entry, RequirementLine)),
        tuple(entry for entry in entries if isinstance(entry, InstallerOption)),
        tuple(entry for entry in entries if isinstance(entry, BadLine)),
        generated[1].lower() if generated else None,
    )


def is_index_page(text: str) -> bool:
    return text.startswith("http") and re.fullmatch(r"https?://\S*/whl(/[\w.]+){0,3}/?(?<!\.whl)", text) is not None


def _statements(document: Document) -> Iterator[tuple[SourceText, Span]]:
    for parts, line in _logical_lines(document):
        joined = SourceText.joined(parts)
        comment = _COMMENT.search(joined.text)
        statement = (joined.part(0, comment.start()) if comment else joined).stripped()
        if statement.text:
            yield statement, line


def _logical_lines(document: Document) -> Iterator[tuple[list[SourceText], Span]]:
    parts: list[SourceText] = []
    start = offset = 0
    for with_end, text in zip(document.text.splitlines(keepends=True), document.text.splitlines(), strict=True):
        is_comment = text.lstrip().startswith("#")
        continues = text.endswith("\\") and not is_comment and not _ends_in_half_a_character(text)
        parts.append(SourceText.at(document.path, "" if is_comment else text.rstrip("\\"), offset))
        end, offset = offset + len(text), offset + len(with_end)
        if not continues or offset == len(document.text):
            yield parts, Span(document.path, start, end)
            parts, start = [], offset


def _ends_in_half_a_character(line: str) -> bool:
    """Whether its last backslash follows bytes that are not UTF-8. Shift-JIS writes U+8868 as 0x95 and a backslash."""
    return has_kept_bytes(line) and not line[-2].isascii()


def entries_of(statement: SourceText, line: Span) -> list[Entry]:
    try:
        return list(_parse(statement, line))
    except ValueError as error:
        return [refused(statement, error)]


def _parse(statement: SourceText, line: Span) -> Iterator[Entry]:
    first_option = _FIRST_OPTION.search(statement.text)
    split = first_option.start() if first_option else len(statement.text)
    arguments = parse_arguments(statement.part(split)) if first_option else []
    if split == 0:
        yield from _option_line(statement, arguments, line)
        return
    requirement = statement.part(0, split).stripped()
    if is_index_page(requirement.text) or is_index_page(requirement.text.partition("@")[2].strip()):
        raise ValueError("it is the address of an index, not of a package")
    if project := local_project(requirement.text):
        yield InstallerOption("project", project, requirement.span(), entry_span=line, syntax="fixed")
    elif requirement_line := parse_requirement(requirement, line):
        yield requirement_line._replace(hashed=any(argument.name == "hash" for argument in arguments))
    if ignored := [argument for argument in arguments if argument.name in _SOURCE_OPTIONS[1:4]]:
        span = ignored[0].span._replace(end=ignored[-1].span.end)
        yield BadLine("ignored-option", span, statement.text, "", _apart(requirement, arguments), statement.span())


def _option_line(statement: SourceText, arguments: list[Argument], line: Span) -> Iterator[Entry]:
    named: dict[str | None, list[Argument]] = {}
    for argument in arguments:
        named.setdefault(argument.name, []).append(argument)
    if "editable" in named:
        editable = named["editable"][0]
        if project := local_project(editable.value):
            yield InstallerOption("project", project, editable.span, entry_span=line, syntax="fixed")
        elif requirement_line := parse_requirement(
            SourceText.at(line.path, editable.value, editable.value_span.start), line
        ):
            yield requirement_line
        return
    if include := named.get("requirement") or named.get("constraint"):
        effective = include[:1]
    else:
        named["index-url"] = named.get("index-url", [])[-1:]
        named["find-links"] = named.get("find-links", [])[:1]
        effective = [argument for name in _SOURCE_OPTIONS for argument in named.get(name, ())]
    for argument in effective:
        yield InstallerOption(cast(OptionKind, argument.name), argument.value, argument.span, argument.value_span, line)
    if dropped := named.get(None):
        text = " ".join(argument.value for argument in dropped)
        span = dropped[0].span._replace(end=dropped[-1].span.end)
        yield BadLine("ignored-requirement", span, text, "", _apart(None, arguments), statement.span())


def _apart(requirement: SourceText | None, arguments: list[Argument]) -> tuple[str, ...]:
    """Each source option on a line of its own, then each requirement."""
    flags = {"find-links": "-f"}
    options, own, requirements = [], [], []
    for name, value, *_ in arguments:
        if name is None:
            requirements.append(value)
        elif name in ("hash", "config-settings"):
            own.append(f"--{name}={value}")
        else:
            options.append(f"{flags.get(name, f'--{name}')} {value}".rstrip())
    return (*options, *([" ".join([requirement.text, *own])] if requirement else []), *requirements)


def refused(statement: SourceText, error: ValueError) -> BadLine:
    from torchready.formats.misspellings import respelled

    slip, lines = respelled(statement.text) if len(statement.text) < _LONGEST_GUESS else ("", [])
    # The messages of `packaging` go on to draw the line, and speak of grammar more than of the mistake.
    reason = slip or ("" if type(error) is not ValueError else str(error))
    meant = tuple(lines) if lines != [statement.text] and all(map(_is_valid, lines)) else ()
    return BadLine("invalid", statement.span(), statement.text, reason, meant, statement.span())


def _is_valid(text: str) -> bool:
    statement = SourceText.at("", text, 0)
    try:
        return not any(isinstance(entry, BadLine) for entry in _parse(statement, statement.span()))
    except ValueError:
        return False
