"""Poetry's own tables in pyproject.toml."""

import re
from collections.abc import Iterator

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from torchready.formats.toml_positions import Key, Toml
from torchready.formats.toml_requirements import all_of, table_requirements, url_option
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption, RequirementLine

POETRY: Key = ("tool", "poetry")


def dependency_tables(toml: Toml, group: str | None) -> list[Key]:
    """Those that `poetry install` reads, with an optional group if one is chosen."""
    groups = [name for name in toml.names(*POETRY, "group") if name == group or not _is_optional(toml, name)]
    own = [(*POETRY, "dependencies"), (*POETRY, "dev-dependencies")]
    return own + [(*POETRY, "group", name, "dependencies") for name in groups]


def optional_groups(toml: Toml) -> list[str]:
    return [name for name in toml.names(*POETRY, "group") if _is_optional(toml, name)]


def _is_optional(toml: Toml, group: str) -> bool:
    return bool(toml.get(*POETRY, "group", group, "optional"))


def poetry_entries(
    toml: Toml, standard: list[RequirementLine], extra: str | None, group: str | None
) -> Iterator[RequirementLine | InstallerOption]:
    """Beside the `standard` pins of [project], an entry in Poetry's table only adds its source."""
    in_extra = {canonicalize_name(toml.text(*key)) for key in toml.strings(*POETRY, "extras", extra or "")}
    has_standard_list = toml.get("project", "dependencies") is not None
    for table in dependency_tables(toml, group):
        for line, item in table_requirements(toml, *table):
            condition = toml.text(*item, "markers")
            line = line._replace(marker=with_extra(line, extra)) if "extra" in condition else line
            enriches = table == (*POETRY, "dependencies") and (
                has_standard_list or line.name in {p.name for p in standard}
            )
            if line.name == "python" or (toml.get(*item, "optional") and line.name not in in_extra and not enriches):
                continue
            if not enriches:
                yield line
            if source := toml.text(*item, "source"):
                yield _bound(toml, source)._replace(package=line.name, marker=line.marker)


def with_extra(line: RequirementLine, extra: str | None) -> Marker | None:
    """Poetry lets a marker test for the project's own extras, which is settled here."""

    def settled(test: re.Match[str]) -> str:
        holds = (canonicalize_name(test[2]) == canonicalize_name(extra or "")) == (test[1] == "==")
        return f'os_name {"!=" if holds else "=="} ""'

    return all_of(re.sub(r"""extra (==|!=) ["']([^"']*)["']""", settled, str(line.marker or "")))


def source_key(toml: Toml, name: str) -> Key | None:
    return next(
        (item for item in toml.items(*POETRY, "source") if toml.text(*item, "name").lower() == name.lower()), None
    )


def _bound(toml: Toml, name: str) -> InstallerOption:
    key = source_key(toml, name)
    if key and toml.text(*key, "url"):
        return url_option(toml, "bound-index", *key, "url")
    return InstallerOption("bound-index", PYPI_BY_NAME if name.lower() == PYPI_BY_NAME else name)


def explicit_sources(toml: Toml) -> list[str]:
    return [
        toml.text(*key, "url") for key in toml.items(*POETRY, "source") if toml.text(*key, "priority") == "explicit"
    ]


def source_options(toml: Toml) -> list[InstallerOption]:
    """Any primary source turns PyPI off, unless PyPI is listed too."""
    options: list[InstallerOption] = []
    for item in toml.items(*POETRY, "source"):
        priority = toml.text(*item, "priority") or ("secondary" if toml.get(*item, "secondary") else "primary")
        has_url = bool(toml.text(*item, "url"))
        option = (
            url_option(toml, "extra-index-url", *item, "url")
            if has_url
            else InstallerOption("extra-index-url", PYPI_BY_NAME)
        )
        if priority == "supplemental":
            options.append(option._replace(kind="fallback-index"))
        elif priority in ("primary", "default") and not any(one.kind == "index-url" for one in options):
            options.insert(0, option._replace(kind="index-url"))
        elif priority != "explicit":
            options.append(option)
    return options
