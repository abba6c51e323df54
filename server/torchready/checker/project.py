"""Checks a project's routes and its environment on one machine, as one pure function.

Sub-projects are judged apart from one another, so that after an edit only those that it bears on are judged again.
"""

from collections.abc import Collection, Hashable, Iterator, Sequence

from torchready.backends.cpu import CPU
from torchready.backends.registry import required_backend
from torchready.checker.environment import check_environment
from torchready.checker.file_index import FileIndex
from torchready.checker.report import CheckedRoute, CheckState, Report, RoutesByFile, paths_of
from torchready.checker.route import RouteResult, check_route
from torchready.checker.route_downgrade import Downgrade
from torchready.checker.route_findings import ProjectState, shown_findings
from torchready.checker.route_intent import is_for_other_machines
from torchready.checker.route_log import log_route
from torchready.checker.route_selection import select_routes, summarise
from torchready.checker.sub_projects import SubProjectSummaries
from torchready.checker.unjudged import has_stale_lock
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.rules.compile_need import brings_toolkit
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.registry import is_about_a_setting


def check_project(
    project: Project, context: CheckContext, earlier: Report | None = None, other_targets: Sequence[Report] = ()
) -> Report:
    """Check a project. `other_targets` are its reports for other machines, whose faults this report includes.

    What the `earlier` report worked out in an equal context is used again, where the files have not changed.
    """
    if earlier and earlier.context == context and earlier.project.settings == project.settings:
        state = earlier.state
        changed = project.changed_since(earlier.project)
        if not state.own_route_kinds.is_for(project):
            changed += earlier.project.sub_projects.keys() - project.sub_projects.keys()
    else:
        state = CheckState(SubProjectSummaries(project))
        changed = list(project.sub_projects)

    state = _with_routes_checked(state, changed, project, context)
    state = _with_own_routes_indexed(state, project, context)
    state = _with_environment_checked(state, project, context, other_targets)
    state = _with_findings(state, project, context)
    state = _with_findings_indexed(state, project)
    return Report(project, context, state, other_targets)


def _with_routes_checked(
    state: CheckState, changed: Collection[str], project: Project, context: CheckContext
) -> CheckState:
    """Judge the routes of the `changed` sub-projects, and select again wherever that can alter which ones count."""
    results = {folder: _results(folder, state.routes, project, context) for folder in changed}
    new_summaries = {folder: summarise(results[folder]) for folder in changed}
    for folder in state.summaries.folders_affected_by(project, new_summaries).difference(changed):
        results[folder] = _results(folder, state.routes, project, context)
    summaries = state.summaries.updated(project, new_summaries)

    routes: list[tuple[Route, CheckedRoute]] = []
    rechecked = [folder for folder in results if folder in project.sub_projects]
    for folder in rechecked:
        downgrades = select_routes(results[folder], project.sub_projects[folder].mentions, summaries, context)
        for result, downgrade in zip(results[folder], downgrades, strict=True):
            log_route(result, downgrade, project, context)
            routes.append((result.route, _checked_route(result, downgrade)))
    return state._replace(summaries=summaries, routes=state.routes.updated(routes), rechecked=tuple(rechecked))


def _results(
    folder: str, earlier: RoutesByFile[CheckedRoute], project: Project, context: CheckContext
) -> list[RouteResult]:
    """Judge the routes of a sub-project, except those that are equal to ones which were judged `earlier`."""
    if folder not in project.sub_projects:
        return []
    routes = project.sub_projects[folder].routes
    known = {checked.result.route.key: checked.result for checked in earlier.of(routes)}
    results = []
    for route in routes:
        result = known.get(route.key)
        if result is None or result.route != route:
            result = check_route(route, context)
        results.append(result)
    return results


def _checked_route(result: RouteResult, downgrade: Downgrade | None) -> CheckedRoute:
    if not _is_own_route(result, downgrade):
        return CheckedRoute(result, downgrade)
    route = result.route
    is_only_pulled_in = result.install.requirements["torch"].via is not None
    leaves_gpu_unused = result.install.asks_for_cpu and required_backend(result.install.target) is not None
    # A Mac's wheel is the same from either, but a file for the CPU does not ask for MPS.
    is_cpu_file_on_a_mac = result.install.target.os == "macos" and route.intended_for.accelerator == CPU.name
    is_second_best = is_cpu_file_on_a_mac or (downgrade is not None and downgrade.is_second_best)
    rank = route.role != "manifest", is_only_pulled_in, route.path.count("/"), leaves_gpu_unused, is_second_best
    return CheckedRoute(result, downgrade, rank, has_stale_lock(result.install))


