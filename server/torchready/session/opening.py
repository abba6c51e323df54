"""Opens a session on the paths that a user or a program has named."""

import os
from collections.abc import Sequence

from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.commands import EDITOR_VARIABLE
from torchready.model.errors import UserError
from torchready.model.paths import is_within, parent
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.environments import EnvironmentChoice, environment_names, load_contexts
from torchready.session.machines import MachineSource, load_machine, load_targets
from torchready.session.session import Session, Workspace, is_only_script
from torchready.system.fs import project_path
from torchready.system.workspace.discovery import DiscoveredFiles, discover, find_files, find_settings, stamp_settings

_READ_WITH_THEIR_PROJECT = (".lock", "/uv.toml", "/torchready.toml")
"""Naming one of these files checks its folder."""


def chosen_path(argument: str) -> str:
    if not os.path.exists(argument):
        raise UserError(f"{argument}: no such file or folder")
    path = project_path(argument)
    if path.endswith(_READ_WITH_THEIR_PROJECT):
        return parent(path)
    is_configuration = argument.lower().endswith((".toml", ".json", ".cfg")) and not os.path.isdir(argument)
    if is_configuration and not kind_of(path):
        raise UserError(f"{argument}: not a kind of file that torchready checks")
    return path


def open_paths(
    arguments: Sequence[str], source: MachineSource, environment: str | None, machine: CheckContext | None = None
) -> Session:
    """Open a session. `machine` is an earlier context, which saves asking the driver again."""
    if not arguments:
        return _without_files(source, environment, machine or load_machine(source))
    paths = [chosen_path(argument) for argument in arguments]
    folder = _common_folder(paths)
    stamps = stamp_settings(folder)
    settings = find_settings(folder)
    in_editor = bool(source.environ.get(EDITOR_VARIABLE))
    choice = EnvironmentChoice(environment, in_editor=in_editor, current_folder=project_path("."))
    if machine is None:
        machine = load_machine(source)
    discovered = find_files(folder, paths, settings, environment_names=environment_names(folder, source, choice))
    discovered = discovered._replace(settings_stamps=stamps)
    context, sub_contexts = load_contexts(source, machine, folder, choice, discovered.environment_folders)
    if all(map(is_script, paths)):
        # What a script can do depends on the torch that the files beside it install.
        discovered = discovered._replace(manifests=discover(folder, settings, deep=False).manifests)
    workspace = Workspace(settings, discovered, load_targets(source, settings, context.matrix))
    named = [path for path in paths if not os.path.isdir(path) and not is_only_script(path)]
    current_folder = None if choice.in_editor else choice.current_folder
    return Session(folder, source, context, workspace, named, sub_contexts=sub_contexts, current_folder=current_folder)


def _without_files(source: MachineSource, environment: str | None, machine: CheckContext) -> Session:
    """Open a session on the machine and the environment alone. The current folder's settings play no part."""
    folder, settings = project_path("."), Settings()
    workspace = Workspace(settings, DiscoveredFiles(), load_targets(source, settings, machine.matrix))
    return Session(folder, source, load_context(source, machine, folder, environment), workspace, current_folder=folder)


def _common_folder(paths: Sequence[str]) -> str:
    folders = [path if os.path.isdir(path) else parent(path) for path in paths]
    common = folders[0]
    while not all(is_within(folder, common) for folder in folders) and parent(common) != common:
        common = parent(common)
    return common
