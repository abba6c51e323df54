"""Lists the GPU architectures in a library's fatbins, without unpacking any code.

nvcc writes one fatbin for each source file, with one entry for each architecture that it compiled the file for. The
linker puts the fatbins end to end in one section. NVIDIA does not document their layout, so whatever departs from the
known one is refused.
"""

from collections.abc import Iterator
from struct import Struct

from torchready.system.binaries.base import BadLibrary, FileRange, SharedLibrary, bounded

_SECTION = ".nv_fatbin"
_MAGIC = 0xBA55ED50
_FATBIN_HEADER = Struct("<I2xHQ")
"""The magic number, the size of this header, and that of the entries."""
_ENTRY_HEADER = Struct("<H2xIQ12xI8xQ")
"""The kind, the size of this header, that of the code, the architecture and the flags."""

_PREFIX_OF_KIND = {1: "compute", 2: "sm"}
_ARCHITECTURE_SPECIFIC = 1 << 20
_FAMILY_SPECIFIC = 1 << 21
_ARCHITECTURES = range(10, 1000)
_LONGEST_PADDING = 4096
_MOST_ENTRIES = 50_000
_DAMAGED = "its GPU code is damaged"


def has_fatbins(library: SharedLibrary) -> bool:
    """Tell whether nvcc compiled part of a library. The loader needs no sections, so damage to them is no fault."""
    try:
        return library.section(_SECTION) is not None
    except BadLibrary:
        return False


def read_fatbins(library: SharedLibrary) -> Iterator[frozenset[str]]:
    """Yield the architectures in each fatbin, spelled like "sm_90a" and "compute_90". Raise BadLibrary at damage."""
    section = library.section(_SECTION)
    if section is None:
        return
    entry_count = 0
    for fatbin in _fatbins(library, section):
        architectures = set()
        for architecture in _entries(library, fatbin):
            entry_count = bounded(entry_count + 1, _MOST_ENTRIES, "pieces of GPU code")
            architectures.add(architecture)
        if architectures:
            yield frozenset(architectures)


def _fatbins(library: SharedLibrary, section: FileRange) -> Iterator[FileRange]:
    """Yield where the entries of each fatbin are."""
    end = section.offset + section.size
    position = _skip_padding(library, section.offset, end)
    fatbin_count = 0
    while position < end:
        fatbin_count = bounded(fatbin_count + 1, _MOST_ENTRIES, "pieces of GPU code")
        magic, header_size, size = _FATBIN_HEADER.unpack(library.read(position, _FATBIN_HEADER.size))
        start = position + header_size
        if magic != _MAGIC or header_size < _FATBIN_HEADER.size or start + size > end:
            raise BadLibrary(_DAMAGED)
        yield FileRange(start, size)
        position = _skip_padding(library, start + size, end)


def _skip_padding(library: SharedLibrary, position: int, end: int) -> int:
    """Return the position after the zero bytes with which a linker aligns a fatbin or fills the section."""
    if position == end or library.read(position, 1) != b"\0":
        return position
    following = library.read(position, min(_LONGEST_PADDING, end - position))
    return position + len(following) - len(following.lstrip(b"\0"))


def _entries(library: SharedLibrary, fatbin: FileRange) -> Iterator[str]:
    position, end = fatbin.offset, fatbin.offset + fatbin.size
    while position < end:
        kind, header_size, size, number, flags = _ENTRY_HEADER.unpack(library.read(position, _ENTRY_HEADER.size))
        position += header_size + size
        if header_size < _ENTRY_HEADER.size or position > end or number not in _ARCHITECTURES:
            raise BadLibrary(_DAMAGED)
        if kind not in _PREFIX_OF_KIND:
            # Such as the intermediate code that a program links for the GPU at hand while it runs.
            raise BadLibrary("it has GPU code of an unknown kind")
        yield f"{_PREFIX_OF_KIND[kind]}_{number}{_suffix(flags)}"


def _suffix(flags: int) -> str:
    if flags & _ARCHITECTURE_SPECIFIC:
        return "a"
    return "f" if flags & _FAMILY_SPECIFIC else ""
