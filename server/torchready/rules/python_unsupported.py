"""There are wheels for this system, but none for this Python.

Each release supports about five Python versions, and none supports a 32-bit Python. An index that no longer gets
releases never gains wheels for a new Python. pip says only "No matching distribution found".

```
torch==2.0.1    # with Python 3.12
```

Use a Python that the pin supports, or let the fix move to the nearest release that supports yours. On a GPU
vendor's own index this is a warning, as not all of its wheels are known.
"""

from collections.abc import Iterator

from torchready.model.finding import Advice, Finding
from torchready.model.machine import Python
from torchready.model.numbers import dotted
from torchready.resolve.failures import ResolutionFailure
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import python_range
from torchready.rules.recommendation import recommendation

NAME = "python-unsupported"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure, python = context.prediction.failure, context.target.python
    if failure is None or failure.kind != NAME or python is None:
        return
    requirement = failure.requirement
    if failure.cause:
        fact = f"{context.tool} cannot lock {requirement}: {failure.cause}."
        yield context.finding(NAME, "error", fact, "Raise the oldest Python version that the project allows.")
        return

    has_wheel = any(build.supports(python) for build in failure.builds)
    supported = _supported_pythons(failure)
    if python.bits != 64:
        fact = (
            f"Python {python} here is {python.bits}-bit, and {requirement.name} has only 64-bit wheels, "
            "so pip will find none."
        )
        wanted = python if has_wheel else supported
        advice = Advice(f"Install a 64-bit Python {wanted}, and create the environment again with it.")
    elif has_wheel:
        fact = f"{requirement} excludes exactly Python {dotted(python.version)}, so the install will fail."
        advice = recommendation(context)
    else:
        outcome = "will fail" if failure.certain else "is likely to fail"
        fact = f"{_describe_missing_wheel(context, failure, python)}, so the install {outcome}."
        if supported:
            fact += f" It needs Python {supported}."
        advice = recommendation(context)
    is_certain = failure.certain or python.bits != 64
    yield context.finding(NAME, "error" if is_certain else "warning", fact, advice, package=requirement.name)


def _supported_pythons(failure: ResolutionFailure) -> str:
    on_index = [build for build in failure.builds if build.directory]
    return python_range(on_index or failure.builds, "or")


def _describe_missing_wheel(install: PredictedInstall, failure: ResolutionFailure, python: Python) -> str:
    requirement, sources = failure.requirement, install.prediction.sources
    here = f"for Python {python} on {install.target.platform_name}"
    if requirement.url:
        return f"This {requirement.name} wheel is not {here}"
    if not sources.has_pypi:
        for build in failure.builds:
            if source := sources.offering(build):
                return f"{requirement} has no wheel on {source.name} {here}"
    return f"{requirement} has no wheel {here}"
