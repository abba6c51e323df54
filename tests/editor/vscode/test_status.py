"""What the status bar follows: the environment, the selection, the folder."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from tests.editor.vscode.code_server import until
from tests.editor.vscode.pages import page_of
from tests.editor.vscode.projects import CPU_BUILD, CPU_ONLY, CUDA_BUILD, READY, write_files
from tests.support.environments import write, write_environment
from tests.support.nvml import stand_in
from torchready.formats.toml import parse_toml

PIN = {"requirements.txt": "torch==2.5.1\n"}


def test_it_follows_changes_made_outside_the_editor_and_the_report_agrees(vscode, project):
    write_files(project, PIN)
    window = vscode(project)
    expect(window.status).to_contain_text("torch not installed")
    write_environment(project / ".venv", CPU_BUILD)
    expect(window.status).to_contain_text(CPU_ONLY)

    window.act("Show Report")
    report = page_of(window, "report").locator("main")
    expect(report).to_contain_text("2.5.1+cpu")
    expect(report).to_contain_text('"Fix Torch Install"')

    window.act("Copy Machine File")
    machine = parse_toml(until(window.clipboard, "the machine file"), "clipboard")
    assert (machine["driver"], machine["python"]) == ("570.86.15", "3.12.4")

    shutil.rmtree(project / ".venv")
    expect(window.status).to_contain_text("torch not installed")
    expect(report).not_to_contain_text("2.5.1+cpu")
    write(project / "requirements.txt", "flask\n")
    expect(window.status).to_be_hidden()
    expect(window.notifications).to_have_count(0)


def test_select_environment_changes_it_without_a_restart(vscode, project):
    write_files(project, PIN)
    write_environment(project / ".venv", CPU_BUILD)
    write_environment(project / "$(flame) [x](y) *gpu*", CUDA_BUILD)
    window = vscode(project)
    expect(window.status).to_contain_text(CPU_ONLY)
    servers = window.server.language_servers()

    window.act("Select Environment")
    window.choose("*gpu*")
    expect(window.status).to_contain_text(READY)
    tooltip = window.expect_tooltip("(flame) [x](y) *gpu*")
    expect(tooltip.locator("em, .codicon-flame")).to_have_count(0)
    expect(tooltip.locator("a")).to_have_text(["Verify GPU", "Show Report"])
    saved = json.loads((project / ".vscode/settings.json").read_text())
    assert saved == {"torchready.environment": "$(flame) [x](y) *gpu*"}

    window.act("Select Environment")
    window.choose("Automatic")
    expect(window.status).to_contain_text(CPU_ONLY)
    assert window.server.language_servers() == servers != {}


@pytest.mark.parametrize("name", ["python", "vscode-python-envs"])
def test_it_follows_either_python_extension(vscode, project, environ, python_extension, tmp_path, name):
    write_files(project, PIN)
    environ["STAND_IN_INTERPRETER"] = str(write_environment(tmp_path / "first", CPU_BUILD) / "bin/python")
    window = vscode(project, beside=python_extension(name))
    expect(window.status).to_contain_text(CPU_ONLY)
    window.command("Stand-in: Select Interpreter")
    window.answer("Interpreter", str(write_environment(tmp_path / "second", CUDA_BUILD) / "bin/python"))
    expect(window.status).to_contain_text(READY)
    window.expect_tooltip("is selected by the Python")


def test_each_folder_of_a_workspace_has_its_own(vscode, environ, tmp_path):
    environ |= stand_in(gpus=[], faults={"init": 12})
    environ.pop("STAND_IN_NVML_NAME_0")
    write_files(tmp_path / "laptop", {"requirements-laptop.txt": "torch==2.5.1\n"})
    write_environment(tmp_path / "laptop/.venv", CPU_BUILD)
    write_files(tmp_path / "typo", {"requirements-typo.txt": "pytorch==2.5.1\n"})
    write_files(tmp_path / "web", {"requirements-web.txt": "flask\n"})
    folders = [{"path": name} for name in ("laptop", "typo", "web")]
    window = vscode(write(tmp_path / "all.code-workspace", json.dumps({"folders": folders})))

    expect(window.status).to_contain_text("torch will not install")
    window.open("requirements-laptop.txt")
    expect(window.status).to_contain_text("CPU only")
    window.open("requirements-web.txt")
    expect(window.status).to_be_hidden()
    window.open("requirements-typo.txt")
    window.expect_tooltip("typo")
