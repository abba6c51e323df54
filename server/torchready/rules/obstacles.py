"""What to say when no build fits: what is in the way, and what would fit without it."""

from torchready.backends.cpu import CPU
from torchready.backends.mps import ARM_PYTHON
from torchready.backends.registry import backend_of, gpu_devices, judge_of, required_backend
from torchready.backends.target import Target
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM, Build
from torchready.matrix.matrix import Matrix
from torchready.resolve.obstacle import Obstacle
from torchready.resolve.solution import SolveRequest
from torchready.rules.messages import device_names, driver_update, from_vendor, listed, name_with_extras


def describe_obstacle(obstacle: Obstacle, request: SolveRequest, target: Target, matrix: Matrix) -> str:
    """Say what keeps every build from fitting, and what would fit without it."""
    kinds, solution = obstacle.kinds, obstacle.solution
    if target.under_rosetta:
        return ARM_PYTHON
    if solution is None and (reason := judge_of(request.backend or CPU, target).why_no_build(target, matrix)):
        return reason
    if kinds == ("gpu",):
        companions = " together with the project's other torch packages" if len(request.requirements) > 1 else ""
        return (
            f"No published build of torch supports your {device_names(gpu_devices(target))}{companions}. Run"
            " `torchready doctor --build` for the steps to build torch from source."
        )
    if solution is None:
        kind = f"{request.backend.title} build" if request.backend and request.backend.vendor else "build"
        return (
            f"No {kind} of these packages is published for {target.platform_name}. Run `torchready doctor --build`"
            " for the steps to build them from source."
        )
    torch = solution.torch
    name = name_with_extras(torch, obstacle.target, matrix, on_pypi=solution.on_pypi) + from_vendor(torch, matrix)
    if kinds == ("unbuilt",):
        return _describe_unbuilt(
            [package for package in request.requirements if package != "torch"], torch, name, matrix
        )
    if kinds == ("companion",):
        return (
            f"No version of {obstacle.companion} works with a torch that fits this machine. Remove it, and use {name}."
        )
    if kinds == ("libc",) and target.os == "macos":
        return f"No build fits this macOS. Update macOS, then use {name}."
    if kinds == ("libc",):
        return f"No build fits this system's C library. Use {name} on a system or an image with a newer glibc."
    if kinds == ("one-gpu",):
        kept, variable = obstacle.target.gpu_names, backend_of(torch.variant).hiding_variable
        return f"No single build supports all of these GPUs. Select only the {kept} with {variable}, and use {name}."

    steps = {}
    if "python" in kinds:
        steps["this Python"] = f"use 64-bit Python {obstacle.target.python}"
    if "driver" in kinds:
        steps["this driver"] = driver_update(torch.variant, target, matrix)
    advice = f"No build works with {listed(steps)}. First {' and '.join(steps.values())}, then use {name}."
    if "python" in kinds and _has_gpu_builds_for_python(target, matrix):
        return f"{advice} To keep this Python, you must build torch yourself: see `torchready doctor --build`."
    return advice


def _describe_unbuilt(companions: list[str], torch: Build, name: str, matrix: Matrix) -> str:
    """Say how to get a torch for which no companion is published, and which release of each to build."""
    file = matrix.indexes.file_address_of(torch)
    take = f"Run `pip install {file}`" if file else f"Install {name}"
    to_build = listed(_release_to_build(companion, torch, matrix) for companion in companions)
    return (
        f"No torch that fits is published together with {listed(companions)}. {take}, and then build {to_build} from"
        " source against it."
    )


def _release_to_build(companion: str, torch: Build, matrix: Matrix) -> str:
    """Return "torchvision 0.16.0" for NVIDIA's torch 2.1.0a0, or the name alone if no release is made for it."""
    for release in matrix.builds(companion, EVERY_RELEASE_PLATFORM).releases:
        known = matrix.release(companion, release, EVERY_RELEASE_PLATFORM)
        if known.built_against.pins_torch and known.works_with(torch.version.base_version):
            return f"{companion} {release}"
    return companion


def _has_gpu_builds_for_python(target: Target, matrix: Matrix) -> bool:
    """Tell whether torch's source supports this Python, so that only the published builds pass over the GPU."""
    backend = required_backend(target)
    if backend is None:
        return False
    # A vendor's own build, as AMD's for Windows, does not show that PyTorch's steps would make one.
    builds = (build for build in matrix.builds("torch", target.platform).all() if not build.is_vendors)
    return any(backend_of(build.variant) is backend and target.python_takes(build) for build in builds)
