"""What `doctor` looks at beyond a check: the toolchain, Windows' runtime and the notebooks' kernels."""

from typing import NamedTuple

from torchready.model.encoding import is_python_source
from torchready.model.machine import Machine
from torchready.model.paths import is_notebook, is_within
from torchready.model.shell import Shell, shell_of
from torchready.project.files import Unreadable
from torchready.scripts.api import may_compile
from torchready.session.session import Session
from torchready.system.fs import read_file
from torchready.system.toolchain import with_cuda, with_everything
from torchready.system.toolchain.place import SearchScope


class ForeignKernel(NamedTuple):
    notebook: str
    name: str
    python: str


class Survey(NamedTuple):
    machine: Machine
    shell: Shell
    place: SearchScope | None
    """None with a machine file."""
    kernels: tuple[ForeignKernel, ...] = ()


def survey(session: Session) -> Survey:
    """Call this after the session has read its scripts, which may change its machine."""
    machine, place = session.context.machine, place_of(session)
    if place is None:
        return Survey(machine, shell_of(machine.os, {}), None)
    if machine.toolchain.toolkits is None:
        machine = with_cuda(machine, place._replace(workspace=None))
    if machine.os == "windows":
        from torchready.system.toolchain.build_host import vc_runtime

        machine = machine._replace(toolchain=machine.toolchain._replace(vc_runtime=vc_runtime(place)))
    return Survey(machine, shell_of(machine.os, place.environ), place, _foreign_kernels(session))


def full_survey(session: Session) -> Survey:
    machine, place = session.host.machine, place_of(session)
    if place is None:
        return Survey(machine, shell_of(machine.os, {}), None)
    return Survey(with_everything(machine, place), shell_of(machine.os, place.environ), place)


def place_of(session: Session) -> SearchScope | None:
    host = session.host
    return None if host.machine_file else SearchScope(host.machine.os, host.environ, session.folder)


def read_compiling_scripts(session: Session) -> None:
    if paths := [path for path in session.script_paths() if is_python_source(path) and _may_compile(path)]:
        for _ in session.check_scripts(paths):
            pass


def _may_compile(path: str) -> bool:
    try:
        return may_compile(read_file(path))
    except Unreadable:
        return False


def _foreign_kernels(session: Session) -> tuple[ForeignKernel, ...]:
    environment, host = session.context.environment, session.host
    notebooks = [path for path in session.script_paths() if is_notebook(path)]
    if environment is None or not notebooks:
        return ()
    from torchready.system.fs import resolved
    from torchready.system.python.jupyter import kernel_name, kernel_python

    found = []
    for name, notebook in {kernel_name(path): path for path in reversed(notebooks)}.items():
        python = kernel_python(name, environment.root, host.machine.os, host.environ) if name else None
        # A venv's interpreter is a link to its base, so only the folder is followed.
        folder = resolved(python.rpartition("/")[0]) if python else ""
        own = resolved((environment.interpreter or "").rpartition("/")[0] or environment.root)
        if name and python and not is_within(folder.casefold(), own.casefold()):
            found.append(ForeignKernel(notebook, name, python))
    return tuple(found)
