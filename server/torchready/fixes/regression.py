"""The check that a fix breaks no other route, machine or platform."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from torchready.backends.registry import UNKNOWN, backend_named, backend_of, required_backend
from torchready.backends.target import Target, platform_target
from torchready.checker.route import RouteResult
from torchready.checker.route_intent import is_for_other_machines
from torchready.fixes.device_extras import device_extras
from torchready.fixes.draft import Draft
from torchready.fixes.editable import is_user_configuration, is_user_option
from torchready.fixes.fall_backs import silent_fall_backs
from torchready.model.finding import Finding
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.resolve.solution import Solution, SolveRequest
from torchready.rules import driver_too_old, known_issue
from torchready.rules.companion_mismatch import companions_agree
from torchready.rules.context import PredictedInstall
from torchready.rules.index_shadows_pypi import shadowed
from torchready.rules.platform_unsupported_package import misplaced
from torchready.rules.registry import RULES, Category, Stage, rule_of
from torchready.rules.stages import run_stage

_STAGES_OF_ADD_ONS = (Stage.BUILDS, Stage.ADD_ONS)


class PlatformOutcome(NamedTuple):
    """What one route installs on one machine, before a fix and after it."""

    before: PredictedInstall
    after: PredictedInstall

    @property
    def changes_release(self) -> bool:
        """Whether another release of torch, or of a companion, gets installed."""
        old, new = self.before.prediction.selected, self.after.prediction.selected
        return any(old[name].build.release != new[name].build.release for name in old if name in new)


class UnadvisedInstall(PredictedInstall):
    """An install whose findings are only counted, so that the solver is not run to word their advice."""

    def solutions(self, request: SolveRequest | None = None, target: Target | None = None) -> Iterator[Solution]:
        return iter(())


class RegressionCheck:
    """Compares drafts with the one that a fix started from. It looks only at the routes that their edits bear on."""

    def __init__(self, start: Draft, other_machines: Sequence[CheckContext], *, keep_releases: bool) -> None:
        """With `keep_releases`, it is also a regression if another platform gets another release."""
        self.start = start
        self._other_machines = other_machines
        self._machines = [start.context, *other_machines]
        self._keep_releases = keep_releases
        self._installed_nothing = any(RULES[name].hides_requirement for name in start.faults)

    def passes(self, draft: Draft) -> bool:
        if next(self.regressions(draft), None) is not None:
            return False
        return all(self._still_works(old, new, draft) for old, new in self._changed_routes(draft))

    def regressions(self, draft: Draft) -> Iterator[PlatformOutcome]:
        return filter(self._is_regression, self.outcomes(draft))

    def changes_any_release(self, draft: Draft) -> bool:
        """Tell whether anyone gets another release, on this machine or elsewhere."""
        for old, new in self._changed_routes(draft):
            for context in self._machines:
                before, after = self.start.result_of(old, context), draft.result_of(new, context)
                if PlatformOutcome(before.install, after.install).changes_release:
                    return True
        return any(outcome.changes_release for outcome in self.outcomes(draft))

    def outcomes(self, draft: Draft) -> Iterator[PlatformOutcome]:
        """Yield one for each platform that a changed route installed on, without this user's own configuration."""
        for old, new in self._changed_routes(draft):
            # Whoever installed a plain pyproject.toml with pip still can, once it has tables for uv.
            installed_as_before = new._replace(root=new.root._replace(locks=old.root.locks))
            for platform in self._platforms_of(old):
                before = self._predict(self.start, old, platform)
                if _is_known_to_install(before):
                    yield PlatformOutcome(before, self._predict(draft, installed_as_before, platform))

    def _changed_routes(self, draft: Draft) -> list[tuple[Route, Route]]:
        """Return each route that the draft has changed, as it was at the start and as it is."""
        if self._installed_nothing:
            return []
        old_project, new_project = self.start.project, draft.project
        changed = []
        for path in dict.fromkeys(route.path for route in old_project.routes_affected_by(draft.originals)):
            pairs = zip(old_project.routes_in(path), new_project.routes_in(path), strict=True)
            changed += [(old, new) for old, new in pairs if old != new]
        return changed

    def _platforms_of(self, route: Route) -> list[str]:
        """Return the platforms that a route is meant for, but not the one on which the fix itself is judged."""
        start = self.start
        own_platform = start.install.target.platform
        is_for_own_platform = route.role == "image" or self._is_only_for_jetsons(route)
        if is_for_own_platform:
            platforms = [own_platform]
        else:
            platforms = [platform for platform in start.matrix.platforms if is_meant_for(route, platform)]
        if start.install.target.jetson and not is_for_own_platform:
            # A marker does tell a Jetson from the Arm servers that share its platform.
            return platforms
        if route.key == start.route.key and _without_user_configuration(route, start.project) == route:
            return [platform for platform in platforms if platform != own_platform]
        return platforms

    def _is_only_for_jetsons(self, route: Route) -> bool:
        """Tell whether a route says so in its name, or gives a Jetson's wheel even to a machine that is none."""
        target = self.start.install.target
        if route.intended_for.jetson or not target.jetson:
            return route.intended_for.jetson
        torch = self._predict(self.start, route, target.platform).prediction.selected.get("torch")
        return torch is not None and torch.build.is_vendors

    def _predict(self, draft: Draft, route: Route, platform: str) -> PredictedInstall:
        start, key = self.start, (route.key, platform)
        if key not in draft.installs_elsewhere:
            context = start.context._replace(target=platform_target(platform, start.install.target.python))
            shared = _without_user_configuration(route, start.project)
            draft.installs_elsewhere[key] = UnadvisedInstall(context.for_route(route), shared)
        return draft.installs_elsewhere[key]

    def _is_regression(self, outcome: PlatformOutcome) -> bool:
        before, after = outcome
        if not _is_known_to_install(after) or (self._keep_releases and outcome.changes_release):
            return True
        if (errors := _known_errors(before)) and errors - _known_errors(after):
            # The project did not run there, so a lesser build of torch is no loss.
            return False
        if silent_fall_backs(before, after) or _breaks_add_on(before, after):
            return True
        assert before.stack is not None and after.stack is not None
        old_backend, new_backend = before.stack.torch.backend, after.stack.torch.backend
        if old_backend is UNKNOWN:
            return False
        if new_backend is UNKNOWN or (companions_agree(before) and not companions_agree(after)):
            return True
        changes_backend = new_backend is not old_backend
        if _gets_foreign_companion(before, after) or (not changes_backend and _loses_device_extra(before, after)):
            return True
        if changes_backend and old_backend is backend_named(before.route.intended_for.accelerator):
            return True
        if before.target.platform in self._platforms_being_fixed:
            # No marker tells apart the GPUs of one platform, so here the new build may drop some.
            return changes_backend and old_backend.judges_builds and not self._follows_own_route(outcome)
        if changes_backend and (after.prediction.selected["torch"].build.is_vendors or new_backend.needs_own_index):
            # It would run on the CPU there, but brings gigabytes of libraries for a GPU that most do not have.
            return True
        return not old_backend.can_replace(before.stack.build, after.stack.build, before.target, before.matrix)

    def _follows_own_route(self, outcome: PlatformOutcome) -> bool:
        """Tell whether a route, such as an extra's, had the build that is at fault and now gets this machine's kind."""
        own, (before, after) = self.start.install, outcome
        had_the_same = own.torch is None or (before.torch is not None and before.torch.variant == own.torch.variant)
        is_here = after.target.platform == own.target.platform
        return is_here and had_the_same and after.torch is not None and after.torch.backend is own.required_backend

    @cached_property
    def _platforms_being_fixed(self) -> set[str]:
        targets = [self.start.install.target]
        for context in self._other_machines:
            result = self.start.result_of(self.start.route, context)
            if not is_for_other_machines(result) and build_fault(result):
                targets.append(context.target)
        return {target.platform for target in targets if not target.jetson}

    def _still_works(self, old: Route, new: Route, draft: Draft) -> bool:
        """Tell whether a route still works on each of the checked machines that it worked on."""
        for context in self._machines:
            if context is self.start.context and old.key == self.start.route.key:
                # That is the fault being fixed.
                continue
            before = self.start.result_of(old, context)
            if _works(before) and not _works(draft.result_of(new, context)):
                return False
            if _is_on_own_gpu(before.install) and not _is_on_own_gpu(draft.result_of(new, context).install):
                return False
        return True


