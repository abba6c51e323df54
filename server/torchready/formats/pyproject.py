"""pyproject.toml, and the PEP 723 blocks that share its tables: one install for the project, and one for each extra."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from torchready.formats.poetry import POETRY, explicit_sources, optional_groups, poetry_entries, source_options
from torchready.formats.requirement import parse_marker
from torchready.formats.toml_positions import Key, Toml
from torchready.formats.toml_requirements import as_specifier, listed_requirements, url_option, valid_or_any
from torchready.formats.uv_settings import UV, bindings, constraints_and_overrides, explicit_indexes
from torchready.model.requirement import BadLine, Installer, InstallerOption, Manifest, RequirementLine, Strategy

ExtraOrGroup = tuple[Literal["extra", "group"], str]
Entry = RequirementLine | InstallerOption | BadLine

_PDM: Key = ("tool", "pdm")
_PDM_BACKEND_KEYS = {"build", "version"}
"""These belong to its build backend, which works with any installer."""
_EXTRAS: Key = ("project", "optional-dependencies")


class PyprojectFolder(NamedTuple):
    """What lies beside the file."""

    names: Sequence[str] = ()
    workspace: Toml | None = None
    """The pyproject.toml of the uv workspace that it is a member of."""
    uses_uv: bool = False


def installer_of(toml: Toml, beside: PyprojectFolder) -> Installer:
    if "uv.lock" in beside.names or toml.get(*UV, "sources") or beside.workspace:
        return "uv"
    if toml.get(*POETRY) is not None or "poetry.lock" in beside.names:
        return "poetry"
    is_managed_by_pdm = set(toml.names(*_PDM)) - _PDM_BACKEND_KEYS and toml.get(*UV) is None
    if toml.get(*_PDM, "source") or "pdm.lock" in beside.names or is_managed_by_pdm:
        return "pdm"
    return "uv" if toml.get(*UV) is not None or "uv.toml" in beside.names or beside.uses_uv else "pip"


def parse_pyproject(toml: Toml, beside: PyprojectFolder) -> list[Manifest]:
    installer = installer_of(toml, beside)
    extras = dict.fromkeys([*toml.names(*_EXTRAS), *toml.names(*POETRY, "extras")])
    groups = dict.fromkeys([*toml.names("dependency-groups"), *optional_groups(toml)])
    choices: list[ExtraOrGroup] = [*(("extra", name) for name in extras), *(("group", name) for name in groups)]
    return [install_of(toml, beside, installer, chosen) for chosen in [(), *((choice,) for choice in choices)]]


def install_of(toml: Toml, beside: PyprojectFolder, installer: Installer, chosen: Sequence[ExtraOrGroup]) -> Manifest:
    defaults = [toml.text(*key) for key in toml.strings(*UV, "default-groups")] or ["dev"]
    active: list[ExtraOrGroup] = [*chosen, *(("group", name) for name in defaults if installer == "uv")]
    entries = list(_standard_entries(toml, active))
    lines = [entry for entry in entries if isinstance(entry, RequirementLine)]
    strategy: Strategy = "merge"
    if installer == "uv":
        tomls = [toml, *filter(None, [beside.workspace])]
        steering = [line for one in tomls for line in constraints_and_overrides(one)]
        entries += steering
        entries += bindings(tomls, [*lines, *steering], active)
    elif installer == "pdm":
        entries += _pdm_options(toml, lines)
        strategy = "first-match" if toml.get(*_PDM, "resolution", "respect-source-order") else "merge"
    if toml.get(*POETRY) is not None:
        named = dict(chosen)
        found = poetry_entries(toml, lines, named.get("extra"), named.get("group"))
        entries += [entry for entry in found if installer == "poetry" or isinstance(entry, RequirementLine)]
        entries += source_options(toml) if installer == "poetry" else ()
    options = tuple(entry for entry in entries if isinstance(entry, InstallerOption))
    published = _is_published(toml, beside)
    python = toml.text("project", "requires-python") or toml.text("requires-python")
    return Manifest(
        toml.source.path,
        tuple(
            _as_built(entry, toml)._replace(published=published)
            for entry in entries
            if isinstance(entry, RequirementLine)
        ),
        options,
        tuple(entry for entry in entries if isinstance(entry, BadLine)),
        name=" ".join(f"{kind} {name}" for kind, name in chosen),
        installer=installer,
        strategy=strategy,
        command=_command(installer, chosen),
        extra=chosen[0] if chosen else None,
        platform_words=" ".join(name for _, name in chosen),
        requires_python=valid_or_any(python or as_specifier(toml.text(*POETRY, "dependencies", "python"))),
        locks=installer != "pip",
        locks_for=tuple(_markers(toml, *UV, "environments")),
        explicit_indexes=tuple(explicit_indexes(toml) if installer == "uv" else explicit_sources(toml)),
        uv_interface="project" if installer == "uv" else None,
    )


def _standard_entries(toml: Toml, chosen: Sequence[ExtraOrGroup]) -> Iterator[Entry]:
    """An extra may ask for the project's other extras, and a group may include other groups."""
    own_name = canonicalize_name(toml.text("project", "name"))
    tables: dict[str, Key] = {"extra": _EXTRAS, "group": ("dependency-groups",)}
    pending: list[Key] = [
        ("project", "dependencies"),
        ("dependencies",),
        *((*tables[kind], name) for kind, name in chosen),
    ]
    for key in pending:
        groups = (toml.text(*item, "include-group") for item in toml.items(*key))
        more = [(*tables["group"], name) for name in groups if name]
        for entry in listed_requirements(toml, *key):
            if isinstance(entry, RequirementLine) and entry.name == own_name:
                more += [(*_EXTRAS, name) for name in sorted(entry.extras)]
            else:
                yield entry
        pending += [one for one in dict.fromkeys(more) if one not in pending]


