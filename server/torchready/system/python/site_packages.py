"""The packages in one site-packages folder, and the traces of installs that did not finish."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from torchready.model.environment import Damage, InstalledPackage
from torchready.model.numbers import parse_numbers
from torchready.system.fs import absolute, names_in, read_text
from torchready.system.python.conda import Record, read_channel
from torchready.system.python.version_file import VersionFile, parse_version_file

# Only these have their files opened. Each is imported under its own name.
INSPECTED = ("torch", "torchvision", "torchaudio", "torchtext", "torchcodec", "xformers")

_METADATA_NAME = re.compile(r"([A-Za-z0-9].*?)(?:-([0-9][^-]*)(?:-py[0-9].*)?)?\.(?:dist-info|egg-info|egg-link|egg)")
_SEPARATORS = re.compile(r"[-_.]+")
# pip sets a folder aside by overwriting the start of its name with these: ~orch, then ~-rch, ~~rch.
_SET_ASIDE = "-~.=%0123456789"


class _Metadata(NamedTuple):
    path: str
    version: str
    source: str | None = None
    """The folder that an egg, or an egg-link's checkout, is imported from."""


def read_site_packages(
    folder: str, conda: Mapping[str, Record], *, files_only: bool
) -> tuple[dict[str, InstalledPackage], list[Damage]]:
    entries = names_in(folder)
    found: dict[str, list[_Metadata]] = {}
    for entry in entries:
        if named := _METADATA_NAME.fullmatch(entry):
            metadata = _metadata(f"{folder}/{entry}", named[1], named[2], files_only)
            found.setdefault(_normalised(named[1]), []).append(metadata)

    packages = {}
    for name, candidates in found.items():
        if name not in INSPECTED and (version := _newest(candidates).version):
            packages[name] = InstalledPackage(name, version, location=folder)

    damage = []
    set_aside = [entry for entry in entries if entry.startswith(("~", "-"))]
    for name in INSPECTED:
        package = None
        if name in found or name in entries:
            package, faults = _inspect(folder, name, found.get(name, []), conda.get(name), files_only)
            damage += faults
        if package:
            packages[name] = package
        if leftovers := [entry for entry in set_aside if _was_named(entry, name)]:
            # A companion that is gone may have been removed on purpose.
            fatal = name == "torch" and package is None
            damage.append(_half_installed(f"an unfinished install of {name} left {leftovers[0]} in {folder}", fatal))
    return packages, damage


def _normalised(name: str) -> str:
    return _SEPARATORS.sub("-", name).lower()


def _metadata(path: str, name: str, version: str | None, files_only: bool) -> _Metadata:
    if not path.endswith(".egg-link"):
        return _Metadata(path, version or _declared_version(path), path if path.endswith(".egg") else None)
    target = read_text(path).partition("\n")[0].strip()
    if files_only or not target:
        return _Metadata(path, "")
    source = absolute(os.path.join(os.path.dirname(path), target))
    return _Metadata(path, _declared_version(f"{source}/{name.replace('-', '_')}.egg-info"), source)


def _declared_version(path: str) -> str:
    # distutils writes egg-info as one file.
    for file in (f"{path}/METADATA", f"{path}/PKG-INFO", f"{path}/EGG-INFO/PKG-INFO", path):
        if found := re.search(r"^Version: *(\S+)", read_text(file, 8192), re.M):
            return found[1]
    return ""


def _newest(candidates: list[_Metadata]) -> _Metadata:
    return candidates[0] if len(candidates) == 1 else max(candidates, key=_written_at)


def _written_at(metadata: _Metadata) -> float:
    try:
        return os.path.getmtime(metadata.path)
    except OSError:
        return 0


