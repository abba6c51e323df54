"""Damaged, cut-off and huge files: the readers raise only BadLibrary, read little, and leave nothing open."""

import os
import random
import re
import struct
from contextlib import suppress

import pytest

from tests.support.environments import executable_header, write
from tests.support.libraries import dll, shared_object
from tests.support.systems import linux_only, posix_only
from torchready.system.binaries.base import BadLibrary, BinaryFile, NotALibrary
from torchready.system.binaries.library import open_library

EXPORTS = ["first", "second", "third"]
MUTANTS = 1000
TELLING_NUMBERS = (0, 1, 2, 0x7F, 0xFF, 0x1000, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF, 1 << 63, (1 << 64) - 1)
MOST_READS = 10_000
PAGE = 4096


def elf_sample(hash_style="gnu", source=""):
    return shared_object(
        "libops.so",
        exports=EXPORTS,
        imports=["wanted"],
        needs={"libcudart.so.12": ["cudaMalloc"]},
        runpath="$ORIGIN",
        version="OPS_1",
        sections={".nv_fatbin": b"kernels"},
        source=source,
        flags=["-s", f"-Wl,--hash-style={hash_style},-z,norelro"],
    )


def pe_sample():
    imports = {"c10.dll": ["wanted", "#7"]}
    return dll(exports=EXPORTS, imports=imports, forwards={"sent": "other.f"}, sections={".nv_fatbin": b"kernels"})


@pytest.fixture(params=["gnu", "sysv", "pe"])
def sample(request):
    return pe_sample() if request.param == "pe" else elf_sample(request.param)


def sizes_given_to(monkeypatch, method_name):
    """Return a list that gets the size of each call to one of BinaryFile's methods."""
    sizes = []
    method = getattr(BinaryFile, method_name)

    def counted(file, offset, size):
        sizes.append(size)
        return method(file, offset, size)

    monkeypatch.setattr(BinaryFile, method_name, counted)
    return sizes


def ask_everything(path):
    """Ask each question by itself, so that a refusal of one does not hide a crash in the next."""
    with open_library(str(path)) as library:
        questions = [(library.imports,), (library.imports, re.compile(b"cuda")), (library.section, ".nv_fatbin")]
        questions += [(library.defines, name, "OPS_1") for name in (*EXPORTS, "absent", "#2")]
        if library.format == "elf":
            questions.append((library.needed_versions,))
        for question, *arguments in questions:
            with suppress(BadLibrary):
                question(*arguments)


def mutant(content, places, chance):
    changed = bytearray(content)
    for _ in range(chance.randint(1, 6)):
        size = chance.choice((1, 2, 4, 8))
        place = chance.choice(places) // size * size
        number = chance.choice((*TELLING_NUMBERS, chance.getrandbits(64), chance.randrange(len(content))))
        changed[place : place + size] = (number % (1 << 8 * size)).to_bytes(size, "little")
    return changed


def test_a_mutated_library_is_read_or_refused_with_little_work(tmp_path, monkeypatch, sample):
    reads = sizes_given_to(monkeypatch, "require")
    chance = random.Random(0)
    places = [place for place, byte in enumerate(sample) if byte]
    path = write(tmp_path / "library", sample)
    refused = 0
    with path.open("r+b", buffering=0) as file:
        for _ in range(MUTANTS):
            file.seek(0)
            file.write(mutant(sample, places, chance))
            reads.clear()
            try:
                ask_everything(path)
            except BadLibrary:
                refused += 1
            assert len(reads) < MOST_READS
    assert 0 < refused < MUTANTS


@pytest.mark.parametrize("build", [elf_sample, pe_sample])
def test_every_truncation_is_refused(tmp_path, build):
    path = write(tmp_path / "library", build())
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(BadLibrary) as raised, open_library(str(path)):
            pass
        assert raised.type is BadLibrary, size


def large_library():
    return elf_sample(source="const char filler[1 << 20] = {1};")


def test_a_file_that_is_truncated_while_it_is_open_is_refused(tmp_path):
    path = write(tmp_path / "library", large_library())
    with open_library(str(path)) as library:
        os.truncate(path, 0)
        with pytest.raises(BadLibrary, match="cut off"):
            library.read(library.size // 2, 1)


def test_a_question_costs_a_few_pages_whatever_the_size(tmp_path, monkeypatch):
    path = write(tmp_path / "library", large_library())
    os.truncate(path, 1 << 30)
    reads = sizes_given_to(monkeypatch, "_read_from_disk")
    with open_library(str(path)) as library:
        assert library.needed == ("libcudart.so.12",)
        assert library.defines("first")
        assert sum(reads) <= 4 * PAGE
        with pytest.raises(BadLibrary, match="too large"):
            library.read(0, library.size)


def test_a_hash_chain_that_loops_is_refused(tmp_path):
    content = bytearray(elf_sample("sysv"))
    path = write(tmp_path / "library", content)
    with open_library(str(path)) as library:
        offset, size = library.section(".hash")
    content[offset + 8 : offset + size] = struct.pack("<I", 1) * (size // 4 - 2)
    with open_library(str(write(path, content))) as library, pytest.raises(BadLibrary, match="damaged"):
        library.defines("absent")


def test_a_name_that_never_ends_is_refused(tmp_path):
    content = bytearray(elf_sample())
    path = write(tmp_path / "library", content)
    with open_library(str(path)) as library:
        strings_at, strings_size = library.section(".dynstr")
        needed_at, _ = library.section(".dynamic")
    struct.pack_into("<Q", content, needed_at + 8, len(content) - strings_at)
    string_size_entry = struct.pack("<QQ", 10, strings_size)
    content = content.replace(string_size_entry, struct.pack("<QQ", 10, 1 << 40))
    with pytest.raises(BadLibrary, match="too long"), open_library(str(write(path, content + b"x" * (17 << 20)))):
        pass


@pytest.mark.parametrize("content", [b"INPUT(libcudart.so.12)\n", bytes(PAGE), executable_header("macos")])
def test_another_format_is_not_a_library(tmp_path, content):
    with pytest.raises(NotALibrary), open_library(str(write(tmp_path / "library.so", content))):
        pass


@pytest.mark.parametrize(("name", "reason"), [("", "not a regular file"), ("a", "not exist"), ("a\0", "not exist")])
def test_a_path_that_is_no_file_is_refused(tmp_path, name, reason):
    with pytest.raises(BadLibrary, match=reason), open_library(os.path.join(tmp_path, name)):
        pass


@posix_only("named pipes")
def test_a_named_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.so")
    with pytest.raises(BadLibrary, match="not a regular file"), open_library(str(tmp_path / "pipe.so")):
        pass


@linux_only("/proc")
@pytest.mark.parametrize("size", [None, 0, 100])
def test_nothing_stays_open_or_mapped(tmp_path, sample, size):
    path = write(tmp_path / "library", sample[:size])
    kept = []
    try:
        with open_library(str(path)) as library:
            kept += [library, library.imports()]
    except BadLibrary as error:
        kept.append(error)
    assert str(path) not in [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    with open("/proc/self/maps") as maps:
        assert str(path) not in maps.read()
