"""What a project lists beside torch and its companions, and which of that an environment lacks."""

import re
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.model.paths import relative
from torchready.model.requirement import RequirementLine
from torchready.model.urls import file_name, redacted
from torchready.rules.add_on_advice import supplies
from torchready.rules.context import PredictedInstall
from torchready.rules.platform_unsupported_package import misplaced

_MAIN_FILES = ("requirements.txt", "pyproject.toml", "setup.cfg", "setup.py")
_OPTIONAL_FILE = r"(?i)(?<![a-z])(?:dev|develop|development|tests?|testing|lint|optional|extras?|all|full)(?![a-z])"
_BUILD_WORDS = {"binary", "contrib", "cpu", "directml", "gpu", "headless", "nightly", "rocm", "simd", "windows", "xpu"}
"""The words by which the builds of one package differ in name, as opencv-python and opencv-python-headless do."""


class MissingRequirements(NamedTuple):
    """The packages that a project lists and its environment lacks."""

    names: tuple[str, ...]
    files: tuple[str, ...]
    """The paths of the routes that list them."""
    advice: str | None
    """What to do, where `install` can bring none of them."""


def missing_requirements(report: Report, folder: str) -> MissingRequirements | None:
    """Return what is missing by the way to install the project in `folder` that lacks the least."""
    environment, matrix = report.context.environment, report.context.matrix
    if environment is None or report.context.installed is None:
        return None
    by_conda = [missing_by_conda(result, environment) for result in _conda_files(report, folder)]
    by_wheels = [_missing_by(way, environment, matrix) for way in ways_to_install(report, folder)]
    fewest = min([*by_wheels, *by_conda], key=lambda one: len(one.names))
    return fewest if fewest.names else None


def ways_to_install(report: Report, folder: str) -> list[list[RouteResult]]:
    """Return the routes of each way to install the project in `folder`, other than by conda."""
    own = [result for result in report.own_routes if result.route.project == folder and _is_required(result)]
    if not own and not _conda_files(report, folder):
        return [routes_to_install(report, None, folder)]
    return [routes_to_install(report, result, folder) for result in own]


def _conda_files(report: Report, folder: str) -> list[RouteResult]:
    """Return the project's conda files, if conda made the environment."""
    environment = report.context.environment
    if environment is None or environment.kind != "conda":
        return []
    own = (result for result in report.own_routes if result.route.project == folder)
    return [result for result in own if result.route.profile.uses_conda and result.route.role == "manifest"]


def missing_by_conda(result: RouteResult, environment: Environment) -> MissingRequirements:
    """Return what a conda file lists in vain. Only common packages count, as conda has names of its own."""
    route, matrix = result.route, result.install.matrix
    names = [line.name for line in other_lines(result) if matrix.packages.is_plainly_apart(line.name)]
    names = [name for name in dict.fromkeys(names) if not is_present(name, environment, matrix)]
    update = route.profile.update_command
    command = f"`{update.format(file=relative(route.path, route.project))}`" if update else route.instruction
    return MissingRequirements(tuple(names), (route.path,), f"Run {command}.")


def _is_required(result: RouteResult) -> bool:
    route = result.route
    if route.role != "manifest" or route.profile.uses_conda or route.is_opt_in:
        return False
    return re.search(_OPTIONAL_FILE, relative(route.path, route.project)) is None


def _missing_by(results: Sequence[RouteResult], environment: Environment, matrix: Matrix) -> MissingRequirements:
    advice: dict[str, str | None] = {}
    files = []
    for result in results:
        lines = [line for line in other_lines(result) if has_own_name(line)]
        lines = [line for line in lines if not is_present(line.name, environment, matrix)]
        if projects := _missing_projects(result, environment):
            advice |= projects
            files.append(result.route.path)
        if not lines:
            continue
        unusable, by_hand = not_for_this_machine(result.install), to_install_by_hand(result)
        if names := [line.name for line in lines if line.name not in unusable]:
            advice |= {name: by_hand.get(name) for name in names}
            files.append(result.route.path)
    first = next(iter(advice.values()), None)
    return MissingRequirements(tuple(advice), tuple(dict.fromkeys(files)), first if all(advice.values()) else None)


def _missing_projects(result: RouteResult, environment: Environment) -> dict[str, str | None]:
    """Return the folders that a route lists in vain, as with `-e .`, each with what to do if `install` cannot."""
    route = result.route
    built_with_torch = {build.folder for build in route.local_builds}
    missing: dict[str, str | None] = {}
    for project in route.local_projects:
        if not project.name or project.option.origin or project.name in environment.packages:
            continue
        folder = relative(project.folder, route.project)
        command = f"{route.profile.pip_command} install --no-build-isolation -e ./{folder}"
        by_hand = f"With the environment active, run `{command}`."
        missing[project.name] = by_hand if project.folder in built_with_torch else None
    return missing