def _as_built(line: RequirementLine, toml: Toml) -> RequirementLine:
    variables = toml.names(*UV, "extra-build-variables", line.name)
    return line._replace(prebuilt=True) if any("SKIP_CUDA_BUILD" in name for name in variables) else line


def _markers(toml: Toml, *key: str | int) -> Iterator[Marker]:
    for item in toml.strings(*key):
        try:
            yield parse_marker(toml.text(*item))
        except ValueError:
            continue


def _is_published(toml: Toml, beside: PyprojectFolder) -> bool:
    is_built = toml.get("build-system") is not None or "setup.py" in beside.names
    return is_built and toml.get(*UV, "package") is not False and toml.get(*POETRY, "package-mode") is not False


def _pdm_options(toml: Toml, lines: Sequence[RequirementLine]) -> Iterator[InstallerOption]:
    from fnmatch import fnmatch

    for item in toml.items(*_PDM, "source"):
        if toml.text(*item, "url"):
            option = url_option(toml, "extra-index-url", *item, "url")
            only = [toml.text(*key) for key in toml.strings(*item, "include_packages")]
            for line in lines:
                if any(fnmatch(line.name, pattern) for pattern in only):
                    yield option._replace(kind="bound-index", package=line.name)
            if toml.text(*item, "type") == "find_links":
                yield option._replace(kind="find-links")
            else:
                yield option._replace(kind="index-url") if toml.text(*item, "name") == "pypi" else option


def _command(installer: Installer, chosen: Sequence[ExtraOrGroup]) -> tuple[str, ...]:
    if installer == "pip":
        extras = ",".join(name for kind, name in chosen if kind == "extra")
        groups = [word for kind, name in chosen if kind == "group" for word in ("--group", name)]
        return "pip", "install", f".[{extras}]" if extras else ".", *groups
    flags = {"uv": ("--extra", "--group"), "poetry": ("--extras", "--with")}.get(installer, ("--group", "--group"))
    words = [word for kind, name in chosen for word in (flags[kind == "group"], name)]
    return installer, "sync" if installer == "uv" else "install", *words
