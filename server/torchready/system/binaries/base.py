"""What the readers of ELF and PE have in common: their interface, their errors, and checked access to a file.

A file is read and never mapped, because touching a mapped file that an installer has just truncated kills the process.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from io import FileIO
from struct import Struct
from typing import Any, Literal, NamedTuple

CUT_OFF = "it is cut off"
DAMAGED = "it is damaged"

_PAGE_SIZE = 4096
_MOST_PAGES_KEPT = 4096
_LARGEST_READ = 64 << 20
_MOST_TEXT = 16 << 20
"""The bytes of all the names that are read from one file. Many entries can point at one long name."""


class BadLibrary(Exception):
    """A file that cannot be read as a library. Its text is a clause with no full stop, such as "it is cut off"."""


class NotALibrary(BadLibrary):
    """A file in another format, such as a linker script or a library for macOS."""


class UnsupportedProcessor(BadLibrary):
    """A library for neither x86-64 nor 64-bit ARM. A loader that is searching passes over such a file."""


class ImportedSymbol(NamedTuple):
    """A symbol that another library must define."""

    name: str
    """As the file spells it. A PE import by ordinal is spelled like "#12"."""
    library: str | None = None
    """The DLL that it is taken from. In ELF, the library that its version is needed from, if it has a version."""
    version: str | None = None
    """Its version in ELF, such as "GLIBC_2.28" or "libcudart.so.12"."""


class FileRange(NamedTuple):
    """A run of a file's bytes."""

    offset: int
    size: int


class MappedRange(NamedTuple):
    """A run of a file's bytes, and the address at which the loader puts it."""

    address: int
    offset: int
    size: int


class BinaryFile:
    """An open file in which every read is checked against the size, and gives all its bytes or raises BadLibrary."""

    def __init__(self, file: FileIO, size: int) -> None:
        self.size = size
        self._file = file
        self._pages: dict[int, bytes] = {}
        self._text_left = _MOST_TEXT

    def require(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0:
            raise BadLibrary(DAMAGED)
        if offset + size > self.size:
            raise BadLibrary(CUT_OFF)

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset, size)
        number, start = divmod(offset, _PAGE_SIZE)
        if start + size <= _PAGE_SIZE:
            return self._page(number)[start : start + size]
        if size > _LARGEST_READ:
            raise BadLibrary("one of its tables is too large to read")
        return self._read_from_disk(offset, size)

    def unpack(self, layout: Struct, offset: int) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size))

    def number(self, offset: int, size: int) -> int:
        return int.from_bytes(self.read(offset, size), "little")

    def table(self, layout: Struct, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        return layout.iter_unpack(self.read(offset, count * layout.size))

    def string(self, offset: int) -> str:
        """Return the text from an offset to the next zero byte."""
        parts = []
        while True:
            self.require(offset, 1)
            number, start = divmod(offset, _PAGE_SIZE)
            page = self._page(number)
            end = page.find(0, start)
            part = page[start:] if end < 0 else page[start:end]
            self._text_left -= len(part)
            if self._text_left < 0:
                raise BadLibrary("its names are too long to read")
            parts.append(part)
            if end >= 0:
                return b"".join(parts).decode(errors="surrogateescape")
            offset += len(part)

    def prefix(self, offset: int, size: int) -> bytes:
        """Return `size` bytes, or as many as there are before the end of the file."""
        return self.read(offset, min(size, self.size - offset))

    def _page(self, number: int) -> bytes:
        if number not in self._pages:
            if len(self._pages) >= _MOST_PAGES_KEPT:
                self._pages.clear()
            offset = number * _PAGE_SIZE
            self._pages[number] = self._read_from_disk(offset, min(_PAGE_SIZE, self.size - offset))
        return self._pages[number]

    def _read_from_disk(self, offset: int, size: int) -> bytes:
        try:
            self._file.seek(offset)
            data = self._file.read(size)
        except OSError as error:
            raise BadLibrary(f"it cannot be read ({error.strerror})") from error
        if len(data) != size:
            raise BadLibrary(CUT_OFF)
        return data


class SharedLibrary(ABC):
    """A shared library, or a program. Its attributes are plain values; its methods read the file, while it is open."""

    format: Literal["elf", "pe"]
    soname: str | None = None
    """The name under which an ELF library counts as loaded. Windows goes by the file's name, so a DLL has none."""
    needed: tuple[str, ...] = ()
    """The libraries that the loader must find before it loads this one."""
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] = ()
    """Folders as written, with `$ORIGIN` in them. The loader ignores `rpath` where there is a `runpath`."""

    def __init__(self, file: BinaryFile, arch: str) -> None:
        self.arch = arch
        """The processor: "x86_64", or else "aarch64" in ELF and "arm64" in PE."""
        self.size = file.size
        self._file = file

    @abstractmethod
    def imports(self, matching: re.Pattern[bytes] | None = None) -> list[ImportedSymbol]:
        """List the symbols without which loading fails. That leaves out weak and delay-loaded ones.

        `matching` saves decoding the names that do not start with it. It is matched inside a table of names, each
        ended by a zero byte, so `^`, `$` and `.*` do not belong in it.
        """

    @abstractmethod
    def defines(self, name: str, version: str | None = None) -> bool:
        """Tell whether this library exports a symbol. With no version given, any will do."""

    @abstractmethod
    def section(self, name: str) -> FileRange | None:
        """Find a section by its full name, such as ".nv_fatbin"."""

    def read(self, offset: int, size: int) -> bytes:
        return self._file.read(offset, size)


def file_offset(ranges: Sequence[MappedRange], address: int) -> int:
    """Return where in the file the byte is that is loaded at an address."""
    for mapped in ranges:
        if 0 <= address - mapped.address < mapped.size:
            return mapped.offset + address - mapped.address
    raise BadLibrary(DAMAGED)


def bounded(count: int, limit: int, things: str) -> int:
    """Return a count that a file states, unless it is above the limit."""
    if count > limit:
        raise BadLibrary(f"it has more than {limit:,} {things}")
    return count


def encode_name(name: str) -> bytes:
    """Return a name as a file stores it, with the zero byte that ends it."""
    return name.encode(errors="surrogateescape") + b"\0"
