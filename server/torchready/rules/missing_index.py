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
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import finding_on
from torchready.rules.recommendation import recommendation
from torchready.rules.unmet_dependency import source_for, unmet_need

NAME = "missing-index"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure = context.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    advice: str | Advice
    requirement, solution = failure.requirement, context.solution
    if unmet := context.prediction.unmet:
        fact = f"{unmet_need(unmet, context)}, so {context.route.tool} will refuse the install."
        yield finding_on(context, NAME, "error", fact, source_for(unmet, context))
        return
    if failure.cause:
        fact = f"{context.route.tool} will not find {requirement}: {failure.cause}."
        advice = (
            "Leave the label out, as the source chooses the build."
            if requirement.label
            else "Correct the source for it."
        )
        yield finding_on(context, NAME, "error", fact, advice, requirement.name)
        return
    lack = (
        f"no build with a label such as +{requirement.label}"
        if requirement.label
        else f"none for {context.target.platform_name}"
    )
    fact = (
        f"{context.route.tool} will not find {requirement}: PyPI has {lack}, and no PyTorch index is configured for it."
    )
    page = f"Add `-f {context.matrix.indexes.url}/{{}}/{requirement.name}/` on a line of its own."
    in_lines = requirement.line is not None and requirement.line.syntax == "lines"
    if not failure.builds:
        advice = page.format(requirement.label) if in_lines else f"Take it from PyTorch's {requirement.label} index."
    elif (
        in_lines
        and solution
        and not solution.moves
        and requirement.admits(solution.builds[requirement.name].full_version)
    ):
        advice = page.format(solution.torch.directory)
    else:
        advice = recommendation(context)
    yield finding_on(context, NAME, "error" if failure.certain else "warning", fact, advice, requirement.name)
