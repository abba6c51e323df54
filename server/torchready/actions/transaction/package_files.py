"""The files that belong to an installed or a staged package, and whether they are as it recorded them."""

import os
from collections.abc import Collection, Iterator

from torchready.system.contents.records import LARGEST_RECORD, BadRecord, RecordedFile, read_record
from torchready.system.dist_info import Distribution, Distributions
from torchready.system.fs import absolute, read_text


def record_of(package: Distribution) -> list[RecordedFile]:
    """Return the rows of the package's RECORD, or none if it is missing or cannot be trusted."""
    try:
        return read_record(f"{package.path}/RECORD")
    except BadRecord:
        return []


def files_of(package: Distribution) -> set[str]:
    """Return the absolute paths of all the package's files, with its scripts and its bytecode."""
    # An old pip writes this list after `setup.py install`.
    if listed := read_text(f"{package.path}/installed-files.txt", LARGEST_RECORD).splitlines():
        return {absolute(os.path.join(package.path, line)) for line in [*listed, "installed-files.txt"] if line}
    return {absolute(os.path.join(package.site, file.path)) for file in record_of(package)}


def wheel_files(package: Distribution) -> list[RecordedFile]:
    """Return the rows that are the same whoever installs the wheel: no script, metadata or bytecode."""
    metadata_folder = f"{os.path.basename(package.path)}/"
    hashed = [file for file in record_of(package) if file.digest and file.is_in_site_packages]
    return [file for file in hashed if not file.path.startswith(metadata_folder) and not file.path.endswith(".pyc")]


def is_whole(package: Distribution, beside: Collection[Distribution] = ()) -> bool:
    """Tell whether its files are all there. Sources may have been patched on purpose, so they need only exist.

    A library must have the size that the package records, or that one of those `beside` it does.
    """
    files = files_of(package)
    inside = (path for path in files if path.startswith(f"{package.site}/") and not path.endswith(".pyc"))
    if not files or not all(map(os.path.exists, inside)):
        return False
    # Conda rewrites the paths inside libraries after RECORD was made.
    if package.installer() == "conda":
        return True
    sizes = {(file.path, os.path.getsize(f"{package.site}/{file.path}")) for file in _sized_libraries(package)}
    for owner in (package, *beside):
        if sizes:
            sizes -= {(file.path, file.size) for file in _sized_libraries(owner)}
    return not sizes


def _sized_libraries(package: Distribution) -> list[RecordedFile]:
    libraries = [file for file in record_of(package) if file.is_library and file.is_in_site_packages]
    return [file for file in libraries if file.size is not None]


def altered_files(package: Distribution) -> Iterator[str]:
    """Yield the files that are there and do not have the recorded hash. This reads every one of them."""
    for file in wheel_files(package):
        if file.matches(f"{package.site}/{file.path}") is False:
            yield file.path


def overwritten_by(staged: Distributions, kept: Collection[Distribution]) -> list[tuple[str, str]]:
    """Pair the name of each kept package with that of a staged one which has other contents for a library of it."""
    new_libraries = {
        file.path: (name, file.digest)
        for name, package in staged.items()
        for file in wheel_files(package)
        if file.is_library
    }
    if not new_libraries:
        return []
    pairs = []
    for package in kept:
        for file in record_of(package):
            if file.path in new_libraries and file.digest:
                name, digest = new_libraries[file.path]
                if digest != file.digest:
                    pairs.append((package.name, name))
    return list(dict.fromkeys(pairs))
