"""Real Poetry locks what torchready predicts, and fixed projects lock to a build that fits."""

import random
import shutil
import subprocess

import pytest

from tests.differential.generate import poetry_project, sample, seeds
from tests.differential.verdicts import compare
from tests.support.index import PYPI, installer_environ
from tests.support.sandbox import INDEX
from tests.support.tools import program
from torchready.formats.toml import parse_toml


def locked(world, sandbox, one):
    """What `poetry install` would install from a new lock file, or None if it would fail."""
    folder = sandbox.root / "for-poetry"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    # Poetry has no setting for its default index, and a primary source is what takes its place.
    default = f'\n[[tool.poetry.source]]\nname = "default"\nurl = "{world.index.url}{PYPI}"\npriority = "primary"\n'
    (folder / "pyproject.toml").write_text(sandbox.text("pyproject.toml").replace(INDEX, world.mirror) + default)
    environ = installer_environ(world.index, sandbox.root) | {
        "POETRY_CACHE_DIR": str(sandbox.root / "poetry-cache"),
        "POETRY_CONFIG_DIR": str(sandbox.root / "poetry-config"),
        "POETRY_VIRTUALENVS_CREATE": "false",
        "POETRY_KEYRING_ENABLED": "false",
    }
    done = subprocess.run([program("poetry"), "lock"], cwd=folder, env=environ, capture_output=True, text=True)
    if done.returncode:
        assert "version solving failed" in " ".join(done.stderr.split()), done.stdout + done.stderr
        return None
    picks = {}
    for package in parse_toml((folder / "poetry.lock").read_text(), "poetry.lock")["package"]:
        if world.active_pins(f"x==1; {package['markers']}" if "markers" in package else "x==1", one):
            page = f"{package['source']['url']}/{package['name']}"
            wheels = [world.url_on(page, file["file"]) for file in package["files"]]
            if (url := world.wheel_for(wheels, one)) is None:
                return None
            picks |= [world.build_at(url)]
    return picks


@pytest.mark.parametrize("seed", seeds(8))
def test_poetry_agrees(seed, world, sandbox, record_property):
    chance = random.Random(seed)
    one = sample(chance, ("3.10", "3.12", "3.13"))
    sandbox.given({"pyproject.toml": poetry_project(chance, one)}, on=one.machine)
    record_property("outcome", compare(sandbox, one, "pyproject.toml", lambda: locked(world, sandbox, one)))
