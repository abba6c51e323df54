"""`torchready install`."""

import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import redirect_stdout

from torchready.actions import progress
from torchready.actions.install.consent import is_covered_by
from torchready.actions.install.hashes import find_altered, suspects_of_failed_test
from torchready.actions.install.imports import note_on_unmet_imports
from torchready.actions.install.outcome import Losses, faults_left
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.planning import InstallWishes, has_wrong_torch, make_plan, plan_further_repairs
from torchready.actions.transaction.execute import recover
from torchready.actions.transaction.project_tools import existing_environment
from torchready.cli.choosing import open_chosen_project
from torchready.cli.closing_verify import ClosingTest
from torchready.cli.deleted_environment import take_deleted_environment, without_environment
from torchready.cli.install_display import print_edits, print_list, print_paragraph, print_plan
from torchready.cli.install_document import render_install_document
from torchready.cli.install_outcome import InstallOutcome, InstallRecord
from torchready.cli.install_question import Declined, agreed_plan
from torchready.cli.install_steps import PlanOutdated, apply_plan, other_installs, replace_add_on
from torchready.cli.opening import open_session, places_for
from torchready.cli.verify import refuse_another_machine
from torchready.model.commands import EDITOR_VARIABLE
from torchready.model.errors import UserError
from torchready.model.finding import Repair
from torchready.report.missing import missing_packages, missing_sentence
from torchready.report.terminal import harmless
from torchready.resolve.context import CheckContext
from torchready.session.session import Session

_CHOSEN_VARIABLE = "TORCHREADY_ENVIRONMENT_IS_CHOSEN"
"""Set by an editor whose user has named the environment in torchready's own setting."""


def run(options: Namespace) -> int:
    record = InstallRecord()
    command = _InstallCommand(options, record)
    if options.format == "text":
        return command.run().exit_status
    with redirect_stdout(sys.stderr):
        outcome = command.run()
    print(render_install_document(record, outcome))
    return outcome.exit_status


