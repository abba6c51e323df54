"""The table that `matrix show` prints."""

from torchready.backends.registry import gpu_devices, gpus_are_unknown
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.report.table import aligned
from torchready.report.terminal import Terminal, harmless
from torchready.resolve.obstacle import find_obstacle
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, fitting, plain_request
from torchready.rules.messages import device_names
from torchready.rules.recommendation import describe_obstacle


def render_fitting_builds(target: Target, matrix: Matrix, terminal: Terminal) -> str:
    lines = [f"For {_describe_target(target)}:", ""]
    if solutions := list(fitting(target, matrix)):
        heading, *rows = aligned(_table(solutions, target, matrix))
        lines += [terminal.paint(heading, "strong"), *rows, "", *_footnotes(solutions, target, matrix)]
    else:
        request = plain_request(target)
        reason = describe_obstacle(find_obstacle(request, target, matrix), request, target, matrix)
        lines += terminal.paragraph(harmless(reason), "")
    return "\n".join(lines)


def _describe_target(target: Target) -> str:
    parts = [target.platform_name, f"Python {target.python}" if target.python else "any Python"]
    if devices := gpu_devices(target):
        parts.append(device_names(devices))
    elif not gpus_are_unknown(target):
        parts.append("no NVIDIA GPU")
    if target.driver.version:
        parts.append(f"driver {target.driver.version}")
    return harmless(", ".join(parts))


def _table(solutions: list[Solution], target: Target, matrix: Matrix) -> list[list[str]]:
    """Return a heading, and a row for each release of torch, newest first."""
    variants_by_release: dict[str, list[str]] = {}
    for solution in solutions:
        variant = f"{solution.torch.variant}?" if solution.is_inferred else solution.torch.variant
        variants_by_release.setdefault(solution.torch.release, []).append(variant)
    companions = matrix.packages.companions_with_index_builds
    rows = [["torch", "builds that fit", "PyPI gives", *companions]]
    for release in sorted(variants_by_release, key=version, reverse=True):
        row = [release, " ".join(sorted(variants_by_release[release])), _variant_on_pypi(release, target, matrix)]
        row += [_companion_release(name, release, target, matrix) for name in companions]
        rows.append(row)
    return rows


def _variant_on_pypi(release: str, target: Target, matrix: Matrix) -> str:
    for build in matrix.builds("torch", target.platform).of(release):
        if PYPI in build.where:
            return build.variant
    return "-"


def _companion_release(name: str, torch_release: str, target: Target, matrix: Matrix) -> str:
    torch = MergedRequirement("torch", f"=={torch_release}")
    solution = next(fitting(target, matrix, torch, MergedRequirement(name)), None)
    return solution.builds[name].release if solution else "-"


def _footnotes(solutions: list[Solution], target: Target, matrix: Matrix) -> list[str]:
    notes = []
    if target.os != "macos":
        notes.append(f"Install one with: pip install torch==VERSION+BUILD -f {matrix.indexes.url}/BUILD/torch/")
    if any(solution.is_inferred for solution in solutions):
        notes.append("A build marked ? is inferred to exist, and was not seen.")
    if gpus_are_unknown(target):
        notes.append('The GPUs are not known, so no build was checked against one. Name yours, as in --gpu "RTX 4090".')
    notes.append(f"The data is from {matrix.date}, and complete up to torch {matrix.complete_through('torch')}.")
    return notes
