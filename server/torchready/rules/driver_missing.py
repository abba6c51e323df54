"""There is an NVIDIA GPU, but no NVIDIA driver, so no build of torch can use it.

Wheels bring their own CUDA libraries, but not the driver. torch reports "Found no NVIDIA driver on your system".
In a container the driver comes from the host, and under WSL2 from Windows.

Install the driver. The CUDA toolkit is not needed.
"""

from collections.abc import Iterator

from torchready.backends.cuda import CUDA
from torchready.model.finding import Finding
from torchready.rules.context import RuleContext

NAME = "driver-missing"


def check(context: RuleContext) -> Iterator[Finding]:
    target, driver, torch = context.target, context.target.driver, context.torch
    if driver.state != "none" or torch is None or not CUDA.devices(target) or not needs_driver(context):
        return
    detail = f" ({driver.detail})" if driver.detail else ""
    fact = f"Your {target.gpu_names} has no NVIDIA driver{detail}, so torch cannot use it."
    if driver.remedy:
        advice = driver.remedy
    elif floor := CUDA.driver_floor(torch.variant, target, context.matrix):
        advice = f"Install NVIDIA's driver, version {floor} or newer."
    else:
        advice = "Install NVIDIA's driver."
    yield context.finding(NAME, "error", fact, advice, topic="machine")


def needs_driver(context: RuleContext) -> bool:
    """Tell whether torch is a CUDA build, or would be one if the project got what it wants."""
    if context.torch is None:
        return False
    backend = context.torch.backend
    return backend is CUDA or (backend.vendor is None and not context.asks_for_cpu)
