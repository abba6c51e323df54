"""Diagnostics and quick-fixes, in a VS Code that has no other extension."""

import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.editor.vscode.code_server import until
from tests.editor.vscode.projects import CPU_ONLY, write_files
from tests.support.environments import write
from torchready.formats.toml import parse_toml

WINDOWS = 'os = "windows"\npython = "3.12.4"\ndriver = "560.94"\ngpus = [{ name = "NVIDIA GeForce RTX 4090" }]\n'
UNGUARDED = """\
import torch
from torch.utils.data import DataLoader

loader = DataLoader(range(100), batch_size=10, num_workers=4)
for batch in loader:
    print(torch.sum(batch))
"""


@pytest.fixture
def on_windows(tmp_path):
    (tmp_path / "windows.toml").write_text(WINDOWS)
    return {"torchready.machineFile": str(tmp_path / "windows.toml")}


def test_a_warning_appears_while_typing_and_its_quick_fix_clears_it(vscode, project, on_windows):
    write_files(project, {"requirements.txt": "# Training\r\nnumpy\r\npillow\r\ntqdm\r\n", "train.py": ""})
    window = vscode(project, on_windows)
    window.open("requirements.txt")
    window.frame(height=380)
    until(window.server.language_servers, "the server")
    expect(window.status).to_be_hidden()

    window.type_at_end("torch==2.5.1\ntorchvision==0.20.1\n")
    expect(window.status).to_contain_text(CPU_ONLY)
    window.expect_problem("cpu-only-build")
    assert "torch" not in (project / "requirements.txt").read_text()

    window.offer_fix("cu124")
    window.screenshot("quick-fix")
    window.apply_fix("cu124")
    expect(window.squiggles).to_have_count(0)
    expect(window.status).to_contain_text("torch not installed")
    saved = window.save(project / "requirements.txt")
    assert saved.startswith("# Training\r\n")
    assert "-f https://download.pytorch.org/whl/cu124/torch/\r\n" in saved
    expect(window.notifications).to_have_count(0)


def test_an_included_file_of_any_name_is_checked_against_the_detected_gpu(vscode, project):
    write_files(project, {"requirements.txt": "-r base.txt\n", "base.txt": ""})
    window = vscode(project)
    window.open("base.txt")
    window.type_at_end("torch==2.5.1+cu124")
    window.expect_problem("missing-index")
    window.apply_fix(re.compile("cu124|label"))
    expect(window.squiggles).to_have_count(0)
    window.expect_tooltip("RTX 4090")


def test_the_main_guard_is_added_to_a_script(vscode, project, on_windows):
    write_files(project, {"train.py": UNGUARDED})
    window = vscode(project, on_windows)
    window.open("train.py")
    window.expect_problem("missing-main-guard")
    window.apply_fix("__main__")
    expect(window.squiggles).to_have_count(0)
    assert 'if __name__ == "__main__":\n' in window.save(project / "train.py")
    subprocess.run([sys.executable, "-m", "py_compile", project / "train.py"], check=True)


def test_a_uv_project_gets_an_index_and_a_source(vscode, project, on_windows):
    write_files(project, {"pyproject.toml": '[tool.uv]\npackage = false\n\n[project]\nname = "cats"\nversion = "1"\n'})
    window = vscode(project, on_windows)
    window.open("pyproject.toml")
    window.type_at_end('dependencies = ["torch==2.5.1"]\n')
    window.expect_problem("cpu-only-build")
    window.apply_fix("cu124")
    expect(window.squiggles).to_have_count(0)
    uv = parse_toml(window.save(project / "pyproject.toml"), "pyproject.toml")["tool"]["uv"]
    assert [index["url"] for index in uv["index"]] == ["https://download.pytorch.org/whl/cu124"]
    assert "torch" in uv["sources"]


def test_a_dockerfile_gets_the_index_that_its_pin_needs(vscode, project):
    write_files(project, {"Dockerfile": "FROM python:3.12-slim\n", "app.py": ""})
    window = vscode(project)
    window.open("Dockerfile")
    window.type_at_end("RUN pip install torch==2.5.1+cu124\n")
    window.expect_problem("missing-index")
    window.apply_fix("cu124")
    expect(window.squiggles).to_have_count(0)
    assert "https://download.pytorch.org/whl/cu124" in window.save(project / "Dockerfile")


