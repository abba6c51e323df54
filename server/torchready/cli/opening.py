"""Opens a session from the paths and flags that the commands share."""

import os
import sys
from argparse import Namespace

# At the end of a long chain of imports, compiling its patterns makes CPython grow and free its stack over and over.
import packaging.requirements  # noqa: F401

from torchready.report.places import Locations
from torchready.report.terminal import Terminal, terminal_of
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.machines import MachineSource, load_machine
from torchready.session.opening import chosen_path, open_paths
from torchready.session.session import Session
from torchready.system.fs import project_path
from torchready.system.workspace.discovery import up_to_repository


def chosen_paths(options: Namespace) -> list[str]:
    return [chosen_path(argument) for argument in options.paths or ["."]]


def machine_source(options: Namespace) -> MachineSource:
    return MachineSource(os.environ, options.machine or (), options.gpu, options.driver, options.os, options.python)


def open_context(options: Namespace, folder: str) -> CheckContext:
    source = machine_source(options)
    return load_context(source, load_machine(source), folder, options.env)


def open_session(options: Namespace, machine: CheckContext | None = None) -> Session:
    """Open a session. `machine` is an earlier session's context, which saves asking the driver again."""
    session = open_paths(options.paths or ["."], machine_source(options), options.env, machine)
    if options.only_top:
        session.keep_only_top()
    return session


def places_for(session: Session) -> Locations:
    return Locations(session, project_path("."))


def places_in_repository(session: Session) -> Locations:
    """Return paths as GitHub takes them: from the top of the repository, whichever folder the step ran in."""
    return Locations(session, up_to_repository(project_path("."))[-1])


def terminal() -> Terminal:
    return terminal_of(sys.stdout, os.environ)
