"""Resolves torch and its companions to wheels for one machine, as pip does."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from torchready.backends.registry import required_backend
from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.project.route import Route
from torchready.resolve.candidates import Candidate, CandidateFinder, finder_for
from torchready.resolve.dependencies import Unmet, unmet_dependencies
from torchready.resolve.failures import PRECEDENCE, ResolutionFailure, Unpredictable, diagnose
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.selection import explain_conflict, select_releases
from torchready.resolve.sources import Sources


class WheelResolver(NamedTuple):
    """A route's installer at work on one machine."""

    route: Route
    target: Target
    matrix: Matrix
    installed: Mapping[str, Candidate] = MappingProxyType({})
    """What an earlier install left, and this one may keep."""
    chosen: Mapping[str, str] = MappingProxyType({})
    """The releases that the installer comes to as it resolves other packages too. They are tried first."""

    def elsewhere(self, target: Target) -> "WheelResolver":
        """Return the same installer on another machine, where nothing is installed."""
        return WheelResolver(self.route, target, self.matrix, chosen=self.chosen)

    def resolve(self, asked: Prediction, requirements: Mapping[str, MergedRequirement]) -> Prediction:
        """Fill in `asked` with the wheels for `requirements`, which are its own or those that a lock has narrowed."""
        finders = {name: self.finder(requirement, asked.sources) for name, requirement in requirements.items()}
        problems = {name: diagnose(finder, requirements["torch"]) for name, finder in finders.items()}
        failures = [problem for problem in problems.values() if isinstance(problem, ResolutionFailure)]
        if failures:
            return asked._replace(failure=min(failures, key=lambda failure: PRECEDENCE.index(failure.kind)))

        unknown = next((problem for problem in problems.values() if isinstance(problem, Unpredictable)), None)
        torch = finders.pop("torch")
        # An unknown companion could move a torch that is not pinned.
        if unknown and (problems["torch"] or not torch.requirement.is_pinned):
            return asked._replace(unknown=unknown)

        companions = _in_resolution_order(finder for name, finder in finders.items() if problems[name] is None)
        prediction = self._select(asked, torch, companions)
        if prediction.failure:
            return prediction
        selected = prediction.selected
        if ambiguity := self._ambiguity(torch, selected["torch"]):
            return asked._replace(unknown=ambiguity, unmet=prediction.unmet)
        in_file_order = {name: selected[name] for name in requirements if name in selected}
        return prediction._replace(selected=in_file_order, unknown=unknown)

    def finder(self, requirement: MergedRequirement, sources: Sources) -> CandidateFinder:
        finder = finder_for(requirement, sources, self.target, self.matrix)
        if self.route.building.allowed_files(requirement.name) == "wheels":
            finder = finder.without(lambda build: build.from_source)
        if release := self.chosen.get(requirement.name):
            finder = finder.starting_at(release)
        installed = self.installed.get(requirement.name)
        if installed is None:
            return finder
        return finder.prefer_installed(installed, upgrade=self._upgrades(requirement))

    def _upgrades(self, requirement: MergedRequirement) -> bool:
        """Tell whether the installer looks for a newer version, though the installed one satisfies the requirement."""
        root = self.route.root
        if root.replaces == "unsatisfied":
            return False
        return requirement.via is None or root.upgrades_dependencies

    def _select(self, asked: Prediction, torch: CandidateFinder, companions: list[CandidateFinder]) -> Prediction:
        """Select the wheels, and again if the installer would give up that torch for want of a dependency."""
        selected = select_releases(torch, companions)
        if selected is None:
            return asked._replace(failure=explain_conflict(torch, companions))
        unmet = self._unmet(selected["torch"].build, asked.sources)
        if not unmet:
            return asked._replace(selected=selected)

        remaining = torch.without(lambda build: bool(self._unmet(build, asked.sources)))
        selected = select_releases(remaining, companions)
        if selected is None:
            failure = ResolutionFailure("conflict" if unmet[0].clash else "missing-index", torch.requirement)
            return asked._replace(failure=failure, unmet=unmet[0])
        return asked._replace(selected=selected, unmet=unmet[0])

    def _unmet(self, torch: Build, sources: Sources) -> list[Unmet]:
        is_installed = "torch" in self.installed and torch == self.installed["torch"].build
        if is_installed or not self.route.root.with_dependencies:
            return []
        return unmet_dependencies(torch, self.route.lines, sources, self.target, self.matrix)

    def _ambiguity(self, torch: CandidateFinder, selected: Candidate) -> Unpredictable | None:
        """Return why another build may be taken in place of the selected one. With no GPU, either will do."""
        if not self.route.profile.tag_order_varies or required_backend(self.target) is None:
            return None
        twin = torch.twin_of(selected)
        if twin is None:
            return None
        places = " and ".join(candidate.source.name for candidate in (selected, twin) if candidate.source)
        reason = f"{places} have different builds of one version, and which one is installed depends on pip's version"
        return Unpredictable(torch.requirement, reason)


def _in_resolution_order(companions: Iterable[CandidateFinder]) -> list[CandidateFinder]:
    """Sort the predictable companions as pip does: pinned, capped, otherwise limited, then in the file's order."""

    def looseness(finder: CandidateFinder) -> tuple[bool, bool, bool]:
        requirement = finder.requirement
        return not requirement.exact, "<" not in requirement.specifier, not requirement.specifier

    return sorted(filter(is_predictable, companions), key=looseness)


def is_predictable(companion: CandidateFinder) -> bool:
    """Tell whether the matrix holds what the sources have of a companion. For most, it holds only PyPI's files."""
    if companion.package.has_index_builds:
        return True
    requirement, sources = companion.requirement, companion.sources
    if requirement.url or sources.unknown:
        return False
    if not sources.has_pypi and not requirement.exact:
        return False
    return companion.has_candidates
