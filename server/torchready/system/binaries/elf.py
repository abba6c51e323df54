"""Shared libraries of Linux, read as its loader reads them: through the program headers and the dynamic segment.

Tools such as patchelf move the tables about, and section headers may be stripped, so only `section` looks at those.
Each layout below skips the fields that are not used.
"""

import re
import sys
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from struct import Struct
from typing import NamedTuple

from torchready.system.binaries.base import (
    DAMAGED,
    BadLibrary,
    BinaryFile,
    FileRange,
    ImportedSymbol,
    MappedRange,
    NotALibrary,
    SharedLibrary,
    UnsupportedProcessor,
    bounded,
    encode_name,
    file_offset,
)

_HEADER = Struct("<5xB10xH14xQQ8xH2xHH")
_PROGRAM_HEADER = Struct("<I4xQQ8xQ16x")
_SECTION_HEADER = Struct("<II16xQQ24x")
_DYNAMIC_ENTRY = Struct("<QQ")
_SYMBOL = Struct("<IBxH16x")
_RELOCATION_SIZE = 24
_HASH_HEADER = Struct("<II")
_GNU_HASH_HEADER = Struct("<IIII")
_VERSION_NEED = Struct("<4xIII")
_VERSION_NEED_ENTRY = Struct("<4xHHII")
_VERSION_DEFINITION = Struct("<4xH6xII")
_HALF, _WORD, _XWORD = 2, 4, 8
_BLOOM_BITS = 64

_ELFDATA2LSB = 1
_ET_EXEC, _ET_DYN = 2, 3
_PT_LOAD, _PT_DYNAMIC = 1, 2
_SHT_NOBITS = 8
_SHN_UNDEF = 0
_STB_LOCAL, _STB_GLOBAL = 0, 1
_VER_FLG_WEAK = 2
_VER_NDX_GLOBAL = 1
_VERSION_INDEX_MASK = 0x7FFF

_DT_NULL = 0
_DT_NEEDED = 1
_DT_PLTRELSZ = 2
_DT_HASH = 4
_DT_STRTAB = 5
_DT_SYMTAB = 6
_DT_RELA = 7
_DT_RELASZ = 8
_DT_STRSZ = 10
_DT_SONAME = 14
_DT_RPATH = 15
_DT_JMPREL = 23
_DT_RUNPATH = 29
_DT_GNU_HASH = 0x6FFFFEF5
_DT_VERSYM = 0x6FFFFFF0
_DT_RELACOUNT = 0x6FFFFFF9
_DT_VERDEF = 0x6FFFFFFC
_DT_VERNEED = 0x6FFFFFFE

_MOST_SEGMENTS = 256
_MOST_DYNAMIC_ENTRIES = 4096
_MOST_IMPORTS = 100_000
_LONGEST_CHAIN = 1024


class _Field(NamedTuple):
    typecode: str
    offset: int
    record_size: int


_SYMBOL_SECTION = _Field("H", offset=6, record_size=_SYMBOL.size)
_RELOCATION_SYMBOL = _Field("I", offset=12, record_size=_RELOCATION_SIZE)


class VersionNeed(NamedTuple):
    """A symbol version that a library must define, such as "GLIBCXX_3.4.30" in "libstdc++.so.6"."""

    library: str
    version: str
    is_weak: bool
    """The loader only warns if it is missing."""


