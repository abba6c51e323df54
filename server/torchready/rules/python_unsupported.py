"""There are wheels for this system, but none for this Python.

Each release supports about five Python versions, and none supports a 32-bit Python. An index that no longer gets
releases never gains wheels for a new Python. pip says only "No matching distribution found".

```
torch==2.0.1    # with Python 3.12
```

Use a Python that the pin supports, or let the fix move to the nearest release that supports yours.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.rules.context import RouteScene
from torchready.rules.messages import about, python_range
from torchready.rules.recommendation import way_out

NAME = "python-unsupported"


def check(scene: RouteScene) -> Iterator[Finding]:
    failure, python = scene.prediction.failure, scene.target.python
    if failure is None or failure.kind != NAME or python is None:
        return
    if failure.cause:
        fact = f"{scene.route.tool} cannot lock {failure.want}: {failure.cause}."
        yield about(scene, NAME, "error", fact, "Raise the lowest Python that the project allows.")
        return
    want = failure.want
    supported = python_range([one for one in failure.builds if one.directory] or failure.builds, "or")
    if python.bits != 64:
        fact = (
            f"Python {python} here is {python.bits}-bit, and {want.name} has only 64-bit wheels, so pip will find none."
        )
        version = python if any(build.supports(python) for build in failure.builds) else supported
        advice = f"Install a 64-bit Python {version}, and make the environment again with it."
    else:
        sources = [source for build in failure.builds if (source := scene.prediction.sources.offering(build))]
        place = f" on {sources[0].name}" if sources and not scene.prediction.sources.has_pypi else ""
        asked = f"This {want.name} wheel is not" if want.url else f"{want} has no wheel{place}"
        fact = f"{asked} for Python {python} on {scene.target.platform_name}, so the install will fail."
        if any(build.supports(python) for build in failure.builds):
            fact = f"{want} refuses Python {'.'.join(map(str, python.version))}, so the install will fail."
            supported = "of another patch level"
        advice = way_out(scene, f"use Python {supported}" if supported else "")
    yield about(scene, NAME, "error", fact, advice, want.name)
