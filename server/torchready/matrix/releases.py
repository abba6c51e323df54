"""One release of one package: what it requires, what it was built against, and its builds."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from torchready.matrix.builds import Build
from torchready.matrix.values import Evidence, matches, satisfies
from torchready.model.numbers import Numbers, dotted


class Dependency(NamedTuple):
    """A package that a release requires, and the conditions under which it does."""

    name: str
    specifier: str = ""
    """Empty where any version will do, or the version is not known."""
    index_only: bool = False
    """PyPI lacks it, and only PyTorch's index has it."""
    variants: str = "*"
    """It is required only by builds whose variant matches one of these patterns, such as "cu*"."""
    python: str | None = None
    """It is required only on the Pythons that this specifier admits."""

    def applies(self, variant: str, python: Numbers | None) -> bool:
        """Tell whether its conditions hold. One on the Python does not hold for an unknown Python."""
        if self.python is not None and not (python and satisfies(dotted(python), self.python)):
            return False
        return matches(variant, self.variants)

    def __str__(self) -> str:
        return f"{self.name}{self.specifier}"


class BuiltAgainst(NamedTuple):
    """What a release's compiled code needs in order to load, whether or not its metadata says so."""

    torch: str = ""
    """A specifier, such as "==2.3.*". Empty for any torch."""
    cuda_match: Literal["major", "minor"] | None = None
    """How much of its CUDA version must equal torch's, or it refuses to be imported."""
    numpy_major: int | None = None
    """The newest major version of NumPy that it can use."""
    triton: str | None = None
    """The release of Triton that goes with this torch, even on a platform where torch does not require it."""

    @property
    def pins_torch(self) -> bool:
        """Whether it was built for one release or series of torch, rather than for a range."""
        return "==" in self.torch


class PackageRelease(NamedTuple):
    """One release of a package, as it is on one platform.

    Prediction reads `requires`, since an installer sees no more. Judging also reads `built_against`: torchtext 0.18.0
    requires torch>=2.3.0, so pip installs it beside torch 2.5, but it was built against 2.3 and fails to load there.
    """

    name: str
    version: str
    requires: tuple[Dependency, ...] = ()
    """What installers see, as far as it bears on torch."""
    requires_python: str = ""
    built_against: BuiltAgainst = BuiltAgainst()
    load_builds: Callable[[], tuple[Build, ...]] = tuple
    """Gives `builds`, which are read only if they are asked for."""
    evidence: Evidence | None = None
    """How it is known which torch the release goes with. None where that is not known, and for torch itself."""
    predates_torch_pin: bool = False
    """It dates from before the package pinned its torch, so that it only seems to suit a new one."""

    @property
    def builds(self) -> tuple[Build, ...]:
        return self.load_builds()

    @property
    def is_paired(self) -> bool:
        """Whether it is known which torch this release goes with."""
        return self.evidence is not None

    def works_with(self, torch_release: str) -> bool:
        return satisfies(torch_release, self.built_against.torch)

    def specifier_for(self, name: str) -> str:
        """Return the versions of another package that this release requires, or "" if it sets no limit."""
        for dependency in self.requires:
            if dependency.name == name:
                return dependency.specifier
        return ""

    def dependencies(self, *, variant: str = "", python: Numbers | None = None) -> list[Dependency]:
        """Return what one install of it requires."""
        return [dependency for dependency in self.requires if dependency.applies(variant, python)]
