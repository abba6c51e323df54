"""What a package index has of a package that is not torch's: its releases, their files and their requirements."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from torchready.matrix.values import Evidence, Json, satisfies


class ReleaseGroup(NamedTuple):
    """Consecutive releases of one package that have the same requirements and the same kinds of files."""

    versions: tuple[str, ...]
    """Newest first."""
    requires: tuple[str, ...] | None = ()
    """The requirements that bear on the GPU stack, as metadata writes them, with their extras and markers.

    None where they cannot be read without running the package's code.
    """
    requires_python: str = ""
    wheels: Mapping[str, str] = MappingProxyType({})
    """The Python tags of its wheels, by platform or under "any": "py3", "cp312", or "cp39-abi3" for 3.9 and later."""
    sdist: bool = False
    yanked: bool = False
    evidence: Evidence = "seen"
    """Of `requires`. It is "inferred" for a source distribution, whose build may ask for more or less."""


class Answer(NamedTuple):
    """That `check --online` has asked about a package which the matrix does not follow by itself."""

    date: str
    apart_in: tuple[str, ...] = ()
    """The releases that were found to lead neither to torch nor to a runtime."""

    def is_apart(self, specifier: str) -> bool:
        """Tell whether a specifier admits one of those releases. An older one may well have required torch."""
        return any(satisfies(release, specifier) for release in self.apart_in)


def single_releases(groups: Iterable[ReleaseGroup]) -> dict[str, ReleaseGroup]:
    """Return a group of its own for each release."""
    return {release: group._replace(versions=(release,)) for group in groups for release in group.versions}


def release_groups(rows: Iterable[Json]) -> tuple[ReleaseGroup, ...]:
    """Read the rows of a file in published/, each of which says how it differs from the row before. Newest first."""
    groups = []
    requires: dict[str, None] = {}
    state: Json = {"requires_python": "", "wheels": {}, "sdist": False}
    for row in rows:
        for text in row.get("drops", ()):
            requires.pop(text, None)
        requires |= dict.fromkeys(row.get("adds", ()))
        state = {field: row.get(field, before) for field, before in state.items()}
        group = ReleaseGroup(
            versions=tuple(reversed(row["versions"].split())),
            requires=None if row.get("unread") else tuple(sorted(requires)),
            yanked=row.get("yanked", False),
            evidence="inferred" if row.get("dynamic") else "seen",
            **state,
        )
        groups.append(group)
    return tuple(reversed(groups))