def is_build_rule(name: str) -> bool:
    """Tell whether a rule's fault is cured by another build, or by another source for it."""
    return RULES[name].category is Category.BUILD


def package_at_fault(finding: Finding) -> str | None:
    """Return the add-on or runtime that a finding is about. Such a fault may be cured with torch as it is."""
    is_of_driver = finding.rule == driver_too_old.NAME
    return finding.data.package if is_of_driver or rule_of(finding).stage in _STAGES_OF_ADD_ONS else None


def package_faults(draft: Draft) -> set[tuple[str, str]]:
    """Return the rule and the package of each failure of an add-on or a runtime."""
    failures = [finding for finding in draft.result.findings if finding.fails]
    return {(finding.rule, package) for finding in failures if (package := package_at_fault(finding))}


def other_faults(draft: Draft) -> Counter[str]:
    """Count the remaining failures of the files by rule."""
    return Counter(finding.rule for finding in _faults_of_files(draft.result) if not package_at_fault(finding))


def build_fault(result: RouteResult) -> Finding | None:
    """Return the route's first failure that another build would cure."""
    return next((finding for finding in _faults_of_files(result) if is_build_rule(finding.rule)), None)


def _faults_of_files(result: RouteResult) -> list[Finding]:
    """Leave out what is wrong with the machine, such as a variable, which no edit cures and which holds none up."""
    return [finding for finding in result.findings if finding.fails and finding.topic != "machine"]


