"""Chooses the one project that `install` or `verify` acts on, in a workspace that holds several."""

import os
from argparse import Namespace
from collections.abc import Sequence

from torchready.cli.opening import chosen_paths, open_session, terminal
from torchready.model.commands import EDITOR_VARIABLE
from torchready.model.errors import UserError
from torchready.model.paths import is_within
from torchready.report.terminal import harmless
from torchready.rules.messages import listed, name_one_project
from torchready.session.partitions import Partition
from torchready.session.session import Session
from torchready.system.fs import project_path, resolved


def open_chosen_project(options: Namespace) -> Session:
    """Open a session with one environment. `options` are changed, so that they open the same one again."""
    workspace = open_session(options)
    folder = _chosen_folder(workspace, options)
    if announcement := _announcement(workspace, folder, options.command):
        print(*terminal().paragraph(harmless(announcement), ""), "", sep="\n")
    options.only_top = True
    if folder == workspace.folder:
        workspace.keep_only_top()
        return workspace
    options.paths = [path for path in chosen_paths(options) if is_within(path, folder)] or [folder]
    options.env = None
    return open_session(options, workspace.base_context)


def _chosen_folder(session: Session, options: Namespace) -> str:
    top, *below = session.partitions
    if options.env:
        named = _partition_with(options.env, session.partitions)
        if named and not named.is_borrowing:
            return named.folder
    if _is_top_meant(top):
        return top.folder
    without_environment = _projects_in(top)
    with_environment = [partition.folder for partition in below if partition.is_torch_project]
    if with_environment:
        return _only_one([*with_environment, *without_environment], session, options.command)
    if len(without_environment) == 1 and options.command == "install" and not options.env:
        return _folder_for_new_environment(session, without_environment[0])
    if len(below) == 1 and _holds_everything(below[0].folder, session):
        return below[0].folder
    return top.folder


def _partition_with(environment: str, partitions: Sequence[Partition]) -> Partition | None:
    """Return the partition whose environment an editor has named, by its root or by its interpreter."""
    path = project_path(environment)
    # The top's may be a system Python, with the whole workspace below its root.
    for partition in reversed(partitions):
        known = partition.base_context.environment
        if known and (is_within(path, known.root) or resolved(path) == resolved(known.root)):
            return partition
    return None


def _is_top_meant(top: Partition) -> bool:
    """Tell whether the top folder lists torch itself, or has an environment that something needs or is wrong with."""
    projects, environment = _projects_in(top), top.base_context.environment
    if top.folder in projects:
        return True
    if top.is_borrowing or environment is None or environment.kind == "system":
        return False
    return bool(projects) or any(finding.fails for finding in top.report.state.installed)


def _holds_everything(folder: str, session: Session) -> bool:
    """Tell whether the top has no environment, no way to install and no script beside those of a sub-project."""
    top = session.partitions[0]
    if top.base_context.environment or top.project.routes:
        return False
    return all(is_within(script, folder) for script in session.discovered.scripts)


def _projects_in(partition: Partition) -> list[str]:
    """Return the folders of the sub-projects whose manifests bring torch."""
    routes = (result.route for result in partition.report.own_routes)
    return list(dict.fromkeys(route.project for route in routes if route.role == "manifest"))


def _only_one(folders: Sequence[str], session: Session, command: str) -> str:
    if len(folders) == 1:
        return folders[0]
    arguments = [session.argument_for(folder) for folder in sorted(folders)]
    raise UserError(name_one_project(arguments, command))


def _folder_for_new_environment(session: Session, sub_project: str) -> str:
    """Return the sole sub-project, unless its files serve the top, as deploy/requirements.txt does ./train.py."""
    scripts = session.discovered.scripts
    if scripts and not any(is_within(script, sub_project) for script in scripts):
        return session.folder
    routes = session.partitions[0].project.sub_projects[sub_project].routes
    is_workspace_member = any(route.lock_path and not is_within(route.lock_path, sub_project) for route in routes)
    if is_workspace_member or not is_within(sub_project, session.folder):
        return session.folder
    return sub_project


def _announcement(session: Session, chosen: str, command: str) -> str:
    """Say which project was chosen, if it is not the top's, and which are left out."""
    sentences = []
    if chosen != session.folder:
        sentences.append(f"Using the project in {session.argument_for(chosen)}.")
    others = [
        session.argument_for(partition.folder)
        for partition in session.partitions[1:]
        if partition.folder != chosen and partition.is_torch_project
    ]
    if others:
        sentences.append(f"This leaves out the projects that have an environment of their own: {listed(others)}.")
        in_editor = os.environ.get(EDITOR_VARIABLE)
        step = "open a file of it first" if in_editor else f"run `torchready {command} {others[0]}`"
        sentences.append(f"To choose one, {step}.")
    return " ".join(sentences)
