"""Diagnostics, quick-fixes, hints, hovers and completion, from a real server process."""

import pytest
from lsprotocol import types

from tests.support.language_client import applied, editor, edits_of
from tests.support.sandbox import INDEX, PASCAL

pytestmark = pytest.mark.slow

SCRIPT = (
    "from torch.utils.data import DataLoader\n\nfor batch in DataLoader(range(4), num_workers=2):\n    print(batch)\n"
)


def line(number):
    return types.Range(types.Position(number, 0), types.Position(number, 0))


async def test_a_finding_comes_while_typing_and_its_fix_clears_it(sandbox):
    async with editor(sandbox.given("flask\n")) as ed:
        ed.open("flask\n")
        assert (await ed.status("no-torch")).text
        ed.type(text := "flask\r\ntorch==2.5.1\r\n")
        (found,) = await ed.sees("cpu-only-build")
        assert (found.source, found.range.start.line, found.range.end.character) == ("torchready", 1, 12)
        assert (await ed.status("problem")).text == "CPU-only torch"

        best, other, silence = await ed.actions(found.range)
        assert (best.is_preferred, other.is_preferred) == (True, None)
        fixed = applied(text, edits_of(best, ed.uri()))
        assert fixed == f"flask\r\n-f {INDEX}/cu124/torch/\r\ntorch==2.5.1\r\n"
        for action in (best, other, silence):
            ed.type(applied(text, edits_of(action, ed.uri())))
            await ed.sees()
            ed.type(text)
            await ed.sees("cpu-only-build")
        assert not await ed.actions(line(0))


async def test_closed_files_are_checked_and_an_open_one_stands_in_for_its_file(sandbox):
    sandbox.given({"requirements.txt": "-r sources.txt\ntorch==2.5.1\n".encode("utf-16"), "sources.txt": ""})
    async with editor(sandbox) as ed:
        await ed.sees("cpu-only-build")
        ed.open(f"--extra-index-url {INDEX}/cu124\n", "sources.txt")
        await ed.sees()
        ed.close("sources.txt")
        await ed.sees("cpu-only-build")


@pytest.mark.parametrize(("encoding", "column"), [("utf-16", 23), ("utf-8", 26), ("utf-32", 22)])
async def test_positions_are_in_the_agreed_units(sandbox, encoding, column):
    async with editor(sandbox, encoding=encoding) as ed:
        ed.open(
            '# \x0c\n[project]\ndependencies = ["\U0001f600\u00e9", "torch==2.5.1"]\n'.replace(
                "\x0c", "\u2028"
            ).replace(" = [", "= ["),
            "pyproject.toml",
        )
        (found,) = await ed.sees("cpu-only-build", name="pyproject.toml")
        assert (found.range.start.line, found.range.start.character) == (2, column)


async def test_hint_and_hover_say_what_the_line_installs(sandbox):
    async with editor(sandbox.given("", on=PASCAL)) as ed:
        ed.open(f"--extra-index-url {INDEX}/cu126\ntorch<2.9\ntorchvision==0.23.0+cu126\n")
        whole = types.Range(types.Position(0, 0), types.Position(9, 0))
        (hint,) = await ed.client.text_document_inlay_hint_async(types.InlayHintParams(ed.document(), whole))
        assert (hint.label, hint.position) == ("installs 2.8.0+cu126", types.Position(1, 9))

        hover = await ed.client.text_document_hover_async(types.HoverParams(ed.document(), types.Position(1, 2)))
        for words in ("the cu126 index", "sm_60", "supports your GTX 1080", "525.60.13 or newer", "confirmed from"):
            assert words in hover.contents.value
        assert await ed.client.text_document_hover_async(types.HoverParams(ed.document(), types.Position(0, 2))) is None


async def test_text_from_a_file_stays_text_in_a_hover(sandbox):
    async with editor(sandbox) as ed:
        ed.open("--index-url https://me:secret@example.org/![a](b)<i>\ntorch\n")
        hover = await ed.client.text_document_hover_async(types.HoverParams(ed.document(), types.Position(1, 2)))
        assert "secret" not in hover.contents.value
        assert "\\!\\[a\\](b)\\<i\\>" in hover.contents.value


