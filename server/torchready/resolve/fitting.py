"""Every set of builds that fits a machine, for lists to choose from."""

from collections.abc import Iterator
from itertools import takewhile

from torchready.matrix.matrix import Matrix
from torchready.resolve.requirements import Want
from torchready.resolve.solve import Solution, Wish, solve
from torchready.resolve.target import Target


def plain_wish(target: Target, *wants: Want) -> Wish:
    return Wish({"torch": Want("torch"), **{want.name: want for want in wants}}, "cuda" if target.gpus else None)


def fitting(target: Target, matrix: Matrix, *wants: Want) -> Iterator[Solution]:
    """Newest first, with the builds that were only inferred to exist at the end."""
    return takewhile(lambda solution: not solution.moves, solve(plain_wish(target, *wants), target, matrix))
