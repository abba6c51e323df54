"""The .vsix carries all that the server needs, on any supported Python."""

import json
import os
import re
import subprocess
import zipfile

import pytest

from tests.support.environments import write
from tests.support.pythons import old_python
from torchready import __version__
from torchready.rules.registry import RULES

EVERY_MODULE = """
import importlib, pkgutil, sys
sys.path.insert(0, sys.argv[1])
import torchready
for module in pkgutil.walk_packages(torchready.__path__, "torchready."):
    if not module.name.startswith(("torchready.agent.", "torchready.__main__")):
        importlib.import_module(module.name)
"""


def test_it_is_small_and_pure_and_has_the_licences(vsix):
    with zipfile.ZipFile(vsix) as archive:
        names = archive.namelist()
        notices = archive.read("extension/ThirdPartyNotices.txt").decode()
        manifest = json.loads(archive.read("extension/package.json"))
    assert vsix.stat().st_size < 5_000_000
    assert manifest["version"] == __version__
    assert not [name for name in names if name.endswith((".so", ".pyd", ".dll", ".dylib", ".node", ".pyc"))]
    assert "extension/LICENSE.txt" in names
    libraries = {name.split("/")[3].split("-")[0] for name in names if name.endswith(".dist-info/METADATA")}
    assert {"pygls", "nvidia_ml_py"} < libraries
    for library in (*libraries, "vscode-languageclient"):
        assert f"\n{library} " in f"\n{notices}"


def test_it_has_every_page_and_picture_that_it_refers_to(vsix):
    with zipfile.ZipFile(vsix) as archive:
        names = {name.removeprefix("extension/") for name in archive.namelist()}
        (walkthrough,) = json.loads(archive.read("extension/package.json"))["contributes"]["walkthroughs"]
        listing = archive.read("extension/readme.md").decode() + archive.read("extension/changelog.md").decode()
    assert {f"docs/{rule}.md" for rule in RULES} <= names
    assert {step["media"]["svg"] for step in walkthrough["steps"]} <= names
    assert not re.findall(r"\]\((?!https:).*", listing), "the extension's page can show nothing else"


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_the_bundled_server_runs_on_a_python_with_no_packages(installed, version, tmp_path):
    python = [old_python(version), "-I", "-S", "-B"]
    subprocess.run([*python, "-c", EVERY_MODULE, installed / "python/libs"], check=True)

    write(tmp_path / "requirements.txt", "torch==2.5.1\n")
    write(tmp_path / "rtx.toml", 'os = "linux"\npython = "3.12.4"\ndriver = "580.95"\ngpus = [{ name = "RTX 5090" }]\n')
    command = [*python, installed / "python/launch.py", "check", "--machine=rtx.toml", "--format=json"]
    done = subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path), "PATH": os.defpath}, capture_output=True)
    assert "gpu-unsupported" in [finding["rule"] for finding in json.loads(done.stdout)["findings"]]