class ElfLibrary(SharedLibrary):
    """A 64-bit, little-endian ELF file with a dynamic segment."""

    format = "elf"

    def __init__(self, file: BinaryFile, arch: str) -> None:
        super().__init__(file, arch)
        byte_order, kind, segments_at, sections_at, segment_count, section_count, names_index = file.unpack(_HEADER, 0)
        if byte_order != _ELFDATA2LSB:
            raise UnsupportedProcessor("it is built for a big-endian processor")
        if kind not in (_ET_EXEC, _ET_DYN):
            raise NotALibrary("it is not a shared library")

        # The section headers usually come last, so they show a cut that spared the segments.
        self._section_headers = FileRange(sections_at, section_count * _SECTION_HEADER.size)
        self._section_names_index = names_index
        file.require(*self._section_headers)

        self._segments, dynamic = _read_segments(file, segments_at, segment_count)
        entries = _read_dynamic_entries(file, file_offset(self._segments, dynamic.address), dynamic.size)
        self._dynamic = dict(entries)
        self._strings_at = self._table_offset(_DT_STRTAB)
        self.needed = tuple(self._string(value) for tag, value in entries if tag == _DT_NEEDED)
        self.rpath = self._folders(_DT_RPATH)
        self.runpath = self._folders(_DT_RUNPATH)
        if _DT_SONAME in self._dynamic:
            self.soname = self._string(self._dynamic[_DT_SONAME])

    def imports(self, matching: re.Pattern[bytes] | None = None) -> list[ImportedSymbol]:
        undefined = self._undefined_symbols()
        if matching and undefined:
            names = self._file.read(self._strings_at, self._dynamic.get(_DT_STRSZ, 0))
            undefined = [(index, name_at) for index, name_at in undefined if matching.match(names, name_at)]
        return [self._imported_symbol(index, name_at) for index, name_at in undefined]

    def defines(self, name: str, version: str | None = None) -> bool:
        stored_name = encode_name(name)
        for index in self._hash_table.candidates(stored_name[:-1]):
            name_at, info, section = self._file.unpack(_SYMBOL, self._symbols_at + index * _SYMBOL.size)
            if section == _SHN_UNDEF or _binding(info) == _STB_LOCAL:
                continue
            is_named = self._file.prefix(self._string_offset(name_at), len(stored_name)) == stored_name
            if is_named and self._satisfies(index, version):
                return True
        return False

    def section(self, name: str) -> FileRange | None:
        headers = list(_SECTION_HEADER.iter_unpack(self._file.read(*self._section_headers)))
        if not headers:
            return None
        if self._section_names_index >= len(headers):
            raise BadLibrary(DAMAGED)
        _, _, names_at, names_size = headers[self._section_names_index]
        names = self._file.read(names_at, names_size)
        stored_name = encode_name(name)
        for name_at, kind, offset, size in headers:
            if kind != _SHT_NOBITS and names.startswith(stored_name, name_at):
                self._file.require(offset, size)
                return FileRange(offset, size)
        return None

    def needed_versions(self) -> list[VersionNeed]:
        return list(self._version_needs.values())

    def defined_versions(self) -> set[str]:
        return set(self._version_names.values())

    # The dynamic segment

    def _table_offset(self, tag: int) -> int:
        if tag not in self._dynamic:
            raise BadLibrary(DAMAGED)
        return file_offset(self._segments, self._dynamic[tag])

    def _string_offset(self, position: int) -> int:
        if position >= self._dynamic.get(_DT_STRSZ, 0):
            raise BadLibrary(DAMAGED)
        return self._strings_at + position

    def _string(self, position: int) -> str:
        return self._file.string(self._string_offset(position))

    def _folders(self, tag: int) -> tuple[str, ...]:
        if tag not in self._dynamic:
            return ()
        return tuple(self._string(self._dynamic[tag]).split(":"))

    # Symbols

    @cached_property
    def _symbols_at(self) -> int:
        return self._table_offset(_DT_SYMTAB)

    @cached_property
    def _hash_table(self) -> "_GnuHashTable | _SysvHashTable":
        if _DT_GNU_HASH in self._dynamic:
            return _GnuHashTable(self._file, self._table_offset(_DT_GNU_HASH))
        return _SysvHashTable(self._file, self._table_offset(_DT_HASH))

    def _undefined_symbols(self) -> list[tuple[int, int]]:
        """Return the index of each strong undefined symbol, and its name's position among the strings."""
        # The loader looks up only what a relocation refers to, whatever else the symbol table lists.
        relocated = self._relocated_symbols()
        if not relocated:
            return []
        table = self._file.read(self._symbols_at, (max(relocated) + 1) * _SYMBOL.size)
        sections = _column(table, _SYMBOL_SECTION)
        indexes = {index for index, section in enumerate(sections) if section == _SHN_UNDEF}.intersection(relocated)
        bounded(len(indexes), _MOST_IMPORTS, "imports")

        undefined = []
        for index in sorted(indexes):
            name_at, info, _ = _SYMBOL.unpack_from(table, index * _SYMBOL.size)
            if _binding(info) == _STB_GLOBAL:
                undefined.append((index, name_at))
        return undefined

    def _relocated_symbols(self) -> Sequence[int]:
        # Relative relocations come first, are most of the table, and name no symbol.
        relative_size = self._dynamic.get(_DT_RELACOUNT, 0) * _RELOCATION_SIZE
        records = b""
        for table_tag, size_tag, skipped in ((_DT_RELA, _DT_RELASZ, relative_size), (_DT_JMPREL, _DT_PLTRELSZ, 0)):
            size = self._dynamic.get(size_tag, 0)
            if size % _RELOCATION_SIZE:
                raise BadLibrary(DAMAGED)
            if size > skipped:
                records += self._file.read(self._table_offset(table_tag) + skipped, size - skipped)
        return _column(records, _RELOCATION_SYMBOL)

    def _imported_symbol(self, index: int, name_at: int) -> ImportedSymbol:
        name = self._string(name_at)
        need = self._version_needs.get(self._version_index(index))
        if need is None:
            return ImportedSymbol(name)
        return ImportedSymbol(name, need.library, need.version)

    # Symbol versions

    @cached_property
    def _versions_at(self) -> int:
        return self._table_offset(_DT_VERSYM)

    def _version_index(self, symbol_index: int) -> int:
        if _DT_VERSYM not in self._dynamic:
            return _VER_NDX_GLOBAL
        return self._file.number(self._versions_at + symbol_index * _HALF, _HALF) & _VERSION_INDEX_MASK

    def _satisfies(self, symbol_index: int, version: str | None) -> bool:
        """Tell whether a definition will do for a wanted version, as one with no version of its own always does."""
        if version is None:
            return True
        version_index = self._version_index(symbol_index)
        return version_index <= _VER_NDX_GLOBAL or self._version_names.get(version_index) == version

    @cached_property
    def _version_needs(self) -> dict[int, VersionNeed]:
        if _DT_VERNEED not in self._dynamic:
            return {}
        needs: dict[int, VersionNeed] = {}
        for need_at, (library_at, to_entries) in self._linked_list(_VERSION_NEED, self._table_offset(_DT_VERNEED)):
            library = self._string(library_at)
            for _, (flags, index, version_at) in self._linked_list(_VERSION_NEED_ENTRY, need_at + to_entries):
                version_index = index & _VERSION_INDEX_MASK
                # This also bounds the work, where many needs share one list of entries.
                if version_index in needs:
                    raise BadLibrary(DAMAGED)
                needs[version_index] = VersionNeed(library, self._string(version_at), bool(flags & _VER_FLG_WEAK))
        return needs

    @cached_property
    def _version_names(self) -> dict[int, str]:
        if _DT_VERDEF not in self._dynamic:
            return {}
        names = {}
        for offset, (index, to_name) in self._linked_list(_VERSION_DEFINITION, self._table_offset(_DT_VERDEF)):
            names[index & _VERSION_INDEX_MASK] = self._string(self._file.number(offset + to_name, _WORD))
        return names

    def _linked_list(self, layout: Struct, offset: int) -> Iterator[tuple[int, list[int]]]:
        """Yield the offset and the fields of each record, whose last field is the distance to the next."""
        for _ in range(_LONGEST_CHAIN):
            *fields, to_next = self._file.unpack(layout, offset)
            yield offset, fields
            if not to_next:
                return
            offset += to_next
        raise BadLibrary(DAMAGED)


