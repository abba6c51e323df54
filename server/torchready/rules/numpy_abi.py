"""NumPy 2 meets a torch that was compiled for NumPy 1.

torch then warns "Failed to initialize NumPy: _ARRAY_API not found", and `tensor.numpy()` fails with "Numpy is not
available". This holds before torch 2.3, and on Windows before 2.4.1. Those releases do not cap NumPy, so pip takes
the newest.

```
torch==2.2.2
numpy
```

The fix caps NumPy below 2. Where NumPy is not listed and is only pulled in, this is `info`. Where another pinned
package is known to cap it, nothing is reported.
"""

from collections.abc import Iterator

from torchready.matrix.values import satisfies
from torchready.model.finding import Finding
from torchready.model.numbers import parse_numbers
from torchready.model.requirement import Pin
from torchready.project.route import Route
from torchready.resolve.requirements import Want, active_pins, want_for
from torchready.rules.context import EnvironmentScene, RouteScene, Scene
from torchready.rules.messages import about

NAME = "numpy-abi"

_EFFECT = 'so converting between tensors and arrays will fail with "Numpy is not available"'


def check(scene: Scene) -> Iterator[Finding]:
    torch = scene.stack.torch if scene.stack else None
    if torch is None or not torch.official or not needs_numpy1(scene, torch.release):
        return
    if isinstance(scene, EnvironmentScene) and torch.variant:
        yield from _installed(scene)
    elif isinstance(scene, RouteScene) and torch.channel:
        yield from _demanded(scene.prediction.pins, torch.release) if torch.channel == "pytorch" else ()
    elif isinstance(scene, RouteScene) and torch.variant and _python_has_numpy2(scene):
        before = scene.route.before
        is_listed = any(pin.name == "numpy" for pin in scene.prediction.pins)
        earlier = _demanded(active_pins(before.pins, scene.target), torch.release) if before and not is_listed else []
        yield from earlier or _listed(scene, torch.release)


def _demanded(pins: list[Pin], release: str) -> list[Finding]:
    """For lines that admit only NumPy 2."""
    numpy = want_for("numpy", pins)
    return [_error(numpy, release)] if numpy.pin and admits_major(numpy, 2) and not admits_major(numpy, 1) else []


def _error(numpy: Want, release: str) -> Finding:
    fact = f"torch {release} needs NumPy 1, and the file asks for {numpy}, {_EFFECT}."
    return Finding(NAME, "error", fact, "Write `numpy<2`.", numpy.span)


def needs_numpy1(scene: Scene, torch_release: str) -> bool:
    return satisfies(torch_release, f"<{scene.matrix.packages.first_torch_with_numpy2(scene.target.os)}")


def _python_has_numpy2(scene: Scene) -> bool:
    python = scene.target.python
    return python is not None and python.version >= scene.matrix.packages.first_python_with_numpy2


def _installed(scene: EnvironmentScene) -> Iterator[Finding]:
    numpy, torch = scene.environment.packages.get("numpy"), scene.environment.packages["torch"]
    # conda-forge compiles its own torch, against the NumPy that its solver then keeps.
    rebuilt = torch.installer == "conda" and torch.channel != "pytorch"
    if numpy and (parse_numbers(numpy.version) or ()) >= (2,) and not rebuilt:
        fact = f"The installed torch {torch.version} needs NumPy 1, and NumPy {numpy.version} is installed, {_EFFECT}."
        yield about(scene, NAME, "error", fact, "Run `torchready install`, which moves NumPy below 2.")


def _listed(scene: RouteScene, release: str) -> Iterator[Finding]:
    numpy = want_for("numpy", scene.prediction.pins)
    if scene.route.locked:
        from torchready.resolve.lockfiles import locked_wants

        numpy = locked_wants({"numpy": numpy}, scene.route.locked, scene.prediction.sources, scene.target).get(
            "numpy", numpy
        )
    if numpy.url or not admits_major(numpy, 2):
        return
    start, advice = f"torch {release} needs NumPy 1", "Write `numpy<2`."
    if numpy.pin and not admits_major(numpy, 1):
        yield _error(numpy, release)
    elif _is_capped(scene) or _keeps_its_numpy(scene):
        return
    elif numpy.pin and scene.prediction.sources.has_pypi:
        yield Finding(
            NAME, "warning", f"{start}, and {scene.route.tool} will pick NumPy 2 here, {_EFFECT}.", advice, numpy.span
        )
    else:
        fact = f"{start}, and a package that pulls NumPy in may bring NumPy 2."
        yield about(scene, NAME, "info", fact, "Add `numpy<2`.")


def _keeps_its_numpy(scene: RouteScene) -> bool:
    """Whether NumPy came with an earlier install, and any release satisfies this one."""
    route = scene.route
    if route.installer == "image":
        return True
    return "torch" in scene.prediction.inherited and route.root.replaces == "unsatisfied" and _has_numpy(route.before)


def _has_numpy(route: Route | None) -> bool:
    return route is not None and (
        route.installer == "image" or any(pin.name == "numpy" for pin in route.pins) or _has_numpy(route.before)
    )


def admits_major(numpy: Want, major: int) -> bool:
    if numpy.exact:
        return numpy.exact.startswith(f"{major}.")
    return any(numpy.admits(f"{major}.{minor}.{patch}") for minor in range(27) for patch in (0, 4))


def _is_capped(scene: RouteScene) -> bool:
    releases = {name: pick.build.release for name, pick in scene.prediction.picks.items()}
    for name, capping in scene.matrix.packages.versions_that_keep_numpy1(scene.target.os).items():
        release = releases.get(name) or want_for(name, scene.prediction.pins).exact
        if release and satisfies(release, capping):
            return True
    return False
