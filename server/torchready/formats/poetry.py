"""Poetry's own tables in pyproject.toml."""

import re
from collections.abc import Iterator, Sequence

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from torchready.formats.toml_positions import Key, Toml
from torchready.formats.toml_requirements import all_of, table_requirements, url_option
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption, RequirementLine

POETRY: Key = ("tool", "poetry")

_MAIN_DEPENDENCIES = (*POETRY, "dependencies")


def dependency_tables(toml: Toml, group: str | None) -> list[Key]:
    """Return the tables that `poetry install` reads, with an optional group if one is chosen."""
    groups = [name for name in toml.names(*POETRY, "group") if name == group or not _is_optional(toml, name)]
    group_tables = [(*POETRY, "group", name, "dependencies") for name in groups]
    return [_MAIN_DEPENDENCIES, (*POETRY, "dev-dependencies"), *group_tables]


def optional_groups(toml: Toml) -> list[str]:
    return [name for name in toml.names(*POETRY, "group") if _is_optional(toml, name)]


def _is_optional(toml: Toml, group: str) -> bool:
    return bool(toml.get(*POETRY, "group", group, "optional"))


def poetry_entries(
    toml: Toml, standard: Sequence[RequirementLine], extra: str | None, group: str | None
) -> Iterator[RequirementLine | InstallerOption]:
    """Yield the dependencies and their sources. For one that is `standard`, in [project], yield only its source."""
    in_extra = set(map(canonicalize_name, toml.texts(*POETRY, "extras", extra or "")))
    standard_names = {line.name for line in standard}
    has_standard_list = toml.get("project", "dependencies") is not None
    for table in dependency_tables(toml, group):
        for line, item in table_requirements(toml, *table):
            if line.name == "python":
                continue
            if "extra" in toml.text(*item, "markers"):
                line = line._replace(marker=_marker_for_extra(line, extra))
            only_adds_source = table == _MAIN_DEPENDENCIES and (has_standard_list or line.name in standard_names)
            if not only_adds_source:
                if toml.get(*item, "optional") and line.name not in in_extra:
                    continue
                yield line._replace(in_group=table != _MAIN_DEPENDENCIES)
            if source := toml.text(*item, "source"):
                yield _bound_index(toml, source)._replace(package=line.name, marker=line.marker)


def _marker_for_extra(line: RequirementLine, extra: str | None) -> Marker | None:
    """Settle a marker's tests of the project's own extras, by putting in a test that is always true or always false."""

    def settle(test: re.Match[str]) -> str:
        operator, name = test.groups()
        is_chosen = canonicalize_name(name) == canonicalize_name(extra or "")
        holds = is_chosen if operator == "==" else not is_chosen
        return 'os_name != ""' if holds else 'os_name == ""'

    return all_of(re.sub(r"""extra (==|!=) ["']([^"']*)["']""", settle, str(line.marker or "")))


def _bound_index(toml: Toml, name: str) -> InstallerOption:
    sources = [key for key in toml.items(*POETRY, "source") if toml.text(*key, "name").lower() == name.lower()]
    if sources and toml.text(*sources[0], "url"):
        return url_option(toml, "bound-index", *sources[0], "url")
    return InstallerOption("bound-index", PYPI_BY_NAME if name.lower() == PYPI_BY_NAME else name)


def explicit_sources(toml: Toml) -> list[str]:
    return [toml.text(*key, "url") for key in toml.items(*POETRY, "source") if _priority(toml, key) == "explicit"]


def source_options(toml: Toml) -> list[InstallerOption]:
    """Return the sources as pip's options. Any primary source turns PyPI off, unless PyPI is listed too."""
    options: list[InstallerOption] = []
    for source in toml.items(*POETRY, "source"):
        if toml.text(*source, "url"):
            option = url_option(toml, "extra-index-url", *source, "url")
        else:
            option = InstallerOption("extra-index-url", PYPI_BY_NAME)
        priority = _priority(toml, source)
        if priority == "supplemental":
            options.append(option._replace(kind="fallback-index"))
        elif priority in ("primary", "default") and not any(other.kind == "index-url" for other in options):
            options.insert(0, option._replace(kind="index-url"))
        elif priority != "explicit":
            options.append(option)
    return options


def _priority(toml: Toml, source: Key) -> str:
    if priority := toml.text(*source, "priority"):
        return priority
    return "secondary" if toml.get(*source, "secondary") else "primary"
