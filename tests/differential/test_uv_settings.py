"""Real uv weighs its flags, variables and files of settings as torchready does."""

import random
import re
import subprocess
import sys

import pytest

from tests.differential.generate import seeds
from tests.support.environments import write, write_environment
from tests.support.index import PYPI, LoopbackIndex, installer_environ
from tests.support.sandbox import LINUX
from tests.support.systems import posix_only

VARIANTS = ("cpu", "cu118", "cu121", "cu124")
PROJECT = '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["torch==2.5.1"]\n'
FLAGS = ("default-index", "index", "index-url", "extra-index-url")


@pytest.fixture(scope="module")
def index():
    """Each directory has its own label, so the version that is picked says which one was asked."""
    with LoopbackIndex() as index:
        index.add(PYPI, "torch-2.5.1-py3-none-any.whl")
        for variant in VARIANTS:
            index.add(f"/pytorch/whl/{variant}", f"torch-2.5.1+{variant}-py3-none-any.whl")
        yield index


def table(chance, address, top):
    """A random table of settings, as `[tool.uv]` or as the top of a uv.toml."""

    def keys():
        lines = [f'index-url = "{address()}"', f'extra-index-url = ["{address()}"]']
        lines += ['index-strategy = "unsafe-best-match"']
        return "".join(f"{line}\n" for line in lines if chance.random() < 0.2)

    text = (f"[{top[:-1]}]\n" if top else "") + keys() + f"[{top}pip]\n{keys()}"
    if chance.random() < 0.4:
        text += f'[[{top}index]]\nname = "{chance.choice("ab")}"\nurl = "{address()}"\n'
        text += "default = true\n" * (chance.random() < 0.6)
    return text


@posix_only("moving uv's system-wide settings")
@pytest.mark.parametrize("command", ["pip", "project"])
@pytest.mark.parametrize("seed", seeds(12))
def test_uv_asks_the_predicted_index(seed, command, index, here, monkeypatch):
    chance = random.Random(seed)

    def address():
        return f"{index.url}/pytorch/whl/{chance.choice(VARIANTS)}"

    def given(flag):
        return f"{chance.choice(['', 'a='])}{address()}" if flag == "index" else address()

    variables = {f"UV_{flag.upper().replace('-', '_')}": given(flag) for flag in FLAGS if chance.random() < 0.15}
    variables |= {"XDG_CONFIG_HOME": str(here.root / "user"), "XDG_CONFIG_DIRS": str(here.root / "system")}
    files = {"pyproject.toml": PROJECT * (command == "project") + table(chance, address, "tool.uv.")}
    files |= {"uv.toml": table(chance, address, "")} if chance.random() < 0.2 else {}
    if command == "project" and 'name = "a"' in files["pyproject.toml"] and chance.random() < 0.7:
        files["pyproject.toml"] += '[tool.uv.sources]\ntorch = { index = "a" }\n'
    if command == "pip":
        line = chance.choice(["", "", f"--index-url {address()}", f"--extra-index-url {address()}"])
        files["requirements.txt"] = f"{line}\ntorch==2.5.1\n"
    # The system's file has the weakest default, which keeps uv away from every other host.
    default = f'index-url = "{index.url}{PYPI}"\n'
    write(here.root / "system/uv/uv.toml", default)
    user = write(here.root / "user/uv/uv.toml", table(chance, address, ""))
    if chance.random() < 0.1:
        variables |= {"UV_NO_CONFIG": "1", "UV_INDEX_URL": index.url + PYPI}
    elif chance.random() < 0.1:
        variables["UV_CONFIG_FILE"] = str(write(here.root / "other.toml", f'index-url = "{address()}"\n'))
    flags = [f"--{flag}={given(flag)}" for flag in FLAGS if chance.random() < 0.1]
    words = ["pip", "install", "-r", "requirements.txt"] if command == "pip" else ["sync"]
    if flags:
        files["Makefile"] = f"install:\n\tuv {' '.join([*words, *flags])}\n"
    here.given(files, on=LINUX)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    write_environment(here.folder / ".venv", python="3.12.4", os="linux", kind="uv")
    found = here.check("Makefile" if flags else "requirements.txt" if command == "pip" else "pyproject.toml")
    predicted = [one["variant"] for one in found["predictions"] if bool(one["route"]) == bool(flags)]

    environ = installer_environ(index, here.root)
    del environ["UV_NO_CONFIG"], environ["UV_INDEX_URL"]
    environ |= variables | {"UV_PROJECT_ENVIRONMENT": str(here.root / "real"), "UV_PYTHON": sys.executable}
    target = ["--target", str(here.root / "real")] if command == "pip" else []
    done = subprocess.run(["uv", *words, *flags, *target], cwd=here.folder, env=environ, capture_output=True, text=True)
    picked = re.search(r"\+ torch==2\.5\.1\+?(\w*)", done.stderr)
    assert picked, done.stderr
    assert predicted == [picked[1] or "cu124"], f"{variables}\n{files}\n{user.read_text()!r}"


@pytest.mark.parametrize("holder", ["pyproject.toml", "member/pyproject.toml"])
def test_uv_agrees_on_whose_index_counts_in_a_workspace(holder, index, sandbox):
    files = {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["member"]\n', "member/pyproject.toml": PROJECT}
    files[holder] += f'[[tool.uv.index]]\nurl = "{index.url}/pytorch/whl/cu118"\n'
    sandbox.given(files, on=LINUX)
    environ = installer_environ(index, sandbox.root) | {"UV_NO_CONFIG": "0", "UV_PYTHON": sys.executable}
    environ |= {"XDG_CONFIG_HOME": str(sandbox.root), "XDG_CONFIG_DIRS": str(sandbox.root)}
    predicted = sandbox.predicted()["torch"]
    subprocess.run(["uv", "lock"], cwd=sandbox.folder / "member", env=environ, capture_output=True, check=True)
    assert predicted == ("2.5.1+cu118" if "2.5.1+cu118" in sandbox.text("uv.lock") else "2.5.1+cu124")
