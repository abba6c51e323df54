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

NAME = "broken-environment"


def check(context: InstalledEnvironment) -> Iterator[Finding]:
    if not context.environment.damage:
        return
    damage = max(context.environment.damage, key=lambda damage: damage.fatal)
    name = name_of(context.environment.root)
    if damage.kind == "base-python-gone":
        fact = f"The environment {name} cannot start: {damage.detail}."
        advice = "Delete it, and run `torchready install` to make a new one."
    elif damage.kind == "half-swapped":
        fact = f"In {name}, {damage.detail}, so packages may be missing or mixed."
        advice = "Run `torchready install`, which first undoes that one."
    elif damage.fatal:
        fact = f"An install in {name} was left half done: {damage.detail}. Importing it will probably fail."
        advice = "Run `torchready install`."
    else:
        fact = f"An earlier install left something behind in {name}: {damage.detail}."
        yield context.finding(NAME, "info", fact, "It can be deleted.")
        return
    yield context.finding(NAME, "error", fact, Advice(advice, "install"))


def failed_verification(context: InstalledEnvironment, verification: Verification) -> Finding:
    """Report a failure of `verify` that no rule explains."""
    fact = f"The installed torch failed its last test. {verification.cause}"
    commands = commands_in(verification.next_step)
    # `doctor` runs this same check, so it has no more to say.
    if not verification.next_step or "doctor" in commands:
        advice = Advice("A check finds no cause: run `torchready verify` again to see the whole error.")
    else:
        advice = Advice(verification.next_step, "install" if "install" in commands else None)
    return context.finding(NAME, "warning", fact, advice)
