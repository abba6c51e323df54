"""The language server, as editors on Windows meet it."""

from pathlib import Path

import pytest

from tests.support.sandbox import INDEX
from tests.windows.editor import Editor, as_neovim, as_vs_code, editing, in_lower_case
from tests.windows.project import CPU_ONLY, FOLDER_NAME, PINNED, Project
from tests.windows.wine import PATIENCE, PYTHON, TOOL_PYTHON, Wine

NAME = "requirements.txt"
FIXED = f"-f {INDEX}/cu124/torch/\r\n{PINNED}"
DELETE = "shutil.rmtree(*paths)"
RENAME = "os.rename(*paths)"
WITH_RETRIES = """import time
for tries_left in reversed(range(10)):
    try:
        {change}
        break
    except OSError:
        if not tries_left:
            raise
        time.sleep(0.3)
"""


@pytest.mark.parametrize(
    ("spelling", "code_page"), [(as_vs_code, "cp1252"), (as_neovim, "cp932"), (in_lower_case, "cp932")]
)
def test_a_fault_is_shown_fixed_and_shown_again(project, spelling, code_page):
    with editing(project.given(PINNED), spelling, code_page=code_page) as editor:
        editor.status("problem")
        editor.open(NAME, f"# 学習 😀\r\n{PINNED}")
        editor.until(lambda: "'line': 1" in str(editor.diagnostics))
        [diagnostic] = editor.sees((CPU_ONLY, NAME))
        assert "RTX 4090" in diagnostic["message"]
        [(uri, [edit])] = editor.quick_fixes(NAME, diagnostic)[0]["edit"]["changes"].items()
        assert (uri, edit["newText"]) == (editor.uri(NAME), FIXED.removesuffix(PINNED))

        editor.type(NAME, FIXED)
        editor.sees()
        editor.status("not-installed")
        editor.close(NAME)
        editor.status("problem")
        project.given(FIXED)
        editor.status("not-installed")
        editor.sees()


def test_an_include_in_another_case_follows_the_open_document(project):
    project.given({NAME: "-r PINS.TXT\r\n", "Pins.txt": PINNED})
    with editing(project) as editor:
        editor.sees((CPU_ONLY, "Pins.txt"))
        editor.open("Pins.txt", FIXED)
        editor.status("not-installed")
        editor.sees()


def test_a_venv_is_deleted_and_made_again(wine, project):
    with editing(project.given(FIXED).make_venv("2.5.1+cu124")) as editor:
        assert FOLDER_NAME in editor.status("ready")["environment"]
        _wait_for_the_watches(editor, project)
        _as_installers_do(wine, DELETE, project.venv)
        _wait_until_no_environment(editor)
        project.make_venv("2.5.1+cpu")
        editor.status("problem")


def test_a_venv_outside_the_workspace_is_deleted_while_one_of_its_files_is_open(wine, project):
    other = Project(wine, project.folder.parent / "envs").make_venv("2.5.1+cu124")
    project.variables["VIRTUAL_ENV"] = wine.path(other.venv)
    with editing(project.given(FIXED)) as editor:
        editor.status("ready")
        # The server leaves library code alone, but follows the folder of any other open file.
        editor.open(str(other.site_packages / "torch/__init__.py"), "")
        editor.open(str(other.venv / "Scripts/activate.bat"), "")
        editor.until(lambda: any(one["folder"].endswith("/Scripts") for one in editor.statuses))
        assert not any(one["folder"].endswith("/torch") for one in editor.statuses)
        _wait_for_the_watches(editor, project)
        _as_installers_do(wine, DELETE, other.venv)
        _wait_until_no_environment(editor)


def test_a_workspace_on_a_network_share(wine):
    project = Project(wine, wine.share / "Served" / FOLDER_NAME).given(PINNED)
    with editing(project) as editor:
        assert editor.uri().startswith("file://nas/")
        editor.sees((CPU_ONLY, NAME))
        editor.open(NAME, FIXED)
        editor.sees()


def test_folders_of_the_project_can_be_renamed_and_deleted(wine, project):
    with editing(project.given({f"apps/one/{NAME}": PINNED})) as editor:
        editor.sees((CPU_ONLY, f"apps/one/{NAME}"))
        _wait_for_the_watches(editor, project)
        _as_installers_do(wine, RENAME, project.folder / "apps", project.folder / "moved")
        editor.sees((CPU_ONLY, f"moved/one/{NAME}"))
        _wait_for_the_watches(editor, project)
        _as_installers_do(wine, DELETE, project.folder / "moved")
        editor.sees()


def _as_installers_do(wine: Wine, change: str, *paths: Path) -> None:
    """Try for a few seconds, as pip does. Even a `stat` opens a handle for a moment; only a lasting one is a fault."""
    wine.python(WITH_RETRIES.format(change=change), *paths)


def _wait_until_no_environment(editor):
    """Deleting takes a while, and the server may first see a venv that has only lost its torch."""
    editor.until(lambda: editor.last_status()["environment"] is None)
    assert editor.last_status()["status"] == "not-installed"


def _wait_for_the_watches(editor: Editor, project: Project) -> None:
    """The server has set them up by the time that it notices changes on disk."""
    project.given({"torchready.toml": "ignore = 1"})
    editor.until(lambda: "must be a list" in editor.last_status().get("detail", ""))
    project.given({"torchready.toml": "ignore = []"})
    editor.until(lambda: "must be a list" not in editor.last_status()["detail"])


def test_the_server_ends_when_its_editor_dies(wine, project):
    code = "import os, sys; print(os.getpid(), flush=True); sys.stdin.read(); os._exit(1)"
    with wine.running(PYTHON, "-c", code) as owner, project.given(PINNED).running("server") as server:
        editor = Editor(project, server, as_vs_code)
        try:
            editor.start(int(owner.stdout.readline()))
            editor.status("problem")
            owner.stdin.close()
            # Its input stays open, so only the process's id can tell it.
            assert server.wait(PATIENCE) == 1
        finally:
            server.stdin.close()


def test_a_watch_that_is_stopped_twice_closes_its_handle_once(wine, project):
    """It stops itself when its folder goes or a read fails, and is then stopped again."""
    code = (
        "import sys, watchdog.observers.read_directory_changes as module\n"
        "from torchready.system.workspace.folder_events import FolderEvents\n"
        "closed, close = [], module.close_directory_handle\n"
        "module.close_directory_handle = lambda handle: (closed.append(handle), close(handle))\n"
        "events = FolderEvents(bool, int)\n"
        "events.watch([sys.argv[1]])\n"
        "[emitter] = events._observer.emitters\n"
        "emitter.stop()\n"
        "events.close()\n"
        "print(len(closed))"
    )
    assert wine.succeed(TOOL_PYTHON, "-c", code, wine.path(project.folder).replace("\\", "/")) == "1"
