"""The torch release that a fix stays near when the pins must move, and what "near" means."""

from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest

from packaging.version import Version

from torchready.matrix.matrix import Matrix
from torchready.matrix.releases import PackageRelease
from torchready.matrix.values import satisfies, series, version
from torchready.resolve.requirements import MergedRequirement


def intended_torch(
    requirements: Mapping[str, MergedRequirement], admitted: list[str], platform: str, matrix: Matrix
) -> str | None:
    """Return the torch release that the pins point to, although they cannot be installed.

    `admitted` are the releases that torch's own specifier allows, newest first. For example, an unpinned torch beside
    torchvision==0.16.0 points to 2.1.0.
    """
    if not admitted:
        aim = requirements["torch"].aim
        return str(aim) if aim else None
    companions = [
        _intended_releases(requirement, platform, matrix)
        for name, requirement in requirements.items()
        if name != "torch" and requirement.specifier
    ]

    def companions_suited(torch: str) -> int:
        return sum(any(release.works_with(torch) for release in releases) for releases in companions)

    # Companions may disagree, so the newest torch that suits the most of them is taken.
    return max(admitted, key=companions_suited)


def by_distance(anchor: Version, newest_first: Sequence[str]) -> list[str]:
    """Order releases by their distance from `anchor`, taking one above it and one below it in turn.

    The first is the anchor itself, or the release below it in the same series, or else the release above it.
    From 2.1.5 the order is 2.1.2, 2.2.0, 2.1.1, 2.2.1. From 1.14 it is 2.0.0, 1.13.1, 2.0.1, 1.13.0.
    """
    above = [release for release in reversed(newest_first) if version(release) > anchor]
    below = newest_first[len(above) :]
    stays_in_series = bool(below) and series(version(below[0])) == series(anchor)
    pairs = zip_longest(below, above) if stays_in_series else zip_longest(above, below)
    return [release for release in chain.from_iterable(pairs) if release is not None]


def _intended_releases(requirement: MergedRequirement, platform: str, matrix: Matrix) -> list[PackageRelease]:
    """Return the releases that a companion's specifier allows, or else the one nearest to it."""
    package, specifier = matrix.packages[requirement.name], requirement.public_specifier
    newest_first = package.paired_versions[::-1]
    intended = [release for release in newest_first if satisfies(release, specifier)]
    if not intended and requirement.aim:
        intended = by_distance(requirement.aim, newest_first)[:1]
    releases = (package.release(release, platform) for release in intended)
    return [release for release in releases if not release.predates_torch_pin]
