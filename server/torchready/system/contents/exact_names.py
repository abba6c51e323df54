"""Packages that work out the name of one library from torch's version, and try no other if that one is missing."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from torchready.matrix.packages import ExactName
from torchready.matrix.values import matches, satisfies
from torchready.model.environment import InstalledPackage
from torchready.model.numbers import dotted, parse_numbers
from torchready.system.contents.packages import Reading, RecordedPackage

# As in libbitsandbytes_cuda128.so and libgraphbolt_pytorch_2.2.1.so.
_VERSION_IN_NAME = re.compile(r"[0-9]+(?:\.[0-9]+)*")


class NamedBuild(NamedTuple):
    """The build of a library that a package would open, as bitsandbytes does `libbitsandbytes_cuda128.so`."""

    paths: Sequence[str]
    """All the package's libraries, but for the other builds of that one."""
    missing: str = ""
    """The path of the build that it would open, if that is not there."""
    is_for_cuda: bool = False
    """The build is chosen by the version of CUDA, and only beside a GPU."""
    variable: str = ""
    """The environment variable that chose the build. Empty if torch did."""


def named_build(package: RecordedPackage, paths: Sequence[str], reading: Reading) -> NamedBuild:
    naming = reading.matrix.packages.exact_name(package.name) if paths else None
    torch = reading.environment.packages.get("torch")
    # Conda and Linux distributions may have patched the choice.
    if naming is None or torch is None or package.is_repackaged:
        return NamedBuild(paths)
    choice = _version_in_name(naming, package, torch, reading)
    builds = [path for path in paths if matches(posixpath.basename(path), naming.files)]
    if choice is None or not builds:
        return NamedBuild(paths)

    version, variable = choice
    named = list(dict.fromkeys(_renamed(path, version) for path in builds))
    # People add a missing build by copying or linking another, so it need not be in the RECORD.
    present = [path for path in named if path in builds or reading.files.size(path) is not None]
    if not present and _is_patched(naming, package, reading):
        return NamedBuild(paths)
    others = [path for path in paths if path not in builds]
    # The shortest name is the usual build, and not the `_nocublaslt` one for old GPUs.
    missing = "" if present else min(named, key=len)
    return NamedBuild([*others, *present], missing, naming.by == "cuda", variable)


def _version_in_name(
    naming: ExactName, package: RecordedPackage, torch: InstalledPackage, reading: Reading
) -> tuple[str, str] | None:
    """Return the version as the package spells it, and any variable that gave it. None if it names no version."""
    of_torch = (torch.cuda or "").replace(".", "") if naming.by == "cuda" else torch.version.partition("+")[0]
    if not of_torch:
        return None
    chosen = reading.target.machine.env.get(naming.variable)
    release = parse_numbers(package.version)
    if chosen in (None, "", of_torch) and release and satisfies(dotted(release), naming.releases):
        return of_torch, ""
    # Later releases of bitsandbytes refuse an empty value, which the earlier ones ignore.
    return None if chosen is None else (chosen, naming.variable)


def _is_patched(naming: ExactName, package: RecordedPackage, reading: Reading) -> bool:
    """Tell whether a module that makes the choice was edited, as people do to have it take the nearest build."""
    modules = (file for file in package.files if matches(file.path, naming.modules) and file.size is not None)
    return any(reading.files.size(f"{package.site}/{file.path}") not in (None, file.size) for file in modules)


def _renamed(path: str, version: str) -> str:
    folder, name = posixpath.split(path)
    return f"{folder}/{_VERSION_IN_NAME.sub(lambda _: version, name, count=1)}"
