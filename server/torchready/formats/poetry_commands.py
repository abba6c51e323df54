"""`poetry source add` and `poetry add`, as the project that they leave."""

import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.utils import canonicalize_name

from torchready.formats.requirement import Entry, manifest_of, parse_requirement
from torchready.formats.requirements_txt import invalid_line
from torchready.formats.shell import Word
from torchready.formats.source_text import SourceText
from torchready.formats.toml_requirements import as_specifier, valid_or_any
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption, Manifest, OptionKind

_PROGRAM = re.compile(r"(?i)(?:.*[/\\])?poetry(?:\.exe)?")
_FLAG_WITH_VALUE = r"-[pGECP]|--(?:source|priority|python|platform|markers|group|extras|optional|directory|project)"
_OWN_CONSTRAINT = re.compile(r"(?P<package>[\w.-]+(?:\[[\w, .-]*\])?)(?:@|=(?!=)|(?=\^))(?P<constraint>[^/:]+)")
"""Poetry's way, as in `torch@^2.5` and `torch=2.5.1`."""


def poetry_additions(statements: Sequence[Sequence[Word]]) -> Iterator[Manifest]:
    """Yield one install for all the packages that are added, since Poetry locks them together."""
    sources: dict[str, tuple[str, str]] = {}
    entries: list[Entry] = []
    first: Word | None = None
    python = ""
    for words in statements:
        start = next((place for place, word in enumerate(words[:3]) if _PROGRAM.fullmatch(word.text)), len(words))
        flags, arguments = _flags_and_arguments(words[start + 1 :])
        texts = [word.text for word in arguments]
        if texts[:2] == ["source", "add"] and len(texts) > 2:
            address = texts[3] if len(texts) > 3 else PYPI_BY_NAME
            sources[texts[2].lower()] = address, flags.get("--priority") or flags.get("-p") or "primary"
        elif texts[:1] == ["add"]:
            first, python = first or words[0], flags.get("--python", python)
            entries += (entry for word in arguments[1:] for entry in _entries(word, flags.get("--source"), sources))
    if first:
        yield manifest_of(first.span.path, [*entries, *_unbound(sources)])._replace(
            installer="poetry",
            locks=True,
            offset=first.span.start,
            requires_python=valid_or_any(as_specifier(f"~{python}" if python[:1].isdigit() else python)),
            explicit_indexes=tuple(address for address, priority in sources.values() if priority == "explicit"),
        )


def _flags_and_arguments(words: Sequence[Word]) -> tuple[dict[str, str], list[Word]]:
    flags, arguments = {}, []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.text.partition("=")
        if not name.startswith("-"):
            arguments.append(word)
        elif equals or re.fullmatch(_FLAG_WITH_VALUE, name):
            flags[name] = value if equals else next(remaining, word).text
    return flags, arguments


def _entries(word: Word, source: str | None, sources: Mapping[str, tuple[str, str]]) -> Iterator[Entry]:
    content = word.content
    if own := _OWN_CONSTRAINT.fullmatch(word.text):
        text = own["package"] + valid_or_any(as_specifier(own["constraint"]))
        content = SourceText(
            content.path, text, [*[word.span.start] * (len(text) - 1), word.span.end - 1, word.span.end]
        )
    try:
        line = parse_requirement(content, word.span)
    except ValueError as error:
        yield invalid_line(word.content, error)._replace(syntax="fixed")
        return
    if line is None:
        return
    yield line._replace(syntax="fixed")
    if source:
        address = sources[source.lower()][0] if source.lower() in sources else canonicalize_name(source)
        yield InstallerOption("bound-index", address, word.span, syntax="fixed", package=line.name)


def _unbound(sources: Mapping[str, tuple[str, str]]) -> Iterator[InstallerOption]:
    """Yield the sources that serve any package. The first primary one takes the place of PyPI."""
    primary: OptionKind = "index-url"
    for address, priority in sources.values():
        if priority == "supplemental":
            yield InstallerOption("fallback-index", address, syntax="fixed")
        elif priority != "explicit":
            yield InstallerOption(primary, address, syntax="fixed")
            primary = "extra-index-url"
