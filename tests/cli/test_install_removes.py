"""`install` removes no package that its user has not agreed to lose. Real pip, uv and Poetry, on a loopback index."""

import os
import platform
from unittest import mock

import pytest

from tests.cli.test_install import project
from tests.support.environments import site_packages, write_environment
from tests.support.index import PYPI, Wheel
from tests.support.pythons import python_up_to
from tests.support.systems import linux_only
from tests.support.workshop import CPU, CUDA, MIRROR, TORCH, torch_wheel
from torchready.actions.transaction import execute

pytestmark = linux_only("a stand-in for the driver")

SOURCES = {
    "uv": '[tool.uv.sources]\ntorch = { index = "g" }\n[[tool.uv.index]]\nname = "g"\nurl = "MIRROR/cu126"\n'
    "explicit = true\n",
    "poetry": '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\ntorch = { source = "own" }\n'
    '[[tool.poetry.source]]\nname = "default"\nurl = "PYPI"\n'
    '[[tool.poetry.source]]\nname = "own"\nurl = "MIRROR/cu126"\npriority = "explicit"\n',
}


def files_for(shop, tool):
    if tool == "poetry":
        shop.with_poetry()
    return project(shop, SOURCES[tool]) if tool in SOURCES else f"torch=={TORCH}\n"


def with_old_torchtext(shop, tool):
    shop.python = python_up_to(12)
    shop.index.add(f"{MIRROR}/cpu", torch_wheel("2.3.1+cpu"))
    shop.index.add(PYPI, Wheel("torchtext-0.18.0-py3-none-any.whl", ["torch>=2.3.0"], {"torchtext/__init__.py": ""}))
    shop.with_venv("uv" if tool == "uv" else "venv", "torch==2.3.1+cpu", "torchtext", "numpy", "flask")
    shop.sandbox.given(files_for(shop, tool))


@pytest.mark.parametrize(
    ("tool", "flags", "answers", "stays"),
    [("pip", ["--yes"], "", True), ("pip", [], "\n", True), ("pip", [], "r\n", False)],
    ids=["yes", "enter", "agreed"],
)
def test_a_companion_without_a_release_goes_only_if_it_is_given_up_by_name(shop, tool, flags, answers, stays):
    with_old_torchtext(shop, tool)
    done = shop.install(*flags, answers=answers)
    assert shop.holds() == {"torch": CUDA["torch"]}, done.stdout + done.stderr
    assert ("torchtext" in shop.versions(), "flask" in shop.versions()) == (stays, True)
    assert done.stdout.index("Break    torchtext 0.18.0") < done.stdout.index("Changes to installed")
    assert (done.returncode, "Uninstall it, or pin" in done.stdout) == (int(stays), stays), done.stdout


def name_a_system_python_as_an_editor_does(shop):
    shop.environ["TORCHREADY_EDITOR_COMMANDS"] = "1"
    # Not the tests' own Python, which an install would write into if it is conda's.
    system = write_environment(shop.sandbox.root / "system", python=platform.python_version(), kind="system")
    return "--env", str(system / "bin/python3")


@pytest.mark.parametrize("tool", SOURCES)
def test_the_tool_is_not_left_to_delete_an_environment_that_has_lost_its_python(shop, tool):
    shop.with_cpu_torch("uv").sandbox.given(files_for(shop, tool))
    (shop.venv / "bin/python").unlink()
    (shop.venv / "bin/python").symlink_to(shop.sandbox.root / "gone/python")
    done = shop.install("--yes", *name_a_system_python_as_an_editor_does(shop))
    assert (done.returncode, shop.holds()) == (2, CPU), done.stdout + done.stderr


def test_the_plan_names_what_goes_from_the_tools_own_environment(shop):
    shop.with_cpu_torch("uv").sandbox.given(files_for(shop, "uv"))
    plan = shop.install("--dry-run", *name_a_system_python_as_an_editor_does(shop)).stdout
    assert "Into     .venv" in plan
    assert f"Remove   torch {TORCH}+cpu" in plan


@pytest.mark.parametrize("maker", ["venv", "uv"])
def test_a_damaged_dependency_of_the_old_torch_comes_again_if_another_package_needs_it(shop, maker):
    library = Wheel("mathlib-1.0-py3-none-any.whl", [], {"mathlib/__init__.py": "x = 1\n"})
    shop.index.add(PYPI, library, Wheel("plots-1.0-py3-none-any.whl", ["mathlib"]))
    shop.index.add(f"{MIRROR}/cpu", torch_wheel(f"{TORCH}+cpu", requires=["mathlib"]))
    shop.with_venv(maker, f"torch=={TORCH}+cpu", "mathlib", "plots", "numpy").sandbox.given(f"torch=={TORCH}\n")
    shop.environ["UV_NO_CACHE"] = "1"
    (site_packages(shop.venv) / "mathlib/__init__.py").unlink()
    done = shop.install("--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (site_packages(shop.venv) / "mathlib/__init__.py").exists()


def test_a_removal_that_the_plan_did_not_name_stops_the_install(shop):
    shop.with_venv("uv", f"torch=={TORCH}+cpu", "numpy", "flask").sandbox.given(f"torch=={TORCH}\n")
    before, swap_in = shop.versions(), execute._Transaction._swap_in

    def removing_more(transaction, staged, remove, markers):
        return swap_in(transaction, staged, [*remove, "flask"], markers)

    with (
        mock.patch.dict(os.environ, shop.environ, clear=True),
        mock.patch.object(execute._Transaction, "_swap_in", removing_more),
    ):
        outcome = shop.sandbox.bare("install", "--yes")
    assert (outcome.code, "flask 3.0.3 would be removed" in outcome.err) == (2, True), outcome
    assert (shop.versions(), shop.sandbox.text()) == (before, f"torch=={TORCH}\n")


def test_an_install_that_leaves_a_requirement_unmet_is_no_success(shop):
    shop.index.add(f"{MIRROR}/cpu", torch_wheel("2.3.1+cpu"))
    shop.index.add(PYPI, Wheel("speech-1.0-py3-none-any.whl", ["torch<2.4"]))
    shop.with_venv("uv", "torch==2.3.1+cpu", "speech", "numpy").sandbox.given(f"torch=={TORCH}\n")
    done = shop.install("--yes")
    assert (done.returncode, "speech" in shop.versions()) == (1, True), done.stdout + done.stderr
    assert "speech 1.0 needs torch<2.4" in done.stdout.partition("Left to do")[2]
    # From now on it is a set-up that its user has chosen.
    assert shop.install("--yes").returncode == 0
