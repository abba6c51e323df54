"""How an XPU build runs on a machine's Intel GPUs and their driver, by the facts in xpu.json."""

from collections.abc import Sequence

from packaging.version import Version

from torchready.backends.base import (
    Compatibility,
    DeviceCode,
    DeviceVerdict,
    DriverGap,
    SettingFault,
    TorchBuild,
    other_device,
)
from torchready.backends.target import Target
from torchready.backends.xpu_visibility import variable_hiding_all
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Json, series
from torchready.model.machine import SYSTEM_NAMES, Driver, OtherGpu
from torchready.model.numbers import numbers, parse_numbers

_KERNEL_DRIVERS = ("i915", "xe")
_LEVEL_ZERO = "libze_"


def precompiled(torch: Version, target: Target, matrix: Matrix) -> DeviceCode | None:
    row = _row_for(torch, [row for row in matrix.data("xpu")["precompiled"] if row["system"] == target.os])
    return DeviceCode(tuple(row["architectures"].split()), row["evidence"], row["source"]) if row else None


def judge(build: TorchBuild, gpus: Sequence[OtherGpu], target: Target, matrix: Matrix) -> Compatibility:
    """Judge a build on the GPUs that torch would use."""
    driver = driver_of(gpus, target)
    verdicts = tuple(_verdict(build, gpu, target, matrix) for gpu in gpus)
    fault = _older_than_arc(gpus) or wrong_system(gpus[0], target, matrix) or _hidden(gpus, target)
    return Compatibility(
        verdicts,
        driver_gap=None if fault else _driver_gap(build.version, driver, matrix),
        driver_works=driver.state != "none",
        setting_fault=fault,
    )


def driver_of(gpus: Sequence[OtherGpu], target: Target) -> Driver:
    """Describe the driver. Graphics that no driver makes usable are not faulted for the lack of one."""
    if all(gpu.wants_gpu_build is False for gpu in gpus):
        return Driver("unknown")
    drivers = [gpu.driver for gpu in gpus if gpu.driver]
    if target.os == "windows":
        if versions := [driver for driver in drivers if parse_numbers(driver)]:
            return Driver("ok", versions[0])
        return Driver("none", remedy="Install Intel's graphics driver.") if "none" in drivers else Driver("unknown")

    if len(drivers) == len(gpus) and not target.machine.wsl and set(drivers).isdisjoint(_KERNEL_DRIVERS):
        holder = "no kernel module" if drivers[0] == "none" else f"the {drivers[0]} module"
        where = " on the host" if target.machine.container else ""
        remedy = f"Use a Linux kernel{where} whose xe or i915 module supports this GPU."
        return Driver("none", detail=f"{holder} controls it", remedy=remedy)
    if missing := [name for name in target.machine.missing_libraries if name.startswith(_LEVEL_ZERO)]:
        remedy = "Install Intel's Level Zero driver: on Ubuntu, libze1, libze-intel-gpu1 and intel-opencl-icd."
        return Driver("none", detail=f"the system lacks {' and '.join(missing)}", remedy=remedy)
    return Driver("ok" if drivers else "unknown")


def _verdict(build: TorchBuild, gpu: OtherGpu, target: Target, matrix: Matrix) -> DeviceVerdict:
    """Judge one GPU. Without kernels for it the driver compiles some, which is no fault but is not known to work."""
    device, limits = other_device(gpu), _limits(gpu, matrix)
    if build.code is None or not gpu.wants_gpu_build or limits.get("only_on", target.os) != target.os:
        return DeviceVerdict(device, "unknown")
    if first := limits.get("torch_from"):
        if series(build.version) >= numbers(first):
            return DeviceVerdict(device, "native")
        fault = f"is older than the support for your {device}, which starts with torch {first}, so it may fail on it"
        return DeviceVerdict(device, "none", fault=fault)
    # Windows calls a Core Ultra's graphics just "Intel Arc Graphics", and every build has kernels for those.
    has_kernels = gpu.architecture in build.code.architectures if gpu.architecture else gpu.integrated
    return DeviceVerdict(device, "native" if has_kernels else "unknown")


def _older_than_arc(gpus: Sequence[OtherGpu]) -> SettingFault | None:
    """Fault the machine and not the files, which others may use with an Arc."""
    if any(gpu.wants_gpu_build is not False for gpu in gpus):
        return None
    fact = f"XPU builds of torch are for Intel Arc and newer GPUs, so on your {gpus[0].title} they may be slow or fail."
    return SettingFault(fact, "Use the CPU build on this machine.", "warning")


def wrong_system(gpu: OtherGpu, target: Target, matrix: Matrix) -> SettingFault | None:
    system = _limits(gpu, matrix).get("only_on", target.os)
    if system == target.os:
        return None
    name = SYSTEM_NAMES[system]
    return SettingFault(f"PyTorch supports your {gpu.title} only on {name}.", f"Use {name}.", "warning")


def _hidden(gpus: Sequence[OtherGpu], target: Target) -> SettingFault | None:
    variable = variable_hiding_all(target)
    if variable is None:
        return None
    value = target.machine.env[variable]
    fact = (
        f"{variable}={value} hides every GPU from Intel's Level Zero driver, so torch will not find your"
        f" {gpus[0].title}."
    )
    # To name the processor is to ask for it. Any other value was more likely left by another program.
    return SettingFault(fact, f"Unset {variable}.", "info" if "cpu" in value.lower() else "warning")


def _driver_gap(torch: Version, driver: Driver, matrix: Matrix) -> DriverGap | None:
    """Compare Windows' driver with the one that Intel asks for. An older one is not known to fail."""
    row, present = _row_for(torch, matrix.data("xpu")["windows_drivers"]), parse_numbers(driver.version or "")
    if row is None or present is None or present >= numbers(row["driver"])[: len(present)]:
        return None
    return DriverGap(row["driver"], certain=False)


def _limits(gpu: OtherGpu, matrix: Matrix) -> Json:
    return next((row for row in matrix.data("xpu")["validated"] if row["architecture"] == gpu.architecture), {})


def _row_for(torch: Version, rows: Sequence[Json]) -> Json | None:
    return next((row for row in reversed(rows) if series(torch) >= numbers(row["torch_from"])), None)
