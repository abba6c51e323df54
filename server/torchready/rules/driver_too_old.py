"""The GPU's driver is older than the build needs.

A CUDA build then says "The NVIDIA driver on your system is too old", and falls back to the CPU. From CUDA 11 on the
same minimum applies to a whole major version, so cu128 runs on a driver that shows "CUDA Version: 12.2" and is not
reported. PyPI's Linux wheels use CUDA 13 from torch 2.11 on, which needs driver 580.

```
torch    # with driver 535
```

The fix chooses a build for an older CUDA. A newer driver helps too, if there is one for your GPU; under WSL, it is
installed in Windows. Intel's driver for Windows gives a warning at most. AMD's is not checked, as no minimum is known.

A package with a CUDA of its own, such as `cupy-cuda13x` or vllm from 0.20 on, is checked too, on its own line. Another
build of torch does not help there: the package must change.

A base image can be stricter than torch. `nvidia/cuda:12.8.1-runtime-ubuntu24.04`, or an image built on it, does
not start on a GeForce card with a driver that shows less than 12.8. That is reported on its `FROM` line, unless the
Dockerfile sets `NVIDIA_DISABLE_REQUIRE`. Forward compatibility counts only for the GPUs that have it.
"""

from collections.abc import Iterator

from torchready.backends.base import Backend, DriverGap
from torchready.backends.cuda import CUDA, image_driver_gap
from torchready.model.finding import Finding
from torchready.model.machine import Driver
from torchready.model.numbers import dotted, numbers
from torchready.model.requirement import DRIVER_CUDA
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.recommendation import recommendation

NAME = "driver-too-old"


def check(context: RuleContext) -> Iterator[Finding]:
    gap = context.compatibility.driver_gap
    if gap is None or context.torch is None:
        return
    backend = context.torch.backend
    effect = f"{backend.title} {'will' if gap.certain else 'may'} not start"
    fact = f"{context.subject()} {describe_gap(context, gap, backend)}, so {effect}."
    advice = recommendation(context)
    yield context.finding(NAME, "error" if gap.certain else "warning", fact + _built_for_same_cuda(context), advice)


def describe_gap(context: RuleContext, gap: DriverGap, backend: Backend = CUDA) -> str:
    """Return the rest of a sentence about a build: the driver that it needs, and the one that is there."""
    needed = (
        f"{backend.vendor} driver {gap.needed} or newer"
        if gap.needed
        else "an NVIDIA driver for its major version of CUDA"
    )
    return f"needs {needed}, and this machine has {_driver_name(backend.driver(context.target))}"


def _built_for_same_cuda(context: RuleContext) -> str:
    """Return a sentence on a package such as vllm, whose own wheel is too new for the driver beside any torch."""
    assert context.stack is not None
    if not any(map(context.matrix.packages.has_gpu_code, [*context.others, *context.stack.packages])):
        return ""
    from torchready.rules.runtime_uses import RuntimeSetting

    setting = RuntimeSetting(context)
    for use in setting.uses:
        is_tied = (
            use.runtime.finds == "torch" and not use.runtime.on_pytorch_index and setting.is_chosen_with_torch(use)
        )
        if is_tied and CUDA.driver_gap(use.runtime.variant, context.target, context.matrix):
            return f" {use} is itself built for CUDA {use.runtime.cuda}, so changing only torch's build is not enough."
    return ""


def check_image(install: PredictedInstall) -> Iterator[Finding]:
    """Judge what a base image demands of the driver, whichever torch is installed in it."""
    if not install.installer.is_image:
        return
    demands = [line for line in install.route.lines if line.name == DRIVER_CUDA]
    if not demands:
        return
    line, target = demands[0], install.target
    cuda = str(line.specifier).removeprefix(">=")
    gap = image_driver_gap(numbers(cuda), target, install.matrix)
    if gap is None:
        return
    fact = (
        f"The image {line.image} requires CUDA {cuda}, which needs NVIDIA driver {gap.needed} or newer, and this"
        f" machine has {_driver_name(target.driver)}, so its container {'will' if gap.certain else 'may'} not start"
        f" on your {target.gpu_names}."
    )
    newest = target.driver.cuda
    advice = f"Use an image for CUDA {dotted(newest)} or older." if newest else "Use an image for an older CUDA."
    yield Finding(NAME, "error" if gap.certain else "warning", fact, advice, span=line.span)


def _driver_name(driver: Driver) -> str:
    return driver.version or f"one for CUDA {dotted(driver.cuda or ())}"


def driver_update(context: RuleContext, gap: DriverGap) -> str:
    """Advise a newer driver, as a clause. Return "" if such a driver has dropped one of the GPUs."""
    if gap.needed and not CUDA.can_update_driver(gap.needed, context.target, context.matrix):
        return ""
    return "update the driver in Windows" if context.machine.wsl else "update the driver"
