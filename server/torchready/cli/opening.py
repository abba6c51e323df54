"""From the paths and flags that commands share to a session."""

import os
import sys
from argparse import Namespace

from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.errors import UserError
from torchready.model.paths import is_within, parent
from torchready.report.places import Locations
from torchready.report.terminal import Terminal, terminal_of
from torchready.session.context import load_context
from torchready.session.host import Host, MachineChoice, load_host
from torchready.session.session import Session
from torchready.session.targets import load_targets
from torchready.system.fs import project_path
from torchready.system.workspace.discovery import discover, find_files, find_settings, stamp_settings, up_to_repository

_READ_WITH_THEIR_PROJECT = (".lock", "/uv.toml", "/torchready.toml")


def chosen_paths(options: Namespace) -> list[str]:
    for path in options.paths:
        if not os.path.exists(path):
            raise UserError(f"{path}: no such file or folder")
        is_other = path.lower().endswith((".toml", ".json", ".cfg")) and not kind_of(project_path(path))
        if is_other and not os.path.isdir(path) and not project_path(path).endswith(_READ_WITH_THEIR_PROJECT):
            raise UserError(f"{path}: not a kind of file that torchready checks")
    paths = [project_path(path) for path in options.paths or ["."]]
    return [parent(path) if path.endswith(_READ_WITH_THEIR_PROJECT) else path for path in paths]


def open_host(options: Namespace) -> Host:
    return load_host(MachineChoice(options.machine or (), options.gpu, options.driver), os.environ)


def open_session(options: Namespace) -> Session:
    paths = chosen_paths(options)
    folders = [path if os.path.isdir(path) else parent(path) for path in paths]
    folder = folders[0]
    while not all(is_within(other, folder) for other in folders) and parent(folder) != folder:
        folder = parent(folder)
    stamps = stamp_settings(folder)
    settings = find_settings(folder)
    host = open_host(options)
    context = load_context(host, folder, options.env)
    named = [path for path in paths if not os.path.isdir(path) and (kind_of(path) or not is_script(path))]
    found = find_files(paths, settings)._replace(settings_stamps=stamps)
    if all(map(is_script, paths)):
        # What a script can do depends on the torch that the files beside it install.
        found = found._replace(manifests=discover(folder, settings, deep=False).manifests)
    return Session(folder, host, context, settings, found, load_targets(host, settings), named)


def places_for(session: Session) -> Locations:
    return Locations(session, project_path("."))


def places_in_repository(session: Session) -> Locations:
    """GitHub takes a path to start from the top of the repository, whichever folder the step ran in."""
    return Locations(session, up_to_repository(project_path("."))[-1])


def terminal() -> Terminal:
    return terminal_of(sys.stdout, os.environ)
