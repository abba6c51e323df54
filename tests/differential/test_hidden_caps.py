"""After a fix, a cap on torch that torchready cannot see stops real pip and uv, and never leads to a CPU build."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.differential.world import MIRROR, World
from tests.support.index import PYPI, LoopbackIndex, Wheel, installer_environ
from tests.support.sandbox import INDEX, machine
from torchready.formats.toml import parse_toml

RTX_5090 = machine("windows", "RTX 5090")


@pytest.fixture(scope="module")
def world():
    with LoopbackIndex() as index:
        index.add(PYPI, Wheel("low_cap-1.0-py3-none-any.whl", ["torch<2.6"]))
        index.add(PYPI, Wheel("high_cap-1.0-py3-none-any.whl", ["torch<2.14"]))
        yield World(index)


def installed_torch(installer, world, sandbox, text):
    """Its version on Windows, or None when the installer names a conflict."""
    file = sandbox.root / "for-installer.txt"
    file.write_text(text.replace(INDEX, world.index.url + MIRROR))
    if installer == "pip":
        command = [sys.executable, Path(__file__).with_name("pip_as.py"), "windows", "3.12", "install", "-r", file]
        command += ["--dry-run", "--quiet", "--report", "-", "--ignore-installed", "--only-binary", ":all:"]
        command += ["--python-version", "3.12.4", "--platform=win_amd64"]
    else:
        command = ["uv", "pip", "compile", file, "--format", "pylock.toml", "--python", sys.executable]
        command += ["--python-version", "3.12.4", "--python-platform", "windows"]
    done = subprocess.run(command, env=installer_environ(world.index, sandbox.root), capture_output=True, text=True)
    if done.returncode:
        assert "ResolutionImpossible" in done.stderr or "No solution found" in done.stderr, done.stderr
        return None
    if installer == "pip":
        packages = [item["metadata"] for item in json.loads(done.stdout)["install"]]
    else:
        packages = parse_toml(done.stdout, "pylock.toml")["packages"]
    return next(package["version"] for package in packages if package["name"] == "torch")


def fixed(sandbox, text):
    return sandbox.given(text, RTX_5090).fix("--change-versions").text()


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("asks", ["torch", "torch>=2,<2.15", "torchvision"])
def test_a_cap_below_the_index_fails_loudly(world, sandbox, installer, asks):
    text = fixed(sandbox, f"{asks}\nlow-cap\n")
    assert installed_torch(installer, world, sandbox, text) is None

    without_floor = "".join(line for line in text.splitlines(keepends=True) if "win32" not in line)
    assert installed_torch(installer, world, sandbox, without_floor) == "2.5.1"


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_cap_within_the_index_still_gets_a_cuda_build(world, sandbox, installer):
    assert installed_torch(installer, world, sandbox, fixed(sandbox, "torch\nhigh-cap\n")).startswith("2.13.0+cu")
