"""The NVIDIA driver is installed but is not responding properly, so CUDA cannot start.

The usual cause is an update that is waiting for a reboot ("Driver/library version mismatch"). Others are a kernel
module that is not loaded, and a container that has lost its devices. A query that merely fails or times out is not
reported here, because that proves nothing.

Reboot. If `nvidia-smi` still fails, install the driver again.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.rules.context import RuleContext
from torchready.rules.driver_missing import backend_in_need

NAME = "driver-broken"


def check(context: RuleContext) -> Iterator[Finding]:
    backend = backend_in_need(context)
    if backend is None or context.target.gpus_hidden:
        return
    driver = backend.driver(context.target)
    if driver.state != "broken":
        return
    detail = f" ({driver.detail})" if driver.detail else ""
    fact = f"The {backend.vendor} driver is not responding properly{detail}, so torch cannot use the GPU."
    advice = driver.remedy or "Reboot. If that does not help, reinstall the driver."
    yield context.finding(NAME, "error", fact, advice, topic="machine")