def _known_errors(install: PredictedInstall) -> set[str | None]:
    findings = install.findings_of(RULES[known_issue.NAME]) if install.others else ()
    return {finding.data.known_issue for finding in findings if finding.severity == "error"}


def _breaks_add_on(before: PredictedInstall, after: PredictedInstall) -> bool:
    failing = _failing_add_ons(after)
    return bool(failing and failing - _failing_add_ons(before))


def _failing_add_ons(install: PredictedInstall) -> set[str | None]:
    if not any(map(install.matrix.packages.has_gpu_code, install.others)):
        return set()
    findings = (finding for stage in _STAGES_OF_ADD_ONS for finding in run_stage(stage, install))
    return {finding.data.package for finding in findings if finding.fails}


def _gets_foreign_companion(before: PredictedInstall, after: PredictedInstall) -> bool:
    """Tell whether a new source has a torchvision that wins, though torch itself still comes from elsewhere."""
    old, new = before.prediction.selected, after.prediction.selected
    for name in old.keys() & new.keys():
        build, torch = new[name].build, new["torch"].build
        is_special = build.is_vendors or backend_of(build.variant).needs_own_index
        if is_special and build.variant not in (torch.variant, old[name].build.variant):
            return True
    return False


def _loses_device_extra(before: PredictedInstall, after: PredictedInstall) -> bool:
    """Tell whether a package that still needs an extra for its kernels is no longer asked for with it."""
    for name, candidate in after.prediction.selected.items():
        index = after.matrix.indexes.vendor_index_of(candidate.build)
        if index and index.takes_device_extras and device_extras(before, name) - device_extras(after, name):
            return True
    return False


def _is_on_own_gpu(install: PredictedInstall) -> bool:
    """Tell whether torch is built for the vendor of the machine's GPU, whatever else is wrong with it."""
    return install.stack is not None and install.stack.torch.backend is required_backend(install.target)


def _works(result: RouteResult) -> bool:
    return not is_for_other_machines(result) and build_fault(result) is None


def _is_known_to_install(install: PredictedInstall) -> bool:
    if not install.prediction.selected or install.stack is None:
        return False
    return not shadowed(install) and not misplaced(install)


def _without_user_configuration(route: Route, project: Project) -> Route:
    options = [option for option in route.options if not is_user_option(option, route, project)]
    lines = [line for line in route.lines if not (line.constraint and is_user_configuration(line.span.path, project))]
    before = _without_user_configuration(route.before, project) if route.before else None
    return route._replace(options=tuple(options), lines=tuple(lines), before=before)


def is_meant_for(route: Route, platform: str) -> bool:
    system = platform.partition("-")[0]
    is_for_a_gpu = route.intended_for.accelerator not in (None, "cpu")
    if system == "macos" and is_for_a_gpu:
        return False
    return route.intended_for.includes(system)
