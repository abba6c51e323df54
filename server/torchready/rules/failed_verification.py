"""The finding for a failure of `verify` that no rule explains. It is reported as `broken-environment`."""

from torchready.model.commands import commands_in
from torchready.model.finding import Advice, Finding, Repair
from torchready.model.verification import Verification
from torchready.rules.conda_environment import conda_adviser
from torchready.rules.installed import InstalledEnvironment


def failed_verification(context: InstalledEnvironment, verification: Verification) -> Finding:
    fact = f"The installed torch failed its last test. {verification.cause}"
    commands = commands_in(verification.next_step)
    # `doctor` runs this same check, and `verify` is what sent the user here.
    if not verification.next_step or "doctor" in commands:
        advice = Advice("torchready finds no cause. Search PyTorch's issue tracker for this error.")
    elif "install" in commands:
        adviser = conda_adviser(context)
        for_conda = adviser.repair(Repair(reinstall=("torch",))) if adviser else None
        advice = for_conda or Advice(verification.next_step, "install")
    else:
        advice = Advice(verification.next_step)
    return context.finding("broken-environment", "warning", fact, advice)
