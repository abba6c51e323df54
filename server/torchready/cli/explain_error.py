"""`torchready explain --error`, which unlike the rest of `explain` checks the project."""

from argparse import Namespace

from torchready.actions.explain import ErrorDiagnosis, diagnose_error
from torchready.cli.opening import open_session, places_for, terminal
from torchready.cli.pasted import read_pasted
from torchready.model.commands import advised_action, commands_in
from torchready.model.finding import Finding, Remedy
from torchready.model.machine import SYSTEM_NAMES
from torchready.report.as_json import finding_info
from torchready.report.documents import render_document
from torchready.report.notes import next_lines
from torchready.report.results import JsonObject
from torchready.report.terminal import harmless
from torchready.session.survey import read_compiling_scripts

_NOT_KNOWN = "torchready does not know this error."
_FROM_ELSEWHERE = (
    "This error comes from {}, not from this machine, so the next step is for that one."
    " For a closer answer, run torchready on that machine."
)
_LONGEST_QUOTE = 200
_LINES_OF_ENDING = 12


def explain_pasted_error(options: Namespace) -> int:
    text = read_pasted(options.error)
    session = open_session(options)
    read_compiling_scripts(session)
    diagnosis = diagnose_error(text, session)
    if diagnosis:
        finding = diagnosis.confirmation
        paragraphs, step = _known_error(diagnosis)
    else:
        finding = session.report.worst_problem
        paragraphs, step = _unknown_error(finding)
    if options.format == "json":
        advice: JsonObject = {"explanation": paragraphs, "next_step": step, "remedy": _remedy(finding, step)}
        advice["next_action"] = advised_action(step)
        advice["ending"] = [harmless(line)[:_LONGEST_QUOTE] for line in text.strip().splitlines()[-_LINES_OF_ENDING:]]
        found = finding_info(finding, session, places_for(session)) if finding else None
        print(render_document("explain-error", {**_facts(diagnosis), "finding": found, **advice}))
    else:
        sources = [f"See {diagnosis.source}"] if diagnosis and diagnosis.source else []
        _print_text([*paragraphs, *sources], step)
    return 0 if diagnosis else 1


def _print_text(paragraphs: list[str], step: str) -> None:
    screen, lines = terminal(), []
    for paragraph in paragraphs:
        lines += [*screen.paragraph(harmless(paragraph), ""), ""]
    print("\n".join([*lines, *next_lines(step, screen)]))


def _facts(diagnosis: ErrorDiagnosis | None) -> JsonObject:
    if diagnosis is None:
        return {"known": False, **dict.fromkeys(("name", "cause", "source", "other_system", "later_exception"))}
    return {
        "known": True,
        "name": diagnosis.name,
        "cause": diagnosis.cause,
        "source": diagnosis.source or None,
        "other_system": diagnosis.other_system,
        "later_exception": diagnosis.later_exception,
    }


def _remedy(finding: Finding | None, step: str) -> Remedy | None:
    if finding:
        return finding.remedy
    return "install" if commands_in(step) == ["install"] else None


def _known_error(diagnosis: ErrorDiagnosis) -> tuple[list[str], str]:
    paragraphs = [diagnosis.cause]
    if diagnosis.confirmation:
        paragraphs.append(f"Here: {diagnosis.confirmation.fact}")
    if diagnosis.other_system:
        paragraphs.append(_FROM_ELSEWHERE.format(SYSTEM_NAMES[diagnosis.other_system]))
    if diagnosis.later_exception:
        last = diagnosis.later_exception[:_LONGEST_QUOTE]
        paragraphs.append(f"That explains a warning. The error that follows it may have another cause: {last}")
    return paragraphs, diagnosis.next_step


def _unknown_error(problem: Finding | None) -> tuple[list[str], str]:
    if problem is None:
        return [_NOT_KNOWN], "Run `torchready verify` to see whether torch itself works here."
    return [_NOT_KNOWN, f"A check finds this, which may be related: {problem.fact}"], problem.advice
