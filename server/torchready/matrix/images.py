"""What the name of a container image says about its Python, its C library and its torch."""

import re
from typing import NamedTuple

from torchready.matrix.values import Json
from torchready.model.numbers import Numbers, numbers
from torchready.model.variant import cuda_variant

# The registry, Docker Hub's "library/" and the digest, none of which says what is in the image.
_NOT_THE_NAME = re.compile(r"^(?:[^/]*[.:][^/]*/)?(?:library/)?|@.*")
_VENDOR_WORDS = ("rocm", "intel", "l4t")


class Image(NamedTuple):
    """What a container image is known to hold."""

    python: Numbers | None = None
    glibc: str | None = None
    torch: str | None = None
    """Its torch, such as "2.8.0+cu128". Empty if it may have one of which nothing is known, and None if it has none."""
    surely_has_torch: bool = False
    is_python: bool = False
    """Whether it is made to provide that Python, so that no other is likely to be used."""
    vendor: str = ""
    """The word in its name that marks it for other hardware: "rocm", "intel" or "l4t"."""
    toolkit: str | None = None
    """The version of its CUDA toolkit, or "none"."""
    requires_cuda: Numbers | None = None
    """What its NVIDIA_REQUIRE_CUDA demands of the driver. Such an image has the libraries for forward compatibility."""
    runtimes: tuple[str, ...] | None = None
    """The libraries that it has outside Python, such as "CUDA 12" and "cuDNN 9". None if that is not known."""


class Images:
    """The known repositories of images, each with patterns for reading its tags."""

    def __init__(self, data: Json) -> None:
        self._data = data

    def describe(self, reference: str) -> Image:
        """Describe an image by its reference, such as "nvidia/cuda:12.4.1-devel-ubuntu22.04"."""
        reference = reference.lower()
        name, _, tag = _NOT_THE_NAME.sub("", reference).partition(":")
        repository, system = self._repository(name), self._system(f"{name}:{tag}")
        tagged_python = _version_in_tag(repository, "python", tag)
        python = tagged_python
        if "python" not in repository and "python" in system:
            python = numbers(system["python"])
        return Image(
            python=python,
            glibc=system.get("glibc"),
            torch=_torch(repository, tag),
            surely_has_torch="torch" in name,
            is_python=tagged_python is not None,
            vendor=next((word for word in _VENDOR_WORDS if word in reference), ""),
            toolkit=_toolkit(repository, tag),
            requires_cuda=_version_in_tag(repository, "requires_cuda", tag),
            runtimes=_runtimes(repository, tag),
        )

    def _repository(self, name: str) -> Json:
        return next((row for row in self._data["repositories"] if name in row["names"].split()), {})

    def _system(self, name_and_tag: str) -> Json:
        return next((row for row in self._data["systems"] if re.search(row["pattern"], name_and_tag)), {})


def _search_tag(repository: Json, fact: str, tag: str) -> re.Match[str] | None:
    return re.search(repository[fact], tag) if fact in repository else None


def _version_in_tag(repository: Json, fact: str, tag: str) -> Numbers | None:
    match = _search_tag(repository, fact, tag)
    return numbers(match[1]) if match else None


def _torch(repository: Json, tag: str) -> str | None:
    if not repository:
        return ""
    if "torch" not in repository:
        return None
    match = re.match(repository["torch"], tag)
    if match is None:
        return ""
    return f"{match['torch']}+{cuda_variant(numbers(match['cuda']))}"


def _runtimes(repository: Json, tag: str) -> tuple[str, ...] | None:
    if "libraries" not in repository:
        return () if repository and "toolkit" not in repository else None
    if not _search_tag(repository, "toolkit", tag):
        return None
    match = _search_tag(repository, "libraries", tag)
    if match is None:
        return ()
    cudnn = re.search(r"cudnn([0-9]*)", tag)
    if cudnn is None:
        return (f"CUDA {match[1]}",)
    return f"CUDA {match[1]}", f"cuDNN {cudnn[1] or repository['unnumbered_cudnn']}"


def _toolkit(repository: Json, tag: str) -> str | None:
    match = _search_tag(repository, "toolkit", tag)
    if match is None:
        return None
    return match["cuda"] if match["flavour"] == "devel" else "none"
