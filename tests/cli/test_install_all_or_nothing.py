"""The environment, the project's files and its lock change together or not at all."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.environments import site_packages, write
from tests.support.index import PYPI
from tests.support.workshop import CUDA, MIRROR, TORCH, torch_wheel
from tests.transaction.project import wheel

OLD, NEW = f"{TORCH}+cu130", CUDA["torch"]
NEW_WHEEL = torch_wheel(NEW).filename
PYTHON = "{}.{}".format(*sys.version_info)
HEAD = f'[project]\nname = "a"\nversion = "1"\nrequires-python = "=={PYTHON}.*"\ndependencies = ["torch=={TORCH}"]\n'
TABLES = {
    "uv": '[[tool.uv.index]]\nname = "own"\nurl = "MIRROR/cu130"\nexplicit = true\n'
    '[tool.uv.sources]\ntorch = { index = "own" }\n',
    "poetry": '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\ntorch = { source = "own" }\n'
    '[[tool.poetry.source]]\nname = "default"\nurl = "PYPI"\n'
    '[[tool.poetry.source]]\nname = "own"\nurl = "MIRROR/cu130"\npriority = "explicit"\n',
}
SCRIPT = {
    "torchgen/__init__.py": "def main(): import sys, torch; print(sys.prefix, torch.__version__)",
    "{dist-info}/entry_points.txt": "[console_scripts]\ntorchrun = torchgen:main\n",
}
# An install that kills itself at the first rename that takes a package out of the environment, or just after.
KILLED_IN_THE_SWAP = """
import os, signal, sys
from torchready.cli.main import main
rename = os.rename
def killing(source, target):
    rename(source, target)
    os.kill(os.getpid(), signal.SIGKILL)
