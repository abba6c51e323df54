"""The commands that start other programs, with real pip and a loopback index."""

from playwright.sync_api import expect

from tests.editor.vscode.code_server import until
from tests.editor.vscode.pages import page_of, runs_off_the_screen
from tests.editor.vscode.projects import CPU_ONLY, READY, imported_torch, venv_with_cpu_build, write_files
from tests.matrix.indexes import PYPI, Site
from tests.matrix.support import publish
from tests.support.environments import write_environment

PINS = "torch==2.5.1\ntorchvision==0.20.1\n"
QUESTION = "[Y/n]"


def test_fix_torch_install_turns_the_problem_into_ready_and_verify_gpu_proves_it(vscode, project, index, environ):
    write_files(project, {"requirements.txt": "torch==2.5.1\n", "train.py": "import torch\n"})
    python = venv_with_cpu_build(project / ".venv", index, environ)
    window = vscode(project, {"torchready.mirror": f"{index.url}/whl"})
    window.open("requirements.txt")
    window.frame(height=450)
    expect(window.status).to_contain_text(CPU_ONLY)
    window.type_at_end("torchvision==0.20.1\n")
    window.expect_tooltip('Run "Fix Torch Install"')
    window.screenshot("status-problem")

    window.act("Fix Torch Install")
    expect(window.terminal).to_contain_text(QUESTION)
    assert (project / "requirements.txt").read_text() == PINS
    assert imported_torch(python) == "2.5.1+cpu"
    window.page.keyboard.press("Enter")
    expect(window.status).to_contain_text(READY)
    expect(window.terminal).to_contain_text("convolution")
    assert imported_torch(python) == "2.5.1+cu124"
    expect(window.squiggles).to_have_count(0)

    window.wait_for_tasks()
    window.act("Verify GPU")
    expect(window.page.locator(".part.panel")).to_contain_text("Verify GPU")
    window.wait_for_tasks()
    expect(window.terminal).to_contain_text("NVIDIA GeForce RTX 4090")
    expect(window.terminal).to_contain_text("convolution")
    window.screenshot("verify")
    window.expect_tooltip('passed "Verify GPU"')
    expect(window.notifications).to_have_count(0)


def test_the_quick_fix_installs_from_the_mirror_and_a_refusal_changes_nothing(vscode, project, index, environ):
    write_files(project, {"requirements.txt": "-f https://download.pytorch.org/whl/cu124/torch/\ntorch==2.5.1+cu124\n"})
    python = venv_with_cpu_build(project / ".venv", index, environ)
    window = vscode(project, {"torchready.mirror": f"{index.url}/whl"})
    window.open("requirements.txt")
    window.apply_fix("Fix Torch Install")
    expect(window.terminal).to_contain_text(QUESTION)
    window.command("View: Toggle Maximized Panel")
    expect(window.terminal).to_contain_text(f"{index.url}/whl/cu124/torch/")

    window.command("torchready: Verify GPU")
    expect(window.notifications).to_contain_text('"Fix Torch Install" is still running')
    window.terminal.click(force=True)
    window.page.keyboard.type("n\n")
    expect(window.terminal).to_contain_text("Nothing was changed")
    assert imported_torch(python) == "2.5.1+cpu"


def test_update_build_data_teaches_the_running_server_a_new_release(vscode, project, environ):
    write_files(project, {"requirements.txt": "torch==9.0.0\n"})
    write_environment(project / ".venv")
    with Site() as site:
        publish(site)
        environ["PIP_INDEX_URL"] = site.url + PYPI
        window = vscode(project, {"torchready.mirror": f"{site.url}/whl"})
        window.open("requirements.txt")
        window.expect_tooltip("is not known")
        window.act("Update Build Data")
        expect(window.editor).to_contain_text("installs 9.0.0+cu190")


def test_show_build_steps_opens_them_in_an_editor(vscode, project):
    write_files(project, {"requirements.txt": PINS})
    write_environment(project / ".venv")
    window = vscode(project)
    window.open("requirements.txt")
    window.command("Show Build Steps")
    steps = page_of(window, "build steps")
    expect(steps.locator("header")).to_contain_text("Building torch 2.5.1 from source")
    assert not runs_off_the_screen(steps)
    steps.get_by_role("button", name="Copy").last.click()
    until(lambda: "torchready verify" in window.clipboard(), "the last step's commands")
    expect(window.notifications).to_have_count(0)
