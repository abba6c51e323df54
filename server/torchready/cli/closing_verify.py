"""The run of `verify` that ends an install, which may have been planned for other machines, and the last words."""

import os
import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress

from torchready.actions import progress
from torchready.actions._output import say
from torchready.actions.install.diagnosis import standing_findings
from torchready.actions.install.outcome import Losses, after_install, faults_left
from torchready.backends.target import Target
from torchready.cli.install_display import print_list
from torchready.cli.opening import open_session
from torchready.cli.verify import run_verification
from torchready.model.machine import Machine
from torchready.report.terminal import harmless
from torchready.rules.messages import listed
from torchready.session.machines import machine_name
from torchready.session.session import Session
from torchready.system.machine.detect import probe_machine
from torchready.system.python.verifications import remember


class ClosingTest:
    """A run of `verify` on this computer as it is. Making one runs it."""

    def __init__(self, session: Session, options: Namespace) -> None:
        context = session.context
        if context.environment:
            progress.installed_into(context.environment)
        progress.stage("testing")
        self._untested = [name for name, target in list(context.sharing.items())[1:] if target.gpu_names]
        machine_file = session.source.machine_file
        if machine_file and context.target.gpu_names and _lacks_gpu_of(context.target, probe_machine(session.environ)):
            # The file describes a machine with a GPU, so it is not of this one.
            self._untested.insert(0, machine_name(machine_file, session.source, session.settings))
            named = context.environment.root if context.environment else options.env
            session = open_session(Namespace(**vars(options) | {"machine": None, "env": named}))
        self._machine = session.base_context.machine
        self.verification = run_verification(session)

    def print_outcome(self, session: Session, obstacles: Mapping[str, str], losses: Losses) -> list[str]:
        """Say what is left for the user to do, and return that. `session` was opened after the test."""
        installed, context, verification = session.report.environment, session.context, self.verification
        findings = standing_findings(installed, context) if installed else []
        faults = [*faults_left(findings, obstacles), *losses.messages(context.environment, findings)]
        reworded = after_install(verification, obstacles)
        advised_install = reworded != verification
        if self._untested:
            machines = listed(self._untested)
            print(harmless(f"The GPU of {machines} cannot be tested from here. Run `torchready verify` there."))
        next_steps = []
        if faults:
            print_list("\nLeft to do", faults)
        if not verification.is_all_well and not (faults and advised_install):
            say(sys.stdout, f"Next: {reworded.first_step}")
            next_steps.append(reworded.first_step)
        if advised_install and not faults and context.environment and context.verification:
            # `check` and `doctor` repeat the stored advice.
            with suppress(OSError):
                remember(context.environment, self._machine, os.environ, reworded)
        return [*faults, *next_steps]


def _lacks_gpu_of(described: Target, here: Machine) -> bool:
    """Tell whether this computer is known to have no GPU of the vendor that a machine file describes."""
    if described.gpus or here.gpus is None:
        return here.gpus == ()
    return not any(gpu.wants_gpu_build and gpu.vendor in here.other_vendors for gpu in described.other_gpus)
