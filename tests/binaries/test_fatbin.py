"""Reading the GPU architectures in a library."""

import random
import subprocess
import sys

import pytest

from tests.support.environments import write
from tests.support.gpu_code import fatbin
from tests.support.libraries import dll, shared_object
from tests.support.tools import program
from torchready.system.binaries.base import BadLibrary
from torchready.system.binaries.fatbin import read_fatbins
from torchready.system.binaries.library import open_library

USUAL, SPECIAL = "sm_75 sm_86 compute_86", "sm_90a sm_100f compute_120a"
SECTION = fatbin(USUAL) + bytes(24) + fatbin("") + fatbin(SPECIAL) + bytes(8)


def architectures(path):
    with open_library(str(path)) as library:
        return list(read_fatbins(library))


def with_section(content):
    """Return a library whose section starts with `content`, and has zeros after it."""
    return shared_object(sections={".nv_fatbin": SECTION}).replace(SECTION, content.ljust(len(SECTION), b"\0"))


@pytest.mark.parametrize(("build", "name"), [(shared_object, ".nv_fatbin"), (dll, ".nv_fatb")])
def test_each_source_file_has_its_architectures(tmp_path, build, name):
    path = write(tmp_path / "library", build(sections={name: SECTION}))
    assert architectures(path) == [set(USUAL.split()), set(SPECIAL.split())]


def test_a_library_without_gpu_code_has_none(tmp_path):
    assert architectures(write(tmp_path / "library", shared_object(exports=["f"]))) == []


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"text", id="no fatbin"),
        pytest.param(fatbin(USUAL)[:100], id="cut off"),
        pytest.param(fatbin(USUAL)[:8] + b"\xff" * 8, id="longer than the section"),
        pytest.param(fatbin(USUAL)[:4], id="a header of no length"),
        pytest.param(fatbin("sm_0"), id="no architecture"),
        pytest.param(fatbin(USUAL, kind=8), id="another kind of code"),
    ],
)
def test_what_is_not_understood_is_refused(tmp_path, content):
    with pytest.raises(BadLibrary):
        architectures(write(tmp_path / "library", with_section(content)))


def test_endless_entries_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("torchready.system.binaries.fatbin._MOST_ENTRIES", 5)
    with pytest.raises(BadLibrary, match="more than 5"):
        architectures(write(tmp_path / "library", with_section(SECTION)))


def test_random_damage_gives_a_list_or_a_refusal(tmp_path):
    generator, outcomes = random.Random(0), set()
    for _ in range(500):
        content = bytearray(SECTION)
        for _ in range(generator.randint(1, 4)):
            content[generator.randrange(len(content))] = generator.choice([0, 255, generator.randrange(256)])
        try:
            architectures(write(tmp_path / "library", with_section(bytes(content))))
            outcomes.add("read")
        except BadLibrary:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only on Linux: compiling ELF libraries")
def test_it_reads_what_nvcc_was_told_to_compile(tmp_path):
    nvcc = program("nvcc")
    known = subprocess.run([nvcc, "--list-gpu-arch"], capture_output=True, text=True, check=True).stdout.split()
    # The suffix `f` came with CUDA 12.9, as did sm_103.
    wanted = {"sm_80", "compute_80", "sm_90a", "compute_90a", "sm_100f"} if "compute_103" in known else {"sm_80"}
    flags = [f"-gencode=arch=compute_{code.partition('_')[2]},code={code}" for code in sorted(wanted)]
    write(tmp_path / "kernel.cu", "__global__ void fill(float *out) { *out = 1; }\n")
    command = [nvcc, "-shared", "-Xcompiler=-fPIC", "-cudart=none", *flags, "kernel.cu", "-o", "kernel.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert architectures(tmp_path / "kernel.so")[-1] == wanted
