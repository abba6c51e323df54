"""A plan on the screen: what changes and why, then the details, and the edit last, next to the question."""

import os
from collections.abc import Iterable

from torchready.actions.install.opening import gpu_support, reasons, what_changes
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.wording import LABEL_WIDTH, commands_of, plan_lines
from torchready.cli.install_question import edited_files
from torchready.cli.opening import places_for, terminal
from torchready.model.paths import is_within
from torchready.report.diff import render_changed_lines
from torchready.report.terminal import harmless
from torchready.session.session import Session
from torchready.system.fs import project_path

_INDENT = "  "


def print_paragraph(text: str) -> None:
    print(*terminal().paragraph(harmless(text), ""), sep="\n", flush=True)


def print_list(heading: str, messages: Iterable[str]) -> None:
    screen = terminal()
    lines = [line for text in messages for line in screen.paragraph(harmless(text), _INDENT * 2, _INDENT)]
    print(screen.paint(heading, "strong"), *lines, sep="\n", flush=True)


def print_rows(rows: Iterable[str]) -> None:
    """Print rows such as "Install  torch==2.5.1", each wrapped beside its label."""
    screen = terminal()
    for row in map(harmless, rows):
        label, text = _INDENT + row[:LABEL_WIDTH], row[LABEL_WIDTH:]
        print(*screen.paragraph(text, " " * len(label), label), sep="\n", flush=True)


def print_plan(plan: InstallPlan, session: Session) -> None:
    support = gpu_support(plan)
    _print_opening("Plan:", [what_changes(plan), support.sentence if support else ""])
    _print_opening("Why:", reasons(plan))
    print()
    # A command is not wrapped, so that it can be copied.
    for command in commands_of(plan, os.environ):
        print(f"{_INDENT}{'Run':{LABEL_WIDTH}}{harmless(command)}")
    # From the top of a workspace, a sub-project's .venv must not pass for the top's own.
    here = project_path(".")
    print_rows(plan_lines(plan, here if is_within(session.folder, here) else session.folder, os.environ))


def print_edits(plan: InstallPlan, session: Session) -> None:
    if not plan.edits.applied:
        return
    print()
    print_paragraph(f"This edit makes a later install from {edited_files(plan)} work here too:")
    print(render_changed_lines(plan.edits, places_for(session), terminal()), flush=True)


def _print_opening(label: str, sentences: Iterable[str]) -> None:
    screen, width = terminal(), len("Plan: ")
    first = screen.paint(label, "strong") + " " * (width - len(label))
    for sentence in filter(None, sentences):
        print(*screen.paragraph(harmless(sentence), " " * width, first), sep="\n")
        first = " " * width
