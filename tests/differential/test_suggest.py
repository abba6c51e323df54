"""Real pip, uv and Poetry run what `suggest` prints, one command after another, and get the builds that it names."""

import json
import re
import shlex
import subprocess
import venv
from importlib.metadata import distributions
from pathlib import Path

import pip
import pytest

from tests.differential.generate import seeds
from tests.differential.installing import UV_PLATFORMS, holds, marker_values, tags_of, wheel_for
from tests.differential.vendors import TAGS, publish, rewritten
from tests.support.index import PYPI, LoopbackIndex, Wheel, installer_environ
from tests.support.sandbox import LINUX, WINDOWS
from tests.support.suggesting import pasted, sampled_machine, suggested
from tests.support.tools import program
from torchready.formats.toml import parse_toml

SCATTER_PAGE = "/whl/torch-2.8.0+cu128.html"
FLASH_ATTN = "flash_attn-2.8.3+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl"
RADEON_ON_WINDOWS = 7
"""The seed of a machine whose torch needs other packages on Linux, for which Poetry locks too."""
PROJECT = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.10"\n\n[tool.poetry]\npackage-mode = false\n'


def with_capped_python(wheel):
    """As the real triton does, which makes a plain `poetry add` fail in a new project."""
    return wheel._replace(requires_python=">=3.10,<4") if "triton" in wheel.project else wheel


@pytest.fixture(scope="module")
def index():
    with LoopbackIndex() as index:
        publish(index, with_capped_python)
        index.add(PYPI, "tqdm-4.67.1-py3-none-any.whl", Wheel("timm-1.0.20-py3-none-any.whl", ["torch", "torchvision"]))
        index.add(PYPI, Wheel("needs_older_torch-1.0-py3-none-any.whl", ["torch<2.7"]))
        index.add_page(SCATTER_PAGE, f"torch_scatter-2.1.2+pt28cu128-cp312-cp312-{TAGS['linux-x86_64']}.whl")
        index.add_page("/Dao-AILab/flash-attention/releases/download/v2.8.3/all", Wheel(FLASH_ATTN, ["torch"]))
        yield index


class Terminal:
    """An empty environment, or a new Poetry project, that passes for one on a described machine."""

    def __init__(self, index, sandbox, on):
        self._index, self._on = index, on
        self._folder = sandbox.root / "real"
        venv.create(self._folder / "venv")
        self._python = next((self._folder / "venv").glob("*/python"))
        (self._folder / "only-pip").mkdir()
        (self._folder / "only-pip/pip").symlink_to(Path(pip.__file__).parent)
        # Poetry has no setting for its default index, and a primary source is what takes its place.
        default = f'\n[[tool.poetry.source]]\nname = "default"\nurl = "{index.url}{PYPI}"\npriority = "primary"\n'
        (self._folder / "pyproject.toml").write_text(PROJECT + default)

    def run(self, command) -> subprocess.CompletedProcess:
        on, environ = self._on, installer_environ(self._index, self._folder)
        command = re.sub(r"https://(github\.com|data\.pyg\.org)", self._index.url, rewritten(command, self._index))
        assert "https://" not in command
        name, *words = shlex.split(command)
        if name == "pip":
            start = [self._python, Path(__file__).with_name("pip_as.py"), on["os"], on["python"].rpartition(".")[0]]
            environ |= {"PYTHONPATH": str(self._folder / "only-pip"), "PIP_NO_COMPILE": "0"}
            environ |= {"MARKER_VALUES": json.dumps(marker_values(on)), "WHEEL_PLATFORMS": " ".join(tags_of(on))}
        elif name == "uv":
            start, platform = ["uv"], f"{on['arch'].replace('arm64', 'aarch64')}-{UV_PLATFORMS[on['os']]}"
            words += ["--python", self._python, "--python-version", on["python"], "--python-platform", platform]
        else:
            start = [program("poetry")]
            words += ["--lock"] * (words[0] == "add")
            environ |= {f"POETRY_{kind}_DIR": str(self._folder / "poetry") for kind in ("CACHE", "CONFIG")}
            environ |= {"POETRY_VIRTUALENVS_CREATE": "false", "POETRY_KEYRING_ENABLED": "false"}
        return subprocess.run([*start, *words], cwd=self._folder, env=environ, capture_output=True, text=True)

    def run_all(self, commands) -> dict[str, tuple[str, str]]:
        for command in commands:
            done = self.run(command)
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return self.packages()

    def packages(self) -> dict[str, tuple[str, str]]:
        """Return each package's version, and a text with its wheel's platform tag."""
        if (lock := self._folder / "poetry.lock").exists():
            locked = parse_toml(lock.read_text(), lock.name)["package"]
            return {
                item["name"].replace("_", "-"): (
                    item["version"],
                    wheel_for(self._on, [file["file"] for file in item["files"]]),
                )
                for item in locked
                if holds(item.get("markers"), self._on)
            }
        found = distributions(path=[str(path) for path in self._folder.glob("venv/lib/*/site-packages")])
        return {one.name.replace("_", "-"): (one.version, one.read_text("WHEEL")) for one in found}


