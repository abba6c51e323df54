"""A check's result for a person to read."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

from torchready.model.finding import Finding, Fix
from torchready.report.headline import summary
from torchready.report.places import Location, Locations, in_reading_order
from torchready.report.terminal import Terminal, harmless
from torchready.report.unjudged import not_judged
from torchready.resolve.stack import StackPackage
from torchready.rules.registry import Stage, rule_of
from torchready.session.session import Session

_EXCERPT_WIDTH = 160
_TAB_WIDTH = 4
_INDENT = "  "

_S = TypeVar("_S", bound=Session)


def render_text(
    session: Session, findings: list[Finding], locations: Locations, terminal: Terminal, notes: Iterable[str] = ()
) -> str:
    """Render the findings, then the lines of `notes`, then the verdict."""
    lines: list[str] = []
    for first, *others in _group_by_cause(in_reading_order(findings), session):
        fix = next(iter(session.fixes(first)), None) if first.fails else None
        lines += finding_lines(first, fix, session, locations, terminal)
        if others:
            lines += terminal.paragraph(harmless(_same_elsewhere(others, locations)), _INDENT)
        lines.append("")
    lines += notes
    lines += verdict_lines(session, findings, summary, locations, terminal)
    return "\n".join(lines)


def _group_by_cause(findings: Iterable[Finding], session: Session) -> list[list[Finding]]:
    """Group the findings that need explaining only once, as for sixty scripts that each get PyPI's CPU build."""
    results = (result for partition in session.partitions for result in partition.report.routes)
    torch_by_route = {result.route.key: result.install.torch for result in results if result.install.torch}
    groups: dict[Hashable, list[Finding]] = {}
    for finding in findings:
        cause = _cause(finding, torch_by_route)
        key = (finding.rule, finding.severity, finding.topic, finding.target, finding.advice, cause)
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def _cause(finding: Finding, torch_by_route: Mapping[str, StackPackage]) -> Hashable:
    if finding.location is None or finding.topic == "script":
        # Each script has a fix of its own.
        return finding
    if rule_of(finding).stage is Stage.TORCH and finding.target is None and finding.route:
        # The same wrong build is one cause, whichever package brings it.
        return torch_by_route.get(finding.route, finding.fact)
    return finding.fact


def _same_elsewhere(others: list[Finding], locations: Locations) -> str:
    positions = [locations.of(finding.location) for finding in others if finding.location]
    where = ", ".join(f"{position.path}:{position.line}" for position in positions)
    return f"The same in {_counted(len(others), 'more place')}: {where}"


def finding_lines(
    finding: Finding, fix: Fix | None, session: Session, locations: Locations, terminal: Terminal
) -> Iterator[str]:
    location = locations.of(finding.location) if finding.location else None
    environment = session.report_of(finding).context.environment
    if location:
        where = f"{location.path}:{location.line}:{location.column}"
    elif environment and finding.topic == "environment":
        where = locations.shown(environment.root)
    else:
        where = "this machine"
    label = terminal.paint(f"{finding.severity}[{finding.rule}]", finding.severity)
    yield f"{terminal.paint(harmless(where), 'strong')}: {label}"
    if location and location.text.strip():
        yield from _excerpt(location, finding.severity, terminal)
    yield from terminal.paragraph(harmless(finding.message), _INDENT)
    if fix:
        first = f"{_INDENT}{terminal.paint('fix:', 'good')} "
        yield from terminal.paragraph(harmless(_describe_fix(fix)), _INDENT + " " * len("fix: "), first)


def _excerpt(location: Location, style: str, terminal: Terminal) -> Iterator[str]:
    """Show a finding's first line, or the part of a long one around it, with carets beneath the span."""
    text = harmless(location.text).expandtabs(_TAB_WIDTH)
    start = len(harmless(location.text[: location.column - 1]).expandtabs(_TAB_WIDTH))
    length = max(1, min(_span_length(location), len(text) - start))
    skipped = max(0, start - _EXCERPT_WIDTH // 2)
    text, start = text[skipped : skipped + _EXCERPT_WIDTH], start - skipped
    carets = terminal.paint("^" * min(length, _EXCERPT_WIDTH - start), style)
    number = str(location.line)
    yield f"{_INDENT}{terminal.paint(f'{number} |', 'faint')} {text}"
    yield f"{_INDENT}{' ' * len(number)} {terminal.paint('|', 'faint')} {' ' * start}{carets}"


def _span_length(location: Location) -> int:
    """Return how many characters of its first line a span covers, as that line is shown."""
    start = location.column - 1
    if location.end_line == location.line and location.end_column - 1 != len(location.text):
        return location.end_column - location.column
    # Credentials are hidden in the whole line, since a part of it may hold only half of an address.
    return len(harmless(location.text)) - start


def _describe_fix(fix: Fix) -> str:
    if fix.command:
        return f"{fix.in_full}: {fix.command}"
    if fix.changes_behaviour:
        return f"{fix.in_full} (offered in the editor only, as it changes behaviour)"
    command = "torchready fix --change-versions" if fix.changes_version else "torchready fix"
    return f"{fix.in_full} ({command})"


def verdict_lines(
    session: _S, findings: list[Finding], summarise: Callable[[_S], str], locations: Locations, terminal: Terminal
) -> list[str]:
    counts = Counter(finding.severity for finding in findings if finding.fails)
    unjudged = not_judged(session, locations.folder)
    if counts:
        found = " and ".join(_counted(count, severity) for severity, count in sorted(counts.items()))
        verdict, style, details = f"Found {found}.", "strong", unjudged
    elif unjudged:
        verdict, style = "No warnings in what was checked.", "strong"
        details = f"{summarise(session)} {unjudged}".strip()
    else:
        verdict, style, details = "No problems found.", "good", summarise(session)
    # Colour codes would count as width, so the verdict is painted after it is wrapped.
    first, *others = terminal.paragraph(harmless(f"{verdict} {details}".strip()), "")
    return [first.replace(verdict, terminal.paint(verdict, style), 1), *others]


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
