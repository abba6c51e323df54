"""The outcome of a check. What covers the whole project is put together only when it is first asked for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import chain, compress
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from torchready.checker.across_environments import is_said_once
from torchready.checker.dedupe import dedupe_routes, merge_installed, merge_targets
from torchready.checker.file_index import FileIndex
from torchready.checker.route import RouteResult
from torchready.checker.route_downgrade import Downgrade
from torchready.checker.route_findings import ProjectState, RouteFindings, unsilenced
from torchready.checker.route_intent import is_for_other_machines
from torchready.checker.status import Status, has_unjudged_layer, installed_status, worst_problem
from torchready.checker.sub_projects import SubProjectSummaries
from torchready.checker.unjudged import (
    Unjudged,
    unjudged_in_environment,
    unjudged_in_findings,
    unjudged_in_machine,
    unjudged_packages,
)
from torchready.model.commands import for_project
from torchready.model.finding import Finding
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.rules.context import PredictedInstall, ProjectInstalls
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.stages import check_project_installs

_T = TypeVar("_T")


class RoutesByFile(Generic[_T]):
    """An immutable table with one value for each route, which is cheap to update and to walk in a project's order."""

    def __init__(self, by_file: Mapping[str, Sequence[_T]] | None = None) -> None:
        self._by_file = by_file or {}

    def updated(self, values: Iterable[tuple[Route, _T]]) -> "RoutesByFile[_T]":
        """Return a table with new values for all the routes of some files."""
        changed: dict[str, list[_T]] = {}
        for route, value in values:
            changed.setdefault(route.path, []).append(value)
        return RoutesByFile({**self._by_file, **changed})

    def of(self, routes: Iterable[Route]) -> list[_T]:
        """Return the values for the files in which these routes start."""
        paths = dict.fromkeys(route.path for route in routes)
        return [value for path in paths for value in self._by_file.get(path, ())]

    def in_files(self, paths: Iterable[str], project: Project) -> list[_T]:
        """Return the values for some route files, in the project's order."""
        return self.of(route for path in sorted(paths, key=project.position) for route in project.routes_in(path))

    def in_order(self, project: Project) -> Iterator[_T]:
        # The table keeps the values of a file that has lost its routes, so the project says which files count.
        paths = compress(project.routes_by_file, project.routes_by_file.values())
        return chain.from_iterable(map(self._by_file.__getitem__, paths))


class CheckedRoute(NamedTuple):
    """A route's result, and its standing among the project's other routes."""

    result: RouteResult
    downgrade: Downgrade | None
    rank: tuple[int, ...] = ()
    """The sort key of one of `Report.own_routes`, best first. Empty for any other route."""
    has_stale_lock: bool = False


class CheckState(NamedTuple):
    """All that a check has worked out, for its report and for the next check to start from."""

    summaries: SubProjectSummaries
    routes: RoutesByFile[CheckedRoute] = RoutesByFile()
    environment: InstalledEnvironment | None = None
    installed: tuple[Finding, ...] = ()
    """The findings of the environment."""
    project_state: ProjectState | None = None
    findings: RoutesByFile[RouteFindings] = RoutesByFile()
    rechecked: tuple[str, ...] = ()
    """The sub-projects whose findings were worked out by the last check."""
    own_route_kinds: FileIndex = FileIndex()
    """The route files by the kinds of own route that they have. See `leading_installs`."""
    finding_kinds: FileIndex = FileIndex()
    """The route files by the rules that they fail, and how."""
    finding_paths: FileIndex = FileIndex()
    """The route files by the paths that their findings point into."""

    def own_routes(self, project: Project) -> list[CheckedRoute]:
        return _best_first(self.routes.in_order(project))

    def leading_installs(self, project: Project) -> list[PredictedInstall]:
        """Return the best own route of each kind, best first. Rules that look for the first of a kind need no more."""
        routes = _best_first(self.routes.in_files(self.own_route_kinds.first_files(), project))
        return [checked.result.install for checked in routes]


def _best_first(routes: Iterable[CheckedRoute]) -> list[CheckedRoute]:
    return sorted([checked for checked in routes if checked.rank], key=attrgetter("rank"))


class SubEnvironment(NamedTuple):
    """The environment that a sub-project has for itself, as messages name it."""

    folder: str
    name: str
    """Its path as the user would write it, such as "api/.venv"."""
    argument: str | None
    """The sub-project's path as an argument of our commands. None in an editor, whose commands take none."""

    def with_argument(self, message: str) -> str:
        return for_project(message, self.argument) if self.argument else message


