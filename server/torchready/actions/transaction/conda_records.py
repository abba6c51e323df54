"""Keeping an install from changing the files that conda has installed."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence

from packaging.requirements import Requirement

from torchready.actions.transaction.dependencies import requirements_of
from torchready.actions.transaction.moves import Move
from torchready.model.errors import UserError
from torchready.system.dist_info import Distribution, Distributions
from torchready.system.fs import names_in, read_bytes, resolves_within
from torchready.system.python.conda import read_prefix, read_records

_MAX_RECORD_SIZE = 1 << 28


def refuse_conda_packages(
    prefix: str, installed: Distributions, requirements: Sequence[Requirement], remove: Collection[str]
) -> None:
    """Refuse a plan that replaces or removes a package of conda's. This can be told before any download."""
    specifiers: dict[str, str | None] = dict.fromkeys(remove)
    specifiers |= {requirement.name: _conda_specifier(requirement) for requirement in requirements}
    affected = [
        installed[name] for name in specifiers if name in installed and resolves_within(installed[name].path, prefix)
    ]
    owners = _owners(prefix, [package.path for package in affected])
    changes = {}
    for package in affected:
        if package.path in owners or _is_installed_by_conda(package, prefix):
            changes[owners.get(package.path, package.name)] = specifiers[package.name]
    if changes:
        raise _refusal(prefix, changes)


def refuse_conda_files(
    prefix: str,
    moves: Sequence[Move],
    uninstalled: Sequence[Distribution],
    staged: Distributions,
    markers: Mapping[str, str],
) -> None:
    """Refuse a swap that moves a file of conda's.

    A wheel can overwrite a conda package of another name, as `tbb` does the libraries in `lib`.
    """
    conda_names = {package.name: package.name for package in uninstalled if _is_installed_by_conda(package, prefix)}
    package_by_path = {move.source: move.package for move in moves}
    for path, owner in _owners(prefix, package_by_path).items():
        conda_names[package_by_path[path]] = owner
    changes = {
        conda_name: _required_specifier(name, staged, markers) if name in staged else None
        for name, conda_name in conda_names.items()
    }
    if changes:
        raise _refusal(prefix, changes)


def _conda_specifier(requirement: Requirement) -> str:
    """Return the specifier without labels and `===`, which conda does not have."""
    return re.sub(r"\+[^,]*", "", str(requirement.specifier)).replace("===", "==")


def _required_specifier(name: str, staged: Distributions, markers: Mapping[str, str]) -> str:
    """Return what the staged packages ask of `name`, since conda may lack the very version that was chosen."""
    requirements = [need.requirement for package in staged.values() for need in requirements_of(package, markers)]
    specifiers = [str(need.specifier) for need in requirements if need.name == name and need.specifier]
    if specifiers:
        return ",".join(dict.fromkeys(specifiers))
    return f"=={staged[name].version.partition('+')[0]}"


def _is_installed_by_conda(package: Distribution, prefix: str) -> bool:
    """Tell by its metadata. Not every conda package says so there, which is why `_owners` is asked too."""
    if package.installer() == "conda":
        return os.path.isdir(f"{prefix}/conda-meta")
    record = read_records(prefix).get(package.name)
    return record is not None and record.version == package.version and not package.installer()


def _owners(prefix: str, paths: Collection[str]) -> dict[str, str]:
    """Return the name of the conda package for each of these files and folders that conda installed."""
    if not paths:
        return {}
    by_relative_path = {os.path.relpath(path, prefix).replace("\\", "/"): path for path in paths}
    owners = {}
    for record_name in names_in(f"{prefix}/conda-meta"):
        # Such as `pytorch-2.5.1-py3.12_cpu_0.json`: the name, the version and the build.
        conda_name = record_name.rsplit("-", 2)[0]
        for file in _recorded_files(prefix, record_name):
            while file and file not in by_relative_path:
                file = file.rpartition("/")[0]
            if file:
                owners[by_relative_path[file]] = conda_name
    return owners


def _recorded_files(prefix: str, record_name: str) -> list[str]:
    """Return the files that a record in conda-meta lists, unless pip has since replaced its package."""
    if not record_name.endswith(".json"):
        return []
    try:
        record = json.loads(read_bytes(f"{prefix}/conda-meta/{record_name}", _MAX_RECORD_SIZE))
        files = [str(file).replace("\\", "/") for file in record["files"]]
    except (ValueError, LookupError, TypeError):
        return []
    metadata = [file for file in files if file.endswith((".dist-info/METADATA", ".egg-info/PKG-INFO"))]
    if metadata and not any(os.path.exists(f"{prefix}/{file}") for file in metadata):
        return []
    return files


def _refusal(prefix: str, changes: Mapping[str, str | None]) -> UserError:
    """Build the error. `changes` has each conda package's new specifier, or None for one that must be removed."""
    conda = read_prefix(prefix, os.environ)
    commands = []
    if specs := [name + specifier for name, specifier in changes.items() if specifier is not None]:
        commands.append(conda.install(specs))
    if names := [name for name, specifier in changes.items() if specifier is None]:
        commands.append(conda.remove(names))
    advice = " and ".join(f"`{command}`" for command in commands)
    return UserError(
        f"The install would change conda's {', '.join(changes)} and leave conda's records wrong, so nothing was "
        f"changed. Run {advice}, then try again."
    )
