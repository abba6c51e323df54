import subprocess
import sys

import pytest

from tests.contents.unpacked import Unpacked, torch_wheel, wheel
from tests.support.environments import install
from tests.support.systems import posix_only
from torchready.model.contents import FileConflict

NCCL = "nvidia/nccl/lib/libnccl.so.2"
PAIR = ("nvidia-nccl-cu12", "nvidia-nccl-cu13")
TORCH = torch_wheel(["nvidia-nccl-cu13"])


def nccl(cuda, library):
    return wheel(f"nvidia-nccl-cu{cuda}", files={NCCL: library, "nvidia/nccl/include/nccl.h": "the same"})


@pytest.mark.parametrize("older", ["shorter", "same length!"])
@pytest.mark.parametrize("last", PAIR)
def test_the_package_whose_files_are_on_disk_is_named(tmp_path, older, last):
    wheels = sorted([nccl(12, older), nccl(13, "newer length")], key=lambda wheel: wheel.project == last)
    contents = Unpacked(tmp_path, TORCH, *wheels).contents()
    assert contents.conflicts == (FileConflict(PAIR, NCCL, file_count=1, on_disk=last),)
    assert contents.damaged == ()


@posix_only("the layout of a prefix")
@pytest.mark.installer
@pytest.mark.parametrize("installer", [["pip", "install"], ["uv", "pip", "install", "--no-config", "--no-cache"]])
def test_what_a_real_installer_overwrites_is_seen(tmp_path, installer):
    unpacked = Unpacked(tmp_path, TORCH, nccl(13, "newer length"))
    older = nccl(12, "shorter")._replace(files={NCCL: "shorter"})
    (tmp_path / older.filename).write_bytes(older.archive())
    # With --prefix the files go into the site-packages of this Python's version.
    prefix = tmp_path / "prefix"
    (prefix / "lib").mkdir(parents=True)
    (prefix / "lib" / "python{}.{}".format(*sys.version_info)).symlink_to(unpacked.site.parent)
    command = [sys.executable, "-m", *installer, "-q", "--no-index", "--prefix", prefix, tmp_path / older.filename]
    subprocess.run(command, check=True, capture_output=True)
    assert unpacked.contents().conflicts == (FileConflict(PAIR, NCCL, file_count=1, on_disk="nvidia-nccl-cu12"),)


def test_any_package_can_overwrite_a_library_that_torch_needs(tmp_path):
    contents = Unpacked(tmp_path, TORCH, nccl(13, "newer"), wheel("acme-nccl", files={NCCL: "patched"})).contents()
    assert [(conflict.packages, conflict.on_disk) for conflict in contents.conflicts] == [
        (("acme-nccl", "nvidia-nccl-cu13"), "acme-nccl")
    ]


def test_who_requires_a_package_in_conflict_is_listed(tmp_path):
    runtimes = [wheel(name, files={"onnxruntime/capi/state.so": name}) for name in ("onnxruntime-gpu", "onnxruntime")]
    users = wheel("faster-whisper", requires=["onnxruntime"]), wheel("optimum", requires=["onnxruntime; extra == 'o'"])
    contents = Unpacked(tmp_path, torch_wheel(), *runtimes, *users).contents()
    assert [conflict.on_disk for conflict in contents.conflicts] == ["onnxruntime"]
    assert contents.required_by == (("onnxruntime", "faster-whisper"),)


def test_what_the_removal_of_one_alternative_leaves_of_the_other_is_damage(tmp_path):
    unpacked = Unpacked(tmp_path, torch_wheel(), wheel("onnxruntime-gpu", files={"onnxruntime/capi/state.so": "gpu"}))
    (unpacked.site / "onnxruntime/capi/state.so").unlink()
    assert [package.name for package in unpacked.contents().damaged] == ["onnxruntime-gpu"]


def test_equal_files_stray_files_and_packages_off_the_gpu_are_no_conflict(tmp_path):
    opencv = [wheel(name, files={"cv2/cv2.abi3.so": name}) for name in ("opencv-python", "opencv-python-headless")]
    torch = torch_wheel(["nvidia-nccl-cu13"], {"tests/__init__.py": "of torch"})
    stray = wheel("careless", files={"tests/__init__.py": "another"})
    assert Unpacked(tmp_path, torch, nccl(12, "equal"), nccl(13, "equal"), stray, *opencv).contents().conflicts == ()


def test_known_alternatives_conflict_where_no_record_tells_more(tmp_path):
    unpacked = Unpacked(tmp_path, torch_wheel())
    for name in (*PAIR, "nvidia-cublas", "nvidia-cublas-cu12"):
        install(unpacked.site, name, "1.0")
    assert unpacked.contents().conflicts == (FileConflict(PAIR, example="", file_count=0, on_disk=None),)
