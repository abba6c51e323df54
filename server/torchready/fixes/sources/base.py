"""What a source editor is, and the questions about a solution that every editor asks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import MarkerSplit
from torchready.matrix.builds import ANY_VARIANT, PYPI, Build
from torchready.model.requirement import InstallerOption
from torchready.resolve.solution import Solution

FOR_ALL_PACKAGES = ", searched for all packages"
"""How an --extra-index-url differs from pages that hold torch's packages alone."""


class SourceEdit(NamedTuple):
    """A draft whose sources offer a solution's builds. Its requirement lines may not choose them yet."""

    draft: Draft
    how: str = ""
    """What follows the index's name in the fix's title, such as " with a uv source"."""
    from_pypi: bool = False
    drops_labels: bool = False
    """The source holds on some platforms only, so a label could not be found on the others."""
    split: MarkerSplit | None = None
    """The machines for which the source holds, if it has a marker."""
    names_files: bool = False
    """No source can offer the builds, so each line has to name its wheel."""


class SourceEditor(ABC):
    """Writes sources in the form that one installer reads. Its methods may raise NotEditable."""

    @abstractmethod
    def edits_for(self, draft: Draft, solution: Solution, *, as_index: bool) -> Iterator[SourceEdit]:
        """Yield the edits after which the route offers the solution's builds, smallest first.

        `as_index` asks for a whole index, where the form can also name one page for each package.
        """

    def keep_pypi(self, draft: Draft, index: InstallerOption) -> Iterator[DraftEdit]:
        """Yield the fixes after which other packages come from PyPI again, and not from this PyTorch index."""
        return iter(())


def unedited_sources(draft: Draft, solution: Solution) -> SourceEdit | None:
    """Return the sources as they are, if they offer the solution already."""
    sources = draft.install.prediction.sources
    builds = index_builds(draft, solution)
    if all(sources.for_package(build.package).offering(build) or comes_from_pypi(draft, build) for build in builds):
        return SourceEdit(draft)
    if pypi_suffices(draft, solution) and all(sources.for_package(build.package).has_pypi for build in builds):
        return SourceEdit(draft, from_pypi=True)
    return None


def index_builds(draft: Draft, solution: Solution) -> list[Build]:
    """Return the solution's builds of the packages that PyTorch's index builds for each variant."""
    return [build for name, build in solution.builds.items() if draft.matrix.packages[name].has_index_builds]


def index_packages(draft: Draft) -> list[str]:
    """Return the route's packages that PyTorch's index builds for each variant."""
    return [name for name in draft.install.requirements if draft.matrix.packages[name].has_index_builds]


def comes_from_pypi(draft: Draft, build: Build) -> bool:
    """Tell whether the route gets a build from PyPI because it has no GPU code, and is the same file everywhere."""
    if build.variant != ANY_VARIANT or not draft.install.prediction.sources.for_package(build.package).has_pypi:
        return False
    same_release = draft.matrix.builds(build.package, draft.install.target.platform).of(build.release)
    return any(PYPI in other.where for other in same_release)


def pypi_suffices(draft: Draft, solution: Solution) -> bool:
    """Tell whether PyPI has the solution, and no line asks for a label that only PyTorch's index has."""
    labelled = [name for name, requirement in draft.install.requirements.items() if requirement.label]
    return solution.on_pypi and not any(solution.builds[name].label for name in labelled if name in solution.builds)
