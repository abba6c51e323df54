"""How an install builds the packages for which it has no wheel."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from torchready.model.text import Span

ALL = ":all:"
"""In a set of package names, every package."""

Isolation = Literal["isolated", "off", "match-runtime", "torch-added"]
"""What a build sees: only what the package declares; the environment that it is installed into; the torch that is
installed with it; or a torch that is resolved for the build alone."""


class BuildSettings(NamedTuple):
    """What an installer is told about building. Each set holds normalised names, or `ALL`."""

    not_isolated: frozenset[str] = frozenset()
    torch_added: frozenset[tuple[str, str]] = frozenset()
    """uv's `extra-build-dependencies` give them torch. Each name is paired with torch's specifier."""
    match_runtime: frozenset[str] = frozenset()
    """Those of `torch_added` whose torch is the one that is installed with them."""
    declared_metadata: frozenset[str] = frozenset()
    """uv's `dependency-metadata` states their requirements, so they are not built in order to resolve."""
    only_binary: frozenset[str] = frozenset()
    no_binary: frozenset[str] = frozenset()
    prefers_binary: bool = False
    """An older wheel wins over a newer sdist."""
    has_constraints: bool = False
    """There are constraints for builds, which may hold a build's torch to the project's."""
    by_mim: bool = False
    """The command is `mim install`, which gives pip OpenMMLab's page for the torch that is installed."""
    has_inverted_variable: bool = False
    """PIP_NO_BUILD_ISOLATION is set to a true value, which pip takes to mean that isolation is on."""

    def isolation(self, name: str) -> Isolation:
        if self.not_isolated & {name, ALL}:
            return "off"
        if name in self.match_runtime:
            return "match-runtime"
        return "isolated" if self.added_torch(name) is None else "torch-added"

    def added_torch(self, name: str) -> str | None:
        """Return the specifier of the torch that is added to a package's build. It may be empty."""
        return min((specifier for package, specifier in self.torch_added if package == name), default=None)

    def allowed_files(self, name: str) -> Literal["any", "wheels", "sdists"]:
        """Tell which files of a package the installer may take. Its own name counts before `ALL`."""
        for key in (name, ALL):
            if key in self.only_binary:
                return "wheels"
            if key in self.no_binary:
                return "sdists"
        return "any"

    def joined(self, other: "BuildSettings") -> "BuildSettings":
        """Return the settings that hold when both are given."""
        if other == NO_SETTINGS:
            return self
        pairs: Iterable[tuple[Any, Any]] = zip(self, other, strict=True)
        return BuildSettings(*(own | added for own, added in pairs))


NO_SETTINGS = BuildSettings()


class OwnBuild(NamedTuple):
    """What a project's own files say about building it."""

    name: str = ""
    """Its normalised name, where that is written out."""
    imports_torch: Span | None = None
    """Where setup.py imports torch as soon as it runs, with nothing to catch a failure."""
    requires_torch: str | None = None
    """The specifier of torch in `[build-system] requires`, which may be empty. None if torch is not listed."""
    requires_span: Span | None = None
    runs_setup_py: bool = True
    """False with a backend other than setuptools', or where the project itself is not installed."""


class LocalBuild(NamedTuple):
    """A project in the workspace that an install builds, and whose build involves torch."""

    folder: str
    build: OwnBuild
    """Its setup.py and its pyproject.toml together."""
    has_pyproject: bool
    """Without one, pip before 25.3 runs setup.py in the environment itself, if that has setuptools and wheel."""
    span: Span | None = None
    """The `.` or `-e .` that installs it. None for the route of the project's own file."""
