"""A status in a few words, and in a few lines."""

from torchready.check.status import is_problem
from torchready.model.finding import Finding
from torchready.session.session import Session

_PROBLEMS = {
    "cpu-only-build": "CPU-only torch",
    "wrong-accelerator": "torch is for another GPU",
    "driver-missing": "No NVIDIA driver",
    "driver-broken": "NVIDIA driver not working",
    "driver-too-old": "Driver too old",
    "gpu-unsupported": "GPU not supported by this torch",
    "companion-mismatch": "torch packages do not match",
    "numpy-abi": "NumPy too new for torch",
    "installed-mismatch": "torch differs from the pins",
    "broken-environment": "Environment broken",
    "python-unsupported": "No torch for this Python",
    "ignored-option": "torch index ignored",
    "known-issue": "Known bad combination",
    "library-path-shadowing": "CUDA libraries hidden",
    "toolkit-missing": "No CUDA toolkit",
    "toolkit-mismatch": "CUDA toolkit differs from torch",
    "toolkit-too-old-for-gpu": "CUDA toolkit too old",
    "compiler-unsupported": "No compiler for nvcc",
}


def worst_problem(session: Session) -> Finding | None:
    """The machine comes first, since nothing else helps until it works, and the files before what they install."""
    order = ("machine", "pins", "environment")
    problems = filter(is_problem, session.report.findings)
    return min(problems, key=lambda finding: (order.index(finding.topic), finding.severity != "error"), default=None)


def headline(session: Session) -> str:
    status, context = session.report.status, session.context
    if problem := worst_problem(session):
        return _PROBLEMS.get(problem.rule, "torch will not install")
    if status == "ready":
        tested = context.verification.device_names if context.verification else ()
        return context.target.gpu_names or next(iter(tested), "Apple GPU (MPS)")
    return {"cpu": "CPU only", "not-installed": "torch not installed", "no-torch": "No torch"}.get(
        status, "GPU not verified"
    )


def summary(session: Session) -> str:
    """One sentence on a project that has no problem."""
    report, context = session.report, session.context
    if context.installed:
        torch = context.installed.torch
        if report.status == "ready":
            return f"{torch} is installed and fits your {headline(session)}."
        if report.status == "cpu":
            return f"{torch} is installed and will run on the CPU."
        return f"{torch} is installed. Whether it can use a GPU here is unknown until `torchready verify` has run."
    route = next((route for route in report.own_routes if "torch" in route.selected and route.fits), None)
    if route and route.install.stack:
        stack, target = route.install.stack, context.target
        fits = f", which fits your {target.gpu_names}" if stack.kernels and target.gpus else ""
        if (
            route is report.own_routes[0]
            and route.install.route.role == "manifest"
            and not route.install.route.root.extra
        ):
            return f"The files install {stack.torch}{fits}."
        return f"With {route.install.route.instruction} you get {stack.torch}{fits}."
    if report.status != "no-torch":
        return "torch is not installed."
    return "What was read does not use torch." if session.unjudged() else "This project does not use torch."
