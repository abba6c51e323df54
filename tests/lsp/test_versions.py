"""Diagnostics and edits name the version of the text that they were worked out from."""

import pytest
from lsprotocol import types
from pytest_lsp import client_capabilities

from tests.support.language_client import applied, editor, edits_of
from tests.support.systems import needs_symlinks

pytestmark = pytest.mark.slow

PIN = "torch==2.5.1\n"
SCRIPT = "from torch.utils.data import DataLoader\nlist(DataLoader(range(9), num_workers=2))\n"


def versions_of(action):
    return {change.text_document.uri: change.text_document.version for change in action.edit.document_changes}


def published(ed, monkeypatch):
    """Each list of diagnostics from now on, as its version and the lines that it marks."""
    seen = []
    handle = ed.client.protocol.handle_message

    def record(message):
        if getattr(message, "method", None) == types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS:
            params = message.params
            seen.append((params.uri, params.version, [one.range.start.line for one in params.diagnostics]))
        handle(message)

    monkeypatch.setattr(ed.client.protocol, "handle_message", record)
    return seen


async def test_an_open_file_has_its_version_and_a_closed_one_none(sandbox):
    async with editor(sandbox.given({"requirements.txt": PIN, "other/requirements.txt": PIN})) as ed:
        ed.open(PIN)
        ed.type("six\n" + PIN)
        line = types.Range(types.Position(1, 0), types.Position(1, 0))
        actions = await ed.actions(line)
        assert len(actions) > 1
        assert all(versions_of(action) == {ed.uri(): 1} for action in actions)

        (found,) = await ed.sees("cpu-only-build", name="other/requirements.txt")
        best, *_ = await ed.actions(found.range, "other/requirements.txt")
        assert versions_of(best) == {ed.uri("other/requirements.txt"): None}


async def test_a_client_without_document_changes_still_gets_its_edit(sandbox, monkeypatch):
    capabilities = client_capabilities("visual-studio-code")
    capabilities.workspace.workspace_edit.document_changes = False
    monkeypatch.setattr("tests.support.language_client.client_capabilities", lambda _: capabilities)
    async with editor(sandbox) as ed:
        ed.open(PIN)
        (found,) = await ed.sees("cpu-only-build")
        assert list((await ed.actions(found.range))[0].edit.changes) == [ed.uri()]


async def test_old_findings_of_a_script_never_go_out_under_a_new_version(sandbox, monkeypatch):
    async with editor(sandbox) as ed:
        ed.open(SCRIPT, "train.py")
        ed.open("")
        await ed.sees("missing-main-guard", name="train.py")
        seen = published(ed, monkeypatch)
        # The second of these is checked at once, and the script only after a pause.
        ed.type("\n" + SCRIPT, "train.py")
        ed.type(PIN)
        await ed.until(lambda: (ed.uri("train.py"), 1, [2]) in seen)
        assert sorted(seen) == [(ed.uri(), 2, [0]), (ed.uri("train.py"), 1, [2])]


async def test_a_cell_has_a_version_of_its_own(sandbox, monkeypatch):
    book, cell = (sandbox.folder / "a.ipynb").as_uri(), "vscode-notebook-cell://a.ipynb#1"
    async with editor(sandbox) as ed:
        seen = published(ed, monkeypatch)
        cells = [types.NotebookCell(types.NotebookCellKind.Code, cell)]
        texts = [types.TextDocumentItem(cell, "python", 7, "%pip install torch==2.5.1")]
        notebook = types.NotebookDocument(book, "jupyter-notebook", 3, cells)
        ed.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, texts))
        (found,) = await ed.sees("cpu-only-build", name=cell)
        assert seen == [(cell, 7, [0])]
        assert versions_of((await ed.actions(found.range, cell))[0]) == {cell: 7}


@pytest.mark.parametrize(("name", "text"), [("requirements.txt", PIN), ("train.py", SCRIPT)])
async def test_a_closed_file_that_has_just_changed_gets_an_edit_for_its_new_text(sandbox, name, text):
    async with editor(sandbox.given({name: text})) as ed:
        await ed.until(lambda: ed.client.diagnostics.get(ed.uri(name)))
        sandbox.given({name: "# new\n" + text})
        whole = types.Range(types.Position(0, 0), types.Position(9, 0))
        *_, silence = await ed.actions(whole, name)
        silenced = applied(sandbox.text(name), edits_of(silence, ed.uri(name)))
        assert silenced.startswith("# new\n" + text.rstrip() + "  # torchready: ignore")


async def test_bytes_that_an_editor_would_lose_are_left_to_the_command(sandbox):
    async with editor(sandbox.given({"requirements.txt": b"torch==2.5.1\n# caf\xe9\n"})) as ed:
        found = await ed.sees("cpu-only-build", "unreadable-file")
        best = (await ed.actions(next(one.range for one in found if one.code == "cpu-only-build")))[0]
        assert not getattr(best, "edit", None)
        assert "torchready fix" in str(best.command)

        # The editor shows its own decoding, and pip will still read the disk.
        ed.open("six\n# caf\ufffd\ntorch\n")
        await ed.until(lambda: sorted(one.range.start.line for one in ed.client.diagnostics[ed.uri()]) == [1, 2])


@needs_symlinks
@pytest.mark.parametrize("folder_is_linked", [True, False])
async def test_a_workspace_behind_a_link_is_one_folder(sandbox, folder_is_linked):
    link = sandbox.root / "link"
    link.symlink_to(sandbox.folder)
    workspace, opened_in = (link, sandbox.folder) if folder_is_linked else (sandbox.folder, link)
    async with editor(sandbox.given(PIN), folders=[workspace]) as ed:
        closed = ed.uri(workspace / "requirements.txt")
        await ed.sees("cpu-only-build", name=closed)
        ed.folder = opened_in
        ed.open("six\n" + PIN)
        (found,) = await ed.sees("cpu-only-build")
        await ed.sees(name=closed)
        assert versions_of((await ed.actions(found.range))[0]) == {ed.uri(): 0}
        assert {status.folder for status in ed.statuses} == {workspace.as_uri()}
