"""The fixes for a finding in a project's files. Each has been applied in memory and checked again."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from torchready.checker.route_intent import is_for_other_machines
from torchready.fixes import lines
from torchready.fixes.add_ons import supply_add_on
from torchready.fixes.commands import command_fixes
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.editable import is_editable
from torchready.fixes.fall_backs import with_fall_backs_written
from torchready.fixes.foreign_builds import without_foreign_builds
from torchready.fixes.markers import splits_for
from torchready.fixes.other_platforms import pin_other_platforms
from torchready.fixes.regression import (
    RegressionCheck,
    build_fault,
    is_build_rule,
    other_faults,
    package_at_fault,
    package_faults,
)
from torchready.fixes.relock import relock_fix
from torchready.fixes.runtimes import supply_runtime
from torchready.fixes.search import BuildSearch, SearchBudget
from torchready.fixes.source_edits import keep_pypi
from torchready.fixes.syntax import NotEditable
from torchready.fixes.wording import adds_find_links, worded_fix
from torchready.model.finding import Finding, Fix
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.resolve.others import OtherPackage
from torchready.rules import (
    driver_too_old,
    extension_mismatch,
    extension_needs_wheel,
    ignored_option,
    index_shadows_pypi,
    invalid_requirement,
    known_issue,
    numpy_abi,
    platform_unsupported_package,
    runtime_library_conflict,
    wrong_accelerator,
    wrong_package_name,
)
from torchready.rules.add_on_advice import another_torch_may_help
from torchready.rules.earlier_torch import kept_torch
from torchready.rules.messages import build_name, listed

_FIXES_BY_RULE: Mapping[str, Callable[[Draft, Finding], Iterator[DraftEdit]]] = {
    invalid_requirement.NAME: lines.correct_invalid_line,
    ignored_option.NAME: lines.move_option,
    wrong_package_name.NAME: lines.rename_package,
    platform_unsupported_package.NAME: lines.limit_to_systems,
    numpy_abi.NAME: lines.cap_numpy,
    known_issue.NAME: lines.avoid_known_issue,
    index_shadows_pypi.NAME: keep_pypi,
    extension_mismatch.NAME: supply_add_on,
    extension_needs_wheel.NAME: supply_add_on,
    runtime_library_conflict.NAME: supply_runtime,
    driver_too_old.NAME: supply_runtime,
}
"""Each function yields possible edits, best first. A fault of torch's build needs no row: `BuildSearch` serves it.

