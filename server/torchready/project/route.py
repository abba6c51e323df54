"""A route is one way to install a project: one install that a file describes, with everything that it includes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from torchready.formats.registry import FORMATS, Kind, Role
from torchready.installers import PROFILES, InstallerProfile
from torchready.matrix.matrix import Matrix
from torchready.model.building import NO_SETTINGS, BuildSettings, LocalBuild
from torchready.model.paths import name_of, relative
from torchready.model.requirement import BadLine, Installer, InstallerOption, LockEntry, Manifest, RequirementLine
from torchready.model.text import Span
from torchready.project.intended_platform import IntendedPlatform

INCLUDING_OPTIONS = ("requirement", "constraint", "project")
"""The kinds of option that only name a file or a project to install."""


class UnreadableFile(NamedTuple):
    """A file of a route that could not be read."""

    span: Span
    """The line that includes it, or the start of the file itself."""
    name: str
    reason: str
    harmless: bool = False
    """Nothing suggests that it has to do with torch, or that an install would stop there."""


class EncodingProblem(NamedTuple):
    """A file that was read here, but that its installer would refuse or pass over as it is saved."""

    span: Span
    fact: str
    advice: str
    by_locale: bool = False
    """pip falls back on the locale's encoding, which on Windows is a code page that may well be the file's."""


class LocalProject(NamedTuple):
    """A folder that a route installs, as `-e .` does."""

    folder: str
    name: str
    """Its normalised name, or "" where its files do not write that out."""
    option: InstallerOption


class LockEntries(tuple[LockEntry, ...]):
    """The entries of one lock file, which the members of a workspace share."""

    @cached_property
    def by_name(self) -> Mapping[str, list[LockEntry]]:
        entries: dict[str, list[LockEntry]] = {}
        for entry in self:
            entries.setdefault(entry.name, []).append(entry)
        return entries

    @cached_property
    def without_versions(self) -> "LockEntries":
        return LockEntries(entry._replace(version="") for entry in self)


class Route(NamedTuple):
    """One install, such as a requirements file, an extra of a pyproject.toml, or a command in a README."""

    root: Manifest
    """The install as its own file describes it, with the installer and the settings that apply to it."""
    kind: Kind
    intended_for: IntendedPlatform = IntendedPlatform()
    project: str = ""
    """The folder whose routes are alternatives to one another."""
    manifests: tuple[Manifest, ...] = ()
    """The root as it was written, then what it includes."""
    lines: tuple[RequirementLine, ...] = ()
    options: tuple[InstallerOption, ...] = ()
    """The options in the order in which they take effect, pip's own configuration first."""
    folders: Mapping[InstallerOption, Sequence[str]] = {}
    """The file names in each local folder that an option names."""
    unreadable_files: tuple[UnreadableFile, ...] = ()
    locked: LockEntries = LockEntries()
    lock_path: str | None = None
    """Where its lock file, or the compiled form of its `.in` file, would be, whether or not that exists."""
    before: "Route | None" = None
    """The install whose packages are there when this one starts."""
    comes_after: tuple[str, ...] = ()
    """The requirement files that the same document installs earlier, and not later."""
    comes_before: tuple[str, ...] = ()
    """The requirement files that the same document installs later."""
    requested_by_user: bool = False
    """The user asked for this file, so it is judged for this machine whatever else there is."""
    encoding_problems: tuple[EncodingProblem, ...] = ()
    building: BuildSettings = NO_SETTINGS
    """From all of its files, and from its installer's configuration."""
    local_builds: tuple[LocalBuild, ...] = ()
    local_projects: tuple[LocalProject, ...] = ()
    supplied_elsewhere: frozenset[str] = frozenset()
    """The add-ons in its files, and the folders of its local builds, whose wheel or build a command sees to."""
    built_by: frozenset[Installer] = frozenset()
    """For a project's own setup.py or pyproject.toml: the installers of the commands that build that project."""

    @property
    def path(self) -> str:
        return self.root.path

    @property
    def key(self) -> str:
        """What tells it from the project's other routes."""
        return f"{self.path}#{self.root.name}" if self.root.name else self.path

    @property
    def role(self) -> Role:
        return FORMATS[self.kind].role

    @property
    def is_opt_in(self) -> bool:
        """Whether it adds an extra or a group whose name does not say which machines it is for, such as `[flash]`."""
        return self.root.extra is not None and not (self.intended_for.accelerator or self.intended_for.system)

    @property
    def installer(self) -> Installer:
        return self.root.installer

    @property
    def profile(self) -> InstallerProfile:
        return PROFILES[self.installer]

    @property
    def syncs_its_lock(self) -> bool:
        """Whether its tool locks, and undoes an install by hand at the next run, as `uv run` does."""
        return self.root.locks and self.profile.syncs_on_every_run

    @property
    def tool(self) -> str:
        """The installer's name in a sentence."""
        return self.profile.display_name

    @property
    def bad_lines(self) -> list[BadLine]:
        return [line for manifest in self.manifests for line in manifest.bad_lines]

    @property
    def paths(self) -> list[str]:
        """Every document with a part in it, starting with its own."""
        paths = [self.path, *(manifest.path for manifest in self.manifests)]
        paths += [line.span.path for line in self.root.lines]
        paths += [option.span.path for option in self.options if option.span]
        return list(dict.fromkeys(paths))

    def unlocked(self) -> "Route":
        """Return the route as it would be after locking again. The lock still tells which packages pull torch in."""
        return self._replace(locked=self.locked.without_versions)

    @property
    def instruction(self) -> str:
        """The route as something to use, in a sentence: "`uv sync`" or "requirements-gpu.txt"."""
        if self.root.command:
            return f"`{' '.join(self.root.command)}`"
        name = relative(self.path, self.project)
        if self.kind in ("prose", "notebook", "launcher"):
            return f"the install command in {name}"
        return name_of(self.path) if name.startswith("..") else name


def decisive_lines(route: Route, matrix: Matrix) -> list[RequirementLine]:
    """Return the lines for torch, for its companions and for the packages that pull it in."""
    packages = matrix.packages
    return [line for line in route.lines if line.name in matrix.family or packages[line.name].pulls_in(line.extras)]
