"""The install fails because the PyTorch source in the file does not hold the pinned build.

Each index holds one variant, and stops getting releases when PyTorch drops that variant. `torch_stable.html` has not
changed since torch 2.3.1. Some addresses look right and hold nothing: there never was a `cu122`, and `-f` needs a
package's own page, not the index above it.

```
-f https://download.pytorch.org/whl/torch_stable.html
torch==2.4.1+cu121
```

The fix corrects the source in the style that the file uses, and keeps a mirror's host.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.resolve.failures import ResolutionFailure
from torchready.resolve.sources import FROZEN_LISTING, Source
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import finding_on, listed
from torchready.rules.recommendation import recommendation

NAME = "wrong-index"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure = context.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    sources = context.prediction.sources.for_package(failure.requirement.name).pytorch
    own = [
        source for source in sources if source.page in ("", failure.requirement.name) or source.page.endswith(".html")
    ]
    reasons = listed(_lack(source, failure, context) for source in own or sources[:1])
    fact = f"{context.route.tool} will not find {failure.requirement} for {context.target.platform_name}: {reasons}."
    yield finding_on(context, NAME, "error", fact, recommendation(context), failure.requirement.name)


def _lack(source: Source, failure: ResolutionFailure, context: PredictedInstall) -> str:
    name = failure.requirement.name
    origin = f" (set by {source.option.origin})" if source.option and source.option.origin else ""
    if source.kind == "empty":
        return f"{source.name}{origin} gives nothing, as {source.note}"
    if source.page not in ("", name) and not source.page.endswith(".html"):
        return f"the -f line{origin} lists only {source.page}"
    held = [build for build in context.matrix.builds(name, context.target.platform).all() if source.offers(build)]
    if source.page == FROZEN_LISTING and held and held[0].version < failure.builds[0].version:
        return f"{FROZEN_LISTING}{origin} is no longer updated, and ends at {name} {held[0].release}"
    held = [build for build in held if build.directory]
    if not held:
        return f"{source.name}{origin} has no {name} for this platform"
    if (
        failure.requirement.label
        and source.directory
        and all(build.label != failure.requirement.label for build in held)
    ):
        return f"{source.name}{origin} has no +{failure.requirement.label} builds"
    span = " to ".join(dict.fromkeys((held[-1].release, held[0].release)))
    return f"{source.name}{origin} has {name} {span}, and not that build"
