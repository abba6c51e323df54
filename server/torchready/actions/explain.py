"""The cause of a pasted error, from the table of errors, the known issues and what a check finds here."""

from typing import NamedTuple

from torchready.backends.cpu import CPU
from torchready.check.environment import check_environment
from torchready.matrix.errors import explain_error, flattened, parse_errors
from torchready.matrix.known_issues import known_issues, source_of
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.model.finding import Finding
from torchready.rules import known_issue
from torchready.rules.context import RuleContext
from torchready.rules.registry import Category, rule_of
from torchready.session.session import Session

_UNSEEN = {"gpus": "GPU", "python": "of that version", "toolkit": "that it found", "built_for": "of another series"}
"""What stands in a known issue's text for the values of a set-up that is not this one."""


class ErrorDiagnosis(NamedTuple):
    """The cause of an error, and what to do about it."""

    name: str
    cause: str
    next_step: str
    source: str
    confirmation: Finding | None = None
    """What a check of this project finds, where that is the same fault."""


def diagnose_error(text: str, session: Session) -> ErrorDiagnosis | None:
    flat_text = flattened(text)
    return (
        _known_issue_here(flat_text, session)
        or _general_error(text, session)
        or _known_issue_elsewhere(flat_text, session.context.matrix)
    )


def _known_issue_here(flat_text: str, session: Session) -> ErrorDiagnosis | None:
    report = session.report
    installs: list[RuleContext] = [result.install for result in report.own_routes]
    if report.environment:
        installs.insert(0, report.environment)
    for install in installs:
        for issue, finding in known_issue.matches(install):
            if issue.is_told_by(flat_text):
                source = source_of(session.context.matrix, issue)
                return ErrorDiagnosis(issue.name, cause=finding.fact, next_step=finding.advice, source=source)
    return None


def _general_error(text: str, session: Session) -> ErrorDiagnosis | None:
    context = session.context
    machine = context.machine._replace(python=context.target.python, gpus=context.target.gpus or context.machine.gpus)
    errors = parse_errors(context.matrix.data("errors"))
    error = explain_error(errors, text, machine, context.environment, _installed_faults(session))
    if error is None:
        return None
    source = error.source if error.source.startswith("https://") else ""
    diagnosis = ErrorDiagnosis(error.name, cause=error.cause, next_step=error.next_step, source=source)
    for rule in error.rules:
        for finding in session.findings():
            if finding.rule == rule and finding.fails and _may_cause(finding, text, context.environment):
                return diagnosis._replace(next_step=finding.advice, confirmation=finding)
    return diagnosis


def _may_cause(finding: Finding, text: str, environment: Environment | None) -> bool:
    """Tell whether a finding about an installed package's files can be behind an error.

    It has to keep torch from loading, or to be about a package that the error names.
    """
    package = finding.data.package
    if environment is None or package is None or rule_of(finding).category is not Category.ENVIRONMENT:
        return True
    if package in environment.contents.torch_and_needs:
        return finding.severity == "error"
    return package.replace("-", "_") in text.lower().replace("-", "_")


def _installed_faults(session: Session) -> set[str] | None:
    """Return the rules that the environment fails, or None if too little is known to clear it of the others."""
    context, environment = session.context, session.report.environment
    stack, target = context.installed, context.target
    if environment is None or stack is None or not all(package.official for package in stack.packages.values()):
        return None
    knows_gpus = target.gpus and all(gpu.capability for gpu in target.gpus)
    if stack.torch.backend is not CPU and not (stack.kernels and knows_gpus and target.driver.version):
        return None
    return {finding.rule for finding in check_environment(environment, context) if finding.fails}


def _known_issue_elsewhere(flat_text: str, matrix: Matrix) -> ErrorDiagnosis | None:
    """Recognise a known issue whose conditions are not seen here, so that the error came from another set-up."""
    for issue in known_issues(matrix):
        if issue.is_told_by(flat_text):
            values = {name: f"{name}{versions}" for name, versions in issue.packages.items()}
            fact = issue.fact(values | _UNSEEN)
            cause = f"This is a known issue, though this project and machine do not show its conditions. {fact}"
            return ErrorDiagnosis(issue.name, cause=cause, next_step=issue.remedy, source=source_of(matrix, issue))
    return None
