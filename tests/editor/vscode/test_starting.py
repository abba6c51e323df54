"""The server starts with no set-up, whatever state the project is in, and comes back when it is killed."""

import os
import re
import signal
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.editor.vscode.code_server import until
from tests.editor.vscode.pages import page_of
from tests.editor.vscode.projects import CPU_BUILD, CPU_ONLY, CUDA_BUILD, READY, write_files
from tests.support.environments import install, site_packages, write, write_environment
from tests.support.pythons import make_venv, old_python
from tests.support.stand_in_torch import torch_files


def trap(program: Path, evidence: Path) -> None:
    write(program, f"#!/bin/sh\necho \"$0\" >> '{evidence}'\n").chmod(0o755)


def test_an_untrusted_workspace_is_checked_and_nothing_in_it_runs(vscode, project, environ, tmp_path):
    evidence = tmp_path / "evidence"
    module = f"open({str(evidence)!r}, 'a').write(__name__)\n"
    write_files(project, dict.fromkeys(("json.py", "pynvml.py", "sitecustomize.py", "torchready/__init__.py"), module))
    settings = f'{{"torchready.serverPython": "{project}/tools/python3", "torchready.environment": "other"}}'
    write_files(project, {"requirements.txt": "torch==2.5.1\n", ".vscode/settings.json": settings})
    write_environment(project / "other", CUDA_BUILD)
    for program in (write_environment(project / ".venv", CPU_BUILD) / "bin/python", project / "tools/python3"):
        trap(program, evidence)
    environ["PATH"] = os.pathsep.join([str(project / ".venv/bin"), str(project / "tools"), environ["PATH"]])
    environ["PYTHONPATH"] = str(project)

    window = vscode(project, trusted=False)
    expect(window.page.locator(".statusbar")).to_contain_text("Restricted Mode")
    expect(window.status).to_contain_text(CPU_ONLY)
    window.open("requirements.txt")
    window.expect_problem("cpu-only-build")
    window.act("Show Report")
    report = page_of(window, "report").locator("main")
    expect(report).to_contain_text("2.5.1+cpu")
    expect(report).to_contain_text("until this workspace is trusted")
    for title in ("Verify GPU", "Fix Torch Install", "Show Build Steps"):
        window.command(f"torchready: {title}")
        expect(window.notifications.filter(has_text=title)).to_contain_text("only in a trusted workspace")
    expect(window.terminal).to_have_count(0)
    assert not evidence.exists()

    window.page.get_by_role("button", name="Manage Workspace Trust").first.click()
    window.page.get_by_role("button", name="Trust", exact=False).filter(has_text=re.compile(r"^Trust")).first.click()
    expect(window.status).to_contain_text(READY)


def test_a_project_on_python_3_7_is_checked_and_verified(vscode, project, environ):
    write_files(project, {"requirements.txt": "torch==1.13.1\n"})
    site = site_packages(make_venv(old_python("3.7"), project / ".venv"))
    install(site, "torch", "1.13.1", runtime="1.13.1+cu117")
    write_files(site, torch_files("1.13.1+cu117"))
    environ["PATH"] = os.pathsep.join([str(project / ".venv/bin"), environ["PATH"]])

    window = vscode(project)
    expect(window.status).to_contain_text(READY)
    window.act("Verify GPU")
    expect(window.terminal).to_contain_text("convolution")
    window.wait_for_tasks()
    window.expect_tooltip('passed "Verify GPU"')

    window.open("requirements.txt")
    window.editor.click()
    window.page.keyboard.press("Control+a")
    window.page.keyboard.type("torch==2.5.1\n")
    expect(window.status).to_contain_text("No torch for this Python")
    window.expect_problem("3.7")


def test_with_no_python_to_run_on_it_says_what_it_tried(vscode, project, environ):
    write_files(project, {"requirements.txt": "torch==2.5.1\n"})
    only = Path(environ["PATH"], "python3")
    only.unlink()
    only.symlink_to(old_python("3.7"))

    window = vscode(project)
    expect(window.status).to_contain_text("needs Python 3.10+")
    window.expect_tooltip(f"{only} is Python 3.7.")
    expect(window.notifications).to_have_count(0)
    window.act("Choose Python")
    window.answer("full path", sys.executable)
    window.expect_tooltip("assumed from PATH")


def test_a_killed_server_comes_back_until_it_has_died_too_often(vscode, project):
    write_files(project, {"requirements.txt": "torch==2.5.1\n"})
    write_environment(project / ".venv", CUDA_BUILD)
    window = vscode(project)
    window.open("requirements.txt")
    expect(window.status).to_contain_text(READY)
    killed: set[int] = set()

    def kill_the_server() -> None:
        (pid,) = until(lambda: window.server.language_servers().keys() - killed, "a server")
        os.kill(pid, signal.SIGKILL)
        killed.add(pid)

    kill_the_server()
    window.type_at_end("torchvision==0.19.1\n")
    window.expect_problem("companion-mismatch")

    for _ in range(4):
        kill_the_server()
    expect(window.status).to_contain_text("server stopped")
    expect(window.squiggles).to_have_count(0)
    expect(window.notifications).to_have_count(0)

    window.act("Show Log")
    expect(window.page.locator(".part.panel .view-lines")).to_contain_text("SIGKILL")
    window.act("Restart Server")
    expect(window.status).to_contain_text("torch packages do not match")
    expect(window.squiggles.first).to_be_visible()
    assert len(window.server.language_servers()) == 1


def test_a_project_in_another_language_gets_no_server_until_it_mentions_torch(vscode, project):
    write_files(project, {"README.md": "# A web site\n", "index.js": ""})
    window = vscode(project)
    window.open("README.md")
    window.command("torchready: Show Log")
    expect(window.page.locator(".part.panel .view-lines")).to_be_visible()
    assert window.server.language_servers() == {}
    expect(window.status).to_be_hidden()

    write_files(project, {"requirements.txt": "torch==2.5.1\n"})
    window.open("requirements.txt")
    expect(window.status).to_contain_text("torch not installed")
