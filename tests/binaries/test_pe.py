"""The reader of PE files, on what mingw's linker writes, against objdump."""

import re
import struct
import subprocess

import pytest

from tests.support.environments import executable_header, write
from tests.support.libraries import dll
from tests.support.tools import program
from torchready.system.binaries.base import ImportedSymbol, UnsupportedProcessor
from torchready.system.binaries.library import open_library

EXPORTS = ["?nms@ops@vision@@YAXXZ", "PyInit__C", "a", "ab"]
IMPORTS = {"c10.dll": ["?warn@c10@@YAXXZ", "#7"], "torch_cpu.dll": ["aoti_torch_empty"]}
FORWARDS = {"by_name": "other.function", "with_extension": "other.pyd.function"}
EXPORT_DIRECTORY, IMPORT_DIRECTORY, DELAY_DIRECTORY = 0, 1, 13


def add_on():
    return dll(exports=EXPORTS, imports=IMPORTS, forwards=FORWARDS, sections={".nv_fatbin": b"8 bytes."})


@pytest.fixture
def opened(tmp_path):
    return lambda content: open_library(str(write(tmp_path / "library.dll", content)))


def test_a_compiled_library_is_read_as_objdump_reads_it(tmp_path):
    path = write(tmp_path / "library.dll", add_on())
    command = [program("x86_64-w64-mingw32-objdump"), "--private-headers", path]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    name_table = listing.partition("[Ordinal/Name Pointer] Table")[2].partition("\n\n")[0]
    exported = re.findall(r"\[ *\d+\].* (\S+)$", name_table, re.MULTILINE)
    assert sorted(exported) == sorted([*EXPORTS, *FORWARDS])
    with open_library(str(path)) as library:
        assert list(library.needed) == re.findall(r"DLL Name: (.*)", listing)
        assert all(library.defines(name) for name in exported)


def test_imports_by_name_and_by_ordinal(opened):
    with opened(add_on()) as library:
        assert (library.format, library.arch, library.soname) == ("pe", "x86_64", None)
        expected = {ImportedSymbol(name, source) for source, names in IMPORTS.items() for name in names}
        assert set(library.imports()) == expected
        assert library.imports(re.compile(b"aoti|warn")) == [ImportedSymbol("aoti_torch_empty", "torch_cpu.dll")]


@pytest.mark.parametrize("name", ["", "!", "A", "aa", "abc", "PyInit_", "~", "aoti_torch_empty", "#0", "#7", "#x"])
def test_what_is_not_exported(opened, name):
    with opened(add_on()) as library:
        assert not library.defines(name)


def test_exports_by_ordinal(opened):
    with opened(add_on()) as library:
        assert all(library.defines(f"#{ordinal}") for ordinal in range(1, len(EXPORTS) + len(FORWARDS) + 1))


def test_a_section_is_found_by_its_full_name(opened):
    with opened(add_on()) as library:
        assert library.read(*library.section(".nv_fatbin")).rstrip(b"\0") == b"8 bytes."
        assert library.section(".nv") is None


def test_a_library_with_no_tables(opened):
    with opened(dll()) as library:
        assert (library.needed, library.imports(), library.defines("a")) == ((), [], False)


def test_a_32_bit_library_is_refused(opened):
    with pytest.raises(UnsupportedProcessor), opened(executable_header("windows", "x86")):
        pass


SECTION_ADDRESS = 0x1000


def synthetic_dll(directory, data):
    """Return a DLL with one section that starts with a directory, for what mingw's linker is slow at or cannot do."""
    directories = [(0, 0)] * 16
    directories[directory] = (SECTION_ADDRESS, 40)
    optional_header = struct.pack("<H106xI", 0x20B, 16) + b"".join(struct.pack("<II", *row) for row in directories)
    headers = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xH2x", 0x40, b"PE", 0x8664, 1, len(optional_header))
    headers += optional_header + struct.pack("<8sIIII16x", b".rdata", len(data), SECTION_ADDRESS, len(data), 0x200)
    return headers.ljust(0x200, b"\0") + data


def test_delay_loaded_imports_are_not_needed_for_loading(opened):
    name_at, table_at, symbol_at = (SECTION_ADDRESS + offset for offset in (64, 80, 96))
    descriptors = struct.pack("<II8xI44x", 1, name_at, table_at)
    data = descriptors + b"nvcuda.dll".ljust(16, b"\0") + struct.pack("<QQ", symbol_at, 0) + b"\0\0cuInit\0"
    with opened(synthetic_dll(DELAY_DIRECTORY, data)) as library:
        assert (library.needed, library.imports()) == ((), [])


@pytest.mark.parametrize(("first_entry", "needed"), [(1 << 63 | 5, ("c10.dll",)), (0, ())])
def test_imports_with_no_lookup_table(opened, first_entry, needed):
    descriptors = struct.pack("<12xII20x", SECTION_ADDRESS + 40, SECTION_ADDRESS + 48)
    data = descriptors + b"c10.dll\0" + struct.pack("<QQ", first_entry, 0)
    with opened(synthetic_dll(IMPORT_DIRECTORY, data)) as library:
        assert library.needed == needed
        assert library.imports() == [ImportedSymbol("#5", name) for name in needed]


def test_as_many_exports_as_torch_has(opened):
    count = 59_866
    names = [f"f{number:06}" for number in range(count)]
    functions_at = SECTION_ADDRESS + 40
    names_at, ordinals_at, text_at = functions_at + 4 * count, functions_at + 8 * count, functions_at + 10 * count
    data = struct.pack("<16x6I", 1, count, count, functions_at, names_at, ordinals_at)
    data += struct.pack(f"<{count}I", *[0x900000] * count)
    data += struct.pack(f"<{count}I", *range(text_at, text_at + 8 * count, 8))
    data += struct.pack(f"<{count}H", *range(count)) + "\0".join([*names, ""]).encode()
    with opened(synthetic_dll(EXPORT_DIRECTORY, data)) as library:
        assert all(library.defines(name) for name in [*names[::500], names[-1], f"#{count}"])
        assert not library.defines(f"f{count:06}")
