"""Requirement files, read as pip reads them, except that one bad line does not stop the rest."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import cast

from torchready.formats.limits import MOST_REQUIREMENTS, check_limit
from torchready.formats.misspellings import correct_line
from torchready.formats.pip_options import PipArgument, parse_arguments
from torchready.formats.requirement import Entry, is_local_project, manifest_of, parse_requirement
from torchready.formats.source_text import SourceText
from torchready.model.building import NO_SETTINGS, BuildSettings
from torchready.model.encoding import has_kept_bytes
from torchready.model.requirement import BadLine, InstallerOption, Manifest, OptionKind
from torchready.model.text import Document, Span

_COMMENT = re.compile(r"(?<!\S)#")
_FIRST_OPTION = re.compile(r"(?:^| )-")
_GENERATED = r"(?im)^#.{0,80}\b(?:auto)?generated (?:by|with|via) (pip-compile|uv|pdm|rye|poetry|hatch)\b"
_INDEX_OPTIONS = ("index-url", "extra-index-url", "find-links")
_HEADER_LENGTH = 1000
_LONGEST_CORRECTED_LINE = 1000


def parse_requirements_txt(document: Document) -> list[Manifest]:
    return [parse_requirements(document)]


def parse_requirements(document: Document) -> Manifest:
    header = document.text[:_HEADER_LENGTH]
    is_for_conda = "# $ conda create --name" in header or "@EXPLICIT" in header
    if is_for_conda:
        return Manifest(document.path)
    statements = list(islice(_statements(document), MOST_REQUIREMENTS + 1))
    check_limit(len(statements), MOST_REQUIREMENTS, "requirements")
    entries = [entry for statement, entry_span in statements for entry in entries_of(statement, entry_span)]
    building = building_of(statement for statement, _ in statements) if "-binary" in document.text else NO_SETTINGS
    return manifest_of(document.path, entries)._replace(generator=_generator(header), building=building)


def nameless_lines(document: Document) -> list[str]:
    """Return the lines that install an archive whose package has no name here, such as a repository's main.zip."""
    statements = (statement for statement, span in _statements(document) if not entries_of(statement, span))
    return [statement.text for statement in statements if not statement.text.startswith("-")]


def building_of(statements: Iterable[SourceText]) -> BuildSettings:
    """Read the lines such as `--only-binary :all:`. Isolation cannot be turned off in a requirements file."""
    from torchready.formats.build_settings import from_flags

    arguments = []
    for statement in statements:
        if statement.text.startswith("--"):
            with suppress(ValueError):
                arguments += parse_arguments(statement)
    return from_flags((argument.name, argument.value) for argument in arguments if argument.name)


def _generator(header: str) -> str | None:
    # The plain test spares most files the compiling of the pattern.
    if "enerated" in header and (match := re.search(_GENERATED, header)):
        return match[1].lower()
    return None


def is_index_page(text: str) -> bool:
    """Tell whether an address is laid out as one of PyTorch's indexes, such as `https://example.org/whl/cu126`."""
    return text.startswith("http") and re.fullmatch(r"https?://\S*/whl(/[\w.]+){0,3}/?(?<!\.whl)", text) is not None


def _statements(document: Document) -> Iterator[tuple[SourceText, Span]]:
    """Yield each logical line that is not empty, without its comment, and its span with that comment."""
    for line, entry_span in _logical_lines(document):
        comment = _COMMENT.search(line.text)
        statement = (line.part(0, comment.start()) if comment else line).stripped()
        if statement.text:
            yield statement, entry_span


def _logical_lines(document: Document) -> Iterator[tuple[SourceText, Span]]:
    parts: list[SourceText] = []
    start = offset = 0
    for with_end, text in zip(document.text.splitlines(keepends=True), document.text.splitlines(), strict=True):
        is_comment = text.lstrip().startswith("#")
        continues = text.endswith("\\") and not is_comment and not _ends_in_half_a_character(text)
        parts.append(SourceText.at(document.path, "" if is_comment else text.rstrip("\\"), offset))
        end = offset + len(text)
        offset += len(with_end)
        if not continues or offset == len(document.text):
            yield SourceText.joined(parts), Span(document.path, start, end)
            parts, start = [], offset


def _ends_in_half_a_character(line: str) -> bool:
    """Tell whether a last backslash follows bytes that are not UTF-8. Shift-JIS writes U+8868 as 0x95 and 0x5C."""
    return has_kept_bytes(line) and not line[-2].isascii()


def entries_of(statement: SourceText, entry_span: Span) -> list[Entry]:
    try:
        return list(_parse(statement, entry_span))
    except ValueError as error:
        return [invalid_line(statement, error)]


