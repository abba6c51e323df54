"""The NVIDIA driver is older than the build's CUDA version needs.

torch then says "The NVIDIA driver on your system is too old", and falls back to the CPU. From CUDA 11 on one floor
serves a whole major version, so cu128 runs on a driver that shows "CUDA Version: 12.2" and is not reported. PyPI's
Linux wheels use CUDA 13 from torch 2.11 on, which needs driver 580.

```
torch    # with driver 535
```

Update the driver, or let the fix choose a build for an older CUDA.

A base image can be stricter than torch. `nvidia/cuda:12.8.1-runtime-ubuntu24.04`, or an image built on it, does
not start on a GeForce card with a driver that shows less than 12.8. That is reported on its `FROM` line, unless the
Dockerfile sets `NVIDIA_DISABLE_REQUIRE`. Forward compatibility counts only for the GPUs that have it.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.numbers import dotted, numbers
from torchready.model.requirement import DRIVER_CUDA
from torchready.resolve.fit import driver_gap, image_gap
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import finding_on, subject
from torchready.rules.recommendation import driver_can_reach, recommendation

NAME = "driver-too-old"


def check(context: RuleContext) -> Iterator[Finding]:
    target = context.target
    gap = driver_gap(context.stack.torch.variant, target, context.matrix) if context.stack else None
    if gap is None:
        return
    present = target.driver.version or f"one for CUDA {dotted(target.driver.cuda or ())}"
    effect = "CUDA will not start" if gap.certain else "CUDA may not start"
    fact = f"{subject(context)} needs NVIDIA driver {gap.needed} or newer, and this machine has {present}, so {effect}."
    update = (
        f"update the driver{' in Windows' if target.machine.wsl else ''}"
        if driver_can_reach(context, gap.needed)
        else ""
    )
    yield finding_on(context, NAME, "error" if gap.certain else "warning", fact, recommendation(context, update))


def check_image(context: PredictedInstall) -> Iterator[Finding]:
    """What a base image demands of the driver, whichever torch is installed in it."""
    line = next((line for line in context.route.lines if line.name == DRIVER_CUDA), None)
    if line is None or context.route.installer != "image":
        return
    target, cuda = context.target, str(line.specifier).removeprefix(">=")
    gap = image_gap(numbers(cuda), target, context.matrix)
    if gap is None:
        return
    present = target.driver.version or f"one for CUDA {dotted(target.driver.cuda or ())}"
    fact = (
        f"The image {line.image} demands CUDA {cuda}, which takes NVIDIA driver {gap.needed} or newer, and this machine"
        f" has {present}, so its container {'will' if gap.certain else 'may'} not start on your {target.gpu_names}."
    )
    update = (
        f", or update the driver{' in Windows' if target.machine.wsl else ''}"
        if driver_can_reach(context, gap.needed)
        else ""
    )
    yield Finding(
        NAME, "error" if gap.certain else "warning", fact, f"Use an image for an older CUDA{update}.", line.span
    )
