"""A slim image may delete the builds of a library that this torch never loads."""

import pytest

from tests.contents.unpacked import Unpacked, torch_wheel, wheel
from tests.support.libraries import shared_object

OPS = "ops/libops_{}.so"


@pytest.mark.parametrize(
    ("deleted", "damaged", "verdict"),
    [
        ([OPS.format("cuda118"), OPS.format("rocm64")], [], "loads"),
        ([OPS.format("cuda130")], ["ops"], "unknown"),
        (["torch/lib/libtorch_cpu.so"], ["torch"], "unknown"),
    ],
)
def test_only_a_build_that_would_be_loaded_is_missed(tmp_path, deleted, damaged, verdict):
    torch_files = {f"torch/lib/{name}": shared_object(name) for name in ("libtorch_cpu.so", "libtorch_cuda.so")}
    library = shared_object(needs=["libtorch_cuda.so"])
    builds = {OPS.format(name): library for name in ("cpu", "cuda118", "cuda130", "rocm64")}
    unpacked = Unpacked(tmp_path, torch_wheel(files=torch_files), wheel("ops", files=builds))
    for path in deleted:
        (unpacked.site / path).unlink()
    contents = unpacked.contents()
    assert [package.name for package in contents.damaged] == damaged
    assert contents.add_on("ops").verdict == verdict
