"""A listed package does not exist for this system.

`pip freeze` on Linux writes torch's Linux-only dependencies, such as `triton` and `nvidia-nccl-cu12`, and the file
then fails on Windows and macOS. `triton-windows` fails everywhere else, and so does the URL of a wheel for one system.
All such lines make one finding.

```
nvidia-nccl-cu12==2.21.5
triton==3.1.0
```

A package that is written for CUDA, such as flash-attn, cannot be installed on a Mac, and one such as vllm does not
exist for Windows. Each gets a finding of its own, and installing a toolkit does not help.

The fix adds a marker such as `; sys_platform == "linux"` to each, so that the file still installs them where they
exist. A Mac gets onnxruntime in place of onnxruntime-gpu. If a script imports a package that is left out, the fix names
it.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from torchready.model.finding import Finding
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.requirement import RequirementLine
from torchready.model.urls import file_name
from torchready.resolve.requirements import exact_version
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed

if TYPE_CHECKING:
    from torchready.matrix.add_ons import SystemLimit

NAME = "platform-unsupported-package"
_SYSTEMS_OF_TAGS = {"linux": "linux", "macosx": "macos", "win": "windows"}


def check(context: PredictedInstall) -> Iterator[Finding]:
    lines = misplaced(context)
    add_ons = [line for line in lines if limit_of_add_on(line, context)]
    if others := [line for line in lines if line not in add_ons]:
        yield _without_files(others, context)
    if add_ons:
        from torchready.rules.add_on_systems import for_another_system

        yield from (for_another_system(NAME, line, context) for line in add_ons)


def _without_files(lines: list[RequirementLine], context: PredictedInstall) -> Finding:
    names = [line.name for line in lines]
    verb, pronoun = ("has", "it") if len(set(names)) == 1 else ("have", "them")
    if context.installer.has_markers:
        files = "wheels"
        systems = listed(SYSTEM_NAMES[system] for system in systems_with(lines[0], context))
        advice = f"Limit {pronoun} to {systems} with a `sys_platform` marker."
    else:
        files = "builds"
        is_command = context.route.role == "command"
        advice = f"{'Run the command' if is_command else 'Use a copy of the file'} without {pronoun}."
    fact = f"{listed(names, most=4)} {verb} no {files} for {SYSTEM_NAMES[context.target.os]}, so the install will fail."
    return Finding(NAME, "error", fact, advice, span=lines[0].span)


def systems_with(line: RequirementLine, install: PredictedInstall) -> list[str]:
    """Return the systems that have a line's package."""
    if limit := limit_of_add_on(line, install):
        return list(limit.systems)
    if system := _system_of_plain_wheel(line, install):
        return [system]
    systems = install.matrix.packages[line.name].only_systems(exact_version(str(line.specifier)))
    return systems or list(SYSTEM_NAMES)


def _system_of_plain_wheel(line: RequirementLine, install: PredictedInstall) -> str | None:
    """Return the one system of a wheel that a file names by its URL. Torch's and add-ons' wheels have other rules."""
    name, packages = file_name(line.url) if line.url else "", install.matrix.packages
    if install.route.role != "manifest" or not name.endswith(".whl") or "+" in name:
        return None
    if line.name in packages.family or packages.has_gpu_code(line.name):
        return None
    platform = name.rpartition("-")[2]
    return next((system for word, system in _SYSTEMS_OF_TAGS.items() if word in platform), None)


def limit_of_add_on(line: RequirementLine, install: PredictedInstall) -> "SystemLimit | None":
    is_unnamed_on_a_mac = install.target.os == "macos" and (line.url or "").startswith("git+")
    if (
        not (install.matrix.packages.has_gpu_code(line.name) or is_unnamed_on_a_mac)
        or not install.installer.uses_wheels
    ):
        return None
    from torchready.rules.add_on_systems import system_limit

    return system_limit(line, install)


# A fix asks about the same installs, one for each route and platform, with every draft that it tries.
@lru_cache(maxsize=64)
def misplaced(install: PredictedInstall) -> list[RequirementLine]:
    """Return the lines whose packages do not exist for the target's system."""
    sources, target = install.prediction.sources, install.target
    # A private index may hold anything.
    if sources.unknown and sources.unknown.option and "torch" not in sources.unknown.option.value:
        return []
    if install.installer.uses_conda:
        return _misplaced_for_conda(install)
    with_own_source = {option.package for option in install.route.options if target.applies(option.marker)}
    local_files = [name.lower().replace("_", "-") for source in sources.all for name in source.files]
    return [
        line
        for line in install.prediction.lines
        if not line.constraint
        and target.os not in systems_with(line, install)
        and (not (line.url or line.name in with_own_source) or _no_source_helps(line, install))
        and not any(file.startswith(f"{line.name}-") for file in local_files)
    ]


def _no_source_helps(line: RequirementLine, install: PredictedInstall) -> bool:
    """Tell whether a line's own source is no cure. Others build vllm for Windows, but nobody CUDA code for a Mac."""
    if _system_of_plain_wheel(line, install):
        return True
    limit = limit_of_add_on(line, install)
    return limit is not None and limit.needs_cuda and install.target.os == "macos"


def _misplaced_for_conda(install: PredictedInstall) -> list[RequirementLine]:
    """Return the CUDA packages of a conda file on a Mac. In all else conda's names and builds differ from PyPI's."""
    if install.installer.has_markers or install.target.os != "macos" or not install.requirements:
        return []
    return [line for line in install.prediction.lines if systems_with(line, install) == ["linux", "windows"]]
