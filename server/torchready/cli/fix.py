"""`torchready fix`."""

from argparse import Namespace

from torchready.cli.opening import open_session, places_for, terminal
from torchready.report.as_text import render_text
from torchready.report.diff import render_diff
from torchready.report.terminal import harmless
from torchready.session.fixing import apply_fixes
from torchready.workspace.writing import write_documents


def run(options: Namespace) -> int:
    session, screen = open_session(options), terminal()
    fixed = apply_fixes(session, change_versions=options.change_versions)
    findings, places = session.all_findings(), places_for(session)
    left = [finding for finding in findings if finding.fails]
    if options.diff:
        if fixed.applied:
            print(render_diff(fixed, places, screen))
        return bool(fixed.applied or left)
    write_documents(fixed.before, fixed.after)
    for fix in fixed.applied:
        files = ", ".join(dict.fromkeys(places.shown(edit.span.path) for edit in fix.edits))
        print(
            *screen.paragraph(harmless(f"{files}: {fix.title}"), "      ", f"{screen.paint('Fixed', 'good')} "),
            sep="\n",
        )
    print(("\n" if fixed.applied else "") + render_text(session, left, places, screen))
    return bool(left)
