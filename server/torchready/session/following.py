"""Keeps a session up to date with the disk, for the language server and for `check --watch` alike."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple

from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.paths import is_within, joined, name_of, parent, relative
from torchready.project.route import Route
from torchready.project.settings import SETTINGS_FILES, Settings
from torchready.resolve.context import CheckContext
from torchready.session.environments import EnvironmentChoice, environment_names, load_contexts
from torchready.session.kernels import Kernels, load_kernel_contexts
from torchready.session.machines import MachineSource, load_machine, load_targets, target_files
from torchready.session.session import Session, Workspace
from torchready.system.fs import project_path
from torchready.system.machine.detect import driver_files
from torchready.system.matrix_files import answers_path, stored_matrix_marker
from torchready.system.python.deleted import deleted_environment
from torchready.system.python.discovery import embedded_marks, usual_places
from torchready.system.python.embedded import path_files
from torchready.system.python.managed import managed_environments, managed_folders
from torchready.system.python.pip_config import pip_config_files
from torchready.system.python.uv_config import uv_config_files
from torchready.system.python.verifications import store_path
from torchready.system.workspace.discovery import (
    ENVIRONMENT_MARKS,
    find_files,
    find_settings,
    folders_between,
    stamp_settings,
    up_to_repository,
)
from torchready.system.workspace.watch import ChangeKind, Watched, Watcher

_MAX_SCRIPTS_POLLED = 200
_ENVIRONMENT_FILES = (*ENVIRONMENT_MARKS, "lib", "Lib")


class WorkspaceScope(NamedTuple):
    """What the user asked a session to cover."""

    folder: str
    paths: Sequence[str]
    environment: str | None = None
    """The environment that the user named."""
    is_loose: bool = False
    """Whether this is the folder of a file outside any workspace. Only the project files beside it are looked for."""
    in_editor: bool = False
    current_folder: str | None = None
    kernels: Kernels = MappingProxyType({})

    @property
    def choice(self) -> EnvironmentChoice:
        return EnvironmentChoice(self.environment, in_editor=self.in_editor, current_folder=self.current_folder)


class SessionUpdate(NamedTuple):
    """What was read again after a change. None stands for a part that was not."""

    source: MachineSource
    context: CheckContext | None
    sub_contexts: Mapping[str, CheckContext]
    """Those of the sub-projects and notebooks that have an environment of their own. They are read with `context`."""
    workspace: Workspace | None
    complaints: Mapping[ChangeKind, str | None]
    """For each part that was read, what was wrong with the user's settings. These have given way to defaults."""


def read_update(
    scope: WorkspaceScope,
    source: MachineSource,
    base: CheckContext,
    changes: Collection[ChangeKind],
    environment_folders: Collection[str] = (),
) -> SessionUpdate:
    """Do all the slow reading for some changes. This touches no session, so it can run on another thread.

    `environment_folders` are those of the last search for files.
    """
    complaints: dict[ChangeKind, str | None] = {}
    context, workspace = None, None
    sub_contexts: Mapping[str, CheckContext] = {}
    if "machine" in changes:
        source, base, complaints["machine"] = _read_machine(source, base)
    if "machine" in changes or "files" in changes:
        workspace, complaints["files"] = _read_workspace(scope, source, base.matrix)
        environment_folders = workspace.discovered.environment_folders
    if "machine" in changes or "environment" in changes:
        (context, sub_contexts), complaints["environment"] = _read_contexts(scope, source, base, environment_folders)
    return SessionUpdate(source, context, sub_contexts, workspace, complaints)


def _read_machine(source: MachineSource, base: CheckContext) -> tuple[MachineSource, CheckContext, str | None]:
    try:
        return source.retrying(), load_machine(source.retrying()), None
    except UserError as error:
        return source, base, str(error)


def _read_contexts(
    scope: WorkspaceScope, source: MachineSource, base: CheckContext, folders: Collection[str]
) -> tuple[tuple[CheckContext, Mapping[str, CheckContext]], str | None]:
    complaint = None
    try:
        top, below = load_contexts(source, base, scope.folder, scope.choice, folders)
    except UserError as error:
        top, below = load_contexts(source, base, scope.folder, scope.choice._replace(named=None), folders)
        complaint = str(error)
        has_another = top.environment is not None and is_within(top.environment.root, scope.folder)
        gone = scope.environment and deleted_environment(scope.environment, scope.folder)
        if gone and not has_another:
            # A Python outside the project is no stand-in for the one that the editor still tries to run.
            top = top.with_environment(None)
            name = relative(gone, scope.folder) if is_within(gone, scope.folder) else gone
            complaint = f"The selected environment, {name}, is gone. `torchready install` makes it again."
    if source.machine_file is None:
        below |= load_kernel_contexts(source, top, below, scope.kernels)
    return (top, below), complaint


def _read_workspace(scope: WorkspaceScope, source: MachineSource, matrix: Matrix) -> tuple[Workspace, str | None]:
    stamps = stamp_settings(scope.folder)
    settings, complaint = Settings(), None
    targets: tuple[CheckContext, ...] = ()
    try:
        settings = find_settings(scope.folder)
        targets = load_targets(source, settings, matrix)
    except UserError as error:
        complaint = str(error)
    names = environment_names(scope.folder, source, scope.choice)
    discovered = find_files(scope.folder, scope.paths, settings, deep=not scope.is_loose, environment_names=names)
    discovered = discovered._replace(settings_stamps=stamps)
    if scope.is_loose:
        discovered = discovered._replace(scripts=())
    return Workspace(settings, discovered, targets), complaint


