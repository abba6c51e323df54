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

from torchready.model.finding import Finding
from torchready.rules.context import RouteScene
from torchready.rules.messages import about
from torchready.rules.recommendation import way_out
from torchready.rules.unmet_dependency import source_for, unmet_need

NAME = "missing-index"


def check(scene: RouteScene) -> Iterator[Finding]:
    failure = scene.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    want, solution = failure.want, scene.solution
    if unmet := scene.prediction.unmet:
        fact = f"{unmet_need(unmet, scene)}, so {scene.route.tool} will refuse the install."
        yield about(scene, NAME, "error", fact, source_for(unmet, scene))
        return
    if failure.cause:
        fact = f"{scene.route.tool} will not find {want}: {failure.cause}."
        advice = "Leave the label out, as the source chooses the build." if want.label else "Correct the source for it."
        yield about(scene, NAME, "error", fact, advice, want.name)
        return
    lack = f"no build with a label such as +{want.label}" if want.label else f"none for {scene.target.platform_name}"
    fact = f"{scene.route.tool} will not find {want}: PyPI has {lack}, and no PyTorch index is configured for it."
    page = f"Add `-f {scene.matrix.indexes.url}/{{}}/{want.name}/` on a line of its own."
    in_lines = want.pin is not None and want.pin.syntax == "lines"
    if not failure.builds:
        advice = page.format(want.label) if in_lines else f"Take it from PyTorch's {want.label} index."
    elif in_lines and solution and not solution.moves and want.admits(solution.builds[want.name].full_version):
        advice = page.format(solution.torch.directory)
    else:
        advice = way_out(scene)
    yield about(scene, NAME, "error" if failure.certain else "warning", fact, advice, want.name)