def _parse(statement: SourceText, entry_span: Span) -> Iterator[Entry]:
    first_option = _FIRST_OPTION.search(statement.text)
    split = first_option.start() if first_option else len(statement.text)
    arguments = parse_arguments(statement.part(split)) if first_option else []
    if split == 0:
        yield from _option_line(statement, arguments, entry_span)
        return

    requirement = statement.part(0, split).stripped()
    if is_index_page(requirement.text) or is_index_page(requirement.text.partition("@")[2].strip()):
        raise ValueError("it is the address of an index, not of a package")
    if is_local_project(requirement.text):
        yield InstallerOption("project", requirement.text, requirement.span(), entry_span=entry_span, syntax="fixed")
    elif line := parse_requirement(requirement, entry_span):
        yield line._replace(hashed=any(argument.name == "hash" for argument in arguments))
    if ignored := [argument for argument in arguments if argument.name in _INDEX_OPTIONS]:
        yield BadLine(
            kind="ignored-option",
            span=_span_of(ignored),
            text=statement.text,
            rewritten=_on_separate_lines(requirement, arguments),
            statement=statement.span(),
        )


def _option_line(statement: SourceText, arguments: Sequence[PipArgument], entry_span: Span) -> Iterator[Entry]:
    by_name: defaultdict[str | None, list[PipArgument]] = defaultdict(list)
    for argument in arguments:
        by_name[argument.name].append(argument)
    if by_name["editable"]:
        yield from _editable(by_name["editable"][0], entry_span)
        return

    for argument in _effective_options(by_name):
        yield InstallerOption(
            kind=cast(OptionKind, argument.name),
            value=argument.value,
            span=argument.span,
            value_span=argument.value_span,
            entry_span=entry_span,
        )
    if requirements := by_name[None]:
        yield BadLine(
            kind="ignored-requirement",
            span=_span_of(requirements),
            text=" ".join(argument.value for argument in requirements),
            rewritten=_on_separate_lines(None, arguments),
            statement=statement.span(),
        )


def _editable(argument: PipArgument, entry_span: Span) -> Iterator[Entry]:
    source = SourceText.at(entry_span.path, argument.value, argument.value_span.start)
    if is_local_project(argument.value):
        yield InstallerOption("project", argument.value, argument.span, entry_span=entry_span, syntax="fixed")
    elif line := parse_requirement(source, entry_span):
        yield line


def _effective_options(by_name: Mapping[str | None, list[PipArgument]]) -> list[PipArgument]:
    """Return the options of one line that pip obeys, in the order in which it applies them."""
    if includes := [*by_name["requirement"], *by_name["constraint"]]:
        return includes[:1]
    return [
        *by_name["no-index"],
        *by_name["index-url"][-1:],
        *by_name["extra-index-url"],
        *by_name["find-links"][:1],
        *by_name["pre"],
    ]


def _span_of(arguments: Sequence[PipArgument]) -> Span:
    return arguments[0].span._replace(end=arguments[-1].span.end)


def _on_separate_lines(requirement: SourceText | None, arguments: Sequence[PipArgument]) -> tuple[str, ...]:
    """Return each of the file's options on a line of its own, then each requirement."""
    file_options, requirement_options, requirements = [], [], []
    for argument in arguments:
        if argument.name is None:
            requirements.append(argument.value)
        elif argument.name in ("hash", "config-settings"):
            requirement_options.append(f"--{argument.name}={argument.value}")
        else:
            flag = "-f" if argument.name == "find-links" else f"--{argument.name}"
            file_options.append(f"{flag} {argument.value}".rstrip())
    if requirement:
        requirements.insert(0, " ".join([requirement.text, *requirement_options]))
    return (*file_options, *requirements)


def invalid_line(statement: SourceText, error: ValueError) -> BadLine:
    """Describe a line that pip refuses, with the lines that were probably meant."""
    reason, meant = "", list[str]()
    if len(statement.text) < _LONGEST_CORRECTED_LINE:
        reason, meant = correct_line(statement.text)
    # The subclasses are `packaging`'s. Their messages draw the line, and speak of grammar more than of the mistake.
    if not reason and type(error) is ValueError:
        reason = str(error)
    is_correction = meant != [statement.text] and all(map(_is_valid, meant))
    return BadLine(
        kind="invalid",
        span=statement.span(),
        text=statement.text,
        reason=reason,
        rewritten=tuple(meant) if is_correction else (),
        statement=statement.span(),
    )


def _is_valid(text: str) -> bool:
    statement = SourceText.at("", text, 0)
    try:
        return not any(isinstance(entry, BadLine) for entry in _parse(statement, statement.span()))
    except ValueError:
        return False
