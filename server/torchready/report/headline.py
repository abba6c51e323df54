"""A project's status in a few words, and in one sentence."""

from torchready.backends.registry import required_backend
from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.checker.route_chains import steps_that_undo
from torchready.checker.status import runs_through, torch_status
from torchready.model.paths import name_of
from torchready.resolve.context import CheckContext
from torchready.resolve.stack import Stack
from torchready.rules.messages import listed
from torchready.rules.registry import rule_of
from torchready.session.session import Session

_STATUS_TEXTS = {
    "cpu": "CPU only",
    "not-installed": "torch not installed",
    "no-torch": "No torch",
    "unknown": "GPU not verified",
}


def headline(session: Session) -> str:
    """Return the text of the editor's status bar. With several environments, it names the one that needs attention."""
    report = session.report
    if report.sub_environment and report.status != "ready" and len(_torch_reports(session)) > 1:
        return f"{status_text(report)} ({name_of(report.sub_environment.folder)})"
    return status_text(report)


def status_text(report: Report) -> str:
    if report.worst_problem:
        return rule_of(report.worst_problem).status_text
    if report.status != "ready":
        return _STATUS_TEXTS[report.status]
    return _gpu_name(report.context)


def _gpu_name(context: CheckContext) -> str:
    if context.target.gpu_names:
        return context.target.gpu_names
    if context.verification and context.verification.device_names:
        return context.verification.device_names[0]
    stack, target = context.installed, context.target
    if stack and target.os != "macos" and (devices := stack.torch.backend.devices(target)):
        # Graphics that need no GPU build, and have been given one.
        return listed(device.name for device in devices)
    return "Apple GPU (MPS)"


def summary(session: Session) -> str:
    """Describe a workspace that has no problem, with a sentence for each of its environments."""
    reports = _torch_reports(session)
    if len(reports) < 2:
        reports = [session.report]
    return " ".join(_with_environment(_summary(report, session), report) for report in reports)


def _torch_reports(session: Session) -> list[Report]:
    return [partition.report for partition in session.partitions if partition.is_torch_project]


def _with_environment(text: str, report: Report) -> str:
    if report.sub_environment is None:
        return text
    return f"In {report.sub_environment.name}: {report.sub_environment.with_argument(text)}"


def _summary(report: Report, session: Session) -> str:
    installed = report.context.installed
    if installed:
        return _installed_summary(report, installed)
    undone = None
    for result in report.own_routes:
        if "torch" in result.selected and result.fits and result.install.stack:
            later = steps_that_undo(result, report.results_of(report.project.routes_in(result.route.path)))
            if not later:
                return _route_summary(report, result, result.install.stack)
            undone = undone or _undone_summary(result, result.install.stack, later[0])
    if undone:
        return undone
    if report.status != "no-torch":
        return "torch is not installed."
    return (
        "The files that could be read do not use torch." if session.unjudged() else "This project does not use torch."
    )


def _installed_summary(report: Report, stack: Stack) -> str:
    if report.status != "ready" and report.environment and (layer := runs_through(report.environment)):
        return (
            f"{stack.torch} is installed, and is meant to reach the GPU through {layer}, which torchready does not"
            " check."
        )
    status = torch_status(stack, report.context) if report.status == "unknown" else report.status
    if status == "ready":
        return f"{stack.torch} is installed and fits your {_gpu_name(report.context)}."
    if status == "cpu" and (ready := _ready_targets(report)):
        return f"{stack.torch} is installed and fits {listed(ready)}. Here it will run on the CPU."
    if status == "cpu":
        return f"{stack.torch} is installed and will run on the CPU."
    return f"{stack.torch} is installed. Whether it can use a GPU here is unknown until `torchready verify` has run."


def _ready_targets(report: Report) -> list[str]:
    """Return the names of the other machines on whose GPUs the installed torch runs."""
    return [other.context.name for other in report.other_targets if other.context.name and other.status == "ready"]


def _undone_summary(result: RouteResult, stack: Stack, later: RouteResult) -> str:
    outcome = "will fail" if later.install.prediction.failure else "replaces it"
    return f"With {result.route.instruction} you get {stack.torch}, but a later command there {outcome}."


def fit_of(report: Report, result: RouteResult, stack: Stack) -> str:
    """Return the clause that follows a route's torch, such as ", which fits your RTX 4090", or "" if none is true."""
    target = report.context.target
    compatibility = stack.compatibility(target, report.context.matrix)
    is_known = stack.knows_kernels and not compatibility.devices("unknown")
    if layer := runs_through(result.install):
        return f", to be run through {layer}"
    if is_known and stack.torch.backend is required_backend(target):
        return f", which fits your {target.gpu_names}"
    return ""


def _route_summary(report: Report, result: RouteResult, stack: Stack) -> str:
    route, fits = result.route, fit_of(report, result, stack)
    is_default_install = result is report.own_routes[0] and route.role == "manifest" and not route.root.extra
    if is_default_install:
        return f"The files install {stack.torch}{fits}."
    return f"With {route.instruction} you get {stack.torch}{fits}."
