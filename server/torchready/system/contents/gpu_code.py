"""Finds out which GPUs the installed torch and each add-on have code for."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from torchready.matrix.values import matches
from torchready.model.contents import CompiledPackage, GpuCode
from torchready.model.environment import InstalledPackage
from torchready.system.binaries.base import BadLibrary
from torchready.system.binaries.fatbin import read_fatbins
from torchready.system.binaries.library import open_library
from torchready.system.contents.packages import Reading, RecordedPackage
from torchready.system.contents.stamps import StampedFiles
from torchready.system.dist_info import editable_sources, linked_sources
from torchready.system.python.cuda_config import CUDA_CONFIG, parse_cuda_config

# Some builds of torch 1 split the library, and have their kernels in the part that ends in `_cu`.
_KERNEL_LIBRARIES = (
    "lib/libtorch_cuda_cu.so",
    "lib/libtorch_cuda.so",
    "lib/torch_cuda_cu.dll",
    "lib/torch_cuda.dll",
    "bin/torch_cuda.dll",
)
# The linker puts torch's own files first, before the cuDNN or MAGMA that some builds hold with other architectures.
_FATBINS_SAMPLED = 256
_RUN_TIME_COMPILERS = "libnvrtc* nvrtc64*"


def torch_gpu_code(reading: Reading) -> GpuCode | None:
    """Return what torch was compiled for. That is what its header says, unless its library shows otherwise."""
    torch = reading.environment.packages.get("torch")
    if torch is None or not torch.cuda:
        return None
    folders = _torch_folders(torch, reading)
    header = _first_file(folders, [CUDA_CONFIG], reading.files)
    stated = parse_cuda_config(reading.files.read_text(header) if header else "")
    library = _first_file(folders, _KERNEL_LIBRARIES, reading.files)
    if library is None:
        return _gpu_code(stated)
    try:
        return _gpu_code(_compiled_for(library, stated))
    except BadLibrary:
        return _gpu_code(stated)


def _torch_folders(torch: InstalledPackage, reading: Reading) -> list[str]:
    """List the folders that may hold torch's `lib` and `include`. Conda keeps them at the top of the environment."""
    folders = [f"{torch.location}/torch"]
    if torch.installer == "conda":
        folders += [reading.environment.root, f"{reading.environment.root}/Library"]
    if torch.editable and not reading.files_only and "torch" in reading.packages:
        metadata = reading.packages["torch"].metadata
        find_checkout = linked_sources if metadata.endswith(".egg-link") else editable_sources
        if checkout := find_checkout(metadata):
            folders.append(f"{checkout}/torch")
    return folders


def _first_file(folders: Sequence[str], names: Sequence[str], files: StampedFiles) -> str | None:
    for folder in folders:
        for name in names:
            if files.size(f"{folder}/{name}") is not None:
                return f"{folder}/{name}"
    return None


def _compiled_for(path: str, stated: frozenset[str]) -> frozenset[str]:
    """Return the `stated` architectures if a source file was compiled for just those, else those of the usual file.

    A few files have others, such as sm_121a for one kind of matrix product. Torch does not run on those alone.
    """
    file_counts: Counter[frozenset[str]] = Counter()
    with open_library(path) as library:
        for architectures in islice(read_fatbins(library), _FATBINS_SAMPLED):
            if architectures == stated:
                return stated
            file_counts[architectures] += 1
    if not file_counts:
        return stated
    highest = max(file_counts.values())
    return frozenset.intersection(*(architectures for architectures, count in file_counts.items() if count == highest))


def with_gpu_code(add_on: CompiledPackage, reading: Reading) -> CompiledPackage:
    """Return an add-on with all that its libraries have code for, unless it may have more than they show."""
    if add_on.verdict == "unknown" or reading.matrix.packages.runs_without_own_kernels(add_on.name):
        return add_on
    try:
        architectures = _add_on_architectures(add_on.libraries, reading.packages[add_on.name], reading.files)
    except BadLibrary:
        return add_on
    return add_on._replace(gpu_code=_gpu_code(architectures))


def _add_on_architectures(libraries: Sequence[str], package: RecordedPackage, files: StampedFiles) -> set[str]:
    """Return the architectures in some libraries and in the package's others that they need.

    Return none if one of them links to NVRTC, with which it can compile for any GPU while it runs.
    """
    paths_by_name: dict[str, list[str]] = {}
    for recorded in package.libraries:
        paths_by_name.setdefault(posixpath.basename(recorded.path).lower(), []).append(recorded.path)

    architectures: set[str] = set()
    unread = list(libraries)
    while unread:
        path = posixpath.join(package.site, unread.pop())
        files.size(path)
        with open_library(path) as library:
            needed_names = [name.lower() for name in library.needed]
            if any(matches(name, _RUN_TIME_COMPILERS) for name in needed_names):
                return set()
            architectures.update(*read_fatbins(library))
        for name in needed_names:
            unread += [needed for needed in paths_by_name.pop(name, ()) if needed not in libraries]
    return architectures


def _gpu_code(architectures: Iterable[str]) -> GpuCode | None:
    arch_list = tuple(sorted(architectures, key=_as_torch_orders))
    return GpuCode(arch_list) if arch_list else None


def _as_torch_orders(architecture: str) -> tuple[bool, int, str]:
    kind, _, number = architecture.partition("_")
    return kind == "compute", int(number.rstrip("af")), number
