"""From opening a folder to `python train.py` on the GPU, in a new terminal. All settings are at their defaults."""

import json
import re
import shutil
import subprocess
import sysconfig

import pytest
from playwright.sync_api import expect

from tests.editor.vscode.pages import page_of
from tests.editor.vscode.projects import CPU_BUILD, CPU_ONLY, CUDA_BUILD, READY, write_files
from tests.editor.vscode.shell import PROMPT, Shells
from tests.support.environments import install, write, write_environment
from tests.support.index import PYPI, Wheel
from tests.support.nvml import stand_in
from tests.support.stand_in_torch import torch_files

TRAIN = """import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
(torch.zeros(2, 2).to(device) + torch.zeros(2, 2).to(device)).sum().item()
print("trained on", torch.cuda.get_device_name(0) if device == "cuda" else "the CPU")
"""
ON_GPU, ON_CPU = "trained on NVIDIA GeForce RTX 4090", "trained on the CPU"
PIN = "torch==2.5.1\n"


@pytest.fixture(autouse=True)
def bashrc(environ, tmp_path):
    """Puts another `python` first on PATH, as conda's lines do."""
    (tmp_path / "base").mkdir()
    (tmp_path / "base/python").symlink_to(shutil.which("python3", path=environ["PATH"]))
    write(tmp_path / "profile/home/.bashrc", f'{PROMPT}export PATH="{tmp_path}/base:$PATH"\n')


@pytest.fixture
def global_cpu_torch(environ, tmp_path):
    """As `pip install --user` leaves it. Returns the Python that has it."""
    environ["PYTHONUSERBASE"] = str(tmp_path / "user")
    site = tmp_path / sysconfig.get_path("purelib", "posix_user", {"userbase": "user"})
    install(site, "torch", "2.5.1+cpu")
    write_files(site, torch_files("2.5.1+cpu"))
    return shutil.which("python3", path=environ["PATH"])


def start_fix(window) -> None:
    window.act("Fix Torch Install")
    expect(window.progress).to_contain_text("waiting for your answer")


def fix(window) -> None:
    start_fix(window)
    window.page.keyboard.press("Enter")
    expect(window.progress).to_contain_text("Fix Torch Install: done")
    expect(window.status).to_contain_text(READY)


def test_a_cloned_project_gets_all_its_requirements_and_keeps_its_python_over_a_reload(vscode, project, index):
    for name in ("tqdm", "matplotlib"):
        index.add(PYPI, Wheel(f"{name}-4.0.0-py3-none-any.whl", files={f"{name}/__init__.py": ""}))
    script = f"import matplotlib\nimport tqdm\n{TRAIN}"
    write_files(project, {"requirements.txt": f"{PIN}tqdm\nmatplotlib\n", "train.py": script})
    window = vscode(project)
    shells = Shells(window)
    expect(window.status).to_contain_text("torch not installed")
    fix(window)
    shells.open()
    shells.run("python train.py", ON_GPU)
    expect(window.progress).to_be_hidden()

    window.command("Terminal: Kill All Terminals")
    window.page.reload()
    expect(window.status).to_contain_text(READY)
    shells.open()
    shells.run("python train.py", ON_GPU)

    write(project / ".vscode/settings.json", json.dumps({"torchready.activateTerminals": False}))
    window.expect_tooltip("Terminals are not switched")
    shells.open()
    shells.run("python train.py", "No module named 'matplotlib'")
    expect(window.notifications).to_have_count(0)


@pytest.mark.parametrize("extension", [None, "python", "vscode-python-envs"])
def test_the_new_venv_takes_the_place_of_a_global_cpu_torch(
    vscode, project, environ, global_cpu_torch, python_extension, extension
):
    write_files(project, {"requirements.txt": PIN, "train.py": TRAIN})
    environ["STAND_IN_INTERPRETER"] = global_cpu_torch
    window = vscode(project, beside=extension and python_extension(extension))
    shells = Shells(window)
    expect(window.status).to_contain_text(CPU_ONLY)
    shells.open()
    shells.run("python train.py", ON_CPU)

    fix(window)
    expect(window.progress).to_contain_text("Open a new terminal")
    window.expect_tooltip("Those that were already open do not")
    window.progress.click()
    shells.await_new()
    if extension:
        expect(window.terminal).to_contain_text("(.venv)")
    shells.run("python train.py", ON_GPU)
    assert (
        subprocess.check_output([global_cpu_torch, "train.py"], cwd=project, env=environ, text=True).strip() == ON_CPU
    )
    if extension:
        # Only the extension has activated it, so its way back works.
        shells.run("deactivate; python train.py", ON_CPU)
    expect(window.notifications).to_have_count(0)


