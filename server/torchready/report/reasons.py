"""Why a line installs the wheel that it does, and whether that fits: for hovers and inlay hints."""

from collections.abc import Iterator

from torchready.check.route import RouteResult
from torchready.matrix.builds import PYPI
from torchready.model.numbers import dotted
from torchready.model.variant import accelerator, cuda_version
from torchready.resolve.candidates import Pick
from torchready.resolve.fit import driver_gap, gpu_support
from torchready.rules.context import RouteScene
from torchready.rules.messages import build_name, gpus_with_capability, python_range, sm

_SUPPORT = {
    "native": "they run on your {}",
    "compiled-by-driver": "the driver must compile them for your {}",
    "none": "none runs on your {}",
    None: "whether they run on your {} is not known",
}
_KINDS = {"cpu": "CPU only", "rocm": "for AMD GPUs", "xpu": "for Intel GPUs"}


def hint(result: RouteResult, pick: Pick) -> str | None:
    """None where the line already says it all."""
    build, want, scene = pick.build, pick.want, result.scene
    shows_variant = accelerator(build.variant) and scene.target.os != "macos"
    name = f"{build.release}+{build.variant}" if shows_variant else build.release
    if want.exact and (want.label or not shows_variant):
        return None
    return f"{want.name} {name}" if want.via else name


def reasons(result: RouteResult, name: str) -> tuple[str, list[tuple[str, str]]]:
    """A heading, and facts with their labels."""
    scene, pick = result.scene, result.picks.get(name)
    if pick:
        return build_name(pick.build), list(_facts(scene, pick))
    unknown = scene.prediction.unknown
    if scene.prediction.failure:
        return name, [("Wheel", "none, because the install fails")]
    return name, [("Wheel", f"unknown, as {unknown.reason}" if unknown else "it depends on facts that are not known")]


def _facts(scene: RouteScene, pick: Pick) -> Iterator[tuple[str, str]]:
    build, target, matrix = pick.build, scene.target, scene.matrix
    size = f", {build.size_mb} MB before its dependencies" if build.size_mb and PYPI in build.where else ""
    yield "Source", f"{pick.source.name if pick.source else 'the wheel that the line names'}{size}"
    yield "For", f"{target.platform_name}, Python {python_range([build]) or 'of any version'}"
    if build.package != "torch":
        pairing = matrix.companions.pairing(build.package, build.release, target.platform)
        yield "Works with", f"torch{pairing.works_with}" if pairing and pairing.works_with else "any torch"
    if cuda := cuda_version(build.variant):
        yield "CUDA", f"{dotted(cuda)}, which the wheel brings; no toolkit is needed"
    elif kind := _KINDS.get(accelerator(build.variant) or ""):
        yield "GPU", "Apple's, through MPS" if target.platform == "macos-arm64" else kind
    if cuda and build.package == "torch":
        yield from _cuda_facts(scene, pick)
    yield "Evidence", "; ".join([build.evidence, *matrix.describe_sources(build.source)])


def _cuda_facts(scene: RouteScene, pick: Pick) -> Iterator[tuple[str, str]]:
    variant, target, matrix = pick.build.variant, scene.target, scene.matrix
    kernels = scene.stack.kernels if scene.stack else None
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
