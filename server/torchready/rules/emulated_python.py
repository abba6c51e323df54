"""The project's Python is one for Intel Macs, and runs under Rosetta on Apple silicon.

pip then takes the wheels for Intel Macs, which end at torch 2.2.2, and says "No matching distribution found" of any
later one. It happens with an x86_64 conda or Homebrew, or in a terminal that is set to open using Rosetta.

```
torch==2.8.0    # with an x86_64 Python on an M2
```

Make the environment again with an arm64 Python. No fix is offered, because an older torch does not solve the problem.
Where the files ask for 2.2.2 or older anyway, this is only `info`.
"""

from collections.abc import Iterator

from torchready.backends.mps import ARM_PYTHON
from torchready.matrix.values import satisfies, version
from torchready.model.finding import Finding, Severity
from torchready.rules.context import RuleContext

NAME = "emulated-python"


def check(context: RuleContext) -> Iterator[Finding]:
    target = context.target
    if not target.under_rosetta or not (context.torch or context.requirements):
        return
    last = context.matrix.builds("torch", target.platform).releases[0]
    severity: Severity
    if context.prediction and context.prediction.failure and not _admits(context, last, newer=False):
        severity, effect = "error", f"the install of {context.requirements['torch']} will fail"
    elif _admits(context, last, newer=True):
        severity, effect = "warning", "you only get an old torch, which runs slowly under emulation"
    else:
        severity, effect = "info", "torch runs slowly under emulation"
    python = target.python
    subject = "The Python on PATH" if python and python.assumed_from == "PATH" else "The project's Python"
    fact = (
        f"{subject} is an Intel (x86_64) Python that runs under Rosetta. The last torch for such a Python is {last},"
        f" so {effect}."
    )
    yield context.finding(NAME, severity, fact, ARM_PYTHON, topic="machine")


def _admits(context: RuleContext, last: str, *, newer: bool) -> bool:
    """Tell whether the files admit a torch for Apple silicon that is newer than the last for Intel Macs, or one not."""
    torch = context.requirements.get("torch")
    releases = context.matrix.builds("torch", context.target.native().platform).releases
    wanted = [release for release in releases if (version(release) > version(last)) == newer]
    return any(satisfies(release, torch.public_specifier if torch else "") for release in wanted)
