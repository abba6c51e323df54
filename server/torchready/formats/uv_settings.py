"""uv's indexes and sources, from a `[tool.uv]` table or from uv.toml."""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from torchready.formats.toml_positions import Key, Toml
from torchready.formats.toml_requirements import all_of, listed_requirements, url_option
from torchready.formats.uv_variables import KINDS, uv_option
from torchready.model.paths import name_of
from torchready.model.requirement import TORCH_BACKEND, InstallerOption, OptionKind, RequirementLine, Strategy

UV: Key = ("tool", "uv")
STRATEGIES: dict[str, Strategy] = {"unsafe-best-match": "merge", "unsafe-first-match": "first-match"}


def table_options(toml: Toml, *table: str | int) -> list[InstallerOption]:
    """What one table of settings says about where packages are looked for."""
    options = []
    for item in toml.items(*table, "index"):
        if toml.text(*item, "url") and not toml.get(*item, "explicit"):
            flat, default = toml.get(*item, "format") == "flat", toml.get(*item, "default")
            kind: OptionKind = "find-links" if flat else "index-url" if default else "extra-index-url"
            options.append(
                url_option(toml, kind, *item, "url")._replace(setting="index", name=toml.text(*item, "name"))
            )
    for setting in ("index-url", "extra-index-url", "find-links"):
        keys = toml.strings(*table, setting)
        options += [url_option(toml, KINDS[setting], *key)._replace(setting=setting) for key in keys]
    origin = name_of(toml.source.path)
    if toml.get(*table, "no-index"):
        options.append(InstallerOption("no-index", origin=origin, setting="no-index"))
    if backend := toml.text(*table, TORCH_BACKEND):
        options.append(uv_option(TORCH_BACKEND, backend)._replace(origin=origin))
    return options


def explicit_indexes(toml: Toml) -> list[str]:
    return [toml.text(*item, "url") for item in toml.items(*UV, "index") if toml.get(*item, "explicit")]


def strategy_of(toml: Toml, *table: str | int) -> Strategy | None:
    named = toml.text(*table, "index-strategy")
    return STRATEGIES.get(named, "first-index") if named else None


def named_index(toml: Toml, name: str) -> Key | None:
    return next((item for item in toml.items(*UV, "index") if toml.text(*item, "name") == name), None)


def source_entries(toml: Toml, package: str, chosen: Sequence[tuple[str, str]]) -> list[Key]:
    """The package's sources that hold when the `chosen` extras and groups are installed."""
    keys = [(*UV, "sources", name) for name in toml.names(*UV, "sources") if canonicalize_name(name) == package]
    return [
        item
        for key in keys
        for item in toml.items(*key)
        if all((kind, toml.text(*item, kind)) in chosen for kind in ("extra", "group") if toml.text(*item, kind))
    ]


def bindings(
    tomls: Sequence[Toml], lines: Sequence[RequirementLine], chosen: Sequence[tuple[str, str]]
) -> Iterator[InstallerOption]:
    """Sources hold only for direct dependencies. `tomls` is the project's file, then its workspace's."""
    for package in dict.fromkeys(line.name for line in lines if line.override or not line.constraint):
        toml = next((one for one in tomls if source_entries(one, package, chosen)), None)
        for item in source_entries(toml, package, chosen) if toml else ():
            assert toml is not None
            try:
                marker = all_of(toml.text(*item, "marker"))
            except ValueError:
                continue
            indexes = ((one, named_index(one, toml.text(*item, "index"))) for one in tomls)
            holder, index = next(((one, key) for one, key in indexes if key and one.text(*key, "url")), (toml, None))
            located = next((kind for kind in ("url", "path", "git") if toml.text(*item, kind)), None)
            if index and toml.text(*item, "index"):
                option = url_option(holder, "bound-index", *index, "url")
                option = option._replace(flat=holder.get(*index, "format") == "flat")
            else:
                option = url_option(toml, "bound-index", *item, located) if located else InstallerOption("bound-index")
            yield option._replace(package=package, marker=marker, name=toml.text(*item, "index"))


def constraints_and_overrides(toml: Toml) -> list[RequirementLine]:
    constraints = [(entry, False) for entry in listed_requirements(toml, *UV, "constraint-dependencies")]
    overrides = [(entry, True) for entry in listed_requirements(toml, *UV, "override-dependencies")]
    return [
        line._replace(constraint=True, override=flag)
        for line, flag in constraints + overrides
        if isinstance(line, RequirementLine)
    ]
