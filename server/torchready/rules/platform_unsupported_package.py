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
from torchready.model.requirement import Pin
from torchready.resolve.requirements import exact_version
from torchready.rules.context import RouteScene
from torchready.rules.messages import listed

NAME = "platform-unsupported-package"


def check(scene: RouteScene) -> Iterator[Finding]:
    pins = misplaced(scene)
    if not pins:
        return
    systems = systems_with(pins[0], scene)
    verb, them = ("has", "it") if len({pin.name for pin in pins}) == 1 else ("have", "them")
    names, here = listed((pin.name for pin in pins), most=4), SYSTEM_NAMES[scene.target.os]
    fact = f"{names} {verb} no wheels for {here}"
    advice = f"Limit {them} to {listed(SYSTEM_NAMES[system] for system in systems)} with a marker."
    if scene.route.installer == "conda":
        fact, advice = f"{names} {verb} no builds for {here}", f"Use a copy of the file without {them}."
    yield Finding(NAME, "error", f"{fact}, so the install will fail.", advice, pins[0].span)


def systems_with(pin: Pin, scene: RouteScene) -> list[str]:
    return scene.matrix.packages.systems_of(pin.name, exact_version(str(pin.specifier))) or list(SYSTEM_NAMES)


def misplaced(scene: RouteScene) -> list[Pin]:
    sources = scene.prediction.sources
    if sources.unknown and sources.unknown.option and "torch" not in sources.unknown.option.value:
        return []
    if scene.route.installer in ("conda", "pixi"):
        # conda has other names, and other builds. It only shares the lack of CUDA on a Mac.
        on_a_mac = scene.route.installer == "conda" and scene.target.os == "macos" and scene.wants
        return [pin for pin in scene.prediction.pins if on_a_mac and systems_with(pin, scene) == ["linux", "windows"]]
    bound = {option.package for option in scene.route.options if scene.target.applies(option.marker)}
    local = [name.lower().replace("_", "-") for source in sources.all for name in source.files]
    return [
        pin
        for pin in scene.prediction.pins
        if not pin.url
        and not pin.constraint
        and pin.name not in bound
        and scene.target.os not in systems_with(pin, scene)
        and not any(name.startswith(f"{pin.name}-") for name in local)
    ]
