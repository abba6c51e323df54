"""The wheels that an add-on's makers publish for a build of torch."""

from typing import NamedTuple

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Evidence


class AddOnWheel(NamedTuple):
    """A wheel for one torch, and where an installer can find it."""

    name: str
    release: str
    label: str = ""
    """Such as "pt28cu128"."""
    page: str | None = None
    """The address to give to `-f`, where the makers have a page."""
    url: str | None = None
    """The file's own address, where they have none."""
    evidence: Evidence = "seen"


def is_tied_to_torch(name: str, matrix: Matrix) -> bool:
    """Tell whether each of a package's wheels, and a build of it from source, is for one torch only."""
    return False


def wheels_for(name: str, torch: str, variant: str, target: Target, matrix: Matrix) -> list[AddOnWheel]:
    """Return the makers' wheels that the target can install beside a build of torch, the newest release first."""
    return []
