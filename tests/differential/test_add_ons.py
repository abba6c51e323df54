"""Real pip and uv install add-ons as torchready predicts, and after a fix they install ones that fit torch."""

import json
import platform
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.differential.sdists import Sdist
from tests.support.index import PYPI, LoopbackIndex, Wheel, installer_environ
from tests.support.sandbox import INDEX, machine
from tests.support.tools import program

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64") or sys.version_info >= (3, 13),
    reason="the markers that a fix writes are for the machine that is described",
)

PYTHON = f"3.{sys.version_info.minor}"
TAG = f"cp3{sys.version_info.minor}"
RTX_4090 = machine("linux", driver="580.95.05", python=PYTHON, toolkit="12.8")
RTX_5090 = machine("linux", "RTX 5090", "580.95.05", python=PYTHON)
WITH_OLD_PYTHON = machine("linux", "RTX 3090", "580.95.05", python="3.10", toolkit="11.7")
PYG = "https://data.pyg.org/whl"
PLACES = {
    INDEX: "/pytorch/whl",
    PYG: "/pyg",
    "https://github.com/Dao-AILab/flash-attention/releases/download/v2.8.3": "/flash",
}
TORCHES = {
    "1.13.1": "cu117",
    "2.4.0": "cu121",
    "2.6.0": "cu124",
    "2.7.0": "cu126",
    "2.7.1": "cu126",
    "2.8.0": "cu128",
    "2.9.1": "cu128",
    "2.12.0": "cu130",
    "2.12.1": "cu130",
    "2.13.0": "cu130",
    "2.16.0": "cu130",
}
"""With the variant of PyPI's wheel."""


def torch(release, variant, label=""):
    source = f"__version__ = '{release}+{variant}'"
    return Wheel(f"torch-{release}{label}-py3-none-any.whl", files={"torch/__init__.py": source})


def add_on(file_name, built_for):
    return Wheel(file_name, files={f"{file_name.partition('-')[0]}/__init__.py": f"BUILT_FOR = '{built_for}'"})


@pytest.fixture(scope="module")
def index():
    """Each sdist gets its torch, and states its requirements, as the real one does."""
    with LoopbackIndex() as index:
        index.add(PYPI, *(torch(release, variant) for release, variant in TORCHES.items()))
        index.add("/pytorch/whl/cu128", *(torch(release, "cu128", "+cu128") for release in ("2.7.0", "2.7.1", "2.8.0")))
        index.add(
            PYPI, *(f"{name}-1-py3-none-any.whl" for name in ("setuptools", "wheel", "packaging", "psutil", "ninja"))
        )
        index.add(PYPI, "numpy-1.26.4-py3-none-any.whl")
        for sdist in (
            Sdist("torch-scatter", "2.1.2"),
            Sdist("flash-attn", "2.8.3", metadata_version="2.2", dynamic=True),
            Sdist("grouped-gemm", "0.1.6", declares_torch=True),
        ):
            index.link(f"{PYPI}/{sdist.project}", PYPI, sdist)

        for build, release in (
            ("1.13.0+cu117", "2.1.1"),
            *((f"2.{n}", "2.1.2") for n in ("4.0+cu121", "7.0+cu128", "8.0+cu128", "12.0+cu130")),
        ):
            label = "pt" + re.sub(r"\.0\+|\.", "", build)
            index.add_page(
                f"/pyg/torch-{build}.html", add_on(f"torch_scatter-{release}+{label}-py3-none-linux_x86_64.whl", build)
            )
        index.add_page("/pyg/torch-2.13.0+cu130.html")
        flash = f"flash_attn-2.8.3+cu12torch2.8cxx11abiTRUE-{TAG}-{TAG}-linux_x86_64.whl"
        index.add_page("/flash/files.html", add_on(flash, "2.8.0+cu128"))
        yield index


