import os
import random
import shutil

import pytest

from tests.contents.unpacked import Unpacked, torch_wheel, wheel
from tests.support.libraries import shared_object
from tests.support.systems import linux_only, posix_only
from torchready.model.contents import DamagedFile
from torchready.system.contents.records import LARGEST_RECORD, MOST_ROWS, BadRecord, read_record

CUDA = "torch/lib/libtorch_cuda.so"
EXTRAS = {"torch/include/a.h": "int a;\n", "torch/test/b.py": "b = 1\n", "torch/bin/protoc": "program"}
CUDNN = wheel("nvidia-cudnn-cu13", files={"nvidia/__init__.py": "", "nvidia/cudnn/lib/libcudnn.so.9": "cudnn"})


@pytest.fixture
def unpacked(tmp_path):
    torch = torch_wheel(["nvidia-cudnn-cu13"], {CUDA: "0123456789", **EXTRAS})
    return Unpacked(tmp_path, torch, CUDNN, wheel("pillow", files={"PIL/_imaging.so": "imaging"}))


def damage(unpacked):
    return {package.name: package.example for package in unpacked.contents().damaged}


def test_a_library_that_is_gone_or_short_is_damage(unpacked):
    assert damage(unpacked) == {}
    (unpacked.site / CUDA).write_text("0123")
    (unpacked.site / "nvidia/cudnn/lib/libcudnn.so.9").unlink()
    assert damage(unpacked) == {
        "torch": DamagedFile(CUDA, 10, 4),
        "nvidia-cudnn-cu13": DamagedFile("nvidia/cudnn/lib/libcudnn.so.9", 5, None),
    }


@linux_only("compiling an ELF library")
def test_a_whole_library_of_another_size_was_replaced_and_one_that_is_cut_off_is_lost(unpacked):
    library = shared_object("libtorch_cuda.so")
    (unpacked.site / CUDA).write_bytes(library)
    [replaced] = unpacked.contents().damaged
    assert (replaced.example.is_replaced, replaced.loses_library) == (True, False)
    (unpacked.site / CUDA).write_bytes(library[:-100])
    [cut_off] = unpacked.contents().damaged
    assert (cut_off.example.is_replaced, cut_off.loses_library) == (False, True)


@pytest.mark.parametrize("left", ["", "class Mod", None])
def test_a_module_that_is_gone_or_ends_in_mid_line_is_damage(unpacked, left):
    module = unpacked.site / "torch/nn/__init__.py"
    module.unlink()
    if left is not None:
        module.write_text(left)
    [package] = unpacked.contents().damaged
    assert (package.name, package.example.path, package.loses_library) == ("torch", "torch/nn/__init__.py", False)


def test_a_slim_image_and_a_patched_module_are_whole(unpacked):
    for folder in ("include", "test", "bin"):
        shutil.rmtree(unpacked.site / "torch" / folder)
    (unpacked.site / "nvidia/__init__.py").unlink()
    (unpacked.site / "torch/__init__.py").write_text("pass\n")
    (unpacked.site / "torch/nn/__init__.py").rename(unpacked.site / "torch/nn/__init__.pyc")
    assert damage(unpacked) == {}


def test_a_package_that_has_no_bearing_on_the_gpu_is_left_alone(unpacked):
    (unpacked.site / "PIL/_imaging.so").unlink()
    assert damage(unpacked) == {}


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda data: data[: data.index(b"libtorch_cuda") + 30], "cut off"),
        (lambda data: data[: data.index(b",10\n") + 2], "cut off"),
        (lambda data: b"", "empty"),
        (lambda data: b"\0" * len(data), "cannot be read"),
        (lambda data: b"\xff\xfd" + data, "cannot be read"),
        (lambda data: data + b"a,b,c,d\n", "damaged"),
        (lambda data: data + b"a,b," + b"9" * 5000 + b"\n", "damaged"),
        (lambda data: b'"' + data * 500, "damaged"),
        (lambda data: data + b"\n" * LARGEST_RECORD, "larger than 20 MB"),
        (lambda data: data + b"a.so,,\n" * MOST_ROWS, "more than 100,000 lines"),
    ],
)
def test_a_spoilt_record_is_unknown_and_no_damage(unpacked, spoil, reason):
    record = unpacked.site / "torch-2.14.1.dist-info/RECORD"
    record.write_bytes(spoil(record.read_bytes()))
    contents = unpacked.contents()
    [unexamined] = contents.unexamined
    assert unexamined.name == "torch"
    assert reason in unexamined.reason
    assert contents.damaged == ()


@pytest.mark.parametrize(("installer", "unknown"), [("pip", ["torch"]), ("debian", [])])
def test_only_pip_and_uv_are_expected_to_leave_a_record(tmp_path, installer, unknown):
    unpacked = Unpacked(tmp_path, torch_wheel(installer=installer))
    (unpacked.site / "torch-2.14.1.dist-info/RECORD").unlink()
    assert [package.name for package in unpacked.contents().unexamined] == unknown


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("torch/", "torch\\").encode(),
    ],
)
def test_a_record_reads_the_same_however_it_was_saved(unpacked, resave):
    record = unpacked.site / "torch-2.14.1.dist-info/RECORD"
    rows = read_record(str(record))
    record.write_bytes(resave(record.read_text()))
    assert read_record(str(record)) == rows


def test_paths_that_lead_out_of_site_packages_are_not_looked_for(unpacked):
    with open(unpacked.site / "torch-2.14.1.dist-info/RECORD", "a") as record:
        record.write("../../../bin/gone.py,,5\n/gone.so,,5\nC:/gone.dll,,5\n")
    assert damage(unpacked) == {}


@posix_only("named pipes")
def test_a_record_that_is_a_named_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "RECORD")
    with pytest.raises(BadRecord):
        read_record(str(tmp_path / "RECORD"))


def test_no_mutation_of_a_record_or_of_metadata_ends_the_reading(unpacked):
    chance, outcomes = random.Random(12), set()
    files = [unpacked.site / "torch-2.14.1.dist-info" / name for name in ("RECORD", "METADATA")]
    originals = [file.read_bytes() for file in files]
    for _ in range(150):
        for file, original in zip(files, originals, strict=True):
            data = bytearray(original)
            for _ in range(chance.randrange(3)):
                at = chance.randrange(len(data))
                data[at : at + chance.randrange(4)] = chance.choices(b'\n\r",./\\;[(=0a\0\xc3', k=chance.randrange(4))
            file.write_bytes(data)
        contents = unpacked.contents()
        outcomes.add((bool(contents.unexamined), bool(contents.damaged)))
    assert outcomes >= {(False, False), (True, False), (False, True)}


def test_condas_torch_may_have_its_libraries_moved_and_resized_but_not_lost(tmp_path):
    files = {f"torch/lib/{name}": "as built" for name in ("libc10.so", "libtorch_cuda.so", "libjitbackend_test.so")}
    unpacked = Unpacked(tmp_path, torch_wheel(files=files, installer="conda"))
    folder = unpacked.site / "torch/lib"
    (folder / "libc10.so").write_text("with another prefix")
    (folder / "libjitbackend_test.so").unlink()
    moved = (folder / "libtorch_cuda.so").rename(unpacked.root / "lib/libtorch_cuda.so")
    assert unpacked.contents().damaged == ()
    moved.unlink()
    assert [package.example.path for package in unpacked.contents().damaged] == ["torch/lib/libtorch_cuda.so"]