The search also follows the edits for an add-on or a runtime, since another torch may cure more.
"""
_CURED_ONLY_BY_A_NEW_VERSION = (numpy_abi.NAME, known_issue.NAME)

_MAX_STEPS = 4
"""The most edits in one fix: one for the finding, and one for each fault that the last one uncovered."""
_MAX_SEARCHES = 12
"""Two edits can undo each other, and each round would search all builds again."""


def fixes_for(
    finding: Finding, project: Project, context: CheckContext, other_machines: Sequence[CheckContext] = ()
) -> list[Fix]:
    """Return the fixes for a finding, best first. `context` is the machine that the finding holds on."""
    if finding.origin:
        # It is shown on the Dockerfile's line that installs the file at fault.
        finding = finding._replace(span=finding.origin)
    if finding.topic == "image":
        finding = finding._replace(topic="pins")
    if finding.route is None or finding.span is None or not _is_fixable(finding):
        return []
    start = Draft(project, finding.route, context)
    if start.install.layer and finding.rule == wrong_accelerator.NAME:
        # Such as ZLUDA, for which the other vendor's build was chosen on purpose.
        return []
    if not finding.fails and _is_fault_of_build(finding) and _is_for_another_vendor(start):
        return []
    if relock := relock_fix(start, finding):
        return [relock]
    if _is_fault_of_build(finding) and start.route.profile.source_editor is None:
        return []
    is_left_to_users = _is_library(start) and not finding.fails
    if is_editable(start, finding.span.path) and not is_left_to_users:
        fixes = _editing_fixes(start, finding, other_machines)
        if fixes:
            return fixes
    return command_fixes(start, finding)


def _is_fixable(finding: Finding) -> bool:
    return finding.topic == "pins" and (finding.rule in _FIXES_BY_RULE or is_build_rule(finding.rule))


def _is_fault_of_build(finding: Finding) -> bool:
    return is_build_rule(finding.rule) and not package_at_fault(finding)


def _is_for_another_vendor(draft: Draft) -> bool:
    """Tell whether a route is for other machines, and the search would only turn it into one for a Radeon or an Arc."""
    backend = draft.install.required_backend
    return backend is not None and backend.needs_own_index and is_for_other_machines(draft.result)


def _is_library(draft: Draft) -> bool:
    """Tell whether only the loose ranges of a published package ask for torch."""
    requirements = draft.install.requirements.values()
    return bool(requirements) and all(requirement.is_published_range for requirement in requirements)


class _RepairOptions(NamedTuple):
    other_machines: Sequence[CheckContext]
    may_change_version: bool
    as_index: bool = False
    """Whether a new source is written as --extra-index-url and not as -f."""


def _editing_fixes(start: Draft, finding: Finding, other_machines: Sequence[CheckContext]) -> list[Fix]:
    """Look for a fix that changes no version, and only then for one that does."""
    same_versions = _RepairOptions(other_machines, may_change_version=False)
    if fixes := _fixes_with(start, finding, same_versions, keep_releases=True):
        return fixes
    any_versions = _RepairOptions(other_machines, may_change_version=True)
    if _needs_rare_build(start) and (fixes := _fixes_with(start, finding, any_versions, keep_releases=True)):
        return fixes
    return _fixes_with(start, finding, any_versions, keep_releases=False)


def _needs_rare_build(start: Draft) -> bool:
    """Tell whether the fault is no reason to move everybody else, as when an old Mac needs an old release."""
    install = start.install
    failure, target, backend = install.prediction.failure, install.target, install.required_backend
    if install.compatibility.os_gap or target.jetson or (backend and backend.needs_own_index):
        return True
    return failure is not None and failure.kind == "no-such-build" and (target.os == "macos" or target.arch != "x86_64")


def _fixes_with(start: Draft, finding: Finding, options: _RepairOptions, *, keep_releases: bool) -> list[Fix]:
    """Return the best fix. If it adds -f, also return the one with --extra-index-url."""
    regression_check = RegressionCheck(start, options.other_machines, keep_releases=keep_releases)
    best = _Repair(start, finding, regression_check, options).best_fix()
    if best is None:
        # A whole index also has xformers for that CUDA, which the pages of torch and torchvision do not.
        if not any(map(start.matrix.packages.has_gpu_code, start.install.requirements)):
            return []
        best = _Repair(start, finding, regression_check, options._replace(as_index=True)).best_fix()
        return [best] if best else []
    if not adds_find_links(start, best.edits):
        return [best]
    with_index = _Repair(start, finding, regression_check, options._replace(as_index=True)).best_fix()
    if with_index is None or with_index.edits == best.edits:
        return [best]
    return sorted([best, with_index], key=lambda fix: fix.changes_version)


class _Repair:
    """The search for a series of edits that clears one finding, and leaves no new fault behind."""

    def __init__(
        self, start: Draft, finding: Finding, regression_check: RegressionCheck, options: _RepairOptions
    ) -> None:
        self._start = start
        self._finding = finding
        self._regression_check = regression_check
        self._options = options
        self._search_count = 0
        self._searches_under_way = 0
        self._budget = SearchBudget()
        package = package_at_fault(finding)
        self._tolerated = other_faults(start) - Counter([] if package else [finding.rule])
        self._tolerated_in_packages = package_faults(start) - {(finding.rule, package)}

    def best_fix(self) -> Fix | None:
        for step in self._series(self._start, self._finding, _MAX_STEPS):
            if fix := self._completed(step):
                return fix
        return None

    def first_without_regression(self) -> DraftEdit | None:
        for step in self._series(self._start, self._finding, _MAX_STEPS):
            if self._regression_check.passes(step.draft):
                return step
        return None

    def _completed(self, step: DraftEdit) -> Fix | None:
        """Add what other platforms and machines need to a series of edits. Return None if it cannot be offered."""
        if not self._clears_finding(step.draft):
            return None
        try:
            step = with_fall_backs_written(self._start, step)
        except NotEditable:
            return None
        safe_step = self._without_regression(step)
        if safe_step is None:
            return None
        whole = self._extended_to_other_machines(safe_step)
        whole = whole and self._without_foreign_builds(whole)
        if whole is None:
            return None
        edits = whole.draft.edits()
        if not edits or not all(is_editable(self._start, edit.span.path) for edit in edits):
            return None
        changes_version = whole.changes_version or self._regression_check.changes_any_release(whole.draft)
        if changes_version and not self._options.may_change_version:
            return None
        return worded_fix(
            self._start,
            whole,
            self._options.other_machines,
            changes_version=changes_version,
            is_about_build=_is_fault_of_build(self._finding),
            as_index=self._options.as_index,
        )

    def _series(self, draft: Draft, finding: Finding, steps_left: int) -> Iterator[DraftEdit]:
        """Yield each edit for `finding`, joined with the edits for whatever faults it uncovers."""
        if self._search_count >= _MAX_SEARCHES:
            return
        self._search_count += 1
        for step in self._steps(draft, finding):
            uncovered = self._uncovered_fault(step.draft)
            if uncovered is None:
                yield step
            elif steps_left > 1:
                for rest in self._series(step.draft, uncovered, steps_left - 1):
                    yield _joined_steps(step, rest)
                if self._only_reveals(step, uncovered):
                    yield step

    def _only_reveals(self, step: DraftEdit, fault: Finding) -> bool:
        """Tell whether a package's fault was in the files all along, and only an install that failed kept it unseen."""
        failed = self._start.install.prediction.failure is not None
        is_own = (fault.rule, fault.data.package) == (self._finding.rule, self._finding.data.package)
        if not failed or is_own or step.changes_version or not package_at_fault(fault):
            return False
        return not other_faults(step.draft) - self._tolerated

    def _steps(self, draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
        try:
            if fault_of_torch := _fault_to_cure_first(finding, draft):
                yield from self._search(draft, fault_of_torch)
            elif not _is_fault_of_build(finding):
                yield from self._steps_of_rule(draft, finding)
            elif kept := kept_torch(draft.install):
                yield from lines.keep_earlier_torch(draft, kept)
            elif draft.install.prediction.cpu_only_reason:
                yield from lines.declare_driver(draft)
            else:
                yield from self._search(draft, finding)
        except NotEditable:
            return

    def _steps_of_rule(self, draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
        """Yield a rule's own edits, and then those that cure its package with another torch."""
        awaits_permission = False
        with suppress(NotEditable):
            for step in _FIXES_BY_RULE[finding.rule](draft, finding):
                if self._options.may_change_version or not step.changes_version:
                    yield step
                else:
                    awaits_permission = True
        # The message advises the rule's own edit, so another build of torch must not get ahead of it.
        # And a search that led here goes on to the next torch by itself.
        if awaits_permission or self._searches_under_way:
            return
        if _may_move_torch_for(finding, draft) and _torch_may_help(finding, draft):
            yield from self._search(draft, finding)

    def _search(self, draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
        options = self._options
        search = BuildSearch(
            draft,
            finding,
            self._regression_check,
            self._budget,
            other_targets=[context.target for context in options.other_machines if self._is_served(context)],
            may_change_version=options.may_change_version,
            as_index=options.as_index,
        )
        self._searches_under_way += 1
        try:
            yield from search.steps()
        finally:
            self._searches_under_way -= 1

    def _is_served(self, context: CheckContext) -> bool:
        """Tell whether another machine may install the route. One with an RTX card takes no requirements-rocm.txt."""
        return not is_for_other_machines(self._start.result_of(self._start.route, context))

    def _uncovered_fault(self, draft: Draft) -> Finding | None:
        """Return the first fault that is left, or new, and that this fix must also cure."""
        rules = set(other_faults(draft) - self._tolerated)
        if not self._options.may_change_version:
            # These are about other pins, and get findings and fixes of their own.
            rules -= {rule for rule in _CURED_ONLY_BY_A_NEW_VERSION if rule != self._finding.rule}
        for finding in draft.result.findings:
            package = package_at_fault(finding)
            is_new = (finding.rule, package) not in self._tolerated_in_packages if package else finding.rule in rules
            if finding.fails and is_new and _is_fixable(finding):
                return finding
        return None

    def _clears_finding(self, draft: Draft) -> bool:
        start, rule = self._start, self._finding.rule
        if len(draft.route.unreadable_files) > len(start.route.unreadable_files):
            return False
        if package := package_at_fault(self._finding):
            # A finding that is gone only because the install can no longer be judged is not cured.
            hides_install = draft.install.prediction.unknown and not start.install.prediction.unknown
            left = [other for other in draft.result.findings if (other.rule, other.data.package) == (rule, package)]
            return not hides_install and not any(other.fails or not self._finding.fails for other in left)
        if start.faults[rule]:
            # `_series` has already counted the failures. What is left to count is a finding that is only `info`.
            return True
        return _count_findings(draft, rule) < _count_findings(start, rule)

    def _without_regression(self, step: DraftEdit) -> DraftEdit | None:
        if self._regression_check.passes(step.draft):
            return step
        if _is_fault_of_build(self._finding):
            # The search has tried every split.
            return None
        for split in splits_for(self._start.install.target):
            if pinned := pin_other_platforms(step, self._regression_check, split):
                return pinned
        return None

    def _without_foreign_builds(self, step: DraftEdit) -> DraftEdit | None:
        try:
            held = without_foreign_builds(step, self._regression_check)
        except NotEditable:
            return None
        if held.draft is step.draft:
            return step
        changes_nothing = RegressionCheck(step.draft, self._options.other_machines, keep_releases=True)
        return held if not held.draft.faults - step.draft.faults and changes_nothing.passes(held.draft) else None

    def _extended_to_other_machines(self, step: DraftEdit) -> DraftEdit | None:
        """Also fix the build on each other machine that the route fails on and that some build fits."""
        if not _is_fault_of_build(self._finding):
            return step
        options = self._options
        machines = [self._start.context, *options.other_machines]
        for context in options.other_machines:
            draft = step.draft.with_context(context)
            fault = build_fault(draft.result)
            if fault is None or is_for_other_machines(draft.result) or draft.install.solution is None:
                continue
            others = [other for other in machines if other is not context]
            regression_check = RegressionCheck(draft, others, keep_releases=not options.may_change_version)
            repair = _Repair(draft, fault, regression_check, options._replace(other_machines=others))
            extension = repair.first_without_regression()
            if extension is None:
                return None
            title = f"{step.title}, and for {context.name}, {_uncapitalized(extension.title)}"
            step = DraftEdit(title, extension.draft, step.changes_version or extension.changes_version)
        return step


def _fault_to_cure_first(finding: Finding, draft: Draft) -> Finding | None:
    """Return the fault of a torch that has to go, since an add-on's or a runtime's cure must suit the next one."""
    if not _may_move_torch_for(finding, draft) or not draft.install.torch_is_wrong or not draft.install.solution:
        return None
    return next((fault for fault in draft.result.findings if fault.fails and _is_fault_of_build(fault)), None)


def _may_move_torch_for(finding: Finding, draft: Draft) -> bool:
    """Tell whether a finding is a failure of an add-on or a runtime, in a route that chooses its own torch."""
    install = draft.install
    if not package_at_fault(finding) or not finding.fails or draft.route.profile.source_editor is None:
        return False
    return bool(install.requirements) and "torch" not in install.prediction.inherited


def _torch_may_help(finding: Finding, draft: Draft) -> bool:
    """Tell whether a search is worth its time. An add-on without any wheel must be built, whichever torch it meets."""
    if finding.rule not in (extension_mismatch.NAME, extension_needs_wheel.NAME):
        return True
    return another_torch_may_help(draft.install, finding.data.package or "")


def _count_findings(draft: Draft, rule: str) -> int:
    return len([finding for finding in draft.result.findings if finding.rule == rule])


def _joined_steps(first: DraftEdit, second: DraftEdit) -> DraftEdit:
    """Join two edits into one. Where both move torch, the title names only where it ends up."""
    title = f"{first.title}, and {_uncapitalized(second.title)}"
    before, after = first.draft.install.prediction.selected, second.draft.install.prediction.selected
    has_torch = "torch" in before and "torch" in after
    if first.changes_version and has_torch and before["torch"].build.release != after["torch"].build.release:
        title = f"Move to {build_name(after['torch'].build)}"
        companions = [f"{name} {after[name].build.release}" for name in after if name != "torch"]
        companions += [f"{other.name} {other.release}" for other in _moved_others(second.draft)]
        if companions:
            title += f" with {listed(companions)}"
    return DraftEdit(title, second.draft, first.changes_version or second.changes_version)


def _moved_others(last: Draft) -> list[OtherPackage]:
    """Return the packages outside torch's family whose line a series of edits has rewritten."""
    moved = []
    for other in last.install.others.values():
        original = last.originals.get(other.line.span.path) if other.line and not other.required_by else None
        if original and other.line and other.release and last.text(other.line.span) not in original.text:
            moved.append(other)
    return moved


def _uncapitalized(title: str) -> str:
    return title[0].lower() + title[1:]
