"""The machine that every session shares: detected once, read from a machine file, or imagined."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchready.formats.machine_file import parse_machine
from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.model.machine import Driver, Gpu, Machine
from torchready.model.numbers import dotted, parse_numbers
from torchready.project.files import Unreadable
from torchready.system.fs import project_path, read_document
from torchready.system.matrix_files import current_matrix


class MachineChoice(NamedTuple):
    files: Sequence[str] = ()
    """The first stands in for detection, and the others are checked as well."""
    gpu: str | None = None
    driver: str | None = None


class Host(NamedTuple):
    matrix: Matrix
    machine: Machine
    environ: Mapping[str, str]
    choice: MachineChoice = MachineChoice()
    wanted: MachineChoice | None = None
    """A choice that could not be loaded. This host stands in until it can."""

    @property
    def machine_file(self) -> str | None:
        """With one, nothing about the computer that we run on is used."""
        return project_path(self.choice.files[0]) if self.choice.files else None


def load_host(choice: MachineChoice | str | None, environ: Mapping[str, str]) -> Host:
    """Without a machine file this asks the driver, which can take seconds."""
    if not isinstance(choice, MachineChoice):
        choice = MachineChoice([choice] if choice else ())
    matrix = current_matrix(environ)
    if choice.files:
        machine = read_machine(choice.files[0])
    else:
        from torchready.system.machine.detect import probe_machine

        machine = probe_machine(environ)
    return Host(matrix, _what_if(machine, choice, matrix), environ, choice)


def read_machine(path: str) -> Machine:
    try:
        return parse_machine(read_document(path).text, path)
    except Unreadable as error:
        raise UserError(f"{path}: the machine file cannot be read: {error}") from error


def _what_if(machine: Machine, choice: MachineChoice, matrix: Matrix) -> Machine:
    if choice.gpu:
        capability = matrix.gpus.capability_of(choice.gpu)
        if capability is None:
            raise UserError(f"--gpu: {choice.gpu!r} is not a known GPU; describe it in a machine file instead")
        # No Mac takes an NVIDIA card, so the question must be about a server.
        machine = Machine("linux", "x86_64", machine.python) if machine.os == "macos" else machine
        shown = {name: value for name, value in machine.env.items() if name != "CUDA_VISIBLE_DEVICES"}
        machine = machine._replace(
            gpus=(Gpu(choice.gpu, capability),), driver=Driver("unknown"), env=shown, jetson=False
        )
    if choice.driver:
        parts = parse_numbers(choice.driver)
        if parts is None or len(dotted(parts)) > len(choice.driver) or choice.driver.strip("0123456789."):
            raise UserError(f"--driver: {choice.driver!r} is not a version such as 575 or 575.57.08")
        machine = machine._replace(driver=Driver("ok", choice.driver))
    return machine
