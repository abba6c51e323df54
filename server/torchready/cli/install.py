"""`torchready install`."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from torchready.actions.install.plan import InstallPlan, make_plan
from torchready.actions.install.project_options import with_normal_mirror
from torchready.actions.install.review import breaks_more_than_planned, change_lines, refuse_wrong_build
from torchready.actions.install.wording import plan_lines
from torchready.actions.transaction import Staged, carry_out, create_venv, is_unfinished, recover, tools_environment
from torchready.cli.opening import open_session, places_for, terminal
from torchready.cli.verify import refuse_another_machine, verify_session
from torchready.model.encoding import encode
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.paths import parent
from torchready.report.diff import render_diff
from torchready.report.editor_words import EDITOR_VARIABLE
from torchready.report.terminal import harmless
from torchready.system.workspace.writing import Change, write_changes


class _Declined(Exception):
    """The user has said no after the download."""


def run(options: Namespace) -> int:
    session = open_session(options)
    if not options.dry_run:
        refuse_another_machine(session.host, "add --dry-run to see its plan")
    environment = session.context.environment
    if environment and not options.dry_run and recover(environment, sys.stdout):
        session = open_session(options)
    # An editor names whichever interpreter is selected, which is no request to change a shared one.
    plan = make_plan(session, environment_was_named=bool(options.env) and not os.environ.get(EDITOR_VARIABLE))
    edits, screen = plan.edits, terminal()
    if edits.applied:
        print("As they stand, the files would bring the fault back. This edit prevents that:\n")
        print(render_diff(edits, places_for(session), screen), end="\n\n")
    if plan.is_empty:
        print("Nothing needs to be installed.")
    else:
        lines = [f"  {harmless(line)}" for line in plan_lines(plan, session.folder, os.environ)]
        print(screen.paint("Plan", "strong"), *lines, sep="\n")
    if options.dry_run:
        return 0
    if plan.refusal:
        raise UserError(plan.refusal)
    if not plan.is_empty and not _agrees("Edit and install?" if plan.sync and edits.applied else "Install?", options):
        print("Nothing was changed.")
        return 1
    keeps_edits = bool(edits.applied) and (plan.sync is not None or _agrees("Edit the files too?", options))
    paths = list(edits.after) if keeps_edits else []
    changes = [Change(path, encode(edits.before[path]), encode(edits.after[path])) for path in paths]
    try:
        _carry_out(plan, changes, options)
    except _Declined:
        print("Nothing was changed.")
        return 1
    for path in paths:
        print(harmless(f"Edited {places_for(session).shown(path)}."))
    if plan.new_venv:
        print(harmless(f"From now on, run the project with the Python in {plan.new_venv.path}."))
    print()
    return verify_session(open_session(options))


def _carry_out(plan: InstallPlan, changes: list[Change], options: Namespace) -> None:
    if plan.is_empty:
        write_changes(changes)
        return

    def approve(staged: Staged) -> None:
        refuse_wrong_build(plan, environment, staged)
        if lines := [f"  {harmless(line)}" for line in change_lines(staged)]:
            print(terminal().paint("\nChanges to installed packages", "strong"), *lines, sep="\n", flush=True)
        if breaks_more_than_planned(plan, staged) and not _agrees("Go on?", options):
            raise _Declined

    with _environment_for(plan) as environment:
        carry_out(environment, plan.sync or plan.order, with_normal_mirror(os.environ), sys.stdout, changes, approve)
    if environment is not plan.context.environment:
        options.env = environment.root


@contextmanager
def _environment_for(plan: InstallPlan) -> Iterator[Environment]:
    """One that is made in the project for this install goes again if the install fails."""
    if plan.context.environment:
        yield plan.context.environment
        return
    if plan.sync:
        path = f"{parent(plan.sync.lock)}/.venv"
        existed = is_in_use = os.path.lexists(path)
        environment = tools_environment(plan.sync, os.environ)
        # The project's check does not look everywhere that the tool does.
        if recover(environment, sys.stdout):
            raise UserError("An earlier install has been undone, so the plan is out of date. Run this again.")
    else:
        assert plan.new_venv is not None
        path = plan.new_venv.path
        existed, is_in_use = os.path.lexists(path), False
        environment = create_venv(plan.new_venv.base.executable, path, sys.stdout)
    try:
        yield environment
    except BaseException:
        if not is_in_use and not is_unfinished(environment):
            shutil.rmtree(path, ignore_errors=True)
            if existed:
                os.makedirs(path, exist_ok=True)
        raise


def _agrees(question: str, options: Namespace) -> bool:
    if options.yes:
        return True
    try:
        return input(f"\n{question} [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        raise UserError("there is nobody to ask; pass --yes to go ahead, or --dry-run to see the plan") from None