class _InstallCommand:
    """One run of the command: the plan, then the repairs that only its outcome shows, then the test."""

    def __init__(self, options: Namespace, record: InstallRecord) -> None:
        self._options = options
        self._machine: CheckContext | None = None
        self._done = record
        # An editor names whichever interpreter is selected, which is no request to change a shared one.
        is_users_choice = not os.environ.get(EDITOR_VARIABLE) or _CHOSEN_VARIABLE in os.environ
        self._was_named = bool(options.env) and is_users_choice
        self._deleted: str | None = None
        self._torch_only: bool = options.torch_only
        self._has_planned_again = False
        self._tried: set[Repair] = set()
        self._obstacles: dict[str, str] = {}
        """For each package that could not be mended, why not, and what to do."""
        self._losses = Losses()
        self._compared: set[str] = set()
        """The packages whose files have been compared with their hashes."""

    def run(self) -> InstallOutcome:
        try:
            self._deleted = take_deleted_environment(self._options)
            session = _recovered(self._without_stand_in(open_chosen_project(self._options)), self._options)
            self._machine = session.base_context
            return self._plan_and_install(session)
        except Declined:
            progress.ended("declined")
            has_changed = self._done.has_changed()
            print_paragraph(self._done.what_holds() if has_changed else "Nothing was changed.")
            return InstallOutcome("declined")
        except KeyboardInterrupt:
            advice = " Run `torchready install` to finish and to test it." if self._done.has_changed() else ""
            message = f"Stopped. {self._done.what_holds()}{advice}"
            # The terminal has echoed ^C, or the question's line is still open.
            print()
            print_paragraph(message)
            raise KeyboardInterrupt(message) from None
        except UserError as error:
            if not self._done.carried_out or not self._done.has_changed():
                raise
            # Its "nothing was changed" is true of the last step alone.
            raise UserError(f"A later step failed. {error} {self._done.what_holds()}") from error

    def _plan_and_install(self, session: Session) -> InstallOutcome:
        wishes = InstallWishes(self._was_named, self._torch_only, None if self._options.env else self._deleted)
        plan = make_plan(session, self._compare_suspects(session.context), wishes)
        if tools_own := self._open_tools_environment(plan):
            return self._plan_and_install(tools_own)
        self._done.note_shown(plan)
        _print_plan(plan, session, is_dry_run=self._options.dry_run)
        if self._options.dry_run:
            return InstallOutcome("planned", tuple(_faults_of_empty(plan)))
        if plan.refusal:
            raise UserError(plan.refusal)
        agreed = agreed_plan(plan, self._options)
        self._torch_only |= agreed.others != plan.others
        if agreed.sync and agreed.others != plan.others:
            # uv and Poetry install the whole project, so torch alone takes another plan.
            print()
            return self._plan_and_install(self._reopen())
        try:
            self._carry_out(agreed, session)
        except PlanOutdated:
            return self._plan_and_install(self._reopen())
        if not plan.is_empty:
            self._repair_further({})
        return self._conclude()

    def _reopen(self) -> Session:
        """Read the project and its environment as the steps so far have left them."""
        return self._without_stand_in(open_session(self._options, self._machine))

    def _without_stand_in(self, session: Session) -> Session:
        return without_environment(session) if self._deleted and not self._options.env else session

    def _open_tools_environment(self, plan: InstallPlan) -> Session | None:
        """Move to the environment that uv or Poetry has already, if the plan was made as though there were none."""
        if plan.sync is None or plan.context.environment or plan.new_venv:
            return None
        root = existing_environment(plan.sync, os.environ)
        if root is None or root == self._options.env:
            return None
        self._options.env = root
        return _recovered(self._reopen(), self._options)

    def _compare_suspects(self, context: CheckContext) -> dict[str, str]:
        """Look for damage that sizes do not show, if the last test has failed."""
        suspects = [name for name in suspects_of_failed_test(context) if name not in self._compared]
        if not suspects:
            return {}
        print("The last test failed, so the installed files are being checked for damage.", flush=True)
        self._compared.update(suspects)
        return find_altered(context, suspects, os.environ)

    def _repair_further(self, altered: Mapping[str, str]) -> bool:
        """Plan and carry out repairs until none is left that has not been tried. Return whether there were any."""
        session = self._reopen()
        plan = plan_further_repairs(session, altered, self._tried, environment_was_named=self._was_named)
        self._obstacles |= plan.diagnosis.obstacles
        if plan.is_empty:
            return False
        print()
        print_paragraph("One more repair is needed.")
        print_plan(plan, session)
        is_covered = is_covered_by(plan, self._done.carried_out)
        self._done.note_shown(plan)
        self._tried.update(plan.diagnosis.repairs)
        self._carry_out(plan if is_covered else agreed_plan(plan, self._options), session)
        self._repair_further({})
        return True

    def _carry_out(self, plan: InstallPlan, session: Session) -> None:
        self._losses.note(plan)
        apply_plan(plan, self._options)
        self._done.note(plan, self._options.env)
        for path in plan.edits.after:
            print(harmless(f"Edited {places_for(session).shown(path)}."))
        if plan.new_venv:
            print(harmless(f"From now on, run the project with the Python in {plan.new_venv.path}."))
        self._obstacles |= plan.diagnosis.obstacles
        for search in plan.searches:
            self._tried.add(Repair(replace=(search.name,)))
            if replace_add_on(search, plan, self._reopen().context, self._options):
                self._done.has_changed_packages = True
            else:
                self._obstacles[search.name] = search.otherwise
                self._losses.note_failure(search)
        if plan.others.wanted and plan.sync is None:
            self._install_others(plan)

    def _install_others(self, plan: InstallPlan) -> None:
        installs = other_installs(plan, self._reopen, self._options)
        try:
            installs.run()
        finally:
            self._done.has_changed_packages |= installs.has_changed
        self._losses.failed_others = installs.failures

    def _conclude(self) -> InstallOutcome:
        """Run the test, mend what its failure brings to light, and end with what is left for the user to do."""
        print()
        test = ClosingTest(self._reopen(), self._options)
        session = self._reopen()
        if not test.verification.passed and not self._has_planned_again and has_wrong_torch(session):
            self._has_planned_again = True
            print("\nThe test shows that this build of torch does not work on this machine.")
            return self._plan_and_install(session)
        if not test.verification.is_all_well:
            altered = self._compare_suspects(session.context._replace(verification=test.verification))
            if self._repair_further(altered):
                return self._conclude()
        left_to_do = test.print_outcome(session, self._obstacles, self._losses)
        has_installed = self._done.has_changed_packages
        if not self._losses.failed_others and (note := _note_on_what_is_missing(session, has_installed)):
            print()
            print_paragraph(note)
        return self._done.finished(test.verification, left_to_do)


def _note_on_what_is_missing(session: Session, has_installed: bool) -> str | None:
    """Keep a passed test from being the last word, where the scripts will fail for want of another package."""
    missing = missing_packages(session)
    if missing is None:
        return note_on_unmet_imports(session, has_installed=has_installed)
    return f"{missing_sentence(missing, session)} {missing.advice or 'Run `torchready install` to add the rest.'}"


def _recovered(session: Session, options: Namespace) -> Session:
    """Return the session as it is after undoing an install that was killed. A dry run undoes nothing."""
    if options.dry_run:
        return session
    refuse_another_machine(session, "Add `--dry-run` to see the plan for that one.")
    environment = session.context.environment
    if environment and recover(environment, sys.stdout):
        return open_session(options, session.base_context)
    return session


def _faults_of_empty(plan: InstallPlan) -> list[str]:
    """Return the faults that a plan without packages leaves. What another leaves shows only afterwards."""
    return list(faults_left(plan.diagnosis.findings, plan.diagnosis.obstacles)) if plan.is_empty else []


def _print_plan(plan: InstallPlan, session: Session, *, is_dry_run: bool) -> None:
    if plan.is_empty:
        faults = _faults_of_empty(plan)
        is_stuck = faults or plan.others.left_out
        print("No install would fix what is wrong here." if is_stuck else "Nothing needs to be installed.")
        for note in plan.others.left_out.values():
            print_paragraph(note)
        # Any other run ends with these.
        if faults and is_dry_run:
            print_list("\nLeft to do", faults)
    else:
        print_plan(plan, session)
    print_edits(plan, session)
