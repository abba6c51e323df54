"""What a package index has of a package that is not torch's: its releases, their files and their requirements."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from torchready.matrix.values import Evidence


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
    """The Python tags of its wheels, by platform or under "any"."""
    sdist: bool = False
    yanked: bool = False
    evidence: Evidence = "seen"
