import pytest

from tests.support.environments import write_conda_record
from tests.toolchain.support import SETUP

pytestmark = pytest.mark.usefixtures("warm_matrix")

GCC_13, GCC_12 = {"kind": "gcc", "version": "13.2"}, {"kind": "gcc", "version": "12", "path": "/usr/bin/gcc-12"}
JIT = "from torch.utils.cpp_extension import load\nload('a', ['a.cu'])\n"


@pytest.fixture
def extension(project):
    project.with_file("setup.py", SETUP).having({"torch": "2.5.1+cu121"})
    return project


@pytest.mark.parametrize("toolkit", ["none", "10.2", "13.0"])
def test_the_toolchain_is_nothing_to_a_project_that_compiles_nothing(project, toolkit):
    project.on(toolkit=toolkit, toolchain={"compilers": []}).requiring("torch==2.5.1")
    assert project.findings() == []


@pytest.mark.parametrize(
    ("toolkit", "faults"),
    [
        ("none", [("toolkit-missing", "error")]),
        ("11.8", [("toolkit-mismatch", "error")]),
        ("11.5", [("toolkit-mismatch", "error")]),
        ("12.1", []),
        ("12.6", []),
        ("unknown", []),
    ],
)
def test_an_extension_has_one_fault_at_most(extension, toolkit, faults):
    assert extension.on(toolkit=toolkit).faults() == faults
    assert extension.requiring("torch==2.5.1").faults() == faults


def test_a_mismatch_is_put_on_the_extension_and_names_the_ways_out(extension):
    found = extension.on(toolkit="11.8").finding("toolkit-mismatch")
    assert (found["path"], found["line"]) == ("setup.py", 4)
    assert found["message"].endswith("Install the CUDA 12.1 toolkit. To keep your toolkit, use torch 2.5.1+cu118.")
    extension.on(toolchain={"toolkits": [{"root": "/opt/cuda-12.4", "version": "12.4"}]})
    assert extension.finding("toolkit-mismatch")["message"].endswith("Set CUDA_HOME to /opt/cuda-12.4.")


def test_a_variable_that_leads_nowhere_is_named(extension):
    extension.on(env={"CUDA_HOME": "/opt/gone"})
    assert (
        "CUDA_HOME is /opt/gone, which does not hold the CUDA compiler (nvcc)"
        in extension.finding("toolkit-missing")["message"]
    )


def test_a_machine_with_no_gpu_is_not_failed_for_a_script(extension):
    assert extension.on(gpus=[], driver="none").faults() == []


def test_code_compiled_at_run_time_meets_the_gpu_first(project):
    project.on(toolkit="11.5").with_file("ops.py", JIT).having({"torch": "2.5.1+cu121"})
    assert project.faults() == [("toolkit-too-old-for-gpu", "error")]


def test_a_toolkit_older_than_the_gpu(project):
    project.on(toolkit="11.7").with_file("setup.py", SETUP).requiring("torch==2.5.1+cu118")
    project.having({"torch": "2.5.1+cu118"})
    assert "set TORCH_CUDA_ARCH_LIST to 8.6." in project.finding("toolkit-too-old-for-gpu")["message"]
    project.on(env={"TORCH_CUDA_ARCH_LIST": "8.6+PTX"})
    assert "toolkit-too-old-for-gpu" not in [one["rule"] for one in project.findings()]


def test_an_old_torch_compiles_for_its_own_newest_gpu(project):
    project.on(toolkit="11.3", python="3.9.1").with_file("setup.py", SETUP).having({"torch": "1.12.1+cu113"})
    assert project.finding("toolkit-too-old-for-gpu")["severity"] == "info"


