"""The builds of torch that fit a machine: as data, and as the table that `matrix show` prints."""

from collections.abc import Iterator
from typing import NamedTuple

from torchready.backends.base import other_device
from torchready.backends.mps import ARM_PYTHON
from torchready.backends.registry import backend_of, gpu_devices, gpus_are_unknown, required_backend, unjudged_backends
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.variant import variant_name
from torchready.report.hardware import has_only_other_gpus
from torchready.report.table import aligned
from torchready.report.terminal import Terminal, harmless
from torchready.resolve.obstacle import find_obstacle
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import Solution
from torchready.resolve.solve import fitting, plain_request
from torchready.rules.messages import device_names, listed
from torchready.rules.obstacles import describe_obstacle


class FittingBuild(NamedTuple):
    """One variant of a release that runs on the machine."""

    variant: str
    name: str
    """The variant as a person reads it, with the vendor if it is a vendor's own."""
    inferred: bool
    full_version: str
    """With the label that tells it from the release's other builds, as in "2.5.1+cu124"."""
    index_url: str | None
    """The address of the index or the page that has it. None for PyPI."""


class FittingRelease(NamedTuple):
    """A release of torch that has builds for the machine."""

    version: str
    builds: tuple[FittingBuild, ...]
    on_pypi: str | None
    """The variant that a plain `pip install` gets, which need not fit."""
    companions: dict[str, str | None]


class FittingBuilds(NamedTuple):
    """What fits one machine, newest first."""

    machine: str
    releases: tuple[FittingRelease, ...]
    install_lines: tuple[str, ...]
    notes: tuple[str, ...]
    """If nothing fits, the one note says why."""


def fitting_builds(target: Target, matrix: Matrix) -> FittingBuilds:
    solutions = list(fitting(target, matrix))
    if not solutions:
        request = plain_request(target)
        reason = describe_obstacle(find_obstacle(request, target, matrix), request, target, matrix)
        return FittingBuilds(describe_target(target), (), (), (reason,))
    install_lines = () if target.os == "macos" else tuple(_install_lines(solutions, target, matrix))
    notes = tuple(_footnotes(solutions, target, matrix))
    return FittingBuilds(describe_target(target), tuple(_releases(solutions, target, matrix)), install_lines, notes)


def render_fitting_builds(target: Target, matrix: Matrix, terminal: Terminal) -> str:
    builds = fitting_builds(target, matrix)
    lines = [f"For {builds.machine}:", ""]
    if builds.releases:
        columns = ["torch", "builds that fit", "PyPI gives", *builds.releases[0].companions]
        heading, *rows = aligned([columns, *map(_row, builds.releases)])
        lines += [terminal.paint(heading, "strong"), *rows, "", *builds.install_lines, *builds.notes]
    else:
        lines += terminal.paragraph(harmless(builds.notes[0]), "")
    return "\n".join(lines)


def _row(release: FittingRelease) -> list[str]:
    names = [build.name + ("?" if build.inferred else "") for build in release.builds]
    gap = ", " if any(" " in name for name in names) else " "
    cells = [release.version, gap.join(names), release.on_pypi, *release.companions.values()]
    return [cell or "-" for cell in cells]


def describe_target(target: Target) -> str:
    parts = [target.platform_name, f"Python {target.python}" if target.python else "any Python"]
    if devices := gpu_devices(target):
        parts.append(device_names(devices))
    elif target.os == "macos":
        if target.machine.os_version:
            parts[0] += f" ({target.machine.os_version})"
    elif has_only_other_gpus(target):
        parts.append(device_names(map(other_device, target.other_gpus)))
    elif not gpus_are_unknown(target):
        parts.append("no NVIDIA GPU")
    if target.machine.jetpack:
        parts.append(f"JetPack {target.machine.jetpack}")
    elif target.driver.version and not has_only_other_gpus(target):
        parts.append(f"driver {target.driver.version}")
    return harmless(", ".join(parts))


