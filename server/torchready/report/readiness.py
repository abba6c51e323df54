"""The readiness report: each part of the set-up with its verdict, then the one next step."""

from collections.abc import Collection, Hashable, Iterator, Sequence

from torchready.backends.cpu import CPU
from torchready.backends.registry import (
    required_backend,
    unjudged_backends,
)
from torchready.backends.target import Target
from torchready.checker.environment import check_environment
from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.checker.status import has_unjudged_layer, is_problem, torch_status
from torchready.model.finding import Finding
from torchready.model.machine import Machine
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.model.paths import relative
from torchready.model.verification import Verification
from torchready.report.hardware import DRIVER_LABELS, hardware_rows, hiding_variable
from torchready.report.missing import mismatched_packages, missing_packages, package_rows, standing
from torchready.report.packages import add_on_names, add_on_rows, dependency_rows, describe_fault
from torchready.report.sub_projects import (
    described_route,
    fact_with_file,
    for_described_project,
    other_environment_rows,
)
from torchready.report.toolchain import toolchain_rows
from torchready.report.unjudged import not_judged
from torchready.resolve.context import allows_python
from torchready.resolve.solve import fitting
from torchready.rules.context import RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.registry import Category, Stage, rule_of
from torchready.rules.symbols import describe_missing
from torchready.rules.torch_import import import_will_fail, load_failure
from torchready.session.session import Session

_ENVIRONMENT_KINDS = {
    "venv": "venv",
    "virtualenv": "virtualenv",
    "uv": "uv venv",
    "conda": "conda",
    "embedded": "embedded Python",
    "system": "system Python",
}
_RUN_INSTALL = "Run `torchready install`."


def rows(session: Session, machine: Machine | None = None) -> list[Note]:
    """Return the chain from the GPU to the add-ons, in which what has to change is marked as a problem.

    `machine` is the session's own, with more of its toolchain known.
    """
    target, installed = session.context.target, _installed(session)
    faults = _faults_of_environment(session)
    packages_at_fault = {finding.data.package for finding in faults if finding.data.package}
    of_machine = [
        *hardware_rows(session.context),
        *toolchain_rows(session, machine or session.context.machine, packages_at_fault),
    ]
    at_fault = _rows_at_fault(session, faults, has_variables=any(note.label == "Variables" for note in of_machine))
    of_project = [
        _python_row(target, described_route(session.report)),
        _environment_row(session),
        *_files_rows(session, at_fault.pop("Files", None)),
        _torch_row(session, packages_at_fault),
    ]
    if installed:
        of_project += [*dependency_rows(installed, packages_at_fault), *add_on_rows(installed, packages_at_fault)]
    of_project += package_rows(session)
    shown = {_link_of(note) for note in (*of_machine, *of_project)}
    only_when_at_fault = [Note(label, "problem", at_fault[label].fact) for label in at_fault if label not in shown]
    notes = [*of_machine, *only_when_at_fault, *of_project]
    marked = [note._replace(verdict="problem") if _link_of(note) in at_fault else note for note in notes]
    return [*marked, *other_environment_rows(session)]


def _link_of(note: Note) -> str:
    return "Driver" if note.label in DRIVER_LABELS else note.label


def _installed(session: Session) -> InstalledEnvironment | None:
    """Return the environment, if it has torch."""
    environment = session.report.environment
    return environment if environment and environment.stack else None


def diagnosis(session: Session) -> str:
    """State the worst problem, or else how the project stands."""
    if problem := session.report.worst_problem:
        machine = f"On {problem.target}: " if problem.target else ""
        return machine + fact_with_file(problem, session)
    return f"{standing(session)} {not_judged(session, session.folder)}".strip()


def next_step(session: Session) -> str:
    return for_described_project(_next_step(session), session)