def test_a_lone_script_is_set_up_and_its_deleted_venv_is_made_again(vscode, project, environ, index):
    write_files(project, {"train.py": TRAIN})
    # The newest torch for this driver will never change.
    environ |= stand_in("520.61.05", cuda=(11, 8))
    index.add("/whl/cu118", Wheel("torch-2.7.1+cu118-py3-none-any.whl", files=torch_files("2.7.1+cu118")))
    environ["TORCHREADY_MIRROR"] = f"{index.url}/whl"
    window = vscode(project)
    shells = Shells(window)
    expect(window.status).to_contain_text("torch not installed")

    start_fix(window)
    window.page.keyboard.type("n\n")
    expect(window.progress).to_contain_text("declined")
    start_fix(window)
    window.page.keyboard.press("Control+c")
    expect(window.progress).to_contain_text("interrupted")
    expect(window.terminal).not_to_contain_text(re.compile("launch.py|exit code"))
    fix(window)
    shells.open()
    shells.run("python train.py", ON_GPU)

    window.act("Select Environment")
    window.choose(".venv")
    window.expect_tooltip("selected by the setting")
    shutil.rmtree(project / ".venv")
    window.expect_tooltip("makes it again")
    shells.open()
    shells.run('echo "[$VIRTUAL_ENV]"', "[]")
    window.act("Show Report")
    report = page_of(window, "report")
    expect(report.locator("main")).to_contain_text("makes it again")
    report.get_by_role("button", name="Fix Torch Install").first.click()
    expect(window.progress).to_contain_text("waiting for your answer")
    window.terminal.click(force=True)
    window.page.keyboard.press("Enter")
    expect(window.progress).to_contain_text("Fix Torch Install: done")
    expect(report.locator("main")).to_contain_text("2.7.1+cu118")
    shells.open()
    shells.run("python train.py", ON_GPU)
    expect(window.notifications).to_have_count(0)


def test_the_status_and_terminals_follow_the_sub_project_and_a_notebook_its_kernel(
    vscode, project, environ, python_extension, tmp_path
):
    cell = {"cell_type": "code", "source": "import torch", "metadata": {}, "outputs": [], "execution_count": None}
    notebook = {"cells": [cell], "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 4}
    write_files(project, {"requirements.txt": PIN, "api/requirements.txt": PIN, "api/serve.py": "import torch\n"})
    write_files(project, {"train.py": TRAIN, "explore.ipynb": json.dumps(notebook)})
    write_environment(project / ".venv", CUDA_BUILD)
    write_environment(project / "api/.venv", CPU_BUILD)
    environ["STAND_IN_INTERPRETER"] = str(write_environment(tmp_path / "kernel") / "bin/python")
    window = vscode(project, beside=python_extension("jupyter", "ms-toolsai"))
    shells = Shells(window)
    expect(window.status).to_contain_text(f"{CPU_ONLY} (api)")
    shells.open()
    shells.run('echo "${VIRTUAL_ENV##*dogs}"', "/api/.venv")

    window.open("train.py")
    expect(window.status).to_contain_text(READY)
    window.open("explore.ipynb")
    expect(window.status).to_contain_text("torch not installed")
    shells.open()
    shells.run('echo "[${VIRTUAL_ENV##*dogs}]"', "[/.venv]")
    window.command("Stand-in: Select Interpreter")
    window.answer("Interpreter", str(project / ".venv/bin/python"))
    expect(window.status).to_contain_text(READY)


def test_fix_asks_which_sub_project_and_an_extensions_other_choice_is_not_green(
    vscode, project, environ, python_extension, tmp_path
):
    write_files(project, {f"{name}/requirements.txt": PIN for name in ("api", "worker")})
    write_files(project, {"worker/train.py": TRAIN})
    environ["STAND_IN_INTERPRETER"] = shutil.which("python3", path=environ["PATH"])
    window = vscode(project, beside=python_extension("python"))
    shells = Shells(window)
    window.expect_tooltip("selected by the Python")
    window.act("Fix Torch Install")
    window.choose("worker")
    expect(window.progress).to_contain_text("waiting for your answer")
    window.terminal.click(force=True)
    window.page.keyboard.press("Enter")
    expect(window.progress).to_contain_text("done")
    assert not (project / "api/.venv").exists()

    window.page.locator('.explorer-folders-view .monaco-list-row[aria-label="worker"]').click()
    window.open("train.py")
    window.command("Stand-in: Select Interpreter")
    window.answer("Interpreter", str(write_environment(tmp_path / "other", CPU_BUILD) / "bin/python"))
    expect(window.status).to_contain_text("but not in terminals")
    window.expect_tooltip("New terminals run another Python").get_by_text("Use It in Terminals").click()
    expect(window.status).not_to_contain_text("but not in terminals")
    shells.open()
    expect(window.terminal).to_contain_text("(.venv)")
    shells.run("python worker/train.py", ON_GPU)
