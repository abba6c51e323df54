"""The cause of a pasted error, from the table of errors, the known issues and what a check finds here."""

from typing import NamedTuple

from torchready.check.environment import check_environment
from torchready.matrix.errors import explain_error, flattened, parse_errors
from torchready.matrix.known_issues import known_issues, source_of
from torchready.matrix.matrix import Matrix
from torchready.model.finding import Finding
from torchready.rules import known_issue
from torchready.rules.context import RuleContext
from torchready.session.session import Session

_UNSEEN = {"toolkit": "that it found", "built_for": "of another series"}


class ErrorDiagnosis(NamedTuple):
    """The cause of an error, and what to do about it."""

    name: str
    cause: str
    next_step: str
    source: str
    confirmation: Finding | None = None
    """What a check of this project finds, where that is the same fault."""


def diagnose_error(text: str, session: Session) -> ErrorDiagnosis | None:
    context, report, flat = session.context, session.report, flattened(text)
    installs: list[RuleContext] = [*filter(None, [report.environment]), *(route.install for route in report.own_routes)]
    for install in installs:
        for issue, finding in known_issue.matches(install):
            if issue.is_told_by(flat):
                return ErrorDiagnosis(issue.name, finding.fact, finding.advice, source_of(context.matrix, issue))
    machine = context.machine._replace(python=context.target.python, gpus=context.target.gpus or context.machine.gpus)
    errors = parse_errors(context.matrix.data("errors"))
    general = explain_error(errors, text, machine, context.environment, _faults(session))
    if general is None:
        return _from_elsewhere(flat, context.matrix)
    same = (one for rule in general.rules for one in session.findings() if one.rule == rule and one.fails)
    confirmation = next(same, None)
    next_step = confirmation.advice if confirmation else general.next_step
    source = general.source if general.source.startswith("https://") else ""
    return ErrorDiagnosis(general.name, general.cause, next_step, source, confirmation)


def _faults(session: Session) -> set[str] | None:
    """None unless the installed build and the machine are both known well enough to be cleared."""
    context, install = session.context, session.report.environment
    stack, target = context.installed, context.target
    if install is None or stack is None or not all(package.official for package in stack.packages.values()):
        return None
    known = stack.kernels and target.gpus and all(gpu.capability for gpu in target.gpus) and target.driver.version
    if not known and stack.torch.accelerator != "cpu":
        return None
    return {finding.rule for finding in check_environment(install, context) if finding.fails}


def _from_elsewhere(flat: str, matrix: Matrix) -> ErrorDiagnosis | None:
    """The error is that of a known issue whose conditions are not seen here, so it came from another set-up."""
    issue = next((issue for issue in known_issues(matrix) if issue.is_told_by(flat)), None)
    if issue is None:
        return None
    values = {name: f"{name}{versions}" for name, versions in issue.packages.items()}
    fact = issue.fact(values | {"gpus": "GPU", "python": "of that version"} | _UNSEEN)
    cause = f"This is a known issue, though this project and machine do not show its conditions. {fact}"
    return ErrorDiagnosis(issue.name, cause, issue.remedy, source_of(matrix, issue))
