"""There is an NVIDIA GPU, but no NVIDIA driver, so no build of torch can use it.

Wheels bring their own CUDA libraries, but not the driver. torch reports "Found no NVIDIA driver on your system".
In a container the driver comes from the host, and under WSL2 from Windows.

Install the driver. The CUDA toolkit is not needed.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.variant import cuda_version
from torchready.rules.context import RuleContext
from torchready.rules.messages import finding_on

NAME = "driver-missing"


def check(context: RuleContext) -> Iterator[Finding]:
    target = context.target
    if target.driver.state != "none" or not target.gpus or not context.stack or not needs_driver(context):
        return
    floor = context.matrix.driver_floor(cuda_version(context.stack.torch.variant) or (0,), target.driver_system)
    seen = f" ({target.driver.detail})" if target.driver.detail else ""
    fact = f"Your {target.gpu_names} has no NVIDIA driver{seen}, so torch cannot use it."
    advice = f"Install NVIDIA's driver{f', version {floor.version} or newer' if floor else ''}."
    yield finding_on(context, NAME, "error", fact, target.driver.remedy or advice)._replace(topic="machine")


def needs_driver(context: RuleContext) -> bool:
    kind = context.stack.torch.accelerator if context.stack else None
    return kind == "cuda" or (kind in ("cpu", None) and not context.asks_for_cpu)
