"""One check of a project, for this machine and for its other targets."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from torchready.check.project import check_project
from torchready.check.report import Report
from torchready.model.compile_site import CompileSite
from torchready.model.finding import Finding, Fix
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.session.host import Host
from torchready.session.targets import machine_name
from torchready.session.toolchain import with_toolchain


class CheckedProject(NamedTuple):
    project: Project
    context: CheckContext
    report: Report
    elsewhere: tuple[tuple[CheckContext, Report], ...]

    def fixes(self, finding: Finding) -> list[Fix]:
        from torchready.fixes.propose import fixes_for

        contexts = [self.context, *(context for context, _ in self.elsewhere)]
        own = next((context for context in contexts if context.name == finding.target), self.context)
        return fixes_for(finding, self.project, own, [context for context in contexts if context is not own])


def today() -> str:
    return time.strftime("%Y-%m-%d")


def check_everywhere(
    project: Project,
    host: Host,
    own: CheckContext,
    targets: Sequence[CheckContext],
    compiling: tuple[CompileSite, ...],
    earlier: CheckedProject | None,
) -> CheckedProject:
    lines = [line for route in project.routes if route.role != "image" for line in route.lines]
    name = machine_name(host.machine_file) if targets and host.machine_file else None
    own = own.with_machine(with_toolchain(host, lines, compiling))._replace(
        compiling=compiling, name=name, today=today()
    )
    earlier_reports = {context.name: report for context, report in earlier.elsewhere} if earlier else {}
    elsewhere = []
    for target in targets:
        context = _with_python(target, own)._replace(compiling=compiling)
        elsewhere.append((context, check_project(project, context, earlier_reports.get(context.name))))
    report = check_project(project, own, earlier.report if earlier else None, [report for _, report in elsewhere])
    return CheckedProject(project, own, report, tuple(elsewhere))


def _with_python(target: CheckContext, own: CheckContext) -> CheckContext:
    """A machine file that names no Python is taken to have the project's."""
    return target if target.target.python else target.with_python(own.target.python)
