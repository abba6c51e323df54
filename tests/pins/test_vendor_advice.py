"""Advice stays with the GPU's vendor, and names the index and the extras."""

import pytest

from tests.support.environments import write_environment
from tests.support.sandbox import machine

RADEON = machine("windows", "RX 7900 XTX", None)
ORIN = machine("linux", "Jetson AGX Orin", None, "3.10.12", arch="aarch64", jetpack="6.2")
WINDOWS_ON_ARM = machine("windows", "RTX 5070", "616.10", arch="arm64")


@pytest.mark.parametrize(
    ("text", "on", "words"),
    [
        ("torch==2.13.0", RADEON, "Use torch[device-gfx1100] 2.13.0+rocm10.0.0 from AMD's index."),
        ("torch==2.14.0\ntorchvision==0.29.0", RADEON, "2.14.0+rocm10.1.0 with torchvision 0.29.0a0 from AMD's index"),
        # The index for one family of GPUs has 2.9.1, but is frozen.
        ("torch==2.9.1", RADEON, "torch[device-gfx1100] 2.11.0+rocm7.14.0 from AMD's multi-arch index"),
        # Nobody has seen 2.15.0 there for Windows.
        ("torch", RADEON, "2.14.0+rocm10.1.0"),
        ("torch", RADEON | {"python": "3.10.11"}, "use 64-bit Python 3.11, then use torch[device-gfx1100]"),
        ("torch==2.13.0", RADEON | {"os": "linux"}, "from PyTorch's rocm"),
        ("torch", WINDOWS_ON_ARM | {"python": "3.10.11"}, "2.14.0+cu134 from NVIDIA's index for Windows on Arm"),
    ],
)
def test_the_advice(sandbox, text, on, words):
    (finding,) = sandbox.given(text, on=on).check()["findings"]
    assert words in finding["message"]
    assert "driver" not in finding["message"]


@pytest.mark.parametrize(
    ("on", "torch", "command"),
    [
        (machine("linux", "RX 6700 XT", None), "2.13.0", "'torch[device-gfx1031]==2.13.0' --index-url https://stable"),
        (machine("linux", "Arc B580", None), "2.8.0", "torch==2.8.0 --index-url https://download.pytorch.org/whl/xpu"),
        (ORIN, "2.9.1", "torch==2.9.1 --index-url https://pypi.jetson-ai-lab.io/jp6/cu126"),
        (ORIN, "2.5.1", "'torch @ https://developer.download.nvidia.com/compute/redist/jp/v61/"),
    ],
)
def test_condas_cpu_torch_gives_way_to_the_vendors_wheel(sandbox, on, torch, command):
    sandbox.given({}, on=on)
    place = {"python": on["python"], "arch": "arm64" if on is ORIN else "x86_64"}
    sandbox.environment = write_environment(sandbox.root / "env", {"torch": torch}, kind="conda", **place)
    assert f"-m pip install {command}" in sandbox.finding("cpu-only-build")["message"]
