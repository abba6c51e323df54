"""The readiness report: each part of the set-up with its verdict, then the one next step."""

from collections.abc import Iterator

from torchready.check.environment import check_environment
from torchready.check.route import BUILD_FAULTS
from torchready.check.stack import BUILD_RULES
from torchready.check.status import is_problem
from torchready.model.finding import Finding
from torchready.model.machine import Machine
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.model.paths import relative
from torchready.report.headline import summary, worst_problem
from torchready.report.toolchain import toolchain_rows
from torchready.report.unjudged import not_judged
from torchready.rules import companion_mismatch
from torchready.rules.messages import gpus_with_capability, listed
from torchready.rules.registry import rule_of
from torchready.session.session import Session

_ROW_OF_RULE = {
    "driver-missing": "Driver",
    "driver-broken": "Driver",
    "driver-too-old": "Driver",
    "gpu-unsupported": "GPU",
    "python-unsupported": "Python",
    "broken-environment": "Environment",
    "installed-mismatch": "Environment",
    "numpy-abi": "Environment",
    "libc-unsupported": "Environment",
    "library-path-shadowing": "torch",
    "toolkit-missing": "Toolkit",
    "toolkit-mismatch": "Toolkit",
    "toolkit-too-old-for-gpu": "Toolkit",
    "compiler-unsupported": "Compiler",
}
_KINDS = {"venv": "venv", "virtualenv": "virtualenv", "uv": "uv venv", "conda": "conda", "system": "system Python"}


def rows(session: Session, machine: Machine | None = None) -> list[Note]:
    """`machine` is the session's own, with more of its toolchain known."""
    problems = [finding for finding in session.report.findings if is_problem(finding)]
    blamed = {_row_of(finding, session) for finding in problems}
    blamed |= {"torch"} if _is_torch_at_fault(session) else set()
    found = [
        *_machine_rows(session),
        *toolchain_rows(session, machine or session.context.machine),
        *_torch_rows(session),
        *_environment_rows(session),
        *_file_rows(session),
    ]
    return [row._replace(verdict="problem") if row.label in blamed else row for row in found]


def _is_torch_at_fault(session: Session) -> bool:
    """The report keeps one finding where the files and the environment share a fault, so this asks again."""
    context, install = session.context, session.report.environment
    if install is None or install.stack is None or session.report.status != "problem":
        return False
    if context.verification and not context.verification.passed:
        return True
    reported = {finding.rule for finding in session.report.findings if finding.fails}
    rules = {rule.NAME for rule in (*BUILD_RULES, companion_mismatch)} & reported
    return any(finding.fails and finding.rule in rules for finding in check_environment(install, context))


def _is_only_in_files(finding: Finding, session: Session) -> bool:
    """The files would install a build that does not fit, and the one that is installed does."""
    is_of_build = finding.route is not None and finding.rule in BUILD_FAULTS
    return is_of_build and session.context.installed is not None and not _is_torch_at_fault(session)


def _row_of(finding: Finding, session: Session) -> str:
    if _is_only_in_files(finding, session):
        return "Files"
    own = "torch" if finding.topic == "environment" or not session.context.installed else "Files"
    return _ROW_OF_RULE.get(finding.rule, own)


def _machine_rows(session: Session) -> Iterator[Note]:
    target, machine = session.context.target, session.host.machine
    driver = target.driver
    if target.gpus:
        sizes = listed(dict.fromkeys(str(round(gpu.memory_mib / 1024)) for gpu in target.gpus if gpu.memory_mib))
        count = f"{len(target.gpus)} x " if len(target.gpus) > 1 and len({gpu.name for gpu in target.gpus}) == 1 else ""
        yield Note("GPU", "ok", f"{count}{gpus_with_capability(target.gpus)}{sizes and f', {sizes} GB'}")
    elif target.gpus_hidden:
        yield Note("GPU", "-", f"{gpus_with_capability(machine.gpus or ())}, hidden by CUDA_VISIBLE_DEVICES")
    elif target.platform == "macos-arm64":
        yield Note("GPU", "ok", "Apple silicon (MPS)")
    elif target.gpus is None:
        yield Note("GPU", "unknown", "could not be listed")
    else:
        others = listed(vendor.upper() if vendor == "amd" else vendor.title() for vendor in target.machine.other_gpus)
        yield Note("GPU", "-", "no NVIDIA GPU" + (f"; there are {others} graphics" if others else ""))
    if driver.state == "ok":
        cuda = f", for CUDA up to {dotted(driver.cuda)}" if driver.cuda else ""
        yield Note(
            "Driver", "ok", f"{driver.version or 'present'}{cuda}{' (from Windows)' if target.machine.wsl else ''}"
        )
    elif driver.state == "none":
        yield Note("Driver", "problem" if target.gpus else "-", "none" if target.gpus != () else "not needed")
    else:
        yield Note("Driver", "problem" if driver.state == "broken" else "unknown", driver.detail or driver.state)


