"""What each toolkit accepts, which packages bring one, and how each release of torch is built."""

from typing import NamedTuple

from packaging.version import Version

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Evidence, Json
from torchready.model.numbers import Numbers, dotted, numbers
from torchready.model.toolchain import Compiler


class Limits(NamedTuple):
    """The compilers and the GPUs that one version of nvcc accepts."""

    newest_gcc: int
    msc_from: int
    msc_to: int
    """The range of MSVC's `_MSC_VER`, both ends included."""
    visual_studio: str
    """That range in words, such as "2017 to 2022"."""
    oldest_capability: Numbers
    evidence: Evidence

    def accepts(self, compiler: Compiler) -> bool | None:
        """Tell whether nvcc takes a compiler. Return None for Clang and for an unknown version."""
        if compiler.version is None or compiler.kind == "clang":
            return None
        if compiler.kind == "gcc":
            return compiler.version[0] <= self.newest_gcc
        return self.msc_from <= _msc_ver(compiler.version) <= self.msc_to


class Recipe(NamedTuple):
    """How one series of torch is built from source. Each version is the oldest that will do."""

    python: Numbers
    standard: str
    """The C++ standard, such as "c++17"."""
    gcc: Numbers
    cudnn: Numbers
    tools: tuple[str, ...]
    """The build tools to install with pip."""
    requirements: str
    """The arguments of the `pip install` that gets the source's own requirements."""
    command: str
    """The command that makes the wheel, with `{wheels}` for the output folder."""
    was_read: bool
    """Whether it comes from this series' own instructions."""


def packages_with_nvcc(matrix: Matrix, *, conda: bool) -> list[str]:
    """Return the packages that bring a CUDA compiler of their own."""
    row = matrix.data("toolchain")["bring_nvcc"]
    names: list[str] = row["names"].split()
    if conda:
        names += row["conda_names"].split()
    return names


def limits_of(matrix: Matrix, cuda: Numbers) -> Limits | None:
    for row in matrix.data("toolchain")["toolkits"]:
        if row["cuda"] == dotted(cuda[:2]):
            return Limits(
                newest_gcc=row["newest_gcc"],
                msc_from=row["msc_from"],
                msc_to=row["msc_to"],
                visual_studio=row["visual_studio"],
                oldest_capability=numbers(row["oldest_capability"]),
                evidence=row["evidence"],
            )
    return None


def can_target(matrix: Matrix, cuda: Numbers, capability: Numbers) -> bool | None:
    """Tell whether a toolkit compiles for a compute capability. Return None if that is not known."""
    generation, limits = matrix.gpus.capability(capability), limits_of(matrix, cuda)
    if generation and cuda < generation.first_cuda:
        return False
    if limits and capability < limits.oldest_capability:
        return False
    return True if generation else None


def oldest_gcc_for_headers(matrix: Matrix, torch: Version) -> int:
    """Return the oldest GCC that compiles an extension against this torch, or 0 if any does."""
    row = _row_in_force(matrix.data("toolchain")["oldest_gcc"], "torch_from", torch.release)
    return int(row["gcc"]) if row else 0


def caps_targets(matrix: Matrix, torch: Version) -> bool:
    """Tell whether this torch compiles extensions for no GPU newer than its own kernels."""
    return torch.release >= numbers(matrix.data("toolchain")["caps_targets_from"]["torch"])


def bundled_cudnn(matrix: Matrix, torch: Version, variant: str | None) -> Numbers | None:
    """Return the version of the cuDNN that a wheel of torch brings."""
    for row in matrix.data("toolchain")["bundled_cudnn"]:
        if row["torch"] == f"{torch.major}.{torch.minor}" and row["variant"] == variant:
            return numbers(row["cudnn"])
    return None


def oldest_gpu_for_cudnn(matrix: Matrix, cudnn: Numbers) -> Numbers:
    """Return the oldest compute capability that a cuDNN runs on, or () if no limit is known."""
    row = _row_in_force(matrix.data("toolchain")["cudnn_drops"], "cudnn_from", cudnn)
    return numbers(row["oldest_capability"]) if row else ()


def first_cudnn_without(matrix: Matrix, capabilities: list[Numbers]) -> Numbers | None:
    """Return the first version of cuDNN that has dropped one of the compute capabilities."""
    for row in matrix.data("toolchain")["cudnn_drops"]:
        if any(capability < numbers(row["oldest_capability"]) for capability in capabilities):
            return numbers(row["cudnn_from"])
    return None


def recipe_for(matrix: Matrix, torch: Version) -> Recipe:
    """Return the recipe of a release. One that is older than every recipe gets the first."""
    data = matrix.data("toolchain")
    row = _row_in_force(data["recipes"], "torch_from", torch.release) or data["recipes"][0]
    return Recipe(
        python=numbers(row["python"]),
        standard=row["standard"],
        gcc=numbers(row.get("gcc", "0")),
        cudnn=numbers(row["cudnn"]),
        tools=tuple(row["tools"]),
        requirements=row["requirements"],
        command=row["command"],
        was_read=row["evidence"] == "seen" and torch.release[:2] <= numbers(data["build"]["read_through"]),
    )


def _row_in_force(rows: Json, key: str, version: Numbers) -> Json:
    """Return the last row whose `key` is at most `version`, or None. The rows are sorted by that key."""
    return next((row for row in reversed(rows) if numbers(row[key]) <= version), None)


def _msc_ver(toolset: Numbers) -> int:
    """Return the `_MSC_VER` that an MSVC toolset defines: 1938 for 14.38, and 1800 for 12.0."""
    major, minor = (*toolset, 0)[:2]
    if major >= 14:
        return 1900 + minor
    return (major + 6) * 100
