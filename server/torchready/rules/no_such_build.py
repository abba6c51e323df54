"""That version, with that label, was never published for this system and processor.

Not every release has every variant: CUDA builds do not exist for macOS, Intel Macs end at torch 2.2.2, and a
companion may lack a variant that torch has. Some old CUDA builds have no label at all, so `+cu102` does not find
them. A wheel's URL that names another platform is reported here too.

```
torch==2.6.0+cu121
```

The fix keeps the version if any build of it works here, and otherwise moves to the nearest that does.
"""

from collections.abc import Iterator

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.finding import Finding
from torchready.resolve.candidates import Offers
from torchready.resolve.failures import Failure
from torchready.resolve.requirements import Want, want_for
from torchready.rules.context import RouteScene
from torchready.rules.messages import about, listed
from torchready.rules.recommendation import way_out

NAME = "no-such-build"


def check(scene: RouteScene) -> Iterator[Finding]:
    failure = scene.prediction.failure
    if failure and failure.kind == NAME:
        fact = f"{_fact(scene, failure)}, so the install will fail."
        yield about(scene, NAME, "error" if failure.certain else "warning", fact, way_out(scene), failure.want.name)


def _fact(scene: RouteScene, failure: Failure) -> str:
    want, platform = failure.want, scene.target.platform_name
    if failure.cause:
        return f"There is no {want}, as {failure.cause}"
    if failure.wheel_for:
        return f"This {want.name} wheel is for {failure.wheel_for}, not for {platform}"
    offers = Offers(want, scene.prediction.sources, scene.target, scene.matrix)
    lines = [want_for(want.name, [pin]) for pin in want.pins if pin.specifier]
    each = (Offers(line, scene.prediction.sources, scene.target, scene.matrix).releases for line in lines)
    if len(lines) > 1 and all(each) and (not offers.releases or len({line.label for line in lines} - {""}) > 1):
        return f"No build is both {listed(map(str, lines))}"
    asked = f"This {want.name} wheel" if want.url else str(want)
    start = f"{asked} was never published for {platform}" if failure.certain else f"No {want} is known for {platform}"
    if not offers.is_tracked:
        return f"PyPI has no {want} for {platform}"
    builds = [build for release in offers.releases[:1] for build in offers.builds.of(release)]
    if any(build.variant == want.label and not build.label for build in builds):
        return f"{start} (its {want.label} build has no label)"
    if builds:
        variants = listed(build.variant for build in builds if build.variant != "any")
        return f"{start} (that release has {variants or 'no labels'})"
    newest = next(iter(offers.builds.releases), None)
    aim = want.aim
    if newest and (aim is None or aim >= version(newest)):
        return f"{start} (the newest there is {newest})"
    if failure.certain and _is_nowhere(want, scene.matrix):
        return f"{want} was never published for any platform"
    return start


def _is_nowhere(want: Want, matrix: Matrix) -> bool:
    """Releases from before the matrix starts may exist."""
    releases = {release for one in matrix.platforms for release in matrix.builds(want.name, one).releases}
    aim = want.aim
    is_covered = aim is not None and any(version(release) < aim for release in releases)
    return is_covered and not want.url and not any(satisfies(release, want.public_specifier) for release in releases)
