"""The listed packages that are installed, but not as the project asks: in another version, or without an extra."""

import re
from typing import NamedTuple

from packaging.utils import canonicalize_name

from torchready.checker.other_requirements import is_present, other_lines, ways_to_install
from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.matrix.add_on_labels import is_version
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.system.dist_info import MetadataEntry, direct_url, metadata_entries, read_distribution
from torchready.system.fs import names_in

_NEED_OF_EXTRA = r"""([\w.-]+)[^;]*;\s*extra\s*==\s*["']([\w.-]+)["']\s*"""
"""As in `soundfile>=0.12; extra == "audio"`. One with a further condition is left out."""


class Mismatch(NamedTuple):
    """A requirement that its installed package does not meet."""

    requirement: MergedRequirement
    version: str
    """The installed one."""
    lacks: tuple[str, ...] = ()
    """What its listed extras add and the environment lacks. With none, it is the version that is excluded."""


def mismatches(report: Report, folder: str) -> list[Mismatch]:
    """Return what differs from the way to install the project in `folder` that the environment follows best."""
    environment = report.context.environment
    if environment is None or report.context.installed is None:
        return []
    ways = ways_to_install(report, folder)
    found = ([one for result in way for one in _mismatches_of(result, environment)] for way in ways)
    return min(found, key=len, default=[])


def _mismatches_of(result: RouteResult, environment: Environment) -> list[Mismatch]:
    matrix, found = result.install.matrix, []
    names = (line.name for line in other_lines(result) if line.specifier or line.extras)
    for name in dict.fromkeys(filter(environment.packages.__contains__, names)):
        requirement = merged_requirement(name, result.install.prediction.lines)
        if version := excluded_version(requirement, environment, matrix):
            found.append(Mismatch(requirement, version))
        elif lacks := missing_from_extras(requirement, environment, matrix):
            found.append(Mismatch(requirement, environment.packages[name].version, lacks))
    return found


def excluded_version(requirement: MergedRequirement, environment: Environment, matrix: Matrix) -> str | None:
    """Return the installed version if the project excludes it. What bears on torch is left to the rules."""
    name = requirement.name
    package = environment.packages.get(name)
    if package is None or requirement.url or not is_version(package.version) or requirement.admits(package.version):
        return None
    bears_on_torch = name in ("numpy", *environment.contents.needed_by_torch)
    if bears_on_torch or matrix.packages.is_followed(name) or environment.conda_owns(name):
        return None
    # A checkout may hold its user's own changes.
    entry = _entry_of(name, environment)
    return None if entry is None or entry.is_egg_link or direct_url(entry.path) else package.version


def missing_from_extras(requirement: MergedRequirement, environment: Environment, matrix: Matrix) -> tuple[str, ...]:
    """Return what an installed package's listed extras add and the environment lacks, as for `datasets[audio]`."""
    entry = _entry_of(requirement.name, environment) if requirement.extras and not requirement.url else None
    if entry is None:
        return ()
    extras = set(map(canonicalize_name, requirement.extras))
    needs = filter(None, (re.fullmatch(_NEED_OF_EXTRA, text) for text in read_distribution(entry).requires))
    names = (canonicalize_name(need[1]) for need in needs if canonicalize_name(need[2]) in extras)
    return tuple(name for name in dict.fromkeys(names) if not is_present(name, environment, matrix))


def _entry_of(name: str, environment: Environment) -> MetadataEntry | None:
    entries = (entry for site in environment.site_packages for entry in metadata_entries(site, names_in(site)))
    return next((entry for entry in entries if entry.name == name), None)
