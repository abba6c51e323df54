"""Real uv picks what torchready predicts, from requirement files and in projects, and fixed ones fit."""

import random
import re
import subprocess
import sys

import pytest

from tests.differential.generate import requirements, sample, seeds, uv_project
from tests.differential.verdicts import compare
from tests.differential.world import runs_on
from tests.support.environments import write_environment
from tests.support.index import installer_environ
from tests.support.sandbox import INDEX
from torchready.formats.toml import parse_toml

PLATFORMS = {"windows": "x86_64-pc-windows-msvc", "linux": "x86_64-manylinux_2_28"}
PYTHONS = ("3.8", "3.10", "3.12", "3.13", "3.14")


def uv(world, sandbox, *arguments):
    folder = sandbox.root / "for-uv"
    environ = installer_environ(world.index, sandbox.root)
    del environ["UV_NO_CONFIG"]
    environ |= {"XDG_CONFIG_HOME": str(folder / "none"), "XDG_CONFIG_DIRS": str(folder / "none")}
    # The variable overrides the file's own index, which a default never does.
    if "requirements.txt" in arguments and "--index-url" in sandbox.text():
        del environ["UV_INDEX_URL"]
    return subprocess.run(["uv", *arguments], cwd=folder, env=environ, capture_output=True, text=True)


def copy_for_uv(world, sandbox, name):
    path = sandbox.root / "for-uv" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(sandbox.text(name).replace(INDEX, world.mirror))


def compiled(world, sandbox, one):
    """None when the install fails."""
    copy_for_uv(world, sandbox, "requirements.txt")
    target = [
        "--python",
        sys.executable,
        "--python-version",
        f"{one.python}.4",
        "--python-platform",
        PLATFORMS[one.system],
    ]
    done = uv(world, sandbox, "pip", "compile", "requirements.txt", "--format", "pylock.toml", *target)
    if done.returncode:
        assert "No solution found" in done.stderr, done.stderr
        return None
    packages = parse_toml(done.stdout, "pylock.toml")["packages"]
    return dict(world.build_at(package["wheels"][0]["url"]) for package in packages)


@pytest.mark.parametrize("seed", seeds(24))
def test_uv_agrees_on_requirement_files(seed, world, sandbox, record_property):
    chance = random.Random(seed)
    one = sample(chance, PYTHONS)
    sandbox.given(requirements(chance, one), on=one.machine)
    sandbox.environment = write_environment(sandbox.root / "venv", python=f"{one.python}.4", os=one.system, kind="uv")
    record_property("outcome", compare(sandbox, one, "requirements.txt", lambda: compiled(world, sandbox, one)))


def locked(world, sandbox, one):
    """What `uv sync` would install from a new lock file, or None if it would fail."""
    copy_for_uv(world, sandbox, "pyproject.toml")
    (sandbox.root / "for-uv/uv.lock").unlink(missing_ok=True)
    done = uv(world, sandbox, "lock", "--python", sys.executable)
    if done.returncode:
        assert "No solution found" in done.stderr, done.stderr
        return None
    packages = parse_toml((sandbox.root / "for-uv/uv.lock").read_text(), "uv.lock")["package"]
    exported = uv(
        world, sandbox, "export", "--frozen", "--no-hashes", "--no-annotate", "--no-header", "--python", sys.executable
    )
    picks = {}
    for name, version in world.active_pins(re.sub(r"(?m)^-.*", "", exported.stdout), one):
        wheels = [
            w["url"] for p in packages if (p["name"], p["version"]) == (name, version) for w in p.get("wheels", ())
        ]
        if (url := world.wheel_for(wheels, one)) is None:
            return None
        picks |= [world.build_at(url)]
    return picks


# In 139 no torchvision suits torch, and uv locks an old one that only Macs have.
@pytest.mark.parametrize("seed", sorted({*seeds(24), 139}))
def test_uv_agrees_on_projects(seed, world, sandbox, record_property):
    chance = random.Random(seed)
    one = sample(chance, PYTHONS[1:])
    sandbox.given({"pyproject.toml": uv_project(chance, one)}, on=one.machine)
    record_property("outcome", compare(sandbox, one, "pyproject.toml", lambda: locked(world, sandbox, one)))


def project_with(dependencies, source=""):
    return (
        f'[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = [{dependencies}]\n'
        f"[tool.uv]\npackage = false\n{source}\n"
        f'[[tool.uv.index]]\nname = "own"\nurl = "{INDEX}/cu124"\nexplicit = true\n'
    )


WRITTEN = {
    "a marker that misses Windows": project_with(
        '"torch==2.5.1"', """[tool.uv.sources]\ntorch = [{ index = "own", marker = "platform_machine == 'x86_64'" }]"""
    ),
    "a marker on Python": project_with(
        '"torch==2.5.1"', """[tool.uv.sources]\ntorch = [{ index = "own", marker = "python_version > '3.12'" }]"""
    ),
    "an idle source": project_with('"torchvision==0.20.1"', '[tool.uv.sources]\ntorch = { index = "own" }'),
    "dotted keys": project_with('"torch==2.5.1", "torchvision==0.20.1"', 'sources.torch = { index = "own" }'),
}


@pytest.mark.parametrize("name", WRITTEN)
def test_uv_takes_the_fix_of(name, world, sandbox):
    samples = (sample(random.Random(seed), ("3.12",)) for seed in range(1000))
    one = next(
        one for one in samples if one.system == "windows" and runs_on("windows", "2.5.1+cu124", one.card, one.driver)
    )
    sandbox.given({"pyproject.toml": WRITTEN[name]}, on=one.machine)
    assert sandbox.faults()
    assert locked(world, sandbox.fix(), one)["torch"] == "2.5.1+cu124"
