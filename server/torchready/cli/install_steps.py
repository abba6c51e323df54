"""The steps of `install` that change something."""

import os
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torchready.actions.install.add_ons import WheelSearch, WillNotLoad, find_wheel
from torchready.actions.install.other_installs import OtherInstalls
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_options import with_normalized_mirror
from torchready.actions.install.review import Review
from torchready.actions.transaction.execute import StagedChange, carry_out, is_unfinished, recover
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.project_tools import managed_environment
from torchready.actions.transaction.pythons import create_venv
from torchready.cli.install_display import print_rows
from torchready.cli.install_question import confirm
from torchready.cli.opening import terminal
from torchready.model.encoding import encode
from torchready.model.environment import Environment
from torchready.model.paths import parent
from torchready.report.terminal import harmless
from torchready.resolve.context import CheckContext
from torchready.rules.messages import listed
from torchready.session.session import Session
from torchready.system.workspace.writing import Change, write_changes


class PlanOutdated(Exception):
    """A killed install has been undone, so the plan is for packages that are gone."""


def apply_plan(plan: InstallPlan, options: Namespace) -> None:
    edits = plan.edits
    changes = [Change(path, encode(edits.before[path]), encode(document)) for path, document in edits.after.items()]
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
            print(harmless(f"{search.name} {version} would not work with this torch, so it is not installed."))
            raise WillNotLoad(version)
        _show_and_confirm(review, options)

    def install(request: InstallRequest) -> None:
        carry_out(environment, request, with_normalized_mirror(os.environ), sys.stdout, approve=approve)

    return find_wheel(search, install)


def other_installs(plan: InstallPlan, reopen: Callable[[], Session], options: Namespace) -> OtherInstalls:
    def show_and_confirm(review: Review, unplanned: Sequence[str]) -> None:
        _show_and_confirm(review, options)
        if unplanned and not review.breaks_more_than_planned():
            confirm(f"The plan did not say that the version of {listed(unplanned)} changes. Go on?", options)

    return OtherInstalls(plan, reopen, show_and_confirm, sys.stdout)


def _show_and_confirm(review: Review, options: Namespace) -> None:
    if lines := list(review.change_lines()):
        print(terminal().paint("\nChanges to installed packages", "strong"))
        print_rows(lines)
    if review.breaks_more_than_planned():
        confirm("That may break a package which the plan did not name. Go on?", options)


@contextmanager
def _environment_for(plan: InstallPlan) -> Iterator[Environment]:
    """Yield the environment to install into. One that is made in the project is deleted again if the install fails."""
    if plan.context.environment:
        yield plan.context.environment
        return
    if plan.sync and not plan.new_venv:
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
