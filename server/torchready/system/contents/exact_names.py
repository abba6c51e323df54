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
    """What a package's choice by name leaves of its libraries."""

    paths: Sequence[str]
    """Its libraries, without the builds that it passes over."""
    missing: str = ""
    """The path of the build that it would open, if that is not there."""
    is_for_cuda: bool = False
    """The build is chosen by the version of CUDA, and only beside a GPU."""
    variable: str = ""
    """The environment variable that chose the build. Empty if torch did."""


def named_build(package: RecordedPackage, paths: Sequence[str], reading: Reading) -> NamedBuild:
    rule = reading.matrix.packages.exact_name(package.name) if paths else None
    torch = reading.environment.packages.get("torch")
    # Conda and Linux distributions may have patched the choice.
    if rule is None or torch is None or package.is_repackaged:
        return NamedBuild(paths)
    version, variable = _version_in_name(rule, package, torch, reading)
    builds = [path for path in paths if matches(posixpath.basename(path), rule.files)]
    if not version or not builds:
        return NamedBuild(paths)

    named = list(dict.fromkeys(_renamed(path, version) for path in builds))
    # People add a missing build by copying or linking another, so it need not be in the RECORD.
    present = [path for path in named if path in builds or reading.files.size(path) is not None]
    if not present and _is_patched(package, reading):
        return NamedBuild(paths)
    others = [path for path in paths if path not in builds]
    missing = "" if present else min(named, key=len)
    return NamedBuild([*others, *present], missing, rule.by == "cuda", variable)


def _version_in_name(
    rule: ExactName, package: RecordedPackage, torch: InstalledPackage, reading: Reading
) -> tuple[str, str]:
    """Return the version as the package spells it, and the variable that gave it. Either may be empty."""
    of_torch = (torch.cuda or "").replace(".", "") if rule.by == "cuda" else torch.version.partition("+")[0]
    if not of_torch:
        return "", ""
    chosen = reading.target.machine.env.get(rule.variable, "")
    release = parse_numbers(package.version)
    if chosen in ("", of_torch) and release and satisfies(dotted(release), rule.releases):
        return of_torch, ""
    return chosen, rule.variable


def _is_patched(package: RecordedPackage, reading: Reading) -> bool:
    """Tell whether a module was edited, as people do to make a package take the nearest build."""
    modules = (file for file in package.files if file.path.endswith(".py") and file.size is not None)
    return any(reading.files.size(f"{package.site}/{file.path}") not in (None, file.size) for file in modules)


def _renamed(path: str, version: str) -> str:
    folder, name = posixpath.split(path)
    return f"{folder}/{_VERSION_IN_NAME.sub(lambda _: version, name, count=1)}"