@pytest.mark.parametrize(
    ("compilers", "severity", "words"),
    [
        ([GCC_13], "error", "supports GCC up to 12, but the compiler here is GCC 13.2"),
        ([GCC_13, GCC_12], "error", "Set CC to /usr/bin/gcc-12 and CXX to /usr/bin/g++-12."),
        ([{"kind": "gcc", "version": "7.5"}], "error", "needs GCC 9 or later"),
        ([], "warning", "No C++ compiler"),
    ],
)
def test_compilers(extension, compilers, severity, words):
    found = extension.on(toolkit="12.1", toolchain={"compilers": compilers}).finding("compiler-unsupported")
    assert found["severity"] == severity
    assert words in found["message"]


@pytest.mark.parametrize("compiler", [GCC_12, {"kind": "gcc"}, {"kind": "clang", "version": "30"}])
def test_a_compiler_that_fits_or_is_unknown_is_not_reported(extension, compiler):
    assert extension.on(toolkit="12.1", toolchain={"compilers": [compiler]}).findings() == []


@pytest.mark.parametrize(("toolset", "faults"), [("14.39.33519", 0), ("14.40.33807", 1)])
def test_visual_studio_17_10_is_too_new_for_cuda_12_1(project, toolset, faults):
    project.on(os="windows", toolkit="12.1", toolchain={"compilers": [{"kind": "msvc", "version": toolset}]})
    project.with_file("setup.py", SETUP).having({"torch": "2.5.1+cu121"})
    assert project.faults() == [("compiler-unsupported", "error")] * faults


ISOLATED = ("extension-needs-wheel", "error")


@pytest.mark.parametrize(
    ("lines", "faults"),
    [
        (["flash-attn"], [ISOLATED]),
        (["deepspeed"], [("toolkit-missing", "warning")]),
        (["torch-scatter"], [ISOLATED]),
        (["flash-attn; sys_platform == 'win32'"], []),
        (["flash-attn @ https://example.org/flash_attn-2.8.3-cp311-cp311-linux_x86_64.whl"], []),
        (["flash-attn", "nvidia-cuda-nvcc"], [ISOLATED]),
    ],
)
def test_packages_that_compile(project, lines, faults):
    assert project.requiring("torch==2.7.1", *lines).faults() == faults


@pytest.mark.parametrize(("installed", "count"), [({}, 1), ({"flash-attn": "2.8.3"}, 0)])
def test_a_package_that_is_built_already_needs_no_toolkit(project, installed, count):
    project.requiring("torch==2.7.1", "flash-attn").having({"torch": "2.7.1+cu126", **installed})
    assert project.faults() == [("extension-needs-wheel", "warning")] * count


@pytest.mark.parametrize(
    ("path", "torch", "severity"),
    [
        ("/usr/local/cuda-12.2/lib64", "2.5.1+cu124", "error"),
        ("/opt/lib::/apps/cuda/12.1.1/lib64/", "2.5.1+cu124", "error"),
        ("/usr/local/cuda/lib64", "2.5.1+cu124", "error"),
        ("/usr/local/cuda-12/lib64", "2.5.1+cu124", "error"),
        ("/usr/local/cuda-11/lib64", "2.5.1+cu124", None),
        ("/apps/software/CUDA/12.1.1/lib64", "2.5.1+cu124", "error"),
        ("/cm/apps/cuda12.1/toolkit/12.1.1/targets/x86_64-linux/lib", "2.5.1+cu124", "error"),
        ("/usr/local/cuda-12.4/lib64", "2.7.0+cu128", "warning"),
        ("/opt/cudnn-8.5.0/lib", "2.1.2+cu121", "warning"),
        ("/usr/local/cuda-12.4/lib64", "2.5.1+cu124", None),
        ("/usr/local/cuda-12.6/lib64:/usr/local/cuda-12.2/lib64", "2.5.1+cu124", None),
        ("/usr/local/cuda-11.8/lib64", "2.5.1+cu124", None),
        ("/usr/local/cuda-11.4/lib64", "2.5.1+cu118", None),
        ("/v/lib/python3.11/site-packages/nvidia/nvjitlink/lib:/usr/local/cuda-12.2/lib64", "2.5.1+cu124", None),
        ("/usr/local/nvidia/lib64:/usr/local/cuda-12.2/extras/CUPTI/lib64", "2.5.1+cu124", None),
    ],
)
def test_the_library_path_by_its_folders_names(project, path, torch, severity):
    project.on(toolkit="12.2", env={"LD_LIBRARY_PATH": path}).having({"torch": torch})
    assert project.faults() == ([("library-path-shadowing", severity)] if severity else [])


