"""Keeps an install from changing files that conda's records say are conda's."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence

from packaging.requirements import Requirement

from torchready.actions.transaction.dependencies import demands_of
from torchready.actions.transaction.distributions import Distribution, Packages
from torchready.actions.transaction.moves import Move
from torchready.actions.transaction.programs import command_line
from torchready.model.errors import UserError
from torchready.system.fs import is_within, names_in, read_bytes
from torchready.system.python.conda import read_records

_WHOLE_FILE = 1 << 28


def refuse_condas_packages(
    prefix: str, present: Packages, wanted: Sequence[Requirement], removed: Collection[str]
) -> None:
    """What can be told from the plan, before anything is downloaded."""
    specifiers: dict[str, str | None] = dict.fromkeys(removed)
    specifiers |= {each.name: re.sub(r"\+[^,]*", "", str(each.specifier)).replace("===", "==") for each in wanted}
    going = [present[name] for name in specifiers if name in present and is_within(present[name].path, prefix)]
    owners = _owners(prefix, [each.path for each in going])
    needed = {
        owners.get(each.path, each.name): specifiers[each.name]
        for each in going
        if each.path in owners or _is_condas(each, prefix)
    }
    if needed:
        raise _refusal(prefix, needed)


def refuse_condas_files(
    prefix: str, moves: Sequence[Move], leaving: Sequence[Distribution], staged: Packages, markers: Mapping[str, str]
) -> None:
    """A wheel can also overwrite a conda package of another name, as `tbb` does the libraries in `lib`."""
    packages = {move.source: move.package for move in moves}
    owners = {packages[path]: owner for path, owner in _owners(prefix, packages).items()}
    owners = {each.name: each.name for each in leaving if _is_condas(each, prefix)} | owners
    needed = {owner: _specifier(name, staged, markers) if name in staged else None for name, owner in owners.items()}
    if needed:
        raise _refusal(prefix, needed)


def _specifier(name: str, staged: Packages, markers: Mapping[str, str]) -> str:
    """What the new packages ask of it, since conda may lack the very version that was chosen."""
    needs = [demand.requirement for each in staged.values() for demand in demands_of(each, markers)]
    asked = dict.fromkeys(str(need.specifier) for need in needs if need.name == name and need.specifier)
    return ",".join(asked) or f"=={staged[name].version.partition('+')[0]}"


def _is_condas(package: Distribution, prefix: str) -> bool:
    """By its metadata. Not every conda package says so there, which is why the lists of files are read too."""
    record = read_records(prefix).get(package.name)
    if package.installer() == "conda":
        return os.path.isdir(f"{prefix}/conda-meta")
    return record is not None and record.version == package.version and not package.installer()


def _owners(prefix: str, paths: Collection[str]) -> dict[str, str]:
    """For each of these files and folders that conda installed, the name of its conda package."""
    wanted = {os.path.relpath(path, prefix).replace("\\", "/"): path for path in paths}
    owners = {}
    for entry in names_in(f"{prefix}/conda-meta") if wanted else ():
        files = _recorded_files(f"{prefix}/conda-meta/{entry}") if entry.endswith(".json") else []
        metadata = [file for file in files if file.endswith((".dist-info/METADATA", ".egg-info/PKG-INFO"))]
        # pip has replaced this package already, so the record speaks of files that are gone.
        if metadata and not any(os.path.exists(f"{prefix}/{file}") for file in metadata):
            continue
        for file in files:
            while file and file not in wanted:
                file = file.rpartition("/")[0]
            if file:
                owners[wanted[file]] = entry.rsplit("-", 2)[0]
    return owners


def _recorded_files(record: str) -> list[str]:
    try:
        return [str(file).replace("\\", "/") for file in json.loads(read_bytes(record, _WHOLE_FILE))["files"]]
    except (ValueError, LookupError, TypeError):
        return []


def _refusal(prefix: str, needed: Mapping[str, str | None]) -> UserError:
    """`needed` has, for each conda package, the specifier of the version that must come, or None if it must go."""
    specs = [name + specifier for name, specifier in needed.items() if specifier is not None]
    going = [name for name, specifier in needed.items() if specifier is None]
    commands = [["conda", verb, "--prefix", prefix, *words] for verb, words in (("install", specs), ("remove", going))]
    advice = " and ".join(f"`{command_line(command)}`" for command in commands if command[4:])
    return UserError(
        f"The install would change conda's {', '.join(needed)} and leave conda's records wrong, so nothing was "
        f"changed. Run {advice}, then try again."
    )
