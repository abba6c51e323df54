"""One word for how ready a project is."""

from collections.abc import Iterable
from typing import Literal

from torchready.model.finding import Finding
from torchready.resolve.context import CheckContext

Status = Literal["problem", "ready", "cpu", "not-installed", "unknown", "no-torch"]


def is_problem(finding: Finding) -> bool:
    return finding.fails and finding.topic in ("pins", "environment", "machine")


def status_of(findings: Iterable[Finding], wants_torch: bool, context: CheckContext) -> Status:
    stack, target, verification = context.installed, context.target, context.verification
    if any(map(is_problem, findings)):
        return "problem"
    if stack is None:
        return "not-installed" if wants_torch else "no-torch"
    if verification and verification.proves_device:
        return "cpu" if verification.device == "cpu" else "ready"
    if target.platform == "macos-arm64":
        return "ready" if stack.torch.version >= context.matrix.packages.first_torch_with_mps else "cpu"
    kind = stack.torch.accelerator
    if kind == "cpu" or (kind == "cuda" and target.gpus == ()):
        return "cpu"
    judged = stack.kernels and target.gpus and all(gpu.capability for gpu in target.gpus)
    return "ready" if kind == "cuda" and judged and target.driver.state == "ok" else "unknown"
