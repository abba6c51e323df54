"""The packages in one site-packages folder, and the traces of installs that did not finish."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchready.model.conda import CondaRecord
from torchready.model.environment import Damage, InstalledPackage
from torchready.model.numbers import parse_numbers
from torchready.system.dist_info import (
    MetadataEntry,
    declared_version,
    editable_sources,
    installer_of,
    linked_sources,
    metadata_entries,
)
from torchready.system.fs import absolute, names_in, read_text
from torchready.system.python.conda import read_channel
from torchready.system.python.version_file import VersionFile, parse_version_file

INSPECTED = ("torch", "torchvision", "torchaudio", "torchtext", "torchcodec", "xformers")
"""The only packages whose files are opened. Each is imported under its own name."""

# pip sets a folder aside by overwriting the start of its name with these: ~orch, then ~-rch, ~~rch.
_SET_ASIDE = "-~.=%0123456789"

_Inspection = tuple[InstalledPackage | None, list[Damage]]
"""A package, unless it is certain that it cannot be imported, and what is wrong with it."""


class _Metadata(NamedTuple):
    path: str
    version: str
    sources: str | None = None
    """The folder that an egg, or an egg-link's checkout, is imported from."""


def read_site_packages(
    folder: str, conda: Mapping[str, CondaRecord], *, files_only: bool
) -> tuple[dict[str, InstalledPackage], list[Damage]]:
    """Read a folder's packages and its damage. With `files_only`, no path that its files name is followed."""
    names = names_in(folder)
    metadata: dict[str, list[_Metadata]] = {}
    for entry in metadata_entries(folder, names):
        metadata.setdefault(entry.name, []).append(_read_metadata(entry, files_only))

    packages = {}
    for name, candidates in metadata.items():
        if name not in INSPECTED and (version := _newest(candidates).version):
            packages[name] = InstalledPackage(name, version, location=folder)

    damage = []
    set_aside = [name for name in names if name.startswith(("~", "-"))]
    for name in INSPECTED:
        if name in metadata or name in names:
            package, faults = _inspect(folder, name, metadata.get(name, []), conda.get(name), files_only)
            damage += faults
            if package:
                packages[name] = package
        if leftovers := [entry for entry in set_aside if _was_named(entry, name)]:
            # A companion that is gone may have been removed on purpose.
            fatal = name == "torch" and name not in packages
            damage.append(_half_installed(f"an unfinished install of {name} left {leftovers[0]} in {folder}", fatal))
    return packages, damage


def _read_metadata(entry: MetadataEntry, files_only: bool) -> _Metadata:
    if not entry.is_egg_link:
        version = entry.version or declared_version(entry.path)
        return _Metadata(entry.path, version, entry.path if entry.is_egg else None)
    sources = linked_sources(entry.path)
    if files_only or sources is None:
        return _Metadata(entry.path, "")
    sources = absolute(sources)
    egg_info = f"{sources}/{entry.spelled_name.replace('-', '_')}.egg-info"
    return _Metadata(entry.path, declared_version(egg_info), sources)


def _newest(candidates: Sequence[_Metadata]) -> _Metadata:
    return candidates[0] if len(candidates) == 1 else max(candidates, key=_written_at)


def _written_at(metadata: _Metadata) -> float:
    try:
        return os.path.getmtime(metadata.path)
    except OSError:
        return 0


