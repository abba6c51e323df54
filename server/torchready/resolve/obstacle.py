"""What stands in the way when no build fits: found by lifting one limit at a time."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from torchready.backends.target import Target, possible_pythons
from torchready.matrix.matrix import Matrix
from torchready.model.machine import Driver
from torchready.resolve.solve import Solution, SolveRequest, solve

ObstacleKind = Literal["python", "driver", "libc", "companion", "one-gpu", "gpu", "platform"]


class Obstacle(NamedTuple):
    kinds: tuple[ObstacleKind, ...]
    target: Target
    """The machine with the obstacles out of the way."""
    solution: Solution | None = None
    """What would fit there."""
    companion: str = ""


def find_obstacle(request: SolveRequest, target: Target, matrix: Matrix) -> Obstacle:
    for obstacle, eased in _easings(request, target, matrix):
        if solution := next(solve(eased, obstacle.target, matrix), None):
            return obstacle._replace(solution=solution)
    has_cuda = (
        request.backend is not None
        and request.backend.judges_builds
        and any(solve(request, _any_cuda_machine(target), matrix))
    )
    return Obstacle(("gpu" if has_cuda else "platform",), target)


def _easings(request: SolveRequest, target: Target, matrix: Matrix) -> Iterator[tuple[Obstacle, SolveRequest]]:
    new_driver = target.with_driver(Driver("unknown"))
    pythons = possible_pythons(target, matrix)
    if target.python:
        own = target.python.version[1]
        pythons.sort(key=lambda python: abs(python.version[1] - own))
    yield Obstacle(("driver",), new_driver), request
    for name in list(request.requirements)[1:]:
        others = {other: requirement for other, requirement in request.requirements.items() if other != name}
        if name not in matrix.tracked:
            yield Obstacle(("companion",), target, companion=name), request._replace(requirements=others)
    for python in pythons:
        yield Obstacle(("python",), target._replace(python=python)), request
    yield Obstacle(("libc",), target.with_any_libc()), request
    for python in pythons:
        yield Obstacle(("python", "driver"), new_driver._replace(python=python)), request
    if target.gpus and len(target.gpus) > 1:
        for gpu in sorted(target.gpus, key=lambda gpu: gpu.capability or (), reverse=True):
            yield Obstacle(("one-gpu",), target._replace(gpus=(gpu,))), request


def _any_cuda_machine(target: Target) -> Target:
    return target._replace(python=None, gpus=None).with_any_libc().with_driver(Driver("unknown"))
