"""What the rules on add-ons advise: the wheel for the project's torch, a torch that has one, or a build."""

from functools import lru_cache
from typing import NamedTuple

from torchready.matrix.add_on_labels import is_version
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.values import satisfies
from torchready.model.finding import Finding, FindingData, Severity
from torchready.model.text import Span
from torchready.resolve.add_on_supply import Supply, supplies_of
from torchready.resolve.add_on_wheels import AddOnWheel, wheels_for
from torchready.resolve.stack import StackPackage, package_of
from torchready.rules.add_ons import backend_without_cuda
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.recommendation import move_for


class VersionFault(NamedTuple):
    """What is wrong with one add-on."""

    package: str
    severity: Severity
    fact: str
    advice: str | None
    """None in an environment, where another wheel of the same package is the cure."""
    span: Span | None = None


@lru_cache(maxsize=4)
def supplies(install: PredictedInstall) -> list[Supply]:
    """Return how an install gets its add-ons. Several rules ask this of one install in a row."""
    return supplies_of(install.route, install.prediction, install.target, install.matrix)


def is_installed(install: PredictedInstall, name: str, specifier: str = "") -> bool:
    """Tell whether the environment has a release of a package that the installer would keep."""
    package = install.destination.packages.get(name) if install.destination else None
    return package is not None and (not is_version(package.version) or satisfies(package.version, specifier))


def torch_beside(install: PredictedInstall, name: str) -> StackPackage | None:
    """Return the torch that an add-on will meet: the installed one if it satisfies the files, else the predicted.

    An add-on that is installed already meets a new torch only in a fresh install.
    """
    installed = install.installed
    if installed is None or install.unmet_by(installed) or install.route.root.locks or is_installed(install, name):
        return install.torch
    return installed.torch


def torch_to_advise_for(install: PredictedInstall, name: str = "") -> StackPackage | None:
    """Return the torch whose wheel is worth naming. Where another finding replaces torch, that is the new one."""
    torch = torch_beside(install, name)
    if not install.requirements or (torch and not (torch is install.torch and install.torch_is_wrong)):
        return torch
    return package_of(install.solution.torch) if install.solution else None


def wheel_to_take(install: PredictedInstall, supply: Supply) -> AddOnWheel | None:
    """Return the wheel that a message names and that a fix writes."""
    return wheel_for(install, supply, torch_to_advise_for(install, supply.name))


def wheel_for(install: PredictedInstall, supply: Supply, torch: StackPackage | None) -> AddOnWheel | None:
    """Return the makers' wheel for a torch that the requirements admit, in the same release if possible."""
    if torch is None or torch.variant is None or not torch.official:
        return None
    other = install.others.get(supply.name)
    limits = [limit.specifier for limit in other.limits] if other else []
    wheels = [
        wheel
        for wheel in wheels_for(supply.name, torch.release, torch.variant, install.target, install.matrix)
        if all(satisfies(wheel.release, specifier) for specifier in (supply.specifier, *limits))
    ]
    return min(wheels, key=lambda wheel: wheel.release != supply.release, default=None)


def take_wheel(wheel: AddOnWheel, install: PredictedInstall) -> str:
    """Say in a sentence how to get a wheel."""
    name, torch = f"{wheel.name} {wheel.release}", torch_to_advise_for(install, wheel.name)
    if wheel.on_pypi:
        return f"Use {name} from PyPI, which is built for {torch}."
    if wheel.url:
        return f"Install the wheel of {name} for {torch} from this URL: {wheel.url}"
    if wheel.page is None:
        return f"Install the wheel of {name} that has +{wheel.label} in its name, from that project's releases."
    requirement = f"{wheel.name}=={wheel.release}+{wheel.label}" if wheel.needs_label else f"{name} for {torch}"
    if any(option.value == wheel.page for option in install.route.options):
        return (
            f"Pin {requirement if wheel.needs_label else f'{wheel.name}=={wheel.release}'}, which your -f address"
            " has a wheel of."
        )
    if any(wheel.page in meant for line in install.route.bad_lines for meant in line.rewritten):
        return f"pip ignores -f on a requirement's line, so give it a line of its own: -f {wheel.page}"
    if install.route.root.locks:
        return f"To get {requirement}, add its official list of wheels as its source: {wheel.page}"
    return f"To get {requirement}, add its official list of wheels: -f {wheel.page}"


def another_torch_may_help(install: PredictedInstall, package: str) -> bool:
    """Tell whether the matrix knows of wheels of an add-on for some torch, and its line could take them."""
    if backend_without_cuda(install):
        return False
    table, platform = AddOnTable(install.matrix), install.target.platform
    return any(
        table.wheel_groups(package, platform) or table.built_for(package, platform)
        for supply in supplies(install)
        if supply.name == package and not (supply.kind == "source" and supply.url)
    )


def move_to_wheel(context: RuleContext, name: str) -> str | None:
    """Say in a clause which versions to move to, so that an add-on has a wheel."""
    if context.environment is None and not context.requirements:
        return None
    if (context.torch and context.torch.variant is None) or backend_without_cuda(context):
        return None
    solution = context.solution_for(name) if name in context.others else None
    if solution is None or name not in solution.others:
        return None
    if solution.others[name].keeps_url:
        return f"{move_for(context, name)}, for which this wheel is built"
    if solution.others[name].wheel is None:
        return None
    return f"{move_for(context, name)}, for which {name} has a wheel"


def other_builders(context: RuleContext, name: str, torch: StackPackage | None, *, only_vendors: bool = False) -> str:
    """Return a sentence on wheels that are not the makers' own, or "" if none is known."""
    # They all build for CUDA, and none for a Jetson.
    if backend_without_cuda(context) or context.target.jetson:
        return ""
    release, variant = (torch.release, torch.variant) if torch else (None, None)
    for rebuild in AddOnTable(context.matrix).rebuilds(name, context.target.os, release, variant):
        if rebuild.is_vendors:
            return f"{rebuild.by}'s index may have a ready-made wheel: {rebuild.address}"
        if not only_vendors:
            return f"Unofficial wheels exist, which torchready never installs: {rebuild.address}"
    return ""


def sentences(*parts: str | None) -> str:
    """Join the parts that are there, each with a capital first letter."""
    return " ".join(f"{part[0].upper()}{part[1:]}" for part in parts if part)


def subject_of(supply: Supply) -> str:
    """Name an add-on as the subject of a sentence, with the package that brings it."""
    name = f"{supply.name} {supply.release}" if supply.release and supply.specifier else supply.name
    return f"{name}, which {supply.required_by[-1]} requires," if supply.required_by else name


def add_on_finding(rule: str, severity: Severity, fact: str, advice: str, span: Span | None, package: str) -> Finding:
    return Finding(rule, severity, fact, advice, span, data=FindingData(package=package))