class Report:
    """A project's status and findings on one machine, with the faults that it has on its other targets."""

    def __init__(
        self,
        project: Project,
        context: CheckContext,
        state: CheckState,
        other_targets: Sequence["Report"] = (),
        sub_environment: SubEnvironment | None = None,
    ) -> None:
        self.project = project
        self.context = context
        self.state = state
        self.other_targets = other_targets
        self.sub_environment = sub_environment

    @property
    def environment(self) -> InstalledEnvironment | None:
        return self.state.environment

    @property
    def rechecked(self) -> set[str]:
        """The sub-projects whose `findings_of` may differ from those in the earlier report."""
        return set(self.state.rechecked).union(*(other.rechecked for other in self.other_targets))

    @cached_property
    def routes(self) -> tuple[RouteResult, ...]:
        return tuple([checked.result for checked in self.state.routes.in_order(self.project)])

    @cached_property
    def own_routes(self) -> tuple[RouteResult, ...]:
        """The routes by which a user of this machine might install torch into the project's environment, best first.

        They are the manifests and commands that count, and those that do not but are known to fit.
        """
        return tuple([checked.result for checked in self._own_routes])

    @property
    def has_torch_manifest(self) -> bool:
        """Whether a manifest is among `own_routes`. It takes no walk through the project."""
        return any(install.route.role == "manifest" for install in self.state.leading_installs(self.project))

    def results_of(self, routes: Iterable[Route]) -> list[RouteResult]:
        """Return the results for some of the project's routes, without a walk through the others."""
        routes = list(routes)
        by_key = {checked.result.route.key: checked.result for checked in self.state.routes.of(routes)}
        return [by_key[route.key] for route in routes]

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        findings = self._combined(self._route_findings)
        if self.other_targets:
            findings = merge_targets(findings, chain.from_iterable(other.findings for other in self.other_targets))
        return tuple(self._labelled(findings))

    def findings_in(self, path: str) -> list[Finding]:
        """Return those of `findings` that are shown in one file, without a walk through the project."""
        state = self.state
        # A finding can give way to one on the same line, or to the project's first of its kind.
        shown_in = {path, *paths_of(self._installed)}
        route_files = state.finding_paths.files_with(shown_in) | state.finding_kinds.first_files()
        for route in state.findings.in_files(route_files, self.project):
            shown_in |= paths_of([*route.in_files, *route.in_images])
        route_files |= state.finding_paths.files_with(shown_in)

        nearby = self._combined(state.findings.in_files(route_files, self.project))
        findings = [finding for finding in nearby if finding.span and finding.span.path == path]
        if self.other_targets:
            elsewhere = chain.from_iterable(other.findings_in(path) for other in self.other_targets)
            findings = merge_targets(findings, elsewhere)
        return self._labelled(findings)

    def findings_of(self, folder: str) -> list[Finding]:
        """Return the findings of one sub-project's routes. A fault in a shared file is listed for each that has it."""
        findings = _deduped(self.state.findings.of(self.project.sub_projects[folder].routes))
        if self.other_targets:
            elsewhere = chain.from_iterable(other.findings_of(folder) for other in self.other_targets)
            findings = merge_targets(findings, elsewhere)
        return self._labelled(findings)

    @cached_property
    def worst_problem(self) -> Finding | None:
        return worst_problem(self.findings)

    @cached_property
    def status(self) -> Status:
        return "problem" if self.worst_problem else self._status_without_problems

    @cached_property
    def unjudged(self) -> tuple[Unjudged, ...]:
        """What could not be judged here, and then what could not be judged only on another target."""
        here = self._unjudged_here()
        unjudged = [entry._replace(target=self.context.name) for entry in here]
        known = set(here)
        for other in self.other_targets:
            unjudged += [entry for entry in other.unjudged if entry._replace(target=None) not in known]
        return tuple(unjudged)

    def only_importing_torch(self) -> "Report":
        """Return the report for a project whose scripts import torch, though none of its files lists it."""
        report = copy(self)
        report.status = "not-installed"
        report.unjudged = (Unjudged("no-route"), *unjudged_in_machine(self.context), *self._unknown_packages())
        return report

    def of_sub_environment(self, sub_environment: SubEnvironment) -> "Report":
        """Return the report with findings that name a sub-project's environment, and the commands that act on it."""
        return Report(self.project, self.context, self.state, self.other_targets, sub_environment)

    def without_environment_findings(self) -> "Report":
        """Return the report on files that go by an environment which another report speaks for."""
        other_targets = [other.without_environment_findings() for other in self.other_targets]
        return Report(self.project, self.context, self.state._replace(installed=()), other_targets)

    def _labelled(self, findings: list[Finding]) -> list[Finding]:
        if self.sub_environment is None:
            return findings
        return [_in_sub_environment(finding, self.sub_environment) for finding in findings]

    @cached_property
    def _own_routes(self) -> list[CheckedRoute]:
        return self.state.own_routes(self.project)

    @cached_property
    def _route_findings(self) -> list[RouteFindings]:
        return list(self.state.findings.in_order(self.project))

    @cached_property
    def _installed(self) -> list[Finding]:
        return self._shown(self.state.installed)

    def _combined(self, routes: Sequence[RouteFindings]) -> list[Finding]:
        """Join the findings of routes with those of the whole project and of the environment."""
        findings = _deduped(routes) + self._project_findings()
        return merge_installed(findings, self._installed) if self._installed else findings

    def _project_findings(self) -> list[Finding]:
        if self.context.today is None:
            return []
        installs = self.state.leading_installs(self.project)
        return self._shown(check_project_installs(ProjectInstalls(installs, self.context.matrix, self.context.today)))

    def _shown(self, findings: Iterable[Finding]) -> list[Finding]:
        return [finding._replace(target=self.context.name) for finding in unsilenced(findings, self.project)]

    @cached_property
    def _status_without_problems(self) -> Status:
        if self.context.installed:
            if has_unjudged_layer(self.environment):
                return "unknown"
            return installed_status(self.context.installed, self.context)
        if self.own_routes or any(result.install.requirements for result in self.routes):
            return "not-installed"
        return "not-installed" if any(mention.installs for mention in self.project.mentions) else "no-torch"

    def _unjudged_here(self) -> list[Unjudged]:
        unjudged = [entry for route in self._route_findings for entry in route.unjudged]
        stale = (checked.result.route.path for checked in self._own_routes if checked.has_stale_lock)
        unjudged += [Unjudged("stale-lock", path) for path in dict.fromkeys(stale)]
        of_environment = [*unjudged_in_findings(self._installed), *unjudged_in_environment(self.context)]
        name = self.sub_environment.name if self.sub_environment else None
        unjudged += [entry._replace(environment=name) for entry in of_environment]
        status = self._status_here()
        if status == "not-installed" and not unjudged and not self._has_route_for_here():
            unjudged.append(Unjudged("no-route"))
        if status != "no-torch":
            unjudged += unjudged_in_machine(self.context)
        return unjudged + self._unknown_packages()

    def _unknown_packages(self) -> list[Unjudged]:
        """Return the packages that could overturn the verdict on a route that counts, until torch is installed."""
        if self.context.installed:
            return []
        routes = self.state.routes.in_order(self.project)
        installs = (checked.result.install for checked in routes if checked.rank or checked.downgrade is None)
        return list(dict.fromkeys(entry for install in installs for entry in unjudged_packages(install, self.context)))

    def _status_here(self) -> Status:
        """Return the status without the faults of other targets."""
        if self.other_targets:
            return Report(self.project, self.context, self.state).status
        return self.status

    def _has_route_for_here(self) -> bool:
        if self.own_routes:
            return True
        return any(result.install.requirements and not is_for_other_machines(result) for result in self.routes)


def _in_sub_environment(finding: Finding, sub_environment: SubEnvironment) -> Finding:
    finding = finding._replace(partition=sub_environment.folder)
    if is_said_once(finding):
        return finding
    if finding.route is None:
        finding = finding._replace(fact=f"In {sub_environment.name}: {finding.fact}")
    return finding._replace(advice=sub_environment.with_argument(finding.advice))


def paths_of(findings: Iterable[Finding]) -> frozenset[str]:
    """Return the files that findings are shown in, or have their cause in."""
    return frozenset(span.path for finding in findings for span in (finding.span, finding.origin) if span)


def _deduped(routes: Sequence[RouteFindings]) -> list[Finding]:
    in_files = [finding for route in routes for finding in route.in_files]
    in_images = [finding for route in routes for finding in route.in_images]
    return dedupe_routes(in_files, in_images)
