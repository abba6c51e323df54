"""Packages that are for CUDA alone, on a machine whose torch computes on AMD's or Intel's GPU.

Also those whose wheels on PyPI are for other CUDA machines than a Jetson.
"""

from collections.abc import Iterator

from torchready.backends.base import Backend
from torchready.backends.cuda import CUDA
from torchready.backends.registry import backend_named, backend_of, running_backend
from torchready.matrix.add_on_labels import is_version, read_label
from torchready.matrix.add_ons import AddOnTable, CudaOnly
from torchready.matrix.libraries import LibraryTable
from torchready.model.environment import InstalledPackage
from torchready.model.finding import Severity
from torchready.model.requirement import RequirementLine
from torchready.model.text import Span
from torchready.resolve.add_on_supply import Supply
from torchready.resolve.stack import StackPackage
from torchready.rules.add_on_advice import VersionFault, is_installed, subject_of, supplies, torch_to_advise_for
from torchready.rules.add_ons import backend_without_cuda, lacks_cuda
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import listed
from torchready.rules.platform_unsupported_package import misplaced
from torchready.rules.repairs import line_for

_EFFECTS = {
    "fails": "it cannot run on your {gpus}",
    "cpu": "it will run on the CPU, and not on your {gpus}",
    "no-kernels": "its GPU code will not load for your {gpus}",
    "overwrites": "it cannot compile for your {gpus}, and overwrites the triton that can",
}
_LEAVE_OUT = "Leave it out on this machine."
_KEEP = "No build of it supports this GPU, so tell it to use the CPU in your program."


def predicted_faults(install: PredictedInstall, backend: Backend) -> Iterator[VersionFault]:
    """Yield a fault for each such package of an install, and one for all of CUDA's libraries that it lists."""
    found = cuda_only_supplies(install)
    named = {supply.name for supply, _ in found}
    for supply, row in found:
        if named.intersection(supply.required_by):
            continue
        is_optional = install.route.is_opt_in or supply.name in install.route.supplied_elsewhere
        # A package that was only pulled in may never be used.
        is_incidental = bool(supply.required_by) and row.effect != "overwrites"
        severity: Severity = "info" if is_optional or is_incidental or _has_to_stay(row) else "warning"
        subject = subject_of(supply)
        if supply.kind in ("url", "label", "page"):
            subject = f"This wheel of {supply.name}"
        elif row.only_pypi:
            subject = f"PyPI's {subject}"
        yield _fault(install, backend, supply.name, subject, row, severity, supply.line.span)

    if libraries := cuda_libraries(install):
        names = list(dict.fromkeys(line.name for line in libraries))
        verb, pronoun = ("is", "it") if len(names) == 1 else ("are", "them")
        fact = f"{listed(names, most=3)} {verb} for CUDA only, so a torch for {backend.title} has no use for {pronoun}."
        yield VersionFault(names[0], "info", fact, f"Leave {pronoun} out to save the download.", libraries[0].span)


def cuda_libraries(install: PredictedInstall) -> list[RequirementLine]:
    """Return the lines for NVIDIA's libraries, as a freeze has them."""
    packages, wrong_system = install.matrix.packages, misplaced(install)
    lines = (line for line in install.prediction.lines if not line.constraint and line not in wrong_system)
    return [line for line in lines if packages[line.name].is_pinned_by_torch(release_changes=False)]


def faults_on_jetson(install: PredictedInstall) -> Iterator[VersionFault]:
    for supply, row in lacking_on_jetson(install):
        severity: Severity = "info" if install.route.is_opt_in else "warning"
        fact = f"PyPI has no build of {supply.name} for this JetPack, so it is unlikely to install or use the GPU."
        yield VersionFault(supply.name, severity, fact, row.instead, supply.line.span)


