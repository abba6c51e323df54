"""`torchready verify`."""

import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout

from torchready.actions._output import say
from torchready.actions.verify import verify
from torchready.actions.verify.devices import variables_of_scripts
from torchready.checker.environment import check_environment
from torchready.cli.choosing import open_chosen_project
from torchready.cli.opening import places_for
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.model.verification import Verification
from torchready.report.documents import render_document
from torchready.report.verification import verification_fields
from torchready.rules.installed import InstalledEnvironment
from torchready.session.session import Session


def run(options: Namespace) -> int:
    if options.format == "text":
        return verify_session(_open(options))
    with redirect_stdout(sys.stderr):
        session = _open(options)
        result = run_verification(session)
    assert session.context.environment is not None
    environment = places_for(session).shown(session.context.environment.root)
    print(render_document("verify", {"environment": environment, "verification": verification_fields(result)}))
    return 0 if result.is_all_well else 1


def _open(options: Namespace) -> Session:
    session = open_chosen_project(options)
    refuse_another_machine(session, "`torchready check` can check that one.")
    return session


def refuse_another_machine(session: Session, instead: str) -> None:
    """Refuse a what-if machine, and a machine file for another system.

    A file for this system is accepted, since it may describe this computer better than detection does.
    """
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    if session.source.is_what_if or session.base_context.machine.os != system:
        raise UserError(
            f"This command works only on this computer, and your settings describe another machine. {instead}"
        )


def verify_session(session: Session) -> int:
    result = run_verification(session)
    if result.is_all_well:
        return 0
    say(sys.stdout, f"Next: {result.first_step}")
    return 1


def run_verification(session: Session) -> Verification:
    """Verify a session's environment and print the verdict. The next step is left to the caller."""
    environment = session.context.environment
    if environment is None:
        raise UserError("No environment was found to verify. Choose one with `--env`, or run `torchready install`.")
    installed = session.report.environment
    variables = variables_of_scripts(installed.target, installed.matrix) if installed else {}
    for name, value in variables.items():
        say(sys.stdout, f"Using {name}={value}, as the project's scripts do.")
    return verify(
        environment,
        session.base_context.machine,
        session.context.matrix,
        {**os.environ, **variables},
        sys.stdout,
        cpu_on_purpose=installed is not None and installed.asks_for_cpu,
        layer=_layer_of(installed) if installed else None,
        findings=_findings_from_files(session),
    )


def _layer_of(installed: InstalledEnvironment) -> str | None:
    """Name what brings another vendor's GPU to the installed build: ZLUDA, or a package such as torch-directml."""
    if not installed.has_own_accelerator:
        return installed.layer
    packages = installed.matrix.packages
    return next((name for name in installed.environment.packages if packages[name].sits_on_cpu_torch), None)


def _findings_from_files(session: Session) -> list[Finding]:
    """Judge the environment without the last `verify`, which would otherwise be named as the cause of this one."""
    installed = session.report.environment
    if installed is None:
        return []
    context = session.context.with_environment(installed.environment)
    unverified = InstalledEnvironment(context, installed.environment, context.installed, installed.installs)
    return check_environment(unverified, context)
