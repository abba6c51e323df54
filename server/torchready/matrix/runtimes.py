"""The CUDA and cuDNN that torch brings, and those that packages such as ctranslate2 and vllm are built for."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from packaging.version import InvalidVersion

from torchready.matrix.matrix import Matrix
from torchready.matrix.toolchain import bundled_cudnn
from torchready.matrix.values import Evidence, Json, matches, satisfies, specifier, version
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.variant import cuda_variant, cuda_version


class RuntimeBuild(NamedTuple):
    """A package, with the extra and the releases that are built for one CUDA."""

    name: str
    specifier: str
    extra: str = ""

    def admits(self, release: str) -> bool:
        try:
            return satisfies(release, self.specifier)
        except InvalidVersion:
            return False

    def is_allowed_by(self, limit: str) -> bool:
        """Tell whether some release meets both specifiers. If any does, one lies at a bound or just above it."""
        both = specifier(self.specifier) & specifier(limit)
        bounds = [parse_numbers(part.version) or (0,) for part in both]
        return any(dotted(release) in both for bound in [(0,), *bounds] for release in (bound, (*bound, 0, 0, 1)))

    def __str__(self) -> str:
        return f"{self.name}[{self.extra}]{self.specifier}" if self.extra else f"{self.name}{self.specifier}"


class Runtime(NamedTuple):
    """A run of a package's releases that need the same libraries. The schema of libraries.json describes each field."""

    name: str
    cuda: int
    finds: Literal["torch", "loaded", "wheels", "itself"]
    evidence: Evidence
    family: str = ""
    extras: str = ""
    first: str = ""
    before: str = ""
    index_address: str = ""
    cudnn: int | None = None
    files: str = ""
    wheels: str = ""
    library_extras: str = ""
    cudnn_extra: str = ""
    toolkit_extra: str = ""
    platforms: str = "*"
    on_pytorch_index: bool = False

    @property
    def build(self) -> RuntimeBuild:
        bounds = [f">={self.first}" if self.first else "", f"<{self.before}" if self.before else ""]
        return RuntimeBuild(self.name, ",".join(filter(None, bounds)), self.extras.partition(" ")[0])

    @property
    def variant(self) -> str:
        """The first variant of its major version, by which the driver is judged."""
        return cuda_variant((self.cuda,))

    def applies_with(self, extras: Collection[str]) -> bool:
        return not self.extras or any(extra.replace("_", "-") in self.extras.split() for extra in extras)

    def is_offered_by(self, indexes: Collection[str]) -> bool:
        return not self.index_address or any(self.index_address in index for index in indexes)

    def runs_on(self, platform: str) -> bool:
        return matches(platform, self.platforms)

    def required_wheels(self, extras: Collection[str]) -> dict[str, str]:
        """Return its specifier for each of NVIDIA's wheels that could clash with those of another package."""
        wheels = dict(re.findall(r"([a-z0-9-]+)(\S*)", self.wheels))
        if self.cudnn_extra in extras:
            wheels[f"nvidia-cudnn-cu{self.cuda}"] = f"=={self.cudnn}.*"
        if self.toolkit_extra in extras:
            wheels["cuda-toolkit"] = f"=={self.cuda}.*"
        return wheels


class TorchLibraries(NamedTuple):
    """What a CUDA build of torch brings."""

    release: str
    cuda: Numbers
    cudnn: int | None
    wheels: Mapping[str, str | None]
    """The version, where known, of each of its wheels that could clash with those of another package."""


@lru_cache(maxsize=1024)
def torch_libraries(
    release: str, variant: str | None, platform: str, matrix: Matrix, *, from_pypi: bool = False
) -> TorchLibraries | None:
    """Return what one of torch's wheels brings, or None if it is not built for CUDA."""
    cuda = cuda_version(variant)
    if cuda is None:
        return None
    cudnn = bundled_cudnn(matrix, version(release), variant)
    row = next((row for row in matrix.data("libraries")["torch_libraries"] if satisfies(release, row["torch"])), None)
    if row is None:
        return TorchLibraries(release, cuda, cudnn[0] if cudnn else None, {})
    wheels: dict[str, str | None] = {}
    if platform in row["platforms"].split() and (from_pypi or not row.get("pypi_only")):
        wheels[f"nvidia-cudnn-cu{cuda[0]}"] = dotted(cudnn) if cudnn else None
        if "nccl" in row:
            wheels[f"nvidia-nccl-cu{cuda[0]}"] = row["nccl"]
        if row.get("pins_toolkit"):
            wheels["cuda-toolkit"] = dotted(cuda)
        wheels |= dict.fromkeys(f"{name}-cu{cuda[0]}" for name in row.get("other_wheels", "").split())
    return TorchLibraries(release, cuda, row["cudnn"], wheels)


def runtimes_named(name: str, matrix: Matrix) -> tuple[Runtime, ...]:
    """Return a package's rows, the oldest first."""
    return _by_name(matrix).get(name, ())


def runtime_of(
    name: str, release: str, extras: Collection[str], matrix: Matrix, indexes: Collection[str] = ()
) -> Runtime | None:
    """Return what a release needs, or None if it is not known to use CUDA. `indexes` are the installer's."""
    for runtime in runtimes_named(name, matrix):
        if runtime.is_offered_by(indexes) and runtime.applies_with(extras) and runtime.build.admits(release):
            return runtime
    return None


def builds_like(runtime: Runtime, matrix: Matrix) -> list[Runtime]:
    """Return the rows for the same program on PyPI, under whatever name or extra, the newest first."""
    rows = [row for rows in _by_name(matrix).values() for row in rows if not row.index_address]
    return [row for row in reversed(rows) if (row.family or row.name) == (runtime.family or runtime.name)]


def build_for_exact_cuda(name: str, cuda: Numbers, platform: str, matrix: Matrix) -> RuntimeBuild | None:
    """Return the releases with a library for this very CUDA, of a package whose older ones open no other."""
    for row in matrix.data("libraries")["builds_for_cuda"]:
        if (
            row["name"] == name
            and satisfies(dotted(cuda), row["cuda"])
            and matches(platform, row.get("platforms", "*"))
        ):
            return RuntimeBuild(name, row["versions"])
    return None


@lru_cache(maxsize=2)
def _by_name(matrix: Matrix) -> dict[str, tuple[Runtime, ...]]:
    by_name: dict[str, tuple[Runtime, ...]] = {}
    for row in matrix.data("libraries")["runtimes"]:
        by_name[row["name"]] = (*by_name.get(row["name"], ()), _runtime(row))
    return by_name


def _runtime(row: Json) -> Runtime:
    return Runtime(**{key: value for key, value in row.items() if key != "source"})
