"""The reader of ELF files, on what the linker writes, against binutils and the loader."""

import _ctypes
import ctypes
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import write
from tests.support.libraries import shared_object
from tests.support.systems import linux_only
from tests.support.tools import program
from torchready.system.binaries.base import BadLibrary, ImportedSymbol, NotALibrary, UnsupportedProcessor
from torchready.system.binaries.elf import VersionNeed
from torchready.system.binaries.library import open_library

pytestmark = linux_only("compiling ELF libraries")

EXPORTS = [f"_ZN3c108function{number}Ev" for number in range(60)]
LONG_NAME = "_ZN7cutlass" + "6kernel" * 1500
IMPORTS = {
    ImportedSymbol("_ZN2at5emptyEv"),
    ImportedSymbol(LONG_NAME),
    ImportedSymbol("called"),
    ImportedSymbol("cudaMalloc", "libcudart.so.12", "libcudart.so.12"),
}
E_TYPE, E_MACHINE, E_SHOFF, E_SHNUM = 16, 18, 40, 60
hash_styles = pytest.mark.parametrize("hash_style", ["gnu", "sysv"])


def add_on(hash_style="gnu", *flags):
    return shared_object(
        "libops.so.1",
        exports=EXPORTS,
        imports=["_ZN2at5emptyEv", LONG_NAME],
        weak_imports=["optional"],
        needs={"libc10.so": [], "libcudart.so.12": ["cudaMalloc"]},
        runpath="$ORIGIN/../torch/lib:/opt/lib",
        version="OPS_1",
        sections={".nv_fatbin": b"kernels"},
        source="int called(void); int calls(void) { return called(); }",
        flags=[f"-Wl,--hash-style={hash_style}", *flags],
    )


def patched(content, layout, offset, *values):
    changed = bytearray(content)
    struct.pack_into(layout, changed, offset, *values)
    return bytes(changed)


@pytest.fixture
def opened(tmp_path):
    return lambda content: open_library(str(write(tmp_path / "library.so", content)))


def output_of(tool, *arguments):
    return subprocess.run([program(tool), *arguments], capture_output=True, text=True, check=True).stdout


def assert_agrees_with_binutils(path):
    dynamic = output_of("readelf", "--dynamic", "--wide", path)
    symbols = [line.split()[:2] for line in output_of("nm", "--dynamic", "--format=posix", path).splitlines()]
    undefined = {name for name, kind in symbols if kind == "U"}
    defined = {name.partition("@")[0] for name, kind in symbols if kind not in "Uwv"}
    with open_library(str(path)) as library:
        assert list(library.needed) == re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
        spelled = {f"{name}@{version}" if version else name for name, _, version in library.imports()}
        assert spelled == undefined
        names = {name.partition("@")[0] for name, _ in symbols}
        assert {name for name in names if library.defines(name)} == defined


@hash_styles
def test_a_compiled_library_is_read_as_binutils_reads_it(tmp_path, hash_style):
    assert_agrees_with_binutils(write(tmp_path / "library.so", add_on(hash_style)))


def test_the_real_torch_is_read_as_binutils_reads_it(torch_venv):
    (path,) = Path(torch_venv).glob("lib/*/site-packages/torch/lib/libc10.so")
    assert_agrees_with_binutils(path)


def test_the_dynamic_segment(opened):
    with opened(add_on()) as library:
        assert library.format == "elf"
    assert library.soname == "libops.so.1"
    assert library.needed == ("libc10.so", "libcudart.so.12")
    assert (library.rpath, library.runpath) == ((), ("$ORIGIN/../torch/lib", "/opt/lib"))


@hash_styles
def test_what_is_imported_is_not_defined(opened, hash_style):
    with opened(add_on(hash_style)) as library:
        assert set(library.imports()) == IMPORTS
        assert all(library.defines(name) for name in EXPORTS)
        for name in ("called", "optional", "cudaMalloc", LONG_NAME, EXPORTS[0][:-1], EXPORTS[0] + "x", "", "é"):
            assert not library.defines(name)


