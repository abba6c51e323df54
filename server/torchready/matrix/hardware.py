"""NVIDIA's GPUs, and the kernels that each build of torch has for them."""

import re
from functools import cached_property
from typing import Literal, NamedTuple

from packaging.version import Version

from torchready.matrix.values import Evidence, Json
from torchready.model.numbers import Numbers, numbers

PackageForm = Literal["wheel", "conda"]


class Kernels(NamedTuple):
    """The GPU code in one build of torch."""

    sass: tuple[Numbers, ...]
    """The compute capabilities for which it holds machine code."""
    ptx: tuple[Numbers, ...]
    """The compute capabilities for which it holds PTX, which a driver can compile for such a GPU or a newer one."""
    ptx_known: bool
    """False when `ptx` is empty because nobody has looked."""
    evidence: Evidence
    source: str
    exact: tuple[Numbers, ...] = ()
    """The compute capabilities for which it holds code that runs on no other, as sm_100a does not run on sm_103."""


class Capability(NamedTuple):
    """What is known of the GPUs that have one compute capability."""

    architecture: str
    """The name of their generation, such as "Ampere"."""
    first_cuda: Numbers
    """The first CUDA version that can compile for them."""
    last_driver: int | None
    """The last driver branch that runs them. None while the newest does."""
    jetson: bool
    shares_kernels_from_cuda: Numbers | None
    """The CUDA version from which a Jetson also runs kernels for older minors. Before it, it runs only its own."""


class KernelTable:
    """The kernels of the builds of torch for one platform."""

    def __init__(self, rows: Json) -> None:
        self._rows = {kernel_row_key(row): row for row in rows}
        self._found: dict[tuple[str, str, PackageForm], Kernels | None] = {}

    def find(self, torch: Version, variant: str, form: PackageForm) -> Kernels | None:
        key = (torch.base_version, variant, form)
        if key not in self._found:
            self._found[key] = self._look_up(torch, variant, form)
        return self._found[key]

    def _look_up(self, torch: Version, variant: str, form: PackageForm) -> Kernels | None:
        """Use the row of the release, or else of its series. A special variant without one has its plain one's."""
        for name in (variant, variant.partition(".")[0]):
            for torch_key in (torch.base_version, f"{torch.major}.{torch.minor}"):
                if row := self._rows.get((torch_key, name, form)):
                    return _kernels(row)
        return None


class Gpus:
    """The compute capabilities that exist, and the names of the GPUs that have them."""

    def __init__(self, data: Json) -> None:
        self._data = data
        self.old_ptx_up_to = numbers(data["old_ptx"]["up_to"])
        self.old_ptx_fails_from = numbers(data["old_ptx"]["fails_from"])
        """PTX for `old_ptx_up_to` or older does not compile for this capability or a newer one."""

    @cached_property
    def capabilities(self) -> dict[Numbers, Capability]:
        return {numbers(row["capability"]): _capability(row) for row in self._data["capabilities"]}

    def capability(self, number: Numbers | None) -> Capability | None:
        return self.capabilities.get(number) if number else None

    def products(self) -> dict[str, Numbers]:
        """Return the capability of each name that has only one."""
        return {row["name"]: numbers(row["capability"]) for row in self._data["names"] if not row.get("ambiguous")}

    def is_on_arm(self, gpu_name: str) -> bool:
        """Tell whether a GPU comes only with an Arm processor, as a GH200 does."""
        return any(row.get("on_arm") and _words(row["name"]) in _words(gpu_name) for row in self._data["names"])

    def capability_of(self, gpu_name: str) -> Numbers | None:
        """Look up a GPU by the longest known name within its own, so that a GTX 750 Ti is not taken for a GTX 750.

        Return None if no name is found, or if cards of two capabilities share it.
        """
        given = _words(gpu_name)
        for normalize in (_words, _words_without_brand):
            matches = [row for row in self._data["names"] if normalize(row["name"]) in given]
            if matches:
                longest = max(matches, key=lambda row: len(normalize(row["name"])))
                return None if longest.get("ambiguous") else numbers(longest["capability"])
        return None


def kernel_row_key(row: Json) -> tuple[str, str, str]:
    """Return what tells a row of kernels.json from the others of its platform."""
    return row["torch"], row["variant"], row["form"]


def _kernels(row: Json) -> Kernels:
    return Kernels(
        sass=tuple(map(numbers, row["sass"].split())),
        ptx=(numbers(row["ptx"]),) if row["ptx"][0].isdigit() else (),
        ptx_known=row["ptx"] != "unknown",
        evidence=row["evidence"],
        source=row["source"],
        exact=tuple(map(numbers, row.get("exact", "").split())),
    )


def _capability(row: Json) -> Capability:
    shares_from = row.get("shares_kernels_from_cuda")
    return Capability(
        architecture=row["architecture"],
        first_cuda=numbers(row["first_cuda"]),
        last_driver=int(row["last_driver"]) if "last_driver" in row else None,
        jetson=row.get("jetson", False),
        shares_kernels_from_cuda=numbers(shares_from) if shares_from else None,
    )


def _words(name: str) -> str:
    """Return the lower-case words of a name with a space on each side, so that `in` matches whole words."""
    return f" {' '.join(re.findall('[a-z0-9]+', name.lower()))} "


def _words_without_brand(name: str) -> str:
    return re.sub("^ (geforce|tesla) ", " ", _words(name))
