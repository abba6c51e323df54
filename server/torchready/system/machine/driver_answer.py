"""What NVML or nvidia-smi said, before it is weighed against what the system shows."""

from typing import Literal, NamedTuple

from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers, dotted

DriverFault = Literal["absent", "not-loaded", "mismatch", "denied", "blocked", "lost", "unknown-error", "failed"]


class DriverAnswer(NamedTuple):
    """One tool's account of the driver and the GPUs, or why it could give none."""

    fault: DriverFault | None = None
    """"absent": the library or the tool is not there. "failed": it hung, crashed or made no sense."""
    detail: str = ""
    """What was seen, as a clause."""
    version: str | None = None
    cuda: Numbers | None = None
    gpus: tuple[Gpu, ...] | None = None

    def __str__(self) -> str:
        if self.fault:
            return self.detail
        cuda = dotted(self.cuda) if self.cuda else "unknown"
        names = ", ".join(gpu.name for gpu in self.gpus or ()) or "no GPU"
        return f"driver {self.version or 'unknown'}, CUDA {cuda}, {names}"
