"""Each rule fires where it should, at the right severity, and says what was seen."""

import pytest

from tests.support.environments import site_packages
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, PASCAL, WINDOWS, machine

pytestmark = pytest.mark.usefixtures("warm_matrix")


def extra(variant):
    return f"--extra-index-url {INDEX}/{variant}\n"


FAULTS = [
    ("torch=2.5.1", LINUX, "invalid-requirement", "error", "torch==2.5.1"),
    ("torch==2.5.1 torchvision==0.20.1", LINUX, "invalid-requirement", "error", "several packages"),
    (f"--extra-index-url {INDEX}/cu124 torch==2.5.1", LINUX, "ignored-option", "warning", "not installed"),
    ("torch_vision==0.20.1", LINUX, "wrong-package-name", "error", "torchvision"),
    ("torch==3.4.0+cu150", WINDOWS, "missing-index", "warning", "cu150/torch/"),
    (f"--index-url {INDEX}/cu122\ntorch", WINDOWS, "wrong-index", "error", "no cu122 index"),
    (extra("cu118") + "torch==2.5.1+cu121", WINDOWS, "wrong-index", "error", "no +cu121 builds"),
    (
        f"-f {INDEX}/cu124/torch/\ntorch==2.5.1\ntorchvision==0.20.1+cu124",
        WINDOWS,
        "wrong-index",
        "error",
        "only torch",
    ),
    (f"--index-url {INDEX}/cu124\ntorch==2.5.1", MAC, "wrong-index", "error", "for this platform"),
    ("torch==2.5.1\ntorch==2.6.0", LINUX, "no-such-build", "error", "both torch==2.5.1 and torch==2.6.0"),
    (f"-i {INDEX}/cu128\ntorch==2.7.1\nrequests>=2.31", WINDOWS, "index-shadows-pypi", "warning", "than 2.28.1"),
    (
        f"-i {INDEX}/cu126\ntorch==2.9.1",
        machine("linux", "Orin", "540.4.0", arch="aarch64"),
        "gpu-unsupported",
        "warning",
        "JetPack",
    ),
    ("torch==2.7.1\ntorchcodec==0.5", WINDOWS, "no-such-build", "error", "PyPI has no torchcodec==0.5 for Windows"),
    ("torch\ntorchtext==0.15.2", LINUX, "python-unsupported", "error", "torchtext==0.15.2 has no wheel"),
    ("torch==2.5.3", LINUX, "no-such-build", "error", "never published for any platform,"),
    ("torch>2.5.1,<2.6", LINUX, "no-such-build", "error", "never published for any platform,"),
    ("torchaudio==0.5.0", WINDOWS, "no-such-build", "error", "never published for Windows,"),
    ("torch==0.3.1", WINDOWS, "no-such-build", "error", "never published for Windows,"),
    ("torch>=2.3", MAC | {"arch": "x86_64"}, "no-such-build", "error", "the newest there is 2.2.2"),
    ("torch==0.4.0", WINDOWS, "python-unsupported", "error", "It needs Python 3.5 or 3.6"),
    (extra("cu121") + "torch==2.5.1+cu121", MAC, "no-such-build", "error", "macOS"),
    (extra("cu101") + "torch==1.4.0+cu101", machine(python="3.7.9"), "no-such-build", "error", "has no + suffix"),
    ("torch==2.14.0\ntorchaudio==2.14.0", LINUX, "no-such-build", "warning", "2.11.1"),
    (f"{INDEX}/cu124/torch-2.5.1%2Bcu124-cp312-cp312-win_amd64.whl", LINUX, "no-such-build", "error", "win_amd64"),
    (f"{INDEX}/cu124/torch-2.5.1%2Bcu124-cp310-cp310-win_amd64.whl", WINDOWS, "python-unsupported", "error", "3.10"),
    ("torch==2.0.1", LINUX, "python-unsupported", "error", "Python 3.8 to 3.11"),
    ("torch==2.5.1", machine("linux", python="3.13.1t"), "python-unsupported", "error", "3.13t"),
    ("torch", LINUX | {"glibc": "musl"}, "libc-unsupported", "error", "musl"),
    ("torch==2.9.1\nnvidia-cublas-cu12==12.8.4.1", MAC, "platform-unsupported-package", "error", "Linux and Windows"),
    (extra("cu124") + "torch", WINDOWS, "cpu-only-build", "warning", "older ones on the cu124 index"),
    ("torch==2.9.1", machine("linux", "H100", arch="aarch64"), "cpu-only-build", "warning", "H100"),
    ("transformers[torch]", WINDOWS, "cpu-only-build", "warning", "transformers pulls in"),
    (extra("rocm6.2") + "torch==2.5.1", LINUX, "wrong-accelerator", "warning", "AMD"),
    ("torch==2.5.1", LINUX | {"driver": "broken"}, "driver-broken", "error", "Reboot"),
    (extra("cu121") + "torch==2.5.1", machine(driver="528.02"), "driver-too-old", "warning", "528.33"),
    ("torch==2.5.1", machine("linux", driver="440.33", wsl=True), "driver-too-old", "error", "in Windows"),
    ("torch==2.5.1", BLACKWELL, "gpu-unsupported", "error", "2.7.0+cu128"),
    ("torch==2.8.0", PASCAL, "gpu-unsupported", "error", "2.8.0+cu126"),
    ("torch\ntorchvision==0.20.1\ntorchaudio==2.4.1", LINUX, "companion-mismatch", "error", "needs torch 2.4.1"),
    (f"-f {INDEX}/cu124/torch/\ntorch==2.5.1\ntorchvision", WINDOWS, "companion-mismatch", "warning", "CPU-only"),
    (f"-f {INDEX}/cu118/torch/\ntorch==2.5.1\ntorchaudio==2.5.1", LINUX, "companion-mismatch", "error", "CUDA 12.4"),
    ("torch==2.5.1\nxformers==0.0.30", LINUX, "companion-mismatch", "error", "2.7.0"),
    ("torch==2.2.2\nnumpy", LINUX, "numpy-abi", "warning", "numpy<2"),
    ("torch==2.2.2\nnumpy>=2", LINUX, "numpy-abi", "error", "numpy>=2"),
    ("torch==2.5.1\n-r missing.txt", LINUX, "unreadable-file", "warning", "does not exist"),
]
HEALTHY = {
    "a CUDA 12.8 build on a CUDA 12.2 driver": ("torch==2.9.1", machine("linux", driver="535.183.01")),
    "a CUDA build with no GPU": ("torch==2.5.1", machine("linux", gpu=None)),
    "a CPU build with no GPU": ("torch==2.5.1", machine(gpu=None)),
    "a CPU build with every GPU hidden": ("torch==2.5.1", WINDOWS | {"env": {"CUDA_VISIBLE_DEVICES": ""}}),
    "the unsupported GPU is hidden": (
        "torch==2.5.1",
        machine(
            "linux", ["RTX 4090", "RTX 5090"], env={"CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        ),
    ),
    "only the system is known": ("torch", {"os": "windows"}),
    "the driver is unknown": ("torch", LINUX | {"driver": "unknown"}),
    "an old driver that reports a newer CUDA": ("torch", machine("linux", "A100", "535.183.01", driver_cuda="13.2")),
    "no pins on a Mac": ("torch\ntorchvision\ntorchaudio", MAC),
    "scipy keeps numpy below 2": ("torch==2.2.2\nnumpy\nscipy==1.11.4", LINUX),
    "Python 3.8 has no numpy 2": ("torch==2.2.2\nnumpy", machine("linux", python="3.8.10")),
    "an old torch with numpy unlisted": ("torch==2.2.2\ntorchvision", LINUX),
    "vllm pins torch and torchaudio": ("vllm==0.19.0\ntorchaudio", LINUX),
    "PyTorch's index has the other packages": (f"--index-url {INDEX}/cu124\ntorch==2.5.1\nnumpy\npillow", WINDOWS),
    "the CPU index is asked for": (extra("cpu") + "torch", WINDOWS),
    "a release newer than the matrix": (extra("cu126") + "torch==2.15.0+cu126", WINDOWS),
    "names that only resemble torch": (
        "torchsde @ https://example.org/x.zip\npytorch-lightning-bolts\ntorch-directml oops",
        LINUX,
    ),
    "a portable NVIDIA package on a Mac": ("nvidia-ml-py\ntorch==2.9.1", MAC),
    "a missing include with no torch": ("flask\n-r missing.txt", LINUX),
}


@pytest.mark.parametrize(
    ("text", "on", "rule", "severity", "words"), FAULTS, ids=[f"{row[2]}-{n}" for n, row in enumerate(FAULTS)]
)
def test_fault(sandbox, text, on, rule, severity, words):
    assert sandbox.given(text, on=on).faults() == {rule}
    finding = sandbox.finding(rule)
    assert finding["severity"] == severity
    assert words in finding["message"]


@pytest.mark.parametrize(("text", "on"), HEALTHY.values(), ids=HEALTHY)
def test_healthy(sandbox, text, on):
    assert sandbox.given(text, on=on).faults() == set()


@pytest.mark.parametrize(
    ("on", "text", "words"),
    [
        (machine("linux", "RTX 5090", "470.82.01"), "torch==2.7.1", "No build works with this driver"),
        (machine("linux", "RTX 5090", python="3.8.10"), "torch==2.4.1", "No build works with this Python"),
        (machine("linux", "GTX 680", "470.82.01", "3.8.10"), "torch==1.8.1", "No published build of torch supports"),
        (BLACKWELL | {"python": "3.11.9"}, "torch==2.3.1\ntorchtext==0.18.0", "No version of torchtext works"),
        (machine("linux", ["Tesla K80", "RTX 5090"]), "torch==2.7.1", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_where_nothing_fits_the_obstacle_is_named(sandbox, on, text, words):
    finding = sandbox.given(text, on=on).finding("gpu-unsupported")
    assert words in finding["message"]
    assert finding["fixes"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("torch>2.5.1,<2.6", "Move torch to 2.5.1,"),
        ("torch~=2.4.3", "Move torch to 2.4.1,"),
        ("torch==2.3.5.*", "Move torch to 2.3.1,"),
        ("torch<0.3", "Move torch to 2.2.0,"),
        ("torchvision==0.20.9", "Move torchvision to 0.20.1, cap torch at 2.5.1, and use"),
        ("torchvision>0.20.1,<0.21", "Move torchvision to 0.20.1,"),
        ("torchvision<0.15", "Move torchvision to 0.17.0,"),
        ("torchvision==0.14.*", "Move torchvision to 0.17.0,"),
        ("torchaudio==2.4.7", "Move torchaudio to 2.4.1,"),
        ("torchvision==0.20.1\ntorchaudio==2.4.1", "Move torchaudio to 2.5.1,"),
    ],
)
def test_a_pin_that_installs_nothing_moves_to_its_neighbour_and_not_to_the_newest(sandbox, text, title):
    (rule,) = sandbox.given(text, on=WINDOWS).faults()
    assert sandbox.finding(rule)["fixes"][0]["description"].startswith(title)


def test_without_a_python_only_what_holds_for_every_one_is_reported(sandbox):
    assert sandbox.given("torch==2.5.1", on=machine(python=None)).faults() == {"cpu-only-build"}
    assert sandbox.given("torch", on=machine("linux", driver="535.183.01", python=None)).faults() == set()
    assert sandbox.predicted() == {"torch": None}


def test_an_assumed_python_is_named(sandbox):
    sandbox.given({"requirements.txt": "torch==2.0.1", ".python-version": "3.13"}, on=machine(python=None))
    assert "assumes Python 3.13, from .python-version" in sandbox.finding("python-unsupported")["message"]


def test_the_last_series_for_a_gpu_is_pointed_out(sandbox):
    assert sandbox.given(extra("cu126") + "torch==2.14.1", on=PASCAL).findings() == {"last-supported-release": "info"}
    assert sandbox.given(extra("cu126") + "torch==2.13.0").findings() == {}


@pytest.mark.parametrize(
    ("text", "on", "installed", "findings", "status"),
    [
        ("torch==2.5.1+cu121", WINDOWS, {"torch": "2.5.1+cu121"}, {"missing-index": "info"}, "ready"),
        (
            extra("cu124") + "torch==2.6.0",
            WINDOWS,
            {"torch": "2.5.1+cu124"},
            {"installed-mismatch": "warning"},
            "problem",
        ),
        ("torch", WINDOWS, {"torch": "2.5.1+cpu"}, {"cpu-only-build": "warning"}, "problem"),
        (
            "",
            WINDOWS,
            {"torch": "2.5.1+cu124", "torchvision": "0.20.1+cpu"},
            {"companion-mismatch": "warning"},
            "problem",
        ),
        ("", LINUX, {"torch": "2.17.0.dev20261201+cu134"}, {"unknown-build": "info"}, "unknown"),
        ("", machine("linux", gpu=None, other_gpus=["amd"]), {"torch": "2.5.1+rocm6.2"}, {}, "unknown"),
        ("torch", MAC, {"torch": "2.9.1"}, {}, "ready"),
        ("torch", machine("linux", gpu=None), {"torch": "2.9.1+cu128"}, {}, "cpu"),
        ("torch", LINUX, {}, {}, "not-installed"),
        ("flask", LINUX, {"flask": "3.0.3"}, {}, "no-torch"),
    ],
)
def test_environment(sandbox, text, on, installed, findings, status):
    assert sandbox.given(text, on=on, installed=installed).findings() == findings
    assert sandbox.check()["status"] == status


def test_a_half_done_install_is_the_only_finding(sandbox):
    sandbox.given("", installed={"torch": "2.5.1+cpu"})
    site = site_packages(sandbox.environment)
    (site / "torch").rename(site / "~orch")
    finding = sandbox.finding("broken-environment")
    assert (sandbox.faults(), finding["path"]) == ({"broken-environment"}, None)


def test_silencing(sandbox):
    assert sandbox.given("torch==2.5.1  # torchready: ignore[cpu-only-build]").findings() == {}
    assert sandbox.given("torch==2.5.1  # torchready: ignore[numpy-abi]").faults() == {"cpu-only-build"}
    assert sandbox.given({"torchready.toml": 'ignore = ["cpu-only-build"]'}).check()["status"] == "not-installed"


def test_a_lesser_companion_is_judged_by_its_label(sandbox):
    sandbox.given("", on=LINUX, installed={"torch": "2.1.2+cu121", "xformers": "0.0.23.post1+cu118"})
    assert sandbox.findings()["companion-mismatch"] == "warning"
