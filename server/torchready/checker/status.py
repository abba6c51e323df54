"""One word for how ready a project is, and the problem that stands most in its way."""

from collections.abc import Sequence
from typing import Literal

from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_named
from torchready.checker.unjudged import unjudged_in_environment
from torchready.model.finding import Finding
from torchready.resolve.context import CheckContext
from torchready.resolve.stack import Stack
from torchready.rules.context import RuleContext
from torchready.rules.installed import InstalledEnvironment

Status = Literal["problem", "ready", "cpu", "not-installed", "unknown", "no-torch"]

_PROBLEM_TOPICS = ("machine", "pins", "environment")
"""Worst first: nothing else helps until the machine works, and the files decide what gets installed."""


def is_problem(finding: Finding) -> bool:
    """Tell whether a finding keeps torch from running. A script's fault fails a check, but leaves the status."""
    return finding.fails and finding.topic in _PROBLEM_TOPICS


def worst_problem(findings: Sequence[Finding]) -> Finding | None:
    """Return the first problem of the worst topic, and an error before a warning."""
    findings = [finding for finding in findings if not finding.data.is_foreseen]
    topics = {finding.topic for finding in findings}
    for topic in _PROBLEM_TOPICS:
        if topic not in topics:
            continue
        for severity in ("error", "warning"):
            for finding in findings:
                if finding.severity == severity and finding.topic == topic:
                    return finding
    return None


def runs_through(install: RuleContext) -> str | None:
    """Return what takes torch to a GPU that its build is not for, such as "ZLUDA"."""
    if install.layer or not install.has_own_accelerator:
        return install.layer
    names = [line.name for line in install.prediction.lines] if install.prediction else install.installed_packages
    return next(name for name in names if install.matrix.packages[name].sits_on_cpu_torch)


def has_unjudged_layer(installed: InstalledEnvironment | None) -> bool:
    """Tell whether the installed torch is meant to reach the GPU in a way that no run of `verify` has proved."""
    if installed is None or runs_through(installed) is None:
        return False
    verification = installed.verification
    return not (verification and verification.proves_device and backend_named(verification.device) is not CPU)


def installed_status(stack: Stack, context: CheckContext) -> Status:
    """Return the status of an environment in which no problem was found. What cannot be read is not called ready."""
    unreadable = context.environment.contents.unreadable if context.environment else set()
    if unreadable and any(entry.package in unreadable for entry in unjudged_in_environment(context)):
        return "unknown"
    return torch_status(stack, context)


def torch_status(stack: Stack, context: CheckContext) -> Status:
    """Return the status of an installed torch by itself, if no problem was found in it."""
    verification = context.verification
    if verification and verification.proves_device:
        return "cpu" if backend_named(verification.device) is CPU else "ready"
    if any(entry.package == "torch" for entry in unjudged_in_environment(context)):
        return "unknown"
    compatibility = stack.compatibility(context.target, context.matrix)
    if compatibility.cpu_only:
        return "cpu"
    return "ready" if compatibility.is_judged else "unknown"
