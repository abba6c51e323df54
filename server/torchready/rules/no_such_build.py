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
from torchready.resolve.candidates import CandidateFinder
from torchready.resolve.failures import ResolutionFailure
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import finding_on, listed
from torchready.rules.recommendation import recommendation

NAME = "no-such-build"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure = context.prediction.failure
    if failure and failure.kind == NAME:
        fact = f"{_fact(context, failure)}, so the install will fail."
        yield finding_on(
            context,
            NAME,
            "error" if failure.certain else "warning",
            fact,
            recommendation(context),
            failure.requirement.name,
        )


def _fact(context: PredictedInstall, failure: ResolutionFailure) -> str:
    requirement, platform = failure.requirement, context.target.platform_name
    if failure.cause:
        return f"There is no {requirement}, as {failure.cause}"
    if failure.wheel_for:
        return f"This {requirement.name} wheel is for {failure.wheel_for}, not for {platform}"
    finder = CandidateFinder(requirement, context.prediction.sources, context.target, context.matrix)
    lines = [
        merged_requirement(requirement.name, [requirement_line])
        for requirement_line in requirement.lines
        if requirement_line.specifier
    ]
    each = (
        CandidateFinder(line, context.prediction.sources, context.target, context.matrix).releases for line in lines
    )
    if len(lines) > 1 and all(each) and (not finder.releases or len({line.label for line in lines} - {""}) > 1):
        return f"No build is both {listed(map(str, lines))}"
    asked = f"This {requirement.name} wheel" if requirement.url else str(requirement)
    start = (
        f"{asked} was never published for {platform}"
        if failure.certain
        else f"No {requirement} is known for {platform}"
    )
    if not finder.is_tracked:
        return f"PyPI has no {requirement} for {platform}"
    builds = [build for release in finder.releases[:1] for build in finder.builds.of(release)]
    if any(build.variant == requirement.label and not build.label for build in builds):
        return f"{start} (its {requirement.label} build has no label)"
    if builds:
        variants = listed(build.variant for build in builds if build.variant != "any")
        return f"{start} (that release has {variants or 'no labels'})"
    newest = next(iter(finder.builds.releases), None)
    aim = requirement.aim
    if newest and (aim is None or aim >= version(newest)):
        return f"{start} (the newest there is {newest})"
    if failure.certain and _is_nowhere(requirement, context.matrix):
        return f"{requirement} was never published for any platform"
    return start


def _is_nowhere(requirement: MergedRequirement, matrix: Matrix) -> bool:
    """Releases from before the matrix starts may exist."""
    releases = {release for one in matrix.platforms for release in matrix.builds(requirement.name, one).releases}
    aim = requirement.aim
    is_covered = aim is not None and any(version(release) < aim for release in releases)
    return (
        is_covered
        and not requirement.url
        and not any(satisfies(release, requirement.public_specifier) for release in releases)
    )
