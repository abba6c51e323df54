"""The libraries of one environment, as far as linking them goes: what each needs, imports and defines."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchready.matrix.values import matches
from torchready.model.numbers import Numbers, numbers
from torchready.system.binaries.base import BadLibrary, SharedLibrary, UnsupportedProcessor
from torchready.system.binaries.elf import ElfLibrary, VersionNeed
from torchready.system.binaries.fatbin import has_fatbins
from torchready.system.binaries.library import open_library
from torchready.system.contents.names import GPU_SYMBOL, TORCH_SYMBOL, is_symbol_of, library_kind
from torchready.system.contents.stamps import StampedFiles

CXX_RUNTIME = "libstdc++.so.6"

_GLIBC_VERSION = re.compile(r"GLIBC_([0-9]{1,3}\.[0-9]{1,3})")
_CONSTANTS_SECTION = {"elf": ".rodata", "pe": ".rdata"}
_CUDA_FILE_NAME = re.compile(rb"cu\w{1,40}\.(dll|so[.0-9]{0,10})(?=\0)")
"""Without the "lib" that Linux puts before it."""


class UnreadableLibrary(Exception):
    """A library that is missing or damaged."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{posixpath.basename(path)} cannot be read ({reason})")


class Import(NamedTuple):
    """A symbol that a library takes from torch or from a GPU library."""

    symbol: str
    library: str | None
    """The needed library that is to define it. None for a symbol of torch in ELF, which any library may define."""

    @property
    def is_from_torch(self) -> bool:
        return self.library is None or library_kind(self.library) == "torch"


class LinkedLibrary(NamedTuple):
    """What a library asks of the loader. The file is closed."""

    path: str
    size: int
    format: str
    arch: str
    soname: str | None
    needed: tuple[str, ...]
    rpath: tuple[str, ...]
    runpath: tuple[str, ...]
    imports: tuple[Import, ...]
    glibc: Numbers
    """The oldest glibc that it runs on. Empty if it names none."""
    cxx_versions: tuple[str, ...]
    """Those that libstdc++ must define, such as "GLIBCXX_3.4.32"."""
    has_gpu_code: bool
    opens: tuple[str, ...] = ()
    """The libraries that it opens by name when it first uses a GPU. They are known for a few packages only."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def keys(self) -> frozenset[str]:
        """The names by which another library may ask for it, in lower case on Windows."""
        if self.format == "pe":
            return frozenset([self.name.lower()])
        return frozenset([self.name, self.soname or self.name])

    @property
    def needed_keys(self) -> tuple[str, ...]:
        if self.format == "pe":
            return tuple(name.lower() for name in self.needed)
        return self.needed


class LibraryReader:
    """Reads each library once. Its methods raise UnreadableLibrary."""

    def __init__(self, files: StampedFiles) -> None:
        self._files = files
        self._libraries: dict[str, LinkedLibrary | None] = {}
        self._errors: dict[str, str] = {}

    def read(self, path: str, may_open: str = "") -> LinkedLibrary | None:
        """Return None for a library of a processor that torch does not run on.

        `may_open` has patterns for the names that its package is known to open while it runs.
        """
        if path in self._errors:
            raise UnreadableLibrary(path, self._errors[path])
        if path not in self._libraries or may_open:
            self._files.size(path)
            try:
                with open_library(path) as library:
                    self._libraries[path] = _linked_library(path, library, may_open)
            except UnsupportedProcessor:
                self._libraries[path] = None
            except BadLibrary as error:
                self._errors[path] = str(error)
                raise UnreadableLibrary(path, str(error)) from error
        return self._libraries[path]

    def undefined(self, symbols: Sequence[str], libraries: Iterable[LinkedLibrary]) -> list[str]:
        """Return the symbols that none of the libraries defines."""
        remaining = list(dict.fromkeys(symbols))
        searched = set()
        for path in (library.path for library in libraries):
            if path in searched:
                continue
            searched.add(path)
            try:
                with open_library(path) as library:
                    remaining = [symbol for symbol in remaining if not library.defines(symbol)]
            except BadLibrary as error:
                raise UnreadableLibrary(path, str(error)) from error
            if not remaining:
                break
        return remaining


def _linked_library(path: str, library: SharedLibrary, may_open: str) -> LinkedLibrary:
    needs = library.needed_versions() if isinstance(library, ElfLibrary) else []
    needs = [need for need in needs if not need.is_weak]
    return LinkedLibrary(
        path=path,
        size=library.size,
        format=library.format,
        arch=library.arch,
        soname=library.soname,
        needed=library.needed,
        # The loader ignores an RPATH beside a RUNPATH.
        rpath=() if library.runpath else library.rpath,
        runpath=library.runpath,
        imports=tuple(_imports(posixpath.basename(path), library)),
        glibc=_oldest_glibc(needs),
        cxx_versions=tuple(need.version for need in needs if need.library == CXX_RUNTIME),
        has_gpu_code=has_fatbins(library),
        opens=_opened_by_name(path, library, may_open) if may_open else (),
    )


def _oldest_glibc(needs: Iterable[VersionNeed]) -> Numbers:
    versions = filter(None, (_GLIBC_VERSION.fullmatch(need.version) for need in needs))
    return max((numbers(version[1]) for version in versions), default=())


def _opened_by_name(path: str, library: SharedLibrary, patterns: str) -> tuple[str, ...]:
    """Find the names among a library's constants, which tell the CUDA of any release: "libcublas.so.12"."""
    section = library.section(_CONSTANTS_SECTION[library.format])
    if section is None:
        return ()
    names = []
    for match in _CUDA_FILE_NAME.finditer(library.read(*section)):
        name = match[0].decode() if match[1] == b"dll" else f"lib{match[0].decode()}"
        # cuDNN 9 adds its own major version to the names of its parts.
        if name.endswith(".so") and (major := re.search(r"\.so(\.[0-9]+)", posixpath.basename(path))):
            name += major[1]
        if matches(name, patterns):
            names.append(name)
    return tuple(dict.fromkeys(names))


def _imports(name: str, library: SharedLibrary) -> list[Import]:
    # Torch's libraries come in one wheel, so the thousands of symbols that they take from each other are left out.
    kinds = ("gpu",) if library_kind(name) in ("torch", "gpu") else ("torch", "gpu")
    sources = [needed for needed in library.needed if library_kind(needed) in kinds]
    if library.format == "pe":
        symbols = library.imports() if sources else []
        return [Import(symbol.name, symbol.library) for symbol in symbols if symbol.library in sources]

    imports = _elf_gpu_imports(library)
    # An add-on need not name a library of torch to take a symbol from one.
    if "torch" in kinds:
        imports += [Import(symbol.name, None) for symbol in library.imports(TORCH_SYMBOL)]
    return imports


def _elf_gpu_imports(library: SharedLibrary) -> list[Import]:
    """Sort out the imports by their names, since ELF says where a symbol is from only if it has a version."""
    gpu_libraries = [name for name in library.needed if library_kind(name) == "gpu"]
    if not gpu_libraries:
        return []
    imports = []
    for symbol in library.imports(GPU_SYMBOL):
        if symbol.library in gpu_libraries:
            imports.append(Import(symbol.name, symbol.library))
        elif symbol.library is None:
            imports += [Import(symbol.name, name) for name in gpu_libraries if is_symbol_of(symbol.name, name)]
    return imports
