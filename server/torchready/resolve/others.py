"""The packages outside torch's family that an install brings, or an environment holds."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.model.requirement import RequirementLine
from torchready.resolve.requirements import exact_version


class OtherPackage(NamedTuple):
    """A package outside torch's family: a dependent of torch, an add-on, or a runtime with a CUDA of its own."""

    name: str
    release: str | None
    """The release that is predicted or installed, without its label. None where that is not known."""
    specifier: str = ""
    """What the project's lines ask of it. What other packages ask is not part of this."""
    extras: frozenset[str] = frozenset()
    line: RequirementLine | None = None
    """The line that names it, or else the one that leads to it. None in an environment."""
    required_by: tuple[str, ...] = ()
    """The packages that lead to it, the one on `line` first. Empty if a line names it."""
    with_dependencies: bool = True
    """False where its own requirements do not count, as after --no-deps."""


def named_by(lines: Iterable[RequirementLine], matrix: Matrix) -> dict[str, OtherPackage]:
    """Return the packages that the lines name and the matrix follows."""
    others = {}
    for line in lines:
        if not line.constraint and matrix.packages.is_followed(line.name):
            specifier = str(line.specifier)
            others[line.name] = OtherPackage(line.name, exact_version(specifier), specifier, line.extras, line)
    return others


def installed_in(environment: Environment, matrix: Matrix) -> Mapping[str, OtherPackage]:
    """Return the installed packages that the matrix follows."""
    return {
        name: OtherPackage(name, package.version.partition("+")[0])
        for name, package in environment.packages.items()
        if matrix.packages.is_followed(name)
    }
