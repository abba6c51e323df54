"""The rows of `doctor` for what an environment's files show."""

import re
import shutil

import pytest

from tests.support.environments import site_packages
from tests.support.libraries import install_package, shared_object

PRESENT, ABSENT = "_ZN3c105checkEi", "_ZN3c105checkEj"
NCCL = "nvidia/nccl/lib/libnccl.so.2"
CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"


@pytest.fixture
def site(project):
    site = site_packages(project.having({}))
    cuda = shared_object(
        "libtorch_cuda.so",
        imports=["ncclCommResume"],
        needs=["libcudnn.so.9", "libnccl.so.2"],
        rpath="$ORIGIN/../../nvidia/cudnn/lib:$ORIGIN/../../nvidia/nccl/lib",
    )
    files = {
        "torch/__init__.py": "",
        "torch/version.py": "__version__ = '2.9.1+cu130'\ncuda = '13.0'\n",
        "torch/lib/libtorch.so": shared_object("libtorch.so", needs=["libtorch_cuda.so"], rpath="$ORIGIN"),
        "torch/lib/libc10.so": shared_object("libc10.so", exports=[PRESENT]),
        "torch/lib/libtorch_cuda.so": cuda,
    }
    install_package(site, "torch", "2.9.1+cu130", files, requires=["nvidia-cudnn-cu13", "nvidia-nccl-cu13"])
    install_package(site, "nvidia-cudnn-cu13", "9.13.0", {CUDNN: shared_object("libcudnn.so.9")})
    install_package(site, "nvidia-nccl-cu13", "2.27", {NCCL: shared_object("libnccl.so.2", exports=["ncclCommResume"])})
    return site


def add(site, name, symbol=PRESENT):
    install_package(site, name, "1.0", {f"{name}/_C.so": shared_object(imports=[symbol], needs=["libc10.so"])})


def rows(project) -> list[str]:
    table = project.run("doctor")[1].partition("\n\n")[0]
    return [" ".join(row.split()) for row in re.split(r"\n(?=\S)", table)]


def problems(project) -> list[str]:
    return [row for row in rows(project) if row.split()[1] == "problem" and not row.startswith("Environment")]


def test_a_whole_environment_has_no_problem(project, site):
    add(site, "right")
    assert {"cuDNN ok 9.13.0, bundled with torch", "Add-on ok right 1.0: loads"} <= set(rows(project))
    assert project.run("doctor")[0] == 0


def test_without_cudnn_no_add_on_is_blamed_or_cleared(project, site):
    add(site, "right")
    shutil.rmtree(site / "nvidia/cudnn")
    shutil.rmtree(site / "nvidia_cudnn_cu13-9.13.0.dist-info")
    cudnn, torch = problems(project)
    assert cudnn == "cuDNN problem nvidia-cudnn-cu13: not installed"
    assert torch.startswith("torch problem 2.9.1+cu130; will not load")
    assert "Add-on unknown right 1.0: cannot be checked until torch loads" in rows(project)


def test_an_overwritten_nccl_has_a_row(project, site):
    install_package(site, "nvidia-nccl-cu12", "2.21", {NCCL: shared_object("libnccl.so.2")})
    assert problems(project) == [
        "torch problem 2.9.1+cu130; will not load: it cannot find the symbol ncclCommResume",
        "Dependency problem nvidia-nccl-cu13 2.27: overwritten by nvidia-nccl-cu12",
    ]


def test_a_lost_library_of_torch_marks_torch(project, site):
    (site / "torch/lib/libtorch_cuda.so").unlink()
    assert problems(project) == ["torch problem 2.9.1+cu130; libtorch_cuda.so is missing; will not load"]


def test_a_runtime_that_still_works_on_the_cpu_is_not_said_to_fail_to_load(project, site):
    extension = shared_object(source='const char name[] = "libcublas.so.41";')
    install_package(site, "ctranslate2", "4.9.5", {"ctranslate2/_ext.so": extension})
    assert problems(project) == ["Runtime problem ctranslate2 4.9.5: cannot use a GPU: it cannot find libcublas.so.41"]


def test_a_runtime_is_said_to_load_only_after_torch(project, site):
    install_package(site, "engine", "1.0", {"engine/_ext.so": shared_object(needs=["libcudnn.so.9"])})
    assert "Runtime ok engine 1.0: loads, with torch imported first" in rows(project)


def test_a_torch_without_its_modules_is_marked_though_no_record_lists_them(project, site):
    add(site, "right")
    (site / "torch-2.9.1+cu130.dist-info/INSTALLER").write_text("conda\n")
    shutil.rmtree(site / "torch")
    [torch] = problems(project)
    assert torch.startswith("torch problem 2.9.1") and torch.endswith("will not load")
    assert "Add-on unknown right 1.0: cannot be checked until torch loads" in rows(project)


def test_among_many_add_ons_only_the_wrong_one_is_marked_and_the_others_share_a_row(project, site):
    for number in range(20):
        add(site, f"right{number:02}")
    add(site, "wrong", ABSENT)
    right, wrong = [row for row in rows(project) if row.startswith("Add-on")]
    assert right.startswith("Add-on ok each of right00, ") and right.endswith(" and right19: loads")
    assert wrong == "Add-on problem wrong 1.0: will not load: it cannot find the symbol c10::check"
    assert [row for row in rows(project) if " problem " in row] == [wrong]


@pytest.mark.parametrize(("package", "is_confirmed"), [("wrong", True), ("another", False)])
def test_explain_confirms_an_error_only_from_the_package_that_it_names(project, site, package, is_confirmed):
    add(site, "wrong", ABSENT)
    project.with_file("error.txt", f"ImportError: /site/{package}/_C.so: undefined symbol: {ABSENT}")
    output = project.run("explain", "--error", str(project.folder / "error.txt"))[1]
    assert ("wrong 1.0" in " ".join(output.split())) == is_confirmed
