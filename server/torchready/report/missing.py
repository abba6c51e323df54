"""What a readiness report says of the listed packages that an environment with torch lacks."""

from torchready.checker.other_requirements import MissingRequirements, missing_requirements
from torchready.checker.status import Status
from torchready.model.note import Note
from torchready.model.paths import relative
from torchready.report.headline import headline, summary
from torchready.rules.messages import listed
from torchready.session.session import Session


def missing_packages(session: Session) -> MissingRequirements | None:
    report = session.report
    return missing_requirements(report, report.sub_environment.folder if report.sub_environment else session.folder)


def shown_status(session: Session) -> tuple[Status, str]:
    """Return the status and its text for an editor. A check's status is torch's alone, and this is the project's."""
    missing = None if session.report.status == "problem" else missing_packages(session)
    if missing is None:
        return session.report.status, headline(session)
    count = len(missing.names)
    return "not-installed", f"{missing.names[0]} not installed" if count == 1 else f"{count} packages not installed"


def standing(session: Session) -> str:
    """Describe a project that has no problem, with the packages that it still lacks."""
    missing = missing_packages(session)
    return f"{summary(session)} {missing_sentence(missing, session)}" if missing else summary(session)


def missing_row(missing: MissingRequirements) -> Note:
    return Note("Packages", "problem", f"not installed: {listed(missing.names)}")


def missing_sentence(missing: MissingRequirements, session: Session) -> str:
    files = listed(relative(path, session.folder) for path in missing.files)
    verb = "list" if len(missing.files) > 1 else "lists"
    state = "are not installed, so importing them" if len(missing.names) > 1 else "is not installed, so importing it"
    return f"But {files} {verb} {listed(missing.names)}, which {state} will fail."
