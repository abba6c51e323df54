"""The report of `check -`: its findings, the commands to run instead, and what the text would install."""

from torchready.checker.route_chains import follows_unread_install
from torchready.model.finding import Finding, Fix
from torchready.report.as_text import finding_lines, verdict_lines
from torchready.report.headline import fit_of
from torchready.report.places import Locations, in_reading_order
from torchready.report.terminal import Terminal, harmless
from torchready.session.pasted import PastedSession


def render_pasted(session: PastedSession, findings: list[Finding], locations: Locations, terminal: Terminal) -> str:
    lines: list[str] = []
    with_command = []
    for finding in in_reading_order(findings):
        fix = _first_fix(finding, session)
        if fix and fix.command:
            with_command.append(fix)
        lines += [*finding_lines(finding, None if fix in with_command else fix, session, locations, terminal), ""]
    # Either they are all the same, or each rewrites the text for one fault alone.
    for fix in with_command[:1]:
        # A command that is wrapped cannot be copied.
        lines += [*terminal.paragraph(harmless(f"{fix.in_full}:"), ""), ""]
        lines += [*(f"  {harmless(line)}" for line in str(fix.command).split("\n")), ""]
    return "\n".join([*lines, *verdict_lines(session, findings, _summary, locations, terminal)])


def with_commands(session: PastedSession, findings: list[Finding]) -> list[Finding]:
    """Add the commands to the advice, for a format that has only messages."""
    advised = []
    for finding in findings:
        fix = _first_fix(finding, session)
        if fix and fix.command:
            commands = "; then ".join(fix.command.split("\n"))
            finding = finding.with_advice(f"{finding.advice} {fix.in_full}: {commands}")
        advised.append(finding)
    return advised


def _first_fix(finding: Finding, session: PastedSession) -> Fix | None:
    return next(iter(session.fixes(finding)), None) if finding.fails else None


def _summary(session: PastedSession) -> str:
    with_torch = [result for result in session.installs if result.install.requirements]
    if not with_torch:
        return "What was read does not install torch."
    last = with_torch[-1]
    if last.install.stack is None or "torch" not in last.selected or follows_unread_install(last, session.installs):
        return ""
    return f"A fresh install gives {last.install.stack.torch}{fit_of(session.report, last, last.install.stack)}."
