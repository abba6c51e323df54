"""How a run of `install` ends, and what it has changed until then."""

import os
from typing import Literal, NamedTuple

from torchready.actions.install.plan import InstallPlan
from torchready.actions.transaction.inspection import importable_packages
from torchready.actions.transaction.project_files import content_of
from torchready.model.encoding import encode
from torchready.model.paths import name_of
from torchready.model.verification import Verification
from torchready.rules.messages import listed
from torchready.system.python.environment import read_environment

InstallState = Literal["planned", "nothing-to-do", "installed", "declined"]


class InstallOutcome(NamedTuple):
    """The end of a run that has neither failed nor been interrupted."""

    state: InstallState
    left_to_do: tuple[str, ...] = ()
    verification: Verification | None = None

    @property
    def exit_status(self) -> int:
        return int(self.state != "planned" and bool(self.left_to_do))


class InstallRecord:
    """What one run has planned and changed so far.

    Ctrl-C can come between a change and the note of it, so the disk has the last word on what holds.
    """

    def __init__(self) -> None:
        self.plans: list[InstallPlan] = []
        self.carried_out: list[InstallPlan] = []
        self.has_changed_packages = False
        self.environment_root: str | None = None
        self._versions_before: dict[str, str] = {}

    def note_shown(self, plan: InstallPlan) -> None:
        if plan.context.environment:
            self.environment_root = plan.context.environment.root
        if not self.carried_out:
            self._versions_before = self.installed_versions()
        self.plans.append(plan)

    def note(self, plan: InstallPlan, new_environment: str | None) -> None:
        """Take note of a plan that has been carried out."""
        self.carried_out.append(plan)
        self.has_changed_packages |= plan.has_transaction
        if plan.context.environment is None:
            self.environment_root = new_environment

    def installed_versions(self) -> dict[str, str]:
        if self.environment_root is None or not os.path.exists(self.environment_root):
            return {}
        packages = importable_packages(read_environment(self.environment_root).site_packages)
        return {name: package.version for name, package in packages.items()}

    def changed_versions(self) -> dict[str, tuple[str | None, str | None]]:
        """Return the old and the new version of each package that differs now."""
        before, now = self._versions_before, self.installed_versions()
        names = sorted(before.keys() | now.keys())
        return {name: (before.get(name), now.get(name)) for name in names if before.get(name) != now.get(name)}

    def edited_files(self) -> list[str]:
        planned = {path: document for plan in self.plans for path, document in plan.edits.after.items()}
        return [path for path, document in planned.items() if content_of(path) == encode(document)]

    def has_changed(self) -> bool:
        return bool(self.has_changed_packages or self.edited_files() or self.changed_versions())

    def finished(self, verification: Verification, left_to_do: list[str]) -> InstallOutcome:
        return InstallOutcome("installed" if self.has_changed() else "nothing-to-do", tuple(left_to_do), verification)

    def what_holds(self) -> str:
        """Say what state a run that has ended early leaves."""
        version = self.installed_versions().get("torch")
        torch = f"torch {version}" if version else "no torch"
        edited = listed(map(name_of, self.edited_files()))
        if self.has_changed_packages or self.changed_versions():
            edit = f", and {edited} is edited" if edited else ""
            return f"What was installed so far stays: the environment has {torch}{edit}."
        files = f"Only {edited} was changed." if edited else "Nothing was changed."
        return f"{files} Your {torch} is still installed, as it was." if version else files
