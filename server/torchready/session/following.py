"""Keeping a session up to date, for the language server and for `check --watch` alike."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.errors import UserError
from torchready.model.paths import is_within, name_of, parent
from torchready.project.settings import SETTINGS_FILES, Settings
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.host import Host, load_host
from torchready.session.session import Session
from torchready.session.targets import load_targets, target_files
from torchready.system.fs import project_path
from torchready.system.machine.detect import driver_files
from torchready.system.matrix_files import stored_matrix_marker
from torchready.system.python.discovery import usual_places
from torchready.system.python.managed import managed_environments, managed_folders
from torchready.system.python.pip_config import pip_config_files
from torchready.system.python.uv_config import uv_config_files
from torchready.system.python.verifications import store_path
from torchready.system.workspace.discovery import Found, find_files, find_settings, stamp_settings, up_to_repository
from torchready.system.workspace.watch import Change, Watched, Watcher

_ALL_CHANGES: tuple[Change, ...] = ("machine", "environment", "files")
_MOST_SCRIPTS_POLLED = 200
_ENVIRONMENT_FILES = ("pyvenv.cfg", "conda-meta", "lib", "Lib")


class WorkspaceScope(NamedTuple):
    """What a session is about."""

    folder: str
    paths: Sequence[str]
    environment: str | None = None
    """The one that the user named."""
    is_loose: bool = False
    """A file was opened there, outside any workspace. Only the project files beside it are looked for."""


class Update(NamedTuple):
    host: Host
    context: CheckContext | None = None
    files: tuple[Settings, Found, tuple[CheckContext, ...]] | None = None
    complaints: Mapping[Change, str | None] = {}
    """For each part that was read, what was wrong with the user's settings. These have given way to defaults."""


def read_update(scope: WorkspaceScope, host: Host, changes: Collection[Change]) -> Update:
    """All the slow reading. It touches no session, so it can run on another thread."""
    complaints: dict[Change, str | None] = dict.fromkeys(_ALL_CHANGES if "machine" in changes else changes)
    context, files = None, None
    if "machine" in changes:
        try:
            host = load_host(host.wanted or host.choice, host.environ)
        except UserError as error:
            complaints["machine"] = str(error)
    if "environment" in complaints:
        try:
            context = load_context(host, scope.folder, scope.environment)
        except UserError as error:
            complaints["environment"] = str(error)
            context = load_context(host, scope.folder, None)
    if "files" in complaints:
        settings, stamps = Settings(), stamp_settings(scope.folder)
        targets: tuple[CheckContext, ...] = ()
        try:
            settings = find_settings(scope.folder)
            targets = load_targets(host, settings)
        except UserError as error:
            complaints["files"] = str(error)
        found = find_files(scope.paths, settings, deep=not scope.is_loose)._replace(settings_stamps=stamps)
        files = settings, found._replace(scripts=()) if scope.is_loose else found, targets
    return Update(host, context, files, complaints)


def apply_update(session: Session, update: Update) -> None:
    if update.context and (update.host, update.context) != (session.host, session.base_context):
        session.set_context(update.host, update.context)
    if update.files:
        session.set_files(*update.files)


def start_watcher(notify: Callable[[frozenset[Change]], None]) -> Watcher:
    return Watcher(_matters, notify)


def _matters(path: str) -> bool:
    return (
        bool(kind_of(path))
        or is_script(path)
        or name_of(path) in (*SETTINGS_FILES, ".gitignore", "uv.toml")
        or path.lower().endswith(".lock")
    )


def watched_after_failure(session: Session | None, scope: WorkspaceScope) -> Watched:
    """What can be watched without a report, so that mending the file that broke a check is noticed."""
    return Watched([scope.folder], session.disk.stamps if session else {}, listed_at=float("inf"))


def watched_for(session: Session, scope: WorkspaceScope) -> Watched:
    host, environment = session.host, session.context.environment
    specs = {path for route in session.project.routes if route.role != "command" for path in route.paths}
    holders = {parent(path) for path in specs if is_within(path, scope.folder)} | {scope.folder}
    if session.settings.folder:
        holders.add(session.settings.folder)
    scripts = dict(list(session.script_texts.stamps.items())[:_MOST_SCRIPTS_POLLED])
    roots = [environment.root] if environment else []
    polled = [f"{folder}/.python-version" for folder in up_to_repository(scope.folder)]
    if scope.environment:
        roots.append(project_path(scope.environment))
        polled += [] if os.path.isdir(scope.environment) else [scope.environment]
    if not host.machine_file:
        places = [place for folder in up_to_repository(scope.folder) for place in usual_places(folder, host.environ)]
        places += managed_environments(scope.folder, host.environ)
        polled += managed_folders(scope.folder, host.environ)
        polled += [f"{place}/{name}" for place in places for name in _ENVIRONMENT_FILES[:2]]
        polled += [store_path(host.environ), *pip_config_files(host.environ, environment and environment.root)]
        polled += uv_config_files(host.environ)
    polled += [f"{root}/{name}" for root in roots for name in _ENVIRONMENT_FILES]
    polled += [environment.interpreter] if environment and environment.interpreter else []
    return Watched(
        sorted(holders, key=lambda folder: (folder.count("/"), folder)),
        {**session.disk.stamps, **scripts, **session.found.settings_stamps},
        polled,
        environment.site_packages if environment else (),
        [
            *([host.machine_file] if host.machine_file else driver_files()),
            *(host.wanted.files if host.wanted else ()),
            *target_files(host, session.settings),
            stored_matrix_marker(host.environ),
        ],
        session.found.listed_at,
        # A checkout or a pull changes files in folders that nothing else watches.
        [f"{up_to_repository(scope.folder)[-1]}/.git/logs/HEAD"],
    )