def _next_step(session: Session) -> str:
    report, context = session.report, session.context
    if report.worst_problem:
        return _step_for_problem(report.worst_problem, session)
    if report.status == "not-installed":
        return _step_to_install(session)
    if report.status == "no-torch":
        return "Run `torchready install` to get the newest torch that fits."
    if missing := missing_packages(session):
        return missing.advice or _RUN_INSTALL
    if mismatched_packages(session):
        return "Run `torchready install` to get what the project asks for."
    if variable := hiding_variable(context.target):
        return f"Unset {variable} if torch is to use the GPU."
    if report.environment and report.environment.has_own_accelerator:
        return "Run the program itself to see whether it uses the GPU."
    if _has_untested_add_ons(session):
        return "Run `torchready verify` to load what could not be checked."
    if report.status == "cpu" and unjudged_backends(context.target):
        return _step_for_unknown_gpu(context.target)
    if report.status == "cpu" or (context.verification and context.verification.proves_device):
        return "Nothing to do."
    return "Run `torchready verify` to test it on the GPU."


def _step_for_unknown_gpu(target: Target) -> str:
    if target.machine.wsl:
        return "To use the GPU, install the build that its vendor describes for WSL, then run `torchready verify`."
    return "To use the GPU, name its model in a machine file (`--machine`), and run `torchready matrix show`."


def _has_untested_add_ons(session: Session) -> bool:
    environment, verification = session.context.environment, session.context.verification
    add_ons = environment.contents.add_ons if environment else ()
    unknown = [add_on.name for add_on in add_ons if add_on.verdict == "unknown"]
    return any(verification is None or verification.add_on(name) is None for name in unknown)


def _step_for_problem(problem: Finding, session: Session) -> str:
    environment = session.context.environment
    if (environment and environment.conda_owns("torch")) or _is_of_gpu_set_up(problem):
        return problem.advice
    if _is_build_of_files(problem) and session.context.installed and not _is_stack_at_fault(session):
        return f"{problem.advice} `torchready check` shows the line and its fix."
    if problem.topic != "pins" or not rule_of(problem).install_cures:
        return problem.advice
    route = described_route(session.report)
    return _RUN_INSTALL if route and route.install.solution else problem.advice


def _is_stack_at_fault(session: Session) -> bool:
    faults = _faults_of_environment(session)
    return any(rule_of(finding).stage is Stage.COMPANIONS for finding in faults) or _is_torch_at_fault(session, faults)


def _step_to_install(session: Session) -> str:
    own_routes = session.report.own_routes
    if session.context.environment or not own_routes:
        return _RUN_INSTALL
    if all(result.route.profile.uses_conda for result in own_routes):
        return f"Run {own_routes[0].route.instruction}."
    return _RUN_INSTALL


# Which rows the findings mark


def _kinds_of_problem(session: Session) -> list[Finding]:
    """Return one problem of each kind, the worst first. There may be thousands, and this runs after every edit."""
    report = session.report
    if report.worst_problem is None:
        return []
    kinds: dict[Hashable, Finding] = {}
    for finding in (report.worst_problem, *report.findings):
        place = finding.topic, finding.route is None, finding.data.package, finding.target
        kinds.setdefault((finding.rule, finding.severity, place), finding)
    return list(filter(is_problem, kinds.values()))


def _rows_at_fault(session: Session, faults: Sequence[Finding], *, has_variables: bool) -> dict[str, Finding]:
    """Return the labels of the rows that the user has to change, each with the worst finding that says so."""
    at_fault: dict[str, Finding] = {}
    for finding in (*_kinds_of_problem(session), *faults):
        if rule_of(finding).stage is Stage.PINS and "Files" in at_fault:
            # The installed torch is right to differ from pins that would not work.
            continue
        if has_variables and _is_of_gpu_set_up(finding):
            at_fault.setdefault("Variables", finding)
        elif label := _row_to_change(finding, session):
            at_fault.setdefault(label, finding)
    return at_fault


