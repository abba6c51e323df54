"""The packages outside torch's family that an install brings, or an environment holds."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup
from torchready.matrix.values import Evidence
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
    recorded: ReleaseGroup | None = None
    """The release that an environment or a lock holds, with its requirements. The installer keeps it if it can."""
    inherited: bool = False
    """An earlier install left it, and this one does not ask for it. Its requirements then bind no installer."""
    from_index: bool = True
    """False where it comes from a URL, a repository or a folder, whose requirements are not known."""
    limits: tuple["Demand", ...] = ()
    """What other packages ask of it, as whisperx 3.3.4 asks for ctranslate2<4.5.0."""


class Demand(NamedTuple):
    """What one release of a package, or one line of the project, requires of a package."""

    name: str
    specifier: str = ""
    extras: frozenset[str] = frozenset()
    path: tuple[str, ...] = ()
    """The packages that lead to it, from the one on `line` to the one that requires it. Empty for a line's own."""
    release: str | None = None
    """The release of the package that requires it."""
    line: RequirementLine | None = None
    evidence: Evidence = "seen"
    only_limits: bool = False
    """It is a constraint or an override, which does not ask for the package to be installed."""

    @property
    def by(self) -> str:
        """The package that requires it. Empty for a line's own."""
        return self.path[-1] if self.path else ""

    def __str__(self) -> str:
        return f"{self.name}{self.specifier}"


class DemandClash(NamedTuple):
    """A package's requirement that no choice of releases meets, as it stands for the newest that were tried."""

    demand: Demand
    against: tuple[Demand, ...]
    """The fewest other demands on the same package that leave no release for it."""


class FallBack(NamedTuple):
    """A package that goes back to a release from before it capped torch or a companion, and only seems to fit."""

    name: str
    newest: str
    """The newest release that is passed over for its cap."""
    cap: Demand
    """What that release requires."""
    older_than: str
    """The oldest release that is passed over. Packages that the matrix does not follow may push it further back."""
    against: tuple[Demand, ...]
    """The demands that keep the cap from being met. Empty where the installer merely chose the capped package first."""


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
