"""Apple's GPUs, which torch uses through Metal Performance Shaders."""

from packaging.version import Version

from torchready.backends.base import Backend, Compatibility, Device, DeviceVerdict, OsGap, TorchBuild
from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import series, version
from torchready.model.environment import InstalledPackage
from torchready.model.machine import Machine
from torchready.model.numbers import numbers

ARM_PYTHON = (
    "Create the environment again with a Python for Apple silicon (arm64), in a terminal that is not under Rosetta."
)
"""The one cure for a Python under Rosetta."""

_PLATFORM = "macos-arm64"
_APPLE_SILICON = Device("Apple silicon", integrated=True)


class MpsBackend(Backend):
    """Apple silicon. It has no variant: the one build for its platform holds MPS, and the system holds the driver."""

    name = "mps"
    title = "MPS"
    vendor = "Apple"

    def devices(self, target: Target) -> tuple[Device, ...]:
        return (_APPLE_SILICON,) if target.native().platform == _PLATFORM else ()

    def judge(self, build: TorchBuild, target: Target, matrix: Matrix) -> Compatibility:
        if target.under_rosetta:
            return Compatibility()
        needed = macos_for_gpu(build.version, matrix)
        if not self.devices(target) or needed is None:
            return Compatibility(cpu_only=True)
        if _is_older(target, needed):
            present = f"macOS {target.machine.os_version}"
            gap = OsGap(f"macOS {needed}", present, "it will run on the CPU", "update macOS", certain=False)
            return Compatibility(cpu_only=True, os_gap=gap)
        return Compatibility((DeviceVerdict(_APPLE_SILICON, "native"),), driver_works=True)

    def accepts_wheel(self, release: str, variant: str, target: Target, matrix: Matrix) -> bool:
        """Accept no wheel under Rosetta, and none that loses the GPU where an older one has it."""
        if target.under_rosetta:
            return False
        if target.macos is None or self.needs_newer_os(target, matrix):
            return True
        needed = macos_for_gpu(version(release), matrix)
        return needed is None or not _is_older(target, needed)

    def why_no_build(self, target: Target, matrix: Matrix) -> str | None:
        return ARM_PYTHON if target.under_rosetta else None

    def needs_newer_os(self, target: Target, matrix: Matrix) -> bool:
        """Tell whether macOS is too old for the GPU support of every torch."""
        return _is_older(target, matrix.data("apple")["mps"][0]["macos"])

    def must_be_used(self, torch: InstalledPackage | None, machine: Machine) -> bool:
        return torch is not None and (machine.os, machine.arch) == ("macos", "arm64")


MPS = MpsBackend()


def macos_for_gpu(torch: Version, matrix: Matrix) -> str | None:
    """Return the oldest macOS on which a torch uses the GPU. None for a torch from before MPS."""
    rows = [row for row in matrix.data("apple")["mps"] if series(torch) >= numbers(row["torch_from"])]
    return str(rows[-1]["macos"]) if rows else None


def _is_older(target: Target, needed: str) -> bool:
    return target.macos is not None and target.macos < numbers(needed)
