"""The install fails because the index in the file does not hold the pinned build.

Each index holds one kind of build, such as cu124 for CUDA 12.4, and gets no new versions once PyTorch drops that kind.
`torch_stable.html` has not changed since torch 2.3.1. Some addresses look right and hold nothing: there never was a
`cu122`, and `-f` needs a package's own page, not the index above it. AMD's builds, such as `+rocm10.0.0`, are on AMD's
index alone, and no vendor's index serves every system.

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
from torchready.rules.messages import listed
from torchready.rules.recommendation import recommendation

NAME = "wrong-index"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure = context.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    name = failure.requirement.name
    own = context.prediction.sources.for_package(name)
    sources = [*own.pytorch, *own.vendors]
    searched = [source for source in sources if _may_list(source, name)]
    reasons = listed(_what_it_lacks(source, failure, context) for source in searched or sources[:1])
    fact = f"{context.tool} will not find {failure.requirement} for {context.target.platform_name}: {reasons}."
    yield context.finding(NAME, "error" if failure.certain else "warning", fact, recommendation(context), package=name)


def _may_list(source: Source, package: str) -> bool:
    """Tell whether a source is an index, a page for all packages, or this package's own page."""
    return source.page in ("", package) or source.page.endswith(".html")


def _what_it_lacks(source: Source, failure: ResolutionFailure, install: PredictedInstall) -> str:
    name, label = failure.requirement.name, failure.requirement.label
    origin = f" (set by {source.option.origin})" if source.option and source.option.origin else ""
    if source.kind == "empty":
        return f"{source.name}{origin} provides no packages, as {source.note}"
    if not _may_list(source, name):
        return f"the -f line{origin} lists only {source.page}"
    offered = [build for build in install.matrix.builds(name, install.target.platform).all() if source.offers(build)]
    if source.page == FROZEN_LISTING and offered and failure.builds and offered[0].version < failure.builds[0].version:
        return f"{FROZEN_LISTING}{origin} is no longer updated, and ends at {name} {offered[0].release}"
    offered = [build for build in offered if build.directory or build.is_vendors]
    if not offered:
        return f"{source.name}{origin} has no {name} for this platform"
    if label and (source.directory or source.vendor) and all(build.label != label for build in offered):
        return f"{source.name}{origin} has no +{label} builds"
    oldest, newest = offered[-1].release, offered[0].release
    releases = newest if oldest == newest else f"{oldest} to {newest}"
    return f"{source.name}{origin} has {name} {releases}, and not that build"
