"""torchready's data on builds is older than a pin, or more than 90 days old. Always `info`.

PyTorch makes a release about every two months. Until the data has it, a pin on that release gets no verdict, and a
loose pin is judged by an older release than the one that pip will pick.

`torchready matrix update` reads PyTorch's index, or the mirror in `TORCHREADY_MIRROR`, and the package index that pip
uses. Checking never does that by itself. The kernels of a new series come only with a new release of torchready.
"""

import time
from collections.abc import Iterator, Sequence

from torchready.matrix.matrix import Matrix
from torchready.model.finding import Finding
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import finding_on

NAME = "matrix-outdated"
_MOST_DAYS = 90
_DAY = 24 * 60 * 60
_ADVICE = "Run `torchready matrix update`."


def check(installs: Sequence[PredictedInstall], matrix: Matrix, today: str) -> Iterator[Finding]:
    """At most one finding, and none for a project that does not ask for torch."""
    for context in installs:
        if (unknown := context.prediction.unknown) and unknown.newer_than_matrix:
            fact = (
                f"torchready's data of {matrix.date} has no release for {unknown.requirement}, "
                "so that pin is not checked."
            )
            yield finding_on(context, NAME, "info", fact, _ADVICE, unknown.requirement.name)._replace(
                route=context.route.path
            )
            return
    age = round((_noon(today) - _noon(matrix.date)) / _DAY)
    if age > _MOST_DAYS and (first := next((context for context in installs if context.requirements), None)):
        fact = f"torchready's data of {matrix.date} is {age} days old, so pip may pick a release that it does not know."
        yield finding_on(first, NAME, "info", fact, _ADVICE)._replace(route=first.route.path)


def _noon(date: str) -> float:
    """Without `datetime`, whose import every check would pay for."""
    year, month, day = map(int, date.split("-"))
    return time.mktime((year, month, day, 12, 0, 0, 0, 0, -1))
