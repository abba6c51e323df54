"""Why a line installs the wheel that it does, and whether that fits: for hovers and inlay hints."""

from collections.abc import Iterator, Sequence

from torchready.backends.base import Backend, Compatibility, Support
from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA, sm
from torchready.backends.mps import MPS
from torchready.backends.registry import UNKNOWN, backend_of, running_backend
from torchready.checker.route import RouteResult
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.values import Evidence
from torchready.model.numbers import dotted
from torchready.model.variant import accelerator, variant_name
from torchready.report.certainty import CERTAINTY, CERTAINTY_LABEL
from torchready.report.hardware import has_only_other_gpus
from torchready.resolve.candidates import Candidate
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import build_name, python_range

_GPU_CODE = "GPU code"
_SUPPORT_PHRASES: dict[Support, str] = {
    "native": "supports your {}",
    "compiled-by-driver": "the driver must first compile it for your {}",
    "none": "does not support your {}",
    "unknown": "whether it supports your {} is not known",
}


def hint(result: RouteResult, candidate: Candidate) -> str | None:
    """Return the build that a line installs, for an inlay hint. None where the line already says it all."""
    build, requirement = candidate.build, candidate.requirement
    shows_variant = accelerator(build.variant) is not None and result.install.target.os != "macos"
    if requirement.exact and (requirement.label or not shows_variant):
        return None
    name = f"{build.release}+{build.variant}" if shows_variant else build.release
    if build.is_vendors:
        name = build.full_version if build.label else f"{build.release}, {variant_name(build.variant)} build"
    return f"{requirement.name} {name}" if requirement.via else name


def reasons(result: RouteResult, name: str) -> tuple[str, list[tuple[str, str]]]:
    """Return the heading of a package's hover, and its facts with their labels."""
    prediction = result.install.prediction
    if candidate := result.selected.get(name):
        return build_name(candidate.build), list(_facts(result.install, candidate))
    if prediction.failure:
        wheel = "none, because the install fails"
    elif prediction.unknown:
        wheel = f"unknown, as {prediction.unknown.reason}"
    else:
        wheel = "it depends on facts that are not known"
    return name, [("Wheel", wheel)]


def _facts(install: PredictedInstall, candidate: Candidate) -> Iterator[tuple[str, str]]:
    build, target, matrix = candidate.build, install.target, install.matrix
    source = candidate.source.name if candidate.source else "the wheel that the line names"
    if build.size_mb and PYPI in build.where:
        source += f", {build.size_mb} MB without its dependencies"
    yield "Source", source
    yield "For", f"{target.platform_name}, Python {python_range([build]) or 'of any version'}"
    if build.package != "torch":
        torch_versions = matrix.release(build.package, build.release, target.platform).built_against.torch
        yield "Works with", f"torch{torch_versions}" if torch_versions else "any torch"
    yield from _hardware_facts(install, build)
    yield CERTAINTY_LABEL, CERTAINTY[build.evidence]
    if sources := matrix.describe_sources(build.source):
        yield "Data from", "; ".join(sources)


def _hardware_facts(install: PredictedInstall, build: Build) -> Iterator[tuple[str, str]]:
    backend = backend_of(build.variant)
    if backend is UNKNOWN:
        return
    target = install.target
    if running_backend(build.variant, target) is MPS:
        yield "GPU", _describe_mps(install, build)
    elif backend is CPU:
        yield "GPU", "CPU only"
    elif backend is not CUDA:
        yield "GPU", f"for {backend.vendor} GPUs"
        yield from _device_code_facts(install, build.package)
    elif target.os == "macos" or has_only_other_gpus(target):
        yield "GPU", f"for {backend.vendor} GPUs, and this machine has none"
    else:
        from_jetpack = target.jetson and build.is_vendors
        origin = "provided by JetPack" if from_jetpack else "included in the wheel; no CUDA toolkit is needed"
        yield backend.title, f"{dotted(backend.runtime_version(build.variant))}, {origin}"
        if build.package == "torch":
            yield _GPU_CODE, _describe_kernels(install)
            yield from _driver_facts(install, running_backend(build.variant, target), build.variant)


def _describe_mps(install: PredictedInstall, build: Build) -> str:
    stack = install.stack if build.package == "torch" else None
    gap = stack.compatibility(install.target, install.matrix).os_gap if stack else None
    return f"Apple's (MPS), which needs {gap.needed} or newer; this Mac has {gap.present}" if gap else "Apple's (MPS)"


def _device_code_facts(install: PredictedInstall, package: str) -> Iterator[tuple[str, str]]:
    stack = install.stack
    code = stack.device_code.get(package) if stack else None
    if stack is None or code is None:
        return
    verdicts = _verdicts(stack.compatibility(install.target, install.matrix)) if package == "torch" else []
    yield _GPU_CODE, "; ".join([*verdicts, _compiled_for(code.architectures, code.evidence)])


def _compiled_for(architectures: Sequence[str], evidence: Evidence) -> str:
    text = f"compiled for the architectures {' '.join(architectures)}" if architectures else "none without an extra"
    return text if evidence == "seen" else f"{text} ({CERTAINTY[evidence]})"


def _verdicts(compatibility: Compatibility) -> list[str]:
    phrases = []
    for verdict in compatibility.verdicts:
        if verdict.extra:
            phrases.append(f"the extra {verdict.extra} adds support for your {verdict.device}")
        else:
            phrases.append(_SUPPORT_PHRASES[verdict.support].format(verdict.device))
    if gap := compatibility.os_gap:
        phrases.append(f"it needs {gap.needed}, and this machine has {gap.present}")
    return list(dict.fromkeys(phrases))


def _describe_kernels(install: PredictedInstall) -> str:
    stack = install.stack
    if stack is None or stack.kernels is None:
        return "not known"
    kernels = stack.kernels
    architectures = [*map(sm, kernels.sass), *(f"{sm(code)}a" for code in kernels.exact)]
    phrases = _verdicts(stack.compatibility(install.target, install.matrix))
    phrases.append(_compiled_for(architectures, kernels.evidence))
    if kernels.ptx:
        phrases.append(f"the driver can compile it for {sm(min(kernels.ptx))} and newer (from PTX)")
    return "; ".join(phrases)


def _driver_facts(install: PredictedInstall, backend: Backend, variant: str) -> Iterator[tuple[str, str]]:
    target, matrix = install.target, install.matrix
    floor = backend.driver_floor(variant, target, matrix)
    if floor is None:
        return
    text = f"{floor} or newer"
    if target.driver.version:
        verdict = "too old" if backend.driver_gap(variant, target, matrix) else "new enough"
        text += f"; yours, {target.driver.version}, is {verdict}"
    yield "Driver", text
