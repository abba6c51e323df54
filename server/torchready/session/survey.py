"""What `doctor` looks at beyond a check: the toolchain and the notebooks' kernels."""

from typing import NamedTuple

from torchready.model.encoding import is_python_source
from torchready.model.environment import Environment
from torchready.model.machine import Machine
from torchready.model.paths import is_notebook, is_within
from torchready.model.shell import Shell, shell_of
from torchready.project.files import Unreadable
from torchready.scripts.api import may_compile
from torchready.session.session import Session, run_to_end
from torchready.system.fs import read_file, resolved
from torchready.system.toolchain import with_cuda, with_everything
from torchready.system.toolchain.place import SearchScope


class ForeignKernel(NamedTuple):
    """A notebook's Jupyter kernel that runs another Python than the project's."""

    notebook: str
    name: str
    python: str


class Survey(NamedTuple):
    """A machine with more of its toolchain known than a check needs, and the user's shell and kernels."""

    machine: Machine
    shell: Shell
    place: SearchScope | None
    """Where the toolchain was looked for. None for another computer."""
    kernels: tuple[ForeignKernel, ...] = ()


def survey(session: Session) -> Survey:
    """Survey for `doctor`. The scripts are read first, because one that compiles makes the toolchain matter."""
    run_to_end(session.read_scripts(session.script_paths()))
    run_to_end(session.analyse_scripts(list(filter(is_python_source, session.script_texts.compiling_paths))))
    return survey_machine(session)


def survey_machine(session: Session) -> Survey:
    """Survey for a session whose scripts have been read. No program is run."""
    machine, scope = session.context.machine, _search_scope(session)
    if scope is None:
        return Survey(machine, shell_of(machine.os, {}), None)
    if machine.toolchain.toolkits is None:
        probed = with_cuda(machine, scope._replace(workspace=None))
        machine = probed._replace(toolchain=probed.toolchain._replace(vc_runtime=machine.toolchain.vc_runtime))
    return Survey(machine, shell_of(machine.os, scope.environ), scope, _foreign_kernels(session))


def full_survey(session: Session) -> Survey:
    """Survey for `doctor --build`, which needs the whole toolchain."""
    machine, scope = session.base_context.machine, _search_scope(session)
    if scope is None:
        return Survey(machine, shell_of(machine.os, {}), None)
    return Survey(with_everything(machine, scope), shell_of(machine.os, scope.environ), scope)


def read_compiling_scripts(session: Session) -> None:
    """Check only the scripts that may compile an extension."""
    paths = [path for path in session.script_paths() if is_python_source(path) and _may_compile(path)]
    run_to_end(session.check_scripts(paths))


def _search_scope(session: Session) -> SearchScope | None:
    if not session.source.is_this_computer(session.base_context.machine):
        return None
    return SearchScope(session.base_context.machine.os, session.environ, session.folder)


def _may_compile(path: str) -> bool:
    try:
        return may_compile(read_file(path))
    except Unreadable:
        return False


def _foreign_kernels(session: Session) -> tuple[ForeignKernel, ...]:
    environment, system = session.context.environment, session.context.machine.os
    notebooks = [path for path in session.script_paths() if is_notebook(path)]
    if environment is None or not notebooks:
        return ()
    from torchready.system.python.jupyter import kernel_name, kernel_python

    first_notebooks = {kernel_name(path): path for path in reversed(notebooks)}
    kernels = []
    for name, notebook in first_notebooks.items():
        if not name:
            continue
        python = kernel_python(name, environment.root, system, session.environ)
        if python and not _is_python_of(environment, python):
            kernels.append(ForeignKernel(notebook, name, python))
    return tuple(kernels)


def _is_python_of(environment: Environment, python: str) -> bool:
    # A venv's interpreter is a link to its base, so only the folders are followed.
    folder = resolved(python.rpartition("/")[0])
    own_folder = resolved((environment.interpreter or "").rpartition("/")[0] or environment.root)
    return is_within(folder.casefold(), own_folder.casefold())
