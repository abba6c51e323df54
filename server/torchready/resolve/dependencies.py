"""Torch's own dependencies, such as triton. An installer passes over a build if it cannot have them."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.releases import Dependency
from torchready.matrix.values import satisfies
from torchready.model.requirement import RequirementLine
from torchready.resolve.requirements import MergedRequirement, active_lines, merged_requirement, overridden_away
from torchready.resolve.sources import FROZEN_LISTING, Source, Sources


class Unmet(NamedTuple):
    torch: Build
    dependency: Dependency
    clash: MergedRequirement | None = None
    """What the project asks for instead. None when the fault is that no source has the dependency."""


def unmet_dependencies(
    torch: Build, lines: Sequence[RequirementLine], sources: Sources, target: Target, matrix: Matrix
) -> list[Unmet]:
    """`pins` are all of a route's, whatever their markers."""
    python = target.python.version if target.python else None
    dropped, active = overridden_away(lines, target), active_lines(lines, target)
    unmet = []
    for dependency in matrix.packages.dependencies_of(torch, target.platform, python):
        requirement = merged_requirement(dependency.name, active)
        if requirement.url or dependency.name in dropped:
            continue
        if _clashes(requirement, dependency):
            unmet.append(Unmet(torch, dependency, requirement))
        elif dependency.index_only and not _is_offered(dependency.name, torch, sources):
            unmet.append(Unmet(torch, dependency))
    return unmet


def _clashes(requirement: MergedRequirement, dependency: Dependency) -> bool:
    if not requirement.specifier or not dependency.specifier or any(line.override for line in requirement.lines):
        return False
    named = [*MergedRequirement(dependency.name, dependency.specifier).floors, *requirement.floors]
    return not any(satisfies(str(one), f"{dependency.specifier},{requirement.public_specifier}") for one in named)


def _is_offered(name: str, torch: Build, sources: Sources) -> bool:
    return any(may_hold(source, name, torch) for source in sources.for_package(name).all)


def may_hold(source: Source, name: str, torch: Build) -> bool:
    """Whether `source` can have a dependency of `torch` that PyPI lacks."""
    if source.kind == "pytorch":
        return source.page in ("", name) or (source.page == FROZEN_LISTING and FROZEN_LISTING in torch.where)
    if source.kind == "files":
        is_its_own = source.option is not None and source.option.package == name
        return is_its_own or any(canonicalize_name(file.partition("-")[0]) == name for file in source.files)
    return source.kind == "unknown"
