"""A project's status in a few words, and in one sentence."""

from torchready.backends.registry import required_backend
from torchready.check.route import RouteResult
from torchready.resolve.stack import Stack
from torchready.rules.registry import rule_of
from torchready.session.session import Session

_STATUS_TEXTS = {
    "cpu": "CPU only",
    "not-installed": "torch not installed",
    "no-torch": "No torch",
    "unknown": "GPU not verified",
}


def headline(session: Session) -> str:
    """Return the text of the editor's status bar."""
    report, context = session.report, session.context
    if report.worst_problem:
        return rule_of(report.worst_problem).status_text
    if report.status != "ready":
        return _STATUS_TEXTS[report.status]
    if context.target.gpu_names:
        return context.target.gpu_names
    if context.verification and context.verification.device_names:
        return context.verification.device_names[0]
    return "Apple GPU (MPS)"


def summary(session: Session) -> str:
    """Describe a project that has no problem."""
    report, installed = session.report, session.context.installed
    if installed:
        return _installed_summary(session, installed)
    for result in report.own_routes:
        if "torch" in result.selected and result.fits and result.install.stack:
            return _route_summary(session, result, result.install.stack)
    if report.status != "no-torch":
        return "torch is not installed."
    return "What was read does not use torch." if session.unjudged() else "This project does not use torch."


def _installed_summary(session: Session, stack: Stack) -> str:
    status = session.report.status
    if status == "ready":
        return f"{stack.torch} is installed and fits your {headline(session)}."
    if status == "cpu":
        return f"{stack.torch} is installed and will run on the CPU."
    return f"{stack.torch} is installed. Whether it can use a GPU here is unknown until `torchready verify` has run."


def _route_summary(session: Session, result: RouteResult, stack: Stack) -> str:
    route, target = result.route, session.context.target
    fits = f", which fits your {target.gpu_names}" if stack.kernels and required_backend(target) else ""
    is_default_install = result is session.report.own_routes[0] and route.role == "manifest" and not route.root.extra
    if is_default_install:
        return f"The files install {stack.torch}{fits}."
    return f"With {route.instruction} you get {stack.torch}{fits}."
