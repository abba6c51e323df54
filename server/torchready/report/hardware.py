"""The rows of a readiness report on the GPU and on what drives it: a driver, JetPack or macOS."""

from collections.abc import Iterator, Sequence

from torchready.backends.base import Backend, Device, other_device
from torchready.backends.cuda import CUDA
from torchready.backends.mps import MPS
from torchready.backends.registry import (
    BACKENDS,
    gpu_devices,
    gpus_are_unknown,
    may_require_backend,
    required_backend,
    unjudged_backends,
)
from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.model.machine import OtherGpu
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.resolve.context import CheckContext
from torchready.rules.messages import device_names, gpus_with_capability, listed

DRIVER_LABELS = ("Driver", "JetPack", "macOS")
"""The rows that a fault of the driver marks. JetPack and macOS hold theirs."""

_MIB_IN_A_GIB = 1024
_OF_DEVICES = ("CUDA_VISIBLE_", "HIP_", "HSA_", "ONEAPI_", "ROCR_", "ZE_")
"""How the variables start that choose among these GPUs, or make one pass for another."""


def hardware_rows(context: CheckContext) -> list[Note]:
    target = context.target
    if target.os == "macos":
        return [_mac_gpu_row(target), _macos_row(target)]
    if backend := other_backend(context):
        return list(_other_vendor_rows(backend, context))
    if has_only_other_gpus(target):
        return [_unused_gpu_row(target)]
    if target.jetson:
        return [_nvidia_gpu_row(target), *_jetson_rows(target, context.matrix), *_access_rows(target)]
    return [_nvidia_gpu_row(target), _nvidia_driver_row(target)]


def has_only_other_gpus(target: Target) -> bool:
    """Tell whether the machine has GPUs of AMD or Intel, and none of NVIDIA's that torch could be meant to use."""
    if not target.other_gpus or target.machine.gpus or target.jetson:
        return False
    return target.machine.gpus == () or required_backend(target) is not None


def other_backend(context: CheckContext) -> Backend | None:
    """Return AMD's or Intel's backend, if the machine requires it or the installed torch chooses it."""
    target = context.target
    if not has_only_other_gpus(target):
        return None
    if required := required_backend(target):
        return required
    installed = context.installed.torch.backend if context.installed else None
    return installed if installed and installed.devices(target) else None


def describe_gpus(devices: Sequence[Device]) -> str:
    """Name GPUs with their number and memory, as in "2 x RTX 4090 (sm_89), 24 GB"."""
    text = device_names(devices)
    if len(devices) > 1 and len({device.name for device in devices}) == 1:
        text = f"{len(devices)} x {text}"
    sizes = (round(device.memory_mib / _MIB_IN_A_GIB) for device in devices if device.memory_mib)
    shown = listed(str(size) for size in sizes if size)
    return f"{text}, {shown} GB" if shown else text


def hiding_variable(target: Target) -> str | None:
    """Return the variable that hides every GPU which torch would otherwise be meant to use."""
    if target.gpus_hidden:
        return CUDA.hiding_variable
    if required_backend(target):
        return None
    env = target.machine.env
    for name in env:
        without = {other: value for other, value in env.items() if other != name}
        if target.other_gpus and required_backend(target._replace(machine=target.machine._replace(env=without))):
            return name
    return None


# NVIDIA


def _nvidia_gpu_row(target: Target) -> Note:
    if devices := gpu_devices(target):
        return Note("GPU", "ok", describe_gpus(devices))
    if target.gpus_hidden:
        return Note("GPU", "-", f"{gpus_with_capability(target.machine.gpus or ())}, hidden by {CUDA.hiding_variable}")
    if gpus_are_unknown(target):
        return Note("GPU", "unknown", "could not be listed")
    return Note("GPU", "-", "no NVIDIA GPU")


def _nvidia_driver_row(target: Target) -> Note:
    driver = target.driver
    if driver.state == "ok":
        text = driver.version or "present"
        if driver.cuda:
            text += f", for CUDA up to {dotted(driver.cuda)}"
        if target.machine.wsl:
            text += " (from Windows)"
        return Note("Driver", "ok", text)
    if driver.state != "none":
        return Note("Driver", "problem" if driver.state == "broken" else "unknown", driver.detail or driver.state)
    if required_backend(target):
        return Note("Driver", "problem", "none")
    return Note("Driver", "-", "none" if may_require_backend(target) else "not needed")


