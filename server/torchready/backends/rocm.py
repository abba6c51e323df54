"""AMD's GPUs. A ROCm build runs if it has code for the GPU's own gfx target: no other target's code will do.

Every check loads this module, so the tables and the judging are loaded only when they are asked for.
"""

from packaging.version import Version

from torchready.backends.base import (
    Backend,
    BuildOrigin,
    Compatibility,
    Device,
    DeviceCode,
    LostSupport,
    TorchBuild,
    other_device,
)
from torchready.backends.target import ScriptSign, Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import is_doubtful, version
from torchready.model.environment import InstalledPackage
from torchready.model.machine import Driver, Machine, OtherGpu
from torchready.model.variant import cuda_version

_KERNEL_DRIVER = "amdgpu"
_ZLUDA_SIGN = ("zluda.exe",)


class RocmBackend(Backend):
    """AMD's GPUs, on Linux and Windows."""

    name = "rocm"
    title = "ROCm"
    vendor = "AMD"
    judges_builds = True
    needs_own_index = True
    hiding_variable = "HIP_VISIBLE_DEVICES"
    architecture_term = "gfx target"
    device_files = ("/dev/kfd", "/dev/dri")

    def devices(self, target: Target) -> tuple[Device, ...]:
        return tuple(map(other_device, self._gpus(target)))

    def _gpus(self, target: Target) -> list[OtherGpu]:
        if not any(gpu.vendor == "amd" for gpu in target.other_gpus):
            return []
        from torchready.backends.rocm_gpus import gpus_in_use

        return gpus_in_use(target)

    def is_required(self, target: Target) -> bool:
        machine = target.machine
        if machine.gpus or machine.wsl or (machine.gpus is None and machine.driver.state in ("ok", "broken")):
            return False
        return any(gpu.wants_gpu_build and gpu.architecture for gpu in self._gpus(target))

    def has_unknown_device(self, target: Target) -> bool:
        wanting = [gpu for gpu in self._gpus(target) if gpu.wants_gpu_build is not False]
        return any(target.machine.wsl or not (gpu.wants_gpu_build and gpu.architecture) for gpu in wanting)

    def cards_without_builds(self, target: Target) -> list[Device]:
        gpus = self._gpus(target)
        return [other_device(gpu) for gpu in gpus if gpu.wants_gpu_build is False and gpu.integrated is False]

    def signs_to_look_for(self, target: Target, matrix: Matrix) -> list[ScriptSign]:
        if target.machine.gpus or not self._gpus(target):
            return []
        from torchready.backends.rocm_verdicts import signs_to_look_for

        return [*signs_to_look_for(target, matrix), *([_ZLUDA_SIGN] if target.os == "windows" else [])]

    def layer_for(self, variant: str | None, target: Target, matrix: Matrix, *, is_hinted: bool) -> str | None:
        """Take a CUDA build on Windows for ZLUDA's, given a hint or the old CUDA that its installers choose."""
        cuda = cuda_version(variant)
        if cuda is None or target.os != "windows" or target.machine.gpus or not self._gpus(target):
            return None
        from torchready.matrix.rocm import RocmTable

        is_hinted = is_hinted or _ZLUDA_SIGN in target.in_scripts
        return "ZLUDA" if is_hinted or RocmTable(matrix).is_usual_with_zluda(cuda) else None

    def driver(self, target: Target) -> Driver:
        """Say what holds the GPUs. Windows' driver is never at fault, as no build has a known floor there."""
        drivers = [gpu.driver for gpu in self._gpus(target)]
        if target.machine.wsl or not drivers or None in drivers:
            return Driver("unknown")
        if target.os == "windows":
            if set(drivers) == {"none"}:
                return Driver("none", remedy="Install AMD's Adrenalin driver. The HIP SDK is not needed.")
            return Driver("ok", version=next(driver for driver in drivers if driver != "none"))
        if _KERNEL_DRIVER in drivers:
            return Driver("ok")
        holder = "no kernel module" if drivers[0] == "none" else f"the {drivers[0]} module"
        where = " on the host" if target.machine.container else ""
        remedy = (
            f"Load the {_KERNEL_DRIVER} module{where}. The one in your Linux distribution is enough, and you need"
            " not install ROCm."
        )
        return Driver("none", detail=f"{holder} controls it", remedy=remedy)

    def missing_driver_is_certain(self, target: Target) -> bool:
        return target.os == "linux"

    def single_device_targets(self, target: Target) -> list[Target]:
        gpus = self._gpus(target)
        if len(gpus) < 2:
            return []
        from torchready.backends.rocm_gpus import each_alone

        return each_alone(gpus, target)

    def device_code(
        self, package: str, torch: Version, variant: str, origin: BuildOrigin, target: Target, matrix: Matrix
    ) -> DeviceCode | None:
        from torchready.backends.rocm_code import code_in

        return code_in(package, torch, variant, origin, target, matrix)

    def judge(self, build: TorchBuild, target: Target, matrix: Matrix) -> Compatibility:
        if target.machine.wsl or not self._gpus(target):
            return Compatibility()
        from torchready.backends.rocm_verdicts import judge

        return judge(build, target, matrix)._replace(driver_works=self.driver(target).state != "none")

    def accepts_wheel(self, release: str, variant: str, target: Target, matrix: Matrix) -> bool:
        """Accept a wheel that is known to run on each GPU whose gfx target is known, once it has its extras.

        A wheel whose targets are not known is accepted too, so that a project which has chosen one keeps it.
        """
        build = self.published(version(release), variant, target, matrix)
        verdicts = [verdict for verdict in self.judge(build, target, matrix).verdicts if verdict.device.architecture]
        if build.code is None:
            return all(verdict.support != "none" for verdict in verdicts)
        return all(verdict.support == "native" and not verdict.cure for verdict in verdicts)

    def vouches_for(self, release: str, variant: str, target: Target, matrix: Matrix) -> bool:
        """Move no project to a build whose targets are not known."""
        return self.published(version(release), variant, target, matrix).code is not None

    def why_no_build(self, target: Target, matrix: Matrix) -> str | None:
        gpus = self._gpus(target)
        if not gpus:
            return None
        from torchready.backends.rocm_verdicts import why_no_build

        return why_no_build(gpus, target, matrix)

    def is_second_choice(self, torch: Build, target: Target, matrix: Matrix) -> bool:
        """Prefer PyTorch's own index, which needs no extra for each GPU, if someone has seen the build's targets."""
        code = self.published(torch.version, torch.variant, target, matrix).code
        return torch.is_vendors or code is None or is_doubtful(code.evidence)

    def extras_for(self, build: Build, target: Target, matrix: Matrix) -> tuple[str, ...]:
        from torchready.backends.rocm_code import extras_for

        return extras_for(build, target, matrix)

    def must_be_used(self, torch: InstalledPackage | None, machine: Machine) -> bool:
        return bool(torch and torch.hip) and "amd" in machine.other_vendors

    def lost_support(self, old: TorchBuild, new: TorchBuild, target: Target, matrix: Matrix) -> LostSupport:
        if old.code is None or new.code is None:
            return LostSupport()
        lost = [name for name in _working(old.code) if name not in _working(new.code)]
        return LostSupport(tuple(Device("some AMD", name) for name in lost))

    def can_replace(self, old: TorchBuild, new: TorchBuild, target: Target, matrix: Matrix) -> bool:
        if old.code is None or new.code is None:
            return super().can_replace(old, new, target, matrix)
        return not self.lost_support(old, new, target, matrix).devices


ROCM = RocmBackend()


def _working(code: DeviceCode) -> list[str]:
    return [name for name in code.architectures if name not in (*code.doubtful, *code.unconfirmed)]
