"""The one question that `install` asks before it changes anything, and the rare one after a download."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import NamedTuple

from torchready.actions import progress
from torchready.actions.install.opening import gpu_support
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.wording import installed_name
from torchready.cli.opening import terminal
from torchready.model.errors import UserError
from torchready.model.paths import name_of
from torchready.report.terminal import harmless
from torchready.rules.messages import listed
from torchready.session.fixing import no_edits

_NOBODY_TO_ASK = (
    "Nothing was changed, as nobody is there to answer. Pass `--yes` to go ahead, or `--dry-run` to see the plan."
)

_KINDS_OF_TORCH = {True: " torch with GPU support", False: " torch for the CPU", None: ""}


class Declined(Exception):
    """The user has answered no."""


class Alternative(NamedTuple):
    """An answer that agrees to another plan than the one shown."""

    letter: str
    effect: str
    """To follow the letter, as in "k to skip the edit"."""
    applied_to: Callable[[InstallPlan], InstallPlan]


def agreed_plan(plan: InstallPlan, options: Namespace) -> InstallPlan:
    """Ask whether to go ahead, and return the plan that the user agrees to."""
    if options.yes or (plan.is_empty and not plan.edits.applied):
        return plan
    alternatives = {alternative.letter: alternative for alternative in _alternatives(plan)}
    letters = _ask(_question(plan), alternatives, options)
    for letter in letters:
        plan = alternatives[letter].applied_to(plan)
    return plan


def confirm(question: str, options: Namespace) -> None:
    if not options.yes:
        _ask(question, {}, options)


def edited_files(plan: InstallPlan) -> str:
    return listed(map(name_of, plan.edits.after), most=3)


def _question(plan: InstallPlan) -> str:
    if plan.is_empty:
        return f"Edit {edited_files(plan)}?"
    # In a low terminal the plan's opening has scrolled away.
    support = gpu_support(plan)
    what = _KINDS_OF_TORCH[support.uses_gpu] if support else ""
    return f"Install{what}, and edit {edited_files(plan)}?" if plan.edits.applied else f"Install{what}?"


def _alternatives(plan: InstallPlan) -> Iterator[Alternative]:
    # uv and Poetry install what the files say, so they cannot do without the edit.
    if plan.edits.applied and plan.sync is None and not plan.is_empty:
        yield Alternative("k", "to skip the edit", lambda plan: plan._replace(edits=no_edits()))
    if plan.others.wanted and not plan.without_others().is_empty:
        yield Alternative("t", "to install torch only", InstallPlan.without_others)
    # Neither --yes nor Enter gives up a package.
    if plan.stranded:
        names = listed(installed_name(name, plan) for name in plan.stranded)
        yield Alternative("r", f"to also remove {names}", lambda plan: plan.giving_up(plan.stranded))


def _ask(question: str, alternatives: dict[str, Alternative], options: Namespace) -> list[str]:
    """Return the letters of the alternatives that the user chooses, of which a plain yes has none."""
    if options.format != "text":
        raise UserError(_NOBODY_TO_ASK)
    screen = terminal()
    print()
    if alternatives:
        choices = ", ".join(f"{letter} {alternative.effect}" for letter, alternative in alternatives.items())
        together = " You can combine letters." if len(alternatives) > 1 else ""
        print(*screen.paragraph(harmless(f"Press Enter for yes, or type {choices}.{together}"), ""), sep="\n")
    while True:
        progress.stage("asking")
        print(screen.paint(harmless(question), "strong"), end=" [Y/n] ", flush=True)
        try:
            answer = "".join(input().lower().replace(",", " ").split())
        except EOFError:
            print()
            raise UserError(_NOBODY_TO_ASK) from None
        if not sys.stdin.isatty():
            print()
        if answer in ("", "y", "yes"):
            return []
        if answer in ("n", "no", "q"):
            raise Declined
        if set(answer) <= alternatives.keys():
            return list(dict.fromkeys(answer))
        # An editor's extension may have typed the line, to activate an environment.
        print(f"Type {listed(['y', 'n', *alternatives], 'or')}.")
