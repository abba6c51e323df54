"""`torchready install`."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torchready.actions.install.plan import InstallPlan, make_plan
from torchready.actions.install.project_options import with_normalized_mirror
from torchready.actions.install.review import breaks_more_than_planned, change_lines, refuse_wrong_build
from torchready.actions.install.wording import plan_lines
from torchready.actions.transaction.execute import StagedChange, carry_out, is_unfinished, recover
from torchready.actions.transaction.project_tools import managed_environment
from torchready.actions.transaction.pythons import create_venv
from torchready.cli.opening import open_session, places_for, terminal
from torchready.cli.verify import refuse_another_machine, verify_session
from torchready.model.commands import EDITOR_VARIABLE
from torchready.model.encoding import encode
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.paths import parent
from torchready.report.diff import render_diff
from torchready.report.terminal import harmless
from torchready.session.session import Session
from torchready.system.workspace.writing import Change, write_changes


class _Declined(Exception):
    """The user has answered no."""


def run(options: Namespace) -> int:
    session = _open_recovered_session(options)
    # An editor names whichever interpreter is selected, which is no request to change a shared one.
    environment_was_named = bool(options.env) and not os.environ.get(EDITOR_VARIABLE)
    plan = make_plan(session, environment_was_named=environment_was_named)
    _print_plan(plan, session)
    if options.dry_run:
        return 0
    if plan.refusal:
        raise UserError(plan.refusal)
    try:
        changes = _confirm(plan, options)
        _carry_out(plan, changes, options)
    except _Declined:
        print("Nothing was changed.")
        return 1
    for change in changes:
        print(harmless(f"Edited {places_for(session).shown(change.path)}."))
    if plan.new_venv:
        print(harmless(f"From now on, run the project with the Python in {plan.new_venv.path}."))
    print()
    return verify_session(open_session(options))


def _open_recovered_session(options: Namespace) -> Session:
    """Open the session, after undoing an install that was killed. A dry run undoes nothing."""
    session = open_session(options)
    if options.dry_run:
        return session
    refuse_another_machine(session, "add --dry-run to see its plan")
    environment = session.context.environment
    if environment and recover(environment, sys.stdout):
        return open_session(options)
    return session


def _print_plan(plan: InstallPlan, session: Session) -> None:
    if plan.edits.applied:
        print("As they stand, the files would bring the fault back. This edit prevents that:\n")
        print(render_diff(plan.edits, places_for(session), terminal()), end="\n\n")
    if plan.is_empty:
        print("Nothing needs to be installed.")
    else:
        _print_section("Plan", plan_lines(plan, session.folder, os.environ))


def _print_section(heading: str, lines: Iterable[str]) -> None:
    screen = terminal()
    indented = [f"  {screen.worded(harmless(line))}" for line in lines]
    print(screen.paint(heading, "strong"), *indented, sep="\n", flush=True)


def _confirm(plan: InstallPlan, options: Namespace) -> list[Change]:
    """Ask whether to go ahead, and return the changes to the project's files that the user agrees to."""
    edits = plan.edits
    question = "Edit and install?" if plan.sync and edits.applied else "Install?"
    if not plan.is_empty and not _agrees(question, options):
        raise _Declined
    if not edits.applied or (plan.sync is None and not _agrees("Edit the files too?", options)):
        return []
    return [Change(path, encode(edits.before[path]), encode(document)) for path, document in edits.after.items()]


def _carry_out(plan: InstallPlan, changes: list[Change], options: Namespace) -> None:
    if plan.is_empty:
        write_changes(changes)
        return

    def approve(staged: StagedChange) -> None:
        refuse_wrong_build(plan, environment, staged)
        if lines := list(change_lines(staged)):
            _print_section("\nChanges to installed packages", lines)
        if breaks_more_than_planned(plan, staged) and not _agrees("Go on?", options):
            raise _Declined

    with _environment_for(plan) as environment:
        request = plan.sync or plan.request
        carry_out(environment, request, with_normalized_mirror(os.environ), sys.stdout, edits=changes, approve=approve)
    if environment is not plan.context.environment:
        # `verify` runs next, and must look at the new environment.
        options.env = environment.root


@contextmanager
def _environment_for(plan: InstallPlan) -> Iterator[Environment]:
    """Yield the environment to install into. One that is made in the project is deleted again if the install fails."""
    if plan.context.environment:
        yield plan.context.environment
        return
    if plan.sync:
        path = f"{parent(plan.sync.lock_path)}/.venv"
        folder_existed = os.path.lexists(path)
        is_new = not folder_existed
        environment = managed_environment(plan.sync, os.environ)
        # The project's check does not look everywhere that the tool does.
        if recover(environment, sys.stdout):
            raise UserError("An earlier install has been undone, so the plan is out of date. Run this again.")
    else:
        assert plan.new_venv is not None
        path = plan.new_venv.path
        folder_existed = os.path.lexists(path)
        is_new = True
        environment = create_venv(plan.new_venv.base.executable, path, sys.stdout)
    try:
        yield environment
    except BaseException:
        if is_new and not is_unfinished(environment):
            shutil.rmtree(path, ignore_errors=True)
            if folder_existed:
                os.makedirs(path, exist_ok=True)
        raise


def _agrees(question: str, options: Namespace) -> bool:
    if options.yes:
        return True
    try:
        return input(f"\n{question} [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        raise UserError("there is nobody to ask; pass --yes to go ahead, or --dry-run to see the plan") from None
