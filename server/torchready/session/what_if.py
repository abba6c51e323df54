"""A machine with the system, GPU, driver or Python that a person has typed in place of its own."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.model.machine import Driver, Machine, Python, System, canonical_arch
from torchready.model.numbers import dotted, numbers, parse_numbers
from torchready.session.typed_gpus import with_gpu

_SYSTEMS: Mapping[str, System] = {
    **dict.fromkeys(("windows", "win", "win32", "win64", "windows10", "windows11", "win10", "win11"), "windows"),
    **dict.fromkeys(("macos", "mac", "macosx", "osx", "darwin"), "macos"),
    **dict.fromkeys(("linux", "ubuntu", "debian", "fedora", "wsl", "wsl2"), "linux"),
}
_TYPED_SYSTEM = re.compile(r"(?P<name>mac ?os(?: ?x)?|[a-z]+(?: ?[0-9]+)?)(?:[-_/ ](?P<arch>.+))?")
_ARCH_WORDS = {"intel": "x86_64", "64": "x86_64", "arm": "arm64"}
_TYPED_PYTHON = re.compile(r"(?i)(?:python ?|py|cp)?3\.?(?P<rest>[0-9]{1,2}(?:\.[0-9]{1,3})?)(?P<free_threaded>t?)")
_LOWEST_DRIVER = 100
"""Below it are what people take for the driver's version: CUDA's 12.4, or Device Manager's 32.0.15.8115."""


class _TypedSystem(NamedTuple):
    os: System
    arch: str | None
    wsl: bool


def with_hardware(machine: Machine, system: str | None, gpu: str | None, matrix: Matrix) -> Machine:
    """Return the machine on another system, with another GPU, or both. Raises UserError where they cannot meet."""
    if not system:
        return with_gpu(machine, gpu, matrix) if gpu else machine
    typed = _typed_system(system)
    moved = _on_system(machine, typed)
    if not gpu:
        return moved
    holding = with_gpu(moved, gpu, matrix)
    if holding.os == typed.os == "macos":
        return holding._replace(rosetta=typed.arch == "x86_64")
    if (holding.os, holding.wsl) == (typed.os, typed.wsl) and typed.arch in (None, holding.arch):
        return holding
    needed = {"x86_64": "linux or windows", "aarch64": "linux-aarch64"}.get(holding.arch or "", holding.os)
    raise UserError(f"the system {system!r} cannot have the GPU {gpu!r}; give {needed} as the system, or none")


def with_driver(machine: Machine, version: str, *, has_typed_system: bool) -> Machine:
    parts = parse_numbers(version)
    if parts is None or len(dotted(parts)) > len(version) or version.strip("0123456789."):
        raise UserError(f"the driver {version!r} is not a version such as 575 or 575.57.08")
    if parts[0] < _LOWEST_DRIVER:
        raise UserError(
            f"{version!r} is not a version of NVIDIA's driver, such as 575.57.08;"
            ' give what nvidia-smi shows as "Driver Version", not its "CUDA Version" or the number in Device Manager'
        )
    if has_typed_system and machine.os == "macos":
        raise UserError("the driver is NVIDIA's, which macOS does not have; leave it out")
    if has_typed_system and not machine.gpus and not machine.other_gpus:
        # The driver shows that there is an NVIDIA GPU, though not which.
        machine = machine._replace(gpus=None)
    return machine._replace(driver=Driver("ok", version))


def mark_outdated_driver(machine: Machine, matrix: Matrix) -> Machine:
    """Mark a driver that is older than the GPU as broken, which is how detection would find it."""
    branch = numbers(machine.driver.version or "0")[0]
    for gpu in machine.gpus or ():
        generation = matrix.gpus.capability(gpu.capability or matrix.gpus.capability_of(gpu.name))
        first = matrix.drivers.first_branch_for(generation.first_cuda) if generation else None
        if first and branch < first and not machine.jetson:
            detail = f"driver {branch} is too old for the {gpu.name}, which needs {first} or newer"
            # The build that is advised meanwhile may need more than the GPU does.
            remedy = "Install the newest driver."
            return machine._replace(driver=machine.driver._replace(state="broken", detail=detail, remedy=remedy))
    return machine


def typed_python(text: str) -> Python:
    match = _TYPED_PYTHON.fullmatch(text.strip())
    if match is None:
        hint = "; an interpreter's path is given as the environment (env)" if re.search(r"[/\\]", text) else ""
        raise UserError(f"the Python {text!r} is not a version such as 3.12, 3.12.4 or 3.13t{hint}")
    return Python((3, *numbers(match["rest"])), free_threaded=bool(match["free_threaded"]))


def _typed_system(text: str) -> _TypedSystem:
    match = _TYPED_SYSTEM.fullmatch(text.strip().lower())
    name = match["name"].replace(" ", "") if match else ""
    system, typed_arch = _SYSTEMS.get(name), match["arch"] if match else None
    arch = canonical_arch(_ARCH_WORDS.get(typed_arch, typed_arch), system) if system and typed_arch else None
    if system is None or (typed_arch and arch not in ("x86_64", "aarch64", "arm64")):
        raise UserError(
            f"{text!r} is not a known system; give windows, linux, wsl or macos,"
            " with its processor if that matters, as in linux-aarch64 or macos-x86_64"
        )
    return _TypedSystem(system, arch, name.startswith("wsl"))


def _on_system(machine: Machine, typed: _TypedSystem) -> Machine:
    """Return the machine itself if it has that system. Otherwise only what is true of its cards is carried over."""
    if (machine.os, machine.wsl) == (typed.os, typed.wsl) and typed.arch in (None, machine.arch):
        return machine
    if typed.os == "macos":
        return Machine("macos", typed.arch or "arm64", machine.python, Driver("none"), gpus=())
    bare = Machine(typed.os, typed.arch or "x86_64", machine.python, wsl=typed.wsl)
    if machine.os == "macos" or machine.jetson or machine.jetpack or (machine.arch or "x86_64") != bare.arch:
        return bare
    other_gpus = tuple(gpu._replace(driver=None) for gpu in machine.other_gpus)
    with_cards = bare._replace(gpus=machine.gpus, other_gpus=other_gpus)
    if machine.gpus == ():
        return with_cards._replace(driver=Driver("none"))
    # WSL uses the driver of the Windows that it runs on.
    shares_driver = all(one.os == "windows" or one.wsl for one in (machine, bare))
    return with_cards._replace(driver=machine.driver) if shares_driver else with_cards
