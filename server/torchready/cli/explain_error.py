"""`torchready explain --error`, which unlike the rest of `explain` checks the project."""

from argparse import Namespace

from torchready.actions.explain import ErrorDiagnosis, diagnose_error
from torchready.cli.opening import open_session, terminal
from torchready.cli.pasted import read_pasted
from torchready.model.finding import Finding
from torchready.model.machine import SYSTEM_NAMES
from torchready.report.notes import next_lines
from torchready.report.terminal import harmless
from torchready.session.survey import read_compiling_scripts

_NOT_KNOWN = "torchready does not know this error."
_FROM_ELSEWHERE = (
    "This error comes from {}, not from this machine, so the next step is for that one."
    " For a closer answer, run this command there, or describe it with --machine."
)
_LONGEST_QUOTE = 200


def explain_pasted_error(options: Namespace) -> int:
    text = read_pasted(options.error)
    session, screen = open_session(options), terminal()
    read_compiling_scripts(session)
    diagnosis = diagnose_error(text, session)
    if diagnosis:
        paragraphs, step = _known_error(diagnosis)
    else:
        paragraphs, step = _unknown_error(session.report.worst_problem)
    lines = []
    for paragraph in paragraphs:
        lines += [*screen.paragraph(harmless(paragraph), ""), ""]
    print("\n".join([*lines, *next_lines(step, screen)]))
    return 0 if diagnosis else 1


def _known_error(diagnosis: ErrorDiagnosis) -> tuple[list[str], str]:
    paragraphs = [diagnosis.cause]
    if diagnosis.confirmation:
        paragraphs.append(f"Here: {diagnosis.confirmation.fact}")
    if diagnosis.other_system:
        paragraphs.append(_FROM_ELSEWHERE.format(SYSTEM_NAMES[diagnosis.other_system]))
    if diagnosis.later_exception:
        last = diagnosis.later_exception[:_LONGEST_QUOTE]
        paragraphs.append(f"That explains a warning. The error that follows it may have another cause: {last}")
    if diagnosis.source:
        paragraphs.append(f"See {diagnosis.source}")
    return paragraphs, diagnosis.next_step


def _unknown_error(problem: Finding | None) -> tuple[list[str], str]:
    if problem is None:
        return [_NOT_KNOWN], "Run `torchready verify` to see whether torch itself works here."
    return [_NOT_KNOWN, f"A check finds this, which may be related: {problem.fact}"], problem.advice
