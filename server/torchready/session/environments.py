"""The environments of a workspace: the one at its top, and those that sub-projects have for themselves."""

import logging
import os
from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.model.paths import ancestors, is_within, relative
from torchready.project.reading import ReaderContext, uv_workspace
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.machines import MachineSource
from torchready.system.fs import Disk, project_path, resolved
from torchready.system.workspace.discovery import up_to_repository

logger = logging.getLogger(__name__)


class EnvironmentChoice(NamedTuple):
    """What the user has said about a workspace's environments."""

    named: str | None = None
    in_editor: bool = False
    """An editor names the interpreter that is selected for the folder, which leaves sub-projects their own."""
    current_folder: str | None = None
    """Where the command was started."""

    def allows_sub_environments(self, source: MachineSource) -> bool:
        return source.machine_file is None and (self.named is None or self.in_editor)


def environment_names(folder: str, source: MachineSource, choice: EnvironmentChoice) -> frozenset[str]:
    """Return the names of the sub-folders, such as ".venv", in which a sub-project may keep its environment."""
    if not choice.allows_sub_environments(source):
        return frozenset()
    from torchready.system.python.discovery import usual_places

    places = [place for place in usual_places(folder, source.environ) if is_within(place, folder)]
    return frozenset(relative(place, folder).partition("/")[0] for place in places)


def load_contexts(
    source: MachineSource, base: CheckContext, top: str, choice: EnvironmentChoice, candidates: Collection[str]
) -> tuple[CheckContext, dict[str, CheckContext]]:
    """Return the context of the top folder, and by folder those of the `candidates` that have an environment."""
    roots = {}
    if choice.allows_sub_environments(source):
        roots = _own_environments(top, candidates, base.matrix, source.environ)
    context = _top_context(source, base, top, choice)
    if choice.named and any(_is_environment_of(context, root) for root in roots.values()):
        logger.debug("%s is a sub-project's environment, and is used for that one alone", choice.named)
        context = _top_context(source, base, top, choice._replace(named=None))
    # A sub-project whose environment is the active one, or a link to the top's, is not set apart.
    separate = {folder: root for folder, root in roots.items() if not _is_environment_of(context, root)}
    contexts = {folder: load_context(source, base, folder, root) for folder, root in separate.items()}
    # A what-if machine may have no use for one.
    return context, {folder: own for folder, own in contexts.items() if own.environment}


def _top_context(source: MachineSource, base: CheckContext, top: str, choice: EnvironmentChoice) -> CheckContext:
    if choice.named or source.machine_file:
        return load_context(source, base, top, choice.named)
    return load_context(source, base, _start_of_search(top, choice.current_folder, base.matrix, source.environ), None)


def _is_environment_of(context: CheckContext, root: str) -> bool:
    return context.environment is not None and resolved(context.environment.root) == resolved(root)


def _own_environments(
    top: str, candidates: Collection[str], matrix: Matrix, environ: Mapping[str, str]
) -> dict[str, str]:
    """Return the environment of each folder that has one of its own. Members of a uv workspace have none."""
    reader = ReaderContext(top, Disk(), matrix)
    roots = {}
    for folder in candidates:
        root = _own_environment(folder, environ)
        if root and _workspace_root(folder, reader) is None:
            logger.debug("the sub-project %s has the environment %s", folder, root)
            roots[folder] = root
    return roots


def _own_environment(folder: str, environ: Mapping[str, str]) -> str | None:
    """Return the environment that a check of the folder alone would use, unless it would borrow that one."""
    from torchready.system.python.discovery import find_environment, usual_places
    from torchready.system.python.installation import is_environment
    from torchready.system.python.managed import managed_environments

    places = [*usual_places(folder, environ), *managed_environments(folder, environ)]
    if not any(map(is_environment, places)):
        return None
    root = find_environment(folder, environ)
    return root if root in places else None


def _workspace_root(folder: str, reader: ReaderContext) -> str | None:
    if not os.path.isfile(f"{folder}/pyproject.toml"):
        return None
    manifest = uv_workspace(folder, reader)
    return manifest.path.rpartition("/")[0] if manifest else None


def _start_of_search(folder: str, current_folder: str | None, matrix: Matrix, environ: Mapping[str, str]) -> str:
    """Return the folder to find an environment for, so that `check api` uses the one that `check` uses for api."""
    folders = _up_to_top(folder, current_folder)
    if len(folders) == 1:
        return folder
    reader = ReaderContext(folders[-1], Disk(), matrix)
    for above in folders:
        if root := _workspace_root(above, reader):
            return root
        if _own_environment(above, environ):
            return above
    return folder


def _up_to_top(folder: str, current_folder: str | None) -> list[str]:
    """Return a folder and its parents up to the top of its repository, or outside one up to the current folder."""
    in_repository = up_to_repository(folder)
    if current_folder is None or current_folder == folder or os.path.lexists(f"{in_repository[-1]}/.git"):
        return in_repository
    # The home folder, and any above it, holds projects that have nothing to do with one another.
    if is_within(project_path(os.path.expanduser("~")), current_folder):
        return [folder]
    return [folder, *takewhile(lambda above: is_within(above, current_folder), ancestors(folder))]