def apply_update(session: Session, update: SessionUpdate) -> None:
    if update.context and (update.source, update.context) != (session.source, session.base_context):
        session.source = update.source
        session.set_context(update.context)
    if update.context and update.sub_contexts != session.sub_contexts:
        session.set_sub_contexts(update.sub_contexts)
    if update.workspace:
        session.set_workspace(update.workspace)


def start_watcher(notify: Callable[[frozenset[ChangeKind]], None]) -> Watcher:
    return Watcher(_matters, notify)


def _matters(path: str) -> bool:
    is_configuration = name_of(path) in (*SETTINGS_FILES, ".gitignore", "uv.toml")
    return is_configuration or kind_of(path) is not None or is_script(path) or path.lower().endswith(".lock")


def watched_after_failure(session: Session | None, scope: WorkspaceScope) -> Watched:
    """Return what can be watched without a report, so that mending the file that broke a check is noticed."""
    stamps = dict(session.disk.stamps) if session else {}
    return Watched([scope.folder], stamps, listed_at=math.inf)


def watched_for(session: Session, scope: WorkspaceScope) -> Watched:
    """Return everything on disk whose change could alter the session's report."""
    routes = [route for partition in session.partitions for route in partition.project.routes]
    folders = _folders_of(routes, scope) | {scope.folder}
    # An environment may also appear in a folder between a sub-project and the top.
    folders |= folders_between(list(folders), scope.folder)
    if session.settings.folder:
        folders.add(session.settings.folder)
    scripts = dict(islice(session.script_texts.stamps.items(), _MAX_SCRIPTS_POLLED))
    environments = _environments(session)
    return Watched(
        folders=sorted(folders, key=lambda folder: (folder.count("/"), folder)),
        files={**session.disk.stamps, **scripts, **session.discovered.settings_stamps},
        environment=_environment_paths(session, scope),
        site_packages=[site for environment in environments for site in environment.site_packages],
        machine=_machine_paths(session),
        listed_at=session.discovered.listed_at,
        # A checkout or a pull changes files in folders that nothing else watches.
        signs_of_files=[f"{up_to_repository(scope.folder)[-1]}/.git/logs/HEAD"],
    )


def covers_edits(watched: Watched, session: Session, scope: WorkspaceScope, edited: Iterable[str]) -> bool:
    """Tell whether enough is still watched after edits, which may have brought in a file, as `-r other.txt` does."""
    routes = [route for path in edited for route in session.routes_using(path)]
    if not _folders_of(routes, scope).issubset(watched.folders):
        return False
    return session.disk.stamps.keys() <= watched.files.keys()


def _folders_of(routes: Iterable[Route], scope: WorkspaceScope) -> set[str]:
    paths = {path for route in routes if route.role != "command" for path in route.paths}
    return {parent(path) for path in paths if is_within(path, scope.folder)}


def _environments(session: Session) -> list[Environment]:
    contexts = [session.base_context, *session.sub_contexts.values()]
    return [context.environment for context in contexts if context.environment]


def _environment_paths(session: Session, scope: WorkspaceScope) -> list[str]:
    """Return the files that say which environments and Python are used, and how pip and uv are configured."""
    environments = _environments(session)
    paths = [f"{folder}/.python-version" for folder in up_to_repository(scope.folder)]
    roots = [environment.root for environment in environments]
    for environment in environments:
        paths += _library_folders(environment)
        if environment.kind == "embedded":
            paths += path_files(environment.root)
        if environment.interpreter:
            paths.append(environment.interpreter)
    if named := scope.environment:
        roots.append(project_path(named))
        if not os.path.isdir(named):
            paths.append(named)
    paths += [f"{root}/{name}" for root in roots for name in _ENVIRONMENT_FILES]
    if session.source.machine_file is None:
        paths += _discovery_paths(scope.folder, up_to_repository(scope.folder), session.environ)
        paths += embedded_marks(scope.folder)
        for folder in session.discovered.environment_folders:
            paths += _discovery_paths(folder, [folder], session.environ)
        for root in (None, *roots):
            paths += pip_config_files(session.environ, root)
        paths += uv_config_files(session.environ)
        paths.append(store_path(session.environ))
    return paths


def _library_folders(environment: Environment) -> list[str]:
    """Return the folders in which a library may go missing, or a lost file come back, as from a virus quarantine."""
    contents = environment.contents
    files = [library for add_on in contents.add_ons for library in add_on.libraries]
    files += [package.example.path for package in contents.damaged]
    in_packages = [parent(joined(site, file)) for site in environment.site_packages for file in files]
    return list(dict.fromkeys([*contents.library_folders, *in_packages]))


def _discovery_paths(folder: str, searched: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    """Return the places where a new environment of a project would show. It may lie in any of `searched`."""
    places = [place for above in searched for place in usual_places(above, environ)]
    places += managed_environments(folder, environ)
    return [*managed_folders(folder, environ), *(f"{place}/{name}" for place in places for name in ENVIRONMENT_MARKS)]


def _machine_paths(session: Session) -> list[str]:
    source = session.source
    paths = [source.machine_file] if source.machine_file else list(driver_files())
    stored = [stored_matrix_marker(source.environ), answers_path(source.environ)]
    return [*paths, *source.failed_files, *target_files(source, session.settings), *stored]