@pytest.mark.parametrize(
    ("libraries", "words"),
    [
        ([], None),
        ([{"name": "nvJitLink", "folder": "/opt/x", "version": "12.1.105"}], "Remove /opt/x from LD_LIBRARY_PATH."),
        ([{"name": "cuda", "folder": "/opt/x/stubs", "version": "1"}], "is loaded instead of the driver"),
        ([{"name": "cudnn", "folder": "/opt/x", "version": "8.9.7"}], None),
    ],
)
def test_libraries_that_were_seen_count_over_names(project, libraries, words):
    project.on(env={"LD_LIBRARY_PATH": "/usr/local/cuda-12.2/lib64"}, libraries=libraries).requiring("torch==2.5.1")
    messages = [one["message"] for one in project.findings()]
    assert [words in message for message in messages] == ([True] if words else [])


CONDA = "channels: [pytorch, nvidia]\ndependencies:\n- python=3.11\n- mkl<2024.1\n"


@pytest.mark.parametrize(
    "rest",
    [
        "- pytorch=2.5.1\n- pytorch-cuda=12.4\n- flash-attn=2.7.4\n",
        "- pytorch=2.5.1\n- pytorch-cuda=12.4\n- cuda-nvcc=12.4\n- pip:\n  - flash-attn==2.7.4\n",
    ],
    ids=["conda's binary", "conda's nvcc for pip's source"],
)
def test_conda_spares_the_machines_toolkit(project, rest):
    faults = project.with_file("environment.yml", CONDA + rest).faults()
    assert [rule for rule, _ in faults if rule != "extension-needs-wheel"] == []


def test_a_label_that_names_a_build_is_a_binary(project):
    lines = ["--extra-index-url https://example.org/simple", "torch==2.7.1", "flash-attn==2.8.3+cu126torch2.7"]
    assert project.requiring(*lines).faults() == []


def test_the_toolkit_is_compared_with_the_torch_that_stays_installed(project):
    project.on(toolkit="11.8").requiring("torch", "tiny-cuda-nn").having({"torch": "2.4.1+cu121"})
    assert project.finding("toolkit-mismatch")["message"].endswith(
        "CUDA 12.1 toolkit. To keep your toolkit, use torch 2.4.1+cu118."
    )


def test_an_open_pin_is_offered_an_earlier_release_for_the_toolkit(project):
    project.on(toolkit="12.6").requiring("torch").with_file("setup.py", SETUP)
    assert project.finding("toolkit-mismatch")["message"].endswith("use torch 2.14.1+cu126.")


@pytest.mark.parametrize(("torch", "count"), [("1.13.1", 1), ("1.13.1+cu117", 0)])
def test_only_pypis_torch_1_13_takes_cublas_from_a_package(project, torch, count):
    project.on(python="3.10.4", env={"LD_LIBRARY_PATH": "/usr/local/cuda-11.2/lib64"})
    version_file = next(project.having({"torch": torch}).rglob("version.py"))
    version_file.write_text("__version__ = '1.13.1+cu117'\ncuda = '11.7'\n")
    assert project.faults() == [("library-path-shadowing", "warning")] * count


def test_a_conda_environment_that_differs_is_sent_to_conda(project):
    project.with_file("environment.yml", CONDA + "- pytorch=2.5.1\n- cpuonly\n").on(gpus=[], driver="none")
    write_conda_record(project.having({"torch": "2.4.1"}, kind="conda"), "pytorch", "2.4.1", channel="pytorch")
    assert project.finding("installed-mismatch")["message"].endswith("Run `conda env update -f environment.yml`.")
