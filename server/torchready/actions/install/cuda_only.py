"""The listed packages for CUDA that `install` leaves out, as PyPI has no build of them that runs here."""

from torchready.matrix.add_ons import AddOnTable
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.sources import Source
from torchready.rules.context import PredictedInstall
from torchready.rules.cuda_only import cuda_only_supplies
from torchready.rules.platform_unsupported_package import misplaced


def notes_on_cuda_only(install: PredictedInstall) -> dict[str, str]:
    """Return, by package, the sentences that say why it is not installed."""
    notes = {
        name: f"{_why_no_wheel(name, install)}, so {name} is not installed."
        for name, requirement in install.requirements.items()
        if _lacks_wheel(requirement, install)
    }
    for supply, row in cuda_only_supplies(install):
        notes[supply.name] = f"PyPI's {supply.name} is for CUDA only, so it is not installed. {row.instead}"
    return notes


def _lacks_wheel(requirement: MergedRequirement, install: PredictedInstall) -> bool:
    """Tell whether the installer would compile a package for CUDA, as it would xformers on a Mac or a Jetson."""
    name, sources = requirement.name, install.prediction.sources.for_package(requirement.name)
    if requirement.url or not AddOnTable(install.matrix).is_written_for_cuda(name):
        return False
    if install.target.os != "macos" and not install.target.jetson and requirement.line not in misplaced(install):
        return False
    if any(_may_have_own_build(source, name) for source in sources.all):
        return False
    candidate = install.prediction.selected.get(name)
    if install.target.os == "macos" and candidate and not candidate.build.from_source:
        # From 0.0.36 on, xformers has one wheel for every platform, which `check` accepts on a Mac.
        return False
    groups = install.matrix.packages[name].published
    return bool(groups) and not any(install.target.platform in group.wheels for group in groups)


def _why_no_wheel(name: str, install: PredictedInstall) -> str:
    candidate = install.prediction.selected.get(name)
    release = candidate.build.release if candidate else None
    if release and (row := AddOnTable(install.matrix).kernels_elsewhere(name, release)):
        # Such a release has a wheel for every platform, with no GPU code in it.
        return f"{name} {release} gets its GPU code from {row.package}, and PyPI's {row.package} is empty"
    return f"PyPI has no wheel of {name} for {install.target.platform_name}"


def _may_have_own_build(source: Source, package: str) -> bool:
    if source.kind == "vendor" and source.vendor:
        return not source.vendor.lacks(package)
    return source.kind != "pypi" and not source.is_pytorch
