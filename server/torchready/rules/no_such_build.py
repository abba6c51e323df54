"""That version, with that + suffix, was never published for this system and processor.

Not every version has every kind of build: CUDA builds do not exist for macOS, PyTorch's ROCm builds exist only for
Linux, Intel Macs end at torch 2.2.2, and torchvision or torchaudio may lack a build that torch has. Some old CUDA
builds have no suffix at all, so `+cu102` does not find them. A wheel's URL that names another platform is reported here
too. A version that is not listed for a GPU vendor's own index is not, as those lists are incomplete.

```
torch==2.6.0+cu121
```

The fix keeps the version if any build of it works here, and otherwise moves to the nearest that does.
"""

from collections.abc import Iterator

from torchready.matrix.builds import ANY_VARIANT
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, version
from torchready.model.finding import Finding, Severity
from torchready.resolve.candidates import CandidateFinder
from torchready.resolve.failures import ResolutionFailure
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed
from torchready.rules.recommendation import recommendation

NAME = "no-such-build"


def check(context: PredictedInstall) -> Iterator[Finding]:
    failure = context.prediction.failure
    if failure is None or failure.kind != NAME:
        return
    severity: Severity = "error" if failure.certain else "warning"
    fact = f"{_describe(context, failure)}, so the install will fail."
    yield context.finding(NAME, severity, fact, recommendation(context), package=failure.requirement.name)


def _describe(install: PredictedInstall, failure: ResolutionFailure) -> str:
    requirement, platform = failure.requirement, install.target.platform_name
    if failure.cause:
        return f"There is no {requirement}, as {failure.cause}"
    if failure.wheel_for:
        return f"This {requirement.name} wheel is for {failure.wheel_for}, not for {platform}"
    finder = install.finder_for(requirement)
    if contradicting := _contradicting_lines(install, finder):
        return f"No build is both {listed(map(str, contradicting))}"
    if not finder.package.has_index_builds:
        return f"PyPI has no {requirement} for {platform}"

    if not failure.certain:
        missing = f"No {requirement} is known for {platform}"
    elif requirement.url:
        missing = f"This {requirement.name} wheel was never published for {platform}"
    else:
        missing = f"{requirement} was never published for {platform}"
    if nearest := _what_exists(finder):
        return f"{missing} ({nearest})"
    if failure.certain and _is_on_no_platform(requirement, install.matrix):
        return f"{requirement} was never published for any platform"
    return missing


def _contradicting_lines(install: PredictedInstall, finder: CandidateFinder) -> list[MergedRequirement]:
    """Return a package's lines if each could be met alone, but not all together, as ==2.4.0 and >=2.5 cannot."""
    requirement = finder.requirement
    lines = [merged_requirement(requirement.name, [line]) for line in requirement.lines if line.specifier]
    if len(lines) < 2 or not all(install.finder_for(line).releases for line in lines):
        return []
    labels = {line.label for line in lines if line.label}
    return lines if not finder.releases or len(labels) > 1 else []


def _what_exists(finder: CandidateFinder) -> str | None:
    """Say in a clause what was published in place of the build that is asked for."""
    requirement = finder.requirement
    of_release = finder.builds.of(finder.releases[0]) if finder.releases else ()
    builds = [build for build in of_release if not build.is_vendors]
    if any(build.variant == requirement.label and not build.label for build in builds):
        return f"its {requirement.label} build has no + suffix"
    if builds:
        variants = listed(build.variant for build in builds if build.variant != ANY_VARIANT)
        return f"that version's builds are {variants or 'all without a + suffix'}"
    newest = next((build.release for build in finder.builds.all() if not build.is_vendors), None)
    if newest is None:
        return None
    if requirement.aim is None or requirement.aim >= version(newest):
        return f"the newest there is {newest}"
    return None


def _is_on_no_platform(requirement: MergedRequirement, matrix: Matrix) -> bool:
    aim = requirement.aim
    if aim is None or requirement.url:
        return False
    releases = {
        release for platform in matrix.platforms for release in matrix.builds(requirement.name, platform).releases
    }
    # A release from before the matrix starts may exist.
    if not any(version(release) < aim for release in releases):
        return False
    return not any(satisfies(release, requirement.public_specifier) for release in releases)