def assert_installs_what_is_meant(index, sandbox, seed, installer):
    chance, variants, on = sampled_machine(seed)
    packages = chance.choice([["torch", "torchvision"], ["timm"], ["torch", "tqdm"], ["torchvision", "timm", "tqdm"]])
    result = suggested(sandbox, *packages, "--installer", installer, on=on)
    if not result["commands"]:
        # AMD has no build for some cards on Python 3.10.
        assert (variants, on["python"]) == ("rocm", "3.10.4")
        return
    assert not result["problems"]
    assert pasted(sandbox, "\n".join(result["commands"]), on=on).code == 0

    installed = Terminal(index, sandbox, on).run_all(result["commands"])

    assert set(packages) <= set(installed)
    for package in (package for package in result["packages"] if package["variant"]):
        version, tag = installed[package["name"]]
        assert version == package["requirement"].partition("==")[2]
        # A Jetson's wheels have the versions of PyPI's, and only their tag tells them apart.
        assert ("-linux_aarch64" in tag) == (".jp" in variants)
    assert re.match(variants, result["packages"][0]["variant"])


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("seed", seeds(6))
def test_pip_and_uv_install_what_is_meant(index, sandbox, seed, installer):
    assert_installs_what_is_meant(index, sandbox, seed, installer)


@pytest.mark.parametrize("seed", sorted({*seeds(3), RADEON_ON_WINDOWS}))
def test_poetry_locks_what_is_meant(index, sandbox, seed):
    assert_installs_what_is_meant(index, sandbox, seed, "poetry")


@pytest.mark.parametrize("installer", ["pip", "uv", "poetry"])
def test_add_ons_come_as_their_makers_wheels(index, sandbox, installer):
    packages = ["torch==2.8.0", "torch-scatter", "flash-attn==2.8.3", "--installer", installer]
    installed = Terminal(index, sandbox, LINUX).run_all(suggested(sandbox, *packages, on=LINUX)["commands"])
    assert {name: version.lower() for name, (version, _) in installed.items()} == {
        "torch": "2.8.0",
        "torch-scatter": "2.1.2+pt28cu128",
        "flash-attn": "2.8.3+cu12torch2.8cxx11abitrue",
    }


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_package_that_needs_another_torch_fails_and_does_not_replace_it(index, sandbox, installer):
    first, second = suggested(sandbox, "torch==2.8.0", "needs-older-torch", "--installer", installer)["commands"]
    terminal = Terminal(index, sandbox, WINDOWS)
    before = terminal.run_all([first])
    assert terminal.run(second).returncode != 0
    assert terminal.packages() == before
    assert before["torch"][0].startswith("2.8.0+cu")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_cpu_build_of_the_same_release_is_replaced(index, sandbox, installer):
    terminal = Terminal(index, sandbox, LINUX)
    cpu = suggested(sandbox, "torch==2.8.0+cpu", "--installer", installer, on=LINUX)
    assert terminal.run_all(cpu["commands"])["torch"][0] == "2.8.0+cpu"
    sandbox.given({}, on=LINUX, installed={"torch": "2.8.0+cpu"})
    assert terminal.run_all(suggested(sandbox, "torch", "--installer", installer)["commands"])["torch"][0] == "2.8.0"
