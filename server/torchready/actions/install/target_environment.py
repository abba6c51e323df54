"""The environment to install into: the project's own, or a new one."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from torchready.actions.transaction import InstalledPython, installed_pythons
from torchready.backends.target import possible_pythons
from torchready.check.route import RouteResult, check_route
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.machine import Python
from torchready.resolve.context import CheckContext
from torchready.resolve.solve import fitting, plain_request, solve
from torchready.rules.messages import listed


class NewVenv(NamedTuple):
    path: str
    base: InstalledPython
    because: str


def reason_to_leave(environment: Environment | None, *, was_named: bool) -> str | None:
    """Why a new venv is needed, as a clause. Naming an environment is asking for it to be used."""
    if environment is None:
        return "the project has no environment"
    if any(damage.kind == "base-python-gone" for damage in environment.damage):
        raise UserError(f"{environment.root} has lost its base Python. Delete that folder, and run this again.")
    torch = environment.packages.get("torch")
    if torch and torch.installer == "conda":
        if was_named:
            raise UserError(
                f"conda owns the torch in {environment.root}, and replacing it with a wheel would leave conda's records"
                " wrong. Run `conda remove --force pytorch` there first, or use another environment."
            )
        return f"conda owns the torch in {environment.root}"
    is_shared = environment.kind == "system" or os.path.isdir(f"{environment.root}/condabin")
    return f"{environment.root} is a system Python" if is_shared and not was_named else None


def plan_venv(
    folder: str, because: str, route: RouteResult | None, context: CheckContext, environ: Mapping[str, str]
) -> NewVenv:
    path = f"{folder}/.venv"
    if os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise UserError(
            f"A new environment is needed, as {because}, but {path} is in the way. Name it with --env, or delete it."
        )
    wanted = context.target.python
    at_hand = [one for one in installed_pythons(environ) if one.bits == 64 and not one.free_threaded]
    at_hand.sort(key=lambda one: not (wanted and one.version[:2] == wanted.version[:2]))
    usable = [
        python.version for python in possible_pythons(context.target, context.matrix) if _suits(python, route, context)
    ]
    movable = [one for one in at_hand if any(fitting(with_python(context, one).target, context.matrix))]
    # Where the pins fit this machine on no Python at all, they will move, and any Python with a torch will do.
    suitable = [one for one in at_hand if one.version[:2] in usable] if usable else movable
    if not suitable:
        names = listed((".".join(map(str, version)) for version in usable), "or") or "3"
        raise UserError(
            f"No Python on this machine suits the project. Install a 64-bit Python {names}, and run this again."
        )
    return NewVenv(path, suitable[0], because)


def with_python(context: CheckContext, base: InstalledPython | Python) -> CheckContext:
    """The context of a new, empty environment."""
    empty = context.with_python(Python(base.version)).with_environment(None)
    return empty._replace(compiling=(), name=None, today=None)


def _suits(python: Python, route: RouteResult | None, context: CheckContext) -> bool:
    context = with_python(context, python)
    install = check_route(route.install.route, context).install if route else None
    if install and install.prediction.unknown:
        return True
    request = install.solve_request if install and install.requirements else plain_request(context.target)
    solution = next(solve(request, context.target, context.matrix), None)
    return solution is not None and not solution.moves
