"""The machine has an NVIDIA, AMD or Intel GPU, but this build of torch cannot use it.

PyPI's wheels for Windows are CPU-only in every release, as were those for Arm Linux before 2.11. Nothing fails:
`torch.cuda.is_available()` is just false. An extra index does not help an unpinned torch once PyPI has a newer one.

```
torch==2.5.1
```

The fix adds the `-f` lines of a CUDA build that fits the GPU and driver. A Mac still gets its wheel from PyPI.

```
-f https://download.pytorch.org/whl/cu124/torch/
torch==2.5.1
```

For a Radeon or an Arc it names the index of a ROCm or XPU build instead. Small integrated graphics should use the CPU
build, and are not reported. Nor is the torch that `torch-directml` installs.

Where the file asks for the CPU build, by `+cpu` or by the `cpu` index, this is only `info`. The same goes for a card
that no build supports, such as an RX 580.
"""

from collections.abc import Iterator

from torchready.backends.cpu import CPU
from torchready.backends.registry import BACKENDS, backend_of
from torchready.model.finding import Advice, Finding
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.index_advice import source_advice
from torchready.rules.messages import describe_unmet, device_names
from torchready.rules.recommendation import recommendation
from torchready.rules.unused_source import why_source_does_not_help

NAME = "cpu-only-build"


def check(context: RuleContext) -> Iterator[Finding]:
    if context.has_own_accelerator or context.layer:
        return
    if context.required_backend is None:
        yield from _check_cards_without_builds(context)
        return
    if context.prediction and context.prediction.is_cpu_only:
        subject = "The torch that conda picks here"
    elif context.torch and context.torch.backend is CPU:
        subject = context.subject()
    else:
        return
    effect = f"so your {context.target.gpu_names} will go unused"
    if context.asks_for_cpu:
        yield context.finding(NAME, "info", f"{subject} is CPU-only, as the file asks, {effect}.", "")
    elif isinstance(context, PredictedInstall):
        fact, advice = _with_cause(context, f"{subject} is CPU-only, {effect}")
        yield context.finding(NAME, "warning", fact, advice)
    else:
        yield context.finding(NAME, "warning", f"{subject} is CPU-only, {effect}.", recommendation(context))


def _check_cards_without_builds(context: RuleContext) -> Iterator[Finding]:
    target, torch = context.target, context.torch
    if torch is None or context.machine.gpus or not target.other_gpus:
        return
    for backend in BACKENDS:
        if backend is not torch.backend and (cards := backend.cards_without_builds(target)):
            fact = f"No published build of torch for {target.platform_name} supports your {device_names(cards)}."
            yield context.finding(NAME, "info", f"{fact} torch will run on the CPU.", "")


def _with_cause(install: PredictedInstall, statement: str) -> tuple[str, Advice]:
    """Finish the statement with why the installer takes that build, and choose the advice to match."""
    if reason := install.prediction.cpu_only_reason:
        return f"{statement}: {reason}.", Advice("Add that package to the requirements.")
    unmet = install.prediction.unmet
    if unmet and backend_of(unmet.torch.variant) is install.required_backend:
        advice = f"Use {unmet.dependency}." if unmet.clash else source_advice(unmet, install)
        return (
            f"{statement}. {install.tool} falls back to this build because {describe_unmet(unmet, install)}."
        ), Advice(advice)
    if cause := why_source_does_not_help(install):
        return f"{statement}. {cause}.", recommendation(install)
    return f"{statement}.", recommendation(install)
