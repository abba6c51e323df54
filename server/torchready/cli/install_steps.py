"""The steps of `install` that ask the user and change something."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torchready.actions.install.add_ons import WheelSearch, WillNotLoad, find_wheel
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_options import with_normalized_mirror
from torchready.actions.install.review import Review
from torchready.actions.install.wording import installed_name
from torchready.actions.transaction.execute import StagedChange, carry_out, is_unfinished, recover
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.project_tools import managed_environment
from torchready.actions.transaction.pythons import create_venv
from torchready.cli.opening import terminal
from torchready.model.encoding import encode
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.paths import parent
from torchready.report.terminal import harmless
from torchready.resolve.context import CheckContext
from torchready.system.workspace.writing import Change, write_changes


class Declined(Exception):
    """The user has answered no."""


class PlanOutdated(Exception):
    """A killed install has been undone, so the plan is for packages that are gone."""


def print_section(heading: str, lines: Iterable[str]) -> None:
    screen = terminal()
    indented = [f"  {screen.worded(harmless(line))}" for line in lines]
    print(screen.paint(heading, "strong"), *indented, sep="\n", flush=True)


def confirm(plan: InstallPlan, options: Namespace) -> list[Change]:
    """Ask whether to go ahead, and return the changes to the project's files that the user agrees to."""
    edits = plan.edits
    question = "Edit and install?" if plan.sync and edits.applied else "Install?"
    if not plan.is_empty and not _agrees(question, options):
        raise Declined
    if not edits.applied or (plan.sync is None and not _agrees("Edit the files too?", options)):
        return []
    return [Change(path, encode(edits.before[path]), encode(document)) for path, document in edits.after.items()]


def ask_about_stranded(plan: InstallPlan, options: Namespace) -> InstallPlan:
    """Add the removal of each package that the user gives up by name. Neither --yes nor Enter does that."""
    if options.yes:
        return plan
    return plan.giving_up([name for name in plan.stranded if _insists(f"Remove {installed_name(name, plan)}?")])


def apply_plan(plan: InstallPlan, changes: list[Change], options: Namespace) -> None:
    if not plan.has_transaction:
        write_changes(changes)
        return

    def approve(staged: StagedChange) -> None:
        review = Review(plan, environment, staged, os.environ)
        review.refuse_what_was_not_planned()
        _show_and_confirm(review, options)

    with _environment_for(plan) as environment:
        request = plan.sync or plan.request
        carry_out(environment, request, with_normalized_mirror(os.environ), sys.stdout, edits=changes, approve=approve)
    if environment is not plan.context.environment:
        # `verify` runs next, and must look at the new environment.
        options.env = environment.root


def replace_add_on(search: WheelSearch, plan: InstallPlan, context: CheckContext, options: Namespace) -> bool:
    """Install a wheel of the add-on that loads, and return whether there was one.

    `context` is the plan's, as the steps before this one have left it.
    """
    environment = context.environment
    assert environment is not None
    step = InstallPlan(context, plan.route, plan.edits, search.request)

    def approve(staged: StagedChange) -> None:
        review = Review(step, environment, staged, os.environ)
        review.refuse_unagreed_removal()
        if not review.is_cure_for(search):
            version = staged.new[search.name].version
            print(harmless(f"{search.name} {version} would not work beside this torch, so it is not installed."))
            raise WillNotLoad(version)
        _show_and_confirm(review, options)

    def install(request: InstallRequest) -> None:
        carry_out(environment, request, with_normalized_mirror(os.environ), sys.stdout, approve=approve)

    return find_wheel(search, install)


def _show_and_confirm(review: Review, options: Namespace) -> None:
    if lines := list(review.change_lines()):
        print_section("\nChanges to installed packages", lines)
    if review.breaks_more_than_planned() and not _agrees("Go on?", options):
        raise Declined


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
            raise PlanOutdated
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


def _insists(question: str) -> bool:
    try:
        return input(harmless(f"{question} [y/N] ")).strip().lower() in ("y", "yes")
    except EOFError:
        return False