def lacking_on_jetson(install: PredictedInstall) -> Iterator[tuple[Supply, CudaOnly]]:
    """Yield each listed package that PyPI has for Arm servers at best, where torch is a Jetson's own."""
    torch, table = torch_to_advise_for(install), AddOnTable(install.matrix)
    if torch is None or not _runs_only_own_builds(torch, install):
        return
    for supply in supplies(install):
        row = table.cuda_only(supply.name, supply.release, "jetson", install.target.os)
        if row and supply.kind == "pypi" and not supply.required_by and not is_installed(install, supply.name):
            yield supply, row


def _runs_only_own_builds(torch: StackPackage, install: PredictedInstall) -> bool:
    """Tell whether no build of PyPI's or PyTorch's runs on this Jetson, as none does before JetPack 7."""
    backend, target, matrix = running_backend(torch.variant, install.target), install.target, install.matrix
    builds = [build for build in matrix.builds("torch", target.platform).all() if backend_of(build.variant) is CUDA]
    official = (build for build in builds if not build.is_vendors)
    return torch.backend is CUDA and not any(
        backend.accepts_wheel(build.release, build.variant, target, matrix) for build in official
    )


def cuda_only_supplies(install: PredictedInstall) -> list[tuple[Supply, CudaOnly]]:
    """Return the add-ons of an install that are for CUDA alone, on a machine where that matters."""
    backend = backend_without_cuda(install)
    if backend is None:
        return []
    wrong_system = misplaced(install)
    wanted = [supply for supply in (*supplies(install), *_listed_tritons(install)) if supply.line not in wrong_system]
    rows = ((supply, _row_of_supply(install, supply, backend)) for supply in wanted)
    return [(supply, row) for supply, row in rows if row]


def obstacles_to(backend: Backend, context: RuleContext) -> list[str]:
    """Return a sentence on each package that chooses its own torch and cannot run with this backend's, as vllm."""
    names = [name for name in context.matrix.packages.family if context.matrix.packages[name].pins_companions]
    rows: dict[str, CudaOnly | None] = {}
    if isinstance(context, PredictedInstall):
        rows = {one.name: _row_of_supply(context, one, backend) for one in supplies(context) if one.name in names}
    elif isinstance(context, InstalledEnvironment):
        packages = context.installed_packages
        rows = {name: _row_of_installed(context, packages[name], backend) for name in names if name in packages}
    return [
        (f"But {name} will still not run: it is built for CUDA only, and no {backend.title} torch changes that.")
        for name, row in rows.items()
        if row and row.effect == "fails"
    ]


def installed_faults(context: InstalledEnvironment, backend: Backend) -> Iterator[VersionFault]:
    """Yield a fault for each such package of an environment. One that has passed its test is believed."""
    for name, package in context.installed_packages.items():
        row = _row_of_installed(context, package, backend)
        if row is None or (row.effect in ("fails", "no-kernels") and _has_passed_test(context, name)):
            continue
        subject = f"The installed {name} {package.version}"
        severity = "info" if _has_to_stay(row) else _severity_of_installed(context, name)
        yield _fault(context, backend, name, subject, row, severity, None)


def _listed_tritons(install: PredictedInstall) -> Iterator[Supply]:
    """Yield the lines for a package that another vendor's torch requires, as a freeze on NVIDIA's has for triton."""
    sources = install.prediction.sources
    if not sources.has_pypi or sources.unknown:
        return
    for line in install.prediction.lines:
        is_plain = not line.constraint and not line.url and "+" not in str(line.specifier)
        if is_plain and line.name in install.matrix.packages.needed_by_torch and line.name not in sources.bound:
            yield Supply(line.name, line, None, "", kind="pypi")


def _row_of_supply(install: PredictedInstall, supply: Supply, backend: Backend) -> CudaOnly | None:
    row = AddOnTable(install.matrix).cuda_only(supply.name, _release_meant(supply), backend.name, install.target.os)
    if supply.tag.accelerator and supply.is_wheel:
        return (row or _any_wheel(backend)) if backend_named(supply.tag.accelerator) is CUDA else None
    if row is None or not row.only_pypi:
        return row
    sources = install.prediction.sources.pytorch
    if row.on_torch_index and any(backend_of(source.directory) is backend for source in sources):
        return None
    is_from_pypi = supply.kind in ("pypi", "source", "absent") and not supply.url
    # What is installed already stays, and is judged by itself.
    return row if is_from_pypi and not _has_own_build(install, supply) else None


