"""`torchready machine`."""

import json
import os
from argparse import Namespace

from torchready.api import whole_machine
from torchready.cli.opening import machine_source
from torchready.cli.pasted import read_pasted, source_name
from torchready.model.errors import UserError
from torchready.model.machine import Machine
from torchready.report.described_machine import described_machine
from torchready.system.machine.collect_env import reported_torch
from torchready.system.machine.pasted import machine_from, unquoted
from torchready.system.matrix_files import current_matrix


def run(options: Namespace) -> int:
    if options.pasted:
        text = read_pasted(options.pasted)
        machine, torch = _from_paste(text, options.pasted), reported_torch(unquoted(text))
    else:
        machine, torch = whole_machine(machine_source(options), options.env), None
    described = described_machine(machine, current_matrix(os.environ))._replace(reported_torch=torch)
    if options.format == "json":
        print(json.dumps(described.to_json(), indent=1))
        return 0
    if torch:
        print(f"# The report is from torch {torch}.")
    print(described.machine_file, end="")
    return 0


def _from_paste(text: str, path: str) -> Machine:
    try:
        machine = machine_from(text)
    except UserError as error:
        raise UserError(f"{source_name(path)}: {error}") from None
    if machine.gpus:
        known = current_matrix(os.environ).gpus
        gpus = (gpu._replace(capability=gpu.capability or known.capability_of(gpu.name)) for gpu in machine.gpus)
        machine = machine._replace(gpus=tuple(gpus))
    return machine
