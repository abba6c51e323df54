"""What a route or an environment is judged against."""

from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies
from torchready.model.machine import Machine, Python
from torchready.model.numbers import dotted
from torchready.model.text import Span
from torchready.project.route import Route
from torchready.resolve.fit import with_forward_compatibility
from torchready.resolve.target import Target


class Setting(NamedTuple):
    matrix: Matrix
    target: Target
    machine: Machine
    compiling: tuple[Span, ...] = ()
    """The places in the project's scripts that compile CUDA code."""


def setting_for(route: Route, setting: Setting) -> Setting:
    """A route may bring a Python of its own, or a whole system."""
    venue, target, machine = route.root.venue, setting.target, setting.machine
    python = Python(venue.python) if venue and venue.python else None
    if venue and venue.is_image:
        arch = venue.arch or ("x86_64" if target.arch == "x86_64" else "aarch64")
        target = target._replace(
            os="linux", arch=arch, python=python, glibc=venue.glibc, wsl=target.driver_system == "windows"
        )
        if venue.compatible_cuda:
            target = with_forward_compatibility(target, venue.compatible_cuda, setting.matrix)
        inside = Machine(
            "linux",
            arch,
            python,
            machine.driver,
            machine.gpus,
            toolkit=venue.toolkit,
            glibc=venue.glibc,
            container=True,
        )
        return Setting(setting.matrix, target, inside)
    # The tools that read requires-python find or fetch a Python that meets it.
    if python or (target.python and not allows(route, target.python)):
        return setting._replace(target=target._replace(python=python))
    return setting


def allows(route: Route, python: Python) -> bool:
    patches = [python.version] if len(python.version) > 2 else [(*python.version, patch) for patch in (0, 99)]
    try:
        return any(satisfies(dotted(one), route.root.requires_python) for one in patches)
    except ValueError:
        return True
