"""The torch release that the pins point to when nothing can be installed. A fix stays near it."""

from collections.abc import Mapping

from packaging.version import Version

from torchready.matrix.companions import Pairing
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, series, version
from torchready.resolve.requirements import MergedRequirement


def intended_torch(
    requirements: Mapping[str, MergedRequirement], admitted: list[str], platform: str, matrix: Matrix
) -> str | None:
    """`admitted` are the releases within torch's own pin, newest first."""
    if not admitted:
        aim = requirements["torch"].aim
        return str(aim) if aim else None
    pinned = [requirement for name, requirement in requirements.items() if name != "torch" and requirement.specifier]
    choices = [pairings for requirement in pinned if (pairings := _pairings(requirement, platform, matrix))]
    # Companions may disagree, so the newest torch that suits the most of them is taken.
    return max(admitted, key=lambda torch: sum(any(one.fits(torch) for one in own) for own in choices))


def _pairings(requirement: MergedRequirement, platform: str, matrix: Matrix) -> list[Pairing]:
    """Of the releases that a companion's pin admits, or else of the one next to it."""
    companions = matrix.companions
    known = companions.releases(requirement.name)
    meant = [release for release in known if satisfies(release, requirement.public_specifier)] or _next_to(
        requirement.aim, known
    )
    bound = [release for release in meant if not companions.predates_torch_pin(requirement.name, release)]
    return [pairing for release in bound if (pairing := companions.pairing(requirement.name, release, platform))]


def _next_to(aim: Version | None, oldest_first: list[str]) -> list[str]:
    """A step up, unless a step down stays in the series."""
    if aim is None:
        return []
    below = [release for release in oldest_first if version(release) <= aim]
    above = oldest_first[len(below) :]
    return below[-1:] if not above or (below and series(version(below[-1])) == series(aim)) else above[:1]
