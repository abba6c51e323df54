"""`torchready doctor`."""

from argparse import Namespace

from torchready.cli.deleted_environment import (
    Conclusion,
    conclusion_on_deleted,
    take_deleted_environment,
    without_environment,
)
from torchready.cli.opening import open_session, places_for, terminal
from torchready.report.as_json import finding_info
from torchready.report.documents import render_document
from torchready.report.notes import next_lines, note_lines
from torchready.report.readiness import diagnosis, next_step, rows
from torchready.report.readiness_json import readiness_fields, row_objects, worst_first
from torchready.report.surroundings import surrounding_notes
from torchready.report.terminal import Terminal, harmless
from torchready.session.session import Session
from torchready.session.survey import Survey, full_survey, survey


def run(options: Namespace) -> int:
    named, deleted = options.env, take_deleted_environment(options)
    session, screen = open_session(options), terminal()
    conclusion = None
    if deleted:
        session = without_environment(session)
        conclusion = conclusion_on_deleted(named, deleted, session)
    if options.build:
        return _build(session, screen, as_json=options.format == "json")
    surveyed = survey(session)
    if options.format == "json":
        _print_json(session, surveyed, conclusion)
    else:
        _print_text(session, surveyed, screen, conclusion or Conclusion(diagnosis(session), next_step(session)))
    return bool(deleted) or session.report.status == "problem"


def _print_json(session: Session, surveyed: Survey, conclusion: Conclusion | None) -> None:
    locations = places_for(session)
    findings = [finding_info(finding, session, locations) for finding in worst_first(session.all_findings(), session)]
    fields = readiness_fields(session, surveyed, locations)
    if conclusion:
        fields = {**fields, **conclusion._asdict(), "next_action": "install"}
    print(render_document("doctor", {**fields, "findings": findings}))


def _print_text(session: Session, surveyed: Survey, screen: Terminal, conclusion: Conclusion) -> None:
    lines = note_lines([*rows(session, surveyed.machine), *surrounding_notes(session, surveyed)], screen)
    lines += ["", *screen.paragraph(harmless(conclusion.summary), ""), "", *next_lines(conclusion.next_step, screen)]
    print("\n".join(lines))


def _build(session: Session, screen: Terminal, *, as_json: bool) -> int:
    from torchready.actions.build import guide_for

    guide = guide_for(session, full_survey(session))
    problem = next((note for note in guide.notes if note.verdict == "problem"), None)
    last = problem.advice if problem else f"Run these steps in {guide.shell.name}. torchready has changed nothing."
    if as_json:
        needs = {"summary": guide.summary, "prerequisites": row_objects(guide.notes), "shell": guide.shell.name}
        print(render_document("doctor-build", {**needs, "steps": guide.steps, "next_step": last}))
        return problem is not None
    lines = [*screen.paragraph(harmless(guide.summary), ""), "", *note_lines(guide.notes, screen)]
    for number, step in enumerate(guide.steps, 1):
        lines += ["", screen.paint(screen.worded(harmless(f"{number}. {step.title}")), "strong")]
        lines += [f"     {harmless(command)}" for command in step.commands]
    print("\n".join([*lines, "", *next_lines(last, screen)]))
    return problem is not None
