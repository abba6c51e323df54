"""A machine as `detect_machine` returns it and `machine --format json` prints it."""

from typing import Literal, NamedTuple

from torchready.backends.base import other_device
from torchready.backends.cuda import device_of
from torchready.backends.target import Target, target_of
from torchready.formats.machine_file import format_machine
from torchready.matrix.matrix import Matrix
from torchready.model.encoding import legible
from torchready.model.machine import DriverState, Machine, System
from torchready.model.numbers import dotted
from torchready.report.results import SCHEMA, JsonObject, as_object


class DetectedGpu(NamedTuple):
    """A GPU of any vendor. What is not known is None."""

    vendor: Literal["nvidia", "amd", "intel", "apple"]
    name: str | None
    architecture: str | None
    """The name under which builds list its kernels, such as "sm_89" or "gfx1100"."""
    memory_mib: int | None
    integrated: bool
    """Whether it is taken to be part of the processor."""


class DetectedDriver(NamedTuple):
    """NVIDIA's driver."""

    state: DriverState
    version: str | None
    cuda: str | None
    """The newest CUDA that it says it runs, such as "12.8"."""
    detail: str | None
    """What was seen, where it is broken or unknown."""


class DetectedMachine(NamedTuple):
    """A computer's system, GPUs and tools. What is not known is None."""

    os: System
    os_version: str | None
    arch: str | None
    wsl: bool
    container: bool
    jetpack: str | None
    gpus: tuple[DetectedGpu, ...] | None
    """Every GPU, also one that CUDA_VISIBLE_DEVICES hides. None if they could not be listed."""
    driver: DetectedDriver
    python: str | None
    """The version that the project in the current folder has, or would get."""
    toolkit: str | None
    """The version of the CUDA toolkit that torch would compile with, or "none"."""
    machine_file: str
    """All this and more, as the text of a machine file."""
    reported_torch: str | None = None
    """Only from `machine --from`: the torch that the pasted report names."""

    def to_json(self) -> JsonObject:
        """Return what `torchready machine --format json` prints, as a new dict."""
        return {"schema": SCHEMA, "kind": "machine", **as_object(self)}


def described_machine(machine: Machine, matrix: Matrix) -> DetectedMachine:
    driver, python = machine.driver, machine.python
    # Without the variables, no GPU is hidden.
    gpus = _gpus(target_of(machine._replace(env={}), matrix, python))
    return DetectedMachine(
        os=machine.os,
        os_version=machine.os_version,
        arch=machine.arch,
        wsl=machine.wsl,
        container=machine.container,
        jetpack=machine.jetpack,
        gpus=gpus,
        driver=DetectedDriver(
            driver.state, driver.version, dotted(driver.cuda) if driver.cuda else None, legible(driver.detail) or None
        ),
        python=dotted(python.version) + ("t" if python.free_threaded else "") if python else None,
        toolkit=machine.toolkit,
        machine_file=format_machine(machine),
    )


def _gpus(target: Target) -> tuple[DetectedGpu, ...] | None:
    if target.os == "macos":
        has_one = target.arch == "arm64" or target.under_rosetta
        return (DetectedGpu("apple", None, None, None, integrated=True),) if has_one else ()
    gpus = [
        DetectedGpu("nvidia", legible(gpu.name), device_of(gpu).architecture, gpu.memory_mib, target.jetson)
        for gpu in target.gpus or ()
    ]
    gpus += [
        DetectedGpu(
            gpu.vendor, legible(gpu.name) or None, gpu.architecture, gpu.memory_mib, other_device(gpu).integrated
        )
        for gpu in target.other_gpus
    ]
    return tuple(gpus) if gpus or target.gpus is not None else None
