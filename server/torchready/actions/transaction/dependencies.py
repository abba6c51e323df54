"""Checks packages against what is required of them. Choosing versions is left to the installer."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from torchready.actions.transaction.distributions import Distribution, Packages
from torchready.actions.transaction.install_request import InstallRequest, requirement


class Demand(NamedTuple):
    requirement: Requirement
    by: str
    """A package's name and version, or other words that can stand before "needs"."""

    def __str__(self) -> str:
        return f"{self.by} needs {self.requirement}"


def outstanding(order: InstallRequest, present: Packages) -> list[Requirement]:
    """The ordered requirements that what is installed does not already meet."""
    wanted = map(requirement, order.requirements)
    return [each for each in wanted if each.name not in present or not _already_met(each, present[each.name], order)]


def _already_met(wanted: Requirement, installed: Distribution, order: InstallRequest) -> bool:
    if wanted.url or wanted.name in order.remove or not _accepts(wanted, installed):
        return False
    pinned = _pinned_version(wanted)
    if pinned is None or not wanted.name.startswith(("torch", "xformers")):
        return not installed.files() or installed.is_whole()
    # To an installer, 2.5.1+cpu meets ==2.5.1. Here only the very same build does.
    if "+" in pinned:
        return installed.is_whole()
    from_default_index = (
        "+" not in installed.version
        and installed.installer() != "conda"
        and not os.path.exists(f"{installed.path}/direct_url.json")
    )
    return from_default_index and not order.addresses and installed.is_whole()


def _pinned_version(wanted: Requirement) -> str | None:
    exact = (each.version for each in wanted.specifier if each.operator in ("==", "===") and "*" not in each.version)
    return next(exact, None)


def _accepts(wanted: Requirement, candidate: Distribution) -> bool:
    try:
        return wanted.specifier.contains(candidate.version, prereleases=True)
    except InvalidVersion:
        return not wanted.specifier


def usable(packages: Packages) -> dict[str, Distribution]:
    """The packages of CUDA 12 and 13 overwrite each other's files, and leave their metadata behind."""
    return {name: each for name, each in packages.items() if not name.startswith("nvidia-") or each.has_its_libraries()}


def unmet(
    wanted: Iterable[str], packages: Packages, markers: Mapping[str, str], constraints: Iterable[str] = ()
) -> dict[str, list[Demand]]:
    """The demands on each package that `wanted` needs, directly or not, and that is missing or does not fit."""
    roots = [Demand(Requirement(text), "the plan") for text in wanted]
    limits = [Demand(Requirement(text), "the project") for text in constraints]
    fitting = dict(packages)
    while True:
        demands = _demands(roots, fitting, markers)
        for limit in limits:
            demands.get(limit.requirement.name, []).append(limit)
        unfit = (
            name
            for name, on_it in demands.items()
            if name in fitting and not all(_accepts(demand.requirement, fitting[name]) for demand in on_it)
        )
        # One at a time, nearest the roots first: the others may be unfit only by this one's demands.
        if (nearest := next(unfit, None)) is None:
            return {name: on_it for name, on_it in demands.items() if name not in fitting}
        del fitting[nearest]


def _demands(roots: Sequence[Demand], packages: Packages, markers: Mapping[str, str]) -> dict[str, list[Demand]]:
    demands: dict[str, list[Demand]] = {}
    queue = list(roots)
    followed = set()
    for demand in queue:
        name = demand.requirement.name
        demands.setdefault(name, []).append(demand)
        for extra in ("", *sorted(demand.requirement.extras)):
            if name in packages and (name, extra) not in followed:
                followed.add((name, extra))
                queue += demands_of(packages[name], markers, extra)
    return demands


def demands_of(package: Distribution, markers: Mapping[str, str], extra: str = "") -> list[Demand]:
    found = []
    for text in package.requires:
        try:
            parsed = Requirement(text)
        except InvalidRequirement:
            # Older installers took such lines, and it is too late to refuse a package over one.
            continue
        if parsed.marker is None or parsed.marker.evaluate({**markers, "extra": extra}):
            parsed.name, parsed.marker = canonicalize_name(parsed.name), None
            found.append(Demand(parsed, f"{package.name} {package.version}"))
    return found


def merged(name: str, demands: Sequence[Demand]) -> str:
    """One requirement that stands for all the demands on a package."""
    specifier = SpecifierSet()
    for demand in demands:
        if demand.requirement.url:
            return f"{name} @ {demand.requirement.url}"
        specifier &= demand.requirement.specifier
    return f"{name}{specifier}"


def broken_by(changed: Collection[str], before: Packages, after: Packages, markers: Mapping[str, str]) -> list[Demand]:
    """The demands of the packages that stay which were met before the change, and are not after it."""

    def is_met(demand: Demand, packages: Packages) -> bool:
        name = demand.requirement.name
        return name in packages and _accepts(demand.requirement, packages[name])

    staying = [each for name, each in after.items() if name not in changed]
    demands = [demand for each in staying for demand in demands_of(each, markers)]
    # A requirement with extras, such as `datasets[audio]`, brings demands of its own.
    for need in [demand.requirement for demand in demands]:
        if need.name in after and need.name not in changed:
            demands += [one for extra in sorted(need.extras) for one in demands_of(after[need.name], markers, extra)]
    broken = {str(demand): demand for demand in demands if is_met(demand, before) and not is_met(demand, after)}
    return list(broken.values())
