"""The Python API, which `torchready` exports and docs/api.md describes."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from torchready.backends.target import target_of
from torchready.formats.machine_file import parse_machine
from torchready.model.encoding import legible
from torchready.model.errors import TorchreadyError, UserError, describe_bug
from torchready.model.machine import Machine
from torchready.model.toolchain import Toolchain
from torchready.model.urls import redacted
from torchready.report.as_json import check_result
from torchready.report.places import Locations
from torchready.report.results import CheckResult
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.machines import MachineSource, load_machine
from torchready.session.opening import open_paths
from torchready.system.fs import project_path
from torchready.system.matrix_files import current_matrix

# The command line's check has no use for these.
if TYPE_CHECKING:
    from torchready.report.described_machine import DetectedMachine
    from torchready.report.suggest_result import SuggestResult

_Path: TypeAlias = str | os.PathLike[str]
_Paths: TypeAlias = _Path | Sequence[_Path]

# Parsing a script swaps the process's warning filters, which two threads would not put back in order.
_ONE_CALL_AT_A_TIME = threading.RLock()


class WhatIf(NamedTuple):
    """This computer with some parts replaced, as by the flags of the same names."""

    gpu: str | None = None
    """Such as "RTX 5090" or "RX 7900 XTX"."""
    driver: str | None = None
    """NVIDIA's, such as "575"."""
    os: str | None = None
    """Such as "windows", "wsl" or "linux-aarch64"."""
    python: str | None = None
    """Such as "3.12"."""
    machine: _Paths | None = None
    """A machine file to start from in place of this computer. Of several, the first is changed."""


_MachineChoice: TypeAlias = "DetectedMachine | WhatIf | _Paths | None"


def check(paths: _Paths = ".", *, machine: _MachineChoice = None, env: _Path | None = None) -> CheckResult:
    """Check a project's files, its scripts and its environment, as `torchready check` does.

    `paths` are files or folders. With an empty list, only the machine and the environment are checked.
    `machine` is what `detect_machine` returned, a `WhatIf`, or one or more machine files.
    `env` is a venv, a conda prefix or an interpreter, such as `sys.executable`.

    What is wrong with the project is in the result. TorchreadyError means that it could not be checked.
    """
    arguments, environment = _as_list(paths), _environment_of(env)
    source, detected = _source_of(machine)
    with _call():
        session = open_paths(arguments, source, environment, _context_of(detected) if detected else None)
        session.scripts.assume_disk_is_unchanged()
        return check_result(session, Locations(session, project_path(".")))


def suggest(
    packages: str | Sequence[str] = "torch",
    *,
    installer: Literal["pip", "uv", "poetry"] | None = None,
    machine: _MachineChoice = None,
    env: _Path | None = None,
) -> "SuggestResult":
    """Return the commands that install some packages on a machine, as `torchready suggest` does. None is run.

    `packages` are requirements, such as "torch==2.5.1" or "flash-attn". `installer` is "pip", "uv" or "poetry".
    `machine` and `env` are as for `check`, but for one machine.
    """
    from torchready.report.suggest_result import suggest_result
    from torchready.session.suggesting import suggest_commands

    requirements, environment = _as_list(packages), _environment_of(env)
    source, detected = _source_of(machine)
    with _call():
        base = _context_of(detected) if detected else load_machine(source)
        context = load_context(source, base, project_path("."), environment)
        return suggest_result(suggest_commands(source, context, requirements, installer))


def detect_machine() -> "DetectedMachine":
    """Describe this computer, as `torchready machine` does. A driver that does not answer is "unknown"."""
    from torchready.report.described_machine import described_machine

    source = MachineSource(os.environ)
    with _call():
        return described_machine(whole_machine(source, None), current_matrix(source.environ))


def whole_machine(source: MachineSource, environment: str | None) -> Machine:
    """Return a machine with the Python of the current folder's project and, if it is this computer, its compilers."""
    from torchready.system.toolchain import with_everything
    from torchready.system.toolchain.place import SearchScope

    folder = project_path(".")
    context = load_context(source, load_machine(source), folder, environment)
    machine = context.machine._replace(python=context.target.python)
    if not source.is_this_computer(machine):
        return machine
    return with_everything(machine, SearchScope(machine.os, source.environ, folder))


@contextmanager
def _call() -> Iterator[None]:
    with _ONE_CALL_AT_A_TIME:
        try:
            yield
        except (UserError, OSError) as error:
            # The first error may quote a password, which a traceback would show.
            raise TorchreadyError(legible(redacted(str(error)))) from None
        except Exception as error:
            if os.environ.get("TORCHREADY_DEBUG"):
                raise
            raise TorchreadyError(legible(redacted(describe_bug(error))), "internal") from None


def _as_list(paths: _Path | Iterable[_Path]) -> list[str]:
    if isinstance(paths, str | os.PathLike):
        return [os.fsdecode(paths)]
    return [os.fsdecode(path) for path in paths]


def _source_of(machine: _MachineChoice) -> "tuple[MachineSource, DetectedMachine | None]":
    """Return where the machine's description comes from, and what was detected of it earlier."""
    if machine is None:
        return MachineSource(os.environ), None
    if isinstance(machine, WhatIf):
        typed = (machine.gpu, machine.driver, machine.os, machine.python)
        if not all(isinstance(value, str | None) for value in typed):
            raise TypeError('the parts of a WhatIf are strings, such as python="3.10"')
        return MachineSource(os.environ, _as_list(machine.machine or ()), *typed), None
    from torchready.report.described_machine import DetectedMachine

    if isinstance(machine, DetectedMachine):
        return MachineSource(os.environ), machine
    return MachineSource(os.environ, _as_list(machine)), None


def _context_of(detected: "DetectedMachine") -> CheckContext:
    """Return the context that asking the driver again would give. Each project has its own Python and compilers."""
    from torchready.report.described_machine import described_machine

    matrix, whole = current_matrix(os.environ), parse_machine(detected.machine_file, "the detected machine")
    if described_machine(whole, matrix) != detected:
        raise UserError("the detected machine was changed; describe another machine with WhatIf or a machine file")
    probed = whole._replace(python=None, toolkit=None, toolchain=Toolchain())
    return CheckContext(matrix, target_of(probed, matrix, None))


def _environment_of(env: _Path | None) -> str | None:
    if env == "":
        # `sys.executable` can be empty, and another environment must not answer in its place.
        raise TorchreadyError("the environment's path is empty")
    return None if env is None else os.fsdecode(env)
