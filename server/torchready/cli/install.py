"""`torchready install`."""

import os
import sys
from argparse import Namespace

from torchready.actions.install.plan import Plan, make_plan
from torchready.actions.install.syncing import run_sync
from torchready.actions.install.wording import plan_lines
from torchready.actions.transaction import carry_out, create_venv, recover
from torchready.cli.opening import open_session, places_for, terminal
from torchready.cli.verify import refuse_another_machine, verify_session
from torchready.model.errors import UserError
from torchready.report.diff import render_diff
from torchready.report.editor_words import EDITOR_VARIABLE
from torchready.report.terminal import harmless
from torchready.session.fixing import Fixed
from torchready.session.session import Session
from torchready.workspace.writing import write_documents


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
    if not plan.is_empty and not _agrees("Edit and install?" if plan.sync and edits.applied else "Install?", options):
        print("Nothing was changed.")
        return 1
    keeps_edits = bool(edits.applied) and (plan.sync is not None or _agrees("Edit the files too?", options))
    if plan.sync:
        _write_if_untouched(session, edits)
        options.env = run_sync(plan.sync, plan.context.environment, os.environ, sys.stdout) or options.env
    else:
        _carry_out(plan, options)
        if keeps_edits:
            _write_if_untouched(session, edits)
    if plan.new_venv:
        print(harmless(f"From now on, run the project with the Python in {plan.new_venv.path}."))
    print()
    return verify_session(open_session(options))


def _carry_out(plan: Plan, options: Namespace) -> None:
    environment = plan.context.environment
    if plan.new_venv:
        environment = create_venv(plan.new_venv.base.executable, plan.new_venv.path, sys.stdout)
        options.env = environment.root
    if environment and not plan.is_empty:
        carry_out(environment, plan.order, os.environ, sys.stdout)


def _write_if_untouched(session: Session, edits: Fixed) -> None:
    session.disk.forget_changed()
    if any(session.disk.read(path).text != before.text for path, before in edits.before.items()):
        raise UserError("the files have changed in the meantime, so they were not edited; run `torchready fix`")
    write_documents(edits.before, edits.after)
    for path in edits.after:
        print(harmless(f"Edited {places_for(session).shown(path)}."))


def _agrees(question: str, options: Namespace) -> bool:
    if options.yes:
        return True
    try:
        return input(f"\n{question} [Y/n] ").strip().lower() in ("", "y", "yes")
    except EOFError:
        raise UserError("there is nobody to ask; pass --yes to go ahead, or --dry-run to see the plan") from None
