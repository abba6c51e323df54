"""Explain Error, from the context menus."""

from playwright.sync_api import expect

from tests.editor.vscode.projects import CPU_BUILD, CPU_ONLY, write_files
from tests.support.environments import write_environment

TRACEBACK = """\
Traceback (most recent call last):
  File "größe.py", line 3, in <module>
AssertionError: Torch not compiled with CUDA enabled
"""


def test_a_selected_error_is_explained_with_this_machines_facts(vscode, project):
    write_files(project, {"requirements.txt": "torch==2.5.1\n", "run.log": TRACEBACK})
    write_environment(project / ".venv", CPU_BUILD)
    window = vscode(project)
    expect(window.status).to_contain_text(CPU_ONLY)
    window.open("run.log")
    window.command("torchready: Explain Error")
    expect(window.notifications).to_contain_text("Select the error's text")

    window.editor.click()
    window.page.keyboard.press("Control+a")
    window.context_menu(window.editor.get_by_text("Traceback"), "Explain Error")
    expect(window.editor).to_contain_text("2.5.1+cpu")
    expect(window.editor).to_contain_text('"Fix Torch Install"')
    expect(window.editor).not_to_contain_text("does not know")

    window.command("View: Close All Editors")
    window.page.evaluate("navigator.clipboard.writeText('kept')")
    window.command("Terminal: Create New Terminal")
    expect(window.terminal).to_contain_text(project.name)
    window.page.keyboard.type("cat run.log\n")
    expect(window.terminal).to_contain_text("AssertionError")
    window.command("Terminal: Select All")
    window.context_menu(window.terminal, "Explain Error")
    expect(window.editor).to_contain_text("2.5.1+cpu")
    expect(window.editor).not_to_contain_text("does not know")
    assert window.clipboard() == "kept"

    # An image on the clipboard reads as no text.
    window.command("View: Close All Editors")
    window.page.evaluate("navigator.clipboard.writeText('')")
    window.command("Terminal: Select All")
    window.context_menu(window.terminal, "Explain Error")
    expect(window.notifications.filter(has_text="it will be lost")).to_be_visible()
    window.page.get_by_role("button", name="Continue").click()
    expect(window.editor).to_contain_text("2.5.1+cpu")
