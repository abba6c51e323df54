"""The part of a status that tells an editor what its commands act on, and what its terminals are to run."""

from torchready.lsp.positions import uri_of
from torchready.model.environment import Environment
from torchready.model.paths import is_within
from torchready.session.partitions import Partition
from torchready.session.session import Session
from torchready.system.python.activation import Activation, activation_of
from torchready.system.python.discovery import is_first_on_path


def targets(session: Session) -> dict[str, object]:
    """Return the keys of a status that docs/reference/server.md lists for commands and terminals."""
    shown, around = session.main_partition(), session.main_folder_partition()
    environment, activation = around.report.context.environment, _activation(around, session)
    terminal = None
    if environment and activation:
        terminal = {
            "environment": environment.path,
            "pathPrefix": activation.path_prefix,
            "variables": activation.variables,
        }
    return {
        "project": uri_of(around.folder),
        "choices": [uri_of(folder) for folder in _projects_to_install(around, session)],
        "notebook": None if shown is around else uri_of(shown.folder),
        "terminal": terminal,
        "notInTerminals": _is_missed_by_terminals(around, session),
    }


def path_of_environment(environment: Environment | None) -> str | None:
    return environment.path if environment else None


def target_notes(session: Session) -> list[str]:
    """Say so where the status is not of the Python that `python` starts in a terminal."""
    shown, environment = session.main_partition(), session.context.environment
    if shown is not session.main_folder_partition():
        return ["This describes the notebook's kernel, which is not in the project's environment."]
    if environment is None or not _is_missed_by_terminals(shown, session):
        return []
    return [f"In a terminal, python is another Python. To run this one, type {environment.interpreter}"]


def _is_missed_by_terminals(partition: Partition, session: Session) -> bool:
    """Return whether torch is in a Python that a terminal neither runs nor is made to run, as /usr/bin/python3.9."""
    context = partition.report.context
    if context.environment is None or context.environment.interpreter is None or context.installed is None:
        return False
    if session.report.status == "no-torch" or _activation(partition, session):
        return False
    return not is_first_on_path(context.environment, session.environ)


def _activation(partition: Partition, session: Session) -> Activation | None:
    environment = partition.report.context.environment
    if environment is None or session.report.status == "no-torch":
        return None
    # An editor may select a system Python unasked, and the shell's own may be the better one.
    if environment.kind == "system" and partition.report.status != "ready":
        return None
    return activation_of(environment)


def _projects_to_install(partition: Partition, session: Session) -> list[str]:
    """Return the folders of which `install` needs to be given one. The file in view settles it where it can."""
    routes = [result.route for result in partition.report.own_routes if not result.route.profile.uses_conda]
    folders = list(dict.fromkeys(route.project for route in routes))
    is_evident = len(folders) == 1 and not session.has_sub_environments
    if not folders or is_evident or partition.folder in folders:
        return [partition.folder]
    in_view = [folder for folder in folders if session.focus and is_within(session.focus, folder)]
    return [max(in_view, key=len)] if in_view else sorted(folders)