async def test_completion_offers_only_what_fits(sandbox):
    async def offered(ed, text):
        ed.type(text)
        end = types.Position(text.count("\n"), len(text.rpartition("\n")[2]))
        return [one.label for one in await ed.completions(end)]

    async with editor(sandbox.given("", on=PASCAL)) as ed:
        ed.open("")
        versions = await offered(ed, "torch==2.")
        assert (versions[:2], "2.15.0" in versions) == (["2.14.1", "2.14.1+cu126"], False)
        assert await offered(ed, "torch==2.8.0\ntorchvision==") == ["0.23.0", "0.23.0+cu126"]
        assert await offered(ed, "torch==2.8.0\n--extra-index-url ") == [f"{INDEX}/cu126"]
        assert (await offered(ed, "torch==2.8.0\n-f http"))[0] == f"{INDEX}/cu126/torch/"
        assert await offered(ed, "flask==") == []


async def test_a_half_typed_script_keeps_its_finding_without_the_edit(sandbox):
    async with editor(sandbox) as ed:
        ed.open(SCRIPT, "train.py")
        (found,) = await ed.sees("missing-main-guard", name="train.py")
        guard = (await ed.actions(found.range, "train.py"))[0]
        assert 'if __name__ == "__main__":' in applied(SCRIPT, edits_of(guard, ed.uri("train.py")))

        ed.type("def broken(\n" + SCRIPT, "train.py")
        await ed.until(
            lambda: ed.client.diagnostics[ed.uri("train.py")][0].range.start.line == found.range.start.line + 1
        )
        titles = [action.title for action in await ed.actions(line(found.range.start.line + 1), "train.py")]
        assert titles == ["Ignore missing-main-guard on this line"]
        assert (await ed.status("not-installed")).folder == sandbox.folder.as_uri()


async def test_an_open_notebook_follows_edits_to_its_cells(sandbox):
    book, cell = (sandbox.folder / "a.ipynb").as_uri(), "vscode-notebook-cell://a.ipynb#1"
    async with editor(sandbox) as ed:
        notebook = types.NotebookDocument(
            book, "jupyter-notebook", 0, [types.NotebookCell(types.NotebookCellKind.Code, cell)]
        )
        texts = [types.TextDocumentItem(cell, "python", 0, "%pip install torch==2.5.3")]
        ed.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, texts))
        await ed.sees("no-such-build", name=cell)

        digit = types.TextDocumentContentChangePartial(types.Range(types.Position(0, 24), types.Position(0, 25)), "1")
        content = types.NotebookDocumentCellContentChanges(types.VersionedTextDocumentIdentifier(1, cell), [digit])
        change = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(text_content=[content]))
        ed.client.notebook_document_did_change(
            types.DidChangeNotebookDocumentParams(types.VersionedNotebookDocumentIdentifier(1, book), change)
        )
        (found,) = await ed.sees("cpu-only-build", name=cell)
        edits = edits_of((await ed.actions(found.range, cell))[0], cell)
        assert applied("%pip install torch==2.5.1", edits) == f"%pip install -f {INDEX}/cu124/torch/ torch==2.5.1"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Dockerfile", "FROM pytorch/pytorch:1.8.1-cuda10.2-cudnn7-runtime\n"),
        ("a.bat", "pip install ^\n torch==2.5.1\n"),
        ("pyproject.toml", '[project]\ndependencies = [\n  "torch==2.5.1",  # torchready: ignore[numpy-abi]\n]\n'),
    ],
)
async def test_a_line_can_be_silenced_in_every_format(sandbox, name, text):
    async with editor(sandbox) as ed:
        ed.open(text, name)
        await ed.until(lambda: ed.client.diagnostics.get(ed.uri(name)))
        silence = (await ed.actions(ed.client.diagnostics[ed.uri(name)][0].range, name))[-1]
        ed.type(applied(text, edits_of(silence, ed.uri(name))), name)
        assert await ed.sees(name=name) == []


async def test_a_file_outside_any_workspace_is_checked(sandbox):
    async with editor(sandbox, folders=[]) as ed:
        ed.open("torch==2.5.1\n")
        await ed.sees("cpu-only-build")
        ed.close()
        assert await ed.sees() == []


async def test_an_editor_with_commands_hears_of_those(sandbox):
    sandbox.given("torch==2.5.1+cu124\n-f " + INDEX + "/cu124/torch/\n", installed={"torch": "2.5.1+cpu"})
    async with editor(sandbox, env=str(sandbox.environment), editorCommands=True, trusted=True) as ed:
        (found,) = await ed.sees("cpu-only-build")
        assert 'Run "Fix Torch Install"' in found.message
        assert "torchready.fixInstall" in str((await ed.actions(found.range))[0].command)