def _environment_rows(session: Session) -> Iterator[Note]:
    python, environment = session.context.target.python, session.context.environment
    if python:
        assumed = f", assumed from {python.assumed_from}" if python.assumed_from else ""
        kind = f"{python.bits}-bit{', free-threaded' if python.free_threaded else ''}"
        yield Note("Python", "ok" if python.bits == 64 else "problem", f"{dotted(python.version)}, {kind}{assumed}")
    else:
        yield Note("Python", "unknown", "none was found")
    if environment:
        near = relative(environment.root, session.folder)
        yield Note(
            "Environment", "ok", f"{environment.root if near.startswith('..') else near} ({_KINDS[environment.kind]})"
        )
    else:
        yield Note("Environment", "-", "none")


def _torch_rows(session: Session) -> Iterator[Note]:
    context, status = session.context, session.report.status
    stack, verification, environment = context.installed, context.verification, context.environment
    if stack is None or environment is None:
        yield Note("torch", "-", "not installed")
        return
    names = ", ".join(str(package).removeprefix("torch ") for package in stack.packages.values())
    tested = "" if verification is None else "; passed `verify`" if verification.passed else "; failed `verify`"
    if verification and verification.passed and not verification.proves_device:
        tested = "; passed an earlier `verify`, which ran none of torch's own kernels"
    unused = stack.torch.accelerator == "cpu" and context.target.gpus and status == "problem"
    yield Note("torch", "problem" if unused else "unknown" if status == "unknown" else "ok", names + tested)


def _file_rows(session: Session) -> Iterator[Note]:
    if route := next(iter(session.report.own_routes), None):
        name, stack = relative(route.install.route.path, session.folder), route.install.stack
        # A fault of the machine's toolchain has a row of its own.
        sound = not any(
            one.fails and _ROW_OF_RULE.get(one.rule) not in ("Toolkit", "Compiler") for one in route.findings
        )
        if "torch" in route.selected and stack:
            yield Note(
                "Files",
                "ok" if sound else "problem" if not session.context.installed else "-",
                f"{name} installs {stack.torch}{'' if sound else ', which would not work as it stands'}",
            )
        elif route.install.prediction.failure:
            yield Note(
                "Files", "-" if session.report.status != "problem" else "problem", f"{name} cannot be installed afresh"
            )
        else:
            yield Note("Files", "unknown", f"what {name} installs is not known")


def diagnosis(session: Session) -> str:
    problem = worst_problem(session)
    return problem.fact if problem else f"{summary(session)} {not_judged(session, session.folder)}".strip()


def next_step(session: Session) -> str:
    problem, status, verification = worst_problem(session), session.report.status, session.context.verification
    if problem and _is_only_in_files(problem, session):
        return f"{problem.advice} `torchready check` shows the line and its fix."
    if problem:
        installs = problem.topic == "pins" and session.report.own_routes and rule_of(problem).install_cures
        can_be_had = any(route.install.solution for route in session.report.own_routes[:1])
        return "Run `torchready install`." if installs and can_be_had else problem.advice
    if status == "not-installed":
        routes = [one.install.route for one in session.report.own_routes]
        by_conda = bool(routes) and all(route.installer in ("conda", "pixi") for route in routes)
        return (
            f"Run {routes[0].instruction}."
            if by_conda and not session.context.environment
            else "Run `torchready install`."
        )
    if status == "no-torch":
        return "Run `torchready install` to get the newest torch that fits."
    if session.context.target.gpus_hidden:
        return "Unset CUDA_VISIBLE_DEVICES if torch is to use the GPU."
    if not (verification and verification.proves_device) and status != "cpu":
        return "Run `torchready verify` to test it on the GPU."
    return "Nothing to do."
