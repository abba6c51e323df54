"""Where a package came from, and where its libraries lie when no RECORD lists them."""

import os
import posixpath
import re
from collections.abc import Iterator

from torchready.system import fs
from torchready.system.contents.packages import Reading, RecordedPackage
from torchready.system.contents.records import RecordedFile
from torchready.system.dist_info import direct_url, editable_sources, linked_sources

_BUILT_HERE = re.compile(r"^Tag: \S+-linux_\w+\s*$", re.MULTILINE)
_SOURCE_VERSION = re.compile(r"a0\+|\+git")


def library_paths(package: RecordedPackage, reading: Reading) -> list[str]:
    """List a package's libraries: those in its RECORD, or else those that lie directly in its top-level folders."""
    if package.libraries:
        paths = [f"{package.site}/{file.path}" for file in package.libraries]
        if package.is_repackaged:
            return [path for path in paths if reading.files.size(path) is not None]
        return paths
    paths = []
    for folder in _unrecorded_folders(package, reading):
        for module in _top_level_modules(package, reading):
            names = [name for name in reading.files.names_in(folder) if name.startswith(f"{module}.")]
            names += [f"{module}/{name}" for name in reading.files.names_in(f"{folder}/{module}")]
            paths += [f"{folder}/{name}" for name in names if RecordedFile(name, "", None).is_library]
    return paths


def _unrecorded_folders(package: RecordedPackage, reading: Reading) -> Iterator[str]:
    if package.metadata.endswith(".egg"):
        yield package.metadata
    elif checkout := _checkout(package, reading):
        # A checkout that compiles nothing is left alone, since each file that is saved in it would empty the cache.
        if not reading.files_only and reading.files.size(f"{checkout}/setup.py") is not None:
            yield from (checkout, f"{checkout}/src")
    elif not package.files and not package.record_fault:
        yield package.site


def _checkout(package: RecordedPackage, reading: Reading) -> str | None:
    if package.metadata.endswith(".egg-link"):
        reading.files.size(package.metadata)
        checkout = linked_sources(package.metadata)
    elif any(file.path.endswith("/direct_url.json") for file in package.files):
        reading.files.size(f"{package.metadata}/direct_url.json")
        checkout = editable_sources(package.metadata)
    else:
        return None
    return fs.absolute(checkout) if checkout else None


def _top_level_modules(package: RecordedPackage, reading: Reading) -> list[str]:
    module = package.name.replace("-", "_")
    folders = [package.metadata, f"{package.metadata}/EGG-INFO"]
    if package.metadata.endswith(".egg-link"):
        folders = [f"{_checkout(package, reading)}/{module}.egg-info"]
    for folder in folders:
        if names := reading.files.read_text(f"{folder}/top_level.txt").split():
            return [name for name in names if name.isidentifier()]
    return [module]


def recorded_path(path: str, package: RecordedPackage) -> str:
    """Spell a library's path as a RECORD would. That of an editable install leads out of site-packages."""
    try:
        return os.path.relpath(path, package.site).replace(os.sep, "/")
    except ValueError:
        # On Windows, no relative path leads to another drive.
        return path


def path_in_package(path: str, package: RecordedPackage) -> str:
    """Leave out the folders above a package, whose names say nothing about its libraries."""
    if path.startswith(f"{package.site}/"):
        return path.removeprefix(f"{package.site}/")
    return posixpath.basename(path)


def origin(package: RecordedPackage, reading: Reading) -> str:
    """Return the address or folder that a package was installed from, as pip takes it, without credentials."""
    if checkout := _checkout(package, reading):
        return checkout
    reading.files.size(f"{package.metadata}/direct_url.json")
    return direct_url(package.metadata) or ""


def is_from_index(package: RecordedPackage, reading: Reading) -> bool:
    """Tell whether a package was asked for by its name, and not by an address or a folder."""
    if package.is_repackaged:
        return True
    return package.metadata.endswith(".dist-info") and not origin(package, reading)


def is_built_from_source(package: RecordedPackage, reading: Reading) -> bool:
    """Tell whether a package that links to torch was compiled on the spot, as the tag `linux_x86_64` suggests."""
    if package.is_repackaged:
        return False
    if _SOURCE_VERSION.search(package.version):
        return True
    # PyTorch's own wheels had that tag for years, and so have those with a label on their makers' pages.
    if package.name in reading.matrix.family or "+" in package.version:
        return False
    return _BUILT_HERE.search(reading.files.read_text(f"{package.metadata}/WHEEL")) is not None
