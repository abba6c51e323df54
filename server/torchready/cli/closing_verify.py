"""The run of `verify` that ends an install, which may have been planned for other machines."""

from argparse import Namespace

from torchready.cli.opening import open_session
from torchready.cli.verify import verify_session
from torchready.report.terminal import harmless
from torchready.rules.messages import listed
from torchready.session.machines import machine_name
from torchready.system.machine.detect import probe_machine


def verify_after_install(options: Namespace) -> int:
    """Verify on this computer as it is, and name the machines with GPUs that remain to be tested."""
    session = open_session(options)
    context = session.context
    untested = [name for name, target in list(context.sharing.items())[1:] if target.gpus]
    machine_file = session.source.machine_file
    if machine_file and context.target.gpus and probe_machine(session.environ).gpus == ():
        # The file describes a machine with a GPU, so it is not of this one.
        untested.insert(0, machine_name(machine_file))
        named = context.environment.root if context.environment else options.env
        session = open_session(Namespace(**vars(options) | {"machine": None, "env": named}))
    status = verify_session(session)
    if untested:
        print(harmless(f"The GPU of {listed(untested)} cannot be tested from here. Run `torchready verify` there."))
    return status
