"""A change to a route's sources after which they offer a solution's builds."""

from typing import NamedTuple

from torchready.fixes.draft import Draft
from torchready.matrix.builds import PYPI, Build
from torchready.resolve.solve import Solution


class SourceEdit(NamedTuple):
    draft: Draft
    how: str = ""
    """What was added, such as "-f"."""
    from_pypi: bool = False
    drops_labels: bool = False
    """The source holds on some platforms only, so a label could not be found on the others."""


def tracked_builds(draft: Draft, solution: Solution) -> list[Build]:
    return [build for name, build in solution.builds.items() if name in draft.context.matrix.tracked]


def only_on_the_index(draft: Draft, solution: Solution) -> list[str]:
    """The dependencies of the solution's torch that PyPI lacks."""
    target, packages = draft.install.target, draft.context.matrix.packages
    needed = packages.dependencies_of(solution.torch, target.platform, target.python.version if target.python else None)
    return [one.name for one in needed if one.index_only]


def pypi_has(draft: Draft, build: Build) -> bool:
    """For a build with no GPU code, which is the same file everywhere."""
    rows = draft.context.matrix.builds(build.package, draft.install.target.platform).of(build.release)
    has_pypi = draft.install.prediction.sources.for_package(build.package).has_pypi
    return build.variant == "any" and has_pypi and any(PYPI in row.where for row in rows)


def pypi_will_do(draft: Draft, solution: Solution) -> bool:
    requirements = draft.install.requirements
    return solution.on_pypi and not any(
        requirement.label and solution.builds[name].label
        for name, requirement in requirements.items()
        if name in solution.builds
    )


def unchanged(draft: Draft, solution: Solution) -> SourceEdit | None:
    """The sources as they are, if they will do."""
    sources = draft.install.prediction.sources
    builds = tracked_builds(draft, solution)
    if all(sources.for_package(build.package).offering(build) or pypi_has(draft, build) for build in builds):
        return SourceEdit(draft)
    if pypi_will_do(draft, solution) and all(sources.for_package(build.package).has_pypi for build in builds):
        return SourceEdit(draft, from_pypi=True)
    return None
