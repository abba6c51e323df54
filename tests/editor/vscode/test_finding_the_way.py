"""What leads a newcomer on: the next step, the rules' pages, the walkthrough and the extension's own page."""

import re

from playwright.sync_api import expect

from tests.editor.vscode.projects import READY, write_files
from tests.editor.vscode.test_repairing import QUESTION
from tests.support.nvml import RTX_5090, stand_in


def page_in(window):
    """The content of the webview that was opened last."""
    return window.page.locator("iframe.webview:visible").last.content_frame.frame_locator("#active-frame")


def test_the_tooltip_leads_to_the_line_and_that_to_its_rule_and_its_fix(vscode, project, environ):
    environ |= stand_in("580.95.05", gpus=[RTX_5090])
    write_files(project, {"50% (a) #1/requirements.txt": "numpy\npytorch==2.7.1\n"})
    window = vscode(project)
    expect(window.status).to_contain_text("torch will not install")
    window.expect_tooltip("Go to the Problem").get_by_text("Go to the Problem").click()
    expect(window.page.locator(".action-widget").first).to_contain_text("Rename it to torch")

    window.expect_problem("wrong-package-name")
    window.page.locator(".monaco-hover:visible .marker").get_by_text("wrong-package-name").click()
    expect(page_in(window).locator("h1")).to_have_text("wrong-package-name")
    expect(page_in(window).locator("pre")).to_contain_text("pytorch>=")
    page_in(window).get_by_text("All rules").click()
    expect(page_in(window).locator("h1")).to_have_text("Rules")
    window.page.locator(".tab", has_text="Preview").click(button="middle")

    write_files(project, {"50% (a) #1/requirements.txt": "numpy\ntorch==2.7.1\n"})
    expect(window.status).to_contain_text("GPU not supported")
    window.expect_problem("gpu-unsupported")
    window.command("Auto Fix")
    expect(window.editor).to_contain_text("/cu128/torch/")
    expect(window.page.locator(".notification-list-item.expanded")).to_contain_text("does not run on Maxwell")

    expect(window.status).to_contain_text("torch not installed")
    window.status.click()
    expect(window.choices.first).to_contain_text(re.compile("Fix Torch Install.*next step", re.DOTALL))


def test_the_walkthrough_follows_the_project_and_the_manual_has_pictures(vscode, project):
    write_files(project, {"requirements.txt": "torch==2.5.1\n"})
    window = vscode(project)
    expect(window.status).to_contain_text("torch not installed")
    # A narrower editor leaves the pictures out.
    window.page.set_viewport_size({"width": 1400, "height": 700})
    window.command("torchready: Get Started")
    done = window.page.locator(".getting-started-step .codicon.complete")
    expect(window.page.locator(".getting-started-step")).to_have_count(4)
    expect(page_in(window).locator("svg")).to_contain_text("CPU-only torch")
    expect(done).to_have_count(1)

    window.page.locator(".getting-started-step").get_by_text("Install the torch that fits").click()
    window.page.locator(".getting-started-step").get_by_role("button", name="Fix Torch Install", exact=True).click()
    expect(window.terminal).to_contain_text(QUESTION)
    window.page.keyboard.press("Enter")
    expect(window.status).to_contain_text(READY)
    # The install ends with the test on the GPU.
    expect(done).to_have_count(3)

    window.command("torchready: Open Manual")
    expect(page_in(window).locator("img").first).not_to_have_js_property("naturalWidth", 0)
