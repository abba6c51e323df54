"""Conda's way of naming a package: `pytorch::pytorch=2.1.0=py3.10_cuda12.1*`."""

import re
from collections.abc import Iterable

from packaging.specifiers import SpecifierSet

from torchready.formats.requirement import fixed_requirement
from torchready.formats.source_text import SourceText
from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.requirement import InstallerOption, RequirementLine
from torchready.model.text import Span

_LONGEST_SPEC = 200
_SPEC = r"(?:(?P<channel>\S+)::)?(?P<name>[\w.-]+)\s*(?P<version>.*)"
_BEFORE_BUILD = r"(?<=[\w*])[= ]\s*(?=[\w*])"
_TORCH_PACKAGES = {"pytorch": "", "pytorch-cpu": "cpu", "pytorch-gpu": "gpu"}
"""Conda's names for torch, each with the build that it implies."""


def conda_entries(source: SourceText) -> list[RequirementLine | InstallerOption]:
    """Parse a spec into its requirement, and its channel if it names one."""
    spec = re.match(_SPEC, source.text[:_LONGEST_SPEC])
    if spec is None:
        return []
    version, *build = re.split(_BEFORE_BUILD, spec["version"].strip(), maxsplit=1)
    line = conda_requirement(spec["name"], version, "".join(build), source.span())
    line = line._replace(name_span=source.span(*spec.span("name")), version_span=source.span(spec.start("version")))
    if spec["channel"]:
        return [line, InstallerOption("channel", spec["channel"], package=line.name)]
    return [line]


def conda_requirement(name: str, version: str, build: str, span: Span) -> RequirementLine:
    name = name.lower()
    if not build:
        build = _TORCH_PACKAGES.get(name, "")
    line = fixed_requirement("torch" if name in _TORCH_PACKAGES else name, _specifier(version), span)
    return line._replace(conda_build=build)


def _specifier(version: str) -> SpecifierSet:
    """Translate conda's version. With one equals sign, or none, `2.1` matches every version that starts so."""
    if prefix := re.fullmatch(r"=?\s*([0-9]+(?:\.[0-9]+)*)\.?\*?", version):
        has_patch_number = prefix[1].count(".") > 1
        version = f"=={prefix[1]}" if has_patch_number else f"=={prefix[1]}.*"
    try:
        return SpecifierSet(version)
    except ValueError:
        return SpecifierSet()


def pinned_version(lines: Iterable[RequirementLine], *names: str) -> Numbers | None:
    """Return the major and minor version to which the first pin of one of these packages holds it."""
    pins = [part.version for line in lines if line.name in names for part in line.specifier if part.operator == "=="]
    version = parse_numbers(pins[0]) if pins else None
    return version[:2] if version and len(version) > 1 else None