def test_a_library_that_exports_nothing_still_has_its_imports(opened):
    """Its hash table is empty, and so does not tell how many symbols there are."""
    with opened(shared_object(imports=["a", "b"], rpath="$ORIGIN")) as library:
        assert {symbol.name for symbol in library.imports()} == {"a", "b"}
        assert not library.defines("a")
        assert (library.soname, library.rpath, library.runpath) == (None, ("$ORIGIN",), ())


def test_an_undefined_symbol_that_nothing_uses_is_not_an_import(tmp_path):
    path = write(tmp_path / "library.so", shared_object(exports=["a"], source='__asm__(".globl unused");'))
    assert "U unused" in output_of("nm", "--dynamic", path)
    _ctypes.dlclose(ctypes.CDLL(str(path))._handle)
    with open_library(str(path)) as library:
        assert library.imports() == []


def test_imports_may_be_chosen_by_the_start_of_their_names(opened):
    with opened(add_on()) as library:
        chosen = library.imports(re.compile(b"_ZN2at|cuda|optional|Malloc"))
    assert {symbol.name for symbol in chosen} == {"_ZN2at5emptyEv", "cudaMalloc"}


def test_versions(opened):
    with opened(add_on()) as library:
        assert library.needed_versions() == [VersionNeed("libcudart.so.12", "libcudart.so.12", is_weak=False)]
        assert library.defines(EXPORTS[0], "OPS_1")
        assert not library.defines(EXPORTS[0], "OPS_2")


def test_a_definition_with_no_version_satisfies_any(opened):
    with opened(shared_object(exports=["a"])) as library:
        assert library.defines("a", "OPS_2")


def test_a_section(opened):
    with opened(add_on()) as library:
        assert library.read(*library.section(".nv_fatbin")) == b"kernels"
        assert library.section(".nv_fat") is None


@hash_styles
def test_section_headers_may_be_stripped(opened, hash_style):
    content = add_on(hash_style)
    (headers_at,) = struct.unpack_from("<Q", content, E_SHOFF)
    stripped = patched(patched(content[:headers_at], "<Q", E_SHOFF, 0), "<HH", E_SHNUM, 0, 0)
    with opened(stripped) as library:
        assert set(library.imports()) == IMPORTS
        assert library.defines(EXPORTS[0])
        assert library.section(".nv_fatbin") is None


def test_tables_may_be_loaded_far_from_their_place_in_the_file(tmp_path):
    """So they are after patchelf, which auditwheel runs."""
    content = add_on("gnu", "-Wl,-Ttext-segment=0x200000,--section-start=.dynstr=0x900000")
    assert_agrees_with_binutils(write(tmp_path / "library.so", content))


def test_a_program_is_read_too():
    with open_library(sys.executable) as python:
        assert any(name.startswith("libc.") for name in python.needed)


@pytest.mark.parametrize(("machine", "arch"), [(62, "x86_64"), (183, "aarch64")])
def test_the_processor(opened, machine, arch):
    with opened(patched(add_on(), "<H", E_MACHINE, machine)) as library:
        assert library.arch == arch


@pytest.mark.parametrize(
    ("layout", "offset", "values", "error"),
    [
        pytest.param("<B", 4, [1], UnsupportedProcessor, id="32-bit"),
        pytest.param(">B12xH", 5, [2, 183], UnsupportedProcessor, id="big-endian"),
        pytest.param("<H", E_MACHINE, [21], UnsupportedProcessor, id="powerpc"),
        pytest.param("<H", E_TYPE, [1], NotALibrary, id="object file"),
        pytest.param("<B", 4, [9], BadLibrary, id="no class"),
    ],
)
def test_other_kinds_of_elf_are_refused(opened, layout, offset, values, error):
    with pytest.raises(BadLibrary) as raised, opened(patched(add_on(), layout, offset, *values)):
        pass
    assert raised.type is error
