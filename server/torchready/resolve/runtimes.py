"""Whether a package with a CUDA of its own, such as ctranslate2 or vllm, runs beside a build of torch."""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from torchready.backends.base import DriverGap
from torchready.backends.cuda import CUDA
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI
from torchready.matrix.libraries import LibraryTable
from torchready.matrix.matrix import Matrix
from torchready.matrix.runtimes import (
    Runtime,
    RuntimeBuild,
    TorchLibraries,
    build_for_exact_cuda,
    builds_like,
    runtime_of,
    torch_libraries,
)
from torchready.matrix.values import satisfies
from torchready.model.numbers import Numbers
from torchready.model.variant import cuda_variant

RuntimeFit = Literal["fits", "needs-library", "clashes"]
"""With "needs-library", one added wheel is the cure. With "clashes", the package or torch must change."""


class Misfit(NamedTuple):
    """Why a runtime will not work. Only the first of these kinds that applies is given."""

    kind: Literal["system", "driver", "overwrites", "pins", "missing"]
    wheels: tuple[str, ...] = ()
    """Its wheels that overwrite torch's, or of which torch pins another version."""
    lacks_cuda: bool = False
    lacks_cudnn: bool = False


class RuntimeCure(NamedTuple):
    """Another build of a runtime, wheels with the libraries that it lacks, or both."""

    build: RuntimeBuild | None = None
    wheels: tuple[str, ...] = ()
    runtime: Runtime | None = None
    """What that build needs."""


class RuntimeJudge(NamedTuple):
    """Judges runtimes beside one torch on one machine."""

    torch: TorchLibraries | None
    """None if torch is not built for CUDA. A runtime is then compared only with the machine."""
    target: Target
    matrix: Matrix
    other_cuda: Collection[int] = ()
    """The major versions of CUDA that something else supplies, such as a toolkit."""
    other_cudnn: Collection[int] = ()

    def misfit(self, runtime: Runtime, extras: Collection[str] = ()) -> Misfit | None:
        if not runtime.runs_on(self.target.platform):
            # Only an extra shows that GPU code was asked for.
            return Misfit("system") if runtime.extras else None
        if self.driver_gap(runtime):
            return Misfit("driver")
        if self.torch is None:
            return None
        return _clash_of_wheels(runtime, extras, self.torch, self.matrix) or self._lack(runtime, extras, self.torch)

    def driver_gap(self, runtime: Runtime) -> DriverGap | None:
        return CUDA.driver_gap(runtime.variant, self.target, self.matrix)

    def cures(self, runtime: Runtime, misfit: Misfit, extras: Collection[str] = ()) -> Iterator[RuntimeCure]:
        """Yield what makes a runtime work beside this torch, the cheapest first. Another build costs no download."""
        # Each release of a package that links to torch is for its own torch, which is the solver's to choose.
        others = [] if runtime.finds == "torch" else builds_like(runtime, self.matrix)
        others = [other for other in others if other != runtime and other.runs_on(self.target.platform)]
        if misfit.lacks_cuda and not misfit.lacks_cudnn:
            others = [other for other in others if other.cuda != runtime.cuda]
        for other in others:
            if self.misfit(other, extras) is None:
                yield RuntimeCure(other.build, runtime=other)
        if wheels := self.wheels_that_cure(runtime, extras):
            yield RuntimeCure(wheels=wheels)
        for other in others:
            if wheels := self.wheels_that_cure(other, extras):
                yield RuntimeCure(other.build, wheels, other)

    def wheels_that_cure(self, runtime: Runtime, extras: Collection[str] = ()) -> tuple[str, ...]:
        """Return the wheels that are safe beside torch and hold all that a runtime lacks, if torch would load them."""
        misfit = self.misfit(runtime, extras)
        if self.torch is None or misfit != Misfit("missing", lacks_cuda=True) or self.target.os != "linux":
            return ()
        release, cuda = self.torch.release, self.torch.cuda
        wheels = [self.matrix.packages.preloaded_wheel(file, release, cuda) for file in runtime.files.split()]
        return tuple(filter(None, wheels)) if all(wheels) else ()

    def _lack(self, runtime: Runtime, extras: Collection[str], torch: TorchLibraries) -> Misfit | None:
        if runtime.finds in ("wheels", "itself"):
            return None
        brings_cuda = any(extra in extras for extra in runtime.library_extras.split())
        lacks_cuda = runtime.cuda not in (torch.cuda[0], *self.other_cuda) and not brings_cuda
        lacks_cudnn = (
            None not in (runtime.cudnn, torch.cudnn)
            and runtime.cudnn not in (torch.cudnn, *self.other_cudnn)
            and runtime.cudnn_extra not in extras
        )
        return Misfit("missing", (), lacks_cuda, lacks_cudnn) if lacks_cuda or lacks_cudnn else None


def runtime_fit(
    name: str, release: str, extras: Collection[str], variant: str, torch: str, target: Target, matrix: Matrix
) -> RuntimeFit:
    """Judge a release on PyPI against torch's CUDA and the driver. One of which nothing is known fits."""
    if not target.gpus or target.jetson:
        return "fits"
    if releases_with_library(name, release, CUDA.runtime_version(variant), target, matrix):
        return "clashes"
    runtime = runtime_of(name, release, extras, matrix)
    fallback = LibraryTable(matrix).fallback_of(name)
    if runtime is None or (fallback and fallback.severity == "info"):
        return "fits"
    builds = matrix.builds("torch", target.platform).of(torch)
    from_pypi = any(build.variant == variant and PYPI in build.where for build in builds)
    if runtime.on_pytorch_index and not from_pypi:
        return "fits"
    judge = RuntimeJudge(torch_libraries(torch, variant, target.platform, matrix, from_pypi=from_pypi), target, matrix)
    misfit = judge.misfit(runtime, extras)
    # No choice of torch or of a release changes the system.
    if misfit is None or misfit.kind == "system":
        return "fits"
    return "needs-library" if judge.wheels_that_cure(runtime, extras) else "clashes"


def releases_with_library(
    name: str, release: str, cuda: Numbers, target: Target, matrix: Matrix
) -> RuntimeBuild | None:
    """Return the releases to take, if this one opens only a library for torch's very CUDA and has none."""
    exact = matrix.packages.exact_name(name)
    if exact is None or not cuda:
        return None
    # The variable chooses another library, unless it is empty or names torch's CUDA.
    if target.machine.env.get(exact.variable, "") not in ("", cuda_variant(cuda).removeprefix("cu")):
        return None
    build = build_for_exact_cuda(name, cuda, target.platform, matrix)
    is_affected = RuntimeBuild(name, exact.releases).admits(release)
    return build if build and is_affected and not build.admits(release) else None


def rivals_of(name: str, matrix: Matrix) -> list[str]:
    """Return the packages that install the same files as this one."""
    return [other for group in matrix.packages.alternatives if name in group for other in group if other != name]


def _clash_of_wheels(runtime: Runtime, extras: Collection[str], torch: TorchLibraries, matrix: Matrix) -> Misfit | None:
    required = runtime.required_wheels(extras)
    if shared := [wheel for wheel in required if any(rival in torch.wheels for rival in rivals_of(wheel, matrix))]:
        return Misfit("overwrites", tuple(shared))
    pins = {wheel: pin for wheel in required if (pin := torch.wheels.get(wheel))}
    if contradicted := [wheel for wheel, pin in pins.items() if not satisfies(pin, required[wheel])]:
        return Misfit("pins", tuple(contradicted))
    return None
