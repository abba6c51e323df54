"""Fixes for the rules whose fault is the build itself: a search through the solver's answers.

For each solution, nearest first, it tries each edit of the sources that offers the solution. It then tightens the pins
until the installer would choose it. An edit that breaks another platform is tried again under a marker.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_of, judge_of, required_backend
from torchready.backends.target import Target, platform_target
from torchready.fixes.add_ons import add_on_edits
from torchready.fixes.device_extras import device_extras, with_device_extras
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.fall_backs import floor_against_hidden_caps
from torchready.fixes.markers import MarkerSplit, split_by_processor, splits_for
from torchready.fixes.old_dependencies import without_old_dependencies
from torchready.fixes.other_platforms import are_on_unchanged_side, pin_other_platforms
from torchready.fixes.pins import (
    PinStrictness,
    admits_future_torch,
    dependency_pin_edits,
    frozen_library_edits,
    pin_edits,
    unmet_by_route,
)
from torchready.fixes.regression import PlatformOutcome, RegressionCheck, is_build_rule, other_faults, package_at_fault
from torchready.fixes.source_edits import source_edits
from torchready.fixes.sources.base import SourceEdit
from torchready.fixes.syntax import NotEditable, with_extras
from torchready.formats.requirement import parse_marker
from torchready.matrix.values import satisfies
from torchready.model.finding import Finding
from torchready.model.text import Edit
from torchready.resolve.dependencies import Unmet
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import Solution, SolveRequest
from torchready.rules import companion_mismatch, cpu_only_build
from torchready.rules.messages import build_name, first_to_change, listed

_MAX_SOLUTIONS = 12
_MAX_ATTEMPTS = 60
"""A fix that exists takes a handful. This bounds the wait where none does."""


def solve_request_for(draft: Draft, finding: Finding) -> SolveRequest:
    if package := package_at_fault(finding):
        return draft.install.request_for(package)
    request = draft.install.solve_request
    if draft.install.layer and draft.install.file_variants:
        return request._replace(backend=backend_of(draft.install.file_variants[0]))
    if finding.rule == cpu_only_build.NAME:
        # The route's own request would keep to the CPU build that its files ask for.
        return request._replace(backend=required_backend(draft.install.target))
    return request


class SearchBudget:
    """The drafts that all the searches for one fix may still try."""

    def __init__(self) -> None:
        self.attempts_left = _MAX_ATTEMPTS


class _Attempt(NamedTuple):
    """A solution, and one way to make the route's sources offer it."""

    solution: Solution
    sources: SourceEdit


