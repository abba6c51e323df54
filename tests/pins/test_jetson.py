"""Verdicts and advice on a Jetson, which go by its JetPack."""

import pytest

from tests.support.environments import install, site_packages, write_environment
from tests.support.sandbox import INDEX, machine

LAB = "https://pypi.jetson-ai-lab.io"
JP6, SBSA = f"-i {LAB}/jp6/cu126\n", f"-i {LAB}/sbsa/cu130\n"
FOR_JETPACK_61 = (
    "torch @ https://developer.download.nvidia.com/compute/redist/jp/v61/pytorch/"
    "torch-2.5.0a0+872d972e41.nv24.08.17622132-cp310-cp310-linux_aarch64.whl\n"
)
ORIN, THOR = "NVIDIA Jetson Orin Nano", "NVIDIA Thor"
PYTHONS = {"4": "3.6.9", "5": "3.8.10", "6": "3.10.12"}


def jetson(jetpack, gpu=ORIN, driver=None, python=None, **more):
    python = python or PYTHONS.get((jetpack or "6")[0], "3.12.3")
    return machine("linux", gpu, driver, python, arch="aarch64", jetpack=jetpack, **more)


def pytorch(variant, release):
    return f"-i {INDEX}/{variant}\ntorch=={release}\n"


@pytest.mark.parametrize(
    ("text", "on"),
    [
        (f"{JP6}torch==2.9.1\ntorchvision==0.24.1\nnumpy", jetson("6.2")),
        (f"{JP6}torch", jetson("6")),
        (f"{JP6}torch", jetson("6.3")),
        (f"{JP6}torch", jetson(None, "Orin (nvgpu)", "540.4.0")),
        (f"{FOR_JETPACK_61}numpy<2", jetson("6.2.1")),
        (pytorch("cu130", "2.12.0"), jetson("7.2")),
        (pytorch("cu130", "2.12.0"), jetson(None, "Orin (nvgpu)", "595.78")),
        (pytorch("cu130", "2.9.1"), jetson(None, THOR)),
        (f"{SBSA}torch==2.10.0", jetson("7.0", THOR)),
        ("torch\ntorchvision", jetson("7.0", THOR, "580.00")),
        ("torch", jetson("8.0")),
    ],
)
def test_a_build_for_the_board_and_its_jetpack_is_healthy(sandbox, text, on):
    assert sandbox.given(text, on=on).faults() == set()
    assert "unknown-build" not in sandbox.findings()


@pytest.mark.parametrize(
    ("text", "on", "rule", "words"),
    [
        (
            "torch==2.9.1",
            jetson("6.2"),
            "cpu-only-build",
            "Use torch 2.9.1 (JetPack 6's CUDA 12.6 build) from the Jetson AI Lab's",
        ),
        ("torch==2.5.1", jetson("6.1"), "cpu-only-build", "from NVIDIA's v61/pytorch folder"),
        ("torch==2.5.1\ntorchvision", jetson("6.1"), "cpu-only-build", "torch 2.8.0 (JetPack 6's CUDA 12.6 build)"),
        ("torch==2.9.1", jetson("6.2", python="3.12.3"), "cpu-only-build", "use 64-bit Python 3.10, then use"),
        ("torch==2.9.1", jetson(None, driver="540.3.0"), "cpu-only-build", "NVIDIA's v60/pytorch folder"),
        ("torch==2.9.1", jetson(None, driver="540", driver_cuda="12.6"), "cpu-only-build", "jp6/cu126"),
        ("torch==2.10.0", jetson("7.0", THOR), "cpu-only-build", "torch 2.11.0 (cu130)"),
        (
            "torch\ntorchvision",
            jetson("5.1.2"),
            "cpu-only-build",
            "nv23.06-cp38-cp38-linux_aarch64.whl`, and then build torchvision 0.16.0 from source",
        ),
        (
            "torch",
            jetson("4.6.1", "Jetson Nano"),
            "cpu-only-build",
            "-O torch-1.10.0-cp36-cp36m-linux_aarch64.whl && pip3 install",
        ),
        (
            "torch",
            jetson("6"),
            "os-too-old",
            "has JetPack 6, so CUDA is unlikely to start. Use torch 2.11.0 (JetPack 6",
        ),
        (pytorch("cu132", "2.13.0"), jetson("6.2", driver="540.4.0"), "os-too-old", "needs JetPack 7.2"),
        (f"{JP6}torch", jetson("6.0"), "os-too-old", "needs JetPack 6.1"),
        (
            pytorch("cu126", "2.10.0"),
            jetson("6.2"),
            "gpu-unsupported",
            "Use torch 2.10.0 (JetPack 6's CUDA 12.6 build)",
        ),
        (f"{JP6}torch", jetson("7.2", python="3.10.12"), "gpu-unsupported", "older than your JetPack 7.2"),
        (f"{SBSA}torch", jetson("7.2"), "gpu-unsupported", "+cu130 from PyTorch's index for CUDA 13.0"),
        (pytorch("cu128", "2.9.1"), jetson("7.1", THOR), "gpu-unsupported", "torch 2.9.1+cu130"),
        (pytorch("cu130", "2.10.0"), jetson("7.0", THOR), "known-issue", "torch 2.11.0 or later"),
        (f"{JP6}torch==2.8.0\nnumpy>=2", jetson("6.2"), "numpy-abi", "numpy<2"),
        (f"{FOR_JETPACK_61}numpy", jetson("6.2"), "numpy-abi", "numpy<2"),
    ],
)
def test_a_reported_fault_is_a_warning_with_a_cure_for_that_jetpack(sandbox, text, on, rule, words):
    assert sandbox.given(text, on=on).faults() == {rule}
    finding = sandbox.finding(rule)
    assert finding["severity"] == "warning"
    assert words in finding["message"]
    assert "driver" not in finding["message"]


