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
from torchready.resolve.failures import Failure
from torchready.resolve.sources import FROZEN_LISTING, Source
from torchready.rules.context import RouteScene
from torchready.rules.messages import about, listed
from torchready.rules.recommendation import way_out

NAME = "wrong-index"


def check(scene: RouteScene) -> Iterator[Finding]:
    failure = scene.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    sources = scene.prediction.sources.for_package(failure.want.name).pytorch
    own = [source for source in sources if source.page in ("", failure.want.name) or source.page.endswith(".html")]
    reasons = listed(_lack(source, failure, scene) for source in own or sources[:1])
    fact = f"{scene.route.tool} will not find {failure.want} for {scene.target.platform_name}: {reasons}."
    yield about(scene, NAME, "error", fact, way_out(scene), failure.want.name)


def _lack(source: Source, failure: Failure, scene: RouteScene) -> str:
    name = failure.want.name
    origin = f" (set by {source.option.origin})" if source.option and source.option.origin else ""
    if source.kind == "barren":
        return f"{source.name}{origin} gives nothing, as {source.note}"
    if source.page not in ("", name) and not source.page.endswith(".html"):
        return f"the -f line{origin} lists only {source.page}"
    held = [build for build in scene.matrix.builds(name, scene.target.platform).all() if source.offers(build)]
    if source.page == FROZEN_LISTING and held and held[0].version < failure.builds[0].version:
        return f"{FROZEN_LISTING}{origin} is no longer updated, and ends at {name} {held[0].release}"
    held = [build for build in held if build.directory]
    if not held:
        return f"{source.name}{origin} has no {name} for this platform"
    if failure.want.label and source.directory and all(build.label != failure.want.label for build in held):
        return f"{source.name}{origin} has no +{failure.want.label} builds"
    span = " to ".join(dict.fromkeys((held[-1].release, held[0].release)))
    return f"{source.name}{origin} has {name} {span}, and not that build"