def routes_to_install(report: Report, chosen: RouteResult | None, folder: str) -> list[RouteResult]:
    """Return the route that brings torch, and the project's main file where that holds the rest.

    It does beside a README's `pip install torch`, and beside a requirements-gpu.txt that lists only torch.
    """
    main = _main_file(report, chosen.route.project if chosen else folder)
    if chosen is None:
        return [main] if main else []
    if main is None or main.route.path in chosen.route.paths:
        return [chosen]
    is_whole = any(line.name != "numpy" for line in other_lines(chosen))
    is_part = chosen.route.kind == main.route.kind == "requirements" and not main.install.requirements
    return [chosen, main] if chosen.route.role == "command" or is_part or not is_whole else [chosen]


def _main_file(report: Report, folder: str) -> RouteResult | None:
    sub_project = report.project.sub_projects.get(folder)
    routes = [route for route in sub_project.routes if route.root.extra is None] if sub_project else []
    for name in _MAIN_FILES:
        for route in routes:
            if route.path == f"{folder}/{name}" and route.profile.uses_wheels and (route.lines or route.local_projects):
                return report.results_of([route])[0]
    return None


def other_lines(result: RouteResult) -> list[RequirementLine]:
    """Return the lines for this machine, without torch's own, its libraries', and those only for development."""
    matrix = result.install.matrix
    local = {project.name for project in result.route.local_projects}
    return [
        line
        for line in result.install.prediction.lines
        if not (line.constraint or line.in_group or line.name in local or line.name in matrix.family)
        # pip installs `argparse` and `dataclasses`, and Python then imports its own.
        and line.name not in sys.stdlib_module_names
        and line.name not in matrix.packages.misnamed
        and not matrix.packages[line.name].is_pinned_by_torch(release_changes=False)
    ]


def has_own_name(line: RequirementLine) -> bool:
    """Tell whether a line states its package's name. That of a bare repository's address is a guess."""
    if line.url is None or line.name_span != line.span:
        return True
    return "egg=" in line.url or file_name(line.url).endswith(".whl")


def is_present(name: str, environment: Environment, matrix: Matrix) -> bool:
    """Tell whether a package is installed, or another that is imported in its place."""
    installed = environment.packages
    if name in installed or (environment.conda and name in environment.conda.records):
        return True
    if any(name in group and not installed.keys().isdisjoint(group) for group in matrix.packages.alternatives):
        return True
    stem = _stem(name)
    # torch-directml is no build of torch.
    return any(_stem(other) == stem for other in installed if other not in matrix.family)


# The editor's status asks after every edit.
@lru_cache(maxsize=4096)
def _stem(name: str) -> tuple[str, ...]:
    return tuple(word for word in name.replace("pytorch-triton", "triton").split("-") if word not in _BUILD_WORDS)


def not_for_this_machine(install: PredictedInstall) -> dict[str, str]:
    """Return, by listed package, the sentences that say why it cannot run here."""
    from torchready.rules.cuda_only import cuda_only_supplies

    notes = {
        line.name: f"{line.name} does not exist for {install.target.platform_name}, so it is not installed."
        for line in misplaced(install)
    }
    for supply, row in cuda_only_supplies(install):
        subject = f"PyPI's {supply.name} is for CUDA only, so it"
        if supply.required_by:
            subject = f"{supply.line.name} needs {supply.name}, which is for CUDA only, so it"
        notes[supply.line.name] = f"{subject} is not installed. {row.instead}"
    return notes


def to_install_by_hand(result: RouteResult) -> dict[str, str]:
    """Return, by listed package, what to do about an add-on that would be compiled or would not load."""
    install, notes = result.install, {}
    for supply in supplies(install):
        name = supply.line.name
        fault = next((one for one in result.findings if one.fails and one.data.package == supply.name), None)
        if supply.kind == "source":
            what = f"{name} needs {supply.name}, which" if supply.required_by else name
            command = f"{install.installer.pip_command} install --no-build-isolation {_argument_for(supply.line)}"
            notes[name] = (
                f"{what} has to be compiled, and that can take an hour, so it is left to you. "
                f"With the environment active, run `{command}`."
            )
        elif fault and (supply.kind == "absent" or supply.tag.torch):
            notes[name] = fault.message
        elif supply.kind == "absent":
            notes[name] = f"PyPI does not have the {supply.name} that is meant. Install it as its makers describe."
    return notes


def _argument_for(line: RequirementLine) -> str:
    if line.url:
        return f'"{redacted(line.url)}"'
    return f'"{line.name}{line.specifier}"' if line.specifier else line.name
