"""Conda's way of naming a package: `pytorch::pytorch=2.1.0=py3.10_cuda12.1*`."""

import re
from collections.abc import Iterable

from packaging.specifiers import SpecifierSet

from torchready.formats.source_text import SourceText
from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.requirement import InstallerOption, RequirementLine
from torchready.model.text import Span

_LONGEST = 200
_RENAMED = {"pytorch": ("torch", ""), "pytorch-cpu": ("torch", "cpu"), "pytorch-gpu": ("torch", "gpu")}


def conda_entries(source: SourceText) -> list[RequirementLine | InstallerOption]:
    head = re.match(r"(?:(\S+)::)?([\w.-]+)\s*(.*)", source.text[:_LONGEST])
    if head is None:
        return []
    version, _, build = re.sub(r"(?<=[\w*])[= ]\s*(?=[\w*])", "\0", head[3].strip(), count=1).partition("\0")
    line = conda_requirement(head[2], version, build, source.span())
    line = line._replace(name_span=source.span(*head.span(2)), version_span=source.span(head.start(3)))
    return [line, InstallerOption("channel", head[1], package=line.name)] if head[1] else [line]


def conda_requirement(name: str, version: str, build: str, span: Span) -> RequirementLine:
    """One equals sign, or none, matches every version that starts so."""
    name, implied = _RENAMED.get(name.lower(), (name.lower(), ""))
    prefix = re.fullmatch(r"=?\s*([0-9]+(?:\.[0-9]+)*)\.?\*?", version)
    if prefix:
        version = f"=={prefix[1]}" if prefix[1].count(".") >= 2 else f"=={prefix[1]}.*"
    try:
        specifier = SpecifierSet(version)
    except ValueError:
        specifier = SpecifierSet()
    return RequirementLine(name, specifier, span, span, span, span, span, syntax="fixed", conda_build=build or implied)


def pinned_version(lines: Iterable[RequirementLine], *names: str) -> Numbers | None:
    """The major and minor version to which one of these packages is held."""
    parts = (part for line in lines if line.name in names for part in line.specifier if part.operator == "==")
    found = next((parse_numbers(part.version) for part in parts), None)
    return found[:2] if found and len(found) > 1 else None
