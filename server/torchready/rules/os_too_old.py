"""The build's GPU support needs a newer macOS or JetPack than the machine has.

On Apple silicon, torch 2.9 and later use the GPU only from macOS 14 on, and 2.5 to 2.8 from macOS 13. On an older
one they install and run on the CPU, and `.to("mps")` fails with a message that may name the wrong version. From 2.12
on the wheels do not install there at all. On a Jetson, a build must not be for a newer CUDA than JetPack's.

```
torch==2.9.1    # on macOS 13
```

The fix moves to the nearest build that uses the GPU. Updating the system helps too. Nothing is reported where the
version of the system is unknown.
"""

from collections.abc import Iterator

from torchready.backends.base import OsGap
from torchready.backends.mps import MPS
from torchready.backends.target import macos_floor
from torchready.model.finding import Advice, Finding, Severity
from torchready.model.numbers import dotted
from torchready.resolve.failures import ResolutionFailure
from torchready.rules.context import RuleContext
from torchready.rules.recommendation import recommendation

NAME = "os-too-old"


def check(context: RuleContext) -> Iterator[Finding]:
    failure = context.prediction.failure if context.prediction else None
    if failure and failure.kind == NAME:
        yield _has_no_wheel(context, failure)
    elif gap := context.compatibility.os_gap:
        yield _has_no_gpu(context, gap)


def _has_no_wheel(context: RuleContext, failure: ResolutionFailure) -> Finding:
    needed = min(macos_floor(build, context.target.python) for build in failure.builds)
    fact = (
        f"The wheels of {failure.requirement} are for macOS {dotted(needed)} or newer, and this machine has macOS"
        f" {context.machine.os_version}, so the install will fail."
    )
    return context.finding(NAME, "error", fact, _advice(context, "update macOS"), package=failure.requirement.name)


def _has_no_gpu(context: RuleContext, gap: OsGap) -> Finding:
    fact = (
        f"{context.subject()} needs {gap.needed} or newer for its GPU support, and this machine has {gap.present},"
        f" so {gap.effect}."
    )
    severity: Severity = "error" if gap.certain else "warning"
    if MPS.needs_newer_os(context.target, context.matrix):
        return context.finding(
            NAME,
            severity,
            fact,
            "Update macOS: no version of torch can use the GPU on this macOS version.",
            topic="machine",
        )
    return context.finding(NAME, severity, fact, _advice(context, gap.update))


def _advice(context: RuleContext, update: str) -> Advice:
    """Advise the build that the fix chooses, and an update of the system only where there is no such build."""
    if update and context.solution is None and not context.target.under_rosetta:
        return Advice(f"{update[0].upper()}{update[1:]}.")
    return recommendation(context)
