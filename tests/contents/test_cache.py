import os
from pathlib import Path

import pytest

from tests.contents.unpacked import Unpacked, torch_wheel, wheel
from torchready.system.contents import read

LIBRARY = "nvidia/nccl/lib/libnccl.so.2"


@pytest.fixture
def readings(monkeypatch):
    """One entry for each time that an environment's files are really read."""
    calls, real = [], read.read_contents
    monkeypatch.setattr(read, "read_contents", lambda reading: calls.append(reading) or real(reading))
    return calls


@pytest.fixture
def unpacked(tmp_path):
    wheels = [wheel(f"nvidia-nccl-cu{cuda}", files={LIBRARY: "x" * cuda}) for cuda in (12, 13)]
    environment = Unpacked(tmp_path, torch_wheel(["nvidia-nccl-cu13", "sympy"]), *wheels)
    environment.age()
    return environment


def entries(unpacked):
    return list(Path(unpacked.environ["XDG_CACHE_HOME"]).glob("torchready/contents/*"))


def test_an_unchanged_environment_is_read_once(unpacked, readings):
    first, second = unpacked.contents(), unpacked.contents()
    assert first.conflicts
    assert repr(second) == repr(first)
    assert len(readings) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda site: (site / LIBRARY).unlink(),
        lambda site: (site / LIBRARY).write_text("x" * 12),
        lambda site: (site / "torch/nn/__init__.py").unlink(),
        lambda site: (site / "torch/nn/__init__.py").write_text(""),
        lambda site: (site / "torch-2.14.1.dist-info/RECORD").write_text("cut"),
        lambda site: (site / "torch-2.14.1.dist-info/METADATA").write_text("Version: 2.14.1\n"),
    ],
)
def test_any_change_that_bears_on_the_result_is_noticed(unpacked, change):
    before = unpacked.contents()
    change(unpacked.site)
    assert unpacked.contents() != before


def test_files_that_have_only_just_changed_are_read_again(unpacked):
    os.utime(unpacked.site / LIBRARY)
    unpacked.contents()
    assert entries(unpacked) == []


def test_another_target_has_a_result_of_its_own(unpacked, readings):
    for platform in ("linux-x86_64", "linux-aarch64") * 2:
        unpacked.contents(platform)
    assert len(readings) == 2


@pytest.mark.parametrize(
    "spoil", [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"sympy", b"numpy")]
)
def test_a_damaged_entry_is_worked_out_again(unpacked, spoil):
    contents = unpacked.contents()
    [entry] = entries(unpacked)
    entry.write_bytes(spoil(entry.read_bytes()))
    assert unpacked.contents() == contents


def test_a_cache_folder_that_cannot_be_made_is_no_error(unpacked):
    Path(unpacked.environ["XDG_CACHE_HOME"]).write_text("a file")
    assert [unmet.name for unmet in unpacked.contents().unmet] == ["sympy"]


def test_old_entries_are_deleted(unpacked):
    unpacked.contents()
    [entry] = entries(unpacked)
    for number in range(50):
        entry.with_name(str(number)).touch()
    unpacked.contents("linux-aarch64")
    assert len(entries(unpacked)) == 30
