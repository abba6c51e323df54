"""The tools that compile CUDA code. Paths are absolute, with `/` as separator."""

from typing import Literal, NamedTuple

from torchready.model.numbers import Numbers, dotted

CompilerKind = Literal["gcc", "msvc", "clang"]

_COMPILER_NAMES = {"gcc": "GCC", "msvc": "MSVC", "clang": "Clang"}


class Toolkit(NamedTuple):
    """An installed CUDA toolkit."""

    root: str
    version: Numbers | None = None
    cupti: str | None = None
    """The folder of the profiler's library."""


class Cudnn(NamedTuple):
    """An installed cuDNN with its headers."""

    include: str
    """The folder of its headers."""
    version: Numbers | None = None
    library: str | None = None
    """The folder to link against."""
    dlls: str | None = None
    """The folder of its DLLs, on Windows."""


class Compiler(NamedTuple):
    """A C++ compiler that nvcc could use."""

    kind: CompilerKind
    version: Numbers | None = None
    """Its version. For MSVC it is the toolset's, such as (14, 38)."""
    path: str | None = None

    def __str__(self) -> str:
        version = dotted(self.version[:2]) if self.version else "of unknown version"
        return f"{_COMPILER_NAMES[self.kind]} {version}"


class Toolchain(NamedTuple):
    """What a machine has for compiling torch or an extension. In every field None means unknown."""

    toolkits: tuple[Toolkit, ...] | None = None
    selected: str | None = None
    """The root of the toolkit that torch would compile with."""
    nvcc: str | None = None
    """The root of the toolkit that `nvcc` on PATH belongs to."""
    cudnn: tuple[Cudnn, ...] | None = None
    compilers: tuple[Compiler, ...] | None = None
    """The compilers found. A build takes the first unless it is told otherwise."""
    tools: tuple[str, ...] | None = None
    """Those of git, cmake and ninja that are on PATH."""
    path: tuple[str, ...] | None = None
    """The entries of PATH that belong to CUDA or cuDNN, in order."""
    stale_path: tuple[str, ...] | None = None
    """The entries of `path` that do not exist."""
    mkl: Numbers | None = None
    mkl_root: str | None = None
    cpu_vendor: str | None = None
    """The maker of the processor: "amd", "intel" or "other"."""
    free_disk_gb: int | None = None
    """The free space on the disk that holds the home folder."""
    vc_runtime: str | None = None
    """The version of the Visual C++ runtime, or "none"."""
    long_paths: bool | None = None
    """Whether Windows allows paths of more than 260 characters."""

    @property
    def default_compiler(self) -> Compiler | None:
        return self.compilers[0] if self.compilers else None

    @property
    def toolkit(self) -> Toolkit | None:
        """The toolkit that torch would compile with."""
        return next((toolkit for toolkit in self.toolkits or () if toolkit.root == self.selected), None)


class Library(NamedTuple):
    """A shared library of the machine that torch may load in place of its own."""

    name: str
    """Its bare name: "cudnn" for libcudnn.so.9."""
    folder: str
    version: Numbers | None = None


def is_conda_cuda(name: str) -> bool:
    """Tell whether a conda package is a part of NVIDIA's toolkit, as `cuda` and `cuda-nvcc` are."""
    return name.partition("-")[0] == "cuda"
