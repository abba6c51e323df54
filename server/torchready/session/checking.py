"""One check of a project, for its own machine and for its other targets, and the fixes for what it finds."""

import time
from collections.abc import Sequence

from torchready.checker.project import check_project
from torchready.checker.report import Report
from torchready.model.finding import Finding, Fix
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.resolve.sharing import with_shared_environment, with_sharing


def today() -> str:
    return time.strftime("%Y-%m-%d")


def check_everywhere(
    project: Project, context: CheckContext, targets: Sequence[CheckContext], earlier: Report | None
) -> Report:
    context = with_sharing(context, targets)
    earlier_by_name = {report.context.name: report for report in earlier.other_targets} if earlier else {}
    other_reports = [
        check_project(project, _for_same_project(target, context), earlier_by_name.get(target.name))
        for target in targets
    ]
    return check_project(project, context._replace(today=today()), earlier, other_reports)


def _for_same_project(target: CheckContext, context: CheckContext) -> CheckContext:
    """Give another machine what the project's scripts do, its environment, and its Python if the file names none."""
    if target.target.python is None:
        target = target.with_python(context.target.python)
    return with_shared_environment(target._replace(compiling=context.compiling, restored=context.restored), context)


def route_fixes(finding: Finding, report: Report) -> list[Fix]:
    """Return the fixes for a route's finding, worked out for the machine that it holds on."""
    from torchready.fixes.propose import fixes_for

    contexts = [report.context, *(other.context for other in report.other_targets)]
    at_fault = next((context for context in contexts if context.name == finding.target), report.context)
    return fixes_for(finding, report.project, at_fault, [context for context in contexts if context is not at_fault])
