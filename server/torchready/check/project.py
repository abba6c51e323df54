"""The whole check of a project's pins and environment, as one pure function."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchready.check.alternatives import excuses
from torchready.check.audience import is_for_others
from torchready.check.dedupe import across_targets, once_each, unsilenced
from torchready.check.environment import check_environment, downgrade_if_installed_works
from torchready.check.route import LINE_RULES, RouteResult, check_route
from torchready.check.status import Status, is_problem, status_of
from torchready.check.unjudged import Unjudged, of_findings, of_lock, of_machine
from torchready.model.finding import Finding
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.rules import matrix_outdated
from torchready.rules.context import InstalledEnvironment

_LINE_RULES = {rule.NAME for rule in LINE_RULES}


class Report(NamedTuple):
    status: Status
    findings: tuple[Finding, ...]
    routes: tuple[RouteResult, ...]
    own_routes: tuple[RouteResult, ...]
    """Those that install torch into the project's environment and count on this machine, best first."""
    environment: InstalledEnvironment | None
    unjudged: tuple[Unjudged, ...] = ()


def check_project(project: Project, context: CheckContext, earlier: Iterable[RouteResult] = ()) -> Report:
    """`earlier` are results in the same context, which are used again for the routes that have not changed."""
    known = {result.install.route.key: result for result in earlier}
    results = tuple(
        known[route.key]
        if route.key in known and known[route.key].install.route == route
        else check_route(route, context)
        for route in project.routes
    )
    reasons = excuses(results, project.mentions, context)
    own = _own_routes(
        [
            result
            for result, reason in zip(results, reasons, strict=True)
            if not reason or reason.is_still_installed or result.is_known_to_fit
        ]
    )
    install, installed = None, []
    if context.environment:
        install = InstalledEnvironment(context, context.environment, context.installed, [one.install for one in own])
        installed = check_environment(install, context)
    in_files: list[Finding] = []
    in_images: list[Finding] = []
    unjudged: list[Unjudged] = []
    for result, reason in zip(results, reasons, strict=True):
        found = unsilenced(reason.applied(result) if reason else _counted(result, install, installed), project)
        if reason is None:
            unjudged += of_findings(found)
        elif reason.unjudged and not context.installed:
            unjudged.append(Unjudged("instructions", reason.unjudged))
        if not reason and _is_open_range(result) and any(map(_is_about_the_build, found)):
            found = [_left_to_the_user(one, result) if _is_about_the_build(one) else one for one in found]
            unjudged.append(Unjudged("open-range", result.install.route.path))
        (in_images if result.install.route.role == "image" else in_files).extend(found)
    unjudged += dict.fromkeys(one for result in own for one in of_lock(result.install))
    if in_images:
        in_files += _of_images(in_images, in_files, project, is_only_way=not (context.installed or own))
    if context.today:
        outdated = matrix_outdated.check([result.install for result in own], context.matrix, context.today)
        in_files += unsilenced(outdated, project)
    installed = unsilenced(installed, project)
    unjudged += of_findings(installed)
    findings = once_each(in_files, installed)
    named = tuple(finding._replace(target=context.name) for finding in findings)
    wants_torch = any(result.install.requirements for result in results) or any(
        one.installs for one in project.mentions
    )
    status = status_of(findings, wants_torch, context)
    if status == "not-installed" and not unjudged and not _has_route_for_here(results):
        unjudged.append(Unjudged("no-route"))
    if status != "no-torch":
        unjudged += of_machine(context)
    return Report(status, named, results, own, install, tuple(one._replace(target=context.name) for one in unjudged))


def only_importing_torch(report: Report, context: CheckContext) -> Report:
    """For a project whose scripts import torch, though none of its files lists it."""
    return report._replace(status="not-installed", unjudged=(Unjudged("no-route"), *of_machine(context)))


def with_targets(report: Report, others: Sequence[Report]) -> Report:
    findings = across_targets(report.findings, (finding for other in others for finding in other.findings))
    here = {one._replace(target=None) for one in report.unjudged}
    elsewhere = [one for other in others for one in other.unjudged if one._replace(target=None) not in here]
    return report._replace(
        findings=tuple(findings),
        status="problem" if any(map(is_problem, findings)) else report.status,
        unjudged=(*report.unjudged, *elsewhere),
    )


def _own_routes(results: Sequence[RouteResult]) -> tuple[RouteResult, ...]:
    def rank(result: RouteResult) -> tuple[object, ...]:
        route = result.install.route
        return route.role != "manifest", result.install.requirements["torch"].via is not None, route.path.count("/")

    at_home = [one for one in results if one.install.requirements and one.install.route.role in ("manifest", "command")]
    return tuple(sorted((result for result in at_home if not is_for_others(result)), key=rank))


def _counted(
    result: RouteResult, environment: InstalledEnvironment | None, installed: list[Finding]
) -> Sequence[Finding]:
    """The findings of a route that counts here, in the light of what is installed."""
    role = result.install.route.role
    if environment is None or role not in ("manifest", "command"):
        return result.findings
    if role == "command" and environment.stack and not any(finding.fails for finding in installed):
        return ()
    return downgrade_if_installed_works(result, environment, installed)


def _has_route_for_here(results: Sequence[RouteResult]) -> bool:
    return any(result.install.requirements and not is_for_others(result) for result in results)


def _of_images(
    in_images: list[Finding], in_files: list[Finding], project: Project, *, is_only_way: bool
) -> list[Finding]:
    from torchready.check.images import in_dockerfiles

    routes = {route.key: route for route in project.routes}
    return unsilenced(in_dockerfiles(in_images, in_files, routes, is_only_way=is_only_way), project)


def _is_open_range(result: RouteResult) -> bool:
    """Whether only a published library's loose range asks for torch, with no image or earlier command to choose it."""
    install = result.install
    if install.prediction.sources.pytorch or install.prediction.inherited or install.route.role == "image":
        return False
    return bool(install.requirements) and all(
        requirement.is_published_range for requirement in install.requirements.values()
    )


def _is_about_the_build(finding: Finding) -> bool:
    return finding.fails and finding.topic == "pins" and finding.rule not in _LINE_RULES


def _left_to_the_user(finding: Finding, result: RouteResult) -> Finding:
    solution = result.install.solution
    if solution is None or solution.moves:
        return finding._replace(severity="info")
    advice = "A library is right to leave that open: run `torchready install` to get a build that fits."
    return finding._replace(severity="info", advice=advice)