class BuildSearch:
    """The search for one finding in one draft."""

    def __init__(
        self,
        draft: Draft,
        finding: Finding,
        regression_check: RegressionCheck,
        budget: SearchBudget,
        *,
        other_targets: Sequence[Target],
        may_change_version: bool,
        as_index: bool,
    ) -> None:
        """With `as_index`, a new source is written as --extra-index-url and not as -f."""
        self._draft = draft
        self._rule = finding.rule
        self._package = package_at_fault(finding)
        self._request = solve_request_for(draft, finding)
        # A dependent's new release may pull in a companion that the route does not have yet.
        self._requirements = {name: MergedRequirement(name) for name in draft.matrix.packages.with_index_builds}
        self._requirements |= self._request.requirements
        self._regression_check = regression_check
        self._other_targets = other_targets
        self._may_change_version = may_change_version
        self._as_index = as_index
        self._budget = budget
        self._tolerated: Counter[str] = Counter()
        if not may_change_version:
            # Another mismatch, which only a new version can cure, does not hold up a fix that changes none.
            self._tolerated[companion_mismatch.NAME] = draft.faults[companion_mismatch.NAME]
            if finding.rule == companion_mismatch.NAME:
                self._tolerated[companion_mismatch.NAME] -= 1

    def steps(self) -> Iterator[DraftEdit]:
        """Yield the edits that cure the fault, best first. The caller still checks each one for regressions."""
        solutions = islice(self._solutions(), _MAX_SOLUTIONS)
        for _, same_release in groupby(solutions, key=lambda solution: solution.torch.release):
            for solution in sorted(same_release, key=lambda one: not self._runs_on_all(one, self._other_targets)):
                if not self._budget.attempts_left:
                    return
                yield from self._steps_for(solution)

    def _solutions(self) -> Iterator[Solution]:
        install = self._draft.install
        if self._package and install.prediction.unknown:
            # Nothing shows that the present torch is what the package lacks.
            return
        current = install.prediction.selected.get("torch")
        # No marker tells apart two machines of one platform, so they must share a build.
        own = install.target.platform, install.target.jetson
        same_platform = [target for target in self._other_targets if (target.platform, target.jetson) == own]
        for solution in install.solutions(self._request):
            if self._package and not solution.fits(self._package):
                return
            if self._package and install.changes_nothing_for(self._package, solution):
                continue
            changes_release = current is not None and current.build.release != solution.torch.release
            if not self._may_change_version and (solution.moves or changes_release):
                # What comes after it is not what the message advises.
                return
            if self._runs_on_all(solution, same_platform):
                yield solution

    def _runs_on_all(self, solution: Solution, targets: Sequence[Target]) -> bool:
        if self._request.backend is CPU:
            return True
        torch = solution.torch
        for target in targets:
            backend = required_backend(target)
            if backend is None:
                continue
            if backend is not backend_of(torch.variant):
                return False
            if not judge_of(backend, target).accepts_wheel(torch.release, torch.variant, target, self._draft.matrix):
                return False
        return True

    def _steps_for(self, solution: Solution) -> Iterator[DraftEdit]:
        """Try one solution: first with edits for everyone, then with edits under a marker."""
        regressing: list[tuple[_Attempt, list[PlatformOutcome]]] = []
        last_failed = None
        for sources in source_edits(self._draft, solution, as_index=self._as_index):
            attempt = _Attempt(solution, sources)
            step = self._tighten_pins(attempt, None)
            if step is None:
                last_failed = attempt
            elif self._regression_check.passes(step.draft):
                yield step
            else:
                regressing.append((attempt, list(self._regression_check.regressions(step.draft))))

        target = self._draft.install.target
        for split in splits_for(target):
            for attempt, regressions in regressing:
                if are_on_unchanged_side(regressions, split) and (step := self._tighten_pins(attempt, split)):
                    yield pin_other_platforms(step, self._regression_check, split) or step

        # Where one lock serves all platforms, a regression elsewhere shows as a failure here.
        if last_failed and self._draft.route.root.locks:
            step = self._tighten_pins(last_failed, split_by_processor(target))
            if step:
                yield step

    def _tighten_pins(self, attempt: _Attempt, split: MarkerSplit | None) -> DraftEdit | None:
        """Tighten one pin at a time until the installer would choose the solution."""
        solution, sources = attempt
        if not sources.draft.install.requirements:
            return None
        if solution.torch.is_vendors:
            # Its labels and release numbers exist only where its source holds.
            split = sources.split or split
        strictness = self._initial_strictness(attempt, split)
        conflicts = [unmet for unmet in unmet_by_route(sources.draft, solution) if unmet.clash]
        while self._budget.attempts_left:
            self._budget.attempts_left -= 1
            changes_version = bool(conflicts) or self._changes_version(solution, strictness, split)
            if changes_version and not self._may_change_version:
                return None
            try:
                edits, drops_pins = self._line_edits(attempt, strictness, conflicts, split)
                draft = self._with_what_the_build_needs(sources.draft.edited(edits), solution, sources.split or split)
            except NotEditable:
                return None
            if self._is_cured(draft, solution):
                title = self._title(attempt, strictness, conflicts, draft)
                if drops_pins:
                    title += ", and drop the pins of the old build's libraries"
                return _guarded_against_hidden_caps(DraftEdit(title, draft, changes_version))
            name = _first_wrong_package(draft, solution)
            if name is None or strictness.get(name, PinStrictness.LEAVE) >= PinStrictness.LABEL:
                return None
            strictness[name] = self._stricter(name, strictness.get(name, PinStrictness.LEAVE))
        return None

    def _line_edits(
        self,
        attempt: _Attempt,
        strictness: dict[str, PinStrictness],
        conflicts: list[Unmet],
        split: MarkerSplit | None,
    ) -> tuple[list[Edit], bool]:
        """Return the edits to the requirement lines, and whether they remove the pin of a library."""
        solution, sources = attempt
        draft = sources.draft
        if sources.from_pypi or (sources.drops_labels and not solution.torch.is_vendors):
            solution = solution.without_labels()
        library_edits = []
        # The frozen libraries are Linux's.
        if split is None or platform_target("linux-x86_64").applies(parse_marker(split.changed)):
            library_edits = frozen_library_edits(draft, solution, self._draft.install)
        library_spans = {edit.span for edit in library_edits}
        conflict_edits = [edit for edit in dependency_pin_edits(draft, conflicts) if edit.span not in library_spans]
        edits = [*pin_edits(draft, solution, strictness, split), *library_edits, *conflict_edits]
        edits += add_on_edits(draft, solution, split)
        return edits, any(not edit.text for edit in library_edits)

    def _with_what_the_build_needs(self, draft: Draft, solution: Solution, split: MarkerSplit | None) -> Draft:
        draft = with_device_extras(draft, solution, split)
        return without_old_dependencies(draft, solution, self._draft.install, split)

    def _is_cured(self, draft: Draft, solution: Solution) -> bool:
        stack, selected = draft.install.stack, draft.install.prediction.selected
        if stack is None or not selected or self._request.backend not in (None, stack.torch.backend):
            return False
        if any(map(is_build_rule, other_faults(draft) - self._tolerated)):
            return False
        if solution.torch.is_vendors and _first_wrong_package(draft, solution):
            return False
        # Another build might do as well, but this is the one that the message names. A companion's names no variant.
        torch = selected["torch"].build
        has_variant = self._rule == companion_mismatch.NAME or torch.variant == solution.torch.variant
        return has_variant and torch.release == solution.torch.release

    def _initial_strictness(self, attempt: _Attempt, split: MarkerSplit | None) -> dict[str, PinStrictness]:
        solution, sources = attempt
        install, requirements = self._draft.install, self._requirements
        strictness = {choice.name: PinStrictness.CAP for choice in solution.moved_others if choice.name in requirements}
        with_builds = [name for name in solution.builds if install.matrix.packages[name].has_index_builds]
        if sources.names_files:
            return strictness | dict.fromkeys(with_builds, PinStrictness.FILE)
        if solution.torch.is_vendors and sources.draft is not self._draft and not self._keeps_build(solution):
            # A vendor builds old releases again for each new runtime, and its companions accept any torch.
            exactly = PinStrictness.LABEL if solution.torch.label else PinStrictness.PIN
            return strictness | dict.fromkeys(with_builds, exactly)
        has_pypi = sources.draft.install.prediction.sources.for_package("torch").has_pypi
        is_open = admits_future_torch(self._draft.install) and not self._may_be_held(attempt)
        if is_open and has_pypi and install.target.os != "macos":
            # An open range is capped even where it works today, because PyPI's next release would win.
            strictness |= {name: PinStrictness.CAP for name in with_builds if not requirements[name].exact}
        if split and solution.torch.label == "cpu":
            # The source holds everywhere, so each side must say which of the two builds it means.
            for name, build in solution.builds.items():
                if build.label and requirements[name].exact:
                    strictness[name] = PinStrictness.LABEL
        return strictness

    def _keeps_build(self, solution: Solution) -> bool:
        current = self._draft.install.prediction.selected.get("torch")
        return current is not None and current.build.identity == solution.torch.identity

    def _may_be_held(self, attempt: _Attempt) -> bool:
        """Tell whether another package may hold torch already. If not, a newer torch wins, and is capped then."""
        (solution, sources), install = attempt, self._draft.install
        if solution.torch.release == install.matrix.builds("torch", install.target.platform).releases[0]:
            return False
        stays_on_pypi = solution.on_pypi and sources.draft is self._draft and not install.prediction.sources.pytorch
        if stays_on_pypi and install.prediction.demands:
            return True
        return any(not choice.is_tied for choice in solution.moved_others)

    def _stricter(self, name: str, strictness: PinStrictness) -> PinStrictness:
        requirements = self._requirements
        if requirements[name].exact or strictness is PinStrictness.PIN:
            return PinStrictness.LABEL
        if requirements["torch"].exact or strictness is PinStrictness.CAP:
            return PinStrictness.PIN
        return PinStrictness.CAP

    def _changes_version(
        self, solution: Solution, strictness: dict[str, PinStrictness], split: MarkerSplit | None
    ) -> bool:
        """Tell whether the edit moves a release, or narrows a range so that it might hold one back."""
        if solution.moves or self._request.locked not in (None, solution.torch.release):
            return True
        narrowed = self._narrowed(strictness)
        if split is None:
            return bool(narrowed)
        return not all(self._range_ends_at(name, solution) for name in narrowed)

    def _narrowed(self, strictness: dict[str, PinStrictness]) -> list[str]:
        """Return the packages whose range is capped or pinned."""
        return [name for name in strictness if not self._requirements[name].exact]

    def _range_ends_at(self, name: str, solution: Solution) -> bool:
        """Tell whether a range ends at the solution's release anyway, so that a pin only serves to name the build."""
        current = self._draft.install.prediction.selected.get(name)
        if current is None or current.build.release != solution.builds[name].release:
            return False
        return not admits_future_torch(self._draft.install)

    def _title(
        self, attempt: _Attempt, strictness: dict[str, PinStrictness], conflicts: list[Unmet], result: Draft
    ) -> str:
        solution, sources = attempt
        actions = self._version_actions(solution, strictness, conflicts)
        keeps_sources = sources.draft is self._draft
        names_build = strictness.get("torch", PinStrictness.LEAVE) >= PinStrictness.LABEL
        before, after = self._draft.install, result.install
        extras = {name: device_extras(after, name) - device_extras(before, name) for name in solution.builds}
        with_new_extras = [with_extras(name, new) for name, new in extras.items() if new]
        only_adds_extras = bool(with_new_extras) and self._keeps_build(solution)
        if keeps_sources and sources.drops_labels and not with_new_extras:
            actions.append("leave the label out")
        elif not only_adds_extras and (not keeps_sources or not actions or names_build):
            actions.append(self._source_action(attempt, names_release=not actions))
        if with_new_extras:
            actions.append(f"ask for {listed(with_new_extras)}")
        *first_actions, title = actions
        if first_actions:
            title = f"{', '.join(first_actions)}, and {title}"
        return title[0].upper() + title[1:]

    def _version_actions(
        self, solution: Solution, strictness: dict[str, PinStrictness], conflicts: list[Unmet]
    ) -> list[str]:
        releases = {name: build.release for name, build in solution.builds.items()}
        requirements = self._requirements
        moved = [name for name in releases if not satisfies(releases[name], requirements[name].public_specifier)]
        narrowed = [name for name in self._narrowed(strictness) if name not in moved]
        capped: list[str] = []
        for choice in solution.moved_others:
            if choice.release and choice.name not in releases:
                releases[choice.name] = choice.release
                is_admitted = satisfies(choice.release, self._request.others[choice.name].specifier)
                (capped if is_admitted else moved).append(choice.name)
        actions = []
        if moved:
            actions.append("move " + listed(f"{name} to {releases[name]}" for name in moved))
        actions += [f"cap {name} at {releases[name]}" for name in capped]
        actions += [f"change to {conflict.dependency}" for conflict in conflicts]
        if narrowed:
            verb = "cap" if all(strictness[name] is PinStrictness.CAP for name in narrowed) else "pin"
            actions.append(f"{verb} " + listed(f"{name} at {releases[name]}" for name in narrowed))
        return actions

    def _source_action(self, attempt: _Attempt, *, names_release: bool) -> str:
        solution, sources = attempt
        build = solution.builds[first_to_change(self._draft.install, solution)]
        what = build_name(build) if names_release else f"the {solution.torch.variant} build"
        is_from_pypi = sources.from_pypi or (solution.on_pypi and not build.label)
        index = "PyPI" if is_from_pypi else "PyTorch's index"
        if solution.torch.is_vendors:
            index = self._draft.matrix.indexes.name_of(solution.torch)
            # A vendor's variant without a label is a name of ours.
            what = f"{build.package} {build.full_version}" if names_release else "the build"
        how = " by its URL" if sources.names_files else sources.how
        return f"use {what} from {index}{how}"


def _guarded_against_hidden_caps(step: DraftEdit) -> DraftEdit | None:
    try:
        floor = floor_against_hidden_caps(step.draft)
    except NotEditable:
        return None
    if floor is None:
        return step
    title = f"{step.title}, with a floor that keeps other packages from leading to PyPI's build"
    return step._replace(title=title, draft=step.draft.edited([floor]))


def _first_wrong_package(draft: Draft, solution: Solution) -> str | None:
    """Return the first package for which the draft's installer would not choose the solution's build."""
    prediction = draft.install.prediction
    for name, build in solution.builds.items():
        candidate = prediction.selected.get(name)
        if candidate is None:
            failure = prediction.failure
            if failure and failure.requirement.name == name and failure.requirement.settled:
                return name
            continue
        is_wrong_variant = draft.matrix.packages[name].has_index_builds and candidate.build.variant != build.variant
        if is_wrong_variant or candidate.build.release != build.release:
            return name
    return None
