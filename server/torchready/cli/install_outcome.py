"""How a run of `install` ends, and what it has changed until then."""

from typing import Literal, NamedTuple

from torchready.actions.install.plan import InstallPlan
from torchready.actions.transaction.inspection import importable_packages
from torchready.model.paths import name_of
from torchready.model.verification import Verification
from torchready.rules.messages import listed
from torchready.system.python.environment import read_environment

InstallState = Literal["planned", "nothing-to-do", "installed", "declined", "interrupted", "failed"]
_EXIT_STATUSES = {"interrupted": 130, "failed": 2}


class InstallOutcome(NamedTuple):
    """The end of a run."""

    state: InstallState
    message: str = ""
    """What holds now, where the run has ended early."""
    left_to_do: tuple[str, ...] = ()
    verification: Verification | None = None

    @property
    def exit_status(self) -> int:
        return _EXIT_STATUSES.get(self.state, int(bool(self.left_to_do)))


class InstallRecord:
    """What one run has planned and changed so far."""

    def __init__(self) -> None:
        self.plans: list[InstallPlan] = []
        self.carried_out: list[InstallPlan] = []
        self.has_changed_packages = False
        self.environment_root: str | None = None

    @property
    def edited(self) -> list[str]:
        return list(dict.fromkeys(path for plan in self.carried_out for path in plan.edits.after))

    def note(self, plan: InstallPlan, new_environment: str | None) -> None:
        """Take note of a plan that has been carried out."""
        self.carried_out.append(plan)
        self.has_changed_packages |= plan.has_transaction
        self.environment_root = plan.context.environment.root if plan.context.environment else new_environment

    def finished(self, verification: Verification, left_to_do: list[str]) -> InstallOutcome:
        state: InstallState = "installed" if self.has_changed_packages or self.edited else "nothing-to-do"
        return InstallOutcome(state, "", tuple(left_to_do), verification)

    def declined(self) -> InstallOutcome:
        if not self.has_changed_packages and not self.edited:
            return InstallOutcome("declined", "Nothing was changed.")
        return InstallOutcome("declined", f"Nothing more was changed. {self._what_holds()}")

    def interrupted(self) -> InstallOutcome:
        return InstallOutcome("interrupted", f"Stopped. {self._what_holds()}")

    def _what_holds(self) -> str:
        torch = self._installed_torch()
        edits = f"The edit to {listed(map(name_of, self.edited))} stays." if self.edited else ""
        if not self.has_changed_packages:
            intact = f"Your {torch} is still installed, as it was." if torch else ""
            return f"{edits or 'Nothing was changed.'} {intact}".strip()
        sentences = [
            f"The packages that were installed so far stay, and the environment has {torch or 'no torch'}.",
            edits,
            "Run `torchready install` to finish and to test it.",
        ]
        return " ".join(filter(None, sentences))

    def _installed_torch(self) -> str | None:
        """Name the torch that is on the disk now."""
        planned = self.plans[0].context.environment if self.plans else None
        environment = read_environment(self.environment_root) if self.environment_root else planned
        torch = importable_packages(environment.site_packages).get("torch") if environment else None
        return f"torch {torch.version}" if torch else None