def test_the_other_formats_get_their_quick_fixes(vscode, tmp_path):
    files = {
        "Pipfile": '[packages]\npytorch = "==2.5.1"\n',
        "setup.cfg": "[options]\ninstall_requires =\n    pytorch==2.5.1\n",
        "environment.yml": "dependencies:\n  - pip\n  - pip:\n      - pytorch==2.5.1\n",
        "pixi.toml": '[pypi-dependencies]\npytorch = "==2.5.1"\n',
        "README.md": "```sh\npip install pytorch==2.5.1\n```\n",
        "install.sh": "pip install pytorch==2.5.1\n",
    }
    # Each is a project of its own, since a README is not blamed where another route works.
    paths = [write(tmp_path / "all" / str(number) / name, text) for number, (name, text) in enumerate(files.items())]
    folders = [{"path": str(path.parent)} for path in paths]
    window = vscode(write(tmp_path / "all.code-workspace", json.dumps({"folders": folders})))
    # VS Code unfolds only the first five folders.
    window.page.locator(".explorer-folders-view .monaco-list-row").filter(has_text="5").click()
    for path in paths:
        window.open(path.name)
        window.apply_fix("Rename it to torch")
        assert window.save(path) == files[path.name].replace("pytorch", "torch")


def test_a_cell_of_an_open_notebook_is_checked_as_it_is_typed(vscode, project, on_windows):
    source = "from torch.utils.data import DataLoader\n"
    cell = {"cell_type": "code", "source": source, "metadata": {}, "outputs": [], "execution_count": None}
    metadata = {"language_info": {"name": "python"}}
    notebook = {"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}
    write_files(project, {"explore.ipynb": json.dumps(notebook)})
    window = vscode(project, on_windows)
    window.open("explore.ipynb")
    window.type_at_end("list(DataLoader(range(9), num_workers=2, collate_fn=lambda rows: rows))")
    window.expect_problem("unpicklable-worker")
    window.apply_fix("num_workers")
    expect(window.squiggles).to_have_count(0)


TYPED = [
    "torch==2.5.1",
    "torch>=2",
    "torch==2.1",
    "torch==2.5.1+cu121",
    "--extra-index-url https://download.pytorch.org/whl/cu118",
    "-f https://download.pytorch.org/whl/",
    "-f https://example.org/wheels/",
]


@pytest.mark.parametrize("name", ["requirements.txt", "base.txt"])
def test_enter_after_a_whole_line_only_starts_the_next(vscode, project, on_windows, name):
    """base.txt is plain text to VS Code, where Enter would accept the first suggestion, so none comes unasked."""
    write_files(project, {"requirements.txt": "-r base.txt\n" * (name == "base.txt"), "base.txt": ""})
    window = vscode(project, on_windows)
    window.open(name)
    window.type_at_end("torch==2.5.3")
    window.expect_problem("no-such-build")
    keyboard, suggestions = window.page.keyboard, window.page.locator(".suggest-widget.visible")
    for line in TYPED:
        keyboard.press("Control+a")
        keyboard.press("Delete")
        start, rest = re.fullmatch(r"(.*?(?:[=>]=| ))(.*)", line).groups()
        keyboard.type(start)
        if name == "requirements.txt":
            expect(suggestions).to_be_visible()
        keyboard.type(rest)
        keyboard.press("Enter")
        assert window.save(project / name) == line + "\n"

    keyboard.type("torchvision==")
    if name == "base.txt":
        keyboard.press("Control+Space")
    # The widget is visible while it says "Loading", too.
    expect(suggestions.locator(".monaco-list-row").first).to_contain_text(re.compile(r"0\.\d+"))
    keyboard.press("ArrowDown")
    keyboard.press("Enter")
    assert re.search(r"\ntorchvision==0\.\d+", window.save(project / name))


def test_a_fix_is_refused_once_a_closed_file_that_it_edits_has_changed(vscode, project, on_windows):
    (project / "base.txt").write_text("--index-url https://download.pytorch.org/whl/cu118\n")
    (project / "requirements.txt").write_text("-r base.txt\ntorch==2.5.1+cu124\n")
    window = vscode(project, on_windows)
    window.open("requirements.txt")
    window.offer_fix("cu124")
    expect(window.page.locator(".action-widget .monaco-list-row.focused")).to_contain_text("cu124")
    (project / "base.txt").write_text("pandas\n" + (project / "base.txt").read_text())
    window.page.keyboard.press("Enter")
    expect(window.notifications).to_contain_text("has changed since")
    expect(window.page.locator(".tab.dirty")).to_have_count(0)
