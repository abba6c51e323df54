"""A listed package does not exist for this system.

`pip freeze` on Linux writes torch's Linux-only dependencies, such as `triton` and `nvidia-nccl-cu12`, and the file
then fails on Windows and macOS. `triton-windows` fails everywhere else. All such lines make one finding.

```
nvidia-nccl-cu12==2.21.5
triton==3.1.0
```

The fix adds a marker to each, so that the file still installs them where they exist.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.requirement import RequirementLine
from torchready.resolve.requirements import exact_version
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed

NAME = "platform-unsupported-package"


def check(context: PredictedInstall) -> Iterator[Finding]:
    lines = misplaced(context)
    if not lines:
        return
    names = [line.name for line in lines]
    verb, pronoun = ("has", "it") if len(set(names)) == 1 else ("have", "them")
    if context.installer.has_markers:
        files = "wheels"
        systems = listed(SYSTEM_NAMES[system] for system in systems_with(lines[0], context))
        advice = f"Limit {pronoun} to {systems} with a marker."
    else:
        files = "builds"
        advice = f"Use a copy of the file without {pronoun}."
    fact = f"{listed(names, most=4)} {verb} no {files} for {SYSTEM_NAMES[context.target.os]}, so the install will fail."
    yield Finding(NAME, "error", fact, advice, span=lines[0].span)


def systems_with(line: RequirementLine, install: PredictedInstall) -> list[str]:
    """Return the systems that have a line's package."""
    systems = install.matrix.packages[line.name].only_systems(exact_version(str(line.specifier)))
    return systems or list(SYSTEM_NAMES)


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
        if not line.url
        and not line.constraint
        and line.name not in with_own_source
        and target.os not in systems_with(line, install)
        and not any(file.startswith(f"{line.name}-") for file in local_files)
    ]


def _misplaced_for_conda(install: PredictedInstall) -> list[RequirementLine]:
    """Return the CUDA packages of a conda file on a Mac. In all else conda's names and builds differ from PyPI's."""
    if install.installer.has_markers or install.target.os != "macos" or not install.requirements:
        return []
    return [line for line in install.prediction.lines if systems_with(line, install) == ["linux", "windows"]]
