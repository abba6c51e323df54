"""A check's result for a person to read."""

from collections import Counter
from collections.abc import Iterator

from torchready.model.finding import Finding, Fix
from torchready.report.causes import by_cause
from torchready.report.headline import summary
from torchready.report.places import Location, Locations, in_reading_order
from torchready.report.terminal import Terminal, harmless
from torchready.report.unjudged import not_judged
from torchready.session.session import Session

_LONGEST_SHOWN = 160


def render_text(session: Session, findings: list[Finding], places: Locations, terminal: Terminal) -> str:
    lines = []
    for first, *others in by_cause(in_reading_order(findings), session.report):
        lines += [*_finding(first, session, places, terminal), *_same_elsewhere(others, places, terminal), ""]
    return "\n".join([*lines, *_ending(session, findings, places, terminal)])


def _same_elsewhere(others: list[Finding], places: Locations, terminal: Terminal) -> list[str]:
    if not others:
        return []
    found = (places.of(finding.location) for finding in others if finding.location)
    where = ", ".join(f"{place.path}:{place.line}" for place in found)
    count = "1 more place" if len(others) == 1 else f"{len(others)} more places"
    return terminal.paragraph(harmless(f"The same in {count}: {where}"), "  ")


def _finding(finding: Finding, session: Session, places: Locations, terminal: Terminal) -> Iterator[str]:
    place = places.of(finding.location) if finding.location else None
    environment = session.context.environment
    where = f"{place.path}:{place.line}:{place.column}" if place else "this machine"
    if environment and finding.topic == "environment":
        where = places.shown(environment.root)
    label = terminal.paint(f"{finding.severity}[{finding.rule}]", finding.severity)
    yield f"{terminal.paint(harmless(where), 'strong')}: {label}"
    if place and place.text.strip():
        yield from _excerpt(place, finding.severity, terminal)
    yield from terminal.paragraph(harmless(finding.message), "  ")
    if finding.fails:
        for fix in session.fixes(finding)[:1]:
            yield from terminal.paragraph(harmless(_offer(fix)), "       ", f"  {terminal.paint('fix:', 'good')} ")


def _excerpt(place: Location, style: str, terminal: Terminal) -> Iterator[str]:
    end = place.end_column - 1 if place.end_line == place.line else len(place.text)
    # Credentials are hidden in the whole line, since a part of it may hold only half of an address.
    hidden = len(place.text) - len(harmless(place.text))
    text, before = harmless(place.text).expandtabs(4), harmless(place.text[: place.column - 1]).expandtabs(4)
    length = max(1, min(end - place.column + 1 - (hidden if end == len(place.text) else 0), len(text) - len(before)))
    skipped = max(0, len(before) - _LONGEST_SHOWN // 2)
    number = str(place.line)
    carets = " " * (len(before) - skipped) + terminal.paint(
        "^" * min(length, _LONGEST_SHOWN - len(before) + skipped), style
    )
    yield f"  {terminal.paint(f'{number} |', 'faint')} {text[skipped : skipped + _LONGEST_SHOWN]}"
    yield f"  {' ' * len(number)} {terminal.paint('|', 'faint')} {carets}"


def _offer(fix: Fix) -> str:
    if fix.command:
        return f"{fix.title}: {fix.command}"
    if fix.changes_behaviour:
        return f"{fix.title} (offered in the editor only, as it changes behaviour)"
    return f"{fix.title} (torchready fix{' --change-versions' if fix.changes_version else ''})"


def _ending(session: Session, findings: list[Finding], places: Locations, terminal: Terminal) -> list[str]:
    counts = Counter(finding.severity for finding in findings if finding.fails)
    rest = not_judged(session, places.folder)
    if counts:
        found = " and ".join(f"{count} {severity}{'s' * (count > 1)}" for severity, count in sorted(counts.items()))
        verdict, style = f"Found {found}.", "strong"
    elif rest:
        verdict, style, rest = "No warnings in what was judged.", "strong", f"{summary(session)} {rest}"
    else:
        verdict, style, rest = "No problems found.", "good", summary(session)
    # The verdict is wrapped with the rest, and painted afterwards.
    first, *others = terminal.paragraph(harmless(f"{verdict} {rest}".strip()), "")
    return [first.replace(verdict, terminal.paint(verdict, style), 1), *others]
