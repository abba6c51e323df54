"""DLLs and Python extensions of Windows, read through their tables of imports and exports.

Each layout below skips the fields that are not used.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from torchready.system.binaries.base import (
    DAMAGED,
    BadLibrary,
    BinaryFile,
    FileRange,
    ImportedSymbol,
    MappedRange,
    SharedLibrary,
    bounded,
    encode_name,
    file_offset,
)

_FILE_HEADER = Struct("<2xH12xH2x")
_OPTIONAL_HEADER = Struct("<H106xI")
_DIRECTORY = Struct("<I4x")
_SECTION_NAME_SIZE = 8
_SECTION_HEADER = Struct(f"<{_SECTION_NAME_SIZE}sIIII16x")
_IMPORT_DESCRIPTOR = Struct("<I8xII")
_EXPORT_DIRECTORY = Struct("<16xIIIIII")
_WORD, _DWORD, _QWORD = 2, 4, 8

_PE32_PLUS = 0x20B
_EXPORTS, _IMPORTS = 0, 1
_MOST_DIRECTORIES = 16
_BY_ORDINAL = 1 << 63
_ORDINAL_MASK = 0xFFFF
_ORDINAL = re.compile("#([0-9]{1,5})")

_MOST_SECTIONS = 256
_MOST_LIBRARIES = 4096
_MOST_IMPORTS = 100_000
_MOST_EXPORTS = 1_000_000


class _ImportTable(NamedTuple):
    library: str
    address: int


class _ExportTables(NamedTuple):
    first_ordinal: int
    function_count: int
    name_count: int
    functions_address: int
    names_address: int
    name_ordinals_address: int


class PeLibrary(SharedLibrary):
    """A 64-bit PE file. The names of its DLLs are as it spells them, and Windows ignores their case."""

    format = "pe"

    def __init__(self, file: BinaryFile, arch: str, header_at: int) -> None:
        super().__init__(file, arch)
        section_count, optional_header_size = file.unpack(_FILE_HEADER, header_at)
        optional_header_at = header_at + _FILE_HEADER.size
        self._directories = _read_directories(file, optional_header_at)
        sections = _read_sections(file, optional_header_at + optional_header_size, section_count)
        self._sections = dict(sections)
        self._ranges = [mapped for _, mapped in sections]
        self._import_tables = self._read_import_tables()
        self.needed = tuple(dict.fromkeys(table.library for table in self._import_tables))

    def imports(self, matching: re.Pattern[bytes] | None = None) -> list[ImportedSymbol]:
        symbols = self._imported_symbols()
        if matching is None:
            return symbols
        return [symbol for symbol in symbols if matching.match(encode_name(symbol.name))]

    def defines(self, name: str, version: str | None = None) -> bool:
        """Tell whether this DLL exports a name, or an ordinal such as "#12". A forwarded export counts."""
        return self._export_address(name) is not None

    def section(self, name: str) -> FileRange | None:
        mapped = self._sections.get(name.encode()[:_SECTION_NAME_SIZE])
        if mapped is None:
            return None
        return FileRange(mapped.offset, mapped.size)

    def _offset(self, address: int) -> int:
        return file_offset(self._ranges, address)

    def _string(self, address: int) -> str:
        return self._file.string(self._offset(address))

    def _item(self, table_address: int, index: int, size: int) -> int:
        return self._file.number(self._offset(table_address + index * size), size)

    # Imports

    def _import_descriptors(self) -> Iterator[tuple[int, ...]]:
        """Yield the records of the directory of imports, up to the empty one that ends it."""
        if _IMPORTS not in self._directories:
            return
        start = self._offset(self._directories[_IMPORTS])
        for index in range(_MOST_LIBRARIES):
            fields = self._file.unpack(_IMPORT_DESCRIPTOR, start + index * _IMPORT_DESCRIPTOR.size)
            if not any(fields):
                return
            yield fields
        raise BadLibrary(DAMAGED)

    def _read_import_tables(self) -> list[_ImportTable]:
        tables = []
        for lookup_table, name, address_table in self._import_descriptors():
            # Some linkers write no lookup table. On disk, the address table holds the same.
            table = _ImportTable(self._string(name), lookup_table if lookup_table else address_table)
            # The loader does not look for a DLL from which nothing is taken.
            if self._item(table.address, 0, _QWORD):
                tables.append(table)
        return tables

    def _imported_symbols(self) -> list[ImportedSymbol]:
        symbols = []
        for table in self._import_tables:
            offset = self._offset(table.address)
            while entry := self._file.number(offset, _QWORD):
                symbols.append(ImportedSymbol(self._imported_name(entry), table.library))
                bounded(len(symbols), _MOST_IMPORTS, "imports")
                offset += _QWORD
        return symbols

    def _imported_name(self, entry: int) -> str:
        if entry & _BY_ORDINAL:
            return f"#{entry & _ORDINAL_MASK}"
        # The name follows a hint of its place among the exports.
        return self._string(entry + _WORD)

    # Exports

    @cached_property
    def _exports(self) -> _ExportTables:
        offset = self._offset(self._directories[_EXPORTS])
        tables = _ExportTables(*self._file.unpack(_EXPORT_DIRECTORY, offset))
        bounded(tables.name_count, _MOST_EXPORTS, "exports")
        return tables

    def _export_address(self, name: str) -> int | None:
        if _EXPORTS not in self._directories:
            return None
        index = self._function_index(name)
        if index is None or not 0 <= index < self._exports.function_count:
            return None
        address = self._item(self._exports.functions_address, index, _DWORD)
        # An ordinal that is not in use has no address.
        return address if address else None

    def _function_index(self, name: str) -> int | None:
        ordinal = _ORDINAL.fullmatch(name)
        if ordinal:
            return int(ordinal[1]) - self._exports.first_ordinal

        stored_name = encode_name(name)

        def start_of_name(position: int) -> bytes:
            address = self._item(self._exports.names_address, position, _DWORD)
            return self._file.prefix(self._offset(address), len(stored_name))

        position = bisect_left(range(self._exports.name_count), stored_name, key=start_of_name)
        if position == self._exports.name_count or start_of_name(position) != stored_name:
            return None
        return self._item(self._exports.name_ordinals_address, position, _WORD)


def _read_directories(file: BinaryFile, optional_header_at: int) -> dict[int, int]:
    """Return the address of each directory that the file has, by its number."""
    magic, count = file.unpack(_OPTIONAL_HEADER, optional_header_at)
    if magic != _PE32_PLUS:
        raise BadLibrary(DAMAGED)
    rows = file.table(_DIRECTORY, optional_header_at + _OPTIONAL_HEADER.size, min(count, _MOST_DIRECTORIES))
    return {number: address for number, (address,) in enumerate(rows) if address}


def _read_sections(file: BinaryFile, offset: int, count: int) -> list[tuple[bytes, MappedRange]]:
    """Return the name and the place of each section that has bytes in the file."""
    sections = []
    headers = file.table(_SECTION_HEADER, offset, bounded(count, _MOST_SECTIONS, "sections"))
    for name, loaded_size, address, padded_size, start in headers:
        if not padded_size:
            continue
        file.require(start, padded_size)
        size = min(loaded_size, padded_size) if loaded_size else padded_size
        sections.append((name.rstrip(b"\0"), MappedRange(address, start, size)))
    return sections
