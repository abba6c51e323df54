"""What the files of an environment show about whether its packages will load.

Paths are relative to the package's site-packages folder, as in its RECORD. Every value survives a trip through JSON.
"""

from typing import Literal, NamedTuple

LoadVerdict = Literal["loads", "fails", "unknown"]


def library_path_variable(system: str) -> str:
    """Name the variable that adds folders to the loader's search."""
    return "PATH" if system == "windows" else "LD_LIBRARY_PATH"


class UnmetRequirement(NamedTuple):
    """Something that torch, a package that it needs, or a companion requires and does not have."""

    name: str
    specifier: str
    required_by: str
    installed: str | None
    """The version that is there instead. None if the package is missing."""


class DamagedFile(NamedTuple):
    """A file that is not as its package's RECORD lists it."""

    path: str
    recorded_size: int | None
    size: int | None
    """None if the file is missing."""
    is_replaced: bool = False
    """It is a whole library of another size, as when it was stripped or a newer one was copied in on purpose."""


class DamagedPackage(NamedTuple):
    """A package with files that are missing, or libraries of another size which no other package accounts for."""

    name: str
    example: DamagedFile
    """The file that matters most: a library, if any is damaged."""
    file_count: int
    loses_library: bool


class FileConflict(NamedTuple):
    """Two packages that list the same files with different contents, so that one install overwrote the other."""

    packages: tuple[str, str]
    example: str
    """One of those files: a library, if any differs."""
    file_count: int
    on_disk: str | None
    """The package whose files are there. None if that cannot be told, or they are a mixture."""


class LoadFailure(NamedTuple):
    """Why the system's loader will refuse a library."""

    library: str
    missing_libraries: tuple[str, ...] = ()
    """The names that the library, or one that it needs, asks for in vain, such as "libcudart.so.12"."""
    missing_symbols: tuple[str, ...] = ()
    """The first few symbols that nothing defines, as the library spells them."""
    symbol_count: int = 0
    """How many are missing in all."""
    provider: str | None = None
    """The installed package that was to define those symbols: torch for an add-on, or NCCL's wheel for torch."""
    other_cxx_abi: bool = False
    """The symbols are missing because the library was compiled with another `_GLIBCXX_USE_CXX11_ABI` than torch."""
    provider_path: str | None = None
    """The absolute path of the library that was to define those symbols, if it lies outside the environment."""


class GpuCode(NamedTuple):
    """The GPU architectures that a package's libraries hold code for."""

    arch_list: tuple[str, ...]
    """Spelled as by `torch.cuda.get_arch_list()`: "sm_86" and "sm_90a" for machine code, "compute_90" for PTX."""


class CompiledPackage(NamedTuple):
    """Torch, or an add-on: a package with libraries that link to torch or to a GPU's runtime."""

    name: str
    verdict: LoadVerdict
    failure: LoadFailure | None = None
    why_unknown: str = ""
    """What could not be read or looked for, as a clause with no full stop."""
    links_torch: bool = False
    """False for a runtime beside torch, such as onnxruntime-gpu."""
    stable_abi: bool = False
    """It takes only C names from torch, so it is not tied to one release."""
    libraries: tuple[str, ...] = ()
    """The libraries that the verdict rests on. Of one for each CUDA, that is the one that would be loaded."""
    gpu_code: GpuCode | None = None
    """What any library of an add-on has code for. None if there is none, or if it may run on other GPUs too."""
    from_index: bool = True
    """False if it was compiled on this machine or installed from an address, so that no index has its like."""
    origin: str = ""
    """The address or folder that it was installed from, as pip takes it and without credentials. Empty if none."""
    system_libraries: tuple[str, ...] = ()
    """For torch, the names of the libraries that it takes from outside the environment's packages."""
    is_unreadable: bool = False
    """The verdict on an add-on is unknown because one of its own libraries cannot be read."""
    opened_by_name: tuple[str, ...] = ()
    """The libraries that it opens when it first uses a GPU, and that the loader's own search does not find."""
    folders_to_search: tuple[str, ...] = ()
    """The absolute paths of the wheels' or toolkits' folders that hold some of those."""
    chosen_by: str = ""
    """The environment variable that chose among the builds of its library. Empty if torch did."""
    lacks_own_library: bool = False
    """It fails because the build that it would open is not among those that it has for each CUDA or torch."""

    @property
    def fails_only_on_gpu(self) -> bool:
        """Whether all that it lacks are such libraries, so that it loads and works on the CPU."""
        if self.failure is None or self.failure.missing_symbols:
            return False
        return set(self.failure.missing_libraries) <= set(self.opened_by_name)


class Unexamined(NamedTuple):
    """A package whose list of files could not be read."""

    name: str
    reason: str
    """A clause with no full stop."""
    bears_on_gpu: bool = False


class VersionLimit(NamedTuple):
    """The releases of an add-on that an installed package accepts."""

    name: str
    specifier: str


class DeclaredRelease(NamedTuple):
    """An installed package that requires torch or a companion, directly or not."""

    name: str
    version: str
    requires: tuple[str, ...]
    """Those of its requirements that bear on the GPU stack, as its metadata writes them."""


class Contents(NamedTuple):
    """All that was read from the files of the packages that bear on the GPU."""

    needed_by_torch: tuple[str, ...] = ()
    """The installed packages that torch requires, directly or not."""
    unmet: tuple[UnmetRequirement, ...] = ()
    damaged: tuple[DamagedPackage, ...] = ()
    conflicts: tuple[FileConflict, ...] = ()
    torch: CompiledPackage | None = None
    """None if torch has no library in a format that is read, as on macOS."""
    torch_gpu_code: GpuCode | None = None
    """What torch was compiled for. None unless it is a CUDA build whose files show that."""
    add_ons: tuple[CompiledPackage, ...] = ()
    unexamined: tuple[Unexamined, ...] = ()
    required_by: tuple[tuple[str, str], ...] = ()
    """For each package in a conflict, pairs of its name and that of an installed package which requires it."""
    library_folders: tuple[str, ...] = ()
    """The absolute paths of the folders whose libraries torch loads, for a server to watch."""
    limits: tuple[VersionLimit, ...] = ()
    """Those on the add-ons that fail and do not link to torch."""
    dependents: tuple[DeclaredRelease, ...] = ()

    @property
    def torch_and_needs(self) -> set[str]:
        """The names of torch and of all that it requires, whether installed or missing."""
        return {"torch", *self.needed_by_torch, *(requirement.name for requirement in self.unmet)}

    @property
    def unreadable(self) -> set[str]:
        """The names of the packages that bear on the GPU, and whose files are too damaged to be judged."""
        names = {package.name for package in self.unexamined if package.bears_on_gpu}
        return names.union(add_on.name for add_on in self.add_ons if add_on.is_unreadable)

    def add_on(self, name: str) -> CompiledPackage | None:
        return next((package for package in self.add_ons if package.name == name), None)
