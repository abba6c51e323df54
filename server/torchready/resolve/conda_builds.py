"""Finds the build of torch on a conda channel that runs on a machine's GPUs."""

from collections.abc import Iterator
from typing import NamedTuple

from torchready.backends.base import TorchBuild
from torchready.backends.registry import backend_of, runtime_version
from torchready.backends.target import Target
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM
from torchready.matrix.hardware import Kernels
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.numbers import dotted, numbers
from torchready.resolve.anchor import by_distance

CONDA_FORGE = "conda-forge"
PYTORCH_CHANNEL = "pytorch"
# Anaconda's own builds are not listed, and PyTorch's channel is made to be used on top of Anaconda's.
_USE_PYTORCH_CHANNEL = (PYTORCH_CHANNEL, "defaults")


class CondaBuild(NamedTuple):
    """A build of torch for a GPU, on a conda channel."""

    channel: str
    release: str
    variant: str
    kernels: Kernels


def fitting_conda_build(channel: str, near: str, specifier: str, target: Target, matrix: Matrix) -> CondaBuild | None:
    """Return the build within `specifier` that is nearest to the release `near`, for a prefix that uses a channel."""
    if channel == CONDA_FORGE:
        builds = list(_on_conda_forge(near, target, matrix))
    elif channel in _USE_PYTORCH_CHANNEL and has_release(PYTORCH_CHANNEL, f"=={near}", matrix):
        builds = list(_on_pytorch_channel(target, matrix))
    else:
        return None
    usable = [build for build in builds if satisfies(build.release, specifier) and _runs(build, target, matrix)]
    if not usable:
        return None
    releases = sorted({build.release for build in usable}, key=version, reverse=True)
    nearest = by_distance(version(near), releases)[0]
    of_release = [build for build in usable if build.release == nearest]
    return max(of_release, key=lambda build: runtime_version(build.variant))


def has_release(channel: str | None, specifier: str, matrix: Matrix) -> bool:
    """Tell whether a channel may have a torch within a specifier. Only PyTorch's own is known to have ended."""
    if channel != PYTORCH_CHANNEL:
        return True
    return any(satisfies(release, specifier) for release in _pytorch_channel_releases(matrix))


def _pytorch_channel_releases(matrix: Matrix) -> list[str]:
    last = version(matrix.data("conda")["pytorch_channel"]["last_torch"])
    releases = matrix.builds("torch", EVERY_RELEASE_PLATFORM).releases
    return [release for release in releases if version(release) <= last]


def _on_pytorch_channel(target: Target, matrix: Matrix) -> Iterator[CondaBuild]:
    """Yield the channel's builds. It has the wheels' variants and Pythons, and its kernels are listed for Linux."""
    if target.arch != "x86_64":
        return
    wheels = matrix.builds("torch", target.platform)
    for release in _pytorch_channel_releases(matrix):
        for variant in {wheel.variant for wheel in wheels.of(release) if target.python_takes(wheel)}:
            if kernels := matrix.kernels(version(release), variant, EVERY_RELEASE_PLATFORM, "conda"):
                yield CondaBuild(PYTORCH_CHANNEL, release, variant, kernels)


def _on_conda_forge(installed: str, target: Target, matrix: Matrix) -> Iterator[CondaBuild]:
    rows = matrix.data("conda").get("conda_forge_builds", ())
    newest: CondaBuild | None = None
    for row in rows:
        if target.platform not in row["platforms"].split():
            continue
        sass = tuple(map(numbers, row["sass"].split()))
        kernels = Kernels(sass=sass, ptx=(), ptx_known=False, evidence=row["evidence"], source=row["source"])
        builds = [CondaBuild(CONDA_FORGE, release, row["variant"], kernels) for release in row["torch"].split()]
        newest = max(filter(None, [newest, *builds]), key=_age)
        if target.python is None or dotted(target.python.version[:2]) in row["pythons"].split():
            yield from builds
    if newest and version(installed) > version(newest.release):
        yield newest._replace(release=installed)


def _age(build: CondaBuild) -> tuple[object, ...]:
    return version(build.release), runtime_version(build.variant)


def _runs(build: CondaBuild, target: Target, matrix: Matrix) -> bool:
    torch = TorchBuild(version(build.release), build.variant, build.kernels)
    compatibility = backend_of(build.variant).judge(torch, target, matrix)
    if compatibility.driver_gap or target.jetson:
        return False
    return not compatibility.devices("none") and not compatibility.devices("compiled-by-driver")
