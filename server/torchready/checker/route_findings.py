"""Turns the result of one route into the findings that are shown for it."""

from collections.abc import Iterable
from typing import NamedTuple

from torchready.checker.environment import downgrade_if_installed_works
from torchready.checker.route import RouteResult
from torchready.checker.route_downgrade import Downgrade
from torchready.checker.unjudged import Unjudged, unjudged_in_findings
from torchready.model.finding import Finding
from torchready.model.paths import name_of, relative
from torchready.model.text import Span
from torchready.project.files import try_read
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.project.settings import is_silenced
from torchready.resolve.context import CheckContext
from torchready.rules.registry import Category, Stage, rule_of


class ProjectState(NamedTuple):
    """The facts about a whole project that change how each route's findings are shown."""

    installed_faults: frozenset[str]
    """The names of the rules that the project's environment fails."""
    only_in_images: bool
    """Torch is neither installed here nor to be had outside Docker, so an image's fault is the project's."""


class RouteFindings(NamedTuple):
    """What one route adds to a report."""

    in_files: tuple[Finding, ...] = ()
    in_images: tuple[Finding, ...] = ()
    """The findings of a Dockerfile's route. They give way to the same fault in the file that the image installs."""
    unjudged: tuple[Unjudged, ...] = ()


def shown_findings(
    result: RouteResult, downgrade: Downgrade | None, state: ProjectState, project: Project, context: CheckContext
) -> RouteFindings:
    route = result.route
    unjudged = []
    if downgrade:
        findings = unsilenced(_downgraded(result, downgrade), project)
        if downgrade.unjudged_instructions and not context.installed:
            unjudged.append(Unjudged("instructions", downgrade.unjudged_instructions))
    else:
        findings = unsilenced(_beside_environment(result, state, context), project)
        unjudged += unjudged_in_findings(findings)
        if route.root.has_unknown_extra:
            # It is the command that leaves the build open, and not the file that it installs.
            unjudged = [one._replace(path=route.path) if one.reason == "unknown-build" else one for one in unjudged]
        if any(map(_is_about_the_default_build, findings)) and _is_open_range(result):
            findings = [_left_to_the_user(finding, result) for finding in findings]
            unjudged.append(Unjudged("open-range", route.path))

    findings = [finding._replace(target=context.name) for finding in findings]
    if route.role != "image":
        return RouteFindings(in_files=tuple(findings), unjudged=tuple(unjudged))
    findings = unsilenced((_in_dockerfile(finding, route, state) for finding in findings), project)
    return RouteFindings(in_images=tuple(findings), unjudged=tuple(unjudged))


def unsilenced(findings: Iterable[Finding], project: Project) -> list[Finding]:
    """Drop the findings that the project's settings or a `torchready: ignore` comment silence."""
    return [finding for finding in findings if not _is_silenced(finding, project)]


def _is_silenced(finding: Finding, project: Project) -> bool:
    if finding.rule in project.settings.ignore:
        return True
    if finding.span is None:
        return False
    document = try_read(project.files, finding.span.path)
    return document is not None and is_silenced(finding.rule, document.text, finding.span.start)


def _downgraded(result: RouteResult, downgrade: Downgrade) -> list[Finding]:
    if downgrade.advice is None:
        return []
    findings = []
    for finding in result.findings:
        if finding.topic == "machine":
            continue
        still_fails = downgrade.file_is_used and _fails_with_any_torch(finding, result)
        if finding.fails and not still_fails:
            finding = finding._replace(severity="info").with_advice(*downgrade.advice)
        findings.append(finding)
    return findings


def _fails_with_any_torch(finding: Finding, result: RouteResult) -> bool:
    """Tell whether a fault stays whatever is installed first: a bad line, or pins that contradict each other."""
    rule, failure = rule_of(finding), result.install.prediction.failure
    if rule.stage is Stage.COMPANIONS:
        return failure is not None and failure.kind == "conflict"
    return rule.category is Category.LINE


def _beside_environment(result: RouteResult, state: ProjectState, context: CheckContext) -> Iterable[Finding]:
    """Return the findings of a route that counts, in the light of what is installed."""
    role = result.route.role
    if context.installed is None or role not in ("manifest", "command"):
        return result.findings
    if role == "command" and not state.installed_faults:
        return ()
    return downgrade_if_installed_works(result, context, state.installed_faults)


def _is_open_range(result: RouteResult) -> bool:
    """Tell whether only a published library's range, such as `torch>=2`, asks for torch, with no source."""
    install, prediction = result.install, result.install.prediction
    if not install.requirements or prediction.sources.pytorch or prediction.inherited or install.route.role == "image":
        return False
    return all(requirement.is_published_range for requirement in install.requirements.values())


def _is_about_the_default_build(finding: Finding) -> bool:
    """Tell whether a fault comes from what gets installed, and not from how the file is written."""
    return finding.fails and finding.topic == "pins" and rule_of(finding).stage not in (Stage.LINES, Stage.BUILDS)


def _left_to_the_user(finding: Finding, result: RouteResult) -> Finding:
    """Make a library's fault in the default build `info`, since its user is the one who chooses the build."""
    if not _is_about_the_default_build(finding):
        return finding
    finding = finding._replace(severity="info")
    solution = result.install.solution
    if solution is None or solution.moves:
        return finding
    advice = (
        "A library should not pin torch's build, so keep the file and run `torchready install` to get a build that"
        " fits."
    )
    return finding.with_advice(advice, "install")


def _in_dockerfile(finding: Finding, route: Route, state: ProjectState) -> Finding:
    """Move an image's finding from the file that the image installs to the Dockerfile's line that installs it."""
    span = finding.span
    if span is None or finding.topic == "machine":
        return finding
    if span.path != route.path:
        fact = f"In this image, from {relative(span.path, route.project)}: {finding.fact}"
        finding = finding._replace(fact=fact, span=_line_that_installs(span.path, route), origin=span)
    if finding.topic == "pins" and not state.only_in_images:
        return finding._replace(topic="image")
    return finding


def _line_that_installs(path: str, route: Route) -> Span:
    """Return the `-r` that names a file, or else the command's first include, or else the command's start."""
    includes = [option for option in route.root.options if option.kind in ("requirement", "constraint", "project")]
    includes.sort(key=lambda option: name_of(option.value) != name_of(path))
    for option in includes:
        if option.span:
            return option.span
    return Span(route.path, route.root.offset, route.root.offset)