class _GnuHashTable:
    """The table in `.gnu.hash`: a Bloom filter, buckets, and the hashes of the symbols in each bucket."""

    def __init__(self, file: BinaryFile, offset: int) -> None:
        self._file = file
        self._bucket_count, self._first_symbol, self._bloom_size, self._shift = file.unpack(_GNU_HASH_HEADER, offset)
        if not self._bucket_count or not self._bloom_size:
            raise BadLibrary(DAMAGED)
        self._bloom_at = offset + _GNU_HASH_HEADER.size
        self._buckets_at = self._bloom_at + self._bloom_size * _XWORD
        self._hashes_at = self._buckets_at + self._bucket_count * _WORD

    def candidates(self, name: bytes) -> Iterator[int]:
        """Yield the index of each symbol that may have this name."""
        name_hash = _gnu_hash(name)
        if not self._may_hold(name_hash):
            return
        first = self._file.number(self._buckets_at + name_hash % self._bucket_count * _WORD, _WORD)
        if not first:
            return
        for index in range(first, first + _LONGEST_CHAIN):
            entry = self._file.number(self._hashes_at + (index - self._first_symbol) * _WORD, _WORD)
            # The lowest bit is not part of the hash: it marks a bucket's last symbol.
            if entry | 1 == name_hash | 1:
                yield index
            if entry & 1:
                return
        raise BadLibrary(DAMAGED)

    def _may_hold(self, name_hash: int) -> bool:
        word_index, first_bit = divmod(name_hash, _BLOOM_BITS)
        second_bit = (name_hash >> self._shift) % _BLOOM_BITS
        word = self._file.number(self._bloom_at + word_index % self._bloom_size * _XWORD, _XWORD)
        return bool((word >> first_bit) & (word >> second_bit) & 1)


