"""The lock files agree with pyproject.toml, and install the same files through any registry."""

import json
import re
from pathlib import Path

import pytest
import tomli
from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tools.locks import LOCKS, Lock

ROOT = Path(__file__).parent.parent
REFRESH = "run `python tools/dev.py lock`"
TARGETS = [
    {"sys_platform": platform, "python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"}
    for platform in ("linux", "darwin", "win32")
    for minor in range(10, 16)
]

each_lock = pytest.mark.parametrize("lock", LOCKS, ids=lambda lock: lock.name)


def entries(lock):
    text = (ROOT / lock.path).read_text("utf-8").replace("\\\n", "")
    return [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]


def applies(requirement, target):
    return requirement.marker is None or requirement.marker.evaluate(target)


def locked_versions(lock, target):
    pins = [Requirement(entry.partition("--hash")[0]) for entry in entries(lock)]
    return {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins if applies(pin, target)}


def declared_requirements(lock):
    pyproject = tomli.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    lines = []
    if lock.has_runtime:
        lines += pyproject["project"]["dependencies"]
    if lock.group:
        lines += resolve_dependency_groups(pyproject["dependency-groups"], lock.group)
    return [Requirement(line) for line in lines]


@each_lock
def test_every_declared_requirement_is_locked_for_every_target(lock):
    declared = declared_requirements(lock)
    for target in TARGETS:
        versions = locked_versions(lock, target)
        for requirement in declared:
            if applies(requirement, target):
                version = versions.get(canonicalize_name(requirement.name))
                assert version and version in requirement.specifier, f"{requirement} on {target}: {REFRESH}"


@pytest.mark.parametrize("lock", [lock for lock in LOCKS if lock.constraint], ids=lambda lock: lock.name)
def test_locks_that_share_an_environment_agree(lock):
    for target in TARGETS:
        versions, constraints = locked_versions(lock, target), locked_versions(Lock(lock.constraint), target)
        assert [name for name in constraints if versions.get(name, constraints[name]) != constraints[name]] == []


@each_lock
def test_a_lock_holds_hashed_pins_and_no_address(lock):
    pin = re.compile(r"[\w.-]+==\S+( ; [^/]+?)?( +--hash=sha256:\w{64})+")
    assert [entry for entry in entries(lock) if not pin.fullmatch(entry)] == []
    assert "://" not in (ROOT / lock.path).read_text("utf-8")


def test_npms_lock_holds_hashed_pins_and_no_address():
    manifest = json.loads((ROOT / "package.json").read_bytes())
    packages = json.loads((ROOT / "package-lock.json").read_bytes())["packages"]
    root = packages.pop("")
    assert (root["dependencies"], root["devDependencies"]) == (manifest["dependencies"], manifest["devDependencies"])
    assert [name for name, package in packages.items() if "resolved" in package or "integrity" not in package] == []
