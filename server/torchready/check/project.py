"""The whole check of a project's pins and environment, as one pure function."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchready.check.alternatives import excuses
from torchready.check.audience import is_for_others
from torchready.check.dedupe import across_targets, once_each, unsilenced
from torchready.check.environment import believed, check_environment
from torchready.check.route import LINE_RULES, RouteResult, check_route
from torchready.check.status import Status, is_problem, status_of
from torchready.check.unjudged import Unjudged, of_findings, of_lock, of_machine
from torchready.model.finding import Finding
from torchready.project.project import Project
from torchready.resolve.context import Context
from torchready.rules import matrix_outdated
from torchready.rules.context import EnvironmentScene

_LINE_RULES = {rule.NAME for rule in LINE_RULES}


class Report(NamedTuple):
    status: Status
    findings: tuple[Finding, ...]
    routes: tuple[RouteResult, ...]
    own_routes: tuple[RouteResult, ...]
    """Those that install torch into the project's environment and count on this machine, best first."""
    environment: EnvironmentScene | None
    unjudged: tuple[Unjudged, ...] = ()


def check_project(project: Project, context: Context, earlier: Iterable[RouteResult] = ()) -> Report:
    """`earlier` are results in the same context, which are used again for the routes that have not changed."""
    known = {result.scene.route.key: result for result in earlier}
    results = tuple(
        known[route.key]
        if route.key in known and known[route.key].scene.route == route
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
    scene, installed = None, []
    if context.environment:
        scene = EnvironmentScene(context, context.environment, context.installed, [one.scene for one in own])
        installed = check_environment(scene, context)
    in_files: list[Finding] = []
    in_images: list[Finding] = []
    unjudged: list[Unjudged] = []
    for result, reason in zip(results, reasons, strict=True):
        found = unsilenced(reason.applied(result) if reason else _counted(result, scene, installed), project)
        if reason is None:
            unjudged += of_findings(found)
        elif reason.unjudged and not context.installed:
            unjudged.append(Unjudged("instructions", reason.unjudged))
        if not reason and _is_open_range(result) and any(map(_is_about_the_build, found)):
            found = [_left_to_the_user(one, result) if _is_about_the_build(one) else one for one in found]
            unjudged.append(Unjudged("open-range", result.scene.route.path))
        (in_images if result.scene.route.role == "image" else in_files).extend(found)
    unjudged += dict.fromkeys(one for result in own for one in of_lock(result.scene))
    if in_images:
        in_files += _of_images(in_images, in_files, project, is_only_way=not (context.installed or own))
    if context.today:
        outdated = matrix_outdated.check([result.scene for result in own], context.matrix, context.today)
        in_files += unsilenced(outdated, project)
    installed = unsilenced(installed, project)
    unjudged += of_findings(installed)
    findings = once_each(in_files, installed)
    named = tuple(finding._replace(target=context.name) for finding in findings)
    wants_torch = any(result.scene.wants for result in results) or any(one.installs for one in project.mentions)
    status = status_of(findings, wants_torch, context)
    if status == "not-installed" and not unjudged and not _has_route_for_here(results):
        unjudged.append(Unjudged("no-route"))
    if status != "no-torch":
        unjudged += of_machine(context)
    return Report(status, named, results, own, scene, tuple(one._replace(target=context.name) for one in unjudged))


def only_importing_torch(report: Report, context: Context) -> Report:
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
        route = result.scene.route
        return route.role != "spec", result.scene.wants["torch"].via is not None, route.path.count("/")

    at_home = [one for one in results if one.scene.wants and one.scene.route.role in ("spec", "evidence")]
    return tuple(sorted((result for result in at_home if not is_for_others(result)), key=rank))


def _counted(result: RouteResult, scene: EnvironmentScene | None, installed: list[Finding]) -> Sequence[Finding]:
    """The findings of a route that counts here, in the light of what is installed."""
    role = result.scene.route.role
    if scene is None or role not in ("spec", "evidence"):
        return result.findings
    if role == "evidence" and scene.stack and not any(finding.fails for finding in installed):
        return ()
    return believed(result, scene, installed)


def _has_route_for_here(results: Sequence[RouteResult]) -> bool:
    return any(result.scene.wants and not is_for_others(result) for result in results)


def _of_images(
    in_images: list[Finding], in_files: list[Finding], project: Project, *, is_only_way: bool
) -> list[Finding]:
    from torchready.check.images import in_dockerfiles

    routes = {route.key: route for route in project.routes}
    return unsilenced(in_dockerfiles(in_images, in_files, routes, is_only_way=is_only_way), project)


def _is_open_range(result: RouteResult) -> bool:
    """Whether only a published library's loose range asks for torch, with no image or earlier command to choose it."""
    scene = result.scene
    if scene.prediction.sources.pytorch or scene.prediction.inherited or scene.route.role == "image":
        return False
    return bool(scene.wants) and all(want.is_published_range for want in scene.wants.values())


def _is_about_the_build(finding: Finding) -> bool:
    return finding.fails and finding.topic == "pins" and finding.rule not in _LINE_RULES


def _left_to_the_user(finding: Finding, result: RouteResult) -> Finding:
    solution = result.scene.solution
    if solution is None or solution.moves:
        return finding._replace(severity="info")
    advice = "A library is right to leave that open: run `torchready install` to get a build that fits."
    return finding._replace(severity="info", advice=advice)
