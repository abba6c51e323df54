"""There is a GPU, but no driver for it, so no build of torch can use it.

Wheels include their own CUDA libraries, but not the driver. torch reports "Found no NVIDIA driver on your system". In a
container the driver comes from the host, and under WSL2 from Windows.

Install the driver. The CUDA toolkit is not needed.

A Radeon needs Linux's `amdgpu` module or, on Windows, Adrenalin. Neither ROCm nor the HIP SDK is needed. An Arc needs
Intel's driver and, on Linux, Level Zero. Where the signs of a missing driver are not sure, this is a warning.
"""

from collections.abc import Iterator

from torchready.backends.base import Backend
from torchready.backends.cuda import CUDA
from torchready.model.finding import Finding
from torchready.rules.context import RuleContext

NAME = "driver-missing"


def check(context: RuleContext) -> Iterator[Finding]:
    target, torch, backend = context.target, context.torch, backend_in_need(context)
    if torch is None or backend is None or not (devices := backend.devices(target)):
        return
    driver = backend.driver(target)
    if driver.state != "none":
        return
    is_certain = backend.missing_driver_is_certain(target)
    detail = f" ({driver.detail})" if driver.detail else ""
    effect = "cannot use it" if is_certain else "is unlikely to find it"
    names = " and ".join(dict.fromkeys(device.name for device in devices))
    fact = f"Your {names} has no {backend.vendor} driver{detail}, so torch {effect}."
    if driver.remedy:
        advice = driver.remedy
    elif floor := backend.driver_floor(torch.variant, target, context.matrix):
        advice = f"Install {backend.vendor}'s driver, version {floor} or newer."
    else:
        advice = f"Install {backend.vendor}'s driver."
    yield context.finding(NAME, "error" if is_certain else "warning", fact, advice, topic="machine")


def backend_in_need(context: RuleContext) -> Backend | None:
    """Return the backend whose driver torch needs here, or would need if the project got what it wants."""
    if context.torch is None:
        return None
    backend, required = context.torch.backend, context.required_backend
    if backend.vendor is None:
        # Only NVIDIA's driver can be so broken that the GPUs are not known.
        return None if context.asks_for_cpu else required or CUDA
    # Another vendor's build with no GPU here has to go, and its replacement will need the driver.
    return backend if required is None or backend.devices(context.target) else required
