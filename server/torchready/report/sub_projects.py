"""What a readiness report says of a workspace with several projects: which one it describes, and the others."""

from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.checker.status import Status
from torchready.model.commands import for_project
from torchready.model.finding import Finding
from torchready.model.note import Note, Verdict
from torchready.model.paths import relative
from torchready.report.headline import status_text
from torchready.session.session import Session

_VERDICTS: dict[Status, Verdict] = {"problem": "problem", "ready": "ok", "cpu": "ok", "unknown": "unknown"}


def described_route(report: Report) -> RouteResult | None:
    """Return the best own route of the sub-project that has the worst problem, or else of the whole project."""
    problem = report.worst_problem
    if problem and problem.span:
        at_fault = {route.project for route in report.project.routes_using(problem.span.path)}
        for result in report.own_routes:
            if result.route.project in at_fault:
                return result
    return report.own_routes[0] if report.own_routes else None


def fact_with_file(problem: Finding, session: Session) -> str:
    """Return a problem's fact, after the name of its file if that is a sub-project's."""
    is_named_already = problem.route is None and problem.partition is not None
    if problem.location is None or problem.topic == "machine" or is_named_already:
        return problem.fact
    path = problem.location.path
    if all(route.project == session.folder for route in session.report.project.routes_using(path)):
        return problem.fact
    return f"In {relative(path, session.current_folder or session.folder)}: {problem.fact}"


def for_described_project(step: str, session: Session) -> str:
    """Add the described sub-project to the commands in a step, where they would not choose it by themselves."""
    report = session.report
    result = described_route(report)
    needs_install = report.status in ("problem", "not-installed")
    if result and needs_install and _has_other_projects(result.route.project, session):
        return for_project(step, session.argument_for(result.route.project))
    if report.sub_environment:
        return report.sub_environment.with_argument(step)
    return step


def other_environment_rows(session: Session) -> list[Note]:
    """Return a row for each environment with torch, or for torch, other than the one that the report describes."""
    notes = []
    for partition in session.partitions:
        if partition.project is session.project or not partition.is_torch_project:
            continue
        report, sub_environment = partition.report, partition.sub_environment
        name = sub_environment.name if sub_environment else "the top folder"
        notes.append(Note("Also", _VERDICTS.get(report.status, "-"), f"{name}: {status_text(report)}"))
    return notes


def _has_other_projects(folder: str, session: Session) -> bool:
    """Tell whether a sub-project is one of several that `install` has to choose from."""
    if folder == session.folder:
        return False
    report = session.report
    if any(result.route.project != folder for result in report.own_routes):
        return True
    others = [partition for partition in session.partitions if partition.project is not report.project]
    return report.sub_environment is None and any(partition.is_torch_project for partition in others)
