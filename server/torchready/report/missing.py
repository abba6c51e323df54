"""What a readiness report says of the listed packages that an environment with torch lacks, or has otherwise."""

from torchready.checker.other_requirements import MissingRequirements, missing_requirements
from torchready.checker.status import Status
from torchready.model.note import Note
from torchready.model.paths import relative
from torchready.report.headline import headline, summary
from torchready.rules.messages import listed
from torchready.session.listed_packages import Mismatch, mismatches
from torchready.session.session import Session


def missing_packages(session: Session) -> MissingRequirements | None:
    return missing_requirements(session.report, _folder(session))


def mismatched_packages(session: Session) -> list[Mismatch]:
    return mismatches(session.report, _folder(session))


def _folder(session: Session) -> str:
    return session.report.sub_environment.folder if session.report.sub_environment else session.folder


def shown_status(session: Session) -> tuple[Status, str]:
    """Return the status and its text for an editor. A check's status is torch's alone, and this is the project's."""
    missing = None if session.report.status == "problem" else missing_packages(session)
    if missing is None:
        return session.report.status, headline(session)
    count = len(missing.names)
    return "not-installed", f"{missing.names[0]} not installed" if count == 1 else f"{count} packages not installed"


def standing(session: Session) -> str:
    """Describe a project that has no problem, with the packages that it still lacks."""
    sentences = [summary(session)]
    if missing := missing_packages(session):
        sentences.append(missing_sentence(missing, session))
    elif mismatched := mismatched_packages(session):
        sentences.append(f"But {listed(map(_describe, mismatched), most=3)}, so a script may fail.")
    return " ".join(sentences)


def package_rows(session: Session) -> list[Note]:
    """Return the row on the other packages. Another version may be the user's choice, so it is not marked."""
    missing, mismatched = missing_packages(session), mismatched_packages(session)
    facts = [f"not installed: {listed(missing.names)}"] if missing else []
    if mismatched:
        facts.append(listed(map(_describe, mismatched), most=3))
    return [Note("Packages", "problem" if missing else "-", "; ".join(facts))] if facts else []


def _describe(mismatch: Mismatch) -> str:
    name = mismatch.requirement.name
    if mismatch.lacks:
        return f"{name}[{','.join(sorted(mismatch.requirement.extras))}] is installed without {listed(mismatch.lacks)}"
    return f"{name} {mismatch.version} is installed where the project asks for {name}{mismatch.requirement.specifier}"


def missing_sentence(missing: MissingRequirements, session: Session) -> str:
    files = listed(relative(path, session.folder) for path in missing.files)
    verb = "list" if len(missing.files) > 1 else "lists"
    state = "are not installed, so importing them" if len(missing.names) > 1 else "is not installed, so importing it"
    return f"But {files} {verb} {listed(missing.names)}, which {state} will fail."
