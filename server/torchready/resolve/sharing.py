"""Machines that run one environment, as the nodes of a cluster do, seen as one machine that a build must fit."""

from collections.abc import Mapping, Sequence

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.model.numbers import Numbers, parse_numbers
from torchready.resolve.context import CheckContext

THIS_MACHINE = "this machine"


def with_sharing(context: CheckContext, targets: Sequence[CheckContext]) -> CheckContext:
    """Note which targets can run this machine's environment: those of the same system and processor."""
    if context.sharing:
        return context
    others = {
        other.name: other.target._replace(python=context.target.python)
        for other in targets
        if other.name and other.target.platform == context.target.platform
    }
    if not others:
        return context
    return context._replace(sharing={context.name or THIS_MACHINE: context.target, **others})


def with_shared_environment(target: CheckContext, context: CheckContext) -> CheckContext:
    """Give a target the environment of `context`, if it can run it. A test that passed here proves nothing there."""
    if target.name not in context.sharing:
        return target
    return target._replace(sharing=context.sharing, environment=context.environment, installed=context.installed)


def combined_target(base: Target, sharing: Mapping[str, Target], matrix: Matrix) -> Target:
    """Return `base` with the GPUs of all the machines, the oldest of their drivers and the oldest C library."""
    with_gpus = [target for target in sharing.values() if target.gpus]
    if with_gpus:
        gpus = tuple(dict.fromkeys(gpu for target in with_gpus for gpu in target.gpus or ()))
        with_drivers = [target for target in with_gpus if _driver_age(target, matrix)]
        oldest = min(with_drivers, key=lambda target: _driver_age(target, matrix), default=with_gpus[0])
        machine = base.machine._replace(gpus=gpus, driver=oldest.driver, wsl=oldest.machine.wsl)
        base = base._replace(machine=machine, gpus=gpus)
    libraries = [target.glibc for target in sharing.values() if target.glibc]
    glibc = min(libraries, key=lambda name: parse_numbers(name) or (), default=None)
    return base._replace(machine=base.machine._replace(glibc=glibc))


def _driver_age(target: Target, matrix: Matrix) -> Numbers:
    """Return a working driver's version, or the oldest that its CUDA version allows. Empty if neither is known."""
    driver = target.driver
    if driver.state != "ok":
        return ()
    if version := parse_numbers(driver.version or ""):
        return version
    floor = matrix.driver_floor(driver.cuda, target.driver_system) if driver.cuda else None
    if floor is None:
        return ()
    return parse_numbers(floor.version) or ()