class Installation:
    """A copy of the project, with every address on the loopback server, and a new environment."""

    def __init__(self, index, sandbox, **variables):
        self._index = index
        self._folder = sandbox.root / "for-installer"
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        for file in sandbox.folder.iterdir():
            (self._folder / file.name).write_text(self._on_loopback(file.read_text()))
        self._python = self._folder / ".venv/bin/python"
        self._environ = installer_environ(index, self._folder) | {"VIRTUAL_ENV": str(self._folder / ".venv")}
        self._environ |= variables
        del self._environ["UV_NO_CONFIG"]
        self._environ["XDG_CONFIG_HOME"] = self._environ["XDG_CONFIG_DIRS"] = str(self._folder / "no-configuration")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self._folder / ".venv"], check=True)

    def _on_loopback(self, text):
        for address, path in PLACES.items():
            text = text.replace(address, self._index.url + path)
        assert "https://" not in text
        return text

    def run(self, words):
        return subprocess.run(words, cwd=self._folder, env=self._environ, capture_output=True, text=True)

    def outcome(self, commands, module):
        """Run commands, and say "fits", "other torch", or "no torch" where a build could not import it."""
        for command in re.split(r" && |\n", self._on_loopback(commands).strip()):
            name, *words = shlex.split(command)
            start = [sys.executable, "-m", "pip", "--python", self._python] if name == "pip" else [name]
            done = self.run([*start, *words])
            if done.returncode:
                assert "No module named 'torch'" in done.stdout + done.stderr, done.stdout + done.stderr
                return "no torch"
        done = self.run([self._python, "-c", f"import torch, {module}; print(torch.__version__, {module}.BUILT_FOR)"])
        installed, built_for = (re.sub(r"\.[0-9]+\+", "+", build) for build in done.stdout.split())
        return "fits" if installed == built_for else "other torch"


INSTALLERS = {"pip": "pip install", "uv": "uv pip install"}


def given(sandbox, installer, text, on):
    return sandbox.given({"requirements.txt": text} | ({"uv.toml": "[pip]\n"} if installer == "uv" else {}), on=on)


def module_in(text):
    return re.search("torch-scatter|flash-attn|grouped-gemm", text).group().replace("-", "_")


@pytest.mark.parametrize("installer", INSTALLERS)
@pytest.mark.parametrize(
    ("on", "text", "real", "rules"),
    [
        pytest.param(
            RTX_4090, f"-f {PYG}/torch-2.8.0+cu128.html\ntorch==2.8.0\ntorch-scatter", "fits", set(), id="page"
        ),
        pytest.param(RTX_4090, "torch==2.8.0\ntorch-scatter", "no torch", {"extension-needs-wheel"}, id="no page"),
        pytest.param(
            RTX_4090,
            f"-f {PYG}/torch-2.4.0+cu121.html\ntorch==2.8.0\ntorch-scatter",
            "other torch",
            {"extension-mismatch"},
            id="old page",
        ),
        pytest.param(
            WITH_OLD_PYTHON,
            f"-f {PYG}/torch-1.13.0+cu117.html\ntorch==1.13.1\nnumpy<2\ntorch-scatter",
            "no torch",
            {"extension-needs-wheel"},
            id="newer sdist",
        ),
        pytest.param(
            RTX_4090 | {"toolkit": "13.0"},
            f"-f {PYG}/torch-2.13.0+cu130.html\ntorch==2.13.0\ntorch-scatter",
            "no torch",
            {"extension-needs-wheel"},
            id="empty page",
        ),
        pytest.param(RTX_4090, "torch==2.8.0\nflash-attn==2.8.3", "no torch", {"extension-needs-wheel"}, id="url"),
        pytest.param(
            RTX_5090,
            f"-f {PYG}/torch-2.4.0+cu121.html\ntorch==2.4.0\ntorch-scatter",
            "fits",
            {"gpu-unsupported"},
            id="move",
        ),
    ],
)
def test_a_requirements_file_before_and_after_its_fix(index, sandbox, installer, on, text, real, rules):
    command, module = f"{INSTALLERS[installer]} -r requirements.txt", module_in(text)
    assert given(sandbox, installer, text, on).faults() == rules
    assert Installation(index, sandbox).outcome(command, module) == real
    if rules:
        assert sandbox.fix("--change-versions").faults() == set()
        assert Installation(index, sandbox).outcome(command, module) == "fits"


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_build_and_the_commands_for_it(index, sandbox, installer):
    text = "torch==2.6.0\ngrouped-gemm==0.1.6"
    finding = given(sandbox, installer, text, RTX_4090).finding("extension-needs-wheel")
    assert finding["severity"] != "info"
    assert (
        Installation(index, sandbox).outcome(f"{INSTALLERS[installer]} -r requirements.txt", module_in(text))
        == "other torch"
    )
    command = next(fix["command"] for fix in finding["fixes"] if fix["command"])
    assert Installation(index, sandbox).outcome(command, module_in(text)) == "fits"


