"""`torchready fix`."""

import io
import sys
from argparse import Namespace

from torchready.cli.opening import open_session, places_for, terminal
from torchready.fixes.commands import outdated_locks
from torchready.report.as_text import render_text
from torchready.report.diff import render_diff, render_patch
from torchready.report.terminal import Terminal, harmless
from torchready.session.fixing import apply_fixes
from torchready.system.workspace.writing import write_documents


def run(options: Namespace) -> int:
    session, screen = open_session(options), terminal()
    fixed = apply_fixes(session, change_versions=options.change_versions)
    findings, places = session.all_findings(), places_for(session)
    left = [finding for finding in findings if finding.fails]
    if options.diff:
        if fixed.applied and screen == Terminal() and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.buffer.write(render_patch(fixed, places))
        elif fixed.applied:
            print(render_diff(fixed, places, screen))
        return bool(fixed.applied or left)
    write_documents(fixed.before, fixed.after)
    for fix in fixed.applied:
        files = ", ".join(dict.fromkeys(places.shown(edit.span.path) for edit in fix.edits))
        print(
            *screen.paragraph(harmless(f"{files}: {fix.title}"), "      ", f"{screen.paint('Fixed', 'good')} "),
            sep="\n",
        )
    outdated = [lock for lock in outdated_locks(session.project, fixed.after) if not lock.renews_itself]
    if left or not outdated:
        print(("\n" if fixed.applied else "") + render_text(session, left, places, screen))
    for lock in outdated:
        rest = f"The lock file of {places.shown(lock.source)} is out of date, so the edit has no effect yet."
        print("", *screen.paragraph(harmless(f"{rest} Run `{lock.command}` in its folder."), ""), sep="\n")
    return bool(left or outdated)
