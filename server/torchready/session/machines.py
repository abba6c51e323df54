"""The machines that a project is checked for: this one, one from a machine file or from flags, and other targets."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchready.backends.target import target_of
from torchready.formats.machine_file import parse_machine
from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.model.machine import Machine
from torchready.model.paths import joined
from torchready.project.files import Unreadable
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.system.fs import project_path, read_document
from torchready.system.matrix_files import current_matrix

logger = logging.getLogger(__name__)


class MachineSource(NamedTuple):
    """Where the description of the machine comes from."""

    environ: Mapping[str, str]
    """The variables by which this computer is probed."""
    files: Sequence[str] = ()
    """Machine files. The first takes the place of detection, and the others are checked as well."""
    gpu: str | None = None
    driver: str | None = None
    os: str | None = None
    python: str | None = None
    """These four are "what if", as a person typed them."""
    failed_files: Sequence[str] = ()
    """Machine files that could not be loaded. The server uses detection until they can be."""

    @property
    def machine_file(self) -> str | None:
        """The file that describes the machine. With one, nothing about the computer that we run on is used."""
        return project_path(self.files[0]) if self.files else None

    @property
    def is_what_if(self) -> bool:
        return any((self.gpu, self.driver, self.os, self.python))

    def is_this_computer(self, machine: Machine) -> bool:
        """Tell whether this computer's environments, settings and tools are those of the machine that was loaded."""
        if self.files:
            return False
        if not self.gpu and not self.os:
            return True
        from torchready.system.machine.operating_system import current_arch, current_system, is_wsl

        return (machine.os, machine.arch, machine.wsl) == (current_system(), current_arch(self.environ), is_wsl())

    def retrying(self) -> "MachineSource":
        """Return the source that the user asked for, with any failed files in force again."""
        return self._replace(files=self.failed_files or self.files, failed_files=())


def load_machine(source: MachineSource) -> CheckContext:
    """Return a context with only the matrix and the machine. Detection asks the driver, which can take seconds."""
    matrix = current_matrix(source.environ)
    if source.files:
        machine = _read_with_known_names(source.files[0], matrix)
    else:
        from torchready.system.machine.detect import probe_machine

        machine = probe_machine(source.environ)
    if source.is_what_if:
        machine = _as_typed(machine, source, matrix)
    return CheckContext(matrix, target_of(machine, matrix, machine.python))


def read_machine(path: str) -> Machine:
    logger.debug("reading the machine file %s", path)
    try:
        return parse_machine(read_document(path).text, path)
    except Unreadable as error:
        raise UserError(f"{path}: the machine file cannot be read: {error}") from error


def _read_with_known_names(path: str, matrix: Matrix) -> Machine:
    machine = read_machine(path)
    # Beside an NVIDIA card, the others' names do not matter.
    are_known = all(gpu.capability or matrix.gpus.capability_of(gpu.name) for gpu in machine.gpus or ())
    if are_known and (machine.gpus or not machine.other_gpus):
        return machine
    from torchready.session.typed_gpus import with_full_names

    return with_full_names(machine, path, matrix)


def _as_typed(machine: Machine, source: MachineSource, matrix: Matrix) -> Machine:
    from torchready.session.what_if import mark_outdated_driver, typed_python, with_driver, with_hardware

    machine = with_hardware(machine, source.os, source.gpu, matrix)
    if source.driver:
        machine = with_driver(machine, source.driver, has_typed_system=bool(source.os))
    if source.driver and source.gpu:
        machine = mark_outdated_driver(machine, matrix)
    return machine._replace(python=typed_python(source.python)) if source.python else machine


def machine_name(path: str, source: MachineSource, settings: Settings) -> str:
    """Return a file's name, with as many folders as tell it from the others: "lab", or "gpu1/machine"."""
    others = {*target_files(source, settings), source.machine_file or path} - {path}
    parts = path.removesuffix(".toml").split("/")
    for count in range(1, len(parts)):
        name = "/".join(parts[-count:])
        if not any(other.removesuffix(".toml").endswith(f"/{name}") for other in others):
            return name
    return path


def target_files(source: MachineSource, settings: Settings) -> list[str]:
    """Return the files of the other machines to check for: from the command line, and then from the settings."""
    paths = [project_path(path) for path in source.files[1:]]
    paths += [joined(settings.folder, path) for path in settings.machines]
    return [path for path in dict.fromkeys(paths) if path != source.machine_file]


def load_targets(source: MachineSource, settings: Settings, matrix: Matrix) -> tuple[CheckContext, ...]:
    contexts = []
    for path in target_files(source, settings):
        machine = _read_with_known_names(path, matrix)
        name = machine_name(path, source, settings)
        contexts.append(CheckContext(matrix, target_of(machine, matrix, machine.python), name=name))
    return tuple(contexts)
