"""Driver branches, and forward compatibility: running a newer CUDA than the driver's own."""

import re
from typing import NamedTuple

from torchready.matrix.values import Json, satisfies
from torchready.model.numbers import Numbers, dotted


class OlderBranches(NamedTuple):
    """The older drivers on which one of NVIDIA's CUDA images starts."""

    branches: tuple[int, ...]
    geforce_too: bool


class Drivers:
    def __init__(self, data: Json) -> None:
        self._data = data

    def first_branch_for(self, cuda: Numbers) -> int | None:
        """The oldest driver branch that reports this CUDA version."""
        return next((row["branch"] for row in self._data["floors"] if row["cuda"] == dotted(cuda[:2])), None)

    def older_branches(self, cuda: Numbers) -> OlderBranches | None:
        for row in self._data["older_branches"]:
            if satisfies(dotted(cuda), row["cuda"]):
                return OlderBranches(tuple(map(int, row["branches"].split())), row.get("geforce_too", False))
        return None

    def is_geforce(self, gpu_name: str) -> bool:
        return re.search(self._data["brands"]["geforce"], gpu_name) is not None

    def is_for_data_centres(self, gpu_name: str) -> bool:
        return not self.is_geforce(gpu_name) and not re.search(self._data["brands"]["workstation"], gpu_name)
