"""The other machines and routes that a fix must not break."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from torchready.backends.target import platform_target
from torchready.check.route import BUILD_FAULTS, check_route
from torchready.check.route_selection import is_for_other_machines
from torchready.fixes.addresses import is_users, is_users_file
from torchready.fixes.draft import Draft
from torchready.fixes.reach import runs_wherever
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.rules import invalid_requirement, wrong_package_name
from torchready.rules.companion_mismatch import companions_agree
from torchready.rules.context import PredictedInstall
from torchready.rules.index_shadows_pypi import shadowed
from torchready.rules.platform_unsupported_package import misplaced


class PlatformOutcome(NamedTuple):
    """What one route installs on one machine, before a fix and after it."""

    before: PredictedInstall
    after: PredictedInstall

    @property
    def moves(self) -> bool:
        """Whether another release of torch, or of a companion, gets installed."""
        old, new = self.before.prediction.selected, self.after.prediction.selected
        return any(
            name in new and new[name].build.release != candidate.build.release for name, candidate in old.items()
        )


class RegressionCheck:
    def __init__(self, start: Draft, targets: Sequence[CheckContext], *, keep_releases: bool = False) -> None:
        """`targets` are the other machines that are checked. With `keep_releases`, no other platform may be moved."""
        self._start = start
        self._contexts = [start.context, *targets]
        self._keep_releases = keep_releases
        self._before: dict[tuple[str, str], PredictedInstall] = {}
        self._worked: dict[tuple[str, int], bool] = {}
        self._installs_nothing = bool(start.faults[invalid_requirement.NAME] or start.faults[wrong_package_name.NAME])

    def passes(self, draft: Draft) -> bool:
        return next(self.harm_of(draft), None) is None and all(self._still_work(*pair) for pair in self._changed(draft))

    def harm_of(self, draft: Draft) -> Iterator[PlatformOutcome]:
        return (outcome for outcome in self.outcomes(draft) if self._is_harm(outcome))

    def are_moved_by(self, draft: Draft) -> bool:
        """Whether a release changes for anyone, on this machine too."""
        for old, new in self._changed(draft):
            for context in self._contexts:
                if PlatformOutcome(check_route(old, context).install, check_route(new, context).install).moves:
                    return True
        return any(outcome.moves for outcome in self.outcomes(draft))

    def outcomes(self, draft: Draft) -> Iterator[PlatformOutcome]:
        """For each platform that a changed route installs on, as seen by someone without this user's configuration."""
        for old, new in self._changed(draft):
            for platform in self._platforms(old):
                if (old.key, platform) not in self._before:
                    self._before[old.key, platform] = self._install(old, platform)
                if _installs(before := self._before[old.key, platform]):
                    # Whoever installed a plain pyproject.toml with pip still can, once it has tables for uv.
                    as_before = new._replace(root=new.root._replace(locks=old.root.locks))
                    yield PlatformOutcome(before, self._install(as_before, platform))

    def _changed(self, draft: Draft) -> list[tuple[Route, Route]]:
        pairs = zip(self._start.project.routes, draft.project.routes, strict=True)
        return [] if self._installs_nothing else [(old, new) for old, new in pairs if new != old]

    def _platforms(self, route: Route) -> list[str]:
        own = self._start.install.target.platform
        is_judged = route.key == self._start.route.key and _unconfigured(route, self._start.project) == route
        platforms = [own] if route.role == "image" else self._start.context.matrix.platforms
        return [one for one in platforms if _is_used_on(route, one) and not (is_judged and one == own)]

    def _install(self, route: Route, platform: str) -> PredictedInstall:
        context = self._start.context._replace(target=platform_target(platform, self._start.install.target.python))
        return PredictedInstall(context.for_route(route), _unconfigured(route, self._start.project))

    def _is_harm(self, outcome: PlatformOutcome) -> bool:
        before, after = outcome
        if not _installs(after) or (self._keep_releases and outcome.moves):
            return True
        old, new = before.stack, after.stack
        assert old is not None and new is not None
        if old.torch.accelerator is None:
            return False
        if new.torch.accelerator is None or (companions_agree(before) and not companions_agree(after)):
            return True
        if old.torch.accelerator == before.route.intended_for.accelerator != new.torch.accelerator:
            return True
        if before.target.platform in self._served:
            return old.torch.accelerator == "cuda" != new.torch.accelerator
        return not runs_wherever(new, old, before.target, before.matrix)

    @cached_property
    def _served(self) -> set[str]:
        """The platforms that the fix is for. No marker tells apart the GPUs of one, so there some may be lost."""
        failing = [one.target.platform for one in self._contexts[1:] if _fails(self._start.route, one)]
        return {self._start.install.target.platform, *failing}

    def _still_work(self, old: Route, new: Route) -> bool:
        """On the machines that are checked."""
        is_own = old.key == self._start.route.key
        for place, context in list(enumerate(self._contexts))[is_own:]:
            if (old.key, place) not in self._worked:
                self._worked[old.key, place] = _works(old, context)
            if self._worked[old.key, place] and not _works(new, context):
                return False
        return True


def _unconfigured(route: Route, project: Project) -> Route:
    options = tuple(option for option in route.options if not is_users(option, route, project))
    lines = tuple(line for line in route.lines if not (line.constraint and is_users_file(line.span.path, project)))
    return route._replace(options=options, lines=lines, before=route.before and _unconfigured(route.before, project))


def _installs(install: PredictedInstall) -> bool:
    """False too where that cannot be predicted."""
    return (
        bool(install.prediction.selected)
        and install.stack is not None
        and not shadowed(install)
        and not misplaced(install)
    )


def _fails(route: Route, context: CheckContext) -> bool:
    return not _works(route, context) and not is_for_other_machines(check_route(route, context))


def _works(route: Route, context: CheckContext) -> bool:
    result = check_route(route, context)
    return not is_for_other_machines(result) and not any(
        one.fails and one.rule in BUILD_FAULTS for one in result.findings
    )


def _is_used_on(route: Route, platform: str) -> bool:
    system = platform.partition("-")[0]
    if route.role == "image":
        return True
    return route.intended_for.includes(system) and not (
        system == "macos" and route.intended_for.accelerator not in (None, "cpu")
    )