def _is_own_route(result: RouteResult, downgrade: Downgrade | None) -> bool:
    """Tell whether a user of this machine might install torch into the project's environment by a route."""
    if not result.install.requirements or result.route.role not in ("manifest", "command"):
        return False
    if is_for_other_machines(result):
        return False
    return downgrade is None or downgrade.install_uses_route or result.is_known_to_fit


def _with_own_routes_indexed(state: CheckState, project: Project, context: CheckContext) -> CheckState:
    index = state.own_route_kinds if state.own_route_kinds.is_for(project) else FileIndex.empty(project)
    kinds = {}
    for path in _files_to_index(state.own_route_kinds, state, project):
        routes = state.routes.of(project.routes_in(path))
        kinds[path] = frozenset(_kind_of_own_route(checked, context) for checked in routes if checked.rank)
    return state._replace(own_route_kinds=index.updated(kinds))


def _kind_of_own_route(checked: CheckedRoute, context: CheckContext) -> Hashable:
    """Return all that the rules on the environment and on the whole project choose an install by."""
    install = checked.result.install
    unknown = install.prediction.unknown
    is_newer_than_matrix = bool(unknown and unknown.newer_than_matrix)
    # Only a conda environment asks its routes for a toolkit.
    has_toolkit = context.environment is not None and context.environment.kind == "conda" and brings_toolkit(install)
    return checked.rank, is_newer_than_matrix, bool(install.unmet_by(context.installed)), has_toolkit


def _files_to_index(index: FileIndex, state: CheckState, project: Project) -> Iterator[str]:
    folders = state.rechecked if index.is_for(project) else project.sub_projects
    for folder in folders:
        yield from project.lookups.paths_by_folder[folder]


def _with_environment_checked(
    state: CheckState, project: Project, context: CheckContext, other_targets: Sequence[Report]
) -> CheckState:
    if context.environment is None:
        return state
    installs = state.leading_installs(project)
    # A login node's environment may rightly follow the route for the GPU nodes.
    for other in other_targets:
        if other.context.name in context.sharing:
            installs += other.state.leading_installs(project)
    environment = InstalledEnvironment(context, context.environment, context.installed, installs)
    return state._replace(environment=environment, installed=tuple(check_environment(environment, context)))


def _with_findings(state: CheckState, project: Project, context: CheckContext) -> CheckState:
    """Work out the shown findings of the rechecked sub-projects, or of all if the `ProjectState` changed."""
    has_own_route = bool(state.own_route_kinds.first_files())
    project_state = ProjectState(
        installed_faults=frozenset(
            finding.rule for finding in state.installed if finding.fails and not is_about_a_setting(finding)
        ),
        only_in_images=not context.installed and not has_own_route,
    )
    folders = state.rechecked if project_state == state.project_state else tuple(project.sub_projects)
    findings = []
    for folder in folders:
        for result, downgrade, *_ in state.routes.of(project.sub_projects[folder].routes):
            findings.append((result.route, shown_findings(result, downgrade, project_state, project, context)))
    return state._replace(project_state=project_state, findings=state.findings.updated(findings), rechecked=folders)


def _with_findings_indexed(state: CheckState, project: Project) -> CheckState:
    kinds: dict[str, frozenset[Hashable]] = {}
    paths: dict[str, frozenset[Hashable]] = {}
    for path in _files_to_index(state.finding_kinds, state, project):
        routes = state.findings.of(project.routes_in(path))
        in_files = [finding for route in routes for finding in route.in_files]
        in_images = [finding for route in routes for finding in route.in_images]
        findings = in_files + in_images
        kinds[path] = frozenset((finding.rule, finding.topic, finding.fails, bool(in_images)) for finding in findings)
        paths[path] = paths_of(findings)
    if not state.finding_kinds.is_for(project):
        state = state._replace(finding_kinds=FileIndex.empty(project), finding_paths=FileIndex.empty(project))
    return state._replace(
        finding_kinds=state.finding_kinds.updated(kinds), finding_paths=state.finding_paths.updated(paths)
    )
