"""The environment to install into: the project's own, or a new one."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from torchready.actions.transaction.pythons import InstalledPython, installed_pythons
from torchready.backends.cpu import CPU
from torchready.backends.registry import judge_of, required_backend
from torchready.backends.target import possible_pythons
from torchready.checker.route import RouteResult, check_route
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.machine import Python
from torchready.model.numbers import Numbers, dotted
from torchready.resolve.context import CheckContext, allows_python
from torchready.resolve.solve import fitting, plain_request, solve
from torchready.rules.messages import listed
from torchready.session.session import Session


class NewVenv(NamedTuple):
    """A virtual environment that the plan creates."""

    path: str
    base: InstalledPython
    reason: str
    """Why it is needed, as a clause."""


def why_new_venv(environment: Environment | None, *, was_named: bool) -> str | None:
    """Return why a new environment is needed, as a clause, or None. To name one is to ask for it to be used."""
    if environment is None:
        return "the project has none yet"
    if any(damage.kind == "base-python-gone" for damage in environment.damage):
        raise UserError(
            f"{environment.root} no longer works, as its base Python is gone. Delete that folder, and run this again."
        )
    if was_named:
        return None
    if "torch" in environment.packages and environment.conda_owns("torch"):
        return f"conda manages the torch in {environment.root}"
    if is_shared(environment):
        return f"{environment.root} is a system Python"
    return None


def is_shared(environment: Environment) -> bool:
    """Tell whether an environment serves the whole machine, as a system Python and conda's base do."""
    return environment.kind == "system" or os.path.isdir(f"{environment.root}/condabin")


def plan_venv(path: str, reason: str, route: RouteResult | None, context: CheckContext, session: Session) -> NewVenv:
    is_taken = os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path))
    # What lies there is this computer's, and in no other machine's way.
    if is_taken and not session.source.is_what_if:
        raise UserError(
            f"A new environment is needed, as {reason}, but {path} is in the way. Delete it, or choose it with `--env`."
        )
    return NewVenv(path, _choose_python(route, _native(context), session.environ), reason)


def empty_environment_with(python_version: Numbers, context: CheckContext) -> CheckContext:
    """Return the context of a new environment of this Python."""
    empty = _native(context.with_python(Python(python_version)).with_environment(None))
    return empty._replace(compiling=(), name=None, today=None)


def _native(context: CheckContext) -> CheckContext:
    return context._replace(target=context.target.native())


def _choose_python(route: RouteResult | None, context: CheckContext, environ: Mapping[str, str]) -> InstalledPython:
    """Choose an installed Python that the pins work on: the project's own minor version, or else the newest."""
    installed = [python for python in installed_pythons(environ) if python.bits == 64 and not python.free_threaded]
    if context.target.os == "macos":
        installed = [python for python in installed if python.arch in (None, context.target.arch)]
    if preferred := context.target.python:
        installed.sort(key=lambda python: python.version[:2] != preferred.version[:2])
    versions = [python.version for python in possible_pythons(context.target, context.matrix)]
    working = [version for version in versions if _pins_work(route, empty_environment_with(version, context))]
    for python in installed:
        if python.version[:2] in working:
            return python
        # Where the pins fit this machine on no Python at all, they will move, and any Python with a torch will do.
        if not working and any(fitting(empty_environment_with(python.version, context).target, context.matrix)):
            return python
    target = context.target
    if not working and (
        reason := judge_of(required_backend(target) or CPU, target).why_no_build(target, context.matrix)
    ):
        raise UserError(f"Nothing was installed. {reason}")
    names = listed(map(dotted, working), "or") if working else "3"
    kind = f"Python {names} for {context.target.arch}" if context.target.os == "macos" else f"64-bit Python {names}"
    raise UserError(f"No Python on this machine suits the project. Install a {kind}, and run this again.")


def _pins_work(route: RouteResult | None, context: CheckContext) -> bool:
    """Tell whether some build within the route's pins fits. Pins that cannot be judged are taken to work."""
    request = plain_request(context.target)
    if route:
        if context.target.python and not allows_python(route.route, context.target.python):
            return False
        install = check_route(route.route, context).install
        if install.prediction.unknown:
            return True
        if install.requirements:
            request = install.solve_request
    solution = next(solve(request, context.target, context.matrix), None)
    return solution is not None and not solution.moves
