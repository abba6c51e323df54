"""What the name of a container image says about its Python, its C library and its torch."""

import re
from typing import NamedTuple

from torchready.matrix.values import Json
from torchready.model.numbers import Numbers, numbers
from torchready.model.variant import cuda_variant


class Image(NamedTuple):
    python: Numbers | None = None
    glibc: str | None = None
    torch: str | None = None
    """Such as "2.8.0+cu128". Empty when it may have a torch of which nothing is known, and None when it has none."""
    surely_has_torch: bool = False
    is_python: bool = False
    """Whether it is made to provide that Python, so that no other is likely to be used."""
    vendor: str = ""
    toolkit: str | None = None
    """A version, or "none"."""
    requires_cuda: Numbers | None = None
    """What its NVIDIA_REQUIRE_CUDA demands of the driver. Such an image has the libraries for forward compatibility."""


class Images:
    def __init__(self, data: Json) -> None:
        self._data = data

    def describe(self, reference: str) -> Image:
        repository, _, tag = re.sub(r"^(?:[^/]*[.:][^/]*/)?(?:library/)?|@.*", "", reference.lower()).partition(":")
        kind: Json = next((row for row in self._data["repositories"] if repository in row["names"].split()), {})
        system: Json = next(
            (row for row in self._data["systems"] if re.search(row["pattern"], f"{repository}:{tag}")), {}
        )
        own_python = re.search(kind["python"], tag) if "python" in kind else None
        python = own_python[1] if own_python else None if "python" in kind else system.get("python")
        vendor = next((word for word in ("rocm", "intel", "l4t") if word in reference.lower()), "")
        built = re.match(kind["torch"], tag) if "torch" in kind else None
        torch = f"{built['torch']}+{cuda_variant(numbers(built['cuda']))}" if built else ""
        demand = re.search(kind["requires_cuda"], tag) if "requires_cuda" in kind else None
        return Image(
            numbers(python) if python else None,
            system.get("glibc"),
            None if kind and "torch" not in kind else torch,
            "torch" in repository,
            own_python is not None,
            vendor,
            _toolkit(kind, tag),
            numbers(demand[1]) if demand else None,
        )


def _toolkit(repository: Json, tag: str) -> str | None:
    found = re.search(repository["toolkit"], tag) if "toolkit" in repository else None
    return (found["cuda"] if found["flavour"] == "devel" else "none") if found else None
