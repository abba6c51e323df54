"""What a check could not judge, or found not to work without calling it a fault."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from torchready.model.finding import Finding
from torchready.resolve.context import CheckContext
from torchready.rules import unknown_build, unreadable_file
from torchready.rules.context import PredictedInstall

Reason = Literal[
    "unreadable", "include", "unknown-build", "open-range", "instructions", "no-route", "stale-lock", "gpu", "driver"
]


class Unjudged(NamedTuple):
    reason: Reason
    path: str | None = None
    """None for the environment and the machine."""
    target: str | None = None
    """The machine's name, where several are checked."""


def of_findings(findings: Iterable[Finding]) -> Iterator[Unjudged]:
    for finding in findings:
        path = finding.location.path if finding.location else None
        if finding.rule == unknown_build.NAME:
            yield Unjudged("unknown-build", path)
        # One about the pins means that the file was read here, and that its installer would refuse it.
        elif finding.rule == unreadable_file.NAME and finding.topic in ("file", "script"):
            is_on_an_include = finding.route is not None and finding.span is not None and finding.span.end > 0
            yield Unjudged("include" if is_on_an_include else "unreadable", path)


def of_lock(install: PredictedInstall) -> Iterator[Unjudged]:
    """What is judged is what a new lock would hold. `uv sync` makes one, but other tools keep or refuse the old."""
    route = install.route
    if not route.locked or route.installer not in ("poetry", "pdm", "pipenv"):
        return
    from torchready.resolve.lockfiles import is_stale

    if any(is_stale(requirement, route, install.prediction.sources) for requirement in install.requirements.values()):
        yield Unjudged("stale-lock", route.path)


def of_machine(context: CheckContext) -> Iterator[Unjudged]:
    """Only NVIDIA's and Apple's GPUs are judged. A run of `verify` on the GPU settles the others."""
    target, verification = context.target, context.verification
    if verification and verification.proves_device and verification.device != "cpu":
        return
    if target.gpus is None or (not target.gpus and target.machine.other_gpus and not target.gpus_hidden):
        yield Unjudged("gpu")
    elif target.gpus and target.driver.state == "unknown":
        yield Unjudged("driver")
