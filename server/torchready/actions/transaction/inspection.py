"""What a plan needs to know about an environment. Nothing here runs a program or changes a file."""

from collections.abc import Collection, Mapping, Sequence

from packaging.markers import default_environment
from packaging.requirements import Requirement

from torchready.actions.transaction.conda_records import refuse_conda_packages
from torchready.actions.transaction.dependencies import (
    RequirementInfo,
    broken_by,
    find_unmet,
    outstanding_requirements,
    requirements_of,
)
from torchready.actions.transaction.install_request import InstallRequest, validate_request
from torchready.actions.transaction.location import require_location
from torchready.actions.transaction.package_installers import installer_for
from torchready.actions.transaction.shown_commands import install_line, log_exact
from torchready.model.environment import Environment
from torchready.model.numbers import dotted
from torchready.system.dist_info import Distribution, Distributions, distributions_in


def importable_packages(sites: Sequence[str]) -> Distributions:
    """Return the packages that an import would find in these folders."""
    packages: dict[str, Distribution] = {}
    for site in reversed(sites):
        distributions = distributions_in(site)
        packages |= {package.name: package for package in distributions}
        # Where one folder has two wheels of a name, neither can be trusted.
        wheel_names = [package.name for package in distributions if package.path.endswith(".dist-info")]
        for name in wheel_names:
            if name.startswith("torch") and wheel_names.count(name) > 1:
                packages.pop(name, None)
    return packages


def install_command(environment: Environment, request: InstallRequest, environ: Mapping[str, str]) -> str | None:
    """Return the command that a user would type for the request, or None if nothing needs to be downloaded."""
    request = validate_request(request)
    location = require_location(environment)
    installed = importable_packages(location.sites)
    outstanding = outstanding_requirements(request, installed)
    reinstalled = list(map(Requirement, request.reinstall))
    refuse_conda_packages(location.prefix, installed, [*outstanding, *reinstalled], request.remove)
    if outstanding or any(Requirement(text).name not in installed for text in request.optional):
        requirements, flags = [*request.requirements, *request.optional], []
    elif reinstalled:
        requirements, flags = list(request.reinstall), ["--no-deps"]
    else:
        return None
    installer = installer_for(environment, location, request, environ)
    log_exact([*installer.command(request), *flags])
    return install_line(installer.name, request, requirements, *flags)


def still_working(
    environment: Environment, installed: Distributions, requirements: Collection[str], planned: Mapping[str, str | None]
) -> list[str]:
    """Return the names of the requirements that would be met, dependencies and all, if only `planned` changed.

    `planned` has a version for each package that is to be installed, and None for each that is to be removed.
    """
    packages = dict(installed)
    for name, version in planned.items():
        if version:
            packages[name] = Distribution(name, version, requires=(), path="")
        else:
            packages.pop(name, None)
    markers = _assumed_markers(environment)
    return [Requirement(text).name for text in requirements if not find_unmet([text], packages, markers)]


def installed_requirements(environment: Environment, packages: Distributions) -> list[tuple[str, Requirement]]:
    """Return the name of each of these installed packages, paired with each thing that it requires."""
    markers = _assumed_markers(environment)
    return [
        (name, need.requirement) for name, package in packages.items() for need in requirements_of(package, markers)
    ]


def required_by_extra(environment: Environment, package: Distribution, extra: str) -> list[Requirement]:
    """Return what an installed package requires only when an extra of it is asked for."""
    markers = _assumed_markers(environment)
    always = {str(need) for need in requirements_of(package, markers)}
    return [need.requirement for need in requirements_of(package, markers, extra) if str(need) not in always]


def broken_since(before: Distributions, environment: Environment) -> list[RequirementInfo]:
    """Return the requirements of unchanged packages that the `before` packages met, and the installed ones do not."""
    now = importable_packages(environment.site_packages)
    changed = {name for name, package in now.items() if name not in before or before[name].version != package.version}
    return broken_by(changed, before, now, _assumed_markers(environment))


def _assumed_markers(environment: Environment) -> dict[str, str]:
    """Return this system's marker values with the environment's Python version, which is close enough for a plan."""
    markers = {name: str(value) for name, value in default_environment().items()}
    if python := environment.python:
        markers |= {"python_version": dotted(python.version[:2]), "python_full_version": dotted(python.version)}
    return markers
