"""Explain Error, from the command palette and the context menus."""

import json

from playwright.sync_api import expect

from tests.editor.vscode.pages import page_of, runs_off_the_screen
from tests.editor.vscode.projects import CPU_BUILD, CPU_ONLY, write_files
from tests.support.environments import write_environment

TRACEBACK = """\
Traceback (most recent call last):
  File "größe.py", line 3, in <module>
AssertionError: Torch not compiled with CUDA enabled
"""


def expect_explained(window, selected: str, cause: str = "2.5.1+cpu") -> None:
    page = page_of(window, "explanation")
    expect(page.get_by_role("region", name="The end of your selection")).to_contain_text(selected)
    expect(page.locator("header")).to_contain_text(cause)
    assert not runs_off_the_screen(page)


def test_the_selection_that_has_the_focus_is_explained_with_this_machines_facts(vscode, project):
    write_files(project, {"requirements.txt": "torch==2.5.1\n", "run.log": TRACEBACK, "notes.log": "<b>Oops</b>\n"})
    write_environment(project / ".venv", CPU_BUILD)
    window = vscode(project)
    expect(window.status).to_contain_text(CPU_ONLY)
    window.open("run.log")
    window.command("torchready: Explain Error")
    expect(window.notifications).to_contain_text("Select the error's text")

    window.editor.click()
    window.page.keyboard.press("Control+a")
    window.context_menu(window.editor.get_by_text("Traceback"), "Explain Error")
    expect_explained(window, "größe.py")
    expect(page_of(window, "explanation").get_by_role("button", name="Fix Torch Install")).to_be_visible()
    window.page.screenshot(path=project.parent / "explanation.png")

    # Both the editor and the terminal have a selection.
    window.command("View: Close All Editors")
    window.open("notes.log")
    window.page.keyboard.press("Control+a")
    window.page.evaluate("navigator.clipboard.writeText('kept')")
    window.command("Terminal: Create New Terminal")
    expect(window.terminal).to_contain_text(project.name)
    window.page.keyboard.type("cat run.log\n")
    expect(window.terminal).to_contain_text("AssertionError")
    window.command("Terminal: Select All")
    window.command("torchready: Explain Error")
    expect_explained(window, "cat run.log")
    window.command("View: Focus First Editor Group")
    window.command("torchready: Explain Error")
    expect_explained(window, "<b>Oops</b>", "does not know")
    assert window.clipboard() == "kept"

    # An image on the clipboard reads as no text.
    window.page.evaluate("navigator.clipboard.writeText('')")
    window.command("Terminal: Select All")
    window.context_menu(window.terminal, "Explain Error")
    expect(window.page.get_by_role("dialog").filter(has_text="it will be lost")).to_be_visible()
    window.page.get_by_role("button", name="Continue").click()
    expect_explained(window, "cat run.log")


def test_the_error_of_the_selected_cell_is_explained(vscode, project):
    name, _, message = TRACEBACK.splitlines()[-1].partition(": ")
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": "Oops\n"},
        {"output_type": "error", "ename": name, "evalue": message, "traceback": []},
    ]
    cell = {"cell_type": "code", "source": "x = 1\nf(x)", "metadata": {}, "outputs": outputs, "execution_count": 1}
    notebook = {"cells": [cell], "metadata": {"language_info": {"name": "python"}}, "nbformat": 4, "nbformat_minor": 4}
    write_files(project, {"requirements.txt": "torch==2.5.1\n", "explore.ipynb": json.dumps(notebook)})
    write_environment(project / ".venv", CPU_BUILD)
    window = vscode(project)
    expect(window.status).to_contain_text(CPU_ONLY)
    window.page.evaluate("navigator.clipboard.writeText('kept')")
    window.open("explore.ipynb")
    window.command("torchready: Explain Error")
    expect_explained(window, message)
