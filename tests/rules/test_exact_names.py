"""`check` on packages that open one library by a name that they work out, as bitsandbytes and DGL do."""

import shutil

import pytest

from tests.support.environments import site_packages, write
from tests.support.libraries import install_package, shared_object
from tests.support.sandbox import LINUX, machine

pytestmark = pytest.mark.usefixtures("warm_matrix")

CONFLICT = "runtime-library-conflict"
CHOOSER = "bitsandbytes/cextension.py"
BUILD = "bitsandbytes/libbitsandbytes_cuda{}.so"


def install_torch(sandbox, requirements, on=LINUX):
    site = site_packages(sandbox.given(f"torch==2.8.0\n{requirements}\n", on=on, installed={}).environment)
    files = {
        "torch/__init__.py": "",
        "torch/version.py": "__version__ = '2.8.0+cu128'\ncuda = '12.8'\n",
        "torch/_C.so": shared_object(needs=["libc10.so", "libcudart.so.12"], rpath="$ORIGIN/lib"),
        "torch/lib/libc10.so": shared_object("libc10.so"),
        "torch/lib/libcudart.so.12": shared_object("libcudart.so.12"),
    }
    install_package(site, "torch", "2.8.0", files)
    return site


def install_bitsandbytes(site, version, *cudas):
    files = {BUILD.format(cuda): shared_object(needs=[f"libcudart.so.{cuda[:2]}"]) for cuda in cudas}
    install_package(site, "bitsandbytes", version, {"bitsandbytes/__init__.py": "", CHOOSER: "", **files})


@pytest.mark.parametrize(
    ("version", "cudas", "variable", "advice"),
    [
        ("0.45.2", ["118", "126"], None, "to get bitsandbytes>=0.45.3"),
        ("0.45.2", ["118", "126"], "", "to get bitsandbytes>=0.45.3"),
        ("0.45.2", ["118", "126"], "128", "to get bitsandbytes>=0.45.3"),
        ("0.45.2", ["118", "126"], "126", None),
        ("0.45.5", ["118", "128"], None, None),
        ("0.50.0", ["118", "126"], None, None),
        ("0.50.0", ["118", "126"], "128", "Unset BNB_CUDA_VERSION"),
        ("0.50.0", ["118", "128"], "118", "Unset BNB_CUDA_VERSION"),
        ("0.50.0", ["118", "128"], "12.8", "Unset BNB_CUDA_VERSION"),
        ("0.50.0", ["118", "128"], "", "Unset BNB_CUDA_VERSION"),
        ("0.50.0", ["118", "128"], "121", "has no libbitsandbytes_cuda121.so"),
        ("0.50.0", ["118", "128"], "\\1/../x", "Unset BNB_CUDA_VERSION"),
    ],
)
def test_bitsandbytes_is_judged_by_the_library_that_it_would_open(sandbox, version, cudas, variable, advice):
    on = LINUX | {"toolkit": "none", "env": {} if variable is None else {"BNB_CUDA_VERSION": variable}}
    install_bitsandbytes(install_torch(sandbox, "bitsandbytes", on), version, *cudas)
    assert sandbox.findings() == ({CONFLICT: "warning"} if advice else {})
    if advice:
        assert advice in sandbox.finding(CONFLICT)["message"]


def test_a_pin_is_changed_in_the_files_first(sandbox):
    install_bitsandbytes(install_torch(sandbox, "bitsandbytes==0.45.2"), "0.45.2", "126")
    assert "Use bitsandbytes==0.51.0." in sandbox.finding(CONFLICT)["message"]


def test_without_a_gpu_no_library_for_cuda_is_opened(sandbox):
    install_bitsandbytes(install_torch(sandbox, "bitsandbytes", machine("linux", gpu=None)), "0.45.2", "126")
    assert CONFLICT not in sandbox.findings()


@pytest.mark.parametrize(
    "mend",
    [
        lambda site: shutil.copy(site / BUILD.format("126"), site / BUILD.format("128")),
        lambda site: write(site / CHOOSER, "CUDA = '126'\n"),
    ],
    ids=["copied", "patched"],
)
def test_a_package_that_was_mended_by_hand_is_left_alone(sandbox, mend):
    site = install_torch(sandbox, "bitsandbytes")
    install_bitsandbytes(site, "0.45.2", "126")
    assert sandbox.faults() == {CONFLICT}
    mend(site)
    assert sandbox.findings() == {}


def test_an_edit_elsewhere_in_the_package_hides_nothing(sandbox):
    site = install_torch(sandbox, "bitsandbytes")
    install_bitsandbytes(site, "0.45.2", "126")
    write(site / "bitsandbytes/__init__.py", "# triton.ops is gone\n")
    assert sandbox.faults() == {CONFLICT}


@pytest.mark.parametrize(
    ("version", "built_for", "fails"), [("2.1.0", "2.8.0", False), ("2.1.0", "2.8.1", True), ("2.4.0", "2.8.1", False)]
)
def test_dgl_needs_a_library_for_the_very_release_of_torch(sandbox, version, built_for, fails):
    library = {f"dgl/graphbolt/libgraphbolt_pytorch_{built_for}.so": shared_object(needs=["libc10.so"])}
    install_package(install_torch(sandbox, ""), "dgl", version, {"dgl/__init__.py": "", **library})
    assert sandbox.findings() == ({"extension-mismatch": "error"} if fails else {})
    if fails:
        assert "it has no libgraphbolt_pytorch_2.8.0.so" in sandbox.finding("extension-mismatch")["message"]
