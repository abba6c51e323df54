"""The readiness report as data, which `doctor --format json` prints and an editor renders."""

from collections.abc import Iterable

from torchready.model.commands import advised_action
from torchready.model.finding import Finding
from torchready.model.note import Note
from torchready.report.as_json import machine_info, unjudged_info
from torchready.report.fitting_builds import fitting_builds
from torchready.report.missing import shown_status, standing
from torchready.report.places import Locations, in_reading_order
from torchready.report.readiness import diagnosis, next_step, rows
from torchready.report.results import JsonObject
from torchready.report.surroundings import surrounding_notes
from torchready.report.unjudged import unjudged_phrases
from torchready.session.session import Session
from torchready.session.survey import Survey

_WORST_FIRST = ("error", "warning", "info")


def readiness_fields(session: Session, survey: Survey, locations: Locations) -> JsonObject:
    """Return all of the report but its findings, whose fixes take time to work out."""
    context, step = session.context, next_step(session)
    status, headline = shown_status(session)
    return {
        "status": status,
        "headline": headline,
        "summary": diagnosis(session) if session.report.worst_problem else standing(session),
        "next_step": step,
        "next_action": advised_action(step),
        "machine": machine_info(context.target),
        "environment": locations.shown(context.environment.root) if context.environment else None,
        "chain": row_objects([*rows(session, survey.machine), *surrounding_notes(session, survey)]),
        "not_judged": [unjudged_info(entry, locations) for entry in session.unjudged()],
        "not_judged_phrases": unjudged_phrases(session, locations.folder),
        "builds": fitting_builds(context.target, context.matrix),
    }


def row_objects(notes: Iterable[Note]) -> list[JsonObject]:
    return [note._asdict() | {"advice": note.advice or None, "command": note.command or None} for note in notes]


def worst_first(findings: list[Finding], session: Session) -> list[Finding]:
    """Sort findings by severity, after the one that the status speaks of."""
    worst = session.report.worst_problem
    return sorted(
        in_reading_order(findings), key=lambda finding: (finding != worst, _WORST_FIRST.index(finding.severity))
    )