class _SysvHashTable:
    """The table in `.hash`: buckets, and for each symbol the next one in its bucket."""

    def __init__(self, file: BinaryFile, offset: int) -> None:
        self._file = file
        self._bucket_count, self._symbol_count = file.unpack(_HASH_HEADER, offset)
        if not self._bucket_count:
            raise BadLibrary(DAMAGED)
        self._buckets_at = offset + _HASH_HEADER.size
        self._chains_at = self._buckets_at + self._bucket_count * _WORD

    def candidates(self, name: bytes) -> Iterator[int]:
        """Yield the index of each symbol that may have this name."""
        index = self._file.number(self._buckets_at + _sysv_hash(name) % self._bucket_count * _WORD, _WORD)
        for _ in range(_LONGEST_CHAIN):
            if not index:
                return
            if index >= self._symbol_count:
                break
            yield index
            index = self._file.number(self._chains_at + index * _WORD, _WORD)
        raise BadLibrary(DAMAGED)


def _read_segments(file: BinaryFile, offset: int, count: int) -> tuple[list[MappedRange], MappedRange]:
    """Return the loaded segments and the dynamic one. The last comes first, since it is mapped over the others."""
    loaded: list[MappedRange] = []
    dynamic = None
    for kind, start, address, size in file.table(_PROGRAM_HEADER, offset, bounded(count, _MOST_SEGMENTS, "segments")):
        if kind == _PT_LOAD and size:
            file.require(start, size)
            loaded.insert(0, MappedRange(address, start, size))
        elif kind == _PT_DYNAMIC and size:
            dynamic = MappedRange(address, start, size)
    if dynamic is None:
        raise NotALibrary("it is not a shared library")
    return loaded, dynamic


def _read_dynamic_entries(file: BinaryFile, offset: int, size: int) -> list[tuple[int, int]]:
    entries: list[tuple[int, int]] = []
    for tag, value in file.table(_DYNAMIC_ENTRY, offset, min(size // _DYNAMIC_ENTRY.size, _MOST_DYNAMIC_ENTRIES)):
        if tag == _DT_NULL:
            return entries
        entries.append((tag, value))
    raise BadLibrary(DAMAGED)


def _column(table: bytes, field: _Field) -> Sequence[int]:
    """Return one field of every record in a table, with no loop in Python: torch's tables have 100,000 records."""
    items = array(field.typecode, table)
    if sys.byteorder == "big":
        items.byteswap()
    return items[field.offset // items.itemsize :: field.record_size // items.itemsize]


def _binding(symbol_info: int) -> int:
    return symbol_info >> 4


@lru_cache(maxsize=8192)
def _gnu_hash(name: bytes) -> int:
    """Compute the hash that the format prescribes. It is kept, since a name is looked for in many libraries."""
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _sysv_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ ((value >> 24) & 0xF0)) & 0x0FFFFFFF
    return value
