"""Every set of builds that fits a machine, for lists to choose from."""

from collections.abc import Iterator
from itertools import takewhile

from torchready.matrix.matrix import Matrix
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, SolveRequest, solve
from torchready.resolve.target import Target


def plain_request(target: Target, *requirements: MergedRequirement) -> SolveRequest:
    return SolveRequest(
        {"torch": MergedRequirement("torch"), **{requirement.name: requirement for requirement in requirements}},
        "cuda" if target.gpus else None,
    )


def fitting(target: Target, matrix: Matrix, *requirements: MergedRequirement) -> Iterator[Solution]:
    """Newest first, with the builds that were only inferred to exist at the end."""
    return takewhile(lambda solution: not solution.moves, solve(plain_request(target, *requirements), target, matrix))
