"""One requirement, in any form that pip takes, with the positions of its parts."""

import re
from functools import lru_cache

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchready.formats.source_text import SourceText
from torchready.model.requirement import RequirementLine
from torchready.model.text import Span
from torchready.model.urls import file_name

_HEAD = re.compile(r"(?P<name>[A-Za-z0-9][A-Za-z0-9._-]*)(?:\s*\[[^\]]*\])?")
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+://|file:")
_PATH = re.compile(r"\.|(?!.*://)[^@=<>]*[/\\]|[^@=<>]*\.(whl|zip|tar\.gz)(\[[^\]]*\])?$")
_ANY = SpecifierSet()


def parse_requirement(source: SourceText, line: Span) -> RequirementLine | None:
    """None for a folder or an archive whose package has no name here. Raises ValueError for what pip refuses."""
    text = source.text
    is_url = _URL.match(text) is not None
    body, _, marker_text = text.partition("; " if is_url else ";")
    body = body.rstrip()
    marker = parse_marker(marker_text.strip()) if marker_text.strip() else None
    whole, marker_span = source.span(0, len(body)), source.span(len(body))
    if is_url or _PATH.match(body):
        name = _name_in_location(body)
        return (
            RequirementLine(name, _ANY, whole, line, whole, whole, marker_span, marker=marker, url=body)
            if name
            else None
        )

    head = _HEAD.match(body)
    if head is None:
        raise ValueError(f"{body!r} does not start with a name")
    rest = body[head.end() :]
    name_span = source.span(0, head.end("name"))
    version_span = source.span(len(body) - len(rest.lstrip()), len(body))
    requirement_line = RequirementLine(
        canonicalize_name(head["name"]), _ANY, whole, line, name_span, version_span, marker_span, marker=marker
    )
    if "${" in rest:
        # What pip will put there is not known, which is all that can be said of most URLs too.
        return requirement_line._replace(url=rest.strip().removeprefix("@").strip())
    parsed = _requirement(body)
    return requirement_line._replace(specifier=parsed.specifier, extras=frozenset(parsed.extras), url=parsed.url)


def local_project(text: str) -> str | None:
    """`text`, if it names a folder to install, with or without extras."""
    if not text.startswith("."):
        return None
    return text if re.fullmatch(r"\.\.?(?:/[\w.-]*)*(?<!\.whl)(?<!\.gz)(?<!\.zip)(?:\[[\w, -]*\])?", text) else None


def _name_in_location(location: str) -> str | None:
    if egg := re.search(r"[#&]egg=([A-Za-z0-9][A-Za-z0-9._-]*)", location):
        return canonicalize_name(egg[1])
    name = file_name(location)
    if repository := re.match(r"git\+\w+://[^/]+/[\w.-]+/([A-Za-z0-9][\w.-]*?)(?:\.git)?(?:[/@#]|$)", location):
        # Most packages are named as their repository is.
        return "torch" if repository[1] == "pytorch" else canonicalize_name(repository[1])
    return canonicalize_name(name.partition("-")[0]) if name.endswith(".whl") else None


# An editor sends the whole file again on every keystroke.
@lru_cache(maxsize=4096)
def _requirement(text: str) -> Requirement:
    return Requirement(text)


@lru_cache(maxsize=512)
def parse_marker(text: str) -> Marker:
    try:
        return Marker(text)
    except (RecursionError, SyntaxError) as error:
        raise ValueError("the marker cannot be parsed") from error
