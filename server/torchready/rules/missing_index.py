"""The build exists, but only on a PyTorch index, and the file names none.

PyPI holds one build for each release and platform, and never one with a label such as `+cu121`. `pip freeze` writes
the label but not the place it came from, so the install ends in "No matching distribution found".

```
torch==2.1.1+cu121
```

The same holds for a dependency that only PyTorch's index has: the triton of a ROCm or XPU build, or of 2.7 and 2.8 on
Arm. The fix adds a `-f` line for each package, which leaves every other package on PyPI:

```
-f https://download.pytorch.org/whl/cu121/torch/
torch==2.1.1+cu121
```
"""

from collections.abc import Iterator

from torchready.model.finding import Advice, Finding
from torchready.resolve.failures import ResolutionFailure
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import describe_unmet
from torchready.rules.recommendation import recommendation, source_advice

NAME = "missing-index"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure = context.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    if unmet := context.prediction.unmet:
        fact = f"{describe_unmet(unmet, context)}, so {context.tool} will refuse the install."
        yield context.finding(NAME, "error", fact, source_advice(unmet, context))
        return

    requirement = failure.requirement
    start = f"{context.tool} will not find {requirement}"
    if failure.cause:
        if requirement.label:
            advice = "Leave the label out, as the source chooses the build."
        else:
            advice = "Correct the source for it."
        yield context.finding(NAME, "error", f"{start}: {failure.cause}.", advice, package=requirement.name)
        return

    if requirement.label:
        on_pypi = f"no build with a label such as +{requirement.label}"
    else:
        on_pypi = f"none for {context.target.platform_name}"
    fact = f"{start}: PyPI has {on_pypi}, and no PyTorch index is configured for it."
    yield context.finding(
        NAME, "error" if failure.certain else "warning", fact, _advice(context, failure), package=requirement.name
    )


def _advice(install: PredictedInstall, failure: ResolutionFailure) -> Advice:
    requirement = failure.requirement
    takes_options = requirement.line is not None and requirement.line.syntax == "lines"
    if not failure.builds:
        if takes_options:
            return _add_page(install, requirement.label, requirement.name)
        return Advice(f"Take it from PyTorch's {requirement.label} index.")
    solution = install.solution
    if not takes_options or solution is None or solution.moves:
        return recommendation(install)
    if requirement.admits(solution.builds[requirement.name].full_version):
        return _add_page(install, solution.torch.directory, requirement.name)
    return recommendation(install)


def _add_page(install: PredictedInstall, directory: str | None, package: str) -> Advice:
    return Advice(f"Add `-f {install.matrix.indexes.url}/{directory}/{package}/` on a line of its own.")
