"""`torchready fix`."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Iterator

from torchready.checker.report import Report
from torchready.cli.opening import open_session, places_for, terminal
from torchready.fixes.relock import OutdatedLock, outdated_locks
from torchready.model.finding import Finding
from torchready.report.as_text import render_text
from torchready.report.diff import render_diff, render_patch
from torchready.report.places import Locations
from torchready.report.terminal import Terminal, harmless, terminal_of
from torchready.report.unjudged import not_judged
from torchready.rules.messages import count_more
from torchready.session.fixing import Fixed, apply_fixes
from torchready.session.session import Session
from torchready.session.unfixed import why_unfixed
from torchready.system.workspace.writing import write_documents

_NOTHING_TO_FIX = "No file was changed, as no error or warning was found."
_MOST_REASONS = 5
_TITLE_INDENT = " " * len("Fixed ")


def run(options: Namespace) -> int:
    session = open_session(options)
    session.scripts.assume_disk_is_unchanged()
    fixed = apply_fixes(session, change_versions=options.change_versions)
    remaining = [finding for finding in session.all_findings() if finding.fails]
    if options.format == "json":
        return _answer_in_json(session, fixed, remaining, write=not options.diff)
    if options.diff:
        _print_diff(session, fixed)
        if not fixed.applied:
            _explain_empty_diff(session, fixed, remaining)
        return 1 if fixed.applied or remaining else 0
    write_documents(fixed.before, fixed.after)
    return _print_summary(session, fixed, remaining)


def _answer_in_json(session: Session, fixed: Fixed, remaining: list[Finding], *, write: bool) -> int:
    from torchready.report.fix_document import render_fix_document

    if write:
        write_documents(fixed.before, fixed.after)
    locks = [lock for lock in _outdated_locks(session, fixed) if not lock.renews_itself]
    print(render_fix_document(session, fixed, locks, places_for(session), written=write))
    return 1 if remaining or locks or (fixed.applied and not write) else 0


def _print_diff(session: Session, fixed: Fixed) -> None:
    if not fixed.applied:
        return
    screen, places = terminal(), places_for(session)
    is_piped = screen == Terminal()
    if is_piped and isinstance(sys.stdout, io.TextIOWrapper):
        # A patch must keep each file's own encoding and line ends.
        sys.stdout.buffer.write(render_patch(fixed, places))
        return
    print(render_diff(fixed, places, screen))
    # A description may say what the edit costs other machines, which its lines do not show.
    for description in () if is_piped else _descriptions(fixed, places):
        print("", *screen.paragraph(description, ""), sep="\n")


def _explain_empty_diff(session: Session, fixed: Fixed, remaining: list[Finding]) -> None:
    screen = terminal_of(sys.stderr, os.environ)
    print(*_why_not_fixed(session, fixed, remaining, screen), sep="\n", file=sys.stderr)
    if not remaining and (unchecked := not_judged(session, places_for(session).folder)):
        print(*screen.paragraph(harmless(unchecked), ""), sep="\n", file=sys.stderr)


def _print_summary(session: Session, fixed: Fixed, remaining: list[Finding]) -> int:
    """Say what was fixed and what is left to do, and return the exit status."""
    screen, places = terminal(), places_for(session)
    label = f"{screen.paint('Fixed', 'good')} "
    for description in _descriptions(fixed, places):
        print(*screen.paragraph(description, _TITLE_INDENT, label), sep="\n")

    locks = [lock for lock in _outdated_locks(session, fixed) if not lock.renews_itself]
    if remaining or not locks:
        if fixed.applied:
            print()
        notes = _why_not_fixed(session, fixed, remaining, screen) if remaining or not fixed.applied else ()
        print(render_text(session, remaining, places, screen, notes))
    for lock in locks:
        message = (
            f"The lock file of {places.shown(lock.manifest)} is out of date, so the edit has no effect yet. "
            f"Run `{lock.command}` in its folder."
        )
        print("", *screen.paragraph(harmless(message), ""), sep="\n")
    return 1 if remaining or locks else 0


def _why_not_fixed(session: Session, fixed: Fixed, remaining: list[Finding], screen: Terminal) -> Iterator[str]:
    """Yield the lines that say why the remaining findings got no edit, each reason once."""
    if not remaining:
        yield _NOTHING_TO_FIX
        return
    reasons = list(dict.fromkeys(why_unfixed(session, finding).message for finding in remaining))
    verdict = "The rest was not fixed." if fixed.applied else "No file was changed."
    if len(reasons) == 1:
        yield from screen.paragraph(harmless(f"{verdict} {reasons[0]}"), "")
        return
    yield verdict
    for reason in reasons[:_MOST_REASONS]:
        yield from screen.paragraph(harmless(reason), "  ", "- ")
    if len(reasons) > _MOST_REASONS:
        yield f"- And {count_more(len(reasons) - _MOST_REASONS, 'reason')}."


def _descriptions(fixed: Fixed, places: Locations) -> Iterator[str]:
    for fix in fixed.applied:
        files = ", ".join(dict.fromkeys(places.shown(edit.span.path) for edit in fix.edits))
        yield harmless(f"{files}: {fix.in_full}")


def _outdated_locks(session: Session, fixed: Fixed) -> list[OutdatedLock]:
    edited_by_report: dict[Report, list[str]] = {}
    for path in fixed.after:
        for report in session.reports_using(path):
            edited_by_report.setdefault(report, []).append(path)
    return [lock for report, paths in edited_by_report.items() for lock in outdated_locks(report.project, set(paths))]
