"""A machine with the GPU that a person has named, after `--gpu` or in a machine file."""

import re

from torchready.matrix.matrix import Matrix
from torchready.matrix.typed_gpus import gpus_meant_by, nearest_gpu_names
from torchready.model.errors import UserError
from torchready.model.machine import Driver, Gpu, Machine, OtherGpu, canonical_arch, vendor_named_in

_ABOUT_THE_OLD_GPUS = ("_VISIBLE_DEVICES", "HSA_OVERRIDE_", "ONEAPI_DEVICE_SELECTOR", "ZE_AFFINITY_MASK")
_NVIDIA_WORDS = r"(?i)nvidia|geforce|quadro|tesla|grid|[rg]tx"


def with_gpu(machine: Machine, typed: str, matrix: Matrix) -> Machine:
    """Return the machine with one GPU in place of its own, or the nearest kind of machine that takes that GPU."""
    if vendor_named_in(typed.strip()) == "apple":
        os_version = machine.os_version if machine.os == "macos" else None
        return Machine("macos", "arm64", machine.python, Driver("none"), gpus=(), os_version=os_version)
    gpu = _one_gpu(typed, matrix)
    generation = matrix.gpus.capability(gpu.capability) if isinstance(gpu, Gpu) else None
    if isinstance(gpu, Gpu) and generation and generation.jetson:
        return Machine("linux", "aarch64", machine.python, gpus=(gpu,), jetson=True, jetpack=machine.jetpack)

    is_jetson = machine.jetson or machine.jetpack is not None
    system = "linux" if machine.os == "macos" else machine.os
    arch = canonical_arch("arm64" if matrix.gpus.is_on_arm(gpu.name) else "x86_64", system)
    needs_that_arch = isinstance(gpu, OtherGpu) or arch != "x86_64"
    if machine.os == "macos" or is_jetson or (needs_that_arch and machine.arch != arch):
        # This machine takes no such card, so the question must be about another.
        machine = Machine(system, arch, machine.python)
    variables = {name: value for name, value in machine.env.items() if not _is_about_the_old_gpus(name)}
    machine = machine._replace(env=variables, denied_devices=(), missing_devices=(), missing_libraries=())
    if isinstance(gpu, Gpu):
        return machine._replace(gpus=(gpu,), other_gpus=(), driver=Driver("unknown"))
    return machine._replace(gpus=(), other_gpus=(gpu,), driver=Driver("none"))


def with_full_names(machine: Machine, path: str, matrix: Matrix) -> Machine:
    """Replace the short names among a file's GPUs, such as "4090" and "7900xtx". One that is not known stays."""
    nvidia, others = list[Gpu](), [_with_full_name(gpu, matrix) for gpu in machine.other_gpus]
    for gpu in machine.gpus or ():
        meant = [] if gpu.capability else gpus_meant_by(gpu.name, matrix)
        if len(meant) != 1:
            _refuse_another_vendors(gpu, machine, path, matrix)
            nvidia.append(gpu)
        elif isinstance(meant[0], Gpu):
            nvidia.append(gpu._replace(name=meant[0].name))
        else:
            others.append(meant[0]._replace(memory_mib=gpu.memory_mib))
    return machine._replace(gpus=None if machine.gpus is None else tuple(nvidia), other_gpus=tuple(others))


def _refuse_another_vendors(gpu: Gpu, machine: Machine, path: str, matrix: Matrix) -> None:
    """Refuse a name such as "7900xtz", which would count as an NVIDIA card that lacks its driver."""
    if gpu.capability or gpu.uuid or machine.driver.state != "none" or re.search(_NVIDIA_WORDS, gpu.name):
        return
    nearest = nearest_gpu_names(gpu.name, matrix)
    if nearest and all(map(vendor_named_in, nearest)):
        hint = f"did you mean {_either(nearest)}? If not, give its architecture"
        raise UserError(f"{path}: {gpu.name!r} is not a known GPU; {hint}")


def _with_full_name(gpu: OtherGpu, matrix: Matrix) -> OtherGpu:
    if not gpu.name or matrix.other_gpus.identify(gpu).architecture:
        return gpu
    meant = gpus_meant_by(gpu.name, matrix)
    return gpu._replace(name=meant[0].name) if len(meant) == 1 else gpu


def _one_gpu(typed: str, matrix: Matrix) -> Gpu | OtherGpu:
    meant = gpus_meant_by(typed, matrix)
    if len(meant) == 1:
        return meant[0]
    if meant:
        raise UserError(f"the GPU {typed!r} could be {_either([gpu.name for gpu in meant])}; give the whole name")
    nearest = nearest_gpu_names(typed, matrix)
    hint = f"did you mean {_either(nearest)}? If not, describe" if nearest else "describe"
    raise UserError(f"{typed!r} is not a known GPU; {hint} it in a machine file instead")


def _either(names: list[str]) -> str:
    return " or ".join(f'"{name}"' for name in names)


def _is_about_the_old_gpus(variable: str) -> bool:
    return any(part in variable for part in _ABOUT_THE_OLD_GPUS)