def _row_to_change(finding: Finding, session: Session) -> str | None:
    """Return the row whose change cures a problem. None for an add-on, which marks its own."""
    rule = rule_of(finding)
    if finding.target not in (None, session.context.name):
        # The other rows describe this machine.
        return "torch" if finding.topic == "environment" else "Files"
    if finding.topic == "machine" or rule.category is Category.MACHINE or rule.stage is Stage.TOOLKIT:
        return rule.report_row or "GPU"
    if finding.route is None:
        return _row_of_environment(finding, session)
    result = _result_of(finding, session.report)
    if result and result.install.requirements and rule.category is Category.BUILD:
        return _row_beyond_builds(finding, result.install) or "Files"
    return "Files"


def _row_of_environment(finding: Finding, session: Session) -> str | None:
    rule, installed, package = rule_of(finding), _installed(session), finding.data.package
    if installed is None or installed.stack is None:
        return "Environment"
    if package in add_on_names(installed):
        return None
    if rule.category is Category.BUILD:
        return _row_beyond_builds(finding, installed) or "torch"
    is_of_other_package = package is not None and package not in installed.stack.packages
    return rule.report_row or ("Environment" if is_of_other_package else "torch")


def _result_of(finding: Finding, report: Report) -> RouteResult | None:
    routes = report.project.routes_using(finding.span.path) if finding.span else report.project.routes
    return next(iter(report.results_of(route for route in routes if route.key == finding.route)), None)


def _row_beyond_builds(finding: Finding, context: RuleContext) -> str | None:
    """Return the part of the machine that a build does not fit, if no other build would cure that."""
    row = rule_of(finding).report_row
    if row == "System" and context.target.glibc == "musl":
        # Some wheels install there, but none loads.
        return row
    if row is None or context.solution:
        return None
    # Where a package forces a torch that is too old for the GPU, it is the package that has to go.
    return None if row == "GPU" and any(fitting(context.target, context.matrix)) else row


def _faults_of_environment(session: Session) -> list[Finding]:
    """Return the environment's problems. Where the files have the same one, the report holds only their finding."""
    report = session.report
    if report.environment is None or report.environment.stack is None or report.status != "problem":
        return []
    # A fault that the user has silenced marks nothing.
    reported = {finding.rule for finding in report.findings if finding.fails}
    findings = check_environment(report.environment, session.context)
    return [
        finding for finding in findings if finding.fails and finding.rule in reported and not _is_of_gpu_set_up(finding)
    ]


def _is_build_of_files(finding: Finding) -> bool:
    """Tell whether a finding is about the build that a route would install."""
    return finding.route is not None and rule_of(finding).category is Category.BUILD


def _is_of_gpu_set_up(finding: Finding) -> bool:
    """Tell whether a finding is about how the machine offers its GPU, so that no other build would help."""
    return finding.topic == "machine" and rule_of(finding).report_row == "GPU"


def _is_torch_at_fault(session: Session, faults: Sequence[Finding]) -> bool:
    """Tell whether the installed torch, or a companion in its row, is a wrong build or has failed `verify`."""
    installed = _installed(session)
    if installed is None or session.report.status != "problem":
        return False
    if installed.verification and not installed.verification.passed:
        return True
    add_ons = add_on_names(installed)
    return any(
        rule_of(finding).stage in (Stage.TORCH, Stage.COMPANIONS) and finding.data.package not in add_ons
        for finding in faults
    )


# The rows


def _torch_row(session: Session, at_fault: Collection[str]) -> Note:
    installed, status = _installed(session), session.report.status
    stack = session.context.installed
    if installed is None or stack is None:
        return Note("torch", "-", "not installed")
    add_ons = add_on_names(installed)
    versions = [str(package).removeprefix("torch ") for name, package in stack.packages.items() if name not in add_ons]
    text = "; ".join([", ".join(versions), *_facts_of_torch(installed)])
    leaves_gpu_unused = stack.torch.backend is CPU and required_backend(session.context.target) and not at_fault
    fails = import_will_fail(installed) or (installed.verification and not installed.verification.passed)
    if "torch" in at_fault or (status == "problem" and (leaves_gpu_unused or fails)):
        return Note("torch", "problem", text)
    is_unknown = status == "unknown" and torch_status(stack, session.report.context) == "unknown"
    is_unknown = is_unknown or has_unjudged_layer(installed)
    return Note("torch", "unknown" if is_unknown else "ok", text)


