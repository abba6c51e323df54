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
    systems = systems_with(lines[0], context)
    verb, them = ("has", "it") if len({line.name for line in lines}) == 1 else ("have", "them")
    names, here = listed((line.name for line in lines), most=4), SYSTEM_NAMES[context.target.os]
    fact = f"{names} {verb} no wheels for {here}"
    advice = f"Limit {them} to {listed(SYSTEM_NAMES[system] for system in systems)} with a marker."
    if context.route.installer == "conda":
        fact, advice = f"{names} {verb} no builds for {here}", f"Use a copy of the file without {them}."
    yield Finding(NAME, "error", f"{fact}, so the install will fail.", advice, lines[0].span)


def systems_with(line: RequirementLine, context: PredictedInstall) -> list[str]:
    return context.matrix.packages.systems_of(line.name, exact_version(str(line.specifier))) or list(SYSTEM_NAMES)


def misplaced(context: PredictedInstall) -> list[RequirementLine]:
    sources = context.prediction.sources
    if sources.unknown and sources.unknown.option and "torch" not in sources.unknown.option.value:
        return []
    if context.route.installer in ("conda", "pixi"):
        # conda has other names, and other builds. It only shares the lack of CUDA on a Mac.
        on_a_mac = context.route.installer == "conda" and context.target.os == "macos" and context.requirements
        return [
            line
            for line in context.prediction.lines
            if on_a_mac and systems_with(line, context) == ["linux", "windows"]
        ]
    bound = {option.package for option in context.route.options if context.target.applies(option.marker)}
    local = [name.lower().replace("_", "-") for source in sources.all for name in source.files]
    return [
        line
        for line in context.prediction.lines
        if not line.url
        and not line.constraint
        and line.name not in bound
        and context.target.os not in systems_with(line, context)
        and not any(name.startswith(f"{line.name}-") for name in local)
    ]
