"""Show Report."""

import json
import re

from playwright.sync_api import expect

from tests.editor.vscode.code_server import until
from tests.editor.vscode.pages import page_of, press_by_keyboard, runs_off_the_screen
from tests.editor.vscode.projects import CPU_BUILD, CPU_ONLY, CUDA_BUILD, READY, write_files
from tests.support.environments import write, write_environment
from tests.support.sandbox import BLACKWELL, write_machine

MARKUP = "<img src=x onerror=alert(1)><b>b"


def use_theme(window, page, name: str, kind: str) -> None:
    settings = window.server.profile / "data/Machine/settings.json"
    write(settings, json.dumps(json.loads(settings.read_text()) | {"workbench.colorTheme": name}))
    expect(page.locator("body")).to_have_attribute("data-vscode-theme-kind", kind)


def test_it_marks_the_faulty_file_and_is_current_after_its_own_fix(vscode, project):
    write_files(project, {"requirements.txt": "numpy\ntorch==2.5.1\n"})
    window = vscode(project, {"torchready.machineFile": str(write_machine(project.parent / "rtx.toml", BLACKWELL))})
    window.act("Show Report")
    page = page_of(window, "report")
    marked = page.get_by_role("listitem").filter(has_text="Needs a change")
    expect(marked).to_have_text([re.compile("Files.*requirements.txt")])
    fix = page.get_by_role("article").first.locator("button.primary")
    expect(fix).to_be_visible()
    expect(window.notifications).to_have_count(0)

    window.frame(920)
    window.screenshot("report")
    for name, kind in (("Default Light Modern", "vscode-light"), ("Default High Contrast", "vscode-high-contrast")):
        use_theme(window, page, name, kind)
        window.page.screenshot(path=project.parent / f"{kind}.png")
    use_theme(window, page, "Default Light Modern", "vscode-light")
    window.page.set_viewport_size({"width": 340, "height": 1300})
    until(lambda: page.locator("html").evaluate("root => root.clientWidth") <= 340, "the narrow window")
    assert not runs_off_the_screen(page)
    window.page.screenshot(path=project.parent / "narrow.png")
    window.page.set_viewport_size({"width": 1100, "height": 640})

    press_by_keyboard(window, fix)
    expect(page.get_by_role("heading", level=1)).to_contain_text("torch not installed")
    expect(marked).to_have_count(0)
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    until(lambda: "2.7.0" in (project / "requirements.txt").read_text(), "the fix to be saved")
    expect(window.editor).to_contain_text("2.7.0")


def test_links_lead_to_their_lines_and_markup_stays_text(vscode, project):
    names = [f"{MARKUP}{number:02}/requirements.txt" for number in range(25)]
    write_files(project, dict.fromkeys(names, f"numpy\n\ntorch==2.5.1+cu124  # {MARKUP}\n"))
    window = vscode(project)
    window.act("Show Report")
    page = page_of(window, "report")
    findings = page.get_by_role("article")
    expect(findings).to_have_count(20)
    expect(findings.first.locator("pre")).to_have_text(f"torch==2.5.1+cu124  # {MARKUP}")
    expect(page.locator("main img, main b")).to_have_count(0)
    page.get_by_role("button", name="Show more").click()
    expect(findings.nth(20).get_by_role("heading")).to_be_focused()

    link = page.get_by_role("link", name=f"{names[21]}, line 3")
    press_by_keyboard(window, link)
    expect(window.page.locator('[id="status.editor.selection"]')).to_contain_text("Ln 3, Col 1")
    # An edit reaches the report, which stays where it was and leaves the focus in the editor.
    link.scroll_into_view_if_needed()
    window.page.keyboard.press("Enter")
    moved = page.get_by_role("link", name=f"{names[21]}, line 4")
    expect(moved).to_be_in_viewport()
    window.page.keyboard.press("Backspace")
    expect(link).to_be_in_viewport()


def test_it_follows_the_folder_a_restart_and_a_reload(vscode, tmp_path):
    for name, build in (("slow", CPU_BUILD), ("fast", CUDA_BUILD)):
        write_files(tmp_path / name, {f"requirements-{name}.txt": "torch==2.5.1\n"})
        write_environment(tmp_path / name / ".venv", build)
    folders = [{"path": "slow"}, {"path": "fast"}]
    window = vscode(write(tmp_path / "all.code-workspace", json.dumps({"folders": folders})))
    window.open("requirements-fast.txt")
    window.command("torchready: Show Report")
    title = page_of(window, "report").get_by_role("heading", level=1)
    expect(title).to_contain_text(READY)
    window.command("View: Focus First Editor Group")
    window.open("requirements-slow.txt")
    expect(title).to_contain_text(CPU_ONLY)

    servers = window.server.language_servers()
    window.command("torchready: Restart Server")
    until(lambda: window.server.language_servers() not in ({}, servers), "another server")
    write(tmp_path / "slow/requirements-slow.txt", "pytorch\n")
    expect(title).to_contain_text("torch will not install")

    with window.page.expect_navigation():
        window.command("Developer: Reload Window")
    expect(title).to_contain_text("torch will not install")