def _release_meant(supply: Supply) -> str | None:
    """Return the release that comes. A bare name brings what PyPI has, which of sageattention is not the newest."""
    return supply.release or ("0" if supply.kind == "pypi" and not supply.specifier else None)


def _has_own_build(install: PredictedInstall, supply: Supply) -> bool:
    if install.destination is None or not is_installed(install, supply.name, supply.specifier):
        return False
    return "+" in install.destination.packages[supply.name].version


def _any_wheel(backend: Backend) -> CudaOnly:
    return CudaOnly("fails", f"Build it from source against the {backend.title} torch, if the package supports that.")


def _row_of_installed(context: InstalledEnvironment, package: InstalledPackage, backend: Backend) -> CudaOnly | None:
    name, matrix, system = package.name, context.matrix, context.target.os
    add_on = context.environment.contents.add_on(name)
    release, _, label = package.version.partition("+")
    if not (add_on or label or matrix.packages.has_gpu_code(name)) or not is_version(package.version):
        return None
    # Torch's own build, and the libraries that an earlier torch has left, are other rules' matter.
    if matrix.packages[name].has_index_builds or matrix.packages[name].is_pinned_by_torch(release_changes=False):
        return None
    table = AddOnTable(matrix)
    row = table.cuda_only(name, release, backend.name, system)
    needs_cuda = add_on is not None and lacks_cuda(context, add_on)
    if built_for := read_label(name, label, matrix).accelerator:
        return (row or _any_wheel(backend)) if backend_named(built_for) is CUDA else None
    if row is None:
        if add_on is None or not needs_cuda:
            return None
        if add_on.links_torch:
            return _any_wheel(backend)
        return None if table.has_release_beyond_cuda(name, release, backend.name, system) else CudaOnly("fails")
    if not row.only_pypi or needs_cuda or (add_on and add_on.gpu_code):
        return row
    # Without a label or its binaries, PyPI's wheel cannot be told from one of PyTorch's index or of the user's own.
    is_built_here = table.source_build(name, release, system) is not None or (add_on and not add_on.from_index)
    is_unlike_pypis = label or ".dev" in release or package.editable or is_built_here
    return None if row.on_torch_index or is_unlike_pypis else row


def _has_passed_test(context: InstalledEnvironment, name: str) -> bool:
    result = context.verification.add_on(name) if context.verification else None
    return result is not None and result.verdict == "loads" and not context.torch_is_rejected


def _severity_of_installed(context: InstalledEnvironment, name: str) -> Severity:
    add_on, fallback = context.environment.contents.add_on(name), LibraryTable(context.matrix).fallback_of(name)
    if fallback and fallback.severity == "info":
        return "info"
    if add_on and add_on.links_torch and context.failure_of(name):
        # Libraries such as transformers import what they find, whether or not the project lists it.
        return fallback.severity if fallback else "error"
    is_unlisted = context.install is not None and line_for(context, name) is None
    is_pulled_in = any(name == required for required, _ in context.environment.contents.required_by)
    return "info" if is_unlisted or (is_pulled_in and context.install is None) else "warning"


def _has_to_stay(row: CudaOnly) -> bool:
    """Tell whether a package works on the CPU, and nothing could take its place."""
    return row.effect == "cpu" and not row.instead


def _fault(
    context: RuleContext,
    backend: Backend,
    name: str,
    subject: str,
    row: CudaOnly,
    severity: Severity,
    span: Span | None,
) -> VersionFault:
    gpus = context.target.gpu_names or f"{backend.vendor} GPU"
    fact = f"{subject} is for CUDA only, so {_EFFECTS[row.effect].format(gpus=gpus)}."
    return VersionFault(name, severity, fact, _KEEP if _has_to_stay(row) else row.instead or _LEAVE_OUT, span)
