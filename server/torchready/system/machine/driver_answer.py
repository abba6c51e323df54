"""What NVML or nvidia-smi said, before it is weighed against what the system shows."""

from typing import Literal, NamedTuple

from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers

Fault = Literal["absent", "not-loaded", "mismatch", "denied", "blocked", "lost", "unknown-error", "failed"]


class Answer(NamedTuple):
    fault: Fault | None = None
    """"absent": the library or the tool is not there. "failed": it hung, crashed or made no sense."""
    detail: str = ""
    """What was seen, as a clause."""
    version: str | None = None
    cuda: Numbers | None = None
    gpus: tuple[Gpu, ...] | None = None
