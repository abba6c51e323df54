"""The status is of the Python that the user will run: that of the file in view, or of a notebook's kernel."""

import json
import os
import shutil

import pytest
from lsprotocol import types

from tests.support.environments import write, write_environment
from tests.support.language_client import editor
from tests.support.nvml import stand_in
from tests.support.sandbox import INDEX

pytestmark = pytest.mark.slow

PINNED = f"--index-url {INDEX}/cu128\ntorch==2.8.0\n"
GPU, CPU = {"torch": "2.8.0+cu128"}, {"torch": "2.8.0+cpu"}
OPTIONS = {"trusted": True, "editorCommands": True}
CELL = "vscode-notebook-cell://a.ipynb#1"


def look_at(ed, name):
    ed.client.protocol.notify("torchready/setFocus", {"uri": name and ed.uri(name)})


def open_notebook(ed, name, source):
    cells = [types.NotebookCell(types.NotebookCellKind.Code, CELL)]
    notebook = types.NotebookDocument(ed.uri(name), "jupyter-notebook", 0, cells)
    texts = [types.TextDocumentItem(CELL, "python", 0, source)]
    ed.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, texts))


async def test_the_status_and_the_terminal_are_those_of_the_files_sub_project(sandbox):
    scripts = dict.fromkeys(["train.py", "api/serve.py", "web/plot.py"], "import torch\n")
    sandbox.given({"requirements.txt": PINNED, "api/requirements.txt": PINNED, "web/requirements.txt": "flask\n"})
    sandbox.given(scripts)
    top = write_environment(sandbox.folder / ".venv", GPU)
    api = write_environment(sandbox.folder / "api/.venv", CPU)
    write_environment(sandbox.folder / "web/.venv")
    async with editor(sandbox, detect=stand_in("580.95.05"), **OPTIONS) as ed:
        status = await ed.status("problem")
        assert (status.project, status.choices) == (ed.uri("api"), [ed.uri("api")])
        assert status.terminal.environment == api.as_posix()

        look_at(ed, "train.py")
        status = await ed.status("ready")
        assert (status.environment, status.terminal.environment) == (top.as_posix(), top.as_posix())
        await ed.sees("cpu-only-build", name="api/requirements.txt")

        ed.open("import torch\n", "web/plot.py")
        look_at(ed, "web/plot.py")
        assert (await ed.status("not-installed")).project == ed.uri("web")
        look_at(ed, None)
        await ed.status("problem")


async def test_the_status_says_when_terminals_cannot_be_given_its_python(sandbox):
    sandbox.given({"requirements.txt": PINNED})
    usual = write_environment(sandbox.folder / ".venv", GPU)
    unreachable = write_environment(sandbox.root / f"a{os.pathsep}b", GPU)
    async with editor(sandbox, detect=stand_in("580.95.05"), env=str(unreachable), **OPTIONS) as ed:
        status = await ed.status("ready")
        assert (status.terminal, status.notInTerminals) == (None, True)
        assert any(unreachable.as_posix() in note for note in status.notes)
        ed.client.protocol.notify("torchready/setEnvironment", {"folder": status.folder, "env": str(usual)})
        await ed.until(lambda: ed.statuses[-1].environment == usual.as_posix())
        assert ed.statuses[-1].notInTerminals is False


async def test_the_file_in_view_chooses_among_sub_projects_without_an_environment(sandbox):
    sandbox.given({"api/requirements.txt": PINNED, "worker/requirements.txt": PINNED})
    async with editor(sandbox, detect=stand_in("580.95.05"), **OPTIONS) as ed:
        status = await ed.status("not-installed")
        assert (status.choices, status.terminal) == ([ed.uri("api"), ed.uri("worker")], None)
        look_at(ed, "worker/jobs/train.py")
        await ed.until(lambda: ed.statuses[-1].choices == [ed.uri("worker")])


async def test_a_notebook_is_judged_by_its_kernelspec_until_the_client_names_its_kernel(sandbox):
    metadata = {"kernelspec": {"display_name": "Course", "name": "course"}}
    sandbox.given({"requirements.txt": PINNED, "a.ipynb": json.dumps({"cells": [], "metadata": metadata})})
    venv = write_environment(sandbox.folder / ".venv", GPU)
    course = write_environment(sandbox.root / "course", CPU)
    write(sandbox.root / "jupyter/kernels/course/kernel.json", json.dumps({"argv": [str(course / "bin/python")]}))
    variables = {**stand_in("580.95.05"), "JUPYTER_PATH": str(sandbox.root / "jupyter")}
    async with editor(sandbox, detect=variables, **OPTIONS) as ed:
        await ed.status("ready")
        open_notebook(ed, "a.ipynb", "import os\nimport torch\n")
        look_at(ed, "a.ipynb")
        status = await ed.status("problem")
        assert (status.environment, status.notebook) == (course.as_posix(), ed.uri("a.ipynb"))
        assert status.terminal.environment == venv.as_posix()
        (diagnostic,) = await ed.sees("cpu-only-build", name=CELL)
        assert (diagnostic.range.start.line, diagnostic.range.start.character) == (1, 7)
        assert repr(course.as_posix()) in str((await ed.actions(diagnostic.range, name=CELL))[0].command)

        look_at(ed, "requirements.txt")
        await ed.status("ready")
        look_at(ed, "a.ipynb")
        await ed.status("problem")

        for kernel, wanted in ((venv / "bin/python", "ready"), (course, "problem"), ("/on/a/server/python", "ready")):
            ed.client.protocol.notify("torchready/setKernel", {"notebook": ed.uri("a.ipynb"), "env": str(kernel)})
            await ed.status(wanted)
        await ed.sees(name=CELL)


async def test_a_global_torch_does_not_stand_in_for_the_selected_venv_once_that_is_deleted(sandbox):
    sandbox.given({"requirements.txt": PINNED})
    venv = write_environment(sandbox.folder / ".venv", GPU)
    active = write_environment(sandbox.root / "other", GPU)
    variables = {**stand_in("580.95.05"), "VIRTUAL_ENV": str(active)}
    async with editor(sandbox, detect=variables, env=str(venv / "bin/python"), **OPTIONS) as ed:
        await ed.status("ready")
        shutil.rmtree(venv)
        status = await ed.status("not-installed")
        assert (status.environment, status.terminal, status.next.action) == (None, None, "install")
        assert 'The selected environment, .venv, is gone. "Fix Torch Install" makes it again.' in status.notes
