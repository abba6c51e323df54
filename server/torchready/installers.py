"""How each installer behaves. Code asks an installer's profile, and never compares its name."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from torchready.model.numbers import Numbers
from torchready.model.requirement import Installer, Strategy

SourceEditorName = Literal["pip", "uv", "poetry", "repoint"]
"""The way a fix changes where torch comes from: pip's options, uv's or Poetry's tables, or a new address for an index
that the file already names."""


class LockCommands(NamedTuple):
    """The commands that write an installer's lock file."""

    refresh: str
    """Brings the lock in line with the project, and keeps the versions that still fit."""
    upgrade: str
    """Chooses anew for the packages that follow it."""
    upgrade_flag: str = ""
    """Stands before each of those packages."""

    def upgrading(self, packages: list[str]) -> str:
        """Return the command that locks `packages` again, such as "uv lock --upgrade-package torch"."""
        words = [word for package in packages for word in (self.upgrade_flag, package) if word]
        return f"{self.upgrade} {' '.join(words)}"


class InstallerProfile(NamedTuple):
    """What sets one installer apart from the others."""

    name: Installer
    display_name: str
    """Its name in a sentence."""
    takes_from: Literal["wheels", "conda", "image"] = "wheels"
    """Where its packages come from. An image is no program: it stands for what a base image already holds."""
    source_editor: SourceEditorName | None = None
    """None where no fix can choose another build."""

    # Reading its files.
    refuses_toml_bom: bool = False
    """Its TOML reader refuses a file that starts with a byte-order mark."""
    has_own_requirements_reader: bool = False
    """It decodes requirement files by its own rules. The others leave them to pip."""

    # Finding packages.
    index_strategy: Strategy = "merge"
    """How it chooses among several indexes, unless its settings say otherwise."""
    reads_pip_configuration: bool = False
    index_url_drops_extra_indexes: bool = False
    """In a requirements file, --index-url also cancels each --extra-index-url above it."""
    has_markers: bool = True
    """A requirement can be limited to some systems."""
    needs_declared_driver: bool = False
    """It takes only CPU builds unless the project says that the machine has a driver."""
    tag_order_varies: bool = False
    """Its own versions disagree on whether a `manylinux` wheel comes before a plain `linux` one."""
    ignores_python_caps: bool = False
    """It reads only the floor of a release's Requires-Python."""
    conflicts_before_reordering: int = 0
    """How many releases it passes over to keep a release that it has chosen. pip chooses again at once."""

    # Building.
    always_isolates_from: Numbers | None = None
    """Before this version, it runs the setup.py of a package with no pyproject.toml in the environment itself."""
    needs_wheel_package_from: Numbers = ()
    """From this version, it does that only where the wheel package is installed as well as setuptools."""
    pip_command: str = "pip"
    """What takes pip's arguments in its environments."""

    # Locking.
    lock_file: str | None = None
    """The name of the lock file that it keeps beside pyproject.toml."""
    lock_commands: LockCommands | None = None
    locks_all_platforms: bool = False
    """In a project, it chooses one set of releases for every platform, whatever wheels this one has."""
    lock_order: Literal["file", "name", "caps"] = "file"
    """Which of a project's dependencies it locks first: the first written, the first by name, or the most capping."""
    locks_by_python: bool = False
    """Its lock may hold another release for each Python. Otherwise one release must suit the oldest allowed."""
    locks_by_wheel: bool = False
    """It reads each wheel's own metadata, so that one platform's wheel can get a release into the lock."""
    locks_local_version: bool = False
    """It locks the highest label, such as +cu124, without looking at which platforms have it."""
    lock_names_source: bool = False
    """Its lock always says which index a package is from."""

    # Installing.
    syncs_on_every_run: bool = False
    """Its `run` locks again where needed, and puts its own choice back into the environment."""
    install_verb: str = "install"
    extra_flag: str = "--group"
    group_flag: str = "--group"
    exclusion_setting: str | None = None
    """The line of a project that keeps out a package which another requires. Its name takes the place of "{name}"."""
    update_command: str | None = None
    """Brings a conda environment in line with its file, whose name takes the place of "{file}"."""

    @property
    def uses_wheels(self) -> bool:
        return self.takes_from == "wheels"

    @property
    def uses_conda(self) -> bool:
        return self.takes_from == "conda"

    @property
    def is_image(self) -> bool:
        return self.takes_from == "image"

    @property
    def has_pip_interface(self) -> bool:
        """Whether it takes pip's arguments itself, with no project."""
        return " run " not in self.pip_command

    @property
    def keeps_stale_lock(self) -> bool:
        """Whether it refuses a lock that no longer agrees with the project, or installs from it as it is."""
        return self.lock_commands is not None and not self.syncs_on_every_run


_PROFILES = (
    InstallerProfile(
        name="pip",
        display_name="pip",
        source_editor="pip",
        refuses_toml_bom=True,
        reads_pip_configuration=True,
        index_url_drops_extra_indexes=True,
        tag_order_varies=True,
        always_isolates_from=(25, 3),
        needs_wheel_package_from=(23, 1),
    ),
    InstallerProfile(
        name="uv",
        display_name="uv",
        source_editor="uv",
        has_own_requirements_reader=True,
        index_strategy="first-index",
        ignores_python_caps=True,
        conflicts_before_reordering=5,
        pip_command="uv pip",
        lock_file="uv.lock",
        lock_commands=LockCommands("uv lock", "uv lock", "--upgrade-package"),
        locks_all_platforms=True,
        lock_order="name",
        locks_by_python=True,
        locks_by_wheel=True,
        syncs_on_every_run=True,
        install_verb="sync",
        extra_flag="--extra",
        exclusion_setting='exclude-dependencies = ["{name}"] under [tool.uv]',
    ),
    InstallerProfile(
        name="poetry",
        display_name="Poetry",
        source_editor="poetry",
        refuses_toml_bom=True,
        pip_command="poetry run pip",
        lock_file="poetry.lock",
        lock_commands=LockCommands("poetry lock", "poetry update --lock"),
        locks_all_platforms=True,
        lock_order="caps",
        locks_local_version=True,
        lock_names_source=True,
        extra_flag="--extras",
        group_flag="--with",
    ),
    InstallerProfile(
        name="pdm",
        display_name="PDM",
        source_editor="repoint",
        lock_file="pdm.lock",
        lock_commands=LockCommands("pdm lock --update-reuse", "pdm update"),
        locks_all_platforms=True,
    ),
    InstallerProfile(
        name="pipenv",
        display_name="Pipenv",
        source_editor="repoint",
        lock_commands=LockCommands("pipenv lock", "pipenv update"),
    ),
    InstallerProfile(
        name="conda",
        display_name="conda",
        takes_from="conda",
        has_markers=False,
        update_command="conda env update -f {file}",
    ),
    InstallerProfile(
        name="pixi",
        display_name="pixi",
        takes_from="conda",
        source_editor="repoint",
        needs_declared_driver=True,
        update_command="pixi install",
    ),
    InstallerProfile(name="image", display_name="image", takes_from="image"),
)

PROFILES: Mapping[Installer, InstallerProfile] = {profile.name: profile for profile in _PROFILES}
