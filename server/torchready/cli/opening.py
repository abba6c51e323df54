"""Opens a session from the paths and flags that the commands share."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence

from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.commands import EDITOR_VARIABLE
from torchready.model.errors import UserError
from torchready.model.paths import is_within, parent
from torchready.report.places import Locations
from torchready.report.terminal import Terminal, terminal_of
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.environments import EnvironmentChoice, environment_names, load_contexts
from torchready.session.machines import MachineSource, load_machine, load_targets
from torchready.session.session import Session, Workspace, is_only_script
from torchready.system.fs import project_path
from torchready.system.workspace.discovery import discover, find_files, find_settings, stamp_settings, up_to_repository

_READ_WITH_THEIR_PROJECT = (".lock", "/uv.toml", "/torchready.toml")
"""Naming one of these files checks its folder."""


def chosen_paths(options: Namespace) -> list[str]:
    return [_chosen_path(argument) for argument in options.paths or ["."]]


def _chosen_path(argument: str) -> str:
    if not os.path.exists(argument):
        raise UserError(f"{argument}: no such file or folder")
    path = project_path(argument)
    if path.endswith(_READ_WITH_THEIR_PROJECT):
        return parent(path)
    is_configuration = argument.lower().endswith((".toml", ".json", ".cfg")) and not os.path.isdir(argument)
    if is_configuration and not kind_of(path):
        raise UserError(f"{argument}: not a kind of file that torchready checks")
    return path


def machine_source(options: Namespace) -> MachineSource:
    return MachineSource(os.environ, options.machine or (), options.gpu, options.driver, options.os, options.python)


def open_context(options: Namespace, folder: str) -> CheckContext:
    source = machine_source(options)
    return load_context(source, load_machine(source), folder, options.env)


def _environment_choice(options: Namespace) -> EnvironmentChoice:
    in_editor = bool(os.environ.get(EDITOR_VARIABLE))
    return EnvironmentChoice(options.env, in_editor=in_editor, current_folder=project_path("."))


def open_session(options: Namespace, machine: CheckContext | None = None) -> Session:
    """Open a session. `machine` is an earlier session's context, which saves asking the driver again."""
    paths = chosen_paths(options)
    folder = _common_folder(paths)
    stamps = stamp_settings(folder)
    settings = find_settings(folder)
    source, choice = machine_source(options), _environment_choice(options)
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
    session = Session(
        folder, source, context, workspace, named, sub_contexts=sub_contexts, current_folder=current_folder
    )
    if options.only_top:
        session.keep_only_top()
    return session


def _common_folder(paths: Sequence[str]) -> str:
    folders = [path if os.path.isdir(path) else parent(path) for path in paths]
    common = folders[0]
    while not all(is_within(folder, common) for folder in folders) and parent(common) != common:
        common = parent(common)
    return common


def places_for(session: Session) -> Locations:
    return Locations(session, project_path("."))


def places_in_repository(session: Session) -> Locations:
    """Return paths as GitHub takes them: from the top of the repository, whichever folder the step ran in."""
    return Locations(session, up_to_repository(project_path("."))[-1])


def terminal() -> Terminal:
    return terminal_of(sys.stdout, os.environ)
