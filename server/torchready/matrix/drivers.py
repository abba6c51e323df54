"""NVIDIA's drivers: the oldest for each CUDA version, and which can run a newer CUDA than their own."""

import re
from typing import NamedTuple

from torchready.matrix.values import Json, satisfies
from torchready.model.numbers import Numbers, dotted, numbers


class DriverFloor(NamedTuple):
    """The oldest driver that runs one CUDA version on one system."""

    version: str
    doubtful_from: str | None
    """The sources disagree about the drivers from this version up to `version`."""


class OlderBranches(NamedTuple):
    """The older drivers on which one of NVIDIA's CUDA images starts."""

    branches: tuple[int, ...]
    geforce_too: bool
    """Whether that also holds on GeForce cards."""


class Drivers:
    """The driver versions and branches that each CUDA version needs."""

    def __init__(self, data: Json) -> None:
        self._data = data
        self._floors: dict[tuple[Numbers, str], DriverFloor | None] = {}

    def floor(self, cuda: Numbers, system: str) -> DriverFloor | None:
        if (cuda, system) not in self._floors:
            self._floors[cuda, system] = self._look_up_floor(cuda, system)
        return self._floors[cuda, system]

    def _look_up_floor(self, cuda: Numbers, system: str) -> DriverFloor | None:
        """Use the row of `cuda`, or else that of the nearest older minor of the same major."""
        for row in reversed(self._data["floors"]):
            listed = numbers(row["cuda"])
            if listed[0] != cuda[0] or listed > cuda:
                continue
            if system not in row:
                return None
            return DriverFloor(row[system], row.get(f"{system}_doubtful_from"))
        return None

    def first_branch_for(self, cuda: Numbers) -> int | None:
        """Return the oldest driver branch that reports this CUDA version."""
        branches: dict[str, int] = {row["cuda"]: row["branch"] for row in self._data["floors"]}
        return branches.get(dotted(cuda[:2]))

    def older_branches(self, cuda: Numbers) -> OlderBranches | None:
        for row in self._data["older_branches"]:
            if satisfies(dotted(cuda), row["cuda"]):
                return OlderBranches(tuple(map(int, row["branches"].split())), row.get("geforce_too", False))
        return None

    def is_geforce(self, gpu_name: str) -> bool:
        return re.search(self._data["brands"]["geforce"], gpu_name) is not None

    def is_for_data_centres(self, gpu_name: str) -> bool:
        return not self.is_geforce(gpu_name) and not re.search(self._data["brands"]["workstation"], gpu_name)