def _jetson_rows(target: Target, matrix: Matrix) -> Iterator[Note]:
    from torchready.backends.jetson import jetpacks_of

    jetpacks = jetpacks_of(target, matrix)
    cuda = {jetpack.cuda for jetpack in jetpacks if jetpack.is_listed}
    with_cuda = f", with CUDA {dotted(min(cuda))}" if len(cuda) == 1 else ""
    if target.machine.jetpack:
        yield Note("JetPack", "ok", f"{target.machine.jetpack}{with_cuda}")
    elif len(cuda) == 1:
        yield Note("JetPack", "ok", f"{jetpacks[-1].version[0]}{with_cuda}, inferred from the board and its driver")
    else:
        yield Note("JetPack", "unknown", "not known, although it decides which builds run")
    if target.driver.state in ("none", "broken"):
        yield _nvidia_driver_row(target)


# Apple


def _mac_gpu_row(target: Target) -> Note:
    if devices := MPS.devices(target.native()):
        return Note("GPU", "-" if target.under_rosetta else "ok", f"{device_names(devices)} ({MPS.title})")
    return Note("GPU", "-", "an Intel Mac, on which torch uses the CPU")


def _macos_row(target: Target) -> Note:
    if target.machine.os_version:
        return Note("macOS", "ok", target.machine.os_version)
    return Note("macOS", "unknown" if MPS.devices(target) else "-", "its version is not known")


# AMD and Intel


def _other_vendor_rows(backend: Backend, context: CheckContext) -> Iterator[Note]:
    target = context.target
    devices = backend.devices(target) or ()
    text = describe_gpus(devices)
    # Graphics that no build supports need no closer name.
    is_unsupported = all(gpu.wants_gpu_build is False for gpu in target.other_gpus)
    is_known = is_unsupported or all(device.architecture for device in devices)
    if not is_known:
        text += f", whose {backend.architecture_term} is not known"
    if beside := [device for device in map(other_device, target.other_gpus) if device not in devices]:
        text += f"; also {device_names(beside)}"
    yield Note("GPU", "ok" if is_known else "unknown", text)
    yield _other_driver_row(backend, target)
    yield from _access_rows(target)
    if settings := [f"{name}={value}" for name, value in target.machine.env.items() if name.startswith(_OF_DEVICES)]:
        yield Note("Variables", "note", ", ".join(settings))


def _other_driver_row(backend: Backend, target: Target) -> Note:
    driver = backend.driver(target)
    if driver.state == "ok":
        modules = (gpu.driver for gpu in target.other_gpus if gpu.driver and _backend_of(gpu) is backend)
        return Note("Driver", "ok", driver.version or listed(name for name in modules if name != "none") or "present")
    if driver.state != "unknown":
        return Note("Driver", "problem", driver.detail or driver.state)
    under_wsl = " under WSL" if target.machine.wsl else ""
    return Note("Driver", "unknown", f"{backend.vendor}'s driver is not known{under_wsl}")


def _backend_of(gpu: OtherGpu) -> Backend | None:
    return next((backend for backend in BACKENDS if (backend.vendor or "").lower() == gpu.vendor), None)


def _access_rows(target: Target) -> Iterator[Note]:
    """Yield a note, which the finding turns into a problem where torch needs those files."""
    if denied := listed(target.machine.denied_devices):
        yield Note("Access", "note", f"your user has no permission to open {denied}")
    elif missing := listed(target.machine.missing_devices):
        yield Note("Access", "note", f"there is no {missing}")


def _unused_gpu_row(target: Target) -> Note:
    names = device_names(map(other_device, target.other_gpus))
    if variable := hiding_variable(target):
        return Note("GPU", "-", f"{names}, hidden by {variable}")
    if target.machine.wsl and unjudged_backends(target):
        return Note("GPU", "unknown", f"{names}; whether torch can use it under WSL is not known")
    if unjudged_backends(target):
        return Note("GPU", "unknown", f"{names}; whether torch can use it is not known")
    if any(gpu.integrated is False for gpu in target.other_gpus):
        return Note("GPU", "-", f"{names}; no build of torch supports it, so torch uses the CPU")
    return Note("GPU", "-", f"{names}; torch should use the CPU with such graphics")