def test_a_list_of_kernels_that_was_seen_gives_an_error(sandbox):
    assert sandbox.given(pytorch("cu128", "2.10.0"), on=jetson("7.0", THOR)).findings() == {"gpu-unsupported": "error"}


@pytest.mark.parametrize(("text", "library"), [(f"{JP6}torch", "cuDSS"), (FOR_JETPACK_61, "cuSPARSELt")])
def test_an_undeclared_library_is_worth_knowing(sandbox, text, library):
    finding = sandbox.given(text, on=jetson("6.2")).finding("known-issue")
    assert finding["severity"] == "info"
    assert library in finding["message"]


def test_the_message_and_the_fix_name_the_same_release(sandbox):
    sandbox.given("torch\ntorchvision\ntorchaudio\n", on=jetson("6.2"))
    message = sandbox.finding("os-too-old")["message"]
    release = sandbox.fix("--change-versions").predicted()["torch"].partition("+")[0]
    assert f"Use torch {release} " in message
    assert sandbox.faults() == set()


def test_uv_is_given_an_index_rather_than_nvidias_single_wheel(sandbox):
    project = '[project]\nname = "a"\nversion = "1"\ndependencies = ["torch==2.5.1"]\n[tool.uv]\n'
    sandbox.given({"pyproject.toml": project}, on=jetson("6.2"))
    assert "torch 2.8.0 (JetPack 6's CUDA 12.6 build)" in sandbox.finding("cpu-only-build")["message"]


def test_an_orin_of_unknown_jetpack_is_not_moved(sandbox):
    sandbox.given("torch==2.9.1\n", on=jetson(None, jetson=True))
    assert "depends on its JetPack" in sandbox.finding("cpu-only-build")["message"]
    assert sandbox.fix("--change-versions").text() == "torch==2.9.1\n"


@pytest.mark.parametrize("gpu", [ORIN, "NVIDIA Jetson"])
@pytest.mark.parametrize("text", [f"{JP6}torch", pytorch("cu130", "2.12.0"), "torch"])
def test_a_build_for_some_jetpacks_has_no_verdict_on_an_unknown_one(sandbox, text, gpu):
    assert sandbox.given(text, on=jetson(None, gpu, jetson=True)).faults() == set()
    assert "unknown-build" in sandbox.findings()
    assert "fits" not in sandbox.run("check").out


@pytest.mark.parametrize("on", [jetson("6.2"), jetson("6.0"), jetson(None, jetson=True)])
@pytest.mark.parametrize(
    ("torch", "cuda", "torchvision"),
    [
        ("2.8.0", "12.6", "0.23.0"),
        ("2.7.0", "12.8", "0.22.0"),
        ("2.5.0a0+872d972e41.nv24.8", "12.6", "0.20.0a0+afc54f7"),
    ],
)
def test_an_installed_cuda_build_is_believed(sandbox, on, torch, cuda, torchvision):
    sandbox.given("torch\ntorchvision\n", on=on)
    packages = {"torchvision": torchvision}
    sandbox.environment = write_environment(sandbox.root / "venv", packages, python="3.10.12", arch="arm64")
    install(site_packages(sandbox.environment), "torch", torch, cuda=cuda)
    assert sandbox.faults() == set()
    assert sandbox.run("install", "--dry-run").out == "Nothing needs to be installed.\n"


def test_an_l4t_image_has_its_own_python_and_the_hosts_jetpack(sandbox):
    dockerfile = "FROM nvcr.io/nvidia/l4t-jetpack:r36.4.0\nRUN pip3 install torch==2.9.1\n"
    sandbox.given({"Dockerfile": dockerfile}, on=jetson("6.2", python="3.12.3"))
    assert "Use torch 2.9.1 (JetPack 6's CUDA 12.6 build)" in sandbox.finding("cpu-only-build")["message"]


@pytest.mark.parametrize("gpu", ["NVIDIA GB10", "NVIDIA GH200 480GB"])
def test_an_arm_server_is_no_jetson(sandbox, gpu):
    sandbox.given("torch==2.10.0", on=machine("linux", gpu, "580.95.05", "3.10.12", arch="aarch64"))
    assert "from PyTorch's index for CUDA 1" in sandbox.finding("cpu-only-build")["message"]


@pytest.mark.parametrize("command", ["check", "doctor", "matrix show"])
def test_no_report_shows_the_matrixs_own_name_for_a_build(sandbox, command):
    shown = sandbox.given(f"{JP6}torch==2.8.0\nnumpy>=2\n", on=jetson("6.2")).run(*command.split()).out
    assert "JetPack 6's CUDA 12.6" in shown and ".jp6" not in shown


@pytest.mark.parametrize(("jetpack", "folder"), [("5.0.2", "v502"), ("5.1", "v512"), ("5.1.4", "v512")])
def test_each_jetpack_5_is_fixed_with_nvidias_wheel(sandbox, jetpack, folder):
    sandbox.given("torch\n", on=jetson(jetpack)).fix("--change-versions")
    assert f"/jp/{folder}/pytorch/torch-" in sandbox.text()
    assert not sandbox.faults()
