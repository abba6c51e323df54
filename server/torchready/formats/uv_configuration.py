"""The settings that uv obeys in one install: its flags and variables, then the project's, user's and system's files."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from torchready.formats.build_settings import from_table, from_uv_variables
from torchready.formats.inline_script import inline_toml
from torchready.formats.toml_positions import Key, Toml, valid_toml_of
from torchready.formats.uv_settings import STRATEGIES, UV, constraints_and_overrides, table_options
from torchready.formats.uv_variables import NAMED_INDEX_SETTINGS, ONLY_FOR_PIP, is_on, variable_of, variable_options
from torchready.model.building import BuildSettings
from torchready.model.paths import name_of
from torchready.model.requirement import TORCH_BACKEND, InstallerOption, Manifest, RequirementLine, UvConfiguration
from torchready.model.text import Document


class _Table(NamedTuple):
    """A table of uv's settings."""

    toml: Toml
    key: Key
    is_machine_wide: bool = False

    def get(self, *key: str) -> object:
        return self.toml.get(*self.key, *key)


class UvSettings:
    """The settings of one install by uv, from all the places where uv looks."""

    def __init__(
        self, manifest: Manifest, machine: UvConfiguration, project: Sequence[Document], script: Document | None = None
    ) -> None:
        """`project` has the files in which uv would look for the project's settings, nearest first."""
        self._is_pip = manifest.uv_interface == "pip"
        self._variables = {**machine.variables, **manifest.uv_variables}

        # A file that UV_CONFIG_FILE names stands alone. It is the project's if the command names it.
        if manifest.uv_variables.get("UV_CONFIG_FILE"):
            reads_project, reads_machine = True, False
        elif self._variables.get("UV_CONFIG_FILE"):
            reads_project, reads_machine = False, True
        else:
            reads_project = reads_machine = not is_on(self._variables.get("UV_NO_CONFIG"))
        self._project = _project_table(project) if reads_project else None

        tables = []
        if script and (block := inline_toml(script)):
            tables.append(_Table(block, UV))
        if self._project:
            tables.append(self._project)
        if reads_machine:
            tables += [_Table(toml, (), is_machine_wide=True) for toml in map(valid_toml_of, machine.files) if toml]
        if self._is_pip:
            # Any file's [pip] table comes before every file's top level.
            tables = [*(table._replace(key=(*table.key, "pip")) for table in tables), *tables]
        self._tables = tables

    @property
    def is_for_uv_pip(self) -> bool:
        """Whether the project has settings that only `uv pip` reads, so that it is meant to be installed with it."""
        return self._project is not None and any(map(self._project.get, ("pip", TORCH_BACKEND)))

    @property
    def constraints_and_overrides(self) -> list[RequirementLine]:
        """Those of the project's pyproject.toml, which hold for `uv pip` too."""
        if self._is_pip and self._project and self._project.key == UV:
            return constraints_and_overrides(self._project.toml)
        return []

    @property
    def building(self) -> BuildSettings:
        settings = from_uv_variables(self._variables, is_pip=self._is_pip)
        for table in self._tables:
            settings = settings.joined(from_table(table.toml, table.key))
        return settings

    def applied_to(self, manifest: Manifest) -> Manifest:
        return manifest._replace(
            strategy=STRATEGIES.get(str(self._value("index-strategy")), "first-index"),
            published_before=self._cut_off_date(),
            prefers_oldest=self._value("resolution") in ("lowest", "lowest-direct"),
        )

    def options(self) -> list[tuple[InstallerOption, str | None]]:
        """Return the options that the command does not give itself, strongest first, each with its file's path."""
        return [
            (option, path) for option, path in self._options() if self._is_pip or option.setting not in ONLY_FOR_PIP
        ]

    def in_order(self, options: Sequence[InstallerOption]) -> list[InstallerOption]:
        """Order options as pip would need them: extra indexes in the order of the search, and the default last."""
        ranked = sorted((option for option in options if option.setting), key=self._rank)
        settings = [option for position, option in enumerate(ranked) if not _is_shadowed(option, ranked[:position])]
        others = [option for option in options if not option.setting]
        if is_on(self._value("no-sources")):
            others = [option for option in others if option.kind != "bound-index"]
        named_by_command = {option.name: option for option in settings if option.name and _is_from_command(option)}
        return [
            *(option for option in settings if option.kind != "index-url"),
            *(_redirected(option, named_by_command) for option in others),
            *(option for option in settings if option.kind == "index-url"),
        ]

    def _value(self, setting: str) -> object:
        if value := self._variables.get(variable_of(setting)):
            return value
        return self._value_in_files(setting)

    def _value_in_files(self, *key: str) -> object:
        for table in self._tables:
            if (value := table.get(*key)) is not None:
                return value
        return None

    def _cut_off_date(self) -> str:
        cut_off = self._value_in_files("exclude-newer-package", "torch")
        if cut_off is None:
            cut_off = self._value("exclude-newer")
        # A span of time, such as "1 week", is too short to matter.
        date = re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", str(cut_off))
        return date.group() if date else ""

    def _options(self) -> Iterator[tuple[InstallerOption, str | None]]:
        for option in variable_options(self._variables):
            yield option, None
        for table in self._tables:
            path = table.toml.source.path
            for option in table_options(table.toml, *table.key):
                if table.is_machine_wide:
                    option = option._replace(span=None, value_span=None, entry_span=None, origin=path, syntax="fixed")
                yield option, path

    def _rank(self, option: InstallerOption) -> tuple[bool, bool]:
        """Put `index` entries before the options in pip's style, except that `uv pip` puts its command's first."""
        return self._is_pip and not _is_from_command(option), option.setting not in NAMED_INDEX_SETTINGS


def _project_table(documents: Iterable[Document]) -> _Table | None:
    """Return the settings of the first file that has any."""
    for document in documents:
        toml = valid_toml_of(document)
        if toml is None:
            continue
        if name_of(document.path) != "pyproject.toml":
            return _Table(toml, ())
        if toml.get(*UV) is not None:
            return _Table(toml, UV)
    return None


def _is_from_command(option: InstallerOption) -> bool:
    """Tell whether an option is from a flag or a variable, and not from a file of settings."""
    return option.origin.startswith("UV_") or (not option.origin and option.syntax != "table")


def _is_shadowed(option: InstallerOption, stronger: Sequence[InstallerOption]) -> bool:
    """Tell whether uv drops an option, as it keeps one default index, one backend, and one index of each name."""
    if option.name and any(other.name == option.name for other in stronger):
        return True
    return option.kind in ("index-url", "bound-index") and any(other.kind == option.kind for other in stronger)


def _redirected(option: InstallerOption, indexes: Mapping[str, InstallerOption]) -> InstallerOption:
    """Apply `--index name=address`, which also moves the packages whose source is the index of that name."""
    if option.kind != "bound-index" or option.name not in indexes:
        return option
    return indexes[option.name]._replace(kind="bound-index", package=option.package, marker=option.marker, setting="")
