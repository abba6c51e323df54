"""Why a line installs the wheel that it does, and whether that fits: for hovers and inlay hints."""

from collections.abc import Iterator

from torchready.check.route import RouteResult
from torchready.matrix.builds import PYPI
from torchready.model.numbers import dotted
from torchready.model.variant import accelerator, cuda_version
from torchready.resolve.candidates import Candidate
from torchready.resolve.fit import driver_gap, gpu_support
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import build_name, gpus_with_capability, python_range, sm

_SUPPORT = {
    "native": "they run on your {}",
    "compiled-by-driver": "the driver must compile them for your {}",
    "none": "none runs on your {}",
    None: "whether they run on your {} is not known",
}
_KINDS = {"cpu": "CPU only", "rocm": "for AMD GPUs", "xpu": "for Intel GPUs"}


def hint(result: RouteResult, candidate: Candidate) -> str | None:
    """None where the line already says it all."""
    build, requirement, install = candidate.build, candidate.requirement, result.install
    shows_variant = accelerator(build.variant) and install.target.os != "macos"
    name = f"{build.release}+{build.variant}" if shows_variant else build.release
    if requirement.exact and (requirement.label or not shows_variant):
        return None
    return f"{requirement.name} {name}" if requirement.via else name


def reasons(result: RouteResult, name: str) -> tuple[str, list[tuple[str, str]]]:
    """A heading, and facts with their labels."""
    install, candidate = result.install, result.selected.get(name)
    if candidate:
        return build_name(candidate.build), list(_facts(install, candidate))
    unknown = install.prediction.unknown
    if install.prediction.failure:
        return name, [("Wheel", "none, because the install fails")]
    return name, [("Wheel", f"unknown, as {unknown.reason}" if unknown else "it depends on facts that are not known")]


def _facts(install: PredictedInstall, candidate: Candidate) -> Iterator[tuple[str, str]]:
    build, target, matrix = candidate.build, install.target, install.matrix
    size = f", {build.size_mb} MB before its dependencies" if build.size_mb and PYPI in build.where else ""
    yield "Source", f"{candidate.source.name if candidate.source else 'the wheel that the line names'}{size}"
    yield "For", f"{target.platform_name}, Python {python_range([build]) or 'of any version'}"
    if build.package != "torch":
        pairing = matrix.companions.pairing(build.package, build.release, target.platform)
        yield "Works with", f"torch{pairing.works_with}" if pairing and pairing.works_with else "any torch"
    if cuda := cuda_version(build.variant):
        yield "CUDA", f"{dotted(cuda)}, which the wheel brings; no toolkit is needed"
    elif kind := _KINDS.get(accelerator(build.variant) or ""):
        yield "GPU", "Apple's, through MPS" if target.platform == "macos-arm64" else kind
    if cuda and build.package == "torch":
        yield from _cuda_facts(install, candidate)
    yield "Evidence", "; ".join([build.evidence, *matrix.describe_sources(build.source)])


def _cuda_facts(install: PredictedInstall, candidate: Candidate) -> Iterator[tuple[str, str]]:
    variant, target, matrix = candidate.build.variant, install.target, install.matrix
    kernels = install.stack.kernels if install.stack else None
    if kernels:
        ptx = f", and PTX for {dotted(kernels.ptx)}" if kernels.ptx else ""
        verdicts = [
            _SUPPORT[gpu_support(kernels, variant, gpu, matrix)].format(gpus_with_capability([gpu]))
            for gpu in target.gpus or ()
        ]
        known = f"{' '.join(map(sm, kernels.sass))}{ptx} ({kernels.evidence})"
        yield "Kernels", "; ".join(dict.fromkeys([known, *verdicts]))
    else:
        yield "Kernels", "not known"
    if floor := matrix.driver_floor(cuda_version(variant) or (0,), target.driver_system):
        verdict = "too old" if driver_gap(variant, target, matrix) else "new enough"
        yours = f"; yours, {target.driver.version}, is {verdict}" if target.driver.version else ""
        yield "Driver", f"{floor.version} or newer{yours}"
