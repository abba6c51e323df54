"""torchready's data on builds is older than a pin, or more than 90 days old. Always `info`.

PyTorch makes a release about every two months. Until the data has it, a pin on that release gets no verdict, and an
unpinned torch is checked as an older release than the one that pip will pick.

`torchready matrix update` reads PyTorch's index, or the mirror in `TORCHREADY_MIRROR`, and the package index that pip
uses. It reads the kernels of each new CUDA build from its wheel. Checking never does that by itself.
"""

import time
from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.rules.context import PredictedInstall, ProjectInstalls

NAME = "matrix-outdated"

_MAX_AGE_IN_DAYS = 90
_SECONDS_IN_A_DAY = 24 * 60 * 60


def check(context: ProjectInstalls) -> Iterator[Finding]:
    data = f"torchready's list of builds from {context.matrix.date}"
    for install in context.installs:
        unknown = install.prediction.unknown
        if unknown and unknown.newer_than_matrix:
            fact = f"{data} has no version that matches {unknown.requirement}, so that pin is not checked."
            yield _finding(install, fact, unknown.requirement.name)
            return
    age = round((_noon(context.today) - _noon(context.matrix.date)) / _SECONDS_IN_A_DAY)
    if age <= _MAX_AGE_IN_DAYS:
        return
    for install in context.installs:
        if install.requirements:
            fact = f"{data} is {age} days old, so pip may pick a newer version that torchready cannot check."
            yield _finding(install, fact, "torch")
            return


def _finding(install: PredictedInstall, fact: str, package: str) -> Finding:
    finding = install.finding(NAME, "info", fact, "Run `torchready matrix update`.", package=package)
    return finding._replace(route=install.route.path)


def _noon(date: str) -> float:
    """Return the timestamp of noon on an ISO date. Every check would pay for importing `datetime`."""
    year, month, day = map(int, date.split("-"))
    return time.mktime((year, month, day, 12, 0, 0, 0, 0, -1))
