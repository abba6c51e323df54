"""The table that `matrix show` prints."""

from torchready.backends.target import Target
from torchready.matrix.builds import PYPI
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.report.table import aligned
from torchready.report.terminal import Terminal, harmless
from torchready.resolve.obstacle import find_obstacle
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, fitting, plain_request
from torchready.rules.messages import gpus_with_capability
from torchready.rules.recommendation import describe_obstacle


def describe_target(target: Target) -> str:
    parts = [target.platform_name, f"Python {target.python}" if target.python else "any Python"]
    parts += [gpus_with_capability(target.gpus)] if target.gpus else ["no NVIDIA GPU"] if target.gpus == () else []
    parts += [f"driver {target.driver.version}"] if target.driver.version else []
    return harmless(", ".join(parts))


def render_fitting_builds(target: Target, matrix: Matrix, terminal: Terminal) -> str:
    by_release: dict[str, list[Solution]] = {}
    for solution in fitting(target, matrix):
        by_release.setdefault(solution.torch.release, []).append(solution)
    if not by_release:
        request = plain_request(target)
        reason = describe_obstacle(find_obstacle(request, target, matrix), request, target, matrix)
        return "\n".join([f"For {describe_target(target)}:", "", *terminal.paragraph(harmless(reason), "")])
    rows = [("torch", "builds that fit", "PyPI gives", *matrix.tracked[1:])]
    for release in sorted(by_release, key=version, reverse=True):
        variants = sorted(one.torch.variant + "?" * one.is_inferred for one in by_release[release])
        builds = matrix.builds("torch", target.platform).of(release)
        on_pypi = next((build.variant for build in builds if PYPI in build.where), "-")
        companions = (_companion(name, release, target, matrix) for name in matrix.tracked[1:])
        rows.append((release, " ".join(variants), on_pypi, *companions))
    heading, *table = aligned(rows)
    notes = [f"Install one with: pip install torch==VERSION+BUILD -f {matrix.indexes.url}/BUILD/torch/"]
    notes = notes if target.os != "macos" else []
    notes += ["A build marked ? is inferred to exist, and was not seen."] if any("?" in row[1] for row in rows) else []
    if target.gpus is None:
        notes.append('The GPUs are not known, so no build was checked against one. Name yours, as in --gpu "RTX 4090".')
    notes += [f"The data is from {matrix.date}, and complete up to torch {matrix.complete_through('torch')}."]
    return "\n".join([f"For {describe_target(target)}:", "", terminal.paint(heading, "strong"), *table, "", *notes])


def _companion(name: str, release: str, target: Target, matrix: Matrix) -> str:
    solution = next(fitting(target, matrix, MergedRequirement("torch", f"=={release}"), MergedRequirement(name)), None)
    return solution.builds[name].release if solution else "-"
