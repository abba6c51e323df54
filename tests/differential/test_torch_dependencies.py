"""Real pip and uv pass over a torch whose own dependencies cannot be had, as torchready predicts."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.index import PYPI, LoopbackIndex, Wheel, installer_environ
from tests.support.sandbox import INDEX, machine
from torchready.formats.toml import parse_toml

MIRROR = "/pytorch/whl"
MACHINES = {
    "aarch64": machine("linux", "H100", "580.95.05", arch="aarch64"),
    "x86_64": machine("linux", "H100", "580.95.05"),
}
ON_X86 = "platform_system == 'Linux' and platform_machine == 'x86_64'"


def wheel(name, arch, *requires):
    return Wheel(f"{name}-cp312-cp312-manylinux_2_28_{arch}.whl", requires)


@pytest.fixture(scope="module")
def index():
    """The requirements are those of the real wheels."""
    with LoopbackIndex() as index:
        for arch in MACHINES:
            index.add(PYPI, wheel("torch-2.7.1", arch, f"triton==3.3.1; {ON_X86}"))
            index.add(PYPI, wheel("torch-2.6.0", arch, f"triton==3.2.0; {ON_X86}"))
            index.add(f"{MIRROR}/cu128", wheel("torch-2.7.1+cu128", arch, "triton==3.3.1"), wheel("triton-3.3.1", arch))
            index.add(f"{MIRROR}/cpu", wheel("torch-2.7.1+cpu", arch))
        index.add(PYPI, wheel("triton-3.3.1", "x86_64"), wheel("triton-3.2.0", "x86_64"))
        for variant, triton in (("rocm6.3", "pytorch_triton_rocm"), ("xpu", "pytorch_triton_xpu")):
            torch = wheel(f"torch-2.7.1+{variant}", "x86_64", f"{triton}==3.3.1")
            index.add(f"{MIRROR}/{variant}", torch, wheel(f"{triton}-3.3.1", "x86_64"))
        yield index


def installed_torch(installer, index, sandbox, arch):
    """Its version, or None when the install fails."""
    file = sandbox.root / "for-installer.txt"
    file.write_text(sandbox.text().replace(INDEX, index.url + MIRROR))
    if installer == "pip":
        command = [sys.executable, Path(__file__).with_name("pip_as.py"), "linux", "3.12", "install", "-r", file]
        command += ["--dry-run", "--quiet", "--report", "-", "--ignore-installed", "--only-binary", ":all:"]
        command += ["--python-version", "3.12.4", f"--platform=manylinux_2_28_{arch}"]
    else:
        command = ["uv", "pip", "compile", file, "--format", "pylock.toml", "--python", sys.executable]
        command += ["--python-version", "3.12.4", "--python-platform", f"{arch}-manylinux_2_28"]
    done = subprocess.run(command, env=installer_environ(index, sandbox.root), capture_output=True, text=True)
    if done.returncode:
        assert "triton" in done.stdout + done.stderr, done.stderr
        return None
    if installer == "pip":
        packages = [item["metadata"] for item in json.loads(done.stdout)["install"]]
    else:
        packages = parse_toml(done.stdout, "pylock.toml")["packages"]
    return next(package["version"] for package in packages if package["name"] == "torch")


def given(sandbox, installer, arch, text):
    return sandbox.given(
        {"requirements.txt": text} | ({"uv.toml": "[pip]\nstrict = true\n"} if installer == "uv" else {}),
        on=MACHINES[arch],
    )


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize(
    ("arch", "text", "real", "predicted", "rules"),
    [
        ("aarch64", f"-f {INDEX}/cu128/torch/\ntorch==2.7.1", "2.7.1", "2.7.1+cpu", {"cpu-only-build"}),
        ("aarch64", f"-f {INDEX}/cu128/torch/\ntorch==2.7.1+cu128", None, None, {"missing-index"}),
        (
            "aarch64",
            f"-f {INDEX}/cu128/torch/\n-f {INDEX}/cu128/triton/\ntorch==2.7.1",
            "2.7.1+cu128",
            "2.7.1+cu128",
            set(),
        ),
        ("aarch64", f"--extra-index-url {INDEX}/cu128\ntorch==2.7.1", "2.7.1+cu128", "2.7.1+cu128", set()),
        ("x86_64", f"-f {INDEX}/cu128/torch/\ntorch==2.7.1", "2.7.1+cu128", "2.7.1+cu128", set()),
        ("x86_64", f"-f {INDEX}/rocm6.3/torch/\ntorch==2.7.1", "2.7.1", "2.7.1+cu126", set()),
        ("x86_64", f"-f {INDEX}/xpu/torch/\ntorch==2.7.1+xpu", None, None, {"missing-index"}),
        ("x86_64", "torch==2.7.1\ntriton==3.2.0", None, None, {"companion-mismatch"}),
        ("x86_64", "torch>=2.6,<2.8\ntriton<3.3", "2.6.0", "2.6.0+cu124", set()),
        ("x86_64", f"-f {INDEX}/cpu/torch/\ntorch==2.7.1\ntriton==3.2.0", "2.7.1+cpu", "2.7.1+cpu", set()),
    ],
)
def test_the_installer_agrees(index, sandbox, installer, arch, text, real, predicted, rules):
    given(sandbox, installer, arch, f"{text}\n")
    assert installed_torch(installer, index, sandbox, arch) == real
    assert (sandbox.predicted()["torch"], sandbox.faults()) == (predicted, rules)


@pytest.mark.parametrize(
    ("arch", "text", "real"),
    [
        ("aarch64", "torch==2.7.1", "2.7.1+cu128"),
        ("aarch64", f"-f {INDEX}/cu128/torch/\ntorch==2.7.1", "2.7.1+cu128"),
        ("x86_64", "torch==2.7.1\ntriton==3.2.0", "2.7.1"),
    ],
)
def test_pip_gets_a_cuda_build_after_the_fix(index, sandbox, arch, text, real):
    given(sandbox, "pip", arch, f"{text}\n").fix("--change-versions")
    assert installed_torch("pip", index, sandbox, arch) == real
    assert not sandbox.faults()
