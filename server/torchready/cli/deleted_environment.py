"""Opens a project whose named environment has been deleted, for the commands that can offer to make it again."""

import os
from argparse import Namespace
from typing import NamedTuple

from torchready.cli.opening import chosen_paths
from torchready.formats.registry import kind_of
from torchready.model.commands import EDITOR_VARIABLE
from torchready.model.paths import is_within, parent
from torchready.session.session import Session
from torchready.system.fs import names_in, project_path
from torchready.system.python.deleted import deleted_environment
from torchready.system.python.discovery import usual_places
from torchready.system.python.installation import is_environment


class Conclusion(NamedTuple):
    """The two sentences that end a readiness report."""

    summary: str
    next_step: str


def conclusion_on_deleted(named: str, root: str, session: Session) -> Conclusion:
    """Say that an environment is gone. `named` is how the user has written it."""
    command = "`torchready install`"
    if session.current_folder:
        project = "" if session.folder == session.current_folder else f" {session.argument_for(session.folder)}"
        command = f"`torchready install{project} --env {session.argument_for(root)}`"
    fact = f"The environment {named} is gone, so the project has no Python with torch."
    return Conclusion(fact, f"Run {command} to make it again.")


def take_deleted_environment(options: Namespace) -> str | None:
    """Return the root of the environment that --env names, if it is gone. `options` then name none."""
    if not options.env:
        return None
    path = chosen_paths(options)[0]
    folder = path if os.path.isdir(path) else parent(path)
    root, in_editor = deleted_environment(options.env, folder), bool(os.environ.get(EDITOR_VARIABLE))
    if in_editor and not os.path.lexists(options.env):
        # An editor's user has typed nothing, and cannot take the flag back.
        options.env = None
    if root is None or (not in_editor and _is_misspelt(root)):
        return None
    options.env = None
    if _is_sub_project(parent(root), folder):
        options.paths = [parent(root)]
    return root


def _is_misspelt(root: str) -> bool:
    """Tell whether the folder has an environment of nearly that name, as .venv is for `venv` or `env`."""
    name = os.path.basename(root).lstrip(".v")
    places = usual_places(parent(root), {})
    return any(os.path.basename(place).lstrip(".v") == name and is_environment(place) for place in places)


def _is_sub_project(place: str, folder: str) -> bool:
    if place == folder or not is_within(place, folder):
        return False
    return any(kind_of(project_path(f"{place}/{name}")) for name in names_in(place))


def without_environment(session: Session) -> Session:
    """Put aside the environment that was found in place of the deleted one, such as a system Python with torch."""
    session.set_context(session.base_context.with_environment(None))
    return session