def _releases(solutions: list[Solution], target: Target, matrix: Matrix) -> Iterator[FittingRelease]:
    by_release: dict[str, list[FittingBuild]] = {}
    for solution in solutions:
        torch = solution.torch
        name, index = variant_name(torch.variant), _index_of(torch, target, matrix)
        build = FittingBuild(torch.variant, name, solution.is_inferred, torch.full_version, index)
        by_release.setdefault(torch.release, []).append(build)
    names = matrix.packages.companions_with_index_builds
    for release in sorted(by_release, key=version, reverse=True):
        builds = tuple(sorted(by_release[release], key=lambda build: build.name))
        companions = {name: _companion_release(name, release, target, matrix) for name in names}
        yield FittingRelease(release, builds, _variant_on_pypi(release, target, matrix), companions)


def _index_of(torch: Build, target: Target, matrix: Matrix) -> str | None:
    alike = [
        build for build in matrix.builds("torch", target.platform).of(torch.release) if build.identity == torch.identity
    ]
    return None if any(PYPI in build.where for build in alike) else matrix.indexes.address_of(torch)


def _variant_on_pypi(release: str, target: Target, matrix: Matrix) -> str | None:
    for build in matrix.builds("torch", target.platform).of(release):
        if PYPI in build.where:
            return build.variant
    return None


def _companion_release(name: str, torch_release: str, target: Target, matrix: Matrix) -> str | None:
    torch = MergedRequirement("torch", f"=={torch_release}")
    solution = next(fitting(target, matrix, torch, MergedRequirement(name)), None)
    return solution.builds[name].release if solution else None


def _install_lines(solutions: list[Solution], target: Target, matrix: Matrix) -> list[str]:
    """Return one command if it serves every build, and otherwise each command under the builds that it serves."""
    variants_by_command: dict[str, list[str]] = {}
    for solution in solutions:
        command = f"pip install {_install_arguments(solution.torch, target, matrix)}"
        variants_by_command.setdefault(command, []).append(variant_name(solution.torch.variant))
    if len(variants_by_command) == 1:
        return [f"Install one with: {command}" for command in variants_by_command]
    *others, usual = sorted(variants_by_command, key=lambda command: len(variants_by_command[command]))
    lines = []
    for command in others:
        lines += [f"Install {listed(sorted(variants_by_command[command]), 'or')} with:", f"  {command}"]
    return [*lines, "Install any other with:", f"  {usual}"]


def _install_arguments(torch: Build, target: Target, matrix: Matrix) -> str:
    indexes, backend = matrix.indexes, backend_of(torch.variant)
    vendor = indexes.vendor_index_of(torch)
    if vendor is None and backend.needs_own_index:
        return f"torch==VERSION+BUILD --index-url {indexes.url}/BUILD"
    if vendor is None:
        return f"torch==VERSION+BUILD -f {indexes.url}/BUILD/torch/"
    if vendor.form == "files" and (wheel := indexes.file_address_of(torch)):
        return wheel
    requirement = "torch==VERSION+BUILD" if torch.label else "torch==VERSION"
    if extras := backend.extras_for(torch, target, matrix):
        requirement = f'"torch[{",".join(extras)}]{requirement.removeprefix("torch")}"'
    is_whole = vendor.serves_alone(torch, target.os)
    return f"{requirement} {'--index-url' if is_whole else '--extra-index-url'} {indexes.address_of(torch)}"


def _footnotes(solutions: list[Solution], target: Target, matrix: Matrix) -> list[str]:
    notes = []
    if target.under_rosetta:
        notes.append(f"Newer releases need another Python. {ARM_PYTHON}")
    if any(solution.is_inferred for solution in solutions):
        notes.append("A build marked ? probably exists, but that is not confirmed.")
    if gpus_are_unknown(target):
        notes.append("The GPUs are not known, so no build was checked against one. Name your model with `--gpu`.")
    elif required_backend(target) is None and unjudged_backends(target):
        notes.append("Which builds run on the GPU is not known, and these builds would not use it.")
    notes.append(f"The data is from {matrix.date}, and complete up to torch {matrix.complete_through('torch')}.")
    return notes
