"""`torchready verify`."""

import os
import sys
from argparse import Namespace

from torchready.actions.verify import verify
from torchready.cli.opening import open_session
from torchready.matrix.errors import parse_errors
from torchready.model.errors import UserError
from torchready.session.session import Session


def run(options: Namespace) -> int:
    session = open_session(options)
    refuse_another_machine(session, "`torchready check` judges it")
    return verify_session(session)


def refuse_another_machine(session: Session, instead: str) -> None:
    """Refuse --gpu, --driver and a machine file for another system.

    A file for this system is accepted, since it may describe this computer better than detection does.
    """
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    if session.source.gpu or session.source.driver or session.base_context.machine.os != system:
        raise UserError(f"this command works on this computer, and the flags describe another; {instead}")


def verify_session(session: Session) -> int:
    environment, machine = session.context.environment, session.base_context.machine
    if environment is None:
        raise UserError("no environment was found to verify; name one with --env, or run `torchready install`")
    errors = parse_errors(session.context.matrix.data("errors"))
    install = session.report.environment
    on_purpose = install is not None and install.asks_for_cpu
    return not verify(environment, machine, errors, os.environ, sys.stdout, cpu_on_purpose=on_purpose).passed
