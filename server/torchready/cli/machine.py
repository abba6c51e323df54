"""`torchready machine`."""

import os
from argparse import Namespace

from torchready.cli.opening import machine_source, open_context
from torchready.cli.pasted import read_pasted, source_name
from torchready.formats.machine_file import format_machine
from torchready.model.errors import UserError
from torchready.system.fs import project_path
from torchready.system.machine.collect_env import reported_torch
from torchready.system.machine.pasted import machine_from, unquoted
from torchready.system.matrix_files import current_matrix
from torchready.system.toolchain import with_everything
from torchready.system.toolchain.place import SearchScope


def run(options: Namespace) -> int:
    print(_from_paste(options.pasted) if options.pasted else _of_this_machine(options), end="")
    return 0


def _of_this_machine(options: Namespace) -> str:
    folder = project_path(".")
    context = open_context(options, folder)
    machine = context.machine._replace(python=context.target.python)
    if machine_source(options).is_this_computer(machine):
        machine = with_everything(machine, SearchScope(machine.os, os.environ, folder))
    return format_machine(machine)


def _from_paste(path: str) -> str:
    text = read_pasted(path)
    try:
        machine = machine_from(text)
    except UserError as error:
        raise UserError(f"{source_name(path)}: {error}") from None
    if machine.gpus:
        known = current_matrix(os.environ).gpus
        gpus = (gpu._replace(capability=gpu.capability or known.capability_of(gpu.name)) for gpu in machine.gpus)
        machine = machine._replace(gpus=tuple(gpus))
    if torch := reported_torch(unquoted(text)):
        return f"# The report is from torch {torch}.\n{format_machine(machine)}"
    return format_machine(machine)
