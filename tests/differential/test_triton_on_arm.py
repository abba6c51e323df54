"""On Arm Linux torch 2.7 needs a triton that PyPI lacks. After `fix`, real uv and Poetry lock it for Arm alone."""

import subprocess
import sys

import pytest
from packaging.markers import Marker

from tests.differential.test_torch_dependencies import MACHINES, MIRROR, index  # noqa: F401
from tests.support.index import PYPI, installer_environ
from tests.support.sandbox import INDEX
from tests.support.tools import program
from torchready.formats.toml import parse_toml

PROJECT = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["torch==2.7.1"]\n'


def sources_on(arch, packages):
    """The last part of the address that torch and triton come from, in a lock of either tool."""
    values = {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": arch}
    found = {}
    for package in packages:
        if package["name"] == "a":
            continue
        markers = package.get("resolution-markers") or [package["markers"]]
        if any(Marker(text).evaluate(values) for text in markers):
            address = package["source"].get("registry") or package["source"]["url"]
            found[package["name"]] = address.rstrip("/").rpartition("/")[2]
    return found


@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_the_lock_takes_triton_from_the_index(index, sandbox, tool):  # noqa: F811
    table = "[tool.uv]\npackage = false\n" if tool == "uv" else "[tool.poetry]\npackage-mode = false\n"
    sandbox.given({"pyproject.toml": PROJECT + table}, on=MACHINES["aarch64"]).fix()
    assert not sandbox.faults()
    text = sandbox.text("pyproject.toml").replace(INDEX, index.url + MIRROR)
    default = f'\n[[tool.poetry.source]]\nname = "default"\nurl = "{index.url}{PYPI}"\npriority = "primary"\n'
    sandbox.given({"pyproject.toml": text + default * (tool == "poetry")})
    environ = installer_environ(index, sandbox.root) | {
        "POETRY_CACHE_DIR": str(sandbox.root / "poetry-cache"),
        "POETRY_CONFIG_DIR": str(sandbox.root / "poetry-config"),
        "POETRY_VIRTUALENVS_CREATE": "false",
        "POETRY_KEYRING_ENABLED": "false",
    }
    del environ["UV_NO_CONFIG"]
    environ |= {"XDG_CONFIG_HOME": str(sandbox.root / "none"), "XDG_CONFIG_DIRS": str(sandbox.root / "none")}
    command = ["uv", "lock", "--python", sys.executable] if tool == "uv" else [program("poetry"), "lock"]
    done = subprocess.run(command, cwd=sandbox.folder, env=environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    packages = parse_toml(sandbox.text(f"{tool}.lock"), "lock")["package"]
    assert sources_on("aarch64", packages) == {"torch": "cu128", "triton": "cu128"}
    assert sources_on("x86_64", packages) == {"torch": "simple", "triton": "simple"}
