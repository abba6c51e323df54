"""The settings that uv obeys in one install: its flags and variables, then the project's, user's and system's files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from torchready.formats.toml_positions import Key, Toml, toml_of
from torchready.formats.uv_settings import STRATEGIES, UV, constraints_and_overrides, table_options
from torchready.formats.uv_variables import ONLY_FOR_PIP, is_on, variable_of, variable_options
from torchready.model.errors import UserError
from torchready.model.paths import name_of
from torchready.model.requirement import TORCH_BACKEND, InstallerOption, Manifest, RequirementLine, UvConfiguration
from torchready.model.text import Document


class _Table(NamedTuple):
    toml: Toml
    key: Key
    is_the_machines: bool = False


class UvSettings:
    def __init__(
        self, manifest: Manifest, machine: UvConfiguration, project: Sequence[Document], script: Toml | None = None
    ) -> None:
        """`project` has the files in which uv would look for the project's settings, nearest first."""
        self._is_pip = manifest.uv_interface == "pip"
        self._variables = {**machine.variables, **manifest.uv_variables}
        own = next(filter(None, map(_table_in, project)), None)
        tables = [own, *(_table_in(document, is_the_machines=True) for document in machine.files)]
        if manifest.uv_variables.get("UV_CONFIG_FILE"):
            tables = tables[:1]
        elif self._variables.get("UV_CONFIG_FILE"):
            tables = tables[1:]
        elif is_on(self._variables.get("UV_NO_CONFIG")):
            tables = []
        self._project = own if own in tables else None
        general = [*([_Table(script, UV)] if script else []), *filter(None, tables)]
        # Any file's [pip] table comes before every file's top level.
        for_pip = [table._replace(key=(*table.key, "pip")) for table in general if self._is_pip]
        self._tables = [*for_pip, *general]

    @property
    def is_for_uv_pip(self) -> bool:
        """Whether the project has settings that only `uv pip` reads, so that it is meant to be installed with it."""
        own = self._project
        return own is not None and any(own.toml.get(*own.key, name) for name in ("pip", TORCH_BACKEND))

    @property
    def steering(self) -> list[RequirementLine]:
        """The project's constraints and overrides, which hold for `uv pip` too."""
        own = self._project
        return constraints_and_overrides(own.toml) if own and self._is_pip and own.key == UV else []

    def _value(self, setting: str) -> object:
        in_files = (table.toml.get(*table.key, setting) for table in self._tables)
        return self._variables.get(variable_of(setting)) or next((one for one in in_files if one is not None), None)

    def applied_to(self, manifest: Manifest) -> Manifest:
        # A span of time, such as "1 week", is too short to matter.
        date = re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", str(self._cut_off()))
        return manifest._replace(
            strategy=STRATEGIES.get(str(self._value("index-strategy")), "first-index"),
            published_before=date.group() if date else "",
            prefers_oldest=self._value("resolution") in ("lowest", "lowest-direct"),
        )

    def _cut_off(self) -> object:
        own = (table.toml.get(*table.key, "exclude-newer-package", "torch") for table in self._tables)
        return next((one for one in own if one is not None), self._value("exclude-newer"))

    def options(self) -> Iterator[tuple[InstallerOption, str | None]]:
        """Those that the command does not give itself, strongest first, each with the file that it stands in."""
        found: list[tuple[InstallerOption, str | None]] = [
            (option, None) for option in variable_options(self._variables)
        ]
        for table in self._tables:
            path = table.toml.source.path
            for option in table_options(table.toml, *table.key):
                unplaced = option._replace(span=None, value_span=None, entry_span=None, origin=path, syntax="fixed")
                found.append((unplaced if table.is_the_machines else option, path))
        return (one for one in found if self._is_pip or one[0].setting not in ONLY_FOR_PIP)

    def in_order(self, options: Sequence[InstallerOption]) -> list[InstallerOption]:
        """As `resolve.sources` reads them: extra indexes in the order of the search, and the default that wins last."""
        settings = sorted((option for option in options if option.setting), key=self._rank)
        settings = [option for place, option in enumerate(settings) if not _is_shadowed(option, settings[:place])]
        others = [option for option in options if not option.setting]
        if is_on(self._value("no-sources")):
            others = [option for option in others if option.kind != "bound-index"]
        given = {one.name: one for one in settings if one.name and _is_from_command(one)}
        return [
            *(option for option in settings if option.kind != "index-url"),
            *(_redirected(option, given) for option in others),
            *(option for option in settings if option.kind == "index-url"),
        ]

    def _rank(self, option: InstallerOption) -> tuple[bool, bool]:
        """`index` entries come before the options in pip's style, except that `uv pip` puts its command's first."""
        return self._is_pip and not _is_from_command(option), option.setting not in ("index", "default-index")


def _table_in(document: Document, *, is_the_machines: bool = False) -> _Table | None:
    with suppress(UserError):
        toml = toml_of(document)
        if is_the_machines or name_of(document.path) != "pyproject.toml":
            return _Table(toml, (), is_the_machines)
        if toml.get(*UV) is not None:
            return _Table(toml, UV)
    return None


def _is_from_command(option: InstallerOption) -> bool:
    """From a flag or a variable, and not from a file of settings."""
    return option.origin.startswith("UV_") or (not option.origin and option.syntax != "table")


def _is_shadowed(option: InstallerOption, stronger: Sequence[InstallerOption]) -> bool:
    """There is one default index, one backend, and one index of each name."""
    if option.name and any(other.name == option.name for other in stronger):
        return True
    return option.kind in ("index-url", "bound-index") and any(other.kind == option.kind for other in stronger)


def _redirected(option: InstallerOption, given: Mapping[str, InstallerOption]) -> InstallerOption:
    """`--index name=address` also moves the packages whose source is the index of that name."""
    if option.kind != "bound-index" or option.name not in given:
        return option
    return given[option.name]._replace(kind="bound-index", package=option.package, marker=option.marker, setting="")
