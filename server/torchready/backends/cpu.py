"""Builds without GPU code."""

from torchready.backends.base import Backend, Compatibility, TorchBuild
from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix


class CpuBackend(Backend):
    """The processor, which every machine has and every build can use."""

    name = "cpu"
    title = "CPU"

    def judge(self, build: TorchBuild, target: Target, matrix: Matrix) -> Compatibility:
        return Compatibility(cpu_only=True)

    def can_replace(self, old: TorchBuild, new: TorchBuild, target: Target, matrix: Matrix) -> bool:
        # A GPU build falls back to the CPU, so any build will do.
        return True


CPU = CpuBackend()