def _facts_of_torch(installed: InstalledEnvironment) -> Iterator[str]:
    contents, torch = installed.environment.contents, installed.torch
    if fault := describe_fault("torch", contents):
        yield fault
    required = installed.required_backend
    if torch and required and torch.backend.vendor not in (None, required.vendor):
        yield f"built for {torch.backend.vendor} GPUs"
    failure = load_failure(installed)
    if failure and not fault:
        yield f"will not load: it cannot find {describe_missing(failure)}"
    elif import_will_fail(installed):
        yield "will not load"
    elif torch and contents.torch_gpu_code and (torch.channel or not torch.official):
        # No table says which GPUs such a build is for.
        yield f"compiled for the GPU architectures {' '.join(contents.torch_gpu_code.arch_list)}"
    if installed.verification:
        yield _describe_verification(installed.verification)


def _describe_verification(verification: Verification) -> str:
    if not verification.passed:
        return "failed `verify`"
    if not verification.proves_device:
        return "passed an earlier `verify`, which ran none of torch's own GPU code"
    return "passed `verify`"


def _python_row(target: Target, result: RouteResult | None) -> Note:
    python = target.python
    if python is None:
        return Note("Python", "unknown", "none was found")
    parts = [dotted(python.version), f"{python.bits}-bit"]
    if python.free_threaded:
        parts.append("free-threaded")
    if target.under_rosetta:
        parts.append("for Intel Macs, under Rosetta")
    if python.assumed_from:
        parts.append(f"assumed from {python.assumed_from}")
    if python.bits == 64 and result and not allows_python(result.route, python):
        parts.append(f"but the project asks for Python {result.route.root.requires_python}")
        return Note("Python", "-", ", ".join(parts))
    return Note("Python", "ok" if python.bits == 64 else "problem", ", ".join(parts))


def _environment_row(session: Session) -> Note:
    environment = session.context.environment
    if environment is None:
        return Note("Environment", "-", "none")
    path = relative(environment.root, session.folder)
    if path.startswith(".."):
        path = environment.root
    return Note("Environment", "ok", f"{path} ({_ENVIRONMENT_KINDS[environment.kind]})")


def _files_rows(session: Session, fault: Finding | None) -> Iterator[Note]:
    """Yield the row on the route that has to change, or else on the one that the report describes."""
    result = _result_of(fault, session.report) if fault else described_route(session.report)
    if fault and not (result and _is_judged(result)):
        place = f"{relative(fault.span.path, session.folder)}: " if fault.span else ""
        yield Note("Files", "problem", place + rule_of(fault).status_text)
    elif result:
        note = _files_row(session, result)
        yield note._replace(verdict="problem") if fault else note


def _is_judged(result: RouteResult) -> bool:
    return "torch" in result.selected or result.install.prediction.failure is not None


def _files_row(session: Session, result: RouteResult) -> Note:
    name, torch = relative(result.route.path, session.folder), result.install.torch
    if "torch" in result.selected and torch:
        # A fault of the machine or of its toolkit has a row of its own.
        faults = [finding for finding in result.findings if finding.fails and finding.topic != "machine"]
        if all(rule_of(finding).stage is Stage.TOOLKIT for finding in faults):
            return Note("Files", "ok", f"{name} installs {torch}")
        return Note("Files", "-", f"{name} installs {torch}, which would not work as it stands")
    if result.install.prediction.failure:
        # A problem has the report's last lines. A library's fault is none, and would go unexplained.
        cause = None if session.report.worst_problem else next((one for one in result.findings if one.fails), None)
        return Note("Files", "-", f"{name} would fail in a fresh install" + (f": {cause.fact}" if cause else ""))
    unknown = result.install.prediction.unknown
    reason = f": {unknown.reason}" if unknown else ""
    return Note("Files", "unknown", f"what {name} installs is not known{reason}")
