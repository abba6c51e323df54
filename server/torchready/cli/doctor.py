"""`torchready doctor`."""

from argparse import Namespace

from torchready.cli.opening import open_session, terminal
from torchready.report.notes import next_lines, note_lines
from torchready.report.readiness import diagnosis, next_step, rows
from torchready.report.surroundings import surrounding_notes
from torchready.report.terminal import Terminal, harmless
from torchready.session.session import Session
from torchready.session.survey import full_survey, survey


def run(options: Namespace) -> int:
    session, screen = open_session(options), terminal()
    if options.build:
        return _build(session, screen)
    surveyed = survey(session)
    lines = note_lines([*rows(session, surveyed.machine), *surrounding_notes(session, surveyed)], screen)
    lines += ["", *screen.paragraph(harmless(diagnosis(session)), ""), "", *next_lines(next_step(session), screen)]
    print("\n".join(lines))
    return session.report.status == "problem"


def _build(session: Session, screen: Terminal) -> int:
    from torchready.actions.build import guide_for

    guide = guide_for(session, full_survey(session))
    lines = [*screen.paragraph(harmless(guide.summary), ""), "", *note_lines(guide.notes, screen)]
    for number, step in enumerate(guide.steps, 1):
        lines += ["", screen.paint(screen.worded(harmless(f"{number}. {step.title}")), "strong")]
        lines += [f"     {harmless(command)}" for command in step.commands]
    problem = next((note for note in guide.notes if note.verdict == "problem"), None)
    last = problem.advice if problem else f"Run these steps in {guide.shell.name}. torchready has changed nothing."
    print("\n".join([*lines, "", *next_lines(last, screen)]))
    return problem is not None
