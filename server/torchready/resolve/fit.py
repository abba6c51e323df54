"""The two tests that a CUDA build must pass: kernels for each GPU, and a driver new enough."""

from functools import lru_cache
from typing import Literal, NamedTuple

from torchready.backends.target import Target
from torchready.matrix.hardware import Kernels
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.machine import Driver, Gpu, Machine, System
from torchready.model.numbers import Numbers, numbers, parse_numbers
from torchready.model.variant import cuda_version

Support = Literal["native", "compiled-by-driver", "none"]

_FIRST_CUDA_WITH_ONE_FLOOR = 11


class DriverGap(NamedTuple):
    needed: str
    certain: bool


def gpu_support(kernels: Kernels | None, variant: str | None, gpu: Gpu, matrix: Matrix) -> Support | None:
    """None when the build's kernels or the GPU's capability are unknown."""
    capability = gpu.capability
    if kernels is None or capability is None:
        return None
    known = matrix.gpus.capability(capability)
    shares_from = known.shares_kernels_from_cuda if known else None
    own_code_only = known and known.jetson and not (shares_from and (cuda_version(variant) or ()) >= shares_from)
    for code in kernels.sass:
        if code == capability or (not own_code_only and code[0] == capability[0] and code <= capability):
            return "native"
    if kernels.ptx is None or kernels.ptx > capability:
        return "none"
    too_far_apart = kernels.ptx <= matrix.gpus.old_ptx_up_to and capability >= matrix.gpus.old_ptx_fails_from
    return "none" if too_far_apart else "compiled-by-driver"


def driver_gap(variant: str | None, target: Target, matrix: Matrix) -> DriverGap | None:
    """None when the driver is new enough, or when that cannot be told."""
    cuda, driver = cuda_version(variant), target.driver
    if cuda is None or driver.state != "ok" or target.jetson or target.gpus == ():
        return None
    floor = matrix.driver_floor(cuda, target.driver_system)
    if floor is None:
        return None
    present = parse_numbers(driver.version or "")
    if present is None:
        return DriverGap(floor.version, True) if driver.cuda and driver.cuda[0] < cuda[0] else None
    # A branch alone, as in --driver 525, stands for its newest driver.
    if present >= numbers(floor.version)[: len(present)] or _reports_enough(cuda, target, matrix):
        return None
    return DriverGap(floor.version, not (floor.doubtful_from and present >= numbers(floor.doubtful_from)))


def _reports_enough(cuda: Numbers, target: Target, matrix: Matrix) -> bool:
    """A forward-compatibility package lets an old driver report a newer CUDA. That is for Linux, and no GeForce."""
    reported = target.driver.cuda
    if reported is None or target.driver_system != "linux" or has_geforce(target, matrix):
        return False
    return reported >= cuda or reported[0] == cuda[0] >= _FIRST_CUDA_WITH_ONE_FLOOR


def has_geforce(target: Target, matrix: Matrix) -> bool:
    return any(matrix.drivers.is_geforce(gpu.name) for gpu in target.gpus or ())


def image_gap(cuda: Numbers, target: Target, matrix: Matrix) -> DriverGap | None:
    """For an image that demands `cuda` of the driver. None when its container starts, or when that cannot be told."""
    driver, needed = target.driver, matrix.drivers.first_branch_for(cuda)
    if needed is None or driver.state != "ok" or target.jetson or not target.gpus:
        return None
    present, geforce = parse_numbers(driver.version or ""), has_geforce(target, matrix)
    if present is None:
        return DriverGap(str(needed), True) if geforce and driver.cuda and driver.cuda < cuda else None
    if present[0] >= needed or (driver.cuda and driver.cuda >= cuda and not geforce):
        return None
    older = matrix.drivers.older_branches(cuda)
    if older and present[0] in older.branches and (older.geforce_too or not geforce):
        return None
    # NVIDIA rebuilds its images with other lists of branches, so for the GPUs that these cover nothing is certain.
    return DriverGap(str(needed), geforce) if geforce or older else None


def with_forward_compatibility(target: Target, cuda: Numbers, matrix: Matrix) -> Target:
    """The machine as it is seen from inside one of NVIDIA's images for `cuda`, which brings the newer libraries."""
    present, older = parse_numbers(target.driver.version or ""), matrix.drivers.older_branches(cuda)
    if present is None or (older and present[0] not in older.branches) or (target.driver.cuda or ()) >= cuda:
        return target
    if not all(matrix.drivers.is_for_data_centres(gpu.name) for gpu in target.gpus or ()):
        return target
    return target.with_driver(target.driver._replace(cuda=cuda))


def wheel_runs(release: str, variant: str, target: Target, matrix: Matrix) -> bool:
    """Whether a CUDA wheel is known to pass both tests, as far as the machine is known."""
    return _wheel_runs(release, variant, _Hardware.of(target), matrix)


class _Hardware(NamedTuple):
    """The parts of a target that decide whether a wheel runs, as a key for the cache."""

    os: System
    arch: str
    gpus: tuple[Gpu, ...] | None
    driver: Driver
    wsl: bool

    @classmethod
    def of(cls, target: Target) -> "_Hardware":
        return cls(target.os, target.arch, target.gpus, target.driver, target.machine.wsl)


@lru_cache(maxsize=2048)
def _wheel_runs(release: str, variant: str, hardware: _Hardware, matrix: Matrix) -> bool:
    target = Target(Machine(hardware.os, driver=hardware.driver, wsl=hardware.wsl), hardware.arch, None, hardware.gpus)
    if matrix.driver_floor(cuda_version(variant) or (0,), target.driver_system) is None:
        return False
    kernels = matrix.kernels(version(release), variant, target.platform, "wheel")
    judged = [gpu for gpu in target.gpus or () if gpu.capability]
    native = all(gpu_support(kernels, variant, gpu, matrix) == "native" for gpu in judged)
    # The floors are not Jetson's, so they fail no build there. They still say which CUDA is safe to suggest.
    return native and driver_gap(variant, target, matrix) is None