def _inspect(
    folder: str, name: str, candidates: Sequence[_Metadata], record: CondaRecord | None, files_only: bool
) -> _Inspection:
    if not candidates and record and _is_package(f"{folder}/{name}"):
        candidates = [_Metadata(record.path, record.version)]
    if not candidates:
        return _without_metadata(folder, name)

    metadata = _newest(candidates)
    editable, sources = metadata.path.endswith(".egg-link"), metadata.sources
    if (checkout := editable_sources(metadata.path)) is not None:
        editable = True
        sources = None if files_only else checkout
    module = _module_folder(folder, name, sources)
    # An editable install's checkout and a zipped egg may be whole where they cannot be seen.
    is_elsewhere = editable or sources is not None
    damage = []
    runtime = parse_version_file(read_text(f"{module}/version.py"))
    if not is_elsewhere and not _is_package(module):
        # It still counts as installed, as it does for pip, so that a repair brings back the same release.
        entry = os.path.basename(metadata.path)
        damage.append(_half_installed(f"{folder} has {entry} but not the {name} package itself", unimportable=name))
    elif name == "torch" and not is_elsewhere and not os.path.exists(f"{module}/version.py"):
        damage.append(_half_installed(f"{module} has no version.py", unimportable=name))
    if _disagree(candidates):
        agreeing = _agreeing(candidates, runtime)
        metadata = _newest(agreeing or candidates)
        versions = " and ".join(candidate.version for candidate in candidates if candidate.version)
        fatal = runtime.version is not None and not agreeing
        damage.append(_half_installed(f"{folder} has metadata for {name} {versions} at once", fatal))

    version = declared_version(metadata.path) or metadata.version or runtime.version
    if not version:
        return None, damage
    installer, channel = _origin(metadata, version, record)
    package = InstalledPackage(
        name, version, *runtime, installer=installer, channel=channel, location=folder, editable=editable
    )
    return package, damage


def _module_folder(folder: str, name: str, sources: str | None) -> str:
    """Return the folder that Python imports the package from: in site-packages, or else among its sources."""
    in_site_packages = f"{folder}/{name}"
    if sources:
        for module in (in_site_packages, f"{sources}/{name}", f"{sources}/src/{name}"):
            if _is_package(module):
                return module
    return in_site_packages


def _origin(metadata: _Metadata, version: str, record: CondaRecord | None) -> tuple[str, str | None]:
    """Return the tool that installed a package, and its channel if that was conda."""
    installer = installer_of(metadata.path)
    # conda's record outlives a package that pip has replaced.
    if record and installer in ("", "conda") and parse_numbers(record.version) == parse_numbers(version):
        return "conda", read_channel(record)
    return installer, None


def _without_metadata(folder: str, name: str) -> _Inspection:
    module = f"{folder}/{name}"
    if not _is_package(module):
        return None, [_half_installed(f"a removed {name} left the folder {module} behind", fatal=False)]
    runtime = parse_version_file(read_text(f"{module}/version.py"))
    package = InstalledPackage(name, runtime.version, *runtime, location=folder) if runtime.version else None
    return package, [_half_installed(f"{folder} has the {name} package but no metadata for it")]


def _is_package(module: str) -> bool:
    return os.path.isfile(f"{module}/__init__.py") or os.path.isfile(f"{module}/__init__.pyc")


def _disagree(candidates: Sequence[_Metadata]) -> bool:
    """Tell whether metadata is left from two installs. Some systems ship an egg-info and a dist-info of one release."""
    releases = {parse_numbers(candidate.version) for candidate in candidates if candidate.version}
    dist_infos = [candidate for candidate in candidates if candidate.path.endswith(".dist-info")]
    return len(releases) > 1 or len(dist_infos) > 1


def _agreeing(candidates: Sequence[_Metadata], runtime: VersionFile) -> list[_Metadata]:
    """Return the metadata that describes the files on disk. PyPI's lacks the label that version.py has."""
    version = runtime.version or ""
    if exact := [candidate for candidate in candidates if candidate.version == version]:
        return exact
    return [candidate for candidate in candidates if parse_numbers(candidate.version) == parse_numbers(version)]


def _was_named(entry: str, name: str) -> bool:
    """Tell whether an entry that pip set aside was a package's: "~orch-2.5.1.dist-info" was torch's."""
    start, rest = entry[: len(name)], entry[len(name) :]
    kept_letters = start.lstrip(_SET_ASIDE)
    if len(start) < len(name) or not kept_letters:
        return False
    return name.endswith(kept_letters) and rest[:1] in ("", "-")


def _half_installed(detail: str, fatal: bool = True, unimportable: str = "") -> Damage:
    return Damage("half-installed", detail, fatal, unimportable)
