"""There are wheels for this system, but none for this Python.

Each release supports about five Python versions, and none supports a 32-bit Python. An index that no longer gets
releases never gains wheels for a new Python. pip says only "No matching distribution found".

```
torch==2.0.1    # with Python 3.12
```

Use a Python that the pin supports, or let the fix move to the nearest release that supports yours.
"""

from collections.abc import Iterator

from torchready.model.finding import Advice, Finding
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import finding_on, python_range
from torchready.rules.recommendation import recommendation

NAME = "python-unsupported"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure, python = context.prediction.failure, context.target.python
    if failure is None or failure.kind != NAME or python is None:
        return
    if failure.cause:
        fact = f"{context.route.tool} cannot lock {failure.requirement}: {failure.cause}."
        yield finding_on(context, NAME, "error", fact, "Raise the lowest Python that the project allows.")
        return
    advice: str | Advice
    requirement = failure.requirement
    supported = python_range([one for one in failure.builds if one.directory] or failure.builds, "or")
    if python.bits != 64:
        fact = (
            f"Python {python} here is {python.bits}-bit, and {requirement.name} has only 64-bit wheels, "
            "so pip will find none."
        )
        version = python if any(build.supports(python) for build in failure.builds) else supported
        advice = f"Install a 64-bit Python {version}, and make the environment again with it."
    else:
        sources = [source for build in failure.builds if (source := context.prediction.sources.offering(build))]
        place = f" on {sources[0].name}" if sources and not context.prediction.sources.has_pypi else ""
        asked = f"This {requirement.name} wheel is not" if requirement.url else f"{requirement} has no wheel{place}"
        fact = f"{asked} for Python {python} on {context.target.platform_name}, so the install will fail."
        if any(build.supports(python) for build in failure.builds):
            fact = f"{requirement} refuses Python {'.'.join(map(str, python.version))}, so the install will fail."
            supported = "of another patch level"
        advice = recommendation(context, f"use Python {supported}" if supported else "")
    yield finding_on(context, NAME, "error", fact, advice, requirement.name)
