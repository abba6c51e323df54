"""Which GPUs and drivers a new build gives up, compared with the one that it replaces."""

from typing import NamedTuple

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers, numbers
from torchready.model.variant import cuda_version
from torchready.resolve.fit import gpu_support
from torchready.resolve.stack import Stack
from torchready.rules.messages import listed, sm


class Loss(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    """One for each compute capability, named after its architecture."""
    driver: str | None = None
    """The new floor, where it is higher."""

    def __str__(self) -> str:
        kinds: dict[str, list[Numbers]] = {}
        for gpu in self.gpus:
            kinds.setdefault(gpu.name, []).append(gpu.capability or ())
        names = [f"{name} ({', '.join(map(sm, own))})" for name, own in kinds.items()]
        parts = [f"{listed(names, 'or')} GPUs"] if names else []
        parts += [f"drivers older than {self.driver}"] if self.driver else []
        return ", nor on ".join(parts)


def runs_wherever(new: Stack, old: Stack, target: Target, matrix: Matrix) -> bool:
    """False too where that is not known."""
    if old.torch.accelerator == "cpu":
        return True
    if old.torch.accelerator != "cuda" or old.kernels is None or new.kernels is None:
        return new.torch.variant == old.torch.variant
    return new.torch.accelerator == "cuda" and loss(new, old, target, matrix) == Loss()


def loss(new: Stack, old: Stack, target: Target, matrix: Matrix) -> Loss:
    """What is known to be lost between two CUDA builds."""
    if old.torch.accelerator != "cuda":
        return Loss()
    lost = []
    for row in matrix.data("gpus")["capabilities"]:
        gpu = Gpu(row["architecture"], numbers(row["capability"]))
        before, after = (gpu_support(stack.kernels, stack.torch.variant, gpu, matrix) for stack in (old, new))
        if before not in (None, "none") and after == "none" and (target.arch != "x86_64" or not row.get("jetson")):
            lost.append(gpu._replace(name=f"Jetson {gpu.name}") if row.get("jetson") else gpu)
    floors = [matrix.driver_floor(cuda_version(one.torch.variant) or (0,), target.driver_system) for one in (old, new)]
    is_higher = floors[0] and floors[1] and numbers(floors[1].version) > numbers(floors[0].version)
    return Loss(tuple(lost), floors[1].version if floors[1] and is_higher else None)