def _inspect(
    folder: str, name: str, candidates: list[_Metadata], record: Record | None, files_only: bool
) -> tuple[InstalledPackage | None, list[Damage]]:
    """The package, unless it is certain that it cannot be imported, and what is wrong with it."""
    module = f"{folder}/{name}"
    if not candidates and record and _is_package(module):
        candidates = [_Metadata(record.path, record.version)]
    if not candidates:
        return _without_metadata(folder, name)

    metadata = _newest(candidates)
    editable = metadata.path.endswith(".egg-link")
    source = metadata.source
    if url := _editable_url(metadata.path):
        editable, source = True, None if files_only else _local_path(url)
    if source and not _is_package(module):
        module = next(filter(_is_package, (f"{source}/{name}", f"{source}/src/{name}")), module)
    # An editable install's checkout and a zipped egg may be whole where they cannot be seen.
    elsewhere = editable or source is not None
    if not elsewhere and not _is_package(module):
        entry = os.path.basename(metadata.path)
        return None, [_half_installed(f"{folder} has {entry} but not the {name} package itself")]

    damage = []
    runtime = parse_version_file(read_text(f"{module}/version.py"))
    if name == "torch" and not elsewhere and not os.path.exists(f"{module}/version.py"):
        damage.append(_half_installed(f"{module} has no version.py"))
    if _disagree(candidates):
        agreeing = _agreeing(candidates, runtime)
        metadata = _newest(agreeing or candidates)
        versions = " and ".join(candidate.version for candidate in candidates if candidate.version)
        fatal = runtime.version is not None and not agreeing
        damage.append(_half_installed(f"{folder} has metadata for {name} {versions} at once", fatal))

    version = _declared_version(metadata.path) or metadata.version or runtime.version
    if not version:
        return None, damage
    installer = read_text(f"{metadata.path}/INSTALLER", 64).strip()
    channel = None
    # conda's record outlives a package that pip has replaced.
    if record and installer in ("", "conda") and parse_numbers(record.version) == parse_numbers(version):
        installer, channel = "conda", read_channel(record)
    return InstalledPackage(name, version, *runtime, installer, channel, folder, editable), damage


def _without_metadata(folder: str, name: str) -> tuple[InstalledPackage | None, list[Damage]]:
    module = f"{folder}/{name}"
    if not _is_package(module):
        return None, [_half_installed(f"a removed {name} left the folder {module} behind", fatal=False)]
    runtime = parse_version_file(read_text(f"{module}/version.py"))
    package = InstalledPackage(name, runtime.version, *runtime, location=folder) if runtime.version else None
    return package, [_half_installed(f"{folder} has the {name} package but no metadata for it")]


def _is_package(module: str) -> bool:
    return os.path.isfile(f"{module}/__init__.py") or os.path.isfile(f"{module}/__init__.pyc")


def _disagree(candidates: list[_Metadata]) -> bool:
    """An egg-info beside a dist-info of the same release is how some distributions package it."""
    releases = {parse_numbers(candidate.version) for candidate in candidates if candidate.version}
    return len(releases) > 1 or sum(candidate.path.endswith(".dist-info") for candidate in candidates) > 1


def _agreeing(candidates: list[_Metadata], runtime: VersionFile) -> list[_Metadata]:
    """Those that describe the files on disk. PyPI's metadata lacks the label that version.py has."""
    version = runtime.version or ""
    exact = [candidate for candidate in candidates if candidate.version == version]
    return exact or [
        candidate for candidate in candidates if parse_numbers(candidate.version) == parse_numbers(version)
    ]


def _editable_url(path: str) -> str | None:
    text = read_text(f"{path}/direct_url.json")
    found = re.search(r'"url"\s*:\s*"(file:[^"]*)"', text) if text else None
    return found[1] if found and re.search(r'"editable"\s*:\s*true', text) else None


def _local_path(url: str) -> str:
    from urllib.parse import unquote

    return re.sub(r"^file:(?://(?=/))?(?:/(?=[A-Za-z]:))?", "", unquote(url))


def _was_named(entry: str, name: str) -> bool:
    rest = entry[: len(name)].lstrip(_SET_ASIDE)
    return bool(rest) and len(entry) >= len(name) and name.endswith(rest) and entry[len(name) :][:1] in ("", "-")


def _half_installed(detail: str, fatal: bool = True) -> Damage:
    return Damage("half-installed", detail, fatal)
