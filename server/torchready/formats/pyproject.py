"""pyproject.toml, and the PEP 723 blocks that share its tables: one install for the project, and one for each extra."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from typing import Literal

from packaging.utils import canonicalize_name

from torchready.formats.build_settings import from_table
from torchready.formats.pixi import pixi_installs
from torchready.formats.poetry import POETRY, explicit_sources, optional_groups, poetry_entries, source_options
from torchready.formats.pyproject_folder import PyprojectFolder
from torchready.formats.requirement import Entry, manifest_of
from torchready.formats.toml_positions import Key, Toml, toml_of
from torchready.formats.toml_requirements import (
    as_specifier,
    listed_requirements,
    url_option,
    valid_markers,
    valid_or_any,
)
from torchready.formats.uv_settings import UV, bound_indexes, constraints_and_overrides, explicit_indexes
from torchready.installers import PROFILES
from torchready.model.building import ALL, NO_SETTINGS, BuildSettings, OwnBuild
from torchready.model.requirement import Installer, InstallerOption, Manifest, RequirementLine
from torchready.model.text import Document

ExtraOrGroup = tuple[Literal["extra", "group"], str]

_PDM: Key = ("tool", "pdm")
_PDM_BACKEND_KEYS = {"build", "version"}
"""These belong to PDM's build backend, which works with any installer."""
_PIXI: Key = ("tool", "pixi")
_EXTRAS: Key = ("project", "optional-dependencies")
_GROUPS: Key = ("dependency-groups",)


def parse_pyproject(document: Document, folder: PyprojectFolder) -> list[Manifest]:
    toml = toml_of(document)
    installer = _installer_of(toml, folder)
    extras = dict.fromkeys([*toml.names(*_EXTRAS), *toml.names(*POETRY, "extras")])
    groups = dict.fromkeys([*toml.names(*_GROUPS), *optional_groups(toml)])
    manifests = [install_of(toml, folder, installer, [])]
    manifests += [install_of(toml, folder, installer, [("extra", name)]) for name in extras]
    manifests += [install_of(toml, folder, installer, [("group", name)]) for name in groups]
    if toml.get(*_PIXI) is not None:
        manifests += pixi_installs(toml, _PIXI)
    return manifests


def parse_local_project(
    document: Document, folder: PyprojectFolder, installer: Installer, names: Sequence[str], *, with_groups: bool
) -> Manifest:
    """Read a project as a command installs it. `names` are its extras, or `with_groups` its groups too."""
    toml = toml_of(document)
    groups = [*toml.names(*_GROUPS), *toml.names(*POETRY, "group")] if with_groups else []
    chosen: list[ExtraOrGroup] = [("group" if name in groups else "extra", name) for name in names]
    return install_of(toml, folder, installer, chosen)


def _installer_of(toml: Toml, folder: PyprojectFolder) -> Installer:
    """Tell the project's tool by its lock file and its tables, the strongest signs first."""
    if "uv.lock" in folder.names or toml.get(*UV, "sources") or folder.workspace:
        return "uv"
    if toml.get(*POETRY) is not None or "poetry.lock" in folder.names:
        return "poetry"
    if toml.get(*_PDM, "source") or "pdm.lock" in folder.names:
        return "pdm"
    if toml.get(*UV) is not None:
        return "uv"
    if set(toml.names(*_PDM)) - _PDM_BACKEND_KEYS:
        return "pdm"
    return "uv" if "uv.toml" in folder.names or folder.uses_uv else "pip"


def install_of(toml: Toml, folder: PyprojectFolder, installer: Installer, chosen: Sequence[ExtraOrGroup]) -> Manifest:
    """Return what an installer installs of the project with the `chosen` extras and groups."""
    manifest = manifest_of(toml.source.path, _entries(toml, folder, installer, chosen))
    is_published = _is_published(toml, folder)
    keeps_source_order = installer == "pdm" and toml.get(*_PDM, "resolution", "respect-source-order")
    return manifest._replace(
        lines=tuple(
            line._replace(published=is_published, prebuilt=_is_prebuilt(line, toml)) for line in manifest.lines
        ),
        name=" ".join(f"{kind} {name}" for kind, name in chosen),
        installer=installer,
        strategy="first-match" if keeps_source_order else "merge",
        command=_command(installer, chosen),
        extra=chosen[0] if chosen else None,
        platform_words=" ".join(name for _, name in chosen),
        requires_python=valid_or_any(_requires_python(toml)),
        locks=PROFILES[installer].locks_all_platforms,
        locks_for=tuple(valid_markers(toml.texts(*UV, "environments"))),
        explicit_indexes=tuple(explicit_indexes(toml) if installer == "uv" else explicit_sources(toml)),
        uv_interface="project" if installer == "uv" else None,
        building=_building(toml, installer),
        own_build=_own_build(toml),
    )


def _building(toml: Toml, installer: Installer) -> BuildSettings:
    """Read PDM's and Poetry's settings. uv's come from several files, and are applied with its others."""
    if installer == "poetry":
        return BuildSettings(has_constraints=bool(toml.get(*POETRY, "build-constraints")))
    if installer != "pdm":
        return NO_SETTINGS
    settings = from_table(toml, (*_PDM, "resolution"))
    flags = [flag for command in ("install", "sync") for flag in toml.texts(*_PDM, "options", command)]
    return settings._replace(not_isolated=frozenset([ALL])) if "--no-isolation" in flags else settings