@pytest.mark.parametrize(
    ("install", "real"),
    [
        ("pip install", "other torch"),
        ("pip install --no-build-isolation", "fits"),
        ("uv pip install", "other torch"),
        ("uv pip install --no-build-isolation-package grouped-gemm", "fits"),
    ],
)
def test_isolation_in_a_script(index, sandbox, install, real):
    sandbox.given({"install.sh": f"pip install torch==2.6.0\n{install} grouped-gemm==0.1.6\n"}, on=RTX_4090)
    assert Installation(index, sandbox).outcome(sandbox.text("install.sh"), "grouped_gemm") == real
    assert sandbox.faults() == (set() if real == "fits" else {"extension-needs-wheel"})
    assert Installation(index, sandbox).outcome(sandbox.fix().text("install.sh"), "grouped_gemm") == "fits"


@pytest.mark.parametrize(("value", "real"), [("0", "fits"), ("1", "other torch")])
def test_pips_variable_is_inverted(index, sandbox, value, real):
    commands = "pip install torch==2.6.0\npip install grouped-gemm==0.1.6\n"
    sandbox.given({"install.sh": f"export PIP_NO_BUILD_ISOLATION={value}\n{commands}"}, on=RTX_4090)
    assert Installation(index, sandbox, PIP_NO_BUILD_ISOLATION=value).outcome(commands, "grouped_gemm") == real
    assert sandbox.faults() == (set() if real == "fits" else {"extension-needs-wheel"})


@pytest.mark.parametrize(
    ("dependencies", "real"),
    [
        (["torch==2.8.0", "torch-scatter"], "no torch"),
        (["torch==2.8.0", "flash-attn==2.8.3"], "no torch"),
        (["torch==2.9.1", "flash-attn==2.8.3"], "no torch"),
        (["torch==2.6.0", "grouped-gemm==0.1.6"], "other torch"),
    ],
)
def test_a_uv_project_before_and_after_its_fix(index, sandbox, dependencies, real):
    text = f'[project]\nname = "app"\nversion = "1"\nrequires-python = ">={PYTHON}"\n'
    sandbox.given({"pyproject.toml": f"{text}dependencies = {json.dumps(dependencies)}\n[tool.uv]\n"}, on=RTX_4090)
    module = module_in(dependencies[1])
    assert sandbox.faults() == {"extension-needs-wheel"}
    assert Installation(index, sandbox).outcome("uv sync", module) == real
    assert sandbox.fix().faults() == set()
    assert Installation(index, sandbox).outcome("uv sync", module) == "fits"


def test_a_scripts_block_gives_the_build_its_torch(index, sandbox):
    block = '# /// script\n# dependencies = ["torch==2.6.0", "grouped-gemm==0.1.6"]\n# ///\n'
    script = block + "import torch, grouped_gemm\nprint(grouped_gemm.BUILT_FOR)\n"
    sandbox.given({"train.py": script}, on=RTX_4090 | {"toolkit": "12.4"})
    assert Installation(index, sandbox).run(["uv", "run", "train.py"]).stdout == "2.16.0+cu130\n"
    assert sandbox.fix().faults() == set()
    assert Installation(index, sandbox).run(["uv", "run", "train.py"]).stdout == "2.6.0+cu124\n"


@pytest.mark.parametrize("add_on", ['torch-scatter = "2.1.2"', 'flash-attn = "2.8.3"'])
def test_poetry_installs_the_makers_wheel(index, sandbox, add_on):
    text = f'[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "~{PYTHON}"\ntorch = "2.8.0"\n'
    assert sandbox.given({"pyproject.toml": f"{text}{add_on}\n"}, on=RTX_4090).fix().faults() == set()
    # Poetry has no setting for its default index, and a primary source is what takes its place.
    default = f'\n[[tool.poetry.source]]\nname = "default"\nurl = "{index.url}{PYPI}"\npriority = "primary"\n'
    sandbox.given({"pyproject.toml": sandbox.text("pyproject.toml") + default})
    folders = {name: str(sandbox.root / name) for name in ("POETRY_CACHE_DIR", "POETRY_CONFIG_DIR")}
    installation = Installation(index, sandbox, POETRY_KEYRING_ENABLED="false", **folders)
    assert installation.outcome(f"{shlex.quote(str(program('poetry')))} install", module_in(add_on)) == "fits"
