"""Phrases that several rules and reports share."""

from collections.abc import Iterable, Sequence

from torchready.backends.base import Device
from torchready.backends.cuda import device_of
from torchready.backends.registry import backend_of
from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies
from torchready.model.machine import Gpu
from torchready.model.numbers import dotted
from torchready.resolve.dependencies import Unmet
from torchready.resolve.solution import Solution
from torchready.resolve.stack import package_of
from torchready.rules.context import PredictedInstall, RuleContext


def listed(items: Iterable[str], conjunction: str = "and", most: int = 6) -> str:
    """Join names as "a, b and c", each once. Of more than `most`, the last are only counted."""
    names = list(dict.fromkeys(items))
    if len(names) > most:
        named = names[: most - 1]
        names = [*named, f"{len(names) - len(named)} more"]
    if len(names) < 2:
        return "".join(names)
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def count_more(count: int, noun: str) -> str:
    """Count what a message leaves unnamed, as in "1 more file" and "2 more files"."""
    return f"{count} more {noun}{'s' if count > 1 else ''}"


def name_one_project(arguments: Sequence[str], command: str) -> str:
    """Ask the user to choose among sub-projects, given as they would be written after the command."""
    return (
        f"This folder holds several projects: {listed(arguments)}. To choose one, run `torchready {command}"
        f" {arguments[0]}`."
    )


def device_names(devices: Iterable[Device]) -> str:
    """Name GPUs with their architectures, as in "RTX 4090 (sm_89)"."""
    return listed(map(str, devices))


def gpus_with_capability(gpus: Iterable[Gpu]) -> str:
    """Name NVIDIA GPUs as `device_names` does."""
    return device_names(map(device_of, gpus))


def python_range(builds: Iterable[Build], conjunction: str = "and") -> str:
    """Name the versions of Python 3 that any of the builds supports, as in "3.9 to 3.13"."""
    versions = sorted({python.version for build in builds for python in build.supported_pythons()})
    names = [dotted(version) for version in versions if version >= (3,)]
    return f"{names[0]} to {names[-1]}" if len(names) > 2 else listed(names, conjunction)


def build_name(build: Build, *, on_pypi: bool = False) -> str:
    """Name a build as "torch 2.5.1+cu124", or as "torch 2.5.1 (cu124)" where PyPI has it without the label."""
    if on_pypi:
        build = build._replace(label="")
    return str(package_of(build))


def name_with_extras(build: Build, target: Target, matrix: Matrix, *, on_pypi: bool = False) -> str:
    """Name a build as it must be asked for, such as "torch[device-gfx1100] 2.13.0+rocm10.0.0"."""
    return package_with_extras(build, target, matrix) + build_name(build, on_pypi=on_pypi).removeprefix(build.package)


def package_with_extras(build: Build, target: Target, matrix: Matrix) -> str:
    extras = backend_of(build.variant).extras_for(build, target, matrix)
    return f"{build.package}[{','.join(extras)}]" if extras else build.package


def from_vendor(build: Build, matrix: Matrix) -> str:
    """Return " from AMD's index" for a build that only a vendor has, to follow its name. For any other return ""."""
    return f" from {matrix.indexes.name_of(build)}" if build.is_vendors else ""


def solution_name(solution: Solution, context: RuleContext, *, on_pypi: bool) -> str:
    """Name a solution's torch, and the companions and other packages that must move with it."""
    moved = [
        f"{name} {build.release}"
        for name, build in solution.builds.items()
        if name != "torch"
        and name in context.requirements
        and not satisfies(build.release, context.requirements[name].public_specifier)
    ]
    moved += [f"{choice.name} {choice.release}" for choice in solution.moved_others]
    name = name_with_extras(solution.torch, context.target, context.matrix, on_pypi=on_pypi)
    return f"{name} with {listed(moved)}" if moved else name


def driver_update(variant: str, target: Target, matrix: Matrix) -> str:
    """Say in a clause how to get a driver that runs a variant."""
    if target.jetson:
        return "upgrade to a newer JetPack"
    floor = backend_of(variant).driver_floor(variant, target, matrix)
    update = "update the driver in Windows" if target.machine.wsl else "update the driver"
    return f"{update} to {floor} or newer" if floor else update


def describe_unmet(unmet: Unmet, install: PredictedInstall) -> str:
    """Say in a clause which dependency of torch cannot be had."""
    need = f"{build_name(unmet.torch)} needs {unmet.dependency}"
    if unmet.clash:
        return f"{need}, and the project asks for {unmet.clash}"
    return f"{need}, which PyPI lacks for {install.target.platform_name} and none of the project's other sources has"


def first_to_change(install: PredictedInstall, solution: Solution) -> str:
    """Return the package to name in advice: torch, unless it is right as it is and a companion is not."""
    packages, prediction = install.matrix.packages, install.prediction
    builds = {name: build for name, build in solution.builds.items() if packages[name].has_index_builds}
    keeps_variant = solution.torch.variant in install.file_variants[:1]
    if prediction.failure and prediction.failure.requirement.name in builds and keeps_variant:
        return prediction.failure.requirement.name
    for name, build in builds.items():
        selected = prediction.selected.get(name)
        if selected is None or selected.build.identity_without_label != build.identity_without_label:
            return name
    return "torch"