def _own_build(toml: Toml) -> OwnBuild:
    name = canonicalize_name(toml.text("project", "name"))
    if toml.get(*UV, "package") is False or toml.get(*POETRY, "package-mode") is False:
        return OwnBuild(name, runs_setup_py=False)
    backend = toml.text("build-system", "build-backend")
    build = OwnBuild(name, runs_setup_py=not backend or backend.startswith("setuptools."))
    if not any("torch" in text.lower() for text in toml.texts("build-system", "requires")):
        return build
    for line in listed_requirements(toml, "build-system", "requires"):
        if isinstance(line, RequirementLine) and line.name == "torch":
            return build._replace(requires_torch=str(line.specifier), requires_span=line.span)
    return build


def _entries(toml: Toml, folder: PyprojectFolder, installer: Installer, chosen: Sequence[ExtraOrGroup]) -> list[Entry]:
    installed = list(chosen)
    if installer == "uv":
        installed += [("group", name) for name in _default_groups(toml)]
    entries = list(_standard_entries(toml, installed))
    standard = [entry for entry in entries if isinstance(entry, RequirementLine)]

    if installer == "uv":
        tomls = [toml, toml_of(folder.workspace)] if folder.workspace else [toml]
        constraints = [line for file in tomls for line in constraints_and_overrides(file)]
        entries += constraints
        entries += bound_indexes(tomls, [*standard, *constraints], installed)
    elif installer == "pdm":
        entries += _pdm_options(toml, standard)

    names = dict(chosen)
    of_poetry = poetry_entries(toml, standard, names.get("extra"), names.get("group"))
    if installer == "poetry":
        return [*entries, *of_poetry, *source_options(toml)]
    # Poetry's build backend hands its dependencies to any installer, but not their sources.
    return [*entries, *(entry for entry in of_poetry if isinstance(entry, RequirementLine))]


def _default_groups(toml: Toml) -> list[str]:
    """Return the groups that uv installs unasked. An empty list turns off even `dev`."""
    setting = toml.get(*UV, "default-groups")
    if setting is None:
        return ["dev"]
    return toml.names(*_GROUPS) if setting == "all" else toml.texts(*UV, "default-groups")


def _standard_entries(toml: Toml, chosen: Sequence[ExtraOrGroup]) -> Iterator[Entry]:
    """Read the standard lists. An extra may ask for the project's other extras, and a group may include groups."""
    project_name = canonicalize_name(toml.text("project", "name"))
    tables = {"extra": _EXTRAS, "group": _GROUPS}
    lists: list[Key] = [("project", "dependencies"), ("dependencies",)]
    lists += [(*tables[kind], name) for kind, name in chosen]
    for key in lists:
        groups = (toml.text(*item, "include-group") for item in toml.items(*key))
        included = [(*_GROUPS, name) for name in groups if name]
        for entry in listed_requirements(toml, *key):
            if isinstance(entry, RequirementLine) and entry.name == project_name:
                included += [(*_EXTRAS, name) for name in sorted(entry.extras)]
            elif isinstance(entry, RequirementLine) and key[:1] == _GROUPS:
                yield entry._replace(in_group=True)
            else:
                yield entry
        lists += [other for other in dict.fromkeys(included) if other not in lists]


def _is_prebuilt(line: RequirementLine, toml: Toml) -> bool:
    return any("SKIP_CUDA_BUILD" in name for name in toml.names(*UV, "extra-build-variables", line.name))


def _is_published(toml: Toml, folder: PyprojectFolder) -> bool:
    is_built = toml.get("build-system") is not None or "setup.py" in folder.names
    return is_built and toml.get(*UV, "package") is not False and toml.get(*POETRY, "package-mode") is not False


def _requires_python(toml: Toml) -> str:
    for key in (("project", "requires-python"), ("requires-python",)):
        if specifier := toml.text(*key):
            return specifier
    return as_specifier(toml.text(*POETRY, "dependencies", "python"))


def _pdm_options(toml: Toml, lines: Sequence[RequirementLine]) -> Iterator[InstallerOption]:
    for source in toml.items(*_PDM, "source"):
        if not toml.text(*source, "url"):
            continue
        option = url_option(toml, "extra-index-url", *source, "url")
        patterns = toml.texts(*source, "include_packages")
        for line in lines:
            if any(fnmatch(line.name, pattern) for pattern in patterns):
                yield option._replace(kind="bound-index", package=line.name)
        if toml.text(*source, "type") == "find_links":
            yield option._replace(kind="find-links")
        elif toml.text(*source, "name") == "pypi":
            yield option._replace(kind="index-url")
        else:
            yield option


def _command(installer: Installer, chosen: Sequence[ExtraOrGroup]) -> tuple[str, ...]:
    profile = PROFILES[installer]
    command = [installer, profile.install_verb]
    if installer == "pip":
        extras = ",".join(name for kind, name in chosen if kind == "extra")
        command.append(f".[{extras}]" if extras else ".")
        chosen = [(kind, name) for kind, name in chosen if kind == "group"]
    for kind, name in chosen:
        command += [profile.group_flag if kind == "group" else profile.extra_flag, name]
    return tuple(command)
