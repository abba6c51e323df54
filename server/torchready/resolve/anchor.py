"""The torch release that the pins point to when nothing can be installed. A fix stays near it."""

from collections.abc import Mapping

from packaging.version import Version

from torchready.matrix.companions import Pairing
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, series, version
from torchready.resolve.requirements import Want


def intended_torch(wants: Mapping[str, Want], admitted: list[str], platform: str, matrix: Matrix) -> str | None:
    """`admitted` are the releases within torch's own pin, newest first."""
    if not admitted:
        aim = wants["torch"].aim
        return str(aim) if aim else None
    pinned = [want for name, want in wants.items() if name != "torch" and want.specifier]
    choices = [pairings for want in pinned if (pairings := _pairings(want, platform, matrix))]
    # Companions may disagree, so the newest torch that suits the most of them is taken.
    return max(admitted, key=lambda torch: sum(any(one.fits(torch) for one in own) for own in choices))


def _pairings(want: Want, platform: str, matrix: Matrix) -> list[Pairing]:
    """Of the releases that a companion's pin admits, or else of the one next to it."""
    companions = matrix.companions
    known = companions.releases(want.name)
    meant = [release for release in known if satisfies(release, want.public_specifier)] or _next_to(want.aim, known)
    bound = [release for release in meant if not companions.is_relic(want.name, release)]
    return [pairing for release in bound if (pairing := companions.pairing(want.name, release, platform))]


def _next_to(aim: Version | None, oldest_first: list[str]) -> list[str]:
    """A step up, unless a step down stays in the series."""
    if aim is None:
        return []
    below = [release for release in oldest_first if version(release) <= aim]
    above = oldest_first[len(below) :]
    return below[-1:] if not above or (below and series(version(below[-1])) == series(aim)) else above[:1]
