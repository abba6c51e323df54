"""The environment's base Python is gone, or an install of torch was left half done.

A venv only points to the Python that made it, and stops working when that is removed or upgraded. An install that is
interrupted, or that meets a file in use on Windows, leaves folders such as `~orch` and a torch that does not import.
A `torchready install` that is killed during its swap leaves a journal, from which the next one undoes it.
Leftovers beside a torch that is whole are `info`. A failure of `torchready verify` that no other rule explains is
reported here too, until a package, the GPU, the driver or `LD_LIBRARY_PATH` changes or the test passes.

Make the environment again if its Python is gone. Otherwise run `torchready install`.
"""

from collections.abc import Iterator

from torchready.model.commands import commands_in
from torchready.model.finding import Advice, Finding
from torchready.model.paths import name_of
from torchready.model.verification import Verification
from torchready.rules.context import InstalledEnvironment
from torchready.rules.messages import finding_on

NAME = "broken-environment"


def check(context: InstalledEnvironment) -> Iterator[Finding]:
    name = name_of(context.environment.root)
    for damage in sorted(context.environment.damage, key=lambda damage: not damage.fatal)[:1]:
        if damage.kind == "base-python-gone":
            fact = f"The environment {name} cannot start: {damage.detail}."
            yield finding_on(
                context,
                NAME,
                "error",
                fact,
                Advice("Delete it, and run `torchready install` to make a new one.", "install"),
            )
        elif damage.kind == "half-swapped":
            fact = f"In {name}, {damage.detail}, so packages may be missing or mixed."
            yield finding_on(
                context,
                NAME,
                "error",
                fact,
                Advice("Run `torchready install`, which first undoes that one.", "install"),
            )
        elif damage.fatal:
            fact = f"An install in {name} was left half done: {damage.detail}. Importing it will probably fail."
            yield finding_on(context, NAME, "error", fact, Advice("Run `torchready install`.", "install"))
        else:
            fact = f"An earlier install left something behind in {name}: {damage.detail}."
            yield finding_on(context, NAME, "info", fact, "It can be deleted.")


def failed_verification(context: InstalledEnvironment, verification: Verification) -> Finding:
    fact = f"The installed torch failed its last test. {verification.cause}"
    advice = verification.next_step
    # This is reported only where a check finds nothing else, so `doctor` has no more to say.
    if not advice or "doctor" in commands_in(advice):
        advice = "A check finds no cause: run `torchready verify` again to see the whole error."
    return finding_on(
        context, NAME, "warning", fact, Advice(advice, "install" if "install" in commands_in(advice) else None)
    )