os.rename = killing
main(["install", "--yes"])
"""


def project_of(shop, tool, *, installed=True):
    """Locked and installed by the tool itself, with a build that the driver is too old for."""
    for version in (OLD, NEW):
        build = torch_wheel(version, requires=["sympy"])
        shop.index.add(f"{MIRROR}/{version.partition('+')[2]}", build._replace(files={**build.files, **SCRIPT}))
    shop.index.add(PYPI, wheel("sympy", "1.0"))
    if tool == "pip":
        shop.sandbox.given(f"torch=={TORCH}\n")
        return shop.with_venv("venv", "torch", "sympy", "numpy")
    tables = TABLES[tool].replace("MIRROR", shop.index.url + MIRROR).replace("PYPI", shop.index.url + PYPI)
    shop.sandbox.given({"pyproject.toml": HEAD + tables})
    if tool == "poetry":
        shop.with_poetry()
    if installed:
        shop.with_venv("uv" if tool == "uv" else "venv")
        run_in(shop, shop.sandbox.folder, tool, "sync" if tool == "uv" else "install")
    shop.index.requests.clear()
    return shop


def run_in(shop, folder, *command):
    done = subprocess.run(command, cwd=folder, env=shop.environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def state(shop):
    files = (path for path in shop.sandbox.folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {path: path.read_bytes() for path in files if not {"__pycache__", "pip"} & set(path.parts[-6:])}


def succeeds(shop):
    done = shop.install("--yes")
    assert (done.returncode, shop.holds()) == (0, {"torch": NEW}), done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_after_a_failed_download_the_planned_build_arrives_with_a_lock_that_a_clone_can_use(shop, tool):
    before = state(project_of(shop, tool))
    shop.index.fail(NEW_WHEEL)
    assert (shop.install("--yes").returncode, state(shop)) == (2, before)

    shop.index.mend()
    shop.index.add(PYPI, wheel("sympy", "2.0"))
    assert "+ sympy " not in succeeds(shop)
    assert shop.versions()["sympy"] == "1.0"
    script = shutil.which("torchrun", path=os.pathsep.join(str(shop.venv / name) for name in ("bin", "Scripts")))
    assert run_in(shop, shop.venv, script).split() == [str(shop.venv), NEW]

    clone = shop.sandbox.root / "clone"
    shutil.copytree(shop.sandbox.folder, clone, ignore=shutil.ignore_patterns(".venv"))
    run_in(shop, clone, "uv", "venv", "--python", sys.executable)
    run_in(shop, clone, *(["uv", "sync", "--locked"] if tool == "uv" else ["poetry", "install"]))
    assert list(site_packages(clone / ".venv").glob(f"torch-{NEW}.dist-info"))


def test_a_write_that_finds_no_room_leaves_a_uv_project_as_it_was(shop):
    import resource

    before = state(project_of(shop, "uv"))
    build = torch_wheel(NEW)
    shop.index.add(f"{MIRROR}/cu126", build._replace(files={**build.files, "torch/lib/big.so": bytes(3_000_000)}))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    command = [sys.executable, "-m", "torchready", "install", "--yes"]
    done = subprocess.run(command, cwd=shop.sandbox.folder, env=shop.environ, preexec_fn=limit, capture_output=True)
    assert (done.returncode, state(shop)) == (2, before)


@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_ctrl_c_during_the_download_undoes_the_edit(shop, tool):
    before = state(project_of(shop, tool))
    with shop.stalled_install(NEW_WHEEL) as process:
        assert state(shop) != before
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) == 130
    assert state(shop) == before


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_kill_in_the_swap_is_undone_with_its_edits_by_the_next_run(shop, tool):
    before = state(project_of(shop, tool))
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_THE_SWAP], cwd=shop.sandbox.folder, env=shop.environ)
    assert killed.returncode == -signal.SIGKILL
    assert "cu126" in shop.sandbox.text("requirements.txt" if tool == "pip" else "uv.lock")
    assert (shop.install(answers="n\n").returncode, state(shop)) == (0, before)
    succeeds(shop)


def test_a_save_made_meanwhile_outlives_the_undoing(shop):
    lock = project_of(shop, "uv").sandbox.text("uv.lock")
    with shop.stalled_install(NEW_WHEEL):
        saved = shop.sandbox.text("pyproject.toml") + "# mine\n"
        write(shop.sandbox.folder / "pyproject.toml", saved)
    done = shop.install(answers="n\n")
    assert "pyproject.toml was changed meanwhile" in done.stdout
    assert (shop.sandbox.text("pyproject.toml"), shop.sandbox.text("uv.lock")) == (saved, lock)


def test_a_save_during_the_download_calls_off_an_install_that_needs_the_edit(shop):
    before = project_of(shop, "pip").versions()
    with shop.stalled_install(NEW_WHEEL) as process:
        shop.sandbox.given(f"torch=={TORCH}\nflask\n")
        shop.index.mend()
        assert process.wait(120) == 2
    assert (shop.versions(), shop.sandbox.text()) == (before, f"torch=={TORCH}\nflask\n")


def test_undoing_keeps_links(shop):
    file = project_of(shop, "uv").sandbox.folder / "pyproject.toml"
    os.link(file, twin := shop.sandbox.root / "twin.toml")
    before = twin.read_bytes()
    shop.index.fail(NEW_WHEEL)
    assert shop.install("--yes").returncode == 2
    assert (twin.samefile(file), twin.read_bytes()) == (True, before)


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_a_failed_first_install_leaves_no_environment_and_no_lock(shop, tool):
    project_of(shop, tool, installed=False).sandbox.given({".python-version": PYTHON})
    shutil.rmtree(shop.venv, ignore_errors=True)
    before = state(shop)
    shop.index.fail(NEW_WHEEL)
    assert (shop.install("--yes").returncode, state(shop), shop.venv.exists()) == (2, before, False)


def test_the_users_own_index_does_not_get_into_a_lock(shop):
    said = succeeds(project_of(shop, "uv", installed=False))
    assert "uv.lock is not kept" in said
    assert not (shop.sandbox.folder / "uv.lock").exists()


def test_poetry_installs_the_project_itself_into_the_environment_that_it_makes(shop):
    project_of(shop, "poetry", installed=False).environ["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
    shop.environ["POETRY_VIRTUALENVS_USE_POETRY_PYTHON"] = "false"
    text = shop.sandbox.text("pyproject.toml").replace("package-mode = false\n", "")
    scripts = '[project.scripts]\na = "a:main"\n'
    shop.sandbox.given({"pyproject.toml": text + scripts, "a/__init__.py": "def main(): import sys; print(sys.prefix)"})
    succeeds(shop)
    script = shutil.which("a", path=os.pathsep.join(str(shop.venv / name) for name in ("bin", "Scripts")))
    assert run_in(shop, shop.venv, script).strip() == str(shop.venv)
    run_in(shop, shop.venv, "uv", "pip", "uninstall", "--python", shop.venv, "a")
    assert not os.path.exists(script)


def test_a_journal_as_the_first_release_wrote_it_is_undone_and_the_install_goes_on(shop):
    site = site_packages(project_of(shop, "pip").venv)
    moves = []
    for number, name in enumerate([f"torch-{TORCH}.dist-info", "torch"]):
        aside = write(shop.venv / ".torchready/old/keep").with_name(str(number))
        moves.append(["torch", str((site / name).relative_to(shop.venv)), f".torchready/old/{number}"])
        (site / name).rename(aside)
    journal = {"format": 1, "out": moves, "into": [], "stamps": []}
    write(shop.venv / ".torchready/journal.json", json.dumps(journal))
    said = succeeds(shop)
    assert "The old packages are back." in said and f"- torch {TORCH}\n" in said
